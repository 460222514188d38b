"""Turns raw chunks into mel band powers and complex spectra. It keeps no state."""

import numpy as np

from otofleet.audio_stage import AudioStage, age_ms
from otofleet.bus import topics
from otofleet.dsp import melphase
from otofleet.dsp.levels import pcm_to_float
from otofleet.messages.batches import MELPHASE, RAW, Batch
from otofleet.service import Context


def encode(batch: Batch) -> Batch:
    spectrum = melphase.analyse(pcm_to_float(batch.rows))
    rows = np.empty(len(spectrum), MELPHASE.row)
    rows["spectrum"], rows["mel"] = spectrum, melphase.mel_power(spectrum)
    headers = batch.headers.copy()
    headers["encoded_ms"] = age_ms(headers)
    return Batch(MELPHASE, headers, rows)


def build(context: Context) -> None:
    AudioStage(context, topics.AUDIO_RAW, RAW, encode, topics.AUDIO_MELPHASE)
    context.ready.set()
