"""Test signals and the meters that read them. Levels are in dBFS, and a full-scale sine is 0."""

import numpy as np
from numpy.typing import NDArray

from otofleet.arrays import Floats
from otofleet.audiology.fitting import FREQUENCIES_HZ
from otofleet.dsp.levels import at_level, db_to_amplitude, power_to_db
from otofleet.hearing_aid.compressor import speech_density
from otofleet.hearing_aid.limiter import CEILING_WINDOW_MS

_BAND_EDGES_HZ = np.outer(FREQUENCIES_HZ, [2 ** (-1 / 6), 2 ** (1 / 6)])


def tone(frequency_hz: float, level_dbfs: float, samples: int, sample_rate_hz: int) -> Floats:
    phase = 2 * np.pi * frequency_hz / sample_rate_hz * np.arange(samples)
    return np.array(db_to_amplitude(level_dbfs) * np.sin(phase), np.float32)


def speech_noise(level_dbfs: float, samples: int, sample_rate_hz: int, *, seed: int = 0) -> Floats:
    """Noise with the long-term spectrum of speech up to 8 kHz. It can be repeated without a seam."""
    frequencies_hz = np.fft.rfftfreq(samples, 1 / sample_rate_hz).astype(float)
    magnitude = np.sqrt(speech_density(frequencies_hz)) * (frequencies_hz < FREQUENCIES_HZ[-1])
    phase = np.random.default_rng(seed).uniform(0, 2 * np.pi, len(magnitude))
    return at_level(np.fft.irfft(magnitude * np.exp(1j * phase), samples).astype(np.float32), level_dbfs)


def power_between(samples: Floats, edges_hz: NDArray[np.float64], sample_rate_hz: int) -> NDArray[np.float64]:
    """The power between each pair of `edges_hz`, (bands, 2). A full-scale sine has 1."""
    window = np.hanning(len(samples))
    power = np.abs(np.fft.rfft(samples * window)) ** 2 * (4 / len(samples) / (window @ window))
    bins = np.ceil(edges_hz * len(samples) / sample_rate_hz).astype(int)
    return np.array([power[low:high].sum() + 1e-30 for low, high in bins])


def third_octaves_dbfs(samples: Floats, sample_rate_hz: int) -> NDArray[np.float64]:
    """The level at each of `FREQUENCIES_HZ`."""
    return 10 * np.log10(power_between(samples, _BAND_EDGES_HZ, sample_rate_hz))


def loudest_window_dbfs(samples: Floats, sample_rate_hz: int) -> float:
    """The level of the loudest 10 ms, which is what a ceiling limits."""
    window = sample_rate_hz * CEILING_WINDOW_MS // 1000
    energy = np.concatenate([np.zeros(window), np.cumsum(np.square(samples, dtype=np.float64))])
    return power_to_db(2 * float((energy[window:] - energy[:-window]).max()) / window)
