"""The model trainer as a service.

Each job runs in a process of its own, at low priority. So this one never loads torch, audio that shares the
machine comes first, and a job that crashes or is cancelled takes its memory with it.
"""

import asyncio
import os
import subprocess
import sys
from pathlib import Path

from otofleet.bus import topics
from otofleet.files import write_atomically
from otofleet.messages.training import JobReport, TrainingJob, jobs_folder
from otofleet.service import Context, Outgoing

ORDER_FILE = "order.json"
REPORT_FILE = "report.json"


class _Trainer:
    def __init__(self, context: Context) -> None:
        self._settings = context.settings
        self._workers: dict[Path, subprocess.Popen[bytes]] = {}

    def answer(self, jobs: list[TrainingJob]) -> list[Outgoing]:
        """An order is answered each time it is repeated, with how far the job has come."""
        return [
            (topics.TRAINING_REPORTS, self._report(job)) for job in {job.key: job for job in jobs}.values()
        ]

    def _report(self, job: TrainingJob) -> JobReport:
        folder = jobs_folder(self._settings.data_dir) / job.key
        if not folder.is_dir():
            return _failed(
                job, "The trainer cannot see the job's data. It must share the console's data folder."
            )
        worker = self._workers.get(folder)
        exit_code = worker and worker.poll()
        report = read_report(folder) or JobReport(key=job.key, status="running")
        if report.status == "running" and worker is None:
            write_atomically(folder / ORDER_FILE, job.model_dump_json().encode())
            self._workers[folder] = self._launch(folder)
        elif report.status == "running" and exit_code is not None:
            return _failed(
                job, f"Training stopped with code {exit_code}. See the trainer's log, and its free memory."
            )
        return report

    def _launch(self, folder: Path) -> subprocess.Popen[bytes]:
        paths = {"DATA_DIR": self._settings.data_dir, "TRAINING_AUDIO": self._settings.training_audio or ""}
        return subprocess.Popen(
            [sys.executable, "-m", "otofleet_trainer.jobs", folder],
            env=os.environ | {f"OTOFLEET_{name}": str(path) for name, path in paths.items()},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            start_new_session=True,  # Ctrl-C is for the service, which starts the job again next time
        )

    async def reap(self) -> None:
        """End the workers whose folders the console has deleted, and all of them at shutdown."""
        try:
            while True:
                self._end([folder for folder in self._workers if not (folder / ORDER_FILE).exists()])
                await asyncio.sleep(1)
        finally:
            self._end(list(self._workers))

    def _end(self, folders: list[Path]) -> None:
        for worker in map(self._workers.pop, folders):
            worker.kill()
            worker.wait()


def _failed(job: TrainingJob, message: str) -> JobReport:
    return JobReport(key=job.key, status="failed", message=message)


def read_report(folder: Path) -> JobReport | None:
    try:
        return JobReport.model_validate_json((folder / REPORT_FILE).read_bytes())
    except FileNotFoundError:
        return None


def build(context: Context) -> None:
    trainer = _Trainer(context)
    context.handle(topics.TRAINING_JOBS, trainer.answer, in_thread=False)
    context.loops.append(trainer.reap)
    context.ready.set()
