"""HASPI v2 of the sound path against pyclarity's NAL-R aid, in quiet and in noise.

    pip install --no-deps pyclarity==0.9.0
    python benchmarks/haspi.py PAIRS

PAIRS has clean/ and noisy/ recordings, such as the VoiceBank-DEMAND test set.
"""

import argparse
from pathlib import Path

import numpy as np
import soxr
from clarity.enhancer.nalr import NALR
from clarity.evaluator.haspi import haspi_v2
from clarity.utils.audiogram import Audiogram

from otofleet.audio_files import find_recordings
from otofleet.audiology.curves import across_frequency
from otofleet.audiology.prescription import prescribe
from otofleet.audiology.standard import BISGAARD, standard_audiogram
from otofleet.dsp.levels import at_level
from otofleet.hearing_aid.offline import hear
from otofleet_trainer.denoiser.examples import read_pairs

RATE_HZ = 24_000  # HASPI's own
FULL_SCALE_DB_SPL = 120
UNIT_RMS_DB_SPL = FULL_SCALE_DB_SPL + 10 * np.log10(2)
HASPI_HZ = np.array([250, 500, 1000, 2000, 4000, 6000])
CONDITIONS = {"quiet, 50 dB SPL": (50, None), "quiet, 65 dB SPL": (65, None), "65 dB SPL, 0 dB SNR": (65, 0)}


def aids(name, audiogram):
    nal_r = NALR(nfir=220, sample_rate=RATE_HZ)
    taps, _ = nal_r.build(audiogram)
    fitting = prescribe(standard_audiogram(name))
    return {
        "Unaided": lambda sound: sound,
        "pyclarity NAL-R": lambda sound: nal_r.apply(taps, sound),
        "Otofleet, no noise reduction": lambda sound: hear(sound, RATE_HZ, fitting, denoise=False),
        "Otofleet": lambda sound: hear(sound, RATE_HZ, fitting, program="speech_in_noise"),
    }


def score(aid, audiogram, pair, level_db_spl, snr_db):
    """Each aid first hears the mixture once, unscored, since a wearer's aid is already running."""
    clean, noisy = (soxr.resample(recording, 16_000, RATE_HZ) for recording in pair)
    sound = at_level(clean, level_db_spl - FULL_SCALE_DB_SPL)
    if snr_db is not None:
        sound = sound + at_level(noisy - clean, level_db_spl - snr_db - FULL_SCALE_DB_SPL)
    heard = aid(np.tile(sound, 2))[len(sound) : 2 * len(sound)]
    np.random.seed(0)  # HASPI adds noise from the global generator
    reference = at_level(clean, 65 - FULL_SCALE_DB_SPL)
    return haspi_v2(
        reference.astype(float), RATE_HZ, heard.astype(float), RATE_HZ, audiogram, UNIT_RMS_DB_SPL
    )[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("pairs", type=Path)
    parser.add_argument("--sentences", type=int, default=4)
    parser.add_argument("--audiograms", nargs="+", default=["N2", "N4", "S2"])
    options = parser.parse_args()
    paths = find_recordings(options.pairs / "clean")
    pairs = read_pairs(options.pairs, paths[:: max(len(paths) // options.sentences, 1)][: options.sentences])
    for name in options.audiograms:
        levels_db_hl = {hz: threshold.level_db_hl for hz, threshold in BISGAARD[name].air.items()}
        audiogram = Audiogram(across_frequency(levels_db_hl, HASPI_HZ), HASPI_HZ)
        systems = aids(name, audiogram)
        if name == options.audiograms[0]:
            print("| Audiogram | Speech |", " | ".join(systems), "|")
        for title, condition in CONDITIONS.items():
            means = [
                np.mean([score(aid, audiogram, p, *condition) for p in pairs]) for aid in systems.values()
            ]
            print(f"| {name} | {title} |", " | ".join(f"{mean:.2f}" for mean in means), "|", flush=True)


if __name__ == "__main__":
    main()
