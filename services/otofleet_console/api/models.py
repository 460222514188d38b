"""Models on offer, and the training jobs that make them."""

from datetime import datetime
from typing import Annotated, Any, Literal

import sqlalchemy as sa
from fastapi import APIRouter, Query
from pydantic import Field

from otofleet.messages.device import MAX_MODEL_BYTES, Sha256
from otofleet.messages.training import JobKind, ModelKind, Scores
from otofleet.values import Value
from otofleet_console.api.access import Admin, Operator
from otofleet_console.api.parameters import UPLOAD, Upload
from otofleet_console.fields import Id, Page, Paging, View
from otofleet_console.fleet import jobs as training
from otofleet_console.fleet import models as registry
from otofleet_console.store.schema import jobs, models

router = APIRouter(tags=["Models and training"])


class ModelView(View):
    sha256: str
    kind: ModelKind
    source: str
    scores: Scores | None
    created_at: datetime


class Activation(Value):
    sha256: Sha256 | None = Field(description="Null is the model that shipped.")


class NewJob(Value):
    kind: JobKind
    steps: int | None = Field(default=None, ge=1, le=1_000_000, description="For the two networks.")


class JobView(View):
    id: int
    kind: JobKind
    status: Literal["queued", "running", "offered", "rejected", "failed", "cancelled"]
    progress: float
    message: str
    examples: int
    base_model: str | None
    model: str | None
    scores: Scores | None
    author: str
    created_at: datetime


@router.get("/models", response_model=list[ModelView])
def list_models(caller: Operator) -> Any:
    with caller.reading() as tx:
        return tx.rows(models.select().order_by(models.c.created_at.desc()))


@router.post(
    "/models/{kind}",
    status_code=201,
    response_model=ModelView,
    openapi_extra=UPLOAD,
    max_body_size=MAX_MODEL_BYTES,
)
def upload_model(kind: ModelKind, caller: Admin, content: Upload) -> Any:
    """Offer a file from `otofleet train`, if it passes the safety checks."""
    registry.check(kind, content)
    with caller.writing() as tx:
        sha256 = caller.console.settings.model_store.add(content)
        registry.offer(tx, kind, sha256, "upload")
        return tx.first(models.select().where(models.c.sha256 == sha256))


@router.put("/models/{kind}/active", status_code=204)
def activate_model(kind: Literal["classifier", "clusters"], body: Activation, caller: Operator) -> None:
    """Have the services use this model from now on. A denoiser goes through a rollout instead."""
    with caller.writing() as tx:
        if body.sha256:
            registry.check_offered(tx, kind, body.sha256)
        registry.activate(tx, kind, body.sha256)
        tx.audit("model.activate", detail=f"{kind} {(body.sha256 or 'as shipped')[:12]}")


@router.get("/jobs", response_model=Page[JobView])
def list_jobs(caller: Operator, paging: Annotated[Paging, Query()]) -> Any:
    with caller.reading() as tx:
        return tx.page(sa.select(*jobs.c[*JobView.model_fields]).order_by(jobs.c.id.desc()), paging)


@router.post("/jobs", status_code=201, response_model=JobView)
def create_job(body: NewJob, caller: Admin) -> Any:
    """Retrain a model on the fleet's data. One job runs at a time."""
    console = caller.console
    job_id = training.order(
        console.database, console.settings, caller.name, body.kind, body.steps, console.clinical
    )
    return show_job(job_id, caller)


@router.get("/jobs/{job_id}", response_model=JobView)
def show_job(job_id: Id, caller: Operator) -> Any:
    with caller.reading() as tx:
        return tx.get(jobs, job_id)


@router.delete("/jobs/{job_id}", status_code=204)
def cancel_job(job_id: Id, caller: Admin) -> None:
    with caller.writing() as tx:
        training.cancel(tx, tx.get(jobs, job_id).id, f"Cancelled by {caller.name}.")
        training.supervise(tx, caller.console.settings)
