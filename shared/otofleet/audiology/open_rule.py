"""The default prescription: NAL-RP for ordinary speech, FIG6's change with level, and personal adjustments.

No constant is fitted to any table of targets. The adjustments for sex, experience and the air-bone gap are
from Johnson and Dillon (2011). Those for children and tonal languages follow the direction that they and
Keidser and others (2012) report; their sizes are this project's assumptions.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from otofleet.audiology.criteria import measured_gap, unmasked_gap
from otofleet.audiology.curves import FOUR, GRID_HZ, Curves, Decibels, Ears, across_frequency, filled
from otofleet.audiology.fitting import LEVELS_DB_SPL
from otofleet.audiology.formulas import fig6, nal_rp

ADULT_FROM_YEARS = 18

_SEX_DB = {"male": 1.0, "female": -1.0, None: 0.0}
_CHILD_DB = 3.0
_TONAL_DB = across_frequency({500: 3, 1000: 0, 2000: -2})
_NO_GAIN_UP_TO_DB_HL = 10
_LARGEST_GAP_DB = 60


@dataclass(frozen=True)
class Wearers:
    """What adjusts each ear's gain, one value per ear. `two_aids` runs from 0 to 1."""

    sex_db: Decibels
    child: Decibels
    experienced: Decibels
    tonal_language: Decibels
    two_aids: Decibels

    @classmethod
    def of(cls, ears: Ears) -> Self:
        """Unknown experience counts as new, and unknown age as adult: both mean less gain."""
        people = np.array(
            [
                (
                    _SEX_DB[person.sex],
                    person.age_years is not None and person.age_years < ADULT_FROM_YEARS,
                    bool(person.experienced),
                    bool(person.tonal_language),
                )
                for person in ears.audiograms
            ]
        ).reshape(-1, 4)
        average_db_hl = ears.curves.average_db_hl
        # Loudness sums less across ears that differ, so the allowance for two aids fades with asymmetry.
        likeness = np.interp(np.abs(average_db_hl - average_db_hl[ears.other]), (10, 50), (1, 0))
        sex_db, child, experienced, tonal_language = people[ears.owner].T
        return cls(sex_db, child, experienced, tonal_language, likeness * (ears.other >= 0))


def trusted_gap_db(curves: Curves, *, gap_confirmed: bool) -> Decibels:
    """The air-bone gap that earns gain, at every frequency.

    An unmasked gap earns none until it is confirmed. Above 2000 Hz the gap is held to its size there, because
    bone vibrators overstate it.
    """
    rows = measured_gap(curves) & (gap_confirmed | ~unmasked_gap(curves))
    gap_db = np.zeros_like(curves.air)
    gap_db[rows] = filled(curves.gap_db[rows]).clip(0, _LARGEST_GAP_DB)
    knee = GRID_HZ.index(2000)
    gap_db[:, knee:] = np.minimum(gap_db[:, knee:], gap_db[:, knee, None])
    return gap_db


def open_gains_db(air_db_hl: Decibels, gap_db: Decibels, wearers: Wearers) -> Decibels:
    """Insertion gains as (ears, LEVELS_DB_SPL, GRID_HZ)."""
    loss_db_hl = air_db_hl - gap_db
    average_db_hl = loss_db_hl[:, FOUR].mean(axis=1)
    experience_db = np.where(
        wearers.experienced,
        np.interp(average_db_hl, (50, 70), (0, 3)),
        np.interp(average_db_hl, (35, 60), (0, -7)),
    )
    personal_db = wearers.sex_db + experience_db + _CHILD_DB * wearers.child
    medium_db = nal_rp(loss_db_hl) + personal_db[:, None] + wearers.tonal_language[:, None] * _TONAL_DB
    medium_db -= _two_aids_db(wearers, 65)
    fig6_medium_db = fig6(loss_db_hl, 65) - _two_aids_db(wearers, 65)
    # Fast compression blurs speech for severe losses, so their ratio is held to 2 where others may have 3.
    steepest = 1 - 1 / np.interp(average_db_hl, (65, 80), (3, 2))[:, None]
    most_db = np.maximum(loss_db_hl - _NO_GAIN_UP_TO_DB_HL, 0)

    gains_db = np.empty((len(air_db_hl), len(LEVELS_DB_SPL), len(GRID_HZ)))
    for row, level_db_spl in enumerate(LEVELS_DB_SPL):
        change_db = fig6(loss_db_hl, level_db_spl) - _two_aids_db(wearers, level_db_spl) - fig6_medium_db
        limit_db = steepest * (65 - level_db_spl)
        change_db = change_db.clip(np.minimum(limit_db, 0), np.maximum(limit_db, 0))
        gains_db[:, row] = (medium_db + change_db).clip(0, most_db) + 0.75 * gap_db
    return gains_db


def _two_aids_db(wearers: Wearers, level_db_spl: float) -> Decibels:
    return wearers.two_aids[:, None] * float(np.interp(level_db_spl, (50, 90), (2, 6)))
