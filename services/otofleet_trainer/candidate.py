"""A retrained model, and how it did against the current one."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from otofleet.audiology.curves import Mask
from otofleet.errors import InputError


@dataclass(frozen=True)
class Candidate:
    """Both scores are of `metric`, on the same `held_out` ears, which the candidate never saw."""

    model: bytes
    metric: str
    score: float
    current_score: float
    better: bool
    held_out: int
    details: dict[str, float] = field(default_factory=dict)


def held_out_by_person(people: Sequence[int], seed: int, *, fewest: int, of: str) -> Mask:
    """Which rows belong to a random quarter of the people, so that nobody is on both sides."""
    distinct = np.unique(people)
    if len(distinct) < fewest:
        raise InputError(f"training needs {of} of {fewest} people or more, and there are {len(distinct)}")
    return np.isin(people, np.random.default_rng(seed).permutation(distinct)[: len(distinct) // 4])
