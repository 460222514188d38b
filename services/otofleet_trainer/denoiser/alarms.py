"""Random warning sounds. They join the training target, so the denoiser learns to let them through."""

import numpy as np

from otofleet.arrays import Floats
from otofleet.dsp.melphase import SAMPLE_RATE_HZ


def _log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def random_alarm(samples: int, rng: np.random.Generator) -> Floats:
    """A steady, two-tone or swept pitch with random overtones, either continuous or beeping."""
    time_s = np.arange(samples) / SAMPLE_RATE_HZ
    cycle = (time_s * _log_uniform(rng, 0.12, 7) + rng.random()) % 1
    contours = (
        0 * cycle,
        0 * cycle,
        np.round(cycle),
        np.round(cycle),
        cycle,
        1 - cycle,
        np.sin(np.pi * cycle),
    )
    contour = contours[rng.integers(len(contours))]
    # Low pitches come up most, because with overtones they are the easiest to mistake for music or a voice.
    pitch_hz = _log_uniform(rng, 350, 800 if rng.random() < 0.4 else 4400)
    span = _log_uniform(rng, 1.1, 3 if pitch_hz < 1200 else 1.4)
    phase = (2 * np.pi * np.cumsum(pitch_hz * span**contour) / SAMPLE_RATE_HZ % (2 * np.pi)).astype(
        np.float32
    )

    tone = np.sin(phase)
    rolloff, step = rng.uniform(0.4, 2.2), int(rng.integers(1, 3))
    if rng.random() < 0.7:
        for harmonic in range(
            1 + step, int(SAMPLE_RATE_HZ / 2 / (pitch_hz * span ** contour.max())) + 1, step
        ):
            tone += np.sin(harmonic * phase) * (rng.uniform(0.5, 1.5) / harmonic**rolloff)

    if rng.random() < (0.3 if contour.any() else 0.8):
        beeping = (time_s * _log_uniform(rng, 0.6, 8) + rng.random()) % 1 < rng.uniform(0.25, 0.75)
        tone *= np.convolve(beeping, np.ones(48) / 48, mode="same")
    alarm: Floats = tone.astype(np.float32)
    return alarm
