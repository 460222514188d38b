"""The recommender's programs, on their way to devices. They need no approval, as `Fitting.tuned` bounds them."""

from collections.abc import Mapping
from itertools import islice
from typing import Any

import sqlalchemy as sa

from otofleet.audiology.fitting import Tuning
from otofleet.messages.clinical import Tunings
from otofleet.messages.device import Consent
from otofleet_console.fleet import desired
from otofleet_console.store.database import Database, Transaction
from otofleet_console.store.schema import devices

_COMPARED_AT_ONCE = 100
_SENT_AT_ONCE = 12


class WaitingTunings:
    """A whole fleet may be tuned in the same second. A few go at a time, so that no approval queues behind them."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._waiting: dict[int, Tuning] = {}

    def take(self, messages: list[Tunings]) -> None:
        for message in messages:
            self._waiting.update(message.tunings)

    def send_some(self) -> None:
        """Call from one thread. While the database is away, this raises and the tunings stay."""
        some = dict(islice(self._waiting.copy().items(), _COMPARED_AT_ONCE))
        if not some:
            return
        with self._database.reading() as tx:
            changed = list(_changes(tx, some))  # most are repeats
        if changed:
            with self._database.writing() as tx:
                changes = _changes(tx, {key: some[key] for key in changed[:_SENT_AT_ONCE]})
                tx.update_each(devices, changes)
                desired.change(tx, devices.c.id.in_(changes))
        for key in some.keys() - changed[_SENT_AT_ONCE:]:
            if self._waiting[key] is some[key]:
                del self._waiting[key]


def _changes(tx: Transaction, tunings: Mapping[int, Tuning]) -> dict[int, dict[str, Any]]:
    rows = tx.rows(
        sa.select(devices.c.id, devices.c.tuning).where(
            devices.c.id.in_(tunings), devices.c.wearer_id.is_not(None), devices.c.consent > Consent.NOTHING
        )
    )
    return {
        row.id: {"tuning": tuning}
        for row in rows
        if (tuning := tunings[row.id].model_dump(mode="json")) != row.tuning
    }
