"""What the training loop needs from a kind of denoiser."""

from abc import ABC, abstractmethod

import torch
from torch import nn

from otofleet.arrays import Floats
from otofleet_trainer.denoiser.batches import Batch


class Recipe(nn.Module, ABC):
    """Networks with their optimisers. All that a resumed run needs is in parameters, buffers and those."""

    optimisers: list[torch.optim.Optimizer]

    @abstractmethod
    def learn(self, batch: Batch, progress: float) -> dict[str, float]:
        """Take one step, `progress` of the way through the run, and return the losses."""

    @abstractmethod
    def enhance(self, noisy: Floats) -> Floats:
        """Denoise a whole recording at 16 kHz, time-aligned."""


def descend(loss: torch.Tensor, *optimisers: torch.optim.Optimizer) -> float:
    """One clipped step. A gradient that is not finite is skipped, so one bad clip cannot ruin a run."""
    parameters = [p for optimiser in optimisers for group in optimiser.param_groups for p in group["params"]]
    for optimiser in optimisers:
        optimiser.zero_grad()
    torch.autograd.backward(loss, inputs=parameters)
    if nn.utils.clip_grad_norm_(parameters, 1.0).isfinite():
        for optimiser in optimisers:
            optimiser.step()
    return loss.item()
