"""How long each wearer's device was worn, limited and whistled, by UTC day."""

from collections.abc import Mapping
from datetime import date, timedelta

from otofleet_console.fleet.reports import DAILY_TOTALS
from otofleet_console.store.database import Transaction
from otofleet_console.store.schema import usage_days

DAY_S = 24 * 3600


def today(tx: Transaction) -> int:
    return int(tx.now // DAY_S)


def add(tx: Transaction, used: Mapping[int, Mapping[str, float]]) -> None:
    if used:
        insert = tx.upsert(usage_days).values(day=today(tx))
        sums = {name: usage_days.c[name] + insert.excluded[name] for name in DAILY_TOTALS}
        rows = [{"wearer_id": wearer_id, **totals} for wearer_id, totals in used.items()]
        tx.run_each(insert.on_conflict_do_update(index_elements=["wearer_id", "day"], set_=sums), rows)


def date_of(day: int) -> date:
    return date(1970, 1, 1) + timedelta(days=day)
