"""What the classifier learns from clinicians' corrections."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from otofleet.audiology.audiogram import Ear
from otofleet.audiology.criteria import TYPES
from otofleet.audiology.curves import GRID_HZ, Curves
from otofleet.audiology.features import network_features
from otofleet.audiology.findings import LossType
from otofleet.audiology.standard import BISGAARD
from otofleet.classifying import Classifier
from otofleet.model_store import shipped_model
from otofleet_trainer.candidate import Candidate, held_out_by_person
from otofleet_trainer.classifier import simulation
from otofleet_trainer.classifier.network import from_onnx, to_onnx
from otofleet_trainer.classifier.training import Batch, batches, optimise

_CORRECTIONS_PER_BATCH = 48
_LEAST_AGREEMENT = 0.95


@dataclass(frozen=True)
class Correction:
    wearer: int
    ear: Ear
    type: LossType


def retrain_classifier(
    corrections: Sequence[Correction], current: bytes | None = None, *, seed: int = 0, steps: int = 300
) -> Candidate:
    """Go on training the current network on the corrections, among simulated ears so that it forgets little.

    It is better if it agrees with more held-out corrections, and still with 95% of the written criteria.
    """
    corrections = [correction for correction in corrections if correction.type != "undetermined"]
    held_out = held_out_by_person([c.wearer for c in corrections], seed, fewest=20, of="corrected types")
    curves = Curves.of([correction.ear for correction in corrections])
    labels = np.array([TYPES.index(correction.type) for correction in corrections])
    random, old = np.random.default_rng(seed), Classifier(current)
    torch.manual_seed(seed)
    rehearsed = _varied_standard_ears(random)

    def mixed() -> Iterator[Batch]:
        for features, known in batches(rehearsed, random):
            rows = random.choice(np.flatnonzero(~held_out), _CORRECTIONS_PER_BATCH)
            noisy = random.random(len(rows)) < 0.3
            seen = network_features(simulation.with_retest_error(curves[rows], random, noisy), noisy)
            yield (
                torch.cat([features, torch.from_numpy(seen)]),
                torch.cat([known, torch.from_numpy(labels[rows])]),
            )

    network = from_onnx(current or shipped_model("classifier.onnx"))
    optimise(network, mixed(), steps, 0.002)
    model = to_onnx(network)
    new, check = Classifier(model), simulation.with_bone_conduction(_varied_standard_ears(random), random)

    def agreement(classifier: Classifier, ears: Curves, expected: np.typing.NDArray[np.intp]) -> float:
        return round(
            float((classifier.probabilities(ears, noisy=False).argmax(axis=1) == expected).mean()), 4
        )

    score, current_score = (agreement(each, curves[held_out], labels[held_out]) for each in (new, old))
    with_criteria = agreement(new, check, simulation.labels(check))
    return Candidate(
        model,
        "agreement with clinicians' corrections",
        score,
        current_score,
        score > current_score and with_criteria >= _LEAST_AGREEMENT,
        int(held_out.sum()),
        {"agreement_with_criteria": with_criteria},
    )


def _varied_standard_ears(random: np.random.Generator, count: int = 2000) -> Curves:
    """An installation has no survey data, so the standard audiograms stand in for it."""
    standard_db_hl = Curves.of(list(BISGAARD.values())).full_air
    scaled_db_hl = random.choice(standard_db_hl, count) * random.uniform(0.2, 1.1, (count, 1))
    return Curves.of_levels(scaled_db_hl + random.normal(0, 5, (count, len(GRID_HZ))))
