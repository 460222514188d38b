"""Rolling a denoiser out, halting it and rolling it back."""

from datetime import datetime
from typing import Annotated, Any, Literal

import sqlalchemy as sa
from fastapi import APIRouter, Query
from pydantic import Field

from otofleet.messages.device import Sha256
from otofleet_console.api.access import Operator
from otofleet_console.fields import Id, Page, Paging, View
from otofleet_console.fleet import exposures as exposed
from otofleet_console.fleet import rollouts as rules
from otofleet_console.store.database import Row, Transaction
from otofleet_console.store.schema import devices, exposures, rollouts

router = APIRouter(prefix="/rollouts", tags=["Rollouts"])

_ACTIONS = {"start": rules.start, "halt": rules.halt, "rollback": rules.roll_back}


class NewRollout(rules.Plan):
    model: Sha256


class RolloutView(View):
    id: int
    model: str
    previous_model: str | None
    plan: rules.StoredPlan
    status: rules.Status
    stage: int
    reason: str
    shadow: rules.Shadow
    author: str
    created_at: datetime
    changed_at: datetime
    reached: int
    running: int = Field(description="Reached devices that last reported this model.")
    failed: int


class ExposureView(View):
    device_id: int
    label: str | None = Field(description="Null for a device that has been deleted.")
    stage: int
    started_at: datetime
    ended_at: datetime | None
    failure: str | None


def _view(tx: Transaction, rollout: Row) -> RolloutView:
    counts = sa.select(
        sa.func.count().label("reached"),
        sa.func.count().filter(devices.c.running_model == rollout.model).label("running"),
        sa.func.count(exposures.c.failure).label("failed"),
    )
    [row] = tx.rows(counts.select_from(exposed.with_devices).where(exposures.c.rollout_id == rollout.id))
    return RolloutView(**rollout._asdict(), **row._asdict())


@router.get("")
def list_rollouts(caller: Operator, paging: Annotated[Paging, Query()]) -> Page[RolloutView]:
    with caller.reading() as tx:
        page = tx.page(rollouts.select().order_by(rollouts.c.id.desc()), paging)
        return Page(total=page["total"], items=[_view(tx, rollout) for rollout in page["items"]])


@router.post("", status_code=201)
def create_rollout(body: NewRollout, caller: Operator) -> RolloutView:
    """Begin with a shadow trial on live audio, which nobody hears."""
    plan = rules.StoredPlan(**body.model_dump(exclude={"model"}), with_simulated=caller.console.settings.demo)
    with caller.writing() as tx:
        return _view(tx, tx.get(rollouts, rules.create(tx, body.model, plan)))


@router.get("/{rollout_id}")
def show_rollout(rollout_id: Id, caller: Operator) -> RolloutView:
    with caller.reading() as tx:
        return _view(tx, tx.get(rollouts, rollout_id))


@router.get("/{rollout_id}/devices", response_model=Page[ExposureView])
def list_exposures(rollout_id: Id, caller: Operator, paging: Annotated[Paging, Query()]) -> Any:
    """Who was given the model and for how long, failures first."""
    query = sa.select(exposures, devices.c.label).select_from(exposed.with_devices)
    with caller.reading() as tx:
        query = query.where(exposures.c.rollout_id == tx.get(rollouts, rollout_id).id)
        return tx.page(query.order_by(exposures.c.failure.is_(None), exposures.c.device_id), paging)


@router.post("/{rollout_id}/{action}")
def steer_rollout(
    rollout_id: Id, action: Literal["start", "halt", "rollback"], caller: Operator
) -> RolloutView:
    """`start` begins or resumes the stages. `rollback` gives every device the model that it had before."""
    with caller.writing() as tx:
        _ACTIONS[action](tx, tx.get(rollouts, rollout_id))
        return _view(tx, tx.get(rollouts, rollout_id))
