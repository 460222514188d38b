"""Many ears as arrays, so that rules and prescriptions run on a whole file or batch at once."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cache, cached_property
from typing import Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from otofleet.audiology.audiogram import SIDES, Audiogram, Ear, Side, Threshold

Decibels: TypeAlias = NDArray[np.float64]
Mask: TypeAlias = NDArray[np.bool_]
Indices: TypeAlias = NDArray[np.intp]

GRID_HZ = (
    125, 160, 200, 250, 315, 375, 400, 500, 630, 750, 800, 1000,
    1250, 1500, 1600, 2000, 2500, 3000, 3150, 4000, 5000, 6000, 6300, 8000,
)  # fmt: skip
"""The audiometric and the third-octave frequencies. Any other counts as the nearest of these."""

_OCTAVES = np.log2(GRID_HZ)
_AUDIOMETER_LIMIT_DB_HL = 115.0
_STEP_DB = 5.0


def columns(frequencies_hz: Iterable[int]) -> list[int]:
    return [GRID_HZ.index(hz) for hz in frequencies_hz]


THREE = columns((500, 1000, 2000))
FOUR = columns((500, 1000, 2000, 4000))


def across_frequency(values_db: Mapping[int, float], frequencies_hz: Sequence[int] = GRID_HZ) -> Decibels:
    """A table at other frequencies: linear in octaves, and held beyond its ends."""
    known_hz = sorted(values_db)
    return np.interp(np.log2(frequencies_hz), np.log2(known_hz), [values_db[hz] for hz in known_hz])


def filled(levels_db: Decibels, octaves: Decibels = _OCTAVES) -> Decibels:
    """Fill each row's NaNs as `across_frequency` would. A row with no value stays NaN."""
    known, width = ~np.isnan(levels_db), len(octaves)
    position = np.arange(width)
    below = np.maximum.accumulate(np.where(known, position, -1), axis=1)
    above = np.minimum.accumulate(np.where(known, position, width)[:, ::-1], axis=1)[:, ::-1]
    low = np.where(below < 0, above, below).clip(0, width - 1)
    high = np.where(above == width, low, above)
    share = (octaves - octaves[low]) / np.maximum(octaves[high] - octaves[low], 1e-9) * (high > low)
    start = np.take_along_axis(levels_db, low, axis=1)
    result: Decibels = start + share * (np.take_along_axis(levels_db, high, axis=1) - start)
    return result


@dataclass(frozen=True)
class Curves:
    """Each field is (ears, GRID_HZ). Levels are in dB HL, and NaN where not tested.

    No response counts as one step above the level tried, or above an audiometer's limit if that is unknown.
    No response by bone shows no gap, so there the bone level is at least the air level.
    """

    air: Decibels
    bone: Decibels
    uncomfortable: Decibels
    air_no_response: Mask
    bone_no_response: Mask
    bone_masked: Mask

    @classmethod
    def of(cls, ears: Sequence[Ear]) -> Self:
        air, air_no_response, _ = _on_grid([ear.air for ear in ears])
        bone, bone_no_response, bone_masked = _on_grid([ear.bone for ear in ears])
        rows = bone_no_response.any(axis=1)
        least = np.where(bone > _AUDIOMETER_LIMIT_DB_HL, np.nan, bone)[rows]
        bone[rows] = np.where(bone_no_response[rows], np.fmax(least, filled(air[rows])), bone[rows])
        uncomfortable = np.full_like(air, np.nan)
        for row, ear in enumerate(ears):
            for hz, level_db_hl in ear.uncomfortable_db_hl.items():
                if (column := _column(hz)) is not None:
                    uncomfortable[row, column] = np.fmin(uncomfortable[row, column], level_db_hl)
        return cls(air, bone, uncomfortable, air_no_response, bone_no_response, bone_masked)

    @classmethod
    def of_levels(cls, air: Decibels, bone: Decibels | None = None) -> Self:
        absent, never = np.full_like(air, np.nan), np.zeros(air.shape, bool)
        return cls(air, absent if bone is None else bone, absent, never, never, never)

    def __len__(self) -> int:
        return len(self.air)

    def __getitem__(self, rows: Indices | Mask | slice) -> Self:
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))

    @cached_property
    def full_air(self) -> Decibels:
        return filled(self.air)

    @cached_property
    def average_db_hl(self) -> Decibels:
        """The four-frequency average: 500, 1000, 2000 and 4000 Hz."""
        average: Decibels = self.full_air[:, FOUR].mean(axis=1)
        return average

    @cached_property
    def gap_db(self) -> Decibels:
        """The air-bone gap wherever bone conduction was tested."""
        return self.full_air - self.bone


@dataclass(frozen=True)
class Ears:
    """Every tested ear of some audiograms, left before right. `other` is the row of the other ear, or -1."""

    audiograms: Sequence[Audiogram]
    owner: Indices
    sides: list[Side]
    other: Indices
    curves: Curves

    @classmethod
    def of(cls, audiograms: Sequence[Audiogram]) -> Self:
        found = [
            (number, side, ear)
            for number, audiogram in enumerate(audiograms)
            for side, ear in zip(SIDES, (audiogram.left, audiogram.right), strict=True)
            if ear is not None
        ]
        owner = np.array([number for number, _, _ in found], np.intp)
        other = np.full_like(owner, -1)
        pairs = np.flatnonzero(owner[1:] == owner[:-1])
        other[pairs], other[pairs + 1] = pairs + 1, pairs
        sides = [side for _, side, _ in found]
        return cls(audiograms, owner, sides, other, Curves.of([ear for _, _, ear in found]))


@cache
def _column(hz: int) -> int | None:
    """None for extended high frequencies, which neither the criteria nor the device use."""
    return int(np.abs(_OCTAVES - np.log2(hz)).argmin()) if 0 < hz <= GRID_HZ[-1] else None


def _on_grid(curves: Sequence[Mapping[int, Threshold]]) -> tuple[Decibels, Mask, Mask]:
    shape = (len(curves), len(GRID_HZ))
    levels_db, no_response, masked = np.full(shape, np.nan), np.zeros(shape, bool), np.zeros(shape, bool)
    for row, curve in enumerate(curves):
        for hz, threshold in curve.items():
            column = _column(hz)
            if column is None or (hz != GRID_HZ[column] and GRID_HZ[column] in curve):
                continue
            level_db_hl = _AUDIOMETER_LIMIT_DB_HL if threshold.level_db_hl is None else threshold.level_db_hl
            levels_db[row, column] = level_db_hl + _STEP_DB * threshold.no_response
            if threshold.no_response or threshold.masked:
                no_response[row, column], masked[row, column] = threshold.no_response, threshold.masked
    return levels_db, no_response, masked
