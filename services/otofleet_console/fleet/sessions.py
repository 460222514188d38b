"""Admitting connections and keeping devices' records, a batch at a time.

The database is the only truth, so a console that is killed and restarted carries on where it was.
"""

import hmac
import time
from collections.abc import Sequence

import sqlalchemy as sa
from prometheus_client import Gauge

from otofleet.dsp.scene import Scene
from otofleet.messages.device import CloseCode, Consent
from otofleet.messages.sessions import PRESENCE_INTERVAL_S, Direction, Session
from otofleet_console.clinic import clips, triage, usage
from otofleet_console.fleet import desired
from otofleet_console.fleet.alarms import clear_alarms, raise_alarms
from otofleet_console.fleet.reports import REPORTED_COLUMNS, DeviceRecord
from otofleet_console.store.database import Transaction
from otofleet_console.store.schema import devices, fittings, wearers

SILENT_AFTER_S = 3.5 * PRESENCE_INTERVAL_S

_ONLINE = Gauge("otofleet_devices_online", "Devices that have a session")
_RECORDS = (
    sa.select(
        *devices.c["id", "wearer_id", "simulation", "token_hash", "version", *REPORTED_COLUMNS],
        sa.case((wearers.c.trial_until.is_(None), wearers.c.fitting_id)).label("fitting_id"),
    )
    .select_from(desired.with_wearers)
    .where(devices.c.id.in_(sa.bindparam("ids", expanding=True)))
)


class Sessions:
    """Remembers only what is too fleeting to store: when each device was last heard, and its scene."""

    def __init__(self) -> None:
        self._started_s = time.monotonic()
        self._heard_s: dict[int, float] = {}
        self.scenes: dict[int, Scene] = {}

    def take(self, tx: Transaction, sessions: Sequence[Session]) -> None:
        result = tx.connection.execute(_RECORDS, {"ids": list({session.device_id for session in sessions})})
        names = list(result.keys())
        records = {row.id: DeviceRecord(dict(zip(names, row, strict=True)), tx.now) for row in result}
        closings, heard_s = [], time.monotonic()
        for session in sessions:
            record = records.get(session.device_id)
            if record and hmac.compare_digest(record.before["token_hash"] or "", session.token_hash):
                record.take(session)
                if record.after["session_id"] == str(session.id):
                    self._heard_s[session.device_id] = heard_s
            elif session.connected:
                closings.append(refusal(session.id))

        _store(tx, {key: record for key, record in records.items() if record.after != record.before})
        clone = "Two devices use this identity. Revoke it, then pair the real one again."
        raise_alarms(tx, "cloned", {key: clone for key, record in records.items() if record.cloned})
        desired.send_directions(tx, closings + [c for record in records.values() for c in record.closings])
        if waiting := [key for key, record in records.items() if record.needs_desired]:
            desired.tell(tx, devices.c.id.in_(waiting))

    def drop_silent(self, tx: Transaction) -> None:
        """Count as offline the devices whose gateway has stopped mentioning them."""
        online = tx.values(sa.select(devices.c.id).where(desired.is_online))
        since_s = time.monotonic() - SILENT_AFTER_S
        silent = [key for key in online if self._heard_s.get(key, self._started_s) < since_s]
        tx.update_each(devices, {key: {"session_id": None, "seen_at": tx.now} for key in silent})
        _ONLINE.set(len(online) - len(silent))
        self._heard_s = {key: at_s for key, at_s in self._heard_s.items() if at_s >= since_s}
        self.scenes = {key: scene for key, scene in self.scenes.copy().items() if key in self._heard_s}


def refusal(session_id: int) -> Direction:
    reason = "the device is unknown, or its token is wrong or revoked"
    return Direction(session_id=session_id, close=CloseCode.UNAUTHORISED, reason=reason)


def _store(tx: Transaction, changed: dict[int, DeviceRecord]) -> None:
    if not changed:
        return
    tx.update_each(devices, {key: record.changes for key, record in changed.items()})
    for cause in ("refusal", "fault"):
        news = {key: r.after[cause] for key, r in changed.items() if r.after[cause] != r.before[cause]}
        clear_alarms(tx, cause, list(news))
        raise_alarms(tx, cause, {key: reason for key, reason in news.items() if reason})

    worn = {r.after["wearer_id"]: r for r in changed.values() if r.after["wearer_id"]}
    usage.add(tx, {wearer_id: r.used for wearer_id, r in worn.items() if r.used})
    for wearer_id, record in worn.items():
        if record.after["consent"] != record.before["consent"] and record.after["simulation"] is None:
            tx.audit("device.consent", wearer_id, Consent(record.after["consent"]).name.lower())
        if record.after["consent"] < record.before["consent"]:
            clips.keep_only_consented(tx, wearer_id, record.after["consent"])

    fitted = {key: r.after for key, r in worn.items() if r.is_current and r.after["fitting_id"]}
    if running := [a["fitting_id"] for a in fitted.values() if a["running_fitting_id"] == a["fitting_id"]]:
        fresh = fittings.update().where(fittings.c.id.in_(running), fittings.c.confirmed_at.is_(None))
        triage.clear(
            tx, "not_applied", tx.values(fresh.values(confirmed_at=tx.now).returning(fittings.c.wearer_id))
        )
    if undone := [a["fitting_id"] for a in fitted.values() if a["undone"]]:
        fresh = fittings.update().where(fittings.c.id.in_(undone), fittings.c.undone_at.is_(None))
        wearer_ids = tx.values(fresh.values(undone_at=tx.now).returning(fittings.c.wearer_id))
        triage.flag(tx, "undone", dict.fromkeys(wearer_ids, "Went back to the fitting before this one."))
