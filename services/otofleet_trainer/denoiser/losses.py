"""The reconstruction loss: spectral distance, distortion, intelligibility, disturbance and lost alarms."""

import numpy as np
import torch
from torch import nn

from otofleet.dsp.levels import db_to_amplitude
from otofleet.dsp.melphase import BAND_WEIGHTS, BIN_FREQUENCIES_HZ, BIN_WIDTH_HZ
from otofleet_trainer.denoiser.batches import TINY_POWER, Batch
from otofleet_trainer.denoiser.mixing import SPEECH_LEVEL_DBFS

_LOWEST_GAIN = 0.005
_SPEECH_POWER = db_to_amplitude(SPEECH_LEVEL_DBFS) ** 2
_WEIGHTS = {"spectrum": 1.0, "distortion_db": 0.035, "envelope": 2.0, "disturbance": 0.16, "alarm": 6.0}
_FREE_ALARM_LOSS = 0.1


def _pooling(edges_hz: np.ndarray) -> torch.Tensor:
    """(BINS, bands): the share of each bin that lies between successive edges."""
    below = np.clip((edges_hz - BIN_FREQUENCIES_HZ[:, None]) / BIN_WIDTH_HZ + 0.5, 0, 1)
    return torch.tensor(np.diff(below), dtype=torch.float32)


def _power_law(values: torch.Tensor, exponent: float) -> torch.Tensor:
    return torch.exp(exponent * torch.log(values))  # several times faster than pow on a CPU


class ReconstructionLoss(nn.Module):
    spread: torch.Tensor
    thirds: torch.Tensor
    barks: torch.Tensor
    telephone: torch.Tensor
    threshold: torch.Tensor

    def __init__(self) -> None:
        super().__init__()
        edges_bark = np.arange(1.0, 21.1, 0.5)
        edges_hz = 1960 * (edges_bark + 0.53) / (26.28 - edges_bark)  # Traunmueller's Bark scale
        centres_khz = (edges_hz[1:] + edges_hz[:-1]) / 2000
        threshold_db_spl = 3.64 * centres_khz**-0.8 + 1e-3 * centres_khz**4  # Terhardt's, without the canal
        self.register_buffer("spread", torch.from_numpy(BAND_WEIGHTS))
        self.register_buffer("thirds", _pooling(150 * 2 ** ((np.arange(16) - 0.5) / 3)))
        self.register_buffer("barks", _pooling(edges_hz))
        self.register_buffer("telephone", _pooling(np.array([350.0, 3250.0])))
        self.register_buffer("threshold", torch.tensor(10 ** (threshold_db_spl / 10), dtype=torch.float32))

    def forward(self, gains: torch.Tensor, batch: Batch) -> torch.Tensor:
        terms = self.terms(gains, batch)
        return torch.stack([weight * terms[name].mean() for name, weight in _WEIGHTS.items()]).sum()

    def terms(self, gains: torch.Tensor, batch: Batch) -> dict[str, torch.Tensor]:
        """Each term for each example."""
        bin_gains = (_LOWEST_GAIN + (1 - _LOWEST_GAIN) * gains) @ self.spread
        power = bin_gains.square() * batch.noisy_power
        return {
            "spectrum": self._spectrum(power, batch),
            "distortion_db": self._distortion_db(bin_gains, power, batch),
            "envelope": self._envelope(power, batch.clean_power),
            "disturbance": self._disturbance(power, batch.clean_power),
            "alarm": self._alarm(gains, batch.alarm_mel),
        }

    def _alarm(self, gains: torch.Tensor, alarm_mel: torch.Tensor) -> torch.Tensor:
        """Some machines sound like alarms. This term settles the doubt in favour of keeping the sound."""
        lost = ((1 - gains) * alarm_mel).sum(dim=(0, 2)) / (alarm_mel.sum(dim=(0, 2)) + TINY_POWER)
        return torch.relu(lost - _FREE_ALARM_LOSS)

    def _spectrum(self, power: torch.Tensor, batch: Batch) -> torch.Tensor:
        """Distance between magnitudes compressed with power 0.3, three tenths of it counting the phase."""
        output, target = _power_law(power, 0.15), _power_law(batch.clean_power, 0.15)
        cosine = batch.cross_power * torch.rsqrt(batch.clean_power * batch.noisy_power)
        error = (output - target).square() + output * (0.6 * target * (1 - cosine))
        return error.mean(dim=(0, 2)) * (10 / float(_SPEECH_POWER**0.3))

    def _distortion_db(self, bin_gains: torch.Tensor, power: torch.Tensor, batch: Batch) -> torch.Tensor:
        clean = batch.clean_power.sum(dim=(0, 2))
        error = power.sum(dim=(0, 2)) - 2 * (bin_gains * batch.cross_power).sum(dim=(0, 2)) + clean
        return 10 * torch.log10(error / (len(power) * _SPEECH_POWER) + 1e-3)

    def _envelope(self, power: torch.Tensor, clean_power: torch.Tensor) -> torch.Tensor:
        """One minus the correlation of third-octave envelopes over 380 ms of speech, after STOI."""
        output, target = (
            (p @ self.thirds + TINY_POWER).sqrt().unfold(0, 38, 12) for p in (power, clean_power)
        )
        speaking = (target.square().sum(dim=2).mean(dim=-1) > 0.01 * _SPEECH_POWER).float()
        output, target = (
            nn.functional.normalize(e - e.mean(dim=-1, keepdim=True), dim=-1, eps=1e-5)
            for e in (output, target)
        )
        mismatch = 1 - (output * target).sum(dim=-1).mean(dim=-1)
        return (mismatch * speaking).sum(dim=0) / (speaking.sum(dim=0) + 1)

    def _disturbance(self, power: torch.Tensor, clean_power: torch.Tensor) -> torch.Tensor:
        """Loudness differences per half Bark, with added sound counting most, after PESQ.

        Like a listener, it forgives a steady change of timbre and a slow change of level.
        """
        output, target = (self._at_listening_level(p) for p in (power, clean_power))
        target = target * ((output.mean(dim=0) + 1000) / (target.mean(dim=0) + 1000)).clamp(0.01, 100)
        frame_gain = (target.sum(dim=-1, keepdim=True) + 5e3) / (output.sum(dim=-1, keepdim=True) + 5e3)
        output = output * torch.lerp(frame_gain, frame_gain.roll(2, dims=0), 0.2).clamp(3e-4, 5)

        heard, meant = (
            0.1866 * torch.relu(_power_law(p + self.threshold, 0.23) - (2 * self.threshold) ** 0.23)
            for p in (output, target)
        )
        audible = torch.relu((heard - meant).abs() - 0.25 * torch.minimum(heard, meant))
        excess = _power_law((output + 50) / (target + 50), 1.2).clamp(max=12)
        added = audible * excess * torch.sigmoid(2 * (excess - 3))
        frames = torch.stack([(audible.square().mean(dim=-1) + 1e-6).sqrt(), added.mean(dim=-1)])
        frames = frames * (20 * _power_law((target.sum(dim=-1) + 1e5) / 1e7, -0.04))
        frames = 55 * torch.tanh(frames / 55) + 1e-2
        syllables = frames.unfold(1, 32, 16).square().pow(3).mean(dim=-1) ** (1 / 3)
        symmetric, asymmetric = syllables.mean(dim=1).sqrt()
        return torch.add(0.1 * symmetric, 0.035 * asymmetric)

    def _at_listening_level(self, power: torch.Tensor) -> torch.Tensor:
        """Half-Bark powers of overlapping pairs of frames, with the telephone band at 85 dB SPL."""
        level = (power @ self.telephone).mean(dim=0) + 0.02 * _SPEECH_POWER
        bands = power @ self.barks
        return (bands[1:] + bands[:-1]) * (0.5 * 10**8.5 / level)
