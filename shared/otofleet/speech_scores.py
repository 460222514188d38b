"""Scores of processed speech against its clean original, at 16 kHz. Needs the `train` extra."""

import numpy as np
import pesq
from pystoi import stoi

from otofleet.arrays import Floats
from otofleet.dsp.levels import power_to_db
from otofleet.dsp.melphase import SAMPLE_RATE_HZ


def wideband_pesq(clean: Floats, processed: Floats) -> float | None:
    """ITU-T P.862.2, from 1.04 to 4.64, or None where there is no utterance to score."""
    if not clean.any() or not processed.any():
        return None
    score = pesq.pesq(SAMPLE_RATE_HZ, clean, processed, "wb", on_error=pesq.PesqError.RETURN_VALUES)
    return float(score) if score > 0 else None


def sdr_db(clean: Floats, processed: Floats) -> float:
    return power_to_db(float(clean @ clean)) - power_to_db(float(np.sum((processed - clean) ** 2)))


def si_sdr_db(clean: Floats, processed: Floats) -> float:
    """Scale-invariant signal-to-distortion ratio of the signals without their means."""
    clean, processed = clean - clean.mean(), processed - processed.mean()
    return sdr_db(clean * (processed @ clean / (clean @ clean + 1e-20)), processed)


def mean_scores(clean: list[Floats], processed: list[Floats]) -> dict[str, float]:
    """PESQ, STOI and SI-SDR, each averaged over the recordings that hold an utterance."""
    rows = [
        (quality, stoi(reference, output, SAMPLE_RATE_HZ), si_sdr_db(reference, output))
        for reference, output in zip(clean, processed, strict=True)
        if (quality := wideband_pesq(reference, output)) is not None
    ]
    means = np.mean(rows, axis=0).tolist() if rows else []
    return dict(zip(("pesq", "stoi", "si_sdr_db"), means, strict=False))
