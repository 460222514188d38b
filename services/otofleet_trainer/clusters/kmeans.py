"""The paper's clustering: 133 gains and four covariates, farthest-point seeding, and k-means."""

from collections.abc import Sequence

import numpy as np
from sklearn.cluster import KMeans

from otofleet.audiology.audiogram import Audiogram
from otofleet.audiology.clusters import GAINS, Cluster
from otofleet.audiology.curves import Decibels, Ears, Indices
from otofleet.audiology.prescription import prescribe_ears
from otofleet.errors import InputError

CLASSES = 6
AGE_GROUPS = 8
# The paper's 300 audiograms were 110 mild, 120 moderate and 70 severe losses.
PAPER_SAMPLE = {(20, 35): 110, (35, 65): 120, (65, 140): 70}


def covariates(person: Audiogram) -> tuple[float, float, float, float]:
    """Sex, age group, experience and tonal language. The age group that the paper omits is 80 and over."""
    age_group = np.clip((person.age_years or 60) // 10 - 1, 0, AGE_GROUPS - 1)
    return person.sex == "female", age_group, bool(person.experienced), bool(person.tonal_language)


def association_gains(ears: Ears) -> Decibels:
    """(ears, 137): the default formula's gains, then the covariates, unscaled as in the paper."""
    people = np.array([covariates(person) for person in ears.audiograms], float)[ears.owner]
    return np.hstack([prescribe_ears(ears).gain_db.reshape(-1, GAINS), people])


def graded_sample(average_db_hl: Decibels, times: int, random: np.random.Generator) -> Indices:
    """Rows in the paper's proportions, `times` as many, or as many as each grade has."""
    grades = [np.flatnonzero((average_db_hl >= low) & (average_db_hl < high)) for low, high in PAPER_SAMPLE]
    counts = PAPER_SAMPLE.values()
    return np.concatenate(
        [random.permutation(rows)[: count * times] for rows, count in zip(grades, counts, strict=True)]
    )


def farthest_points(points: Decibels, k: int, random: np.random.Generator) -> Decibels:
    """A random point, then again and again the point that is farthest from all those chosen."""
    chosen, nearest = [int(random.integers(len(points)))], np.full(len(points), np.inf)
    while len(chosen) < k:
        nearest = np.minimum(nearest, ((points - points[chosen[-1]]) ** 2).sum(axis=1))
        if nearest.max() == 0:
            raise InputError(f"there are fewer than {k} different prescriptions to make clusters of")
        chosen.append(int(nearest.argmax()))
    return points[chosen]


def k_means(
    points: Decibels, k: int, random: np.random.Generator, starts: int = 1
) -> tuple[Decibels, Indices]:
    """The centres, from least to most gain, and each point's. Of several starts, the tightest is kept."""
    if len(points) < k:
        raise InputError(
            f"{k} clusters need at least {k} ears with a hearing loss, and there are {len(points)}"
        )
    fits = (KMeans(k, init=farthest_points(points, k, random), n_init=1).fit(points) for _ in range(starts))
    best = min(fits, key=lambda fit: fit.inertia_)
    order = best.cluster_centers_[:, :GAINS].mean(axis=1).argsort()
    return best.cluster_centers_[order], order.argsort()[best.labels_]


def as_clusters(centres: Decibels) -> Sequence[Cluster]:
    return [Cluster(gain_db=centre) for centre in centres[:, :GAINS].clip(0, 80).round(1).tolist()]
