"""Presets chosen so that as many ears as possible have one within 5 dB of their target."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial.distance import cdist

from otofleet.audiology.curves import Decibels, Ears, Mask
from otofleet.audiology.fitting import FREQUENCIES_HZ, LEVELS_DB_SPL

TOLERANCE_DB = 5.0
SCORED = [
    LEVELS_DB_SPL.index(65) * len(FREQUENCIES_HZ) + band
    for band, hz in enumerate(FREQUENCIES_HZ)
    if 250 <= hz <= 4000
]
"""Where the 65 dB gains from 250 to 4000 Hz are among the 133."""

_CANDIDATES = 1000
_BLENDS = 60
_ROUNDS = 12


def is_candidate(ears: Ears) -> Mask:
    """Ears of people aged 55 and over, with a four-frequency average of 25 to 55 dB HL."""
    ages_years = np.array([person.age_years or 0 for person in ears.audiograms])[ears.owner]
    average_db_hl = ears.curves.average_db_hl
    chosen: Mask = (ages_years >= 55) & (average_db_hl >= 25) & (average_db_hl <= 55)
    return chosen


def covers(presets_db: Decibels, targets_db: Decibels, scored: Sequence[int] = SCORED) -> Mask:
    """(presets, targets): whether the preset is within the tolerance at every scored frequency."""
    within: Mask = cdist(presets_db[:, scored], targets_db[:, scored], "chebyshev") <= TOLERANCE_DB
    return within


def coverage(presets_db: Decibels, targets_db: Decibels, scored: Sequence[int] = SCORED) -> float:
    return float(covers(presets_db, targets_db, scored).any(axis=0).mean())


def choose_presets(
    targets_db: Decibels, count: int, random: np.random.Generator, scored: Sequence[int] = SCORED
) -> Decibels:
    """Pick greedily, then move each preset in turn to suit the ears that no other covers.

    Every preset is a weighted mean of real targets, so it is as smooth and as compressive as they are.
    """
    candidates_db = _local_means(targets_db, random, scored)
    covered = covers(candidates_db, targets_db, scored)
    left, chosen = np.ones(len(targets_db), bool), []
    for _ in range(count):
        chosen.append(int(covered[:, left].sum(axis=1).argmax()))
        left &= ~covered[chosen[-1]]
    presets_db, served = candidates_db[chosen], covered[chosen]
    for _ in range(_ROUNDS):
        for number, preset_db in enumerate(presets_db):
            own = served.sum(axis=0) == served[number]
            if not own.any():
                continue
            own_db = targets_db[own]
            distances_db = np.abs(own_db[:, scored] - preset_db[scored]).max(axis=1)
            near_db = own_db[distances_db <= max(1.6 * TOLERANCE_DB, distances_db.min())]
            towards_db = near_db[random.integers(len(near_db), size=_BLENDS)] - preset_db
            options_db = np.vstack(
                [
                    preset_db,
                    near_db.mean(axis=0),
                    candidates_db[covered[:, own].sum(axis=1).argmax()],
                    preset_db + random.uniform(0.02, 0.3, (_BLENDS, 1)) * towards_db,
                ]
            )
            presets_db[number] = options_db[_soft_coverage(options_db[:, scored], own_db[:, scored]).argmax()]
            served[number] = covers(presets_db[[number]], targets_db, scored)[0]
    ordered: Decibels = presets_db[presets_db[:, scored].mean(axis=1).argsort()]
    return ordered


def _soft_coverage(options_db: Decibels, targets_db: Decibels) -> Decibels:
    """Ears near the tolerance count in part, so that a preset does not cling to those it was chosen on."""
    blur_db = 0.5 if len(targets_db) > 100 else 1.5
    margins_db = TOLERANCE_DB - cdist(options_db, targets_db, "chebyshev")
    counts: Decibels = np.clip(0.5 + margins_db / (2 * blur_db), 0, 1).sum(axis=1)
    return counts


def _local_means(targets_db: Decibels, random: np.random.Generator, scored: Sequence[int]) -> Decibels:
    near = covers(random.permutation(targets_db)[:_CANDIDATES], targets_db, scored)
    means_db: Decibels = near @ targets_db / near.sum(axis=1, keepdims=True)
    return means_db
