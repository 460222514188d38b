"""Published prescriptions. Each maps (ears, GRID_HZ) thresholds in dB HL to insertion gains in dB.

Gains are not yet floored at zero. Tables are held at their last value beyond the published frequencies.
"""

from collections.abc import Callable

import numpy as np

from otofleet.audiology.curves import GRID_HZ, THREE, Decibels, across_frequency

_NAL_HZ = (250, 500, 750, 1000, 1500, 2000, 3000, 4000, 6000)
_CAMBRIDGE_HZ = (125, 250, 500, 750, 1000, 1500, 2000, 3000, 4000, 5000)


def _table(frequencies_hz: tuple[int, ...], *values_db: float) -> Decibels:
    return across_frequency(dict(zip(frequencies_hz, values_db, strict=True)))


_NAL_DB = _table(_NAL_HZ, -17, -8, -3, 1, 1, -1, -2, -2, -2)
_PROFOUND_DB_HL = (95, 100, 105, 110, 115, 120)
_PROFOUND_DB = np.array(
    [
        _table(_NAL_HZ, 4, 3, 1, 0, -1, -2, -2, -2, -2),
        _table(_NAL_HZ, 6, 4, 2, 0, -2, -3, -3, -3, -3),
        _table(_NAL_HZ, 8, 5, 2, 0, -3, -5, -5, -5, -5),
        _table(_NAL_HZ, 11, 7, 3, 0, -3, -6, -6, -6, -6),
        _table(_NAL_HZ, 13, 8, 4, 0, -4, -8, -8, -8, -8),
        _table(_NAL_HZ, 15, 9, 4, 0, -5, -9, -9, -9, -9),
    ]
)
_POGO_DB = _table((250, 500, 1000), -10, -5, 0)
_CAMBRIDGE_DB = _table(_CAMBRIDGE_HZ, -11, -10, -8, -6, 0, -1, 1, -1, 0, 1)


def _three_frequency_average(loss_db_hl: Decibels) -> Decibels:
    average: Decibels = loss_db_hl[:, THREE].mean(axis=1, keepdims=True)
    return average


def nal_r(loss_db_hl: Decibels) -> Decibels:
    """Byrne and Dillon (1986)."""
    return 0.15 * _three_frequency_average(loss_db_hl) + 0.31 * loss_db_hl + _NAL_DB


def nal_rp(loss_db_hl: Decibels) -> Decibels:
    """Byrne, Parkinson and Newall (1990, 1991): NAL-R corrected for severe and profound loss."""
    gain_db = nal_r(loss_db_hl) + 0.2 * np.maximum(_three_frequency_average(loss_db_hl) - 60, 0)
    at_2000_db_hl = loss_db_hl[:, GRID_HZ.index(2000)]
    profound = at_2000_db_hl >= _PROFOUND_DB_HL[0]
    corrections = [np.interp(at_2000_db_hl[profound], _PROFOUND_DB_HL, column) for column in _PROFOUND_DB.T]
    gain_db[profound] += np.stack(corrections, axis=1)
    return gain_db


def pogo_ii(loss_db_hl: Decibels) -> Decibels:
    """Schwartz, Lyregaard and Lundh (1988)."""
    return 0.5 * loss_db_hl + 0.5 * np.maximum(loss_db_hl - 65, 0) + _POGO_DB


def cambridge(loss_db_hl: Decibels) -> Decibels:
    """Moore and Glasberg (1998), the linear rule. An ear with no loss at all gets no gain."""
    gain_db: Decibels = (0.48 * loss_db_hl + _CAMBRIDGE_DB) * (loss_db_hl > 0).any(axis=1, keepdims=True)
    return gain_db


LINEAR: dict[str, Callable[[Decibels], Decibels]] = {
    "nal-r": nal_r,
    "nal-rp": nal_rp,
    "pogo-ii": pogo_ii,
    "cambridge": cambridge,
}


def fig6(loss_db_hl: Decibels, level_db_spl: float) -> Decibels:
    """Killion and Fikret-Pasa (1993). It is published for 40, 65 and 95 dB SPL and linear between them."""
    excess_db, severe = np.maximum(loss_db_hl - 20, 0), loss_db_hl > 60
    medium_db = np.where(severe, 0.8 * loss_db_hl - 23, 0.6 * excess_db)
    if level_db_spl <= 65:
        soft_db = np.where(severe, 0.5 * loss_db_hl + 10, excess_db)
        change_db = (soft_db - medium_db) * (65 - level_db_spl) / 25
    else:
        loud_db = 0.1 * np.maximum(loss_db_hl - 40, 0) ** 1.4
        change_db = (loud_db - medium_db) * (level_db_spl - 65) / 30
    gain_db: Decibels = medium_db + change_db
    return gain_db
