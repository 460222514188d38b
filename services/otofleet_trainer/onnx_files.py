"""Torch networks to ONNX files and back, so that a deployed model can be trained further."""

import io
import warnings
from collections.abc import Mapping, Sequence

import onnx
import torch
from torch import nn

from otofleet.errors import InputError


def write_onnx(
    network: nn.Module,
    example: Mapping[str, torch.Tensor],
    outputs: Sequence[str],
    dynamic_axes: Mapping[str, Mapping[int, str]],
) -> bytes:
    """`example` has a tensor for each input, by name."""
    file = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            network,
            tuple(example.values()),
            file,  # type: ignore[arg-type]
            input_names=list(example),
            output_names=outputs,
            dynamic_axes=dynamic_axes,
            dynamo=False,  # the default exporter freezes a recurrent layer's number of frames
            do_constant_folding=False,  # keeps the weights under their names, for `load_weights`
        )
    return file.getvalue()


def load_weights(network: nn.Module, content: bytes) -> None:
    weights = onnx.load_from_string(content).graph.initializer
    try:
        network.load_state_dict({w.name: torch.tensor(onnx.numpy_helper.to_array(w)) for w in weights})
    except RuntimeError as error:
        raise InputError(
            "the model has other layers than this version trains, so it cannot be tuned"
        ) from error
