"""The grade and the shape of a hearing loss."""

import numpy as np

from otofleet.audiology.curves import Curves, Indices, columns

GRADES = ("normal", "mild", "moderate", "moderately severe", "severe", "profound", "complete")
SHAPES = ("flat", "sloping", "rising", "trough", "peaked", "other")

_GRADES_FROM_DB_HL = (20, 35, 50, 65, 80, 95)
_OCTAVES = columns((250, 500, 1000, 2000, 4000, 8000))
_SHAPE_DB = 20


def grades(curves: Curves) -> Indices:
    """Indices into `GRADES`: the WHO's 2021 limits, applied to each ear's own average."""
    return np.searchsorted(_GRADES_FROM_DB_HL, curves.average_db_hl, side="right")


def shapes(curves: Curves) -> Indices:
    """Indices into `SHAPES`, from the octaves of 250 to 8000 Hz and differences of 20 dB."""
    levels_db_hl = curves.full_air[:, _OCTAVES]
    low, middle, high = levels_db_hl[:, :2], levels_db_hl[:, 1:5], levels_db_hl[:, 4:]
    ends = levels_db_hl[:, [0, -1]]
    return np.select(
        [
            middle.max(axis=1) - ends.max(axis=1) >= _SHAPE_DB,
            ends.min(axis=1) - middle.min(axis=1) >= _SHAPE_DB,
            np.ptp(levels_db_hl, axis=1) <= _SHAPE_DB,
            high.max(axis=1) - low.mean(axis=1) >= _SHAPE_DB,
            low.max(axis=1) - high.mean(axis=1) >= _SHAPE_DB,
        ],
        [SHAPES.index(name) for name in ("trough", "peaked", "flat", "sloping", "rising")],
        SHAPES.index("other"),
    )
