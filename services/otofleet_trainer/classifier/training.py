"""Fitting the network to simulated clinics, drawn afresh for every batch."""

from collections.abc import Callable, Iterator
from typing import TypeAlias

import numpy as np
import torch
from torch import Tensor

from otofleet.audiology.criteria import UNDETERMINED
from otofleet.audiology.curves import Curves
from otofleet.audiology.features import network_features
from otofleet.errors import InputError
from otofleet_trainer.classifier import simulation
from otofleet_trainer.classifier.network import Network

Batch: TypeAlias = tuple[Tensor, Tensor]

EARS_PER_BATCH = 256
FEWEST_EARS = 50

_BATCHES_PER_DRAW = 16


def included(curves: Curves) -> np.typing.NDArray[np.intp]:
    """The rows that may be trained on."""
    rows = np.flatnonzero(simulation.meets_inclusion_rules(curves))
    if len(rows) < FEWEST_EARS:
        raise InputError(
            f"training needs {FEWEST_EARS} ears with plausible air thresholds at 500, 1000, 2000, 4000 and "
            f"8000 Hz, and there are {len(rows)}"
        )
    return rows


def batches(curves: Curves, random: np.random.Generator) -> Iterator[Batch]:
    shares = simulation.clinic_shares(curves)
    while True:
        drawn = curves[random.choice(len(curves), EARS_PER_BATCH * _BATCHES_PER_DRAW, p=shares)]
        truth = simulation.with_bone_conduction(drawn, random)
        features = torch.from_numpy(network_features(*simulation.as_clinics_record(truth, random)))
        labels = torch.from_numpy(simulation.labels(truth))
        yield from zip(features.chunk(_BATCHES_PER_DRAW), labels.chunk(_BATCHES_PER_DRAW), strict=True)


def optimise(
    network: Network,
    source: Iterator[Batch],
    steps: int,
    learning_rate: float,
    on_step: Callable[[], object] = lambda: None,
) -> None:
    optimiser = torch.optim.Adam(network.parameters(), betas=(0.9, 0.99), fused=True)
    class_weights = network.log_class_weights.exp()
    network.train()
    for step, (features, labels) in zip(range(steps), source, strict=False):
        optimiser.param_groups[0]["lr"] = learning_rate * min((step + 1) / 20, 1 - step / steps)
        optimiser.zero_grad()
        loss = torch.nn.functional.cross_entropy(network.logits(features), labels, weight=class_weights)
        loss.backward()  # type: ignore[no-untyped-call]
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimiser.step()
        on_step()
    network.eval()


def train_network(
    curves: Curves,
    steps: int,
    seed: int,
    *,
    bidirectional: bool = True,
    on_step: Callable[[], object] = lambda: None,
) -> Network:
    torch.manual_seed(seed)
    source = batches(curves, np.random.default_rng(seed))
    features, labels = (torch.cat(part) for part in zip(*(next(source) for _ in range(32)), strict=True))
    network = Network(bidirectional=bidirectional)
    network.mean.copy_(features.mean(dim=0))
    network.deviation.copy_(features.std(dim=0).clamp(min=0.1))
    counts = torch.bincount(labels, minlength=UNDETERMINED) + 1
    network.log_class_weights.copy_((len(labels) / (UNDETERMINED * counts)).log())
    optimise(network, source, steps, 0.02, on_step)
    return network
