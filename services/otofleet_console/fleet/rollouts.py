"""A denoiser's way to the fleet: a shadow trial, an operator's go-ahead, then stages that halt on harm."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Annotated, Literal, TypeAlias

import sqlalchemy as sa
from pydantic import Field, field_validator

from otofleet.messages.models import ShadowReport
from otofleet.values import Value
from otofleet_console.errors import ConflictError
from otofleet_console.fields import Line
from otofleet_console.fleet import desired, models
from otofleet_console.fleet import exposures as exposed
from otofleet_console.store.database import Row, Transaction
from otofleet_console.store.schema import devices, exposures, rollouts

Status: TypeAlias = Literal["shadow", "ready", "rolling", "halted", "complete", "rolled_back", "rejected"]

MAX_LEVEL_CHANGE_DB = 3.0
MAX_CPU_SHARE = 0.25

_UNDER_WAY = ("shadow", "ready", "rolling", "halted")


class Plan(Value):
    group: Line | None = Field(default=None, description="Only this group. None is the whole fleet.")
    stages_percent: tuple[Annotated[float, Field(gt=0)], ...] = Field(default=(5, 25, 100), max_length=10)
    shadow_audio_s: float = Field(default=600, ge=1, description="Live audio that the shadow trial needs.")
    soak_s: float = Field(default=4 * 3600, ge=1, description="How long each stage is watched.")
    quiet_after_s: float = Field(default=900, ge=1, description="Offline for this long counts as failed.")
    max_failed_percent: float = Field(default=10, ge=0, le=50)

    @field_validator("stages_percent")
    @classmethod
    def _rise_to_everyone(cls, stages: tuple[float, ...]) -> tuple[float, ...]:
        if stages[-1:] != (100,) or any(a >= b for a, b in pairwise(stages)):
            raise ValueError("stages must rise and end at 100")
        return stages


class StoredPlan(Plan):
    """Simulated devices say nothing about real ones, so they take part only in the demo or by group."""

    with_simulated: bool

    def scope(self) -> sa.ColumnElement[bool]:
        if self.group is not None:
            return devices.c.group == self.group
        return sa.true() if self.with_simulated else devices.c.simulation.is_(None)


class Shadow(Value):
    """The totals of a shadow trial. The level is a mean over its audio."""

    audio_seconds: float = 0
    cpu_seconds: float = 0
    level_change_db: float = 0


def _move(tx: Transaction, rollout: Row, status: Status, reason: str = "", **values: object) -> None:
    tx.update(rollouts, rollout.id, status=status, reason=reason, changed_at=tx.now, **values)
    tx.audit(f"rollout.{status}", detail=f"rollout {rollout.id}. {reason}".strip())
    models.announce(tx)


def create(tx: Transaction, model: str, plan: StoredPlan) -> int:
    models.check_offered(tx, "denoiser", model)
    if other := tx.value(sa.select(rollouts.c.id).where(rollouts.c.status.in_(_UNDER_WAY))):
        raise ConflictError(f"rollout {other} is under way; finish it or roll it back first")
    row = {"model": model, "previous_model": models.active(tx).denoiser, "plan": plan, "shadow": Shadow()}
    [rollout_id] = tx.add(rollouts, [row | {"status": "shadow", "author": tx.actor, "changed_at": tx.now}])
    _move(tx, tx.get(rollouts, rollout_id), "shadow")
    return rollout_id


def take_shadow_reports(tx: Transaction, reports: Sequence[ShadowReport]) -> None:
    for report in reports:
        trial = rollouts.select().where(rollouts.c.status == "shadow", rollouts.c.model == report.model)
        if (rollout := tx.first(trial)) is None:
            continue
        before = Shadow.model_validate(rollout.shadow)
        audio_s = before.audio_seconds + report.audio_seconds
        weight = report.audio_seconds / audio_s if audio_s else 0
        shadow = Shadow(
            audio_seconds=audio_s,
            cpu_seconds=before.cpu_seconds + report.cpu_seconds,
            level_change_db=(1 - weight) * before.level_change_db + weight * report.level_change_db,
        )
        tx.update(rollouts, rollout.id, shadow=shadow)
        enough = audio_s >= rollout.plan["shadow_audio_s"]
        if problem := _shadow_problem(report, shadow if enough else Shadow()):
            _move(tx, rollout, "rejected", f"In the shadow trial {problem}.")
        elif enough:
            _move(tx, rollout, "ready")


def _shadow_problem(report: ShadowReport, totals: Shadow) -> str | None:
    if report.problem:
        return f"it could not run: {report.problem}"
    if report.invalid_chunks:
        return f"it gave {report.invalid_chunks} invalid chunks"
    if abs(totals.level_change_db) > MAX_LEVEL_CHANGE_DB:
        return f"it changed the level by {totals.level_change_db:+.1f} dB"
    if totals.cpu_seconds > MAX_CPU_SHARE * totals.audio_seconds:
        return f"it needed {totals.cpu_seconds / totals.audio_seconds:.0%} of a core for one stream"
    return None


def start(tx: Transaction, rollout: Row) -> None:
    """Begin the first stage, or watch a halted one afresh without the devices that failed."""
    if rollout.status not in {"ready", "halted"}:
        raise ConflictError("only a rollout that has passed its shadow trial, or is halted, can be started")
    _begin_stage(tx, rollout, max(rollout.stage, 1))


def halt(tx: Transaction, rollout: Row) -> None:
    if rollout.status != "rolling":
        raise ConflictError("only a rollout that is in its stages can be halted")
    _move(tx, rollout, "halted", f"Halted by {tx.actor}.")


def roll_back(tx: Transaction, rollout: Row) -> None:
    standing = rollouts.c.status.in_([*_UNDER_WAY, "complete"])
    if tx.value(sa.select(sa.func.max(rollouts.c.id)).where(standing)) != rollout.id:
        raise ConflictError("only the latest rollout that still stands can be rolled back")
    exposed.withdraw(tx, rollout)
    if rollout.status == "complete" and rollout.plan["group"] is None:
        models.activate(tx, "denoiser", rollout.previous_model)
        newer = devices.c.model == rollout.model, devices.c.created_at >= rollout.changed_at
        enrolled_since = tx.values(sa.select(devices.c.id).where(*newer))
        desired.change(tx, devices.c.id.in_(enrolled_since), model=rollout.previous_model)
    _move(tx, rollout, "rolled_back", rollout.reason)


def _unreached(rollout: Row, plan: StoredPlan) -> sa.Select[Row]:
    reached = sa.select(exposures.c.device_id).where(exposures.c.rollout_id == rollout.id)
    return sa.select(devices.c.id).where(plan.scope(), devices.c.id.not_in(reached))


def _begin_stage(tx: Transaction, rollout: Row, stage: int) -> None:
    """Only a device that is online and well can show how the model does."""
    plan, paired = StoredPlan.model_validate(rollout.plan), devices.c.token_hash.is_not(None)
    size = math.ceil(tx.count(devices, plan.scope(), paired) * plan.stages_percent[stage - 1] / 100)
    already = tx.count(exposures, exposed.ongoing(rollout))
    able = _unreached(rollout, plan).where(desired.is_online, devices.c.fault.is_(None))
    chosen = tx.values(able.order_by(sa.func.random()).limit(max(0, size - already)))
    stalled = size > already and stage < len(plan.stages_percent)
    if not chosen and (stalled or not already):
        _move(tx, rollout, "halted", f"No device is online for stage {stage}.", stage=stage)
    else:
        exposed.expose(tx, rollout, stage, chosen)
        _move(tx, rollout, "rolling", f"Stage {stage} of {len(plan.stages_percent)}.", stage=stage)


def advance(tx: Transaction) -> None:
    """Judge the rollout that is under way. A device that fails goes back at once, even after a halt."""
    if (rollout := tx.first(rollouts.select().where(rollouts.c.status.in_(["rolling", "halted"])))) is None:
        return
    plan = StoredPlan.model_validate(rollout.plan)
    exposed.withdraw_from_failed(tx, rollout, plan.quiet_after_s)
    if rollout.status == "halted":
        return
    in_stage = exposures.c.rollout_id == rollout.id, exposures.c.ended_at >= rollout.changed_at
    causes = sa.select(exposures.c.failure, sa.func.count()).where(*in_stage).group_by(exposures.c.failure)
    failures = dict(tx.rows(causes.order_by(exposures.c.failure)))
    failed = sum(failures.values())
    watched = failed + tx.count(exposures, exposed.ongoing(rollout))
    allowed = watched * plan.max_failed_percent / 100
    if failed > allowed:
        reasons = ", ".join(f"{count} {cause}" for cause, count in failures.items())
        _move(tx, rollout, "halted", f"{failed} of {watched} devices failed: {reasons}.")
    elif tx.now - rollout.changed_at >= plan.soak_s:
        well = tx.count(exposed.with_devices, exposed.ongoing(rollout), exposed.is_well(rollout))
        if watched - well <= allowed:
            _pass_stage(tx, rollout, plan)


def _pass_stage(tx: Transaction, rollout: Row, plan: StoredPlan) -> None:
    if rollout.stage < len(plan.stages_percent):
        _begin_stage(tx, rollout, rollout.stage + 1)
        return
    exposed.expose(tx, rollout, rollout.stage, tx.values(_unreached(rollout, plan)))
    if plan.group is None:
        models.activate(tx, "denoiser", rollout.model)
    _move(tx, rollout, "complete")
