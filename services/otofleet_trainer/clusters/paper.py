"""The study of the clustering paper, with the open formula in place of the licensed one."""

from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
from sklearn.metrics import adjusted_rand_score, pairwise_distances, silhouette_score

from otofleet.audiology.clusters import GAINS
from otofleet.audiology.curves import Decibels, Ears, Indices, columns
from otofleet.audiology.description import shapes
from otofleet.errors import InputError
from otofleet_trainer.clusters.kmeans import AGE_GROUPS, CLASSES, association_gains, graded_sample, k_means

SEARCHED = range(4, 31)
AUDIOGRAM_HZ = (500, 1000, 2000, 3000, 4000, 6000, 8000)

_SAMPLES = 10
_COVARIATES: dict[str, tuple[object, ...]] = {
    "sex": ("male", "female"),
    "age_years": tuple(15 + 10 * group for group in range(AGE_GROUPS)),
    "experienced": (False, True),
    "tonal_language": (False, True),
}


def paper_sample(ears: Ears, random: np.random.Generator) -> Ears:
    """One ear each of 300 people with complete thresholds, in the paper's grades, fitted with one aid."""
    curves = ears.curves
    complete = np.flatnonzero(
        ~(np.isnan(curves.air) | curves.air_no_response)[:, columns((500, 1000, 2000, 4000, 8000))].any(
            axis=1
        )
    )
    shuffled = random.permutation(complete)
    one_each = shuffled[np.unique(ears.owner[shuffled], return_index=True)[1]]
    rows = one_each[graded_sample(curves.average_db_hl[one_each], 1, random)]
    if len(rows) <= SEARCHED[-1]:
        raise InputError(f"the study needs over {SEARCHED[-1]} people with a loss and complete thresholds")
    people = [ears.audiograms[owner] for owner in ears.owner[rows]]
    sides = [ears.sides[row] for row in rows]
    return Ears(people, np.arange(len(rows)), sides, np.full(len(rows), -1), curves[rows])


def silhouette_study(ears: Ears, random: np.random.Generator) -> dict[str, Any]:
    """The paper drew one sample and seeded it once. Ten show how far its best k is luck."""
    table = []
    for _ in range(_SAMPLES):
        points = association_gains(paper_sample(ears, random))
        distances = pairwise_distances(points)
        table.append([_silhouette(distances, k_means(points, k, random)[1]) for k in (2, 3, *SEARCHED)])
    below, searched = np.split(np.array(table), [2], axis=1)
    mean = searched.mean(axis=0)
    return {
        "best_k": SEARCHED[int(mean.argmax())],
        "silhouette_at_best_k": float(mean.max()),
        "silhouette_at_6": float(mean[SEARCHED.index(CLASSES)]),
        "silhouette_at_2": float(below[:, 0].mean()),
        "silhouette_at_3": float(below[:, 1].mean()),
        "best_k_of_each_sample": [SEARCHED[at] for at in searched.argmax(axis=1)],
        "k": list(SEARCHED),
        "silhouettes": searched.tolist(),
    }


def six_classes(sample: Ears, random: np.random.Generator) -> list[dict[str, Any]]:
    """Each class's mean gains, and as its representative the audiogram whose gains are nearest to them."""
    points = association_gains(sample)
    centres, labels = k_means(points, CLASSES, random, starts=10)
    levels_db_hl = sample.curves.full_air[:, columns(AUDIOGRAM_HZ)]
    return [
        {
            "ears": int((labels == number).sum()),
            "gain_db": centre[:GAINS].round(1).tolist(),
            "frequencies_hz": AUDIOGRAM_HZ,
            "representative_db_hl": levels_db_hl[((points - centre) ** 2).sum(axis=1).argmin()].tolist(),
            "mean_db_hl": levels_db_hl[labels == number].mean(axis=0).round(1).tolist(),
        }
        for number, centre in enumerate(centres)
    ]


def covariate_study(sample: Ears, seed: int) -> dict[str, Any]:
    """Cluster the same ears under all 64 combinations, and score shape classes on the same gains.

    Every run is seeded alike and its classes are numbered by gain, so ears that change class do so because of
    the covariate. Shape classes are also scored on thresholds, as k-means has the advantage on gains.
    """
    shape_labels = shapes(sample.curves)
    on_thresholds = pairwise_distances(sample.curves.full_air[:, columns(AUDIOGRAM_HZ)])
    runs: dict[tuple[object, ...], tuple[Decibels, Indices]] = {}
    rows = []
    for values in product(*_COVARIATES.values()):
        details = dict(zip(_COVARIATES, values, strict=True))
        points = association_gains(
            replace(sample, audiograms=[a.model_copy(update=details) for a in sample.audiograms])
        )
        labels, distances = (
            k_means(points, CLASSES, np.random.default_rng(seed), starts=5)[1],
            pairwise_distances(points),
        )
        runs[values] = points[:, :GAINS], labels
        rows.append(
            details
            | {
                "k_means_on_gains": _silhouette(distances, labels),
                "shapes_on_gains": _silhouette(distances, shape_labels),
                "k_means_on_thresholds": _silhouette(on_thresholds, labels),
                "shapes_on_thresholds": _silhouette(on_thresholds, shape_labels),
            }
        )
    measures = [key for key in rows[0] if key not in _COVARIATES]
    return {
        "combinations": rows,
        "mean_silhouette": {key: float(np.mean(np.array([row[key] for row in rows]))) for key in measures},
        "effects": {
            name: _effect(runs, at, values[0], values[-1])
            for at, (name, values) in enumerate(_COVARIATES.items())
        },
    }


def _effect(
    runs: dict[tuple[object, ...], tuple[Decibels, Indices]], at: int, first: object, last: object
) -> dict[str, float]:
    """What changing one covariate from its first value to its last does, with the others held."""
    pairs = [(runs[key], runs[(*key[:at], last, *key[at + 1 :])]) for key in runs if key[at] == first]
    return {
        "gain_change_db": float(np.mean([np.abs(a[0] - b[0]).mean() for a, b in pairs])),
        "same_class": float(np.mean([(a[1] == b[1]).mean() for a, b in pairs])),
        "adjusted_rand_index": float(np.mean([adjusted_rand_score(a[1], b[1]) for a, b in pairs])),
    }


def _silhouette(distances: Decibels, labels: Indices) -> float:
    if len(np.unique(labels)) < 2:
        return 0.0
    return float(silhouette_score(distances, labels, metric="precomputed"))
