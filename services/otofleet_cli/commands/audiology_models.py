"""`otofleet train` and `otofleet evaluate`, for the classifier and the clusters."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from otofleet.files import write_atomically
from otofleet_cli.output import JsonFlag, print_json, progress_bar, stdout

_Data = Annotated[Path, typer.Option(help="An audiogram file, or a folder with nhanes_audiometry.csv.")]
_Out = Annotated[Path, typer.Option(help="Folder for the results.")]
_Seed = Annotated[int, typer.Option(min=0)]
_Model = Annotated[Path | None, typer.Option(help="The model to score, in place of the shipped one.")]


def train_classifier(
    data: _Data,
    out: _Out = Path("classifier-run"),
    steps: Annotated[int, typer.Option(min=1, help="Batches of 256 ears.")] = 15_000,
    seed: _Seed = 0,
    as_json: JsonFlag = False,
) -> None:
    """Train the Bi-LSTM that tells the type of a hearing loss, and score it on people held out."""
    from otofleet_trainer.classifier.evaluation import train_and_score

    with progress_bar("Training", steps) as show:
        model, scores = train_and_score(data, steps, seed, show)
    write_atomically(out / "classifier.onnx", model)
    _report(scores, out, as_json)


def evaluate_classifier(
    data: _Data,
    out: _Out = Path("classifier-evaluation"),
    folds: Annotated[int, typer.Option(min=2, max=20)] = 10,
    steps: Annotated[int, typer.Option(min=1, help="Batches for each network of each fold.")] = 1000,
    model: _Model = None,
    seed: _Seed = 0,
    as_json: JsonFlag = False,
) -> None:
    """Cross-validate the Bi-LSTM against an LSTM and a decision tree, and score a model on real ears."""
    from otofleet_trainer.classifier.evaluation import evaluate

    with progress_bar("Cross-validating", folds) as show:
        scores = evaluate(data, out, model.read_bytes() if model else None, folds, steps, seed, show)
    _report(scores, out, as_json)


def train_clusters(
    data: _Data,
    out: _Out = Path("clusters-run"),
    k: Annotated[int, typer.Option(min=1, max=64, help="Number of clusters.")] = 6,
    presets: Annotated[int, typer.Option(min=2, max=64, help="Number of presets for self-fitting.")] = 20,
    seed: _Seed = 0,
    as_json: JsonFlag = False,
) -> None:
    """Find the fitting clusters and the self-fitting presets, and score them on people held out."""
    from otofleet_trainer.audiogram_data import population
    from otofleet_trainer.clusters import training

    model, scores = training.train_clusters(population(data), k, presets, seed)
    write_atomically(out / "clusters.json", model.model_dump_json().encode())
    _report(scores, out, as_json)


def evaluate_clusters(
    data: _Data,
    out: _Out = Path("clusters-evaluation"),
    model: _Model = None,
    seed: _Seed = 0,
    as_json: JsonFlag = False,
) -> None:
    """Repeat the clustering paper's study, and measure the presets' coverage and the default formula."""
    from otofleet_trainer.clusters.evaluation import PARTS, evaluate

    with progress_bar("Evaluating", PARTS) as show:
        scores = evaluate(data, out, model.read_bytes() if model else None, seed, show)
    _report(scores, out, as_json)


def _report(scores: dict[str, Any], out: Path, as_json: bool) -> None:
    write_atomically(out / "scores.json", json.dumps(scores, indent=1).encode())
    if as_json:
        print_json(scores)
        return
    _print_outline(scores, "")
    stdout.print(f"All results are in {out}")


def _print_outline(scores: dict[str, Any], indent: str) -> None:
    """Lists are left to the JSON file and the plots."""
    for key, value in scores.items():
        name = f"{indent}{key.replace('_', ' ')}:"
        if isinstance(value, dict):
            stdout.print(name)
            _print_outline(value, indent + "  ")
        elif not isinstance(value, list):
            stdout.print(name, f"{value:.4g}" if isinstance(value, float) else value)
