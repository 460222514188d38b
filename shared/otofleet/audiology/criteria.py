"""The written criteria for the type of a hearing loss, from the Gdańsk Bi-LSTM paper and the WHO (2021)."""

from typing import Literal, TypeAlias

import numpy as np

from otofleet.audiology.curves import FOUR, Curves, Decibels, Indices, Mask, filled
from otofleet.audiology.findings import LossType

Criteria: TypeAlias = Literal["default", "paper"]

TYPES: tuple[LossType, ...] = ("normal", "conductive", "sensorineural", "mixed", "undetermined")
NORMAL, CONDUCTIVE, SENSORINEURAL, MIXED, UNDETERMINED = range(len(TYPES))
NORMAL_BELOW_DB_HL = 20


def has_gap(gap_db: Decibels, criteria: Criteria = "default") -> Mask:
    """Whether gaps at 500, 1000, 2000 and 4000 Hz reach 10 dB at three of them, or 15 dB at one.

    By default that one cannot be 4000 Hz, where healthy middle ears show 10 to 14 dB (Margolis, 2013).
    """
    alone_db = gap_db if criteria == "paper" else gap_db[:, :3]
    found: Mask = ((gap_db >= 10).sum(axis=1) >= 3) | (alone_db >= 15).any(axis=1)
    return found


def loss_types(air_db_hl: Decibels, bone_db_hl: Decibels, criteria: Criteria = "default") -> Indices:
    """Indices into `TYPES`, from (ears, 4) thresholds at 500, 1000, 2000 and 4000 Hz.

    The paper has no class for an impaired ear with normal bone conduction and no gap.
    """
    gap = has_gap(air_db_hl - bone_db_hl, criteria)
    bone_normal = bone_db_hl.mean(axis=1) < NORMAL_BELOW_DB_HL
    return np.select(
        [
            air_db_hl.mean(axis=1) < NORMAL_BELOW_DB_HL,
            np.isnan(bone_db_hl).any(axis=1),
            gap & bone_normal,
            gap,
            bone_normal & (criteria == "paper"),
        ],
        [NORMAL, UNDETERMINED, CONDUCTIVE, MIXED, UNDETERMINED],
        SENSORINEURAL,
    )


def full_bone(curves: Curves) -> Decibels:
    """Bone thresholds at every frequency, carrying the gap across those that were not tested."""
    return np.where(np.isnan(curves.bone), curves.full_air - filled(curves.gap_db), curves.bone)


def interpolated_types(curves: Curves, criteria: Criteria = "default") -> Indices:
    """The criteria, with whatever was not tested interpolated."""
    return loss_types(curves.full_air[:, FOUR], full_bone(curves)[:, FOUR], criteria)


def measured_gap(curves: Curves, criteria: Criteria = "default") -> Mask:
    """Whether the frequencies that were really tested show a gap."""
    return has_gap(curves.gap_db[:, FOUR], criteria)


def unmasked_gap(curves: Curves) -> Mask:
    """Whether a gap rests on unmasked bone conduction, which the other ear may have heard."""
    masked_db = np.where(curves.bone_masked, curves.gap_db, np.nan)[:, FOUR]
    unmasked = (~curves.bone_masked & (curves.gap_db >= 15))[:, FOUR[:3]].any(axis=1)
    return measured_gap(curves) & (unmasked | ~has_gap(masked_db))
