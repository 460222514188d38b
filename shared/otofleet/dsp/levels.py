"""Levels and sample formats. A full-scale sine is 0 dBFS."""

import numpy as np

from otofleet.arrays import Floats, Pcm

_PCM_FULL_SCALE = 32768


def db_to_amplitude(gain_db: float) -> float:
    return float(10 ** (gain_db / 20))


def power_to_db(power: float) -> float:
    """Decibels, with silence at -200 so that the result is always valid JSON."""
    return float(10 * np.log10(max(power, 1e-20)))


def level_dbfs(samples: Floats) -> float:
    return power_to_db(2 * float(np.mean(np.square(samples, dtype=np.float64))))


def at_level(samples: Floats, target_dbfs: float) -> Floats:
    """Scale a test or training signal. Audio from a wearer is calibrated and must never pass through this."""
    return samples * np.float32(db_to_amplitude(target_dbfs - level_dbfs(samples)))


def pcm_to_float(pcm: Pcm) -> Floats:
    samples: Floats = np.multiply(pcm, np.float32(1 / _PCM_FULL_SCALE), dtype=np.float32)
    return samples


def float_to_pcm(samples: Floats) -> Pcm:
    """Round to 16 bits. Overshoot saturates, because wrapping around would be a loud crack."""
    scaled = np.rint(samples * _PCM_FULL_SCALE)
    pcm: Pcm = np.clip(scaled, -_PCM_FULL_SCALE, _PCM_FULL_SCALE - 1, out=scaled).astype(np.int16)
    return pcm
