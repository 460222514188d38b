"""What the classifier's network sees of an ear: seven octaves as time steps, in training and in service."""

import numpy as np

from otofleet.arrays import Floats
from otofleet.audiology.criteria import full_bone
from otofleet.audiology.curves import Curves, Mask, columns

OCTAVES = columns((125, 250, 500, 1000, 2000, 4000, 8000))
FEATURES = ("air", "bone", "gap", "air_tested", "bone_tested", "noisy")


def network_features(curves: Curves, noisy: Mask | bool) -> Floats:
    """(ears, OCTAVES, FEATURES). What was not tested is interpolated, and marked as such.

    `noisy` asks the network to allow for test-retest error; otherwise it takes the thresholds as exact.
    """
    air, bone = curves.full_air[:, OCTAVES], full_bone(curves)[:, OCTAVES]
    bone = np.where(np.isnan(bone), air, bone)
    tested = [~np.isnan(levels[:, OCTAVES]) for levels in (curves.air, curves.bone)]
    error = np.broadcast_to(np.reshape(noisy, (-1, 1)), air.shape)
    return np.stack([air, bone, air - bone, *tested, error], axis=-1).astype(np.float32)
