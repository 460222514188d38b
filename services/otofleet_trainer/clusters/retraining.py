"""What the clusters learn from a fleet: where its wearers' prescriptions lie, and how they change them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from otofleet.audiology.audiogram import Audiogram
from otofleet.audiology.clusters import GAINS, MAX_OFFSET_DB, NO_MATCH_BEYOND_DB, Clusters
from otofleet.audiology.curves import Decibels, Ears
from otofleet.audiology.fitting import Fitting
from otofleet.audiology.prescription import prescribe_ears
from otofleet.recommending import Recommender
from otofleet_trainer.candidate import Candidate, held_out_by_person
from otofleet_trainer.clusters.kmeans import as_clusters, association_gains, k_means
from otofleet_trainer.clusters.training import held_out_ears

# A cluster's offset is pulled towards none as if this many more wearers had kept their prescription.
_PRIOR_WEARERS = 5
_FEWEST_WEARERS_PER_OFFSET = 3


@dataclass(frozen=True)
class AcceptedChange:
    """A fitting that a wearer kept, and the audiogram that it was made for."""

    wearer: int
    audiogram: Audiogram
    fitting: Fitting


def retrain_clusters(
    audiograms: Sequence[Audiogram], current: bytes | None = None, *, seed: int = 0
) -> Candidate:
    """New centres from one audiogram per wearer. Each takes the offset of the nearest current cluster."""
    old, ears = Recommender(current).clusters, Ears.of(audiograms)
    held_out, points = held_out_ears(ears, seed), association_gains(ears)
    centres, _ = k_means(points[~held_out], len(old.clusters), np.random.default_rng(seed), starts=10)
    clusters = [
        cluster.model_copy(update={"offset_db": old.clusters[nearest].offset_db})
        if distance_db <= NO_MATCH_BEYOND_DB
        else cluster
        for cluster, nearest, distance_db in zip(
            as_clusters(centres), *old.nearest(centres[:, :GAINS]), strict=True
        )
    ]
    new = old.model_copy(update={"clusters": tuple(clusters)})
    new_db, old_db = (model.nearest(points[held_out, :GAINS])[1] for model in (new, old))
    return _candidate(new, "RMS distance from the nearest cluster, dB", new_db, old_db)


def learn_offsets(
    changes: Sequence[AcceptedChange], current: bytes | None = None, *, seed: int = 0
) -> Candidate:
    """Each cluster's offset, from how far the fittings that its wearers kept lie from their prescriptions.

    Only a wearer's last change counts, so that one who often asks for changes weighs no more than another.
    """
    old = Recommender(current).clusters
    changes = list({change.wearer: change for change in changes}.values())
    ears = Ears.of([change.audiogram for change in changes])
    kept = [getattr(changes[owner].fitting, side) for owner, side in zip(ears.owner, ears.sides, strict=True)]
    fitted = np.array([ear is not None for ear in kept], bool)
    wearers = ears.owner[fitted]
    held_out = held_out_by_person(wearers.tolist(), seed, fewest=10, of="the accepted changes")
    prescribed_db = prescribe_ears(ears).gain_db[fitted]
    kept_db = np.array([ear.gain_db for ear in kept if ear])
    changes_db = (kept_db - prescribed_db).mean(axis=1)
    nearest, distance_db = old.nearest(prescribed_db)
    clusters = list(old.clusters)
    for number, cluster in enumerate(clusters):
        rows = ~held_out & (nearest == number) & (distance_db <= NO_MATCH_BEYOND_DB)
        if (count := len(np.unique(wearers[rows]))) >= _FEWEST_WEARERS_PER_OFFSET:
            offset_db = np.median(changes_db[rows], axis=0) * count / (count + _PRIOR_WEARERS)
            offset_db = offset_db.clip(-MAX_OFFSET_DB, MAX_OFFSET_DB).round(1)
            clusters[number] = cluster.model_copy(update={"offset_db": tuple(offset_db.tolist())})
    new = old.model_copy(update={"clusters": tuple(clusters)})
    new_db, old_db = ((model.with_offsets(prescribed_db) - kept_db)[held_out] for model in (new, old))
    return _candidate(new, "RMS distance from the fitting that was kept, dB", new_db, old_db)


def _candidate(model: Clusters, metric: str, errors_db: Decibels, current_errors_db: Decibels) -> Candidate:
    score, current_score = (round(float(np.sqrt(np.mean(e**2))), 2) for e in (errors_db, current_errors_db))
    return Candidate(
        model.model_dump_json().encode(), metric, score, current_score, score < current_score, len(errors_db)
    )
