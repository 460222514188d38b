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

_CANDIDATES = 300
_BLENDS = 30
_ROUNDS = 25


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
    targets_db: Decibels,
    count: int,
    random: np.random.Generator,
    scored: Sequence[int] = SCORED,
    starts: int = 4,
) -> Decibels:
    """The best of several searches, from the quietest preset to the loudest.

    Every preset is a weighted mean of real targets, so it is as smooth and as compressive as they are.
    """
    searches = (_search(targets_db, count, random, scored) for _ in range(starts))
    presets_db = max(searches, key=lambda found_db: coverage(found_db, targets_db, scored))
    ordered: Decibels = presets_db[presets_db[:, scored].mean(axis=1).argsort()]
    return ordered


def _search(targets_db: Decibels, count: int, random: np.random.Generator, scored: Sequence[int]) -> Decibels:
    """Pick greedily, then move each preset in turn to suit the ears that the others serve worst.

    An ear near the tolerance counts in part. That blur starts wide, so that presets can slide past each
    other, and stays wide for few ears, so that presets do not cling to those they were chosen on.
    """
    candidates_db = _local_means(targets_db, random, scored)
    scored_db = targets_db[:, scored]
    reach_db = cdist(candidates_db[:, scored], scored_db, "chebyshev")
    left, chosen = np.ones(len(targets_db), bool), []
    for _ in range(count):
        chosen.append(int((reach_db[:, left] <= TOLERANCE_DB).sum(axis=1).argmax()))
        left &= reach_db[chosen[-1]] > TOLERANCE_DB
    presets_db, distances_db = candidates_db[chosen], reach_db[chosen]
    for blur_db in np.geomspace(3, 0.4 if len(targets_db) > 500 else 2, _ROUNDS):
        worth = _worth(reach_db, blur_db).astype(np.float32)
        for number, preset_db in enumerate(presets_db):
            served = _worth(np.delete(distances_db, number, axis=0).min(axis=0, initial=np.inf), blur_db)
            near = (served < 1) & (distances_db[number] < 2 * TOLERANCE_DB)
            near_db = targets_db[near] if near.any() else targets_db
            towards_db = near_db[random.integers(len(near_db), size=_BLENDS)] - preset_db
            elsewhere_db = candidates_db[(worth @ (1 - served).astype(np.float32)).argmax()]
            blends_db = preset_db + random.uniform(0.02, 0.3, (_BLENDS, 1)) * towards_db
            options_db = np.vstack([preset_db, elsewhere_db, blends_db])
            apart_db = cdist(options_db[:, scored], scored_db[served < 1], "chebyshev")
            presets_db[number] = options_db[(_worth(apart_db, blur_db) @ (1 - served[served < 1])).argmax()]
            distances_db[number] = np.abs(scored_db - presets_db[number, scored]).max(axis=1)
    return presets_db


def _worth(distances_db: Decibels, blur_db: float) -> Decibels:
    worth: Decibels = np.clip(0.5 + (TOLERANCE_DB - distances_db) / (2 * blur_db), 0, 1)
    return worth


def _local_means(targets_db: Decibels, random: np.random.Generator, scored: Sequence[int]) -> Decibels:
    near = covers(random.permutation(targets_db)[:_CANDIDATES], targets_db, scored)
    means_db: Decibels = near @ targets_db / near.sum(axis=1, keepdims=True)
    return means_db
