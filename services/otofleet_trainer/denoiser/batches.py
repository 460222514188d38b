"""Examples as the tensors that networks and losses read. Time is always the first axis."""

from dataclasses import dataclass

import numpy as np
import torch

from otofleet.arrays import Floats
from otofleet.dsp import melphase
from otofleet.dsp.features import AVERAGES, band_features
from otofleet.dsp.levels import at_level, db_to_amplitude, level_dbfs
from otofleet_trainer.denoiser.alarms import random_alarm
from otofleet_trainer.denoiser.mixing import SPEECH_LEVEL_DBFS

EXAMPLE_FRAMES = 256
TINY_POWER = 1e-13
_ALARM_SHARE = 0.25


@dataclass(frozen=True)
class Batch:
    """Spectra are (frames, examples, BINS). A real gain needs no more of the phase than `cross_power`."""

    pairs: Floats
    features: torch.Tensor
    clean_power: torch.Tensor
    noisy_power: torch.Tensor
    cross_power: torch.Tensor
    clean_mel: torch.Tensor
    noisy_mel: torch.Tensor
    alarm_mel: torch.Tensor


def make_batch(pairs: Floats, rng: np.random.Generator, device: torch.device) -> Batch:
    """Prepare (examples, 2, samples), each brought to one level so that all weigh alike in the loss."""
    levels_dbfs = [max(level_dbfs(clean), level_dbfs(noisy) - 15, -90) for clean, noisy in pairs]
    scales = np.array([db_to_amplitude(SPEECH_LEVEL_DBFS - level) for level in levels_dbfs], np.float32)
    pairs = pairs * scales[:, None, None]
    alarm_mel = _add_alarms(pairs, rng)
    clean, noisy = np.ascontiguousarray(melphase.analyse(pairs).transpose(1, 2, 0, 3))
    noisy_mel = melphase.mel_power(noisy)
    features, _ = band_features(noisy_mel, np.zeros((len(pairs), AVERAGES), np.float32))
    arrays = (
        features,
        clean.real**2 + clean.imag**2 + TINY_POWER,
        noisy.real**2 + noisy.imag**2 + TINY_POWER,
        clean.real * noisy.real + clean.imag * noisy.imag,
        melphase.mel_power(clean),
        noisy_mel,
        alarm_mel,
    )
    return Batch(pairs, *(torch.from_numpy(array).to(device) for array in arrays))


def _add_alarms(pairs: Floats, rng: np.random.Generator) -> Floats:
    """Put an alarm in both halves of some pairs, and return the alarms alone as (frames, examples, BANDS)."""
    alarm_mel = np.zeros((EXAMPLE_FRAMES, len(pairs), melphase.BANDS), np.float32)
    for index in np.flatnonzero(rng.random(len(pairs)) < _ALARM_SHARE):
        alarm = at_level(random_alarm(pairs.shape[-1], rng), SPEECH_LEVEL_DBFS + rng.uniform(-12, 8))
        if rng.random() < 0.3:  # nobody is speaking
            pairs[index] -= pairs[index, 0].copy()
        pairs[index] += alarm
        alarm_mel[:, index] = melphase.mel_power(melphase.analyse(alarm))
    return alarm_mel


def resynthesise(noisy: Floats, gains: Floats) -> Floats:
    """Apply (frames, BANDS) gains to one example. The result lacks the example's first and last hop."""
    spectrum = melphase.apply_band_gains(melphase.analyse(noisy), gains)
    samples, _ = melphase.synthesise(spectrum, np.zeros(melphase.HOP_SAMPLES, np.float32))
    return samples[melphase.HOP_SAMPLES :]
