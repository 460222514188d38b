"""Sample scenes: the project's own synthetic speech in generated noise, at 16 kHz."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from otofleet.arrays import Floats
from otofleet.audio_files import find_recordings, read_mono
from otofleet.dsp.levels import at_level
from otofleet.dsp.melphase import SAMPLE_RATE_HZ

SPEECH_DBFS = -26.0
FULL_SCALE_DB_SPL = 94.0
"""The calibration that makes the speech 68 dB SPL, a slightly raised voice."""

SNR_DB = {"street": 4.0, "cafe": 6.0, "fan": 5.0, "quiet room": 35.0}
PLACES = tuple(SNR_DB)


class SampleScene(NamedTuple):
    clean: Floats
    noisy: Floats


@cache
def speech_clips() -> tuple[Floats, ...]:
    """Four clips of six to seven seconds."""
    paths = find_recordings(Path(__file__).parent / "samples")
    return tuple(at_level(read_mono(path), SPEECH_DBFS) for path in paths)


def sample_scene(place: str) -> SampleScene:
    """Someone speaking in one of `PLACES`. The result is the same on every call."""
    number = PLACES.index(place)
    clean = speech_clips()[number]
    noise = _noise(place, len(clean), np.random.default_rng(number))
    return SampleScene(clean, clean + at_level(noise, SPEECH_DBFS - SNR_DB[place]))


def _sloped_noise(samples: int, db_per_octave: float, rng: np.random.Generator) -> Floats:
    frequencies_hz = np.maximum(np.fft.rfftfreq(samples, 1 / SAMPLE_RATE_HZ), 120)
    spectrum = np.fft.rfft(rng.standard_normal(samples)) * frequencies_hz ** (db_per_octave / 6.02)
    return at_level(np.fft.irfft(spectrum, samples).astype(np.float32), 0)


def _noise(place: str, samples: int, rng: np.random.Generator) -> Floats:
    time_s = np.arange(samples, dtype=np.float32) / SAMPLE_RATE_HZ
    noise = _sloped_noise(samples, -3, rng)
    if place == "street":
        passing_cars = np.sin(2 * np.pi * 0.15 * time_s) ** 2
        noise = _sloped_noise(samples, -6, rng) + 0.7 * passing_cars * noise
    elif place == "cafe":
        talkers = [
            np.interp(time_s * rng.uniform(0.6, 1.2), np.arange(len(clip)) / SAMPLE_RATE_HZ, clip[::-1])
            for clip in speech_clips() * 6
        ]
        babble = np.stack([np.roll(talker, rng.integers(samples)) for talker in talkers]).sum(axis=0)
        noise = at_level(babble.astype(np.float32), 0) + 0.4 * noise
    elif place == "fan":
        noise *= 1 + 0.15 * np.sin(2 * np.pi * 18 * time_s)
        noise += 0.3 * np.sin(2 * np.pi * 100 * time_s)
    return noise
