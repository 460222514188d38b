"""The shipped generator: a causal network from mel features to one gain per band."""

import torch
from torch import nn

from otofleet.dsp.features import FEATURES_PER_BAND
from otofleet.dsp.melphase import BANDS

LAYERS = 2
UNITS = 192
_HINTS_PER_BAND = 4
_BAND_UNITS = 16


class Generator(nn.Module):
    """Two LSTMs follow the whole spectrum, then a small network shared by all bands settles each gain.

    The shared network sees its band's own features, so fine detail need not squeeze through the LSTMs.
    LSTMs and not GRUs, because torch trains them more than twice as fast on a CPU.
    """

    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Linear(FEATURES_PER_BAND * BANDS, UNITS)
        self.lstms = nn.ModuleList(nn.LSTM(UNITS, UNITS) for _ in range(LAYERS))
        self.norm = nn.LayerNorm(UNITS)
        self.hints = nn.Linear(UNITS, _HINTS_PER_BAND * BANDS)
        self.coarse = nn.Linear(UNITS, BANDS)
        self.band_hidden = nn.Linear(FEATURES_PER_BAND + _HINTS_PER_BAND, _BAND_UNITS)
        self.band_output = nn.Linear(_BAND_UNITS, 1, bias=False)

    def forward(self, features: torch.Tensor, state: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Map (frames, streams, FEATURES_PER_BAND, BANDS) to gains from 0 to 1, (frames, streams, BANDS).

        `state` is (2 * LAYERS, streams, UNITS), zeros at the start of a stream. The next state is returned.
        """
        summary = torch.relu(self.embed(features.flatten(2)))
        next_state = []
        for layer, lstm in enumerate(self.lstms):
            hidden, cell = state[2 * layer : 2 * layer + 1], state[2 * layer + 1 : 2 * layer + 2]
            update, layer_state = lstm(summary, (hidden.to(summary.dtype), cell.to(summary.dtype)))
            summary = summary + update
            next_state += layer_state
        summary = self.norm(summary)
        hints = self.hints(summary).reshape(-1, _HINTS_PER_BAND, BANDS)
        local = torch.cat([features.flatten(0, 1).to(hints.dtype), hints], dim=1).transpose(1, 2)
        coarse = self.coarse(summary)
        fine = self.band_output(torch.relu(self.band_hidden(local))).reshape(coarse.shape)
        return torch.sigmoid(coarse.float() + fine.float()), torch.cat(next_state).float()


def initial_state(streams: int) -> torch.Tensor:
    return torch.zeros(2 * LAYERS, streams, UNITS)
