"""The order of paired comparisons that leads most wearers to a preset that covers them."""

import numpy as np
from scipy.special import ndtr

from otofleet.audiology.clusters import MAX_COMPARISONS, rms_distances_db
from otofleet.audiology.curves import Decibels
from otofleet.errors import InputError
from otofleet_trainer.clusters.coverage import SCORED, covers

FIRST_AT_MOST_DB = 15.0
LOUDER_BY_AT_MOST_DB = 6.0
AUDIBLE_DB = 2.0

_DOUBT_DB = 0.5


def plan_comparisons(presets_db: Decibels, targets_db: Decibels) -> dict[str, tuple[int, int]]:
    """A tree of pairs, for wearers who mostly prefer the preset that is nearer to their target.

    Loudness is the mean gain for 65 dB speech. The first pair is quiet, and no later preset is much louder
    than one that the wearer has just preferred. `presets_db` go from the quietest to the loudest.
    """
    scored_db = presets_db[:, SCORED]
    loudness_db = scored_db.mean(axis=1)
    distances_db = rms_distances_db(targets_db[:, SCORED], scored_db)
    a, b = np.argwhere(np.triu(rms_distances_db(scored_db, scored_db) >= AUDIBLE_DB)).T
    prefers_a = ndtr((distances_db[:, b] - distances_db[:, a]) / (np.sqrt(2) * _DOUBT_DB))

    def expected(outcomes: Decibels) -> Decibels:
        """(ears, pairs), from the (ears, presets) outcome of each preset."""
        result: Decibels = prefers_a * outcomes[:, a] + (1 - prefers_a) * outcomes[:, b]
        return result

    errors = expected(distances_db**2)
    # The last answer is the choice, so there coverage counts, and distance only breaks ties.
    misses = expected((~covers(presets_db, targets_db).T).astype(float)) + errors / 100
    plan = {}

    def split(path: str, chances: Decibels, loudest_db: float) -> None:
        """`chances` are how likely each wearer is to have given the answers in `path`."""
        allowed = np.flatnonzero(loudness_db[b] <= loudest_db)
        if len(path) == MAX_COMPARISONS or not len(allowed):
            return
        pair = allowed[(chances @ (misses if len(path) == MAX_COMPARISONS - 1 else errors))[allowed].argmin()]
        plan[path] = int(a[pair]), int(b[pair])
        split(path + "a", chances * prefers_a[:, pair], loudness_db[a[pair]] + LOUDER_BY_AT_MOST_DB)
        split(path + "b", chances * (1 - prefers_a[:, pair]), loudness_db[b[pair]] + LOUDER_BY_AT_MOST_DB)

    split("", np.ones(len(targets_db)), FIRST_AT_MOST_DB)
    if not plan:
        raise InputError(
            "the ears are too alike, or too impaired, to give two quiet presets that sound different"
        )
    return plan


def simulate_choices(
    plan: dict[str, tuple[int, int]],
    presets_db: Decibels,
    targets_db: Decibels,
    doubt_db: float,
    random: np.random.Generator,
) -> Decibels:
    """The preset that each wearer ends with, if each judges a distance with a normal error of `doubt_db`."""
    chosen = []
    for distances_db in rms_distances_db(targets_db[:, SCORED], presets_db[:, SCORED]):
        path = ""
        while path in plan:
            answer = int((distances_db[list(plan[path])] + random.normal(0, doubt_db, 2)).argmin())
            winner, path = plan[path][answer], path + "ab"[answer]
        chosen.append(winner)
    return presets_db[chosen]
