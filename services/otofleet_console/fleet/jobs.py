"""Training jobs: gathering their data without names, ordering them, and taking their results."""

import secrets
import shutil
from pathlib import Path

import sqlalchemy as sa

from otofleet.audiology.prescription import DEFAULT_FORMULA
from otofleet.bus import topics
from otofleet.errors import InputError
from otofleet.files import write_atomically
from otofleet.messages.training import (
    EXAMPLES_FILE,
    NOISE_FOLDER,
    Example,
    Examples,
    JobKind,
    JobReport,
    TrainingJob,
    jobs_folder,
    model_kind,
)
from otofleet.settings import Settings
from otofleet_console.errors import ConflictError
from otofleet_console.fleet import models
from otofleet_console.store.database import Database, Row, Transaction
from otofleet_console.store.schema import audiograms, clips, fittings, jobs, wearers

DEFAULT_STEPS = {"denoiser": 2000, "classifier": 300}
MOST_CLIPS = 2000

_is_open = jobs.c.status.in_(["queued", "running"])


def _examples_query(kind: JobKind) -> sa.Select[Row]:
    columns = wearers.c.id, audiograms.c.audiogram
    if kind == "classifier":
        corrected = audiograms.c.corrections.is_not(None)
        return sa.select(*columns, audiograms.c.corrections).join_from(wearers, audiograms).where(corrected)
    if kind == "clusters":
        return sa.select(*columns).join_from(wearers, audiograms, audiograms.c.id == wearers.c.audiogram_id)
    # An accepted change is a clinician's adjustment of the default formula that is worn and was not undone.
    return (
        sa.select(*columns, fittings.c.fitting.label("kept_fitting"))
        .join_from(wearers, fittings, fittings.c.id == wearers.c.fitting_id)
        .join(audiograms, audiograms.c.id == fittings.c.audiogram_id)
        .where(fittings.c.origin.in_(["clinician", "restored"]))
        .where(fittings.c.basis["formula"].as_string() == DEFAULT_FORMULA)
        .where(fittings.c.confirmed_at.is_not(None), fittings.c.undone_at.is_(None))
    )


def _write_examples(
    tx: Transaction, kind: JobKind, allowed: sa.ColumnElement[bool], folder: Path
) -> list[int]:
    rows = tx.rows(_examples_query(kind).where(allowed).order_by(wearers.c.id, audiograms.c.id))
    people: dict[int, int] = {}
    examples = []
    for row in rows:
        values = row._asdict()
        values["audiogram"].pop("tested_on", None)
        examples.append(Example(person=people.setdefault(values.pop("id"), len(people)), **values))
    write_atomically(folder / EXAMPLES_FILE, Examples(examples=examples).model_dump_json().encode())
    return [row.id for row in rows]


def _write_noise(tx: Transaction, allowed: sa.ColumnElement[bool], folder: Path) -> list[int]:
    given = sa.select(clips.c.id).join_from(clips, wearers).where(clips.c.training, allowed)
    clip_ids = tx.values(given.order_by(clips.c.id.desc()).limit(MOST_CLIPS))
    (folder / NOISE_FOLDER).mkdir(mode=0o700, parents=True)
    for number, clip_id in enumerate(clip_ids):
        (folder / NOISE_FOLDER / f"{number:05}.wav").write_bytes(tx.get(clips, clip_id).wav)
    return clip_ids


def order(
    database: Database,
    settings: Settings,
    actor: str,
    kind: JobKind,
    steps: int | None,
    allowed: sa.ColumnElement[bool],
) -> int:
    """Queue a job on the data of the `allowed` wearers. Gathering it holds up no other change."""
    key = secrets.token_hex(16)
    folder = jobs_folder(settings.data_dir) / key
    gathering = folder.with_suffix(".new")
    try:
        with database.reading() as tx:
            noise = kind == "denoiser"
            sources = (
                _write_noise(tx, allowed, gathering)
                if noise
                else _write_examples(tx, kind, allowed, gathering)
            )
        with database.writing(actor) as tx:
            if tx.count(jobs, _is_open):
                raise ConflictError("a training job is under way; wait for it or cancel it")
            gathering.rename(folder)
            row = {"key": key, "kind": kind, "status": "queued", "author": actor, "changed_at": tx.now}
            row |= {
                "sources": sources,
                "examples": len(sources),
                "steps": steps or DEFAULT_STEPS.get(kind, 1),
            }
            [job_id] = tx.add(jobs, [row | {"base_model": getattr(models.active(tx), model_kind(kind))}])
            tx.audit("job.add", detail=f"job {job_id}: {kind} from {len(sources)} examples")
            supervise(tx, settings)
    finally:
        shutil.rmtree(gathering, ignore_errors=True)
    return job_id


def cancel(tx: Transaction, job_id: int, reason: str) -> None:
    ended = {"status": "cancelled", "message": reason, "changed_at": tx.now}
    if tx.run(jobs.update().where(jobs.c.id == job_id, _is_open).values(ended)):
        tx.audit("job.cancel", detail=f"job {job_id}")


def _lost_its_sources(tx: Transaction, job: Row) -> bool:
    table = clips if job.kind == "denoiser" else wearers
    if lost := not set(job.sources) <= set(tx.values(sa.select(table.c.id))):
        cancel(tx, job.id, "Some of its data was erased, withdrawn or past its time. Start it again.")
    return lost


def supervise(tx: Transaction, settings: Settings) -> None:
    """Repeat the open job's order, and delete the data of every other."""
    root, kept = jobs_folder(settings.data_dir), set()
    for job in tx.rows(jobs.select().where(_is_open)):
        if not (root / job.key).is_dir():
            cancel(tx, job.id, "Its data is no longer in the data folder. Start it again.")
        elif not _lost_its_sources(tx, job):
            kept.add(job.key)
            order = TrainingJob(key=job.key, kind=job.kind, base_model=job.base_model, steps=job.steps)
            tx.send(topics.TRAINING_JOBS, order)
    for folder in root.glob("*"):
        being_gathered = folder.suffix == ".new" and tx.now - folder.stat().st_mtime < 600
        if folder.name not in kept and not being_gathered:
            shutil.rmtree(folder, ignore_errors=True)


def take_report(database: Database, settings: Settings, report: JobReport) -> None:
    this = jobs.select().where(jobs.c.key == report.key, _is_open)
    with database.reading() as tx:
        if (job := tx.first(this)) is None:
            return
    status, message, kind = str(report.status), report.message, model_kind(job.kind)
    if status == "finished" and report.model is None:
        status, message = "rejected", "It did not both beat the current model and pass its checks."
    elif report.model:
        try:
            models.check(kind, settings.model_store.read(report.model))
            status, message = "offered", "It beat the current model and passed the safety checks."
        except InputError as error:
            status, message = "rejected", str(error)
    if (status, report.progress, message) == (job.status, job.progress, job.message):
        return
    with database.writing() as tx:
        if tx.first(this) and not _lost_its_sources(tx, job):
            model = report.model if status == "offered" else None
            values = {"status": status, "progress": report.progress, "message": message, "model": model}
            tx.update(jobs, job.id, scores=report.scores, changed_at=tx.now, **values)
            if model:
                models.offer(tx, kind, model, f"job {job.id}", report.scores)
