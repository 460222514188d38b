"""The generator as an ONNX file, checked against torch."""

import copy
import io
import warnings

import onnx
import onnxruntime
import torch

from otofleet.dsp.features import FEATURES_PER_BAND
from otofleet.dsp.melphase import BANDS
from otofleet.errors import InputError, OtofleetError
from otofleet_trainer.denoiser.generator import Generator, initial_state

_TOLERANCE = 1e-3


def _example(frames: int, streams: int) -> tuple[torch.Tensor, torch.Tensor]:
    random = torch.Generator().manual_seed(frames)
    features = torch.randn(frames, streams, FEATURES_PER_BAND, BANDS, generator=random)
    return features, initial_state(streams).uniform_(-0.5, 0.5, generator=random)


def export_onnx(generator: Generator) -> bytes:
    generator = copy.deepcopy(generator).cpu()
    file = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            generator,
            _example(frames=3, streams=2),
            file,  # type: ignore[arg-type]
            dynamo=False,  # the default exporter freezes a recurrent layer's number of frames
            do_constant_folding=False,  # keeps the weights under their names, for `load_weights`
            input_names=["features", "state"],
            output_names=["gains", "next_state"],
            dynamic_axes={"features": {0: "frames", 1: "streams"}, "state": {1: "streams"}},
        )
    session = onnxruntime.InferenceSession(file.getvalue(), providers=["CPUExecutionProvider"])
    for features, state in (_example(frames=1, streams=1), _example(frames=17, streams=5)):
        exported = session.run(None, {"features": features.numpy(), "state": state.numpy()})
        for actual, expected in zip(exported, generator(features, state), strict=True):
            if not torch.allclose(torch.from_numpy(actual), expected, atol=_TOLERANCE, rtol=_TOLERANCE):
                raise OtofleetError("the exported denoiser does not give the same result as torch")
    return file.getvalue()


def load_weights(generator: Generator, model: bytes) -> None:
    """Set `generator` to the weights of an exported one."""
    tensors = onnx.load_from_string(model).graph.initializer
    try:
        generator.load_state_dict({t.name: torch.tensor(onnx.numpy_helper.to_array(t)) for t in tensors})
    except RuntimeError as error:
        raise InputError("the current denoiser has another architecture, so it cannot be tuned") from error
