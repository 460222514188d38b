"""The test box's measures of the sound path itself, which are the same for every fitting."""

import time
from collections.abc import Sequence

import numpy as np
import soxr

from otofleet.arrays import Floats
from otofleet.denoising.network import Network
from otofleet.dsp.melphase import SAMPLE_RATE_HZ
from otofleet.hearing_aid import closed_loop
from otofleet.hearing_aid.calibration import EarCalibration
from otofleet.hearing_aid.ear_settings import Controls, ear_settings, flat_fitting
from otofleet.hearing_aid.measurements import delay_ms
from otofleet.hearing_aid.offline import BLOCK_SAMPLES, CARD_RATE_HZ, hear
from otofleet.hearing_aid.path import SoundPath
from otofleet.hearing_aid.steering import STRIDE_SAMPLES, Steering
from otofleet.sample_audio import FULL_SCALE_DB_SPL, sample_scene, speech_clips

LEAST = {"added_stable_gain_db": 10, "pesq_change": 0.3, "stoi_change": 0.0}


def _at_card_rate(samples: Floats) -> Floats:
    resampled: Floats = soxr.resample(samples, SAMPLE_RATE_HZ, CARD_RATE_HZ)
    return resampled


def added_stable_gain_db() -> int:
    """With speech and with music, and a leak that changes halfway. Steps of 5 dB are tried, up to 25."""
    sounds = [_at_card_rate(speech_clips()[0]), closed_loop.music(6)]
    return closed_loop.added_stable_gain_db(
        sounds, [closed_loop.leak(1), closed_loop.leak(2)], range(5, 26, 5)
    )


def core_percent() -> float:
    """This machine's CPU time for two ears in a cafe, in a card's blocks, with the denoiser steering."""
    calibration = EarCalibration(
        microphone_full_scale_db_spl=FULL_SCALE_DB_SPL, receiver_full_scale_db_spl=120
    )
    settings = ear_settings(flat_fitting(20), "left", calibration, Controls(program="speech_in_noise"))
    path = SoundPath(CARD_RATE_HZ, np.repeat(settings, 2))
    steering = Steering(Network(), path.exchange, FULL_SCALE_DB_SPL)
    sound = _at_card_rate(sample_scene("cafe").noisy)[: 2 * CARD_RATE_HZ]
    blocks = np.stack([sound, sound[::-1]], axis=1).reshape(-1, BLOCK_SAMPLES, 2)
    receiver, counts = np.empty_like(blocks[0]), path.exchange["count"]
    started_s, strides = time.thread_time(), 0
    for block in blocks:
        path.process(block, receiver)
        if counts[0] // STRIDE_SAMPLES > strides:
            strides += 1
            steering.catch_up()
    return 100 * (time.thread_time() - started_s) * CARD_RATE_HZ / len(sound)


def denoised_at_ear(recordings: Sequence[Floats], model: bytes | None = None) -> list[Floats]:
    """16 kHz recordings through a flat fitting and the speech-in-noise program, moved back by the delay."""
    fitting = flat_fitting(0)
    delay = round(delay_ms(fitting, "left", denoise=False) * SAMPLE_RATE_HZ / 1000)
    return [
        hear(
            np.pad(recording, (0, delay)),
            SAMPLE_RATE_HZ,
            fitting,
            program="speech_in_noise",
            full_scale_db_spl=FULL_SCALE_DB_SPL,
            model=model,
        )[delay:]
        for recording in recordings
    ]
