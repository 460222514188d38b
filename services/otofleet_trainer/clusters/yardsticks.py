"""Comparisons with outside data that nothing is trained on: licensed targets, and real clinic ears."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import RepeatedKFold

from otofleet.audiology.curves import GRID_HZ
from otofleet.audiology.fitting import FREQUENCIES_HZ, LEVELS_DB_SPL
from otofleet.audiology.max_output import predicted_limit_db_hl
from otofleet.audiology.prescription import FORMULAS, prescribe
from otofleet.audiology.standard import standard_audiogram
from otofleet_trainer.audiogram_data import population
from otofleet_trainer.clusters.coverage import choose_presets, coverage
from otofleet_trainer.clusters.kmeans import k_means

COMPARED_COUNTS = (4, 6, 12)


def distance_from_targets(path: Path) -> dict[str, Any]:
    """Each formula's RMS distance from a table of targets for the standard audiograms, at 250 to 4000 Hz."""
    table = pd.read_csv(path)
    bands = [band for band, hz in enumerate(FREQUENCIES_HZ) if 250 <= hz <= 4000]
    targets_db = table[[f"gain_{FREQUENCIES_HZ[band]}" for band in bands]].to_numpy()
    distances = {}
    for formula in FORMULAS:
        gains_db = []
        for name, level_db_spl in zip(table["audiogram"], table["speech_level"], strict=True):
            ear = prescribe(standard_audiogram(name), formula).left
            assert ear is not None
            gains_db.append(ear.gain_db[LEVELS_DB_SPL.index(level_db_spl)])
        squares = (np.array(gains_db)[:, bands] - targets_db) ** 2
        distances[formula] = {
            "third_octaves_rms_db": float(np.sqrt(squares.mean())),
            "octaves_rms_db": float(np.sqrt(squares[:, ::3].mean())),
        }
    return distances


def coverage_of_real_targets(path: Path, seed: int) -> dict[str, Any]:
    """Both methods on real-ear targets for 65 dB speech, in five-fold cross-validation repeated 4 times."""
    targets_db = pd.read_csv(path)[[f"rear65_{hz}" for hz in (250, 500, 1000, 2000, 3000, 4000)]].to_numpy(
        float
    )
    random, scored = np.random.default_rng(seed), range(targets_db.shape[1])
    results: dict[str, Any] = {"listeners": len(targets_db)}
    for count in COMPARED_COUNTS:
        shares, sizes = [], []
        for train, test in RepeatedKFold(n_splits=5, n_repeats=4, random_state=seed).split(targets_db):
            chosen_db = choose_presets(targets_db[train], count, random, scored)
            centres_db, _ = k_means(targets_db[train], count, random, starts=10)
            shares.append(
                [coverage(presets_db, targets_db[test], scored) for presets_db in (chosen_db, centres_db)]
            )
            sizes.append(len(test))
        chosen, centres = np.average(shares, axis=0, weights=sizes).tolist()
        results[f"{count}_presets"] = {"chosen_for_coverage": chosen, "k_means": centres}
    return results


def error_of_holding_500_hz(path: Path) -> dict[str, float]:
    """How far real thresholds at 250 Hz are from those at 500 Hz, in ears with a loss of 25 to 55 dB HL."""
    curves = population(path).curves
    air_db_hl = curves.air[(curves.average_db_hl >= 25) & (curves.average_db_hl <= 55)]
    errors_db = air_db_hl[:, GRID_HZ.index(250)] - air_db_hl[:, GRID_HZ.index(500)]
    return {"mean_db": float(np.nanmean(errors_db)), "sd_db": float(np.nanstd(errors_db))}


def discomfort_below_prediction(path: Path) -> float:
    """The share of measured discomfort levels that lie under the limit predicted without them."""
    curves = population(path).curves
    measured = ~np.isnan(curves.uncomfortable)
    return float(
        (curves.uncomfortable < predicted_limit_db_hl(curves, np.zeros_like(curves.air)))[measured].mean()
    )
