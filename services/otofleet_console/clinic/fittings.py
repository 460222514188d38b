"""Proposing and approving fittings.

A stored fitting never changes. An adjustment is a new proposal that supersedes the waiting one, so approving
by id approves exactly what the clinician saw.
"""

from collections.abc import Collection, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

import sqlalchemy as sa

from otofleet.audiology.fitting import Fitting
from otofleet_console.clinic import triage
from otofleet_console.clinic.wearers import revise
from otofleet_console.fleet import desired
from otofleet_console.store.database import Row, Transaction
from otofleet_console.store.schema import devices, fittings, wearers

Status: TypeAlias = Literal["proposed", "approved", "superseded"]
Origin: TypeAlias = Literal["recommender", "clinician", "restored", "wearer"]

NO_TRIAL = dict.fromkeys(("trial", "trial_until"))

is_proposed = fittings.c.status == "proposed"


class Draft(NamedTuple):
    """`basis` is the `Recommendation` that the fitting descends from, less its fitting."""

    wearer_id: int
    audiogram_id: int | None
    origin: Origin
    fitting: Fitting
    basis: dict[str, Any]
    note: str = ""


def proposal_of(tx: Transaction, wearer_id: int) -> Row | None:
    return tx.first(fittings.select().where(fittings.c.wearer_id == wearer_id, is_proposed))


def withdraw_proposals(tx: Transaction, wearer_ids: Collection[int]) -> None:
    if wearer_ids:
        waiting = fittings.update().where(fittings.c.wearer_id.in_(wearer_ids), is_proposed)
        tx.run(waiting.values(status="superseded"))
        revise(tx, wearer_ids)
        triage.clear(tx, "review", wearer_ids)


def propose(tx: Transaction, drafts: Sequence[Draft]) -> list[int]:
    wearer_ids = [draft.wearer_id for draft in drafts]
    withdraw_proposals(tx, wearer_ids)
    triage.flag(tx, "review", dict.fromkeys(wearer_ids, "A proposed fitting waits for approval."))
    return tx.add(
        fittings, [draft._asdict() | {"status": "proposed", "author": tx.actor} for draft in drafts]
    )


def approve(tx: Transaction, which: sa.ColumnElement[bool]) -> int:
    """Approve those of these fittings that are waiting, send them to their devices, and count them."""
    waiting = fittings.update().where(which, is_proposed).returning(fittings.c.id, fittings.c.wearer_id)
    rows = tx.rows(waiting.values(status="approved", approved_by=tx.actor, approved_at=tx.now))
    if rows:
        wearer_ids = [row.wearer_id for row in rows]
        tx.update_each(wearers, {row.wearer_id: {"fitting_id": row.id} | NO_TRIAL for row in rows})
        revise(tx, wearer_ids)
        for cause in ("review", "undone", "not_applied"):
            triage.clear(tx, cause, wearer_ids)
        desired.change(tx, devices.c.wearer_id.in_(wearer_ids))
    return len(rows)


def approved_from(tx: Transaction, audiogram_id: int) -> bool:
    return tx.count(fittings, fittings.c.audiogram_id == audiogram_id, fittings.c.status == "approved") > 0
