"""The training loop for every kind of denoiser: seeded, resumable, and scored on held-out recordings."""

import json
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure

from otofleet.arrays import Floats
from otofleet.denoising.network import Network
from otofleet.dsp.melphase import HOP_SAMPLES, SAMPLE_RATE_HZ
from otofleet.errors import InputError
from otofleet.files import write_atomically
from otofleet.speech_scores import mean_scores
from otofleet_trainer.denoiser.batches import EXAMPLE_FRAMES, make_batch
from otofleet_trainer.denoiser.checkpoint import load_checkpoint, save_checkpoint
from otofleet_trainer.denoiser.examples import Examples, load_examples
from otofleet_trainer.denoiser.export import export_onnx
from otofleet_trainer.denoiser.mask_gan import MaskGan
from otofleet_trainer.denoiser.paper import Autoencoder, PaperGan
from otofleet_trainer.denoiser.plan import Plan
from otofleet_trainer.denoiser.recipe import Recipe
from otofleet_trainer.onnx_files import load_weights

MODEL_FILE = "denoiser.onnx"

_SAVE_INTERVAL_S = 60
_VALIDATION_S = 4


def _make_recipe(plan: Plan, device: torch.device) -> Recipe:
    torch.manual_seed(plan.seed)
    if plan.architecture == "mask":
        return MaskGan(plan, device)
    return PaperGan(device) if plan.architecture == "paper" else Autoencoder(device)


def validation_pairs(examples: Examples, count: int) -> list[Floats]:
    """The same examples for every run on the same data, whatever its seed."""
    rng = np.random.default_rng(0)
    return [examples.draw(_VALIDATION_S * SAMPLE_RATE_HZ, rng) for _ in range(count)]


def score(enhance: Callable[[Floats], Floats], pairs: list[Floats]) -> dict[str, float]:
    return mean_scores([clean for clean, _ in pairs], [enhance(noisy) for _, noisy in pairs])


class Run:
    """A run in the folder `out`, resumed from the checkpoint there if it has one.

    A new run starts from random weights, or from those of the ONNX model `start`.
    """

    def __init__(self, out: Path, plan: Plan, start: bytes | None = None) -> None:
        torch.set_num_threads(plan.threads)
        self._device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        self._out, self._plan, self._checkpoint = out, plan, out / "checkpoint.npz"
        self.recipe = _make_recipe(plan, self._device)
        if start is not None:
            if not isinstance(self.recipe, MaskGan):
                raise InputError("only the mask architecture can start from a model")
            Network(start)  # refuses a file that is no denoiser
            load_weights(self.recipe.generator, start)
        notes = load_checkpoint(self._checkpoint, self.recipe) if self._checkpoint.exists() else {}
        self._done_steps: int = notes.get("step", 0)
        self._curve: list[dict[str, Any]] = notes.get("curve", [])
        if self._done_steps > plan.steps:
            raise InputError(f"{self._checkpoint}: already at step {self._done_steps}, past {plan.steps}")

    def train(self, examples: Examples, held_out: Examples) -> Iterator[int]:
        """Take the remaining steps, yielding the number of each."""
        plan = self._plan
        pairs = validation_pairs(held_out, plan.validation_examples)
        losses = defaultdict(list)
        saved_s = time.monotonic()
        for step in range(self._done_steps + 1, plan.steps + 1):
            rng = np.random.default_rng([plan.seed, step])  # a resumed run sees what an unbroken one would
            torch.manual_seed(int(rng.integers(2**63)))
            drawn = [examples.draw((EXAMPLE_FRAMES + 1) * HOP_SAMPLES, rng) for _ in range(plan.batch_size)]
            batch = make_batch(np.stack(drawn), rng, self._device)
            for name, loss in self.recipe.learn(batch, step / plan.steps).items():
                losses[name].append(loss)
            validating = step % plan.validate_every == 0 or step == plan.steps
            if validating:
                means = {name: fmean(values) for name, values in losses.items()}
                self._curve.append(
                    {"step": step, "losses": means, "scores": score(self.recipe.enhance, pairs)}
                )
                losses.clear()
                _write_results(self._out, self.recipe, self._curve)
            if validating or time.monotonic() - saved_s > _SAVE_INTERVAL_S:
                save_checkpoint(self._checkpoint, self.recipe, {"step": step, "curve": self._curve})
                saved_s = time.monotonic()
            yield step
        _write_results(self._out, self.recipe, self._curve)


def train(
    data: Path, out: Path, plan: Plan, on_step: Callable[[int], None], start: bytes | None = None
) -> dict[str, Any]:
    """Train on the folder `data`, and return the held-out scores."""
    run, held_out = Run(out, plan, start), load_examples(data, held_out=True)
    for step in run.train(load_examples(data, held_out=False), held_out):
        on_step(step)
    pairs = validation_pairs(held_out, plan.validation_examples)
    return {"steps": plan.steps, **score(run.recipe.enhance, pairs), "unprocessed": score(lambda x: x, pairs)}


def _write_results(out: Path, recipe: Recipe, curve: list[dict[str, Any]]) -> None:
    write_atomically(out / "curves.json", json.dumps(curve, indent=1).encode())
    if isinstance(recipe, MaskGan):
        write_atomically(out / MODEL_FILE, export_onnx(recipe.generator))
    series = [(kind, name) for kind in ("losses", "scores") for name in curve[-1][kind]]
    figure = Figure(figsize=(3.2 * len(series), 3), layout="constrained")
    for axes, (kind, name) in zip(figure.subplots(1, len(series), squeeze=False)[0], series, strict=True):
        points = [(point["step"], point[kind][name]) for point in curve if name in point[kind]]
        axes.plot(*zip(*points, strict=True), marker=".")
        axes.set(xlabel="step", title=f"held-out {name}" if kind == "scores" else f"{name} loss")
    figure.savefig(out / "curves.png")
