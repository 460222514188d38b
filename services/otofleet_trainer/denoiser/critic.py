"""The discriminator: it learns to predict PESQ, and the generator learns to raise that prediction."""

import torch
from torch import nn

from otofleet.dsp.melphase import BANDS, HOP_SAMPLES
from otofleet.speech_scores import wideband_pesq
from otofleet_trainer.denoiser.batches import EXAMPLE_FRAMES, Batch, resynthesise

_REMEMBERED = 1024
_SCORED_PER_STEP = 2
_LESSON_SIZE = 24


def _loudness(mel_power: torch.Tensor) -> torch.Tensor:
    return 4 * torch.exp(0.15 * torch.log(mel_power + 1e-10))


def critic_view(gains: torch.Tensor, clean_mel: torch.Tensor, noisy_mel: torch.Tensor) -> torch.Tensor:
    """(examples, 2, frames, BANDS): the clean speech, and how the output departs from it."""
    clean = _loudness(clean_mel)
    return torch.stack([clean, 4 * (_loudness(gains.square() * noisy_mel) - clean)]).permute(2, 0, 1, 3)


class Critic(nn.Module):
    """PESQ is slow, so only two outputs are scored per step and the critic relearns from a memory of them."""

    views: torch.Tensor
    qualities: torch.Tensor
    scored: torch.Tensor

    def __init__(self) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for inputs, outputs in ((2, 16), (16, 32), (32, 32)):
            layers += [nn.Conv2d(inputs, outputs, 4, stride=2, padding=1), nn.LeakyReLU(0.1)]
        self.convolutions = nn.Sequential(*layers)
        self.verdict = nn.Sequential(nn.Linear(32 * BANDS // 8, 32), nn.LeakyReLU(0.1), nn.Linear(32, 1))
        self.register_buffer("views", torch.zeros(_REMEMBERED, 2, EXAMPLE_FRAMES, BANDS, dtype=torch.float16))
        self.register_buffer("qualities", torch.zeros(_REMEMBERED))
        self.register_buffer("scored", torch.tensor(0))

    def forward(self, views: torch.Tensor) -> torch.Tensor:
        """Predicted quality of each example: 0 is a PESQ of 1, and 1 a PESQ of 4.65."""
        disturbance = self.convolutions(views.contiguous(memory_format=torch.channels_last))
        pooled = (disturbance.square().mean(dim=2) + 1e-4).sqrt()
        return torch.exp(-nn.functional.softplus(self.verdict(pooled.flatten(1))[:, 0] + 1))

    def remember(self, views: torch.Tensor, gains: torch.Tensor, batch: Batch) -> None:
        for index, (clean, noisy) in enumerate(batch.pairs[:_SCORED_PER_STEP]):
            output = resynthesise(noisy, gains[:, index].detach().cpu().numpy())
            if (score := wideband_pesq(clean[HOP_SAMPLES:-HOP_SAMPLES], output)) is not None:
                slot = int(self.scored) % _REMEMBERED
                self.views[slot], self.qualities[slot] = views[index].detach(), (score - 1) / 3.65
                self.scored += 1

    def loss(self) -> torch.Tensor:
        """Squared error on a random sample of what it remembers."""
        lesson = torch.randint(min(max(int(self.scored), 1), _REMEMBERED), (_LESSON_SIZE,))
        return nn.functional.mse_loss(self(self.views[lesson].float()), self.qualities[lesson])
