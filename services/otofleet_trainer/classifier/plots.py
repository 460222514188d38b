"""The classifier's confusion matrices, ROC curves and calibration."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from sklearn.metrics import ConfusionMatrixDisplay, roc_curve

from otofleet.arrays import Floats
from otofleet.audiology.criteria import TYPES
from otofleet.audiology.curves import Indices
from otofleet_trainer.classifier.scores import CLASSES, LABELS_NOTE
from otofleet_trainer.figures import panels


def confusion_matrices(out: Path, scores: dict[str, dict[str, Any]]) -> None:
    with panels(out / "confusion.png", f"Cross-validation. {LABELS_NOTE}", columns=len(scores)) as row:
        for axes, (name, result) in zip(row, scores.items(), strict=True):
            _draw_confusion(axes, name, result)


def roc_curves(out: Path, labels: Indices, probabilities: dict[str, Floats]) -> None:
    with panels(out / "roc.png", f"Cross-validation. {LABELS_NOTE}", columns=len(probabilities)) as row:
        for axes, (name, given) in zip(row, probabilities.items(), strict=True):
            for kind in np.unique(labels):
                axes.plot(*roc_curve(labels == kind, given[:, kind])[:2], label=TYPES[kind])
            axes.set(title=name, xlabel="False positive rate", ylabel="True positive rate")
            axes.set(xlim=(-0.005, 0.1), ylim=(0.8, 1.005))
            axes.legend()


def real_ears(out: Path, scores: dict[str, Any]) -> None:
    with panels(out / "real-ears.png", f"Real ears. {LABELS_NOTE}", columns=2) as (left, right):
        _draw_confusion(left, "Network alone", scores["exact"])
        right.plot((0.3, 1), (0.3, 1), color="0.7")
        for name in ("missing", "noisy", "noisy_and_missing"):
            confidence, accuracy, _ = np.transpose(scores[name]["reliability"])
            right.plot(confidence, accuracy, "o-", label=name.replace("_", " "))
        right.set(title="Calibration", xlabel="Confidence", ylabel="Accuracy")
        right.legend()


def _draw_confusion(axes: Axes, name: str, scores: dict[str, Any]) -> None:
    display = ConfusionMatrixDisplay(
        np.array(scores["confusion_matrix"]), display_labels=TYPES[: len(CLASSES)]
    )
    display.plot(ax=axes, cmap="Blues", colorbar=False, xticks_rotation=30, values_format="d")
    axes.set(title=f"{name}: {scores['accuracy']:.2%}", ylabel="Criteria", xlabel="Predicted")
