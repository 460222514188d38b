"""Random warning sounds. They join the training target, so the denoiser learns to let them through."""

from typing import TypeAlias

import numpy as np
from scipy import signal

from otofleet.arrays import Floats
from otofleet.dsp.melphase import SAMPLE_RATE_HZ

_Doubles: TypeAlias = np.typing.NDArray[np.float64]

_NYQUIST_HZ = SAMPLE_RATE_HZ / 2


def random_alarm(samples: int, rng: np.random.Generator) -> Floats:
    """One or two steady, stepped or swept pitches with overtones: continuous, beeping or struck."""
    time_s = np.arange(samples) / SAMPLE_RATE_HZ
    pitch_hz = _pitch_hz(time_s, rng)
    alarm = _with_overtones(pitch_hz, rng)
    if rng.random() < 0.2:
        alarm += _with_overtones(pitch_hz * rng.uniform(1.05, 1.5), rng) * rng.uniform(0.4, 1)
    if rng.random() < (0.3 if np.ptp(pitch_hz) else 0.6):
        alarm *= _pulses(time_s, rng)
    if rng.random() < 0.3:
        alarm = _with_echoes(alarm, rng)
    return alarm


def _log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _pitch_hz(time_s: _Doubles, rng: np.random.Generator) -> _Doubles:
    cycle = (time_s * _log_uniform(rng, 0.08, 9) + rng.random()) % 1
    contours = (0 * cycle, np.round(cycle), cycle, 1 - cycle, np.sin(np.pi * cycle))
    contour = contours[rng.choice(len(contours), p=(0.4, 0.24, 0.12, 0.12, 0.12))]
    # Low pitches come up most, because with overtones they are the easiest to mistake for a machine.
    lowest_hz = _log_uniform(rng, 300, 800 if rng.random() < 0.5 else 4400)
    pitch_hz: _Doubles = lowest_hz * _log_uniform(rng, 1.05, 3 if lowest_hz < 1200 else 1.2) ** contour
    return pitch_hz


def _with_overtones(pitch_hz: _Doubles, rng: np.random.Generator) -> Floats:
    """From a pure tone to a buzz, maybe through a small loudspeaker that favours one octave."""
    phase = (2 * np.pi * (np.cumsum(pitch_hz / SAMPLE_RATE_HZ) % 1)).astype(np.float32)
    highest = max(int(_NYQUIST_HZ / pitch_hz.max()), 1) if rng.random() < 0.8 else 1
    harmonics = np.arange(1, highest + 1, rng.integers(1, 3))
    amplitudes = rng.uniform(0.4, 1.6, len(harmonics)) / harmonics ** rng.uniform(0.1, 2)
    if rng.random() < 0.3:
        amplitudes /= 1 + (2 * np.log2(harmonics * pitch_hz.mean() / _log_uniform(rng, 700, 3500))) ** 2
    weights = (amplitudes / np.linalg.norm(amplitudes)).astype(np.float32)
    tone: Floats = weights @ np.sin(harmonics.astype(np.float32)[:, None] * phase)
    return tone


def _pulses(time_s: _Doubles, rng: np.random.Generator) -> _Doubles:
    cycle = (time_s * _log_uniform(rng, 0.6, 10) + rng.random()) % 1
    shape = np.exp(-rng.uniform(1, 5) * cycle) if rng.random() < 0.25 else cycle < rng.uniform(0.2, 0.8)
    return np.convolve(shape, np.ones(48) / 48, mode="same")


def _with_echoes(sound: Floats, rng: np.random.Generator) -> Floats:
    decay_samples = SAMPLE_RATE_HZ * rng.uniform(0.02, 0.12)
    response = rng.standard_normal(4000) * np.exp(-np.arange(4000) / decay_samples)
    response[0] = np.linalg.norm(response) * rng.uniform(0.3, 2)
    echoed: Floats = signal.oaconvolve(sound, response.astype(np.float32))[: len(sound)]
    return echoed
