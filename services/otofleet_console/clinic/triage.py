"""Who needs a clinician's attention, and why. Reasons are stored as they arise, so the list is quick."""

from collections.abc import Collection, Mapping
from typing import Literal, TypeAlias, get_args

import sqlalchemy as sa

from otofleet.messages.device import Consent
from otofleet_console.clinic.usage import DAY_S, today
from otofleet_console.fleet.desired import is_current
from otofleet_console.store.database import Transaction
from otofleet_console.store.schema import alerts, devices, fittings, usage_days, wearers

# Most pressing first.
Cause: TypeAlias = Literal[
    "referral",
    "self_fitting",
    "help",
    "device_fault",
    "whistling",
    "undone",
    "low_rating",
    "not_applied",
    "falling_wear",
    "review",
]
_RANKS = {cause: rank for rank, cause in enumerate(get_args(Cause))}

NOT_APPLIED_AFTER_S = DAY_S
WHISTLING_S_PER_WEEK = 60
REGULAR_HOURS_PER_DAY = 2
FALLEN_TO = 0.6


def flag(tx: Transaction, cause: Cause, details: Mapping[int, str], *, anew: bool = True) -> None:
    """Give these wearers a reason to be seen. With `anew`, one that was dismissed shows again."""
    if details:
        insert = tx.upsert(alerts).values(cause=cause, rank=_RANKS[cause], raised_at=tx.now)
        renewed = {name: insert.excluded[name] for name in ("detail", *(("dismissed", "raised_at") * anew))}
        rows = [{"wearer_id": wearer_id, "detail": detail} for wearer_id, detail in details.items()]
        tx.run_each(insert.on_conflict_do_update(index_elements=["wearer_id", "cause"], set_=renewed), rows)


def clear(tx: Transaction, cause: Cause, wearer_ids: Collection[int]) -> None:
    if wearer_ids:
        tx.run(alerts.delete().where(alerts.c.cause == cause, alerts.c.wearer_id.in_(wearer_ids)))


def find_conditions(tx: Transaction) -> dict[Cause, dict[int, str]]:
    """The reasons that no event announces. This only reads, so it holds up no change."""
    day = today(tx)

    def week(column: sa.Column[float], last_day: int) -> sa.ColumnElement[float]:
        return sa.func.sum(sa.case((usage_days.c.day.between(last_day - 6, last_day), column), else_=0.0))

    weeks = tx.rows(
        sa.select(
            usage_days.c.wearer_id,
            (week(usage_days.c.worn_s, day - 1) / (7 * 3600)).label("hours"),
            (week(usage_days.c.worn_s, day - 8) / (7 * 3600)).label("hours_before"),
            week(usage_days.c.whistle_s, day).label("whistle_s"),
        )
        .join(devices, devices.c.wearer_id == usage_days.c.wearer_id)
        .where(usage_days.c.day >= day - 14, devices.c.consent >= Consent.STATISTICS)
        .group_by(usage_days.c.wearer_id)
    )
    refused = devices.c.refusal.is_not(None) & is_current
    faults = sa.select(devices.c.wearer_id, devices.c.fault).where(
        devices.c.wearer_id > 0, devices.c.fault != ""
    )
    unapplied = tx.rows(
        sa.select(wearers.c.id, devices.c.id.label("device_id"), devices.c.refusal)
        .join_from(wearers, fittings, fittings.c.id == wearers.c.fitting_id)
        .outerjoin(devices, devices.c.wearer_id == wearers.c.id)
        .where(devices.c.running_fitting_id.is_distinct_from(fittings.c.id), fittings.c.undone_at.is_(None))
        .where((fittings.c.approved_at < tx.now - NOT_APPLIED_AFTER_S) | refused)
    )
    return {
        "device_fault": {row.wearer_id: f"The device reports: {row.fault}" for row in tx.rows(faults)},
        "whistling": {
            row.wearer_id: f"Whistled for {row.whistle_s / 60:.0f} min in the last week."
            for row in weeks
            if row.whistle_s >= WHISTLING_S_PER_WEEK
        },
        "falling_wear": {
            row.wearer_id: f"Worn {row.hours:.1f} h a day, down from {row.hours_before:.1f} h a week ago."
            for row in weeks
            if row.hours_before >= REGULAR_HOURS_PER_DAY and row.hours < FALLEN_TO * row.hours_before
        },
        "not_applied": {row.id: _why_not_applied(row.device_id, row.refusal) for row in unapplied},
    }


def _why_not_applied(device_id: int | None, refusal: str | None) -> str:
    if device_id is None:
        return "The fitting is approved, but the wearer has no device."
    return f"The device refused it: {refusal}" if refusal else "The device has not confirmed the fitting."


def keep_conditions(tx: Transaction, conditions: Mapping[Cause, Mapping[int, str]]) -> None:
    """A dismissed condition stays hidden until it has ended and come back."""
    living = set(tx.values(sa.select(wearers.c.id)))
    for cause, details in conditions.items():
        known = dict(tx.rows(sa.select(alerts.c.wearer_id, alerts.c.detail).where(alerts.c.cause == cause)))
        clear(tx, cause, known.keys() - details.keys())
        news = {key: detail for key, detail in details.items() if known.get(key) != detail and key in living}
        flag(tx, cause, news, anew=False)
