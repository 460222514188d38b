"""One training job, from the data in its folder to a report beside it. The service runs this as a program."""

import fcntl
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from otofleet.errors import InputError
from otofleet.files import write_atomically
from otofleet.messages.training import EXAMPLES_FILE, NOISE_FOLDER, Examples, JobReport, Scores, TrainingJob
from otofleet.settings import Settings
from otofleet_trainer.service import ORDER_FILE, REPORT_FILE, read_report

if TYPE_CHECKING:
    from otofleet_trainer.candidate import Candidate


def _train(job: TrainingJob, folder: Path, settings: Settings, on_step: Callable[[int], None]) -> "Candidate":
    current = settings.model_store.read(job.base_model) if job.base_model else None
    if job.kind == "denoiser":
        from otofleet_trainer.denoiser.retraining import retrain_denoiser

        if settings.training_audio is None:
            raise InputError("the trainer needs OTOFLEET_TRAINING_AUDIO, a folder with speech/ and noise/")
        noise = sorted((folder / NOISE_FOLDER).glob("*.wav"))
        return retrain_denoiser(settings.training_audio, noise, current, steps=job.steps, on_step=on_step)

    examples = Examples.model_validate_json((folder / EXAMPLES_FILE).read_bytes()).examples
    if job.kind == "classifier":
        from otofleet_trainer.classifier.retraining import Correction, retrain_classifier

        corrections = [
            Correction(example.person, example.audiogram.ears()[side], loss_type)
            for example in examples
            for side, loss_type in example.corrections.items()
        ]
        return retrain_classifier(corrections, current, steps=job.steps)

    from otofleet_trainer.clusters.retraining import AcceptedChange, learn_offsets, retrain_clusters

    if job.kind == "clusters":
        return retrain_clusters([example.audiogram for example in examples], current)
    changes = [AcceptedChange(e.person, e.audiogram, e.kept_fitting) for e in examples if e.kept_fitting]
    return learn_offsets(changes, current)


def run(folder: Path, settings: Settings) -> None:
    job = TrainingJob.model_validate_json((folder / ORDER_FILE).read_bytes())

    def report(status: Any, **values: Any) -> None:
        if not (folder / ORDER_FILE).exists():
            sys.exit("the job was cancelled")
        content = JobReport(key=job.key, status=status, **values).model_dump_json()
        write_atomically(folder / REPORT_FILE, content.encode())

    def on_step(step: int) -> None:
        if step % max(1, job.steps // 100) == 0:
            report("running", progress=min(1, step / job.steps), message=f"Step {step} of {job.steps}.")

    try:
        report("running", message="Training.")
        candidate = _train(job, folder, settings, on_step)
    except InputError as error:
        report("failed", message=f"{str(error)[0].upper()}{str(error)[1:]}.")
    except ModuleNotFoundError as error:
        report(
            "failed", message=f'The trainer lacks {error.name}. In its checkout, run: pip install ".[train]"'
        )
    else:
        scores = Scores(**{name: getattr(candidate, name) for name in Scores.model_fields})
        model = settings.model_store.add(candidate.model) if candidate.better else None
        report("finished", progress=1, model=model, scores=scores)


def main(folder: Path) -> None:
    os.nice(10)
    # A worker can outlive a service that was killed. The next one waits for it, and then finds the work done.
    fcntl.flock(os.open(folder, os.O_RDONLY), fcntl.LOCK_EX)
    if (earlier := read_report(folder)) is None or earlier.status == "running":
        run(folder, Settings())


if __name__ == "__main__":
    main(Path(sys.argv[1]))
