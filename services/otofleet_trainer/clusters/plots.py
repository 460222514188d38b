"""The clustering paper's figures, and coverage against the number of presets."""

from pathlib import Path
from typing import Any

import numpy as np

from otofleet.audiogram_plots import draw_audiogram, draw_gains
from otofleet.audiology.audiogram import Audiogram, Ear, Threshold
from otofleet_trainer.figures import panels


def draw_all(out: Path, scores: dict[str, Any]) -> None:
    _silhouette(out, scores["silhouette"])
    _classes(out, scores["classes"])
    _covariates(out, scores["covariates"])
    _coverage(out, scores["coverage"]["curve"])


def _silhouette(out: Path, study: dict[str, Any]) -> None:
    with panels(out / "silhouette.png", f"Silhouette is highest at k = {study['best_k']}") as (axes,):
        axes.plot(study["k"], np.transpose(study["silhouettes"]), color="0.8")
        axes.plot(study["k"], np.mean(study["silhouettes"], axis=0), "o-", label="mean of the samples")
        axes.set(xlabel="Number of clusters", ylabel="Silhouette")
        axes.legend()


def _classes(out: Path, classes: list[dict[str, Any]]) -> None:
    with panels(out / "classes.png", "Representative audiograms and mean gains", 2, len(classes)) as grid:
        for number, found in enumerate(classes):
            points = zip(found["frequencies_hz"], found["representative_db_hl"], strict=True)
            ear = Ear(air={hz: Threshold(level_db_hl=level) for hz, level in points})
            draw_audiogram(grid[number], Audiogram(id=f"Class {number}", right=ear))
            draw_gains(grid[len(classes) + number], found["gain_db"], f"{found['ears']} ears")


def _covariates(out: Path, study: dict[str, Any]) -> None:
    with panels(out / "covariates.png", "The 64 combinations of covariates", columns=2) as (left, right):
        for measure in study["mean_silhouette"]:
            left.plot([row[measure] for row in study["combinations"]], label=measure.replace("_", " "))
        left.set(xlabel="Combination", ylabel="Silhouette")
        left.legend(fontsize="small")
        right.barh(list(study["effects"]), [1 - effect["same_class"] for effect in study["effects"].values()])
        right.set(xlabel="Share of ears that change class")


def _coverage(out: Path, curve: list[dict[str, float]]) -> None:
    with panels(out / "coverage.png", "Held-out ears with a preset within 5 dB") as (axes,):
        for method in ("chosen_for_coverage", "k_means", "k_means_on_scored_gains"):
            axes.plot(
                [row["presets"] for row in curve],
                [row[method] for row in curve],
                "o-",
                label=method.replace("_", " "),
            )
        axes.axhline(0.9, color="0.7")
        axes.set(xlabel="Number of presets", ylabel="Coverage")
        axes.legend()
