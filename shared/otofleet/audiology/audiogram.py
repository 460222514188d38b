"""A hearing test of one person."""

from datetime import date
from typing import Annotated, Literal, Self, TypeAlias

from pydantic import Field, model_validator

from otofleet.values import Value

Side: TypeAlias = Literal["left", "right"]
SIDES: tuple[Side, Side] = ("left", "right")

LOWEST_DB_HL, HIGHEST_DB_HL = -20, 130
LOWEST_HZ, HIGHEST_HZ = 100, 20000

_Hertz: TypeAlias = Annotated[int, Field(ge=LOWEST_HZ, le=HIGHEST_HZ)]
_Uncomfortable: TypeAlias = Annotated[float, Field(ge=30, le=140)]


class Threshold(Value):
    """With `no_response`, the level is the loudest that was tried, or None if that is unknown."""

    level_db_hl: float | None = Field(default=None, ge=LOWEST_DB_HL, le=HIGHEST_DB_HL)
    no_response: bool = False
    masked: bool = False

    @model_validator(mode="after")
    def _has_a_result(self) -> Self:
        if self.level_db_hl is None and not self.no_response:
            raise ValueError("a threshold needs a level or no_response")
        return self


class Ear(Value):
    """Thresholds by frequency in Hz. A frequency that was not tested is absent."""

    air: dict[_Hertz, Threshold] = Field(max_length=64)
    bone: dict[_Hertz, Threshold] = Field(default_factory=dict, max_length=64)
    uncomfortable_db_hl: dict[_Hertz, _Uncomfortable] = Field(default_factory=dict, max_length=64)

    @model_validator(mode="after")
    def _has_air_conduction(self) -> Self:
        if not self.air or min(self.air) > 8000:
            raise ValueError("an ear needs an air-conduction threshold at 8000 Hz or below")
        return self


class Audiogram(Value):
    id: str = ""
    left: Ear | None = None
    right: Ear | None = None
    tested_on: date | None = None
    age_years: float | None = Field(default=None, ge=0, le=125)
    sex: Literal["female", "male"] | None = None
    experienced: bool | None = None
    tonal_language: bool | None = None

    def ears(self) -> dict[Side, Ear]:
        """The ears that were tested."""
        return {side: ear for side, ear in zip(SIDES, (self.left, self.right), strict=True) if ear}
