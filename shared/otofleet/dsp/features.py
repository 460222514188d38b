"""What the denoising network sees: each band's level against running averages of the same stream.

Every feature is a ratio of powers, so the network treats quiet and loud input alike.
"""

import numpy as np

from otofleet.arrays import Floats
from otofleet.dsp.melphase import BANDS, HOP_SAMPLES, SAMPLE_RATE_HZ

FEATURES_PER_BAND = 4

# The running averages of a stream. Each `WEIGHT` averages ones, which undoes the start from zero.
_MEAN = slice(0, BANDS)
_FLOOR = slice(BANDS, 2 * BANDS)
_LOUDNESS = slice(2 * BANDS, 2 * BANDS + 1)
_SLOW_WEIGHT = slice(2 * BANDS + 1, 2 * BANDS + 2)
_RECENT = slice(2 * BANDS + 2, 3 * BANDS + 2)
_RECENT_WEIGHT = slice(3 * BANDS + 2, 3 * BANDS + 3)
AVERAGES = _RECENT_WEIGHT.stop

_TIME_CONSTANTS_S = np.where(np.arange(AVERAGES) < _RECENT.start, 1.2, 0.025)
_DECAY = np.exp(-HOP_SAMPLES / SAMPLE_RATE_HZ / _TIME_CONSTANTS_S).astype(np.float32)
_POWER_FLOOR = 1e-14
_FLOOR_BELOW_FRAME = 1e-8


def band_features(mel_power: Floats, averages: Floats) -> tuple[Floats, Floats]:
    """Turn (frames, streams, BANDS) powers into (frames, streams, FEATURES_PER_BAND, BANDS) features.

    `averages`, (streams, AVERAGES), is the second result of the previous call, or zeros at the start.
    """
    frame_power = mel_power.sum(axis=-1, keepdims=True) + _POWER_FLOOR
    amplitude = np.sqrt(mel_power + (_FLOOR_BELOW_FRAME * frame_power + _POWER_FLOOR))
    level = np.log(amplitude)

    running = np.ones((*mel_power.shape[:2], AVERAGES), np.float32)
    running[..., _MEAN] = running[..., _RECENT] = level
    running[..., _FLOOR] = 1 / amplitude  # a harmonic mean follows the quiet moments: the noise floor
    running[..., _LOUDNESS] = np.sqrt(frame_power)
    for frame in running:
        frame += _DECAY * averages
        averages = frame

    weight = running[..., _SLOW_WEIGHT]
    features = np.empty((*mel_power.shape[:2], FEATURES_PER_BAND, BANDS), np.float32)
    features[:, :, 0] = 0.5 * (level - np.log(running[..., _LOUDNESS] / weight)) + 2
    features[:, :, 1] = level - running[..., _MEAN] / weight
    features[:, :, 2] = 0.7 * np.log(amplitude * running[..., _FLOOR] / weight) - 0.5
    features[:, :, 3] = 2 * (level - running[..., _RECENT] / running[..., _RECENT_WEIGHT])
    return features, averages
