"""The order of paired comparisons that leads most wearers to a preset that covers them."""

import numpy as np

from otofleet.audiology.clusters import MAX_COMPARISONS, rms_distances_db
from otofleet.audiology.curves import Decibels, Indices
from otofleet.errors import InputError
from otofleet_trainer.clusters.coverage import SCORED, covers

FIRST_AT_MOST_DB = 15.0
LOUDER_BY_AT_MOST_DB = 6.0
AUDIBLE_DB = 2.0


def plan_comparisons(presets_db: Decibels, targets_db: Decibels) -> dict[str, tuple[int, int]]:
    """A tree of pairs, for wearers who prefer the preset that is nearer to their target.

    Loudness is the mean gain for 65 dB speech. The first pair is quiet, and no later preset is much louder
    than one that the wearer has just preferred. `presets_db` go from the quietest to the loudest.
    """
    scored_db = presets_db[:, SCORED]
    loudness_db = scored_db.mean(axis=1)
    distances_db = rms_distances_db(targets_db[:, SCORED], scored_db)
    covered = covers(presets_db, targets_db).T
    pairs = np.argwhere(np.triu(rms_distances_db(scored_db, scored_db) >= AUDIBLE_DB))
    plan = {}

    def split(path: str, ears: Indices, winner: int | None) -> None:
        loudest_db = FIRST_AT_MOST_DB if winner is None else loudness_db[winner] + LOUDER_BY_AT_MOST_DB
        a, b = pairs[loudness_db[pairs[:, 1]] <= loudest_db].T
        if len(path) == MAX_COMPARISONS or not len(a) or not len(ears):
            return
        errors, fits = distances_db[ears] ** 2, covered[ears]
        costs = np.minimum(errors[:, a], errors[:, b]).mean(axis=0)
        if len(path) == MAX_COMPARISONS - 1:
            # The last answer is the choice, so here coverage counts, and distance only breaks ties.
            costs = costs / 100 - np.where(errors[:, a] <= errors[:, b], fits[:, a], fits[:, b]).mean(axis=0)
        first, second = plan[path] = int(a[costs.argmin()]), int(b[costs.argmin()])
        prefers_first = errors[:, first] <= errors[:, second]
        split(path + "a", ears[prefers_first], first)
        split(path + "b", ears[~prefers_first], second)

    split("", np.arange(len(targets_db)), None)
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
