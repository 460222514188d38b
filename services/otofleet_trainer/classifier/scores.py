"""How well probabilities of the four types match labels."""

from typing import Any

import numpy as np
from scipy.stats import binomtest
from sklearn.metrics import confusion_matrix, precision_recall_fscore_support, roc_auc_score

from otofleet.arrays import Floats
from otofleet.audiology.criteria import NORMAL, TYPES, UNDETERMINED
from otofleet.audiology.curves import Indices, Mask

CLASSES = list(range(UNDETERMINED))
LABELS_NOTE = "Labels are derived from the written criteria, not given by clinicians."

_BINS = 10


def class_scores(labels: Indices, probabilities: Floats) -> dict[str, Any]:
    """The rows of the confusion matrix are labels, and its columns predictions, in the order of `TYPES`."""
    predicted = probabilities.argmax(axis=1)
    precision, recall, f1, _ = precision_recall_fscore_support(
        labels, predicted, labels=CLASSES, zero_division=0
    )
    present = [kind for kind in CLASSES if 0 < (labels == kind).sum() < len(labels)]
    return {
        "accuracy": float((predicted == labels).mean()),
        "errors": int((predicted != labels).sum()),
        "impaired_called_normal": impaired_called_normal(labels, predicted),
        "macro_f1": float(f1.mean()),
        "confusion_matrix": confusion_matrix(labels, predicted, labels=CLASSES).tolist(),
        "classes": [
            {
                "type": TYPES[kind],
                "precision": precision[kind],
                "recall": recall[kind],
                "f1": f1[kind],
                "roc_auc": roc_auc_score(labels == kind, probabilities[:, kind]),
            }
            for kind in present
        ],
    }


def impaired_called_normal(labels: Indices, predicted: Indices) -> int:
    return int(((predicted == NORMAL) & (labels != NORMAL)).sum())


def mcnemar(first_right: Mask, second_right: Mask) -> dict[str, float]:
    """The exact test of whether two classifiers err equally often."""
    first, second = int((first_right & ~second_right).sum()), int((second_right & ~first_right).sum())
    p_value = binomtest(first, first + second).pvalue if first + second else 1.0
    return {"only_first_right": first, "only_second_right": second, "p_value": float(p_value)}


def reliability(labels: Indices, probabilities: Floats) -> list[tuple[float, float, float]]:
    """For each tenth of confidence that occurs: its mean, the accuracy there, and its share of the ears."""
    confidence, right = probabilities.max(axis=1), probabilities.argmax(axis=1) == labels
    bins = np.minimum(confidence * _BINS, _BINS - 1).astype(int)
    groups = (bins == number for number in np.unique(bins))
    return [
        (float(confidence[rows].mean()), float(right[rows].mean()), float(rows.mean())) for rows in groups
    ]


def calibration_error(bins: list[tuple[float, float, float]]) -> float:
    """The expected calibration error, from `reliability`."""
    return sum(abs(confidence - accuracy) * share for confidence, accuracy, share in bins)
