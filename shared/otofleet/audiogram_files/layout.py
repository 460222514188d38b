"""Finding a table's header, and what each of its columns holds."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import TypeAlias

from otofleet.audiogram_files import cells
from otofleet.audiogram_files.draft import located
from otofleet.audiogram_files.headers import (
    FIELD_SPELLINGS,
    curves_in,
    frequency_in,
    may_identify,
    names_a_group,
    point_named,
    squeezed,
    words_of,
)
from otofleet.errors import InputError

Row: TypeAlias = tuple[int, Sequence[str]]
"""A row's number in its file, and its cells."""

HEADER_WITHIN_ROWS = 30
MAX_COLUMNS = 1000

_LABELLED = {
    spelling: field
    for field in ("born_on", "tested_on", "age_years", "sex")
    for spelling in FIELD_SPELLINGS[field]
}


class NoHeaderError(InputError):
    """The table is not one of thresholds."""


class Layout:
    """Where a header puts each field and each threshold.

    `labelled` has the fields that stand above the header of one person's table, such as `DOB: 2015-03-14`.
    `identifying` are the unread columns that might tell people apart, where no id does that for certain.
    """

    def __init__(self, names: Sequence[str]) -> None:
        if len(names) > MAX_COLUMNS:
            raise InputError(f"there are more than {MAX_COLUMNS} columns")
        self.names = names
        self.points = {at: point for at, name in enumerate(names) if (point := point_named(name))}
        spelt = [squeezed(name) for name in names]
        self.fields: dict[str, int] = {}
        for field, spellings in FIELD_SPELLINGS.items():
            if spelling := next((spelling for spelling in spellings if spelling in spelt), None):
                if spelt.count(spelling) > 1:
                    raise InputError(f"two columns are named {cells.quoted(spelling)}")
                self.fields[field] = spelt.index(spelling)
        self.row_per_point = not self.points and {"frequency", "level"} <= self.fields.keys()
        self.row_per_frequency = not (self.points or self.row_per_point) and "frequency" in self.fields
        if self.row_per_frequency:  # each row then puts its own frequency in place of this one
            named = {at: point_named(f"{name} 1000") for at, name in enumerate(names) if names_a_group(name)}
            self.points = {at: point for at, point in named.items() if point}
        self.labelled: dict[str, str] = {}
        sure = "id" in self.fields and "name" not in words_of(names[self.fields["id"]])
        unread = set(range(len(names))) - self.points.keys() - set(self.fields.values())
        self.identifying = [] if sure else [at for at in sorted(unread) if may_identify(names[at])]
        points = list(self.points.values())
        for at, point in self.points.items():
            if points.count(point) > 1:
                raise InputError(
                    f"column {cells.quoted(names[at])} repeats another: name ear and air or bone"
                )

    def is_header(self) -> bool:
        named = any(point.side or point.curve for point in self.points.values())
        return self.row_per_point or (
            bool(self.points) and (named or bool(self.fields) or len(self.points) > 2)
        )


def find_header(rows: Iterable[Row], unit: str, sheet: str) -> Layout:
    above: list[Sequence[str]] = []
    for number, row in rows:
        if not _is_title(row):
            with located(f"{unit} {number}"):
                layout = Layout(_under_groups(row, above, sheet))
            if layout.is_header():
                if "id" not in layout.fields:
                    layout.labelled = dict(field for earlier in above for field in _labelled(earlier))
                return layout
        above.append(row)
    raise NoHeaderError("no header names any thresholds: expected columns like id, ear, air_500, bone_500")


def _labelled(row: Sequence[str]) -> Iterator[tuple[str, str]]:
    """A label ends in a colon, unless its row holds only it and its value."""
    filled = [cell.strip() for cell in row if cell.strip()]
    for cell, following in pairwise([*filled, ""]):
        label, colon, value = cell.partition(":")
        value = value.strip() or following * (not re.match(r"\D*:", following))
        if squeezed(label) in _LABELLED and (colon or len(filled) == 2) and not names_a_group(value):
            yield _LABELLED[squeezed(label)], value


def _is_title(row: Sequence[str]) -> bool:
    """A title, even if a comma splits it, may hold a number that looks like a frequency."""
    filled = [cell for cell in row if cell.strip()]
    if len(filled) > 3 or any(
        squeezed(cell) in names for cell in filled for names in FIELD_SPELLINGS.values()
    ):
        return False
    return not any(names_a_group(found[1]) for cell in filled if (found := frequency_in(cell)))


def _under_groups(names: Sequence[str], above: Sequence[Sequence[str]], sheet: str) -> list[str]:
    """Join each name to the merged cells over it, such as `Right ear` over `Air` over `500`."""
    names = list(names)
    for row in reversed(above):
        if not any(names_a_group(cell) for cell in row):
            break
        group = ""
        for at, name in enumerate(names):
            cell = row[at].strip() if at < len(row) else ""
            group = cell if names_a_group(cell) else "" if cell else group
            names[at] = f"{group} {name}" if re.search(r"\d", name) else name or cell
    if len(curves := curves_in(sheet)) == 1 and "air" not in curves:
        word = "bone" if "bone" in curves else "ucl"
        names = [f"{word} {name}" if frequency_in(name) and not curves_in(name) else name for name in names]
    return names
