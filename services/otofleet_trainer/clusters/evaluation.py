"""Everything that `otofleet evaluate clusters` measures."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from otofleet.audiology.clusters import GAINS, Clusters
from otofleet.audiology.curves import Decibels
from otofleet.recommending import Recommender
from otofleet_trainer.audiogram_data import population, yardstick
from otofleet_trainer.clusters import paper, plots, yardsticks
from otofleet_trainer.clusters.comparisons import simulate_choices
from otofleet_trainer.clusters.coverage import SCORED, TOLERANCE_DB, choose_presets, coverage
from otofleet_trainer.clusters.kmeans import association_gains, k_means
from otofleet_trainer.clusters.training import held_out_ears, preset_targets

PARTS = 4

_COUNTS = (2, 4, 6, 8, 10, 11, 12, 13, 14, 15, 16, 20, 24)


def evaluate(
    data: Path, out: Path, model: bytes | None, seed: int, on_part: Callable[[float], None]
) -> dict[str, Any]:
    """The people held out are those that `otofleet train clusters` holds out with the same data and seed."""
    clusters, ears, random = Recommender(model).clusters, population(data), np.random.default_rng(seed)
    training_db, held_out_db = preset_targets(ears, association_gains(ears), held_out_ears(ears, seed))
    scores: dict[str, Any] = {"silhouette": paper.silhouette_study(ears, random)}
    on_part(1)
    sample = paper.paper_sample(ears, random)
    scores |= {
        "classes": paper.six_classes(sample, random),
        "covariates": paper.covariate_study(sample, seed),
    }
    on_part(2)
    scores["coverage"] = _coverage_study(training_db, held_out_db, seed)
    scores["self_fitting"] = _self_fitting(clusters, held_out_db, random)
    on_part(3)
    if path := yardstick(data, "ohhr_air_bone.csv"):
        scores["coverage"]["error_at_250_hz"] = yardsticks.error_of_holding_500_hz(path)
        scores["discomfort_below_predicted_limit"] = yardsticks.discomfort_below_prediction(path)
    if path := yardstick(data, "nalnl2_rear_iowa.csv"):
        scores["coverage_of_real_targets"] = yardsticks.coverage_of_real_targets(path, seed)
    if path := yardstick(data, "nalnl2_bisgaard.csv"):
        scores["distance_from_licensed_targets"] = yardsticks.distance_from_targets(path)
    plots.draw_all(out, scores)
    on_part(PARTS)
    return scores


def _coverage_study(training_db: Decibels, held_out_db: Decibels, seed: int) -> dict[str, Any]:
    """k-means runs on all 133 gains as in the paper, and also on the scored gains alone, which favours it."""
    curve = []
    for count in (count for count in _COUNTS if count < len(np.unique(training_db[:, SCORED], axis=0))):
        random = np.random.default_rng(seed)
        scored_db = np.zeros((count, GAINS))
        presets_db = choose_presets(training_db, count, random)
        scored_db[:, SCORED] = k_means(training_db[:, SCORED], count, random, starts=5)[0]
        curve.append(
            {
                "presets": count,
                "chosen_for_coverage": coverage(presets_db, held_out_db),
                "k_means": coverage(k_means(training_db, count, random, starts=5)[0], held_out_db),
                "k_means_on_scored_gains": coverage(scored_db, held_out_db),
            }
        )
    compared = (row for row in curve if row["presets"] in yardsticks.COMPARED_COUNTS)
    return {
        "note": "Where 250 Hz was not tested, as in NHANES, it takes the threshold at 500 Hz.",
        "held_out_ears": len(held_out_db),
        "presets_for_90_percent": next(
            (row["presets"] for row in curve if row["chosen_for_coverage"] >= 0.9), None
        ),
        **{f"{row['presets']}_presets": {k: v for k, v in row.items() if k != "presets"} for row in compared},
        "curve": curve,
    }


def _self_fitting(clusters: Clusters, targets_db: Decibels, random: np.random.Generator) -> dict[str, Any]:
    presets_db = np.array(clusters.presets)
    scores: dict[str, Any] = {"presets": len(presets_db), "coverage": coverage(presets_db, targets_db)}
    for doubt_db in (0, 1, 2):
        chosen_db = simulate_choices(clusters.comparisons, presets_db, targets_db, doubt_db, random)
        errors_db = (chosen_db - targets_db)[:, SCORED]
        scores[f"judging_with_{doubt_db}_db_of_error"] = {
            "covered": float((np.abs(errors_db).max(axis=1) <= TOLERANCE_DB).mean()),
            "rms_db": float(np.sqrt((errors_db**2).mean())),
        }
    return scores
