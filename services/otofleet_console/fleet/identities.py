"""A device's life: enrolled with a one-time code, paired for a token, given to a wearer, revoked."""

import re
import secrets
from collections.abc import Mapping, Sequence
from typing import Any

import sqlalchemy as sa

from otofleet.messages.device import Consent, hash_token
from otofleet_console.accounts import new_secret
from otofleet_console.errors import ConflictError, UnauthorisedError
from otofleet_console.fields import folded
from otofleet_console.fleet import desired
from otofleet_console.fleet.sessions import refusal
from otofleet_console.store.database import Row, Transaction
from otofleet_console.store.schema import alarms, devices, fleet, wearers

CODE_LIFE_S = 14 * 24 * 3600

_CODE_ALPHABET = "0123456789ABCDEFGHJKMNPQRSTVWXYZ"
_LOOK_ALIKES = str.maketrans("OIL", "011")


def new_code() -> str:
    """80 random bits in Crockford's base 32."""
    return "-".join("".join(secrets.choice(_CODE_ALPHABET) for _ in range(4)) for _ in range(4))


def _hash_code(code: str) -> str:
    return hash_token(re.sub(r"[\W_]", "", code).upper().translate(_LOOK_ALIKES))


def code_columns(tx: Transaction, code: str) -> dict[str, Any]:
    return {"code_hash": _hash_code(code), "code_expires_at": tx.now + CODE_LIFE_S}


def enrol(tx: Transaction, rows: Sequence[Mapping[str, Any]]) -> list[int]:
    """Add devices, each with a `label` and a `group`. They start on the fleet's denoiser."""
    model = tx.value(sa.select(fleet.c.denoiser))
    return tx.add(
        devices, [{**r, "search_text": folded(r["label"], r["group"]), "model": model} for r in rows]
    )


def pair(tx: Transaction, code: str) -> tuple[int, str]:
    """Trade a code for the device's id and token."""
    device = tx.first(
        devices.select().where(devices.c.code_hash == _hash_code(code), devices.c.code_expires_at > tx.now)
    )
    if device is None:
        raise UnauthorisedError("the pairing code is wrong, used or expired; ask an operator for a new one")
    token = new_secret()
    revoke(tx, devices.c.id == device.id)
    tx.update(devices, device.id, token_hash=hash_token(token))
    tx.audit("device.pair", detail=f"device {device.id}")
    return device.id, token


def revoke(tx: Transaction, which: sa.ColumnElement[bool]) -> None:
    """End these devices' tokens, codes and sessions. They go on making sound with their fittings."""
    rows = tx.rows(sa.select(*devices.c["token_hash", "code_hash", "session_id"]).where(which))
    tx.revoke(digest for row in rows for digest in (row.token_hash, row.code_hash))
    desired.send_directions(tx, [refusal(int(row.session_id)) for row in rows if row.session_id])
    cloned = alarms.c.device_id.in_(sa.select(devices.c.id).where(which)) & (alarms.c.cause == "cloned")
    tx.run(alarms.delete().where(cloned))
    tx.run(devices.update().where(which, desired.is_online).values(seen_at=tx.now))
    cleared = ("token_hash", "code_hash", "code_expires_at", "session_id", "past_boots")
    tx.run(devices.update().where(which).values(dict.fromkeys(cleared)))


def device_of(tx: Transaction, wearer_id: int) -> Row | None:
    return tx.first(devices.select().where(devices.c.wearer_id == wearer_id))


def release(tx: Transaction, wearer_id: int) -> None:
    """Take a wearer's device from them. Their fitting and their consent leave it."""
    if device := device_of(tx, wearer_id):
        # No restore may send this wearer's gains to a device that somebody else now wears.
        tx.revoke([device.assignment])
        personal = dict.fromkeys(("wearer_id", "assignment", "tuning", "requests", "program"))
        tx.update(devices, device.id, consent=0, volume_db=0, **personal)
        desired.ask(tx, tx.get(devices, device.id), consent=Consent.NOTHING)


def assign(tx: Transaction, wearer_id: int, device_id: int) -> None:
    wearer, device = tx.get(wearers, wearer_id), tx.get(devices, device_id)
    if device.wearer_id == wearer_id:
        return
    if device.wearer_id is not None:
        raise ConflictError(f"device {device_id} belongs to another wearer; release it there first")
    if wearer.simulated or device.simulation is not None:
        raise ConflictError("simulated wearers and devices stay with each other")
    if device.running_fitting_id is not None:
        # Otherwise the new wearer's undo would lead back to another person's gains.
        raise ConflictError(f"device {device_id} still holds a fitting; let it connect once, which clears it")
    release(tx, wearer_id)
    desired.change(tx, devices.c.id == device_id, wearer_id=wearer_id, assignment=secrets.token_hex(32))
