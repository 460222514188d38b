"""The generator as an ONNX file, checked against torch."""

import copy

import torch

from otofleet.dsp.features import FEATURES_PER_BAND
from otofleet.dsp.melphase import BANDS
from otofleet.errors import OtofleetError
from otofleet.inference import open_session
from otofleet_trainer.denoiser.generator import Generator, initial_state
from otofleet_trainer.onnx_files import write_onnx

_TOLERANCE = 1e-3


def _example(frames: int, streams: int) -> tuple[torch.Tensor, torch.Tensor]:
    random = torch.Generator().manual_seed(frames)
    features = torch.randn(frames, streams, FEATURES_PER_BAND, BANDS, generator=random)
    return features, initial_state(streams).uniform_(-0.5, 0.5, generator=random)


def export_onnx(generator: Generator) -> bytes:
    generator = copy.deepcopy(generator).cpu()
    content = write_onnx(
        generator,
        dict(zip(("features", "state"), _example(frames=3, streams=2), strict=True)),
        outputs=["gains", "next_state"],
        dynamic_axes={"features": {0: "frames", 1: "streams"}, "state": {1: "streams"}},
    )
    session = open_session(content)
    for features, state in (_example(frames=1, streams=1), _example(frames=17, streams=5)):
        exported = session.run(None, {"features": features.numpy(), "state": state.numpy()})
        for actual, expected in zip(exported, generator(features, state), strict=True):
            if not torch.allclose(torch.from_numpy(actual), expected, atol=_TOLERANCE, rtol=_TOLERANCE):
                raise OtofleetError("the exported denoiser does not give the same result as torch")
    return content
