"""The networks of "A Hearing Aid Based on a Mel-Phase-Spectrum-Preprocessed GAN Model", for comparison.

They map each log-mel frame to a cleaner one, which is turned back into magnitudes and given the noisy phase.
The paper names no sizes for its autoencoder, so that one mirrors the generator.
"""

from itertools import pairwise

import numpy as np
import torch
from torch import nn

from otofleet.arrays import Floats
from otofleet.dsp import melphase
from otofleet.dsp.melphase import BAND_WEIGHTS, BANDS, HOP_SAMPLES, whole_spectrum
from otofleet_trainer.denoiser.batches import Batch
from otofleet_trainer.denoiser.recipe import Recipe, descend

_FLOOR_DB = -100


def _normalised(mel_power: torch.Tensor) -> torch.Tensor:
    """From -100 dBFS to 0 dBFS as -1 to 1, the range of tanh."""
    return 1 - 20 * torch.log10(mel_power + 10 ** (_FLOOR_DB / 10)) / _FLOOR_DB


def _dense(*sizes: int) -> nn.Sequential:
    layers = [layer for pair in pairwise(sizes) for layer in (nn.Linear(*pair), nn.ReLU())]
    return nn.Sequential(*layers[:-1])


def mel_to_magnitude(mel_power: Floats) -> Floats:
    magnitude: Floats = np.sqrt(mel_power / BAND_WEIGHTS.sum(axis=1) @ BAND_WEIGHTS)
    return magnitude


def invert_with_phase(mel_power: Floats, original: Floats) -> Floats:
    """The paper's inversion: magnitudes from the mel frames, and the phase stored from `original`."""
    spectrum = mel_to_magnitude(mel_power) * np.exp(1j * np.angle(whole_spectrum(original)))
    samples, _ = melphase.synthesise(spectrum.astype(np.complex64), np.zeros(HOP_SAMPLES, np.float32))
    return samples[HOP_SAMPLES:][: len(original)]


class _FrameMapper(Recipe):
    def __init__(self, hidden_units: tuple[int, ...], device: torch.device) -> None:
        super().__init__()
        self.generator = nn.Sequential(_dense(BANDS, *hidden_units, BANDS), nn.Tanh()).to(device)
        self._device = device

    def enhance(self, noisy: Floats) -> Floats:
        mel_power = torch.from_numpy(melphase.mel_power(whole_spectrum(noisy))).to(self._device)
        cleaned = self.generator(_normalised(mel_power)).detach().cpu().numpy()
        return invert_with_phase(10 ** ((1 - cleaned) * _FLOOR_DB / 20), noisy)


class Autoencoder(_FrameMapper):
    def __init__(self, device: torch.device) -> None:
        super().__init__((128, 64, 128), device)
        self.optimisers = [torch.optim.Adam(self.parameters(), 2e-3)]

    def learn(self, batch: Batch, progress: float) -> dict[str, float]:
        loss = nn.functional.mse_loss(
            self.generator(_normalised(batch.noisy_mel)), _normalised(batch.clean_mel)
        )
        return {"reconstruction": descend(loss, *self.optimisers)}


class PaperGan(_FrameMapper):
    """Trained as the paper's equations 5 and 6 say: real or fake, with nothing tying output to input."""

    def __init__(self, device: torch.device) -> None:
        super().__init__((128, 64), device)
        self.discriminator = _dense(BANDS, 64, 128, 1).to(device)  # its sigmoid is inside the loss
        self.optimisers = [
            torch.optim.Adam(network.parameters(), 2e-4, betas=(0.5, 0.999))
            for network in (self.generator, self.discriminator)
        ]

    def learn(self, batch: Batch, progress: float) -> dict[str, float]:
        for_generator, for_discriminator = self.optimisers
        fake = self.generator(_normalised(batch.noisy_mel))
        telling = self._surprise(_normalised(batch.clean_mel), real=True) + self._surprise(
            fake.detach(), real=False
        )
        return {
            "discriminator": descend(telling, for_discriminator),
            "generator": descend(self._surprise(fake, real=True), for_generator),
        }

    def _surprise(self, frames: torch.Tensor, *, real: bool) -> torch.Tensor:
        logits = self.discriminator(frames)
        return nn.functional.binary_cross_entropy_with_logits(logits, torch.full_like(logits, real))
