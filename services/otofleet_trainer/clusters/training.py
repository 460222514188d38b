"""The whole clusters model from a population's audiograms."""

import numpy as np

from otofleet.audiology.clusters import GAINS, MAX_PRESET_GAIN_DB, NO_MATCH_BEYOND_DB, Clusters
from otofleet.audiology.curves import Decibels, Ears, Mask
from otofleet.errors import InputError
from otofleet_trainer.candidate import held_out_by_person
from otofleet_trainer.clusters.comparisons import plan_comparisons
from otofleet_trainer.clusters.coverage import choose_presets, coverage, is_candidate
from otofleet_trainer.clusters.kmeans import as_clusters, association_gains, graded_sample, k_means

FEWEST_PEOPLE = 30


def held_out_ears(ears: Ears, seed: int) -> Mask:
    return held_out_by_person(ears.owner.tolist(), seed, fewest=FEWEST_PEOPLE, of="the audiograms")


def preset_targets(ears: Ears, points: Decibels, held_out: Mask) -> tuple[Decibels, Decibels]:
    """The gains of the ears that presets are for: those to choose on, and those held out."""
    candidates = is_candidate(ears)
    training_db, held_out_db = points[candidates & ~held_out, :GAINS], points[candidates & held_out, :GAINS]
    if min(len(training_db), len(held_out_db)) < 10:
        raise InputError("presets need more ears of people aged 55 and over with a loss of 25 to 55 dB HL")
    return training_db, held_out_db


def train_clusters(ears: Ears, k: int, presets: int, seed: int) -> tuple[Clusters, dict[str, float]]:
    """The model, from three quarters of the people, and its scores on the rest."""
    random = np.random.default_rng(seed)
    points, held_out = association_gains(ears), held_out_ears(ears, seed)
    targets_db, held_out_db = preset_targets(ears, points, held_out)
    average_db_hl = ears.curves.average_db_hl
    centres, _ = k_means(
        points[~held_out][graded_sample(average_db_hl[~held_out], 5, random)], k, random, starts=10
    )
    presets_db = choose_presets(targets_db, presets, random).clip(0, MAX_PRESET_GAIN_DB).round(1)
    model = Clusters(
        clusters=tuple(as_clusters(centres)),
        presets=presets_db.tolist(),
        comparisons=plan_comparisons(presets_db, targets_db),
    )
    _, distance_db = model.nearest(points[held_out & (average_db_hl >= 20), :GAINS])
    return model, {
        "clusters": k,
        "held_out_impaired_ears": len(distance_db),
        "mean_distance_db": float(distance_db.mean()),
        "no_good_match": float((distance_db > NO_MATCH_BEYOND_DB).mean()),
        "presets": presets,
        "coverage": coverage(presets_db, held_out_db),
    }
