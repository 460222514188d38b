"""Insertion-gain targets from a clinician's own software, as a table: ear, level, then frequencies."""

from collections.abc import Iterable

import numpy as np

from otofleet.audiogram_files import MAX_FILE_BYTES
from otofleet.audiogram_files.cells import parse_number, parse_side, quoted
from otofleet.audiogram_files.draft import located
from otofleet.audiogram_files.headers import frequency_in, squeezed, words_of
from otofleet.audiogram_files.layout import Row
from otofleet.audiogram_files.sheets import ZIP_SIGNATURE, csv_rows, decoded, workbook_sheets
from otofleet.audiology.audiogram import HIGHEST_HZ, LOWEST_HZ, Side
from otofleet.audiology.curves import Decibels, across_frequency
from otofleet.audiology.fitting import FREQUENCIES_HZ, LEVELS_DB_SPL, EarFitting, Fitting
from otofleet.errors import InputError

_LEVEL_NAMES = {"level", "leveldbspl", "speechlevel", "input", "inputlevel", "inputdbspl"}
_IMPLAUSIBLE_DB = 30
_GAIN_WORDS = {"gain", "ig", "reig", "insertion", "target", "hz", "db"}


def read_targets(content: bytes, name: str, base: Fitting) -> Fitting:
    """`base` with the file's gains. Its output limits and programs stay, and so does an ear not in the file.

    Gains are interpolated across frequency and level, and held beyond the ends.
    """
    with located(name):
        if len(content) > MAX_FILE_BYTES:
            raise InputError(f"it is larger than {MAX_FILE_BYTES >> 20} MB")
        workbook = content.startswith(ZIP_SIGNATURE)
        rows = next(iter(workbook_sheets(content).values()), []) if workbook else csv_rows(decoded(content))
        ears = {side: _with_gains(base, side, levels) for side, levels in _targets(rows).items()}
        if not ears:
            raise InputError("it holds no targets: expected columns like ear, level, 250, 500, 1000")
    return base.model_copy(update={str(side): ear for side, ear in ears.items()})


def _targets(rows: Iterable[Row]) -> dict[Side, dict[float, Decibels]]:
    targets: dict[Side, dict[float, Decibels]] = {}
    header: list[str] = []
    for number, row in rows:
        with located(f"row {number}"):
            if not header:
                if _LEVEL_NAMES.intersection(names := [squeezed(cell) for cell in row]):
                    if "ear" not in names:
                        raise InputError("the header has no `ear` column")
                    header, bands = names, _bands(row)
                    level_at = next(at for at, cell in enumerate(names) if cell in _LEVEL_NAMES)
            elif "".join(row).strip():
                if len(row) <= max(*bands.values(), level_at, header.index("ear")) or any(row[len(header) :]):
                    raise InputError(f"it has {len(row)} cells where the header has {len(header)}")
                levels = targets.setdefault(parse_side(row[header.index("ear")]), {})
                level_db_spl = parse_number(row[level_at], 40, 100, "dB SPL")
                if level_db_spl is None or level_db_spl in levels:
                    raise InputError("its level is empty, or repeats another of this ear")
                cells = {hz: parse_number(row[at], -20, 80, "dB") for hz, at in bands.items()}
                gains_db = {hz: gain_db for hz, gain_db in cells.items() if gain_db is not None}
                if not gains_db or min(gains_db) > 500 or max(gains_db) < 4000:
                    raise InputError("its gains must reach from 500 Hz or below to 4000 Hz or above")
                levels[level_db_spl] = across_frequency(gains_db, FREQUENCIES_HZ)
    return targets


def _bands(names: Iterable[str]) -> dict[int, int]:
    """The column of each frequency."""
    bands: dict[int, int] = {}
    for at, name in enumerate(names):
        words = set(words_of(name))
        if words & {"rear", "coupler", "output"} or ("spl" in words and frequency_in(name)):
            raise InputError(
                f"column {quoted(name)} is an output level: export insertion gain (REIG) instead"
            )
        found = frequency_in(name)
        if found and set(words_of(found[1])) <= _GAIN_WORDS:
            if found[0] in bands or not LOWEST_HZ <= found[0] <= HIGHEST_HZ:
                raise InputError(f"column {quoted(name)} repeats a frequency, or is not in Hz")
            bands[found[0]] = at
    return bands


def _with_gains(base: Fitting, side: Side, levels: dict[float, Decibels]) -> EarFitting:
    ear: EarFitting | None = getattr(base, side)
    if ear is None:
        raise InputError(f"the {side} ear has no fitting, so its output limits are unknown")
    known_db_spl = sorted(levels)
    by_frequency = np.array([levels[level] for level in known_db_spl]).T
    gain_db = np.array([np.interp(LEVELS_DB_SPL, known_db_spl, gains_db) for gains_db in by_frequency]).T
    if (gain_db - ear.gain_db).mean() > _IMPLAUSIBLE_DB:
        raise InputError(f"the {side} ear's targets look like output levels: export insertion gain (REIG)")
    return EarFitting.model_validate(ear.model_dump() | {"gain_db": gain_db.round(2).tolist()})
