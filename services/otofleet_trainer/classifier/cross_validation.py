"""The paper's comparison, in stratified folds that keep each person's ears together."""

from collections.abc import Callable

import numpy as np
from sklearn.model_selection import StratifiedGroupKFold
from sklearn.tree import DecisionTreeClassifier

from otofleet.arrays import Floats
from otofleet.audiology.curves import Curves, Ears, Indices
from otofleet.audiology.features import network_features
from otofleet.classifying import Classifier
from otofleet.errors import InputError
from otofleet_trainer.classifier import simulation
from otofleet_trainer.classifier.network import to_onnx
from otofleet_trainer.classifier.scores import CLASSES
from otofleet_trainer.classifier.training import included, train_network

MODELS = ("bi_lstm", "lstm", "decision_tree")
EARS = 15_046
"""As many as the paper had, where the data allows."""

_TREE_EARS = 50_000


def simulated_clinic(ears: Ears, random: np.random.Generator) -> tuple[Curves, Curves, Indices]:
    """Simulated ears that meet the inclusion rules, the real ears under them, and whose they are."""
    rows = included(ears.curves)
    rows = random.choice(
        rows, min(EARS, len(rows)), replace=False, p=simulation.clinic_shares(ears.curves[rows])
    )
    real = ears.curves[rows]
    clinic = simulation.with_bone_conduction(real, random, complete=True)
    kept = simulation.meets_inclusion_rules(clinic)
    return clinic[kept], real[kept], ears.owner[rows][kept]


def cross_validate(
    ears: Ears, folds: int, steps: int, seed: int, on_fold: Callable[[float], None]
) -> tuple[Indices, Indices, dict[str, Floats]]:
    """Each ear's label and fold, and each model's probabilities for it when it was held out."""
    random = np.random.default_rng(seed)
    clinic, real, people = simulated_clinic(ears, random)
    labels = simulation.labels(clinic)
    if np.bincount(labels).max() < folds:
        raise InputError(f"there are too few ears for {folds} folds")
    fold_of = np.zeros(len(labels), np.intp)
    probabilities = {name: np.zeros((len(labels), len(CLASSES)), np.float32) for name in MODELS}
    splits = StratifiedGroupKFold(folds, shuffle=True, random_state=seed).split(labels, labels, people)
    for fold, (train, test) in enumerate(splits):
        fold_of[test] = fold
        for name in ("bi_lstm", "lstm"):
            network = train_network(real[train], steps, seed + fold, bidirectional=name == "bi_lstm")
            probabilities[name][test] = Classifier(to_onnx(network)).probabilities(clinic[test], noisy=False)
        tree = _decision_tree(real[train], random, seed)
        probabilities["decision_tree"][np.ix_(test, tree.classes_)] = tree.predict_proba(_flat(clinic[test]))
        on_fold(fold + 1)
    return labels, fold_of, probabilities


def _decision_tree(real: Curves, random: np.random.Generator, seed: int) -> DecisionTreeClassifier:
    """It has the networks' inputs and their simulator, but only exact and complete ears to learn."""
    drawn = real[random.choice(len(real), min(_TREE_EARS, 10 * len(real)), p=simulation.clinic_shares(real))]
    seen = simulation.with_bone_conduction(drawn, random)
    tree = DecisionTreeClassifier(criterion="entropy", class_weight="balanced", random_state=seed)
    return tree.fit(_flat(seen), simulation.labels(seen))


def _flat(curves: Curves) -> Floats:
    return network_features(curves, False).reshape(len(curves), -1)
