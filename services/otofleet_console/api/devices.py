"""The fleet, for its operators. Nothing here names a wearer or shows their hearing."""

from datetime import datetime
from typing import Annotated, Any, Literal

import sqlalchemy as sa
from fastapi import APIRouter, Query
from pydantic import Field

from otofleet.messages.models import ActiveModels
from otofleet.values import Value
from otofleet_console.api.access import Operator, Staff
from otofleet_console.errors import ConflictError, NotFoundError
from otofleet_console.fields import Id, Line, Name, Page, Paging, Search, View, folded
from otofleet_console.fleet import desired, identities, models
from otofleet_console.fleet.alarms import Cause, clear_alarms
from otofleet_console.store.schema import alarms, devices, wearers

router = APIRouter(tags=["Fleet"])

State = Literal["online", "offline", "behind", "unpaired", "revoked", "unassigned"]

_paired = devices.c.token_hash.is_not(None)
_as_wanted = desired.is_confirmed & devices.c.running_model.is_not_distinct_from(devices.c.model)
_STATES: dict[State, sa.ColumnElement[bool]] = {
    "online": desired.is_online,
    "offline": _paired & ~desired.is_online,
    "behind": _paired & ~_as_wanted,
    "unpaired": ~_paired & devices.c.code_hash.is_not(None),
    "revoked": ~_paired & devices.c.code_hash.is_(None),
    "unassigned": devices.c.wearer_id.is_(None),
}
_DEVICES = sa.select(
    *devices.c["id", "label", "group", "simulation", "seen_at", "agent_version", "refusal", "fault"],
    *devices.c["running_version", "running_fitting_id", "running_model"],
    devices.c.version.label("wanted_version"),
    devices.c.model.label("wanted_model"),
    wearers.c.fitting_id.label("wanted_fitting_id"),
    sa.case(*((_STATES[s], s) for s in _STATES if s not in {"behind", "unassigned"})).label("state"),
    _as_wanted.label("as_wanted"),
    devices.c.wearer_id.is_not(None).label("assigned"),
    devices.c.full_scale_db_spl.is_not(None).label("calibrated"),
).select_from(desired.with_wearers)


class DeviceView(View):
    id: int
    label: str
    group: str
    simulation: str | None
    state: State
    seen_at: datetime | None = Field(description="When it last connected or left.")
    assigned: bool
    calibrated: bool
    agent_version: str
    as_wanted: bool
    wanted_version: int
    running_version: int
    wanted_fitting_id: int | None
    running_fitting_id: int | None
    wanted_model: str | None = Field(description="Null is the denoiser that shipped.")
    running_model: str | None
    refusal: str | None
    fault: str | None


class DeviceSearch(Search):
    group: Line | None = None
    state: State | None = None


class Enrolling(Value):
    labels: tuple[Name, ...] = Field(min_length=1, max_length=1000)
    group: Line = ""


class Enrolled(View):
    id: int
    label: str
    code: str = Field(description="For `otofleet agent pair`. It works once, for 14 days, and is not kept.")


class Selection(Value):
    device_ids: tuple[Id, ...] = Field(min_length=1, max_length=10_000)


class Grouping(Selection):
    group: Line


class Relabelling(Value):
    label: Name


class Bypass(Value):
    bypassed: bool


class FleetView(View):
    devices: int
    states: dict[State, int]
    groups: dict[str, int]
    alarms: int
    models: ActiveModels


class AlarmView(View):
    device_id: int
    label: str
    agent_version: str
    cause: Cause
    detail: str
    raised_at: datetime
    acknowledged_by: str | None


@router.get("/fleet")
def show_fleet(caller: Operator) -> FleetView:
    with caller.reading() as tx:
        [counts] = tx.rows(
            sa.select(*(sa.func.count().filter(test).label(s) for s, test in _STATES.items())).select_from(
                devices
            )
        )
        groups = dict(tx.rows(sa.select(devices.c.group, sa.func.count()).group_by(devices.c.group)))
        return FleetView(
            devices=sum(groups.values()),
            states=counts._asdict(),
            groups=groups,
            alarms=tx.count(alarms),
            models=models.active(tx),
        )


@router.put("/fleet/bypass", status_code=204)
def bypass_denoiser(body: Bypass, caller: Operator) -> None:
    """Switch the denoiser off, or on again, in every device and service. Wearers still hear."""
    with caller.writing() as tx:
        models.bypass_denoiser(tx, bypassed=body.bypassed)
        tx.audit("fleet.bypass", detail="on" if body.bypassed else "off")


@router.get("/devices", response_model=Page[DeviceView])
def list_devices(caller: Staff, search: Annotated[DeviceSearch, Query()]) -> Any:
    """Search labels and groups. `behind` is a paired device that does not run what is wanted."""
    query = _DEVICES.where(*search.in_(devices.c.search_text)).order_by(devices.c.id)
    if search.group is not None:
        query = query.where(devices.c.group == search.group)
    with caller.reading() as tx:
        return tx.page(query.where(_STATES[search.state]) if search.state else query, search)


@router.post("/devices", status_code=201)
def enrol_devices(body: Enrolling, caller: Operator) -> list[Enrolled]:
    codes = [identities.new_code() for _ in body.labels]
    with caller.writing() as tx:
        rows = [
            {"label": label, "group": body.group} | identities.code_columns(tx, code)
            for label, code in zip(body.labels, codes, strict=True)
        ]
        ids = identities.enrol(tx, rows)
        tx.audit("device.enrol", detail=f"devices {ids[0]} to {ids[-1]}")
    return [
        Enrolled(id=key, label=label, code=code)
        for key, label, code in zip(ids, body.labels, codes, strict=True)
    ]


@router.get("/devices/{device_id}", response_model=DeviceView)
def show_device(device_id: Id, caller: Staff) -> Any:
    with caller.reading() as tx:
        return tx.first(_DEVICES.where(devices.c.id == tx.get(devices, device_id).id))


@router.put("/devices/{device_id}", status_code=204)
def relabel_device(device_id: Id, body: Relabelling, caller: Operator) -> None:
    with caller.writing() as tx:
        group = tx.get(devices, device_id).group
        tx.update(devices, device_id, label=body.label, search_text=folded(body.label, group))
        tx.audit("device.relabel", detail=f"device {device_id}")


def _listed(selection: Selection) -> str:
    return f"devices {', '.join(map(str, selection.device_ids))}"


@router.post("/devices/grouping", status_code=204)
def group_devices(body: Grouping, caller: Operator) -> None:
    with caller.writing() as tx:
        rows = tx.rows(sa.select(devices.c.id, devices.c.label).where(devices.c.id.in_(body.device_ids)))
        changes = {
            row.id: {"group": body.group, "search_text": folded(row.label, body.group)} for row in rows
        }
        tx.update_each(devices, changes)
        tx.audit("device.group", detail=_listed(body))


@router.post("/devices/revocation", status_code=204)
def revoke_devices(body: Selection, caller: Operator) -> None:
    """End their tokens and sessions. They go on making sound, and a new code pairs them again."""
    with caller.writing() as tx:
        chosen = devices.c.id.in_(body.device_ids)
        if unknown := set(body.device_ids) - set(tx.values(sa.select(devices.c.id).where(chosen))):
            raise NotFoundError(f"there is no device {min(unknown)}; none was revoked")
        identities.revoke(tx, chosen)
        tx.audit("device.revoke", detail=_listed(body))


@router.post("/devices/{device_id}/code")
def issue_code(device_id: Id, caller: Operator) -> Enrolled:
    """A new pairing code. Whoever uses it becomes this device, and the present token then ends."""
    code = identities.new_code()
    with caller.writing() as tx:
        device = tx.get(devices, device_id)
        if device.wearer_id is not None and caller.row.role != "admin":
            # The code would hand over the wearer's fitting, from which their hearing can be read.
            raise ConflictError(
                "the device has a wearer: a clinician must release it, or an admin make the code"
            )
        tx.revoke([device.code_hash])
        tx.update(devices, device_id, **identities.code_columns(tx, code))
        tx.audit("device.code", detail=f"device {device_id}")
    return Enrolled(id=device_id, label=device.label, code=code)


@router.delete("/devices/{device_id}", status_code=204)
def delete_device(device_id: Id, caller: Operator) -> None:
    with caller.writing() as tx:
        if tx.get(devices, device_id).wearer_id is not None:
            raise ConflictError("the device has a wearer: revoke it, and ask a clinician to release it")
        identities.revoke(tx, devices.c.id == device_id)
        tx.run(devices.delete().where(devices.c.id == device_id))
        tx.audit("device.delete", detail=f"device {device_id}")


@router.get("/alarms", response_model=Page[AlarmView])
def list_alarms(caller: Operator, paging: Annotated[Paging, Query()]) -> Any:
    """One alarm for each device and cause. Those that nobody has acknowledged come first."""
    query = sa.select(alarms, devices.c.label, devices.c.agent_version).join_from(alarms, devices)
    order = alarms.c.acknowledged_by.is_not(None), alarms.c.raised_at.desc(), alarms.c.device_id
    with caller.reading() as tx:
        return tx.page(query.order_by(*order), paging)


@router.post("/alarms/{device_id}/{cause}/acknowledgement", status_code=204)
def acknowledge_alarm(device_id: Id, cause: Cause, caller: Operator) -> None:
    with caller.writing() as tx:
        this = alarms.c.device_id == device_id, alarms.c.cause == cause
        tx.run(alarms.update().where(*this).values(acknowledged_by=caller.name))
        tx.audit("alarm.acknowledge", detail=f"{cause} on device {device_id}")


@router.delete("/alarms/{device_id}/{cause}", status_code=204)
def clear_alarm(device_id: Id, cause: Cause, caller: Operator) -> None:
    with caller.writing() as tx:
        clear_alarms(tx, cause, [device_id])
        tx.audit("alarm.clear", detail=f"{cause} on device {device_id}")
