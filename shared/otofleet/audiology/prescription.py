"""From audiograms to gains and output limits."""

import re
from dataclasses import dataclass

import numpy as np

from otofleet.audiology.audiogram import Audiogram
from otofleet.audiology.curves import Decibels, Ears, columns
from otofleet.audiology.fitting import FREQUENCIES_HZ, LEVELS_DB_SPL, EarFitting, Fitting
from otofleet.audiology.formulas import LINEAR, fig6
from otofleet.audiology.max_output import ceiling_db_spl, max_output_db_spl
from otofleet.audiology.open_rule import Wearers, open_gains_db, trusted_gap_db
from otofleet.errors import InputError

DEFAULT_FORMULA = "open"
FORMULAS = (DEFAULT_FORMULA, "nal-r", "nal-rp", "fig6", "pogo-ii", "cambridge")
MAX_GAIN_DB = 80

_BANDS = columns(FREQUENCIES_HZ)
_SPELLINGS = {name.replace("-", ""): name for name in FORMULAS} | {"pogo2": "pogo-ii"}


@dataclass(frozen=True)
class Prescriptions:
    """`gain_db` is (ears, LEVELS_DB_SPL, FREQUENCIES_HZ); `max_output_db_spl` has no axis of levels."""

    gain_db: Decibels
    max_output_db_spl: Decibels

    def ear_fitting(self, row: int) -> EarFitting:
        limits_db_spl = self.max_output_db_spl[row].round(1)
        return EarFitting(
            gain_db=self.gain_db[row].round(2).tolist(),
            max_output_db_spl=limits_db_spl.tolist(),
            ceiling_db_spl=ceiling_db_spl(limits_db_spl[None])[0],
        )


def formula_named(name: str | None) -> str:
    """The name in `FORMULAS` that a user means, whatever its case and punctuation."""
    spelling = re.sub(r"[\W_]", "", (name or DEFAULT_FORMULA).lower())
    if spelling not in _SPELLINGS:
        licensed = " (it is licensed: import its targets instead)" * spelling.startswith(("nalnl", "dsl"))
        raise InputError(f"no formula {str(name)[:40]!r}{licensed}; choose from {', '.join(FORMULAS)}")
    return _SPELLINGS[spelling]


def prescribe_ears(ears: Ears, formula: str | None = None, *, gap_confirmed: bool = False) -> Prescriptions:
    """Named formulas are applied as published, to air thresholds, with no personal adjustment."""
    formula = formula_named(formula)
    air_db_hl = ears.curves.full_air
    gap_db = trusted_gap_db(ears.curves, gap_confirmed=gap_confirmed)
    if formula == DEFAULT_FORMULA:
        gain_db = open_gains_db(air_db_hl, gap_db, Wearers.of(ears))
    elif formula == "fig6":
        gain_db = np.stack([fig6(air_db_hl, level_db_spl) for level_db_spl in LEVELS_DB_SPL], axis=1)
    else:
        gain_db = np.repeat(LINEAR[formula](air_db_hl)[:, None], len(LEVELS_DB_SPL), axis=1)
    return Prescriptions(gain_db[:, :, _BANDS].clip(0, MAX_GAIN_DB), max_output_db_spl(ears.curves, gap_db))


def fitting_of(ears: Ears, prescriptions: Prescriptions) -> Fitting:
    """The fitting for the ears of one audiogram."""
    if not ears.sides:
        raise InputError("the audiogram has no tested ear")
    fitted = {side: prescriptions.ear_fitting(row) for row, side in enumerate(ears.sides)}
    return Fitting(left=fitted.get("left"), right=fitted.get("right"))


def prescribe(audiogram: Audiogram, formula: str | None = None, *, gap_confirmed: bool = False) -> Fitting:
    ears = Ears.of([audiogram])
    return fitting_of(ears, prescribe_ears(ears, formula, gap_confirmed=gap_confirmed))
