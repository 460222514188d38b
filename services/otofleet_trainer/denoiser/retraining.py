"""Tuning the current denoiser to the noise that a fleet's wearers gave."""

import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from otofleet.denoising.network import Network
from otofleet.denoising.offline import denoise_samples
from otofleet.denoising.safety import safety_problems
from otofleet.errors import InputError
from otofleet.model_store import shipped_model
from otofleet_trainer.candidate import Candidate
from otofleet_trainer.denoiser.corpus import Corpus, split_files
from otofleet_trainer.denoiser.mixing import Mixtures
from otofleet_trainer.denoiser.plan import Plan
from otofleet_trainer.denoiser.training import MODEL_FILE, Run, score, validation_pairs

_TUNING_RATE = 3e-4
_HELD_OUT_EXAMPLES = 100
_STOI_TOLERANCE = 0.002


def retrain_denoiser(
    data: Path,
    fleet_noise: Sequence[Path],
    current: bytes | None = None,
    *,
    steps: int = 2000,
    seed: int = 0,
    on_step: Callable[[int], None] = lambda step: None,
    held_out_examples: int = _HELD_OUT_EXAMPLES,
) -> Candidate:
    """`data` has `speech/` and `noise/`. Every fourth of the fleet's clips is held out with their held-out part.

    The candidate is better if its PESQ is higher, its STOI no lower, and it passes the safety checks.
    """
    if len(fleet_noise) < 2:
        raise InputError(f"training needs two clips of noise or more, and there are {len(fleet_noise)}")
    current = current or shipped_model("denoiser.onnx")

    def mixtures(*, held_out: bool) -> Mixtures:
        clips = [path for index, path in enumerate(fleet_noise) if (index % 4 == 1) == held_out]
        noises = [Corpus(clips), Corpus(split_files(data / "noise", held_out=held_out))]
        return Mixtures(Corpus(split_files(data / "speech", held_out=held_out)), noises, rooms=data / "rir")

    held_out = mixtures(held_out=True)
    plan = Plan(steps=steps, seed=seed, adversarial=False, learning_rate=_TUNING_RATE, validation_examples=1)
    with tempfile.TemporaryDirectory(prefix="otofleet-training-") as folder:
        run = Run(Path(folder), plan, current)
        for step in run.train(mixtures(held_out=False), held_out):
            on_step(step)
        model = (Path(folder) / MODEL_FILE).read_bytes()

    pairs = validation_pairs(held_out, held_out_examples)
    new, old = (score(partial(denoise_samples, Network(content)), pairs) for content in (model, current))
    if not (new and old):
        raise InputError(f"{data / 'speech'}: the held-out recordings hold no speech to score")
    problems = safety_problems(Network(model))
    return Candidate(
        model=model,
        metric="PESQ",
        score=new["pesq"],
        current_score=old["pesq"],
        better=new["pesq"] > old["pesq"] and new["stoi"] > old["stoi"] - _STOI_TOLERANCE and not problems,
        held_out=len(pairs),
        details={"stoi": new["stoi"], "current_stoi": old["stoi"], "safety_problems": len(problems)},
    )
