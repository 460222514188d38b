"""What an operator must look at: one alarm for each device and cause."""

from collections.abc import Mapping
from typing import Literal, TypeAlias

from otofleet_console.store.database import Transaction
from otofleet_console.store.schema import alarms

Cause: TypeAlias = Literal["cloned", "refusal", "fault"]


def raise_alarms(tx: Transaction, cause: Cause, details: Mapping[int, str]) -> None:
    rows = [{"device_id": device_id, "detail": detail} for device_id, detail in details.items()]
    tx.run_each(tx.upsert(alarms).values(cause=cause, raised_at=tx.now).on_conflict_do_nothing(), rows)


def clear_alarms(tx: Transaction, cause: Cause, device_ids: list[int]) -> None:
    if device_ids:
        tx.run(alarms.delete().where(alarms.c.cause == cause, alarms.c.device_id.in_(device_ids)))
