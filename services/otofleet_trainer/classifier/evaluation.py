"""Scoring the classifier: on exact audiograms, where it imitates the criteria, and on imperfect ones."""

from collections.abc import Callable
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import torch

from otofleet.audiology.criteria import interpolated_types, loss_types
from otofleet.audiology.curves import FOUR, Curves, filled
from otofleet.classifying import Classifier
from otofleet_trainer.audiogram_data import population, yardstick
from otofleet_trainer.candidate import held_out_by_person
from otofleet_trainer.classifier import plots, simulation
from otofleet_trainer.classifier.cross_validation import MODELS, cross_validate
from otofleet_trainer.classifier.network import to_onnx
from otofleet_trainer.classifier.scores import (
    LABELS_NOTE,
    calibration_error,
    class_scores,
    impaired_called_normal,
    mcnemar,
    reliability,
)
from otofleet_trainer.classifier.training import included, train_network

REAL_EARS_FILE = "ohhr_air_bone.csv"

_SIMULATED_EARS = 20_000
_DRAWS_PER_REAL_EAR = 10


def train_and_score(
    data: Path, steps: int, seed: int, on_step: Callable[[float], None]
) -> tuple[bytes, dict[str, Any]]:
    """Train on three quarters of the people. Real ears with bone conduction are only ever scored."""
    torch.set_num_threads(1)
    ears, random, done = population(data), np.random.default_rng(seed), count(1)
    rows = included(ears.curves)
    held_out = held_out_by_person(ears.owner[rows].tolist(), seed, fewest=20, of="the audiograms")
    model = to_onnx(
        train_network(ears.curves[rows[~held_out]], steps, seed, on_step=lambda: on_step(next(done)))
    )
    classifier, unseen = Classifier(model), ears.curves[rows[held_out]]
    drawn = unseen[random.choice(len(unseen), _SIMULATED_EARS, p=simulation.clinic_shares(unseen))]
    return model, {
        "note": LABELS_NOTE,
        "ears": len(ears.curves),
        "ears_included": len(rows),
        "held_out": score_model(classifier, simulation.with_bone_conduction(drawn, random), 1, random),
        **_real_ears(classifier, data, seed),
    }


def evaluate(
    data: Path,
    out: Path,
    model: bytes | None,
    folds: int,
    steps: int,
    seed: int,
    on_fold: Callable[[float], None],
) -> dict[str, Any]:
    torch.set_num_threads(1)
    real = _real_ears(Classifier(model), data, seed)
    labels, fold_of, probabilities = cross_validate(population(data), folds, steps, seed, on_fold)
    right = {name: probabilities[name].argmax(axis=1) == labels for name in MODELS}
    results: dict[str, Any] = {"ears": len(labels), "folds": folds, "steps": steps}
    for name in MODELS:
        accuracies = [float(right[name][fold_of == fold].mean()) for fold in np.unique(fold_of)]
        spread = {"fold_accuracies": accuracies, "fold_accuracy_sd": float(np.std(accuracies))}
        results[name] = class_scores(labels, probabilities[name]) | spread
    results["mcnemar"] = {
        f"bi_lstm_against_{name}": mcnemar(right["bi_lstm"], right[name]) for name in MODELS[1:]
    }
    plots.confusion_matrices(out, {name: results[name] for name in MODELS})
    plots.roc_curves(out, labels, probabilities)
    if real:
        plots.real_ears(out, real["real_ears"])
    return {"note": LABELS_NOTE, "cross_validation": results, **real}


def score_model(
    classifier: Classifier, truth: Curves, draws: int, random: np.random.Generator
) -> dict[str, Any]:
    """On complete ears as they are, then on `draws` damaged copies of each, against the undamaged label."""
    exact = class_scores(simulation.labels(truth), classifier.probabilities(truth, noisy=False))
    copies = truth[np.tile(np.arange(len(truth)), draws)]
    noisy = simulation.with_retest_error(copies, random)
    return {
        "ears": len(truth),
        "exact": exact,
        "missing": _against_rule(
            classifier, copies, simulation.with_thresholds_missing(copies, random), False
        ),
        "noisy": _against_rule(classifier, copies, noisy, True),
        "noisy_and_missing": _against_rule(
            classifier, copies, simulation.with_thresholds_missing(noisy, random), True
        ),
    }


def _real_ears(classifier: Classifier, data: Path, seed: int) -> dict[str, Any]:
    if (path := yardstick(data, REAL_EARS_FILE)) is None:
        return {}
    curves = population(path).curves
    complete = curves[np.flatnonzero(~np.isnan(curves.air + curves.bone)[:, FOUR].any(axis=1))]
    return {"real_ears": score_model(classifier, complete, _DRAWS_PER_REAL_EAR, np.random.default_rng(seed))}


def _against_rule(classifier: Classifier, truth: Curves, seen: Curves, noisy: bool) -> dict[str, Any]:
    """The rule interpolates either the gap or the bone thresholds, and is credited with the better."""
    labels, probabilities = simulation.labels(truth), classifier.probabilities(seen, noisy=noisy)
    readings = interpolated_types(seen), loss_types(seen.full_air[:, FOUR], filled(seen.bone)[:, FOUR])
    rule_right = max((reading == labels for reading in readings), key=np.sum)
    network_right, bins = probabilities.argmax(axis=1) == labels, reliability(labels, probabilities)
    scores = {
        "network_accuracy": float(network_right.mean()),
        "rule_accuracy": float(rule_right.mean()),
        "calibration_error": calibration_error(bins),
        "reliability": bins,
    }
    if not noisy:
        scores["impaired_called_normal_by_the_product"] = impaired_called_normal(
            labels, classifier.types(seen)[0]
        )
    return scores
