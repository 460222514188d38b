"""The training loop for every kind of denoiser: seeded, resumable, and scored on held-out recordings."""

import json
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure

from otofleet.arrays import Floats
from otofleet.dsp.melphase import HOP_SAMPLES, SAMPLE_RATE_HZ
from otofleet.errors import InputError
from otofleet.files import write_atomically
from otofleet.speech_scores import mean_scores
from otofleet_trainer.denoiser.batches import EXAMPLE_FRAMES, make_batch
from otofleet_trainer.denoiser.checkpoint import load_checkpoint, save_checkpoint
from otofleet_trainer.denoiser.export import export_onnx
from otofleet_trainer.denoiser.mask_gan import MaskGan
from otofleet_trainer.denoiser.mixing import Examples, load_examples
from otofleet_trainer.denoiser.paper import Autoencoder, PaperGan
from otofleet_trainer.denoiser.plan import Plan
from otofleet_trainer.denoiser.recipe import Recipe

_SAVE_INTERVAL_S = 60
_VALIDATION_S = 4


def make_recipe(plan: Plan, device: torch.device) -> Recipe:
    torch.manual_seed(plan.seed)
    if plan.architecture == "mask":
        return MaskGan(plan.batch_size, device, adversarial=plan.adversarial)
    return PaperGan(device) if plan.architecture == "paper" else Autoencoder(device)


def validation_pairs(examples: Examples, count: int) -> list[Floats]:
    """The same examples for every run on the same data, whatever its seed."""
    rng = np.random.default_rng(0)
    return [examples.draw(_VALIDATION_S * SAMPLE_RATE_HZ, rng) for _ in range(count)]


def score(enhance: Callable[[Floats], Floats], pairs: list[Floats]) -> dict[str, float]:
    return mean_scores([clean for clean, _ in pairs], [enhance(noisy) for _, noisy in pairs])


def train(
    data: Path, out: Path, plan: Plan, on_step: Callable[[int], None] = lambda _: None
) -> dict[str, Any]:
    """Train into the folder `out`, resuming from its checkpoint, and return the held-out scores."""
    return train_on(
        load_examples(data, held_out=False), load_examples(data, held_out=True), out, plan, on_step
    )


def train_on(
    examples: Examples, held_out: Examples, out: Path, plan: Plan, on_step: Callable[[int], None]
) -> dict[str, Any]:
    torch.set_num_threads(plan.threads)
    torch.set_flush_denormal(True)
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    recipe = make_recipe(plan, device)
    checkpoint = out / "checkpoint.npz"
    notes = load_checkpoint(checkpoint, recipe) if checkpoint.exists() else {"step": 0, "curve": []}
    if notes["step"] > plan.steps:
        raise InputError(f"{checkpoint}: already at step {notes['step']}, past the {plan.steps} asked for")
    pairs = validation_pairs(held_out, plan.validation_examples)

    losses = defaultdict(list)
    saved_s = time.monotonic()
    for step in range(notes["step"] + 1, plan.steps + 1):
        rng = np.random.default_rng(
            [plan.seed, step]
        )  # so that a resumed run sees what an unbroken one would
        torch.manual_seed(int(rng.integers(2**63)))
        drawn = [examples.draw((EXAMPLE_FRAMES + 1) * HOP_SAMPLES, rng) for _ in range(plan.batch_size)]
        for name, loss in recipe.learn(make_batch(np.stack(drawn), device), step / plan.steps).items():
            losses[name].append(loss)
        validating = step % plan.validate_every == 0 or step == plan.steps
        if validating:
            means = {name: fmean(values) for name, values in losses.items()}
            notes["curve"].append({"step": step, "losses": means, "scores": score(recipe.enhance, pairs)})
            losses.clear()
            _write_results(out, recipe, notes["curve"])
        if validating or time.monotonic() - saved_s > _SAVE_INTERVAL_S:
            save_checkpoint(checkpoint, recipe, notes | {"step": step})
            saved_s = time.monotonic()
        on_step(step)
    return {"steps": plan.steps, **score(recipe.enhance, pairs), "unprocessed": score(lambda x: x, pairs)}


def _write_results(out: Path, recipe: Recipe, curve: list[dict[str, Any]]) -> None:
    write_atomically(out / "curves.json", json.dumps(curve, indent=1).encode())
    if isinstance(recipe, MaskGan):
        write_atomically(out / "denoiser.onnx", export_onnx(recipe.generator))
    series = [(kind, name) for kind in ("losses", "scores") for name in curve[-1][kind]]
    figure = Figure(figsize=(3.2 * len(series), 3), layout="constrained")
    for axes, (kind, name) in zip(figure.subplots(1, len(series), squeeze=False)[0], series, strict=True):
        points = [(point["step"], point[kind][name]) for point in curve if name in point[kind]]
        axes.plot(*zip(*points, strict=True), marker=".")
        axes.set(xlabel="step", title=f"held-out {name}" if kind == "scores" else f"{name} loss")
    figure.savefig(out / "curves.png")
