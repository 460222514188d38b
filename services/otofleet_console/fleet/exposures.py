"""The devices that a rollout has reached, and how each is doing on the new model."""

from collections.abc import Sequence

import sqlalchemy as sa

from otofleet_console.fleet import desired
from otofleet_console.fleet.reports import LIFETIME_TOTALS
from otofleet_console.store.database import Row, Transaction
from otofleet_console.store.schema import devices, exposures

with_devices = exposures.outerjoin(devices, devices.c.id == exposures.c.device_id)


def ongoing(rollout: Row) -> sa.ColumnElement[bool]:
    return sa.and_(exposures.c.rollout_id == rollout.id, exposures.c.ended_at.is_(None))


def is_well(rollout: Row) -> sa.ColumnElement[bool]:
    return sa.and_(desired.is_online, devices.c.running_model == rollout.model)


def expose(tx: Transaction, rollout: Row, stage: int, device_ids: Sequence[int]) -> None:
    chosen = devices.c.id.in_(device_ids)
    columns = {
        "rollout_id": sa.literal(rollout.id),
        "device_id": devices.c.id,
        "stage": sa.literal(stage),
        "previous_model": devices.c.model,
        "started_at": sa.literal(tx.now),
        "was_undone": devices.c.model_undone,
        **{name: devices.c[name] for name in LIFETIME_TOTALS},
    }
    tx.run(exposures.insert().from_select(list(columns), sa.select(*columns.values()).where(chosen)))
    desired.change(tx, chosen, model=rollout.model)


def withdraw(tx: Transaction, rollout: Row, *only: sa.ColumnElement[bool]) -> None:
    """Give exposed devices the model that each had before."""
    these = ongoing(rollout), *only
    before = sa.select(exposures.c.previous_model).where(*these, exposures.c.device_id == devices.c.id)
    device_ids = sa.select(exposures.c.device_id).where(*these)
    desired.change(tx, devices.c.id.in_(device_ids), model=before.scalar_subquery())
    tx.run(exposures.update().where(*these).values(ended_at=tx.now))


def _worse(total: str, *, least_s: float, extra_share: float) -> sa.ColumnElement[bool]:
    """Whether this took over twice the share of wear time that it took before, and `extra_share` more."""
    gained_s, worn_s = (devices.c[name] - exposures.c[name] for name in (total, "worn_s"))
    share_before = exposures.c[total] / (exposures.c.worn_s + 1)
    return sa.and_(gained_s >= least_s, gained_s > worn_s * (2 * share_before + extra_share))


def withdraw_from_failed(tx: Transaction, rollout: Row, quiet_after_s: float) -> None:
    long_ago = tx.now - quiet_after_s
    failure = sa.case(
        (devices.c.token_hash.is_(None), "was revoked or deleted"),
        (devices.c.model_refused == rollout.model, "refused the model or reverted"),
        (devices.c.model_undone & ~exposures.c.was_undone, "had it undone by the wearer"),
        (devices.c.fault.is_not(None), "reported a fault"),
        (_worse("whistle_s", least_s=5, extra_share=0.002), "whistled more"),
        (_worse("limiter_s", least_s=10, extra_share=0.05), "limited its output more"),
        (~desired.is_online & (devices.c.seen_at < long_ago), "went quiet"),
        (
            devices.c.running_model.is_distinct_from(rollout.model) & (exposures.c.started_at < long_ago),
            "did not take up the model",
        ),
    )
    query = sa.select(exposures.c.device_id, failure).select_from(with_devices)
    if failed := dict(tx.rows(query.where(ongoing(rollout), failure.is_not(None)))):
        one = exposures.update().where(ongoing(rollout), exposures.c.device_id == sa.bindparam("device"))
        tx.run_each(one, [{"device": device_id, "failure": why} for device_id, why in failed.items()])
        withdraw(tx, rollout, exposures.c.failure.is_not(None))
