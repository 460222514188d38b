"""A hearing test of one person."""

from datetime import date
from typing import Literal, TypeAlias

from pydantic import Field

from otofleet.values import Value

Side: TypeAlias = Literal["left", "right"]
SIDES: tuple[Side, Side] = ("left", "right")


class Threshold(Value):
    """With `no_response`, the level is the loudest that was tried, or None if that is unknown."""

    level_db_hl: float | None = Field(default=None, ge=-20, le=130)
    no_response: bool = False
    masked: bool = False


class Ear(Value):
    """Thresholds by frequency in Hz. A frequency that was not tested is absent."""

    air: dict[int, Threshold]
    bone: dict[int, Threshold] = Field(default_factory=dict)
    uncomfortable_db_hl: dict[int, float] = Field(default_factory=dict)


class Audiogram(Value):
    id: str = ""
    left: Ear | None = None
    right: Ear | None = None
    tested_on: date | None = None
    age_years: float | None = Field(default=None, ge=0, le=125)
    sex: Literal["female", "male"] | None = None
    experienced: bool | None = None
    tonal_language: bool | None = None
