"""Finding the clear tones that warning sounds are made of.

The network is trained to keep alarms, but its training noise has music and whining machines, and it can take
an unfamiliar siren for one of those. This rule does not depend on what it learnt.
"""

import numpy as np

from otofleet.arrays import Floats
from otofleet.dsp.melphase import BAND_CENTRES_HZ, BANDS

_LOWEST_HZ, _HIGHEST_HZ = 380, 4600
_PROMINENCE = (100.0, 300.0)  # of a peak's mean power over its flanks': no tone at 20 dB, a sure one at 25 dB
_SURE_SHARE = 0.3  # of the frame's power; fainter tones count for less

_CENTRES = np.flatnonzero((BAND_CENTRES_HZ > _LOWEST_HZ) & (BAND_CENTRES_HZ < _HIGHEST_HZ))
_DISTANCE = np.abs(np.arange(BANDS)[:, None] - _CENTRES)
_PEAK = (_DISTANCE <= 1).astype(np.float32)
_FLANKS = ((_DISTANCE >= 3) & (_DISTANCE <= 4)).astype(np.float32) * np.float32(3 / 4)


def tone_gains(mel_power: Floats) -> Floats:
    """The least gain, from 0 to 1, for each of (..., BANDS) powers, which may not all be zero."""
    power = mel_power.reshape(-1, BANDS)
    peaks, total = power @ _PEAK, power.sum(axis=1, keepdims=True)
    prominence = peaks / (power @ _FLANKS + 1e-6 * total)
    clearness = np.clip((prominence - _PROMINENCE[0]) / (_PROMINENCE[1] - _PROMINENCE[0]), 0, 1)
    clearness *= np.minimum(peaks / (_SURE_SHARE * total), 1)
    gains: Floats = np.minimum(clearness @ _PEAK.T, 1).reshape(mel_power.shape)
    return gains
