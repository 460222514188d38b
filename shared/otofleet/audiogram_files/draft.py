"""An audiogram that is being read, point by point. Every format builds through it."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date
from typing import Any, Literal, TypeAlias

from pydantic import ValidationError

from otofleet.audiogram_files.cells import format_threshold, parse_number, quoted
from otofleet.audiology.audiogram import (
    HIGHEST_DB_HL,
    HIGHEST_HZ,
    LOWEST_DB_HL,
    LOWEST_HZ,
    Audiogram,
    Side,
    Threshold,
)
from otofleet.errors import InputError
from otofleet.values import first_problem

Curve: TypeAlias = Literal["air", "bone", "uncomfortable_db_hl"]

FILE_NAME = "\0"
"""Stands for the file's name in an id. A bare row number could pass for someone's record number."""

_DAYS_PER_YEAR = 365.25


@contextmanager
def located(place: str) -> Iterator[None]:
    """Begin the message of any bad input with where it is."""
    try:
        yield
    except ValidationError as error:
        raise InputError(f"{place}: {repr(first_problem(error)[-200:])[1:-1]}") from None
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


def parse_frequency(text: str) -> int:
    if (hz := parse_number(text, LOWEST_HZ, HIGHEST_HZ, "Hz")) is None:
        raise InputError("a point has no frequency")
    return round(hz)


def measured(level: str, *, no_response: bool = False, masked: bool = False) -> Threshold:
    level_db_hl = parse_number(level, LOWEST_DB_HL, HIGHEST_DB_HL, "dB HL")
    if level_db_hl is None and not no_response:
        raise InputError("a point has no level")
    return Threshold(level_db_hl=level_db_hl, no_response=no_response, masked=masked)


class Draft:
    def __init__(self, **details: Any) -> None:
        """`details` are fields of `Audiogram`, or `born_on`."""
        self.details = details
        self.ears: dict[Side, dict[Curve, dict[int, Threshold]]] = {}

    def note(self, field: str, value: object) -> None:
        if value is None:
            return
        if (known := self.details.setdefault(field, value)) != value:
            raise InputError(f"{field} is both {quoted(known)} and {quoted(value)} for one person")

    def add(self, side: Side, curve: Curve, hz: int, threshold: Threshold) -> None:
        """A masked threshold takes the place of an unmasked one. Any other difference is a conflict."""
        points = self.ears.setdefault(side, {}).setdefault(curve, {})
        known = points.setdefault(hz, threshold)
        if known is threshold or known == threshold:
            return
        if known.masked == threshold.masked:
            both = f"{format_threshold(known)} and {format_threshold(threshold)}"
            raise InputError(
                f"the {side} ear has two {curve.split('_')[0]} levels at {hz} Hz: {both}. "
                "In a table, columns named id, date and conduction tell rows apart"
            )
        if threshold.masked:
            points[hz] = threshold

    def finished(self) -> Audiogram:
        fields = dict(self.details)
        born_on: date | None = fields.pop("born_on", None)
        if born_on and fields.get("age_years") is None:
            days = ((fields.get("tested_on") or date.today()) - born_on).days
            if days < 0:
                raise InputError("the test is dated before the birth")
            # Rounded down, so that nobody comes of age early.
            fields["age_years"] = int(days / _DAYS_PER_YEAR * 10) / 10
        for side, curves in self.ears.items():
            if "air" not in curves:
                raise InputError(f"the {side} ear has no air-conduction threshold")
            fields[side] = ear = dict[str, Any](curves.items())
            if uncomfortable := curves.get("uncomfortable_db_hl"):
                # An ear that bore the loudest level tried is known to tolerate that much.
                levels = {hz: point.level_db_hl for hz, point in uncomfortable.items()}
                ear["uncomfortable_db_hl"] = {hz: level for hz, level in levels.items() if level is not None}
        return Audiogram.model_validate(fields)
