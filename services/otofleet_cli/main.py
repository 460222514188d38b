"""The entry point, which gathers the commands and turns failures into exit codes."""

import io
import os
import sys

import typer

from otofleet.errors import InputError, OtofleetError
from otofleet_cli.commands import (
    agent,
    audiograms,
    audiology_models,
    backup,
    demo,
    denoise,
    denoiser_training,
    hearing_aid,
    loadtest,
    serving,
    users,
)

_TRAINING_PACKAGES = {"librosa", "noisereduce", "onnx", "pandas", "pesq", "pystoi", "sklearn", "torch"}


def build_app() -> typer.Typer:
    app = typer.Typer(
        help="Run, fit and load-test a fleet of Raspberry Pi hearing aids.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
    )
    for command in (demo.demo, serving.up, serving.serve, denoise.denoise, loadtest.loadtest):
        app.command()(command)
    train = typer.Typer(help="Train a model.", no_args_is_help=True)
    evaluate = typer.Typer(help="Score a model against its baselines.", no_args_is_help=True)
    train.command("denoiser")(denoiser_training.train_denoiser)
    train.command("classifier")(audiology_models.train_classifier)
    train.command("clusters")(audiology_models.train_clusters)
    evaluate.command("denoiser")(denoiser_training.evaluate_denoiser)
    evaluate.command("classifier")(audiology_models.evaluate_classifier)
    evaluate.command("clusters")(audiology_models.evaluate_clusters)
    app.command()(audiograms.classify)
    app.command()(audiograms.recommend)
    app.command()(audiograms.convert)
    app.command()(hearing_aid.listen)
    app.command()(hearing_aid.testbox)
    app.add_typer(agent.app, name="agent")
    app.add_typer(train, name="train")
    app.add_typer(evaluate, name="evaluate")
    app.add_typer(users.app, name="user")
    app.command()(backup.backup)
    app.command()(backup.restore)
    return app


def main() -> None:
    # Batches are small and processes many, so BLAS threads would only spin against each other.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        sys.exit(build_app()(standalone_mode=False))
    except typer.Abort:
        sys.exit("otofleet: stopped")
    except typer.TyperException as error:
        if cause := " ".join(error.format_message().split()):  # empty where the help has been shown instead
            print(f"otofleet: {cause}", file=sys.stderr)
        sys.exit(2)
    except (OtofleetError, OSError) as error:
        named = isinstance(error, OSError) and error.filename
        message = f"{error.filename}: {error.strerror}" if isinstance(error, OSError) and named else error
        print(f"otofleet: {message}", file=sys.stderr)
        sys.exit(2 if named or isinstance(error, InputError) else 1)
    except ModuleNotFoundError as error:
        # A Pi's light installation lacks the server's packages too.
        wanted = ".[train]" if error.name in _TRAINING_PACKAGES else "."
        sys.exit(f'otofleet: this command needs {error.name}. In the checkout, run: pip install "{wanted}"')
