"""`otofleet train denoiser` and `otofleet evaluate denoiser`."""

from pathlib import Path
from typing import Annotated

import typer
from rich.table import Table

from otofleet.model_store import shipped_model
from otofleet.values import checked
from otofleet_cli.output import JsonFlag, print_json, progress_bar, stdout
from otofleet_trainer.denoiser.plan import Architecture, Plan

_DEFAULT = Plan()


def train_denoiser(
    data: Annotated[Path, typer.Option(help="A folder with speech/ and noise/, or with clean/ and noisy/.")],
    out: Annotated[Path, typer.Option(help="Folder for the run. A run found there is resumed.")] = Path(
        "denoiser-run"
    ),
    steps: Annotated[int, typer.Option(min=1)] = _DEFAULT.steps,
    seed: Annotated[int, typer.Option(min=0)] = _DEFAULT.seed,
    batch_size: Annotated[int, typer.Option(min=1)] = _DEFAULT.batch_size,
    threads: Annotated[int, typer.Option(min=1, help="CPU threads. CUDA is used if present.")] = 1,
    architecture: Annotated[Architecture, typer.Option(help="Only mask can be deployed.")] = "mask",
    adversarial: Annotated[bool, typer.Option(help="Finish against the discriminator.")] = True,
    learning_rate: Annotated[float, typer.Option(help="At its peak.")] = _DEFAULT.learning_rate,
    tune: Annotated[bool, typer.Option("--tune", help="Start from the shipped model.")] = False,
    model: Annotated[Path | None, typer.Option(help="Start from this denoiser.onnx.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Train the denoiser, and score it on recordings held out of the data."""
    from otofleet_trainer.denoiser.training import train

    plan = checked(
        Plan,
        architecture=architecture,
        steps=steps,
        seed=seed,
        batch_size=batch_size,
        threads=threads,
        adversarial=adversarial,
        learning_rate=learning_rate,
    )
    start = model.read_bytes() if model else shipped_model("denoiser.onnx") if tune else None
    with progress_bar("Training", steps) as show:
        result = train(data, out, plan, show, start)
    if as_json:
        print_json(result)
        return
    for name, before in result["unprocessed"].items():
        stdout.print(f"Held-out {name}: {result.get(name, float('nan')):.3f} (unprocessed {before:.3f})")
    stdout.print(f"The model, its curves and a checkpoint are in {out}")


def evaluate_denoiser(
    data: Annotated[
        Path, typer.Option(help="Pairs in clean/ and noisy/, or speech/ and noise/ for the comparison.")
    ],
    out: Annotated[Path, typer.Option(help="Folder for the comparison's networks and plots.")] = Path(
        "denoiser-evaluation"
    ),
    model: Annotated[Path | None, typer.Option(help="Score this denoiser.onnx, not the shipped one.")] = None,
    steps: Annotated[
        int, typer.Option(min=1, help="Training steps for each of the paper's networks.")
    ] = 2000,
    clips: Annotated[int, typer.Option(min=1, help="Clips for each kind of noise.")] = 30,
    as_json: JsonFlag = False,
) -> None:
    """Score the denoiser on recorded pairs, or against the paper's methods on held-out speech and noise."""
    from otofleet.denoising.network import Network
    from otofleet_trainer.denoiser import evaluation

    network = Network(model.read_bytes() if model else None)
    if (data / "clean").is_dir():
        result = evaluation.score_pairs(data, network)
    else:
        with progress_bar("Training the paper's networks", 2 * steps) as show:
            result = evaluation.compare_methods(data, out, network, steps=steps, clips=clips, on_step=show)
    if as_json:
        print_json(result)
        return
    for title, methods in result["tables"].items():
        columns = list(dict.fromkeys(name for scores in methods.values() for name in scores))
        table = Table(title, *columns)
        for method, scores in methods.items():
            table.add_row(method, *(f"{scores[name]:.4g}" if name in scores else "" for name in columns))
        stdout.print(table)
