"""Tables of thresholds: a row for each ear, person, frequency or point."""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from itertools import chain, islice
from typing import Any

from otofleet.audiogram_files import cells
from otofleet.audiogram_files.draft import FILE_NAME, Curve, Draft, located, parse_frequency
from otofleet.audiogram_files.headers import (
    Point,
    curves_in,
    frequency_in,
    squeezed,
    words_of,
)
from otofleet.audiogram_files.layout import HEADER_WITHIN_ROWS, Layout, Row, find_header
from otofleet.audiology.audiogram import Audiogram, Side, Threshold
from otofleet.errors import InputError

MAX_CELLS = 20_000_000
MAX_AUDIOGRAMS = 200_000

_MISSING_CODE = "99"
_DETAILS: dict[str, Callable[[str], Any]] = {
    "age_years": lru_cache(256)(cells.parse_age),
    "sex": lru_cache(16)(cells.parse_sex),
    "experienced": lru_cache(16)(cells.parse_answer),
    "tonal_language": lru_cache(16)(cells.parse_answer),
}


def read_table(rows: Iterable[Row], unit: str = "row", sheet: str = "") -> list[Audiogram]:
    """A `sheet` whose name says bone conduction or discomfort holds that, whatever its columns leave open."""
    rows = iter(rows)
    layout = find_header(islice(rows, HEADER_WITHIN_ROWS), unit, sheet)
    dates_at = [layout.fields[field] for field in ("tested_on", "born_on") if field in layout.fields]
    rows = list(rows) if dates_at else rows
    dates = (row[at] for at in dates_at for _, row in rows if at < len(row))
    reader = _Reader(layout, cells.day_comes_first(chain(dates, layout.labelled.values())), sheet)
    for number, row in rows:
        if "".join(row).strip() and row != layout.names:
            try:
                reader.read(number, row)
            except InputError as error:
                raise InputError(f"{unit} {number}: {error}") from None
    audiograms = []
    for draft, number in reader.drafts.values():
        with located(f"{unit} {number}"):
            if not draft.ears:
                raise InputError("there is no threshold for this person")
            audiograms.append(draft.finished())
    return audiograms


class _Reader:
    def __init__(self, layout: Layout, day_first: bool | None, sheet: str) -> None:
        self._layout, self._day_first = layout, day_first
        self._place = f" in {sheet}" if sheet else ""
        self._width = max([*layout.points, *layout.fields.values()]) + 1
        self._identities: dict[tuple[Draft, int], str] = {}
        self.drafts: dict[tuple[object, ...], tuple[Draft, int]] = {}

    def read(self, number: int, row: Sequence[str]) -> None:
        layout = self._layout
        if len(row) < self._width or "".join(row[len(layout.names) :]).strip():
            if row[0].startswith("#"):
                return
            raise InputError(f"it has {len(row)} cells where the header has {len(layout.names)}")
        fields = layout.labelled | {field: row[at].strip() for field, at in layout.fields.items()}
        draft = self._draft(number, fields)
        for at in layout.identifying:
            self._check_same_person(draft, at, row[at].strip() if at < len(row) else "")
        for field, parse in _DETAILS.items():
            if field in fields:
                draft.note(field, parse(fields[field]))
        if "born_on" in fields:
            draft.note("born_on", cells.parse_date(fields["born_on"], self._day_first))
        side = cells.parse_side(fields["ear"]) if fields.get("ear") and self._needs_side() else None
        curve, masked = self._conduction(fields)
        if layout.row_per_point:
            threshold = cells.parse_threshold(fields["level"])
            if cells.parse_answer(fields.get("no_response", "")):
                threshold = _unheard(threshold)
            point = Point(_frequency(fields["frequency"]), side, curve, masked)
            _add(draft, point, threshold)
            return
        if _MISSING_CODE in row:
            self._refuse_missing_code(row)
        unheard = self._listed(fields["no_response"]) if fields.get("no_response") else ()
        hz = _frequency(fields["frequency"]) if layout.row_per_frequency else None
        for at, point in layout.points.items():
            try:
                threshold = cells.parse_threshold(row[at])
                if at in unheard:
                    threshold = _unheard(threshold)
                _add(draft, point._replace(hz=hz) if hz else point, threshold, side, curve, masked)
            except InputError as error:
                raise InputError(f"column {cells.quoted(layout.names[at])}: {error}") from None

    def _check_same_person(self, draft: Draft, at: int, text: str) -> None:
        if text and (known := self._identities.setdefault((draft, at), text)) != text:
            raise InputError(
                f"column {cells.quoted(self._layout.names[at])} has {cells.quoted(known)} and "
                f"{cells.quoted(text)} in what reads as one test: name it id, or remove it"
            )

    def _refuse_missing_code(self, row: Sequence[str]) -> None:
        levels = {row[at].strip() for at in self._layout.points}
        if _MISSING_CODE in levels and not any(
            re.search(r"[1-46-9]$", level) for level in levels - {_MISSING_CODE}
        ):
            raise InputError(
                "99 among steps of 5 dB may mean not tested: leave it empty, or write NR or 99 dB"
            )

    def _needs_side(self) -> bool:
        return self._layout.row_per_point or any(not point.side for point in self._layout.points.values())

    def _draft(self, number: int, fields: dict[str, str]) -> Draft:
        """Rows with one id and date are one test. Without ids, rows of single ears are one person's."""
        name = re.sub(r"^'(?='*[-=+@])", "", fields.get("id", ""))
        if "id" in fields and not name:
            raise InputError("the id is empty")
        if not name and not (self._needs_side() or self._layout.row_per_frequency):
            name = f"{FILE_NAME} #{len(self.drafts) + 1}{self._place}"
        tested_on = cells.parse_date(fields["tested_on"], self._day_first) if "tested_on" in fields else None
        if (name, tested_on) not in self.drafts:
            if len(self.drafts) >= MAX_AUDIOGRAMS:
                raise InputError(f"there are more than {MAX_AUDIOGRAMS:,} audiograms: split the file")
            self.drafts[name, tested_on] = Draft(id=name, tested_on=tested_on), number
        return self.drafts[name, tested_on][0]

    def _conduction(self, fields: dict[str, str]) -> tuple[Curve | None, bool]:
        masked = bool(fields.get("masking_level") and not cells.is_blank(fields["masking_level"]))
        masked |= bool(fields.get("masked") and cells.parse_answer(fields["masked"]))
        points = self._layout.points.values()
        if "conduction" not in fields or (points and all(point.curve for point in points)):
            return None, masked
        words = words_of(fields["conduction"])
        curves = curves_in(fields["conduction"])
        if len(curves) != 1 or "aided" in words:
            raise InputError(f"the conduction is {cells.quoted(fields['conduction'])}, not air, bone or ucl")
        return curves.pop(), masked or "masked" in words

    def _listed(self, text: str) -> list[int]:
        """The columns that a `no_response` cell names."""
        if cells.is_blank(text) or cells.plain(text) in ("0", "no", "false"):
            return []
        columns = {squeezed(self._layout.names[at]): at for at in self._layout.points}
        names = [squeezed(name) for name in re.split(r"[\s,;|]+", text) if name]
        if unknown := [name for name in names if name not in columns]:
            raise InputError(
                f"no_response lists {cells.quoted(unknown[0])}, which is no column of thresholds"
            )
        return [columns[name] for name in names]


def _frequency(text: str) -> int:
    hz, rest = frequency_in(text) or (text, "")
    return parse_frequency(text if squeezed(rest) not in ("", "hz") else str(hz))


def _unheard(threshold: Threshold | None) -> Threshold:
    return threshold.model_copy(update={"no_response": True}) if threshold else Threshold(no_response=True)


def _add(
    draft: Draft,
    point: Point,
    threshold: Threshold | None,
    side: Side | None = None,
    curve: Curve | None = None,
    masked: bool = False,
) -> None:
    """Add a point. The row's side, curve and masking fill in what its column leaves open."""
    if threshold is None:
        return
    if (side := point.side or side) is None:
        raise InputError("nothing says which ear this is: fill in an `ear` column")
    if point.masked or masked:
        threshold = threshold.model_copy(update={"masked": True})
    draft.add(side, point.curve or curve or "air", point.hz, threshold)
