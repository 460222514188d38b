"""The paper's network: a Bi-LSTM, an LSTM and a dense layer, with dropout between them."""

import torch
from torch import Tensor, nn

from otofleet.audiology.criteria import UNDETERMINED
from otofleet.audiology.features import FEATURES, OCTAVES
from otofleet_trainer.onnx_files import load_weights, write_onnx

UNITS = 32
_DROPOUT = 0.02


class Network(nn.Module):
    """The z-scores and the calibration are part of the model, so that a model is one file."""

    mean: Tensor
    deviation: Tensor
    log_class_weights: Tensor

    def __init__(self, *, bidirectional: bool = True) -> None:
        super().__init__()
        self.first = nn.LSTM(len(FEATURES), UNITS, batch_first=True, bidirectional=bidirectional)
        self.second = nn.LSTM(UNITS * (1 + bidirectional), UNITS, batch_first=True)
        self.dropout = nn.Dropout(_DROPOUT)
        self.dense = nn.Linear(UNITS, UNDETERMINED)
        self.register_buffer("mean", torch.zeros(len(OCTAVES), len(FEATURES)))
        self.register_buffer("deviation", torch.ones(len(OCTAVES), len(FEATURES)))
        self.register_buffer("log_class_weights", torch.zeros(UNDETERMINED))

    def logits(self, features: Tensor) -> Tensor:
        steps, _ = self.first((features - self.mean) / self.deviation)
        steps, _ = self.second(self.dropout(steps))
        logits: Tensor = self.dense(self.dropout(steps[:, -1]))
        return logits

    def forward(self, features: Tensor) -> Tensor:
        """Probabilities. Class weights inflate each class's odds by their own size, which is undone."""
        return torch.softmax(self.logits(features) - self.log_class_weights, dim=-1)


def to_onnx(network: Network) -> bytes:
    return write_onnx(
        network.eval(),
        {"features": torch.zeros(1, len(OCTAVES), len(FEATURES))},
        outputs=["probabilities"],
        dynamic_axes={"features": {0: "ears"}, "probabilities": {0: "ears"}},
    )


def from_onnx(content: bytes) -> Network:
    network = Network()
    load_weights(network, content)
    return network
