"""Training ears: real air thresholds, simulated bone conduction, and labels from the written criteria."""

import numpy as np

from otofleet.audiology.criteria import loss_types
from otofleet.audiology.curves import (
    FOUR,
    GRID_HZ,
    Curves,
    Decibels,
    Indices,
    Mask,
    across_frequency,
    columns,
)

_AIR = columns((125, 250, 500, 750, 1000, 1500, 2000, 3000, 4000, 6000, 8000))
_BONE = columns((250, 500, 750, 1000, 1500, 2000, 3000, 4000))
_OCTAVES = columns((250, 500, 1000, 2000, 4000, 8000))
_OCTAVES_FROM_1000_HZ = np.log2(np.array(GRID_HZ) / 1000)
# Margolis and others (2013) found 10.6 to 14.1 dB at 4000 Hz in healthy middle ears.
_ARTEFACT_DB = across_frequency({2000: 0, 4000: 12})
_CLINIC_BANDS_DB_HL = (12, 20, 28, 40, 55)
_CONDUCTIVE_SHARE = 0.3


def meets_inclusion_rules(curves: Curves) -> Mask:
    """The paper's rules, read as limits on what is plausible. They only ever select training data.

    Air thresholds at 500 to 4000 and 8000 Hz are present, from -10 to 110 dB HL (90 at 250 Hz), and within
    30 dB of the next octave either way. Bone is from -10 to 60 dB HL (40 at 250 Hz), and the gap -10 to 50.
    """
    air, bone = curves.air[:, _OCTAVES], curves.bone[:, _OCTAVES]
    broken = (air < -10) | (air > (90, 110, 110, 110, 110, 110)) | curves.air_no_response[:, _OCTAVES]
    broken |= (bone < -10) | (bone > (40, 60, 60, 60, 60, 60)) | (air - bone < -10) | (air - bone > 50)
    steep = np.abs(np.diff(air, axis=1)) > 30
    return np.asarray(~np.hstack([broken, steep, np.isnan(air[:, 1:])]).any(axis=1))


def clinic_shares(curves: Curves) -> Decibels:
    """Chances of being drawn that make all bands of loss equally common: a survey is mostly normal."""
    band = np.searchsorted(_CLINIC_BANDS_DB_HL, curves.average_db_hl, side="right")
    shares: Decibels = 1 / np.bincount(band)[band]
    shares /= shares.sum()
    return shares


def with_bone_conduction(curves: Curves, random: np.random.Generator, *, complete: bool = False) -> Curves:
    """A variation on each real ear. Some gain a conductive loss on top of their own.

    All have the four frequencies of the criteria. Others are left out at random, unless `complete`.
    """
    count = len(curves)

    def each(mean: float, spread: float) -> Decibels:
        return random.normal(mean, spread, (count, 1))

    untested_db = random.normal(0, 4, curves.air.shape) * np.isnan(curves.air)
    inner_db_hl = (
        curves.full_air
        + untested_db
        + each(0, 3)
        + random.exponential(20, (count, 1)) * _some(random, count, 0.1)
    )
    conductive_db = random.uniform(3, 40, (count, 1)) * (1 + each(-0.15, 0.2) * _OCTAVES_FROM_1000_HZ).clip(
        0, 1.5
    )
    air = inner_db_hl + conductive_db * _some(random, count, _CONDUCTIVE_SHARE)
    scatter_db = random.normal(0, 1, air.shape) * random.uniform(3, 7, (count, 1))
    bone = inner_db_hl - _ARTEFACT_DB - each(1, 3) - scatter_db
    step_db = np.where(_some(random, count, 0.05), 1, 5)

    def recorded(levels_db_hl: Decibels, tested: list[int], highest_db_hl: float) -> Decibels:
        result = np.full_like(levels_db_hl, np.nan)
        result[:, tested] = (np.round(levels_db_hl / step_db) * step_db).clip(-10, highest_db_hl)[:, tested]
        if complete:
            return result
        optional = np.setdiff1d(tested, FOUR)
        result[:, optional] = np.where(
            random.random((count, len(optional))) < each(0.5, 0.4), np.nan, result[:, optional]
        )
        return result

    return Curves.of_levels(recorded(air, _AIR, 120), recorded(bone, _BONE, 100))


def labels(curves: Curves) -> Indices:
    return loss_types(curves.air[:, FOUR], curves.bone[:, FOUR])


def with_retest_error(curves: Curves, random: np.random.Generator, rows: Mask | bool = True) -> Curves:
    """Move each threshold by 5 dB, up or down, half of the time."""
    moves_db = random.choice((-5, 0, 0, 5), (2, *curves.air.shape)) * np.reshape(rows, (-1, 1))
    return Curves.of_levels(curves.air + moves_db[0], curves.bone + moves_db[1])


def with_thresholds_missing(curves: Curves, random: np.random.Generator, rows: Mask | bool = True) -> Curves:
    """Take away one to three of the eight thresholds that the criteria use."""
    count = len(curves)
    order = random.random((count, 8)).argsort(axis=1)
    lost = (order < random.integers(1, 4, (count, 1))) & np.reshape(rows, (-1, 1))
    air, bone = curves.air.copy(), curves.bone.copy()
    air[:, FOUR] = np.where(lost[:, :4], np.nan, air[:, FOUR])
    bone[:, FOUR] = np.where(lost[:, 4:], np.nan, bone[:, FOUR])
    return Curves.of_levels(air, bone)


def as_clinics_record(curves: Curves, random: np.random.Generator) -> tuple[Curves, Mask]:
    """The training mixture of exact, noisy, incomplete and air-only ears, and which of them are noisy."""
    count = len(curves)
    noisy = random.random(count) < 0.35
    seen = with_thresholds_missing(
        with_retest_error(curves, random, noisy), random, random.random(count) < 0.35
    )
    seen.bone[noisy & (random.random(count) < 0.1)] = np.nan
    return seen, noisy


def _some(random: np.random.Generator, count: int, share: float) -> Mask:
    return random.random((count, 1)) < share
