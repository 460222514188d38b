"""How loud each band may get: just under the measured discomfort level, or well under a predicted one."""

import numpy as np

from otofleet.audiology.curves import Curves, Decibels, columns, filled
from otofleet.audiology.fitting import DEVICE_CEILING_DB_SPL, FREQUENCIES_HZ
from otofleet.audiology.standard import FREE_FIELD_THRESHOLD_DB_SPL

# Real discomfort levels lie 7 dB under Pascoe's on average and scatter by 11 dB.
_PREDICTION_MARGIN_DB = 15
_MEASUREMENT_MARGIN_DB = 3
_QUIETEST_DB_SPL = 60
# Loud sounds depend less on frequency than the threshold does, so its rise at both ends is mostly left out.
_TO_DB_SPL = np.minimum(FREE_FIELD_THRESHOLD_DB_SPL, 6)
_BANDS = columns(FREQUENCIES_HZ)
_SPEECH_BANDS = slice(FREQUENCIES_HZ.index(500), FREQUENCIES_HZ.index(4000) + 1)


def predicted_limit_db_hl(curves: Curves, gap_db: Decibels) -> Decibels:
    """From the discomfort levels of Pascoe (1988), raised by a quarter of any air-bone gap."""
    return 100 + 0.5 * np.maximum(curves.full_air - 40, 0) + 0.25 * gap_db - _PREDICTION_MARGIN_DB


def max_output_db_spl(curves: Curves, gap_db: Decibels) -> Decibels:
    """Free-field levels as (ears, FREQUENCIES_HZ)."""
    limit_db_hl = predicted_limit_db_hl(curves, gap_db)
    rows = ~np.isnan(curves.uncomfortable).all(axis=1)
    known = ~np.isnan(curves.uncomfortable[rows])
    inside = np.maximum.accumulate(known, axis=1) & np.maximum.accumulate(known[:, ::-1], axis=1)[:, ::-1]
    measured_db_hl = filled(curves.uncomfortable[rows]) - _MEASUREMENT_MARGIN_DB
    limit_db_hl[rows] = np.where(inside, measured_db_hl, np.minimum(measured_db_hl, limit_db_hl[rows]))
    limit_db_spl: Decibels = limit_db_hl[:, _BANDS] + _TO_DB_SPL
    return limit_db_spl.clip(_QUIETEST_DB_SPL, DEVICE_CEILING_DB_SPL)


def ceiling_db_spl(band_limits_db_spl: Decibels) -> Decibels:
    """The limit on each ear's whole output: that of its most tolerant speech band."""
    ceiling: Decibels = band_limits_db_spl[:, _SPEECH_BANDS].max(axis=1)
    return ceiling
