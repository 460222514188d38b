"""What each device is meant to run, and how it is told."""

from collections.abc import Mapping, Sequence
from typing import Any

import sqlalchemy as sa

from otofleet.audiology.fitting import Fitting, Tuning
from otofleet.bus import topics
from otofleet.messages.device import Consent, Desired, Request
from otofleet.messages.sessions import Direction, Directions
from otofleet.service import in_groups
from otofleet_console.store.database import Row, Transaction
from otofleet_console.store.schema import devices, fittings, fleet, wearers

# A fitting with every number at full length is under 10 kB, so this many stay below MAX_RECORD_BYTES.
DIRECTIONS_PER_RECORD = 48
TRIAL_FITTING_ID = 0

with_wearers = devices.outerjoin(wearers, devices.c.wearer_id == wearers.c.id)
is_online = devices.c.session_id.is_not(None)
is_current = (devices.c.running_epoch == devices.c.epoch) & (devices.c.running_version == devices.c.version)
is_confirmed = is_current & devices.c.refusal.is_(None)

_WANTED = sa.select(
    *devices.c["session_id", "epoch", "version", "model", "requests", "tuning"],
    *wearers.c["fitting_id", "trial"],
    fittings.c.fitting,
    sa.select(fleet.c.bypass_denoiser).scalar_subquery().label("bypass_denoiser"),
).select_from(with_wearers.outerjoin(fittings, fittings.c.id == wearers.c.fitting_id))


def _desired(row: Row) -> Desired:
    fitting = Fitting.model_validate(row.trial or row.fitting) if row.trial or row.fitting else None
    return Desired(
        epoch=row.epoch,
        version=row.version,
        fitting_id=TRIAL_FITTING_ID if row.trial else row.fitting_id,
        fitting=fitting.tuned(Tuning.model_validate(row.tuning)) if fitting and row.tuning else fitting,
        model=row.model,
        bypass_denoiser=row.bypass_denoiser,
        requests=row.requests or (),
    )


def desired_of(tx: Transaction, device_id: int) -> Desired:
    return _desired(tx.first(_WANTED.where(devices.c.id == device_id)))


def send_directions(tx: Transaction, directions: Sequence[Direction]) -> None:
    for group in in_groups(directions, DIRECTIONS_PER_RECORD):
        tx.send(topics.DESIRED, Directions(directions=group))


def tell(tx: Transaction, which: sa.ColumnElement[bool]) -> None:
    """Send their whole wanted state to those of these devices that are online."""
    rows = tx.rows(_WANTED.where(which, is_online))
    send_directions(tx, [Direction(session_id=int(row.session_id), desired=_desired(row)) for row in rows])


def change(tx: Transaction, which: sa.ColumnElement[bool], **values: Any) -> None:
    """Make a new version of these devices' wanted state. `which` must not depend on `values`."""
    if tx.run(devices.update().where(which).values(version=devices.c.version + 1, **values)):
        tell(tx, which)


def ask(tx: Transaction, device: Row, **wishes: Any) -> None:
    """Pass on a wearer's wishes, which are fields of a `Request`. Each replaces a waiting one of its kind.

    A waiting lower consent is never replaced: from there, only the device's own button may raise it.
    """
    waiting = device.requests or []
    # Numbers come from the clock, so that they still rise after a restore.
    number = max([round(tx.now * 1000), *(request["number"] + 1 for request in waiting)])
    for kind, wish in wishes.items():
        waiting = [r for r in waiting if kind not in r or (kind == "consent" and r[kind] < wish)]
        waiting.append(Request(number=number, **{kind: wish}).model_dump(mode="json", exclude_unset=True))
        number += 1
    change(tx, devices.c.id == device.id, requests=waiting)


def consent_in_force(reported: int, requests: Sequence[Mapping[str, Any]] | None) -> Consent:
    """A withdrawal counts before the device has heard of it."""
    return Consent(min([reported, *(r["consent"] for r in requests or () if "consent" in r)]))
