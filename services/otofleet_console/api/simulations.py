"""Fleets of simulated devices and wearers for load tests. These routes reach no real record."""

from typing import Annotated, Any

import sqlalchemy as sa
from fastapi import APIRouter, Path, Request

from otofleet.messages.device import Pairing, hash_token
from otofleet.messages.simulation import Approvals, Approved, Enrolment, SimulatedDetail, SimulatedDevice
from otofleet_console.accounts import new_secret
from otofleet_console.api.access import Operator
from otofleet_console.api.device import gateway_url
from otofleet_console.clinic import assessments
from otofleet_console.clinic import fittings as fitting_records
from otofleet_console.clinic import wearers as wearer_records
from otofleet_console.errors import NotFoundError
from otofleet_console.fields import Id
from otofleet_console.fleet import desired, identities
from otofleet_console.store.database import Row, Transaction
from otofleet_console.store.schema import audiograms, devices, fittings, wearers

router = APIRouter(prefix="/simulations/{run}", tags=["Simulations"])

Run = Annotated[str, Path(pattern="^[A-Za-z0-9._-]{1,64}$", description="Any label for one simulated fleet.")]

_APPROVED_AT_ONCE = 250
_latest = fittings.alias("latest")
_LATEST = sa.select(sa.func.max(_latest.c.id)).where(_latest.c.wearer_id == wearers.c.id).scalar_subquery()
_STATES = sa.select(
    devices.c.id.label("device_id"),
    *devices.c["wearer_id", "running_fitting_id", "running_version", "program"],
    *audiograms.c["findings", "problem"],
    fittings.c.basis,
    sa.case((fitting_records.is_proposed, fittings.c.id)).label("proposal_id"),
    wearers.c.fitting_id.label("wanted_fitting_id"),
    devices.c.version.label("wanted_version"),
    desired.is_online.label("online"),
    desired.is_confirmed.label("confirmed"),
    devices.c.tuning.is_not(None).label("tuned"),
).select_from(
    desired.with_wearers.join(audiograms, audiograms.c.id == wearers.c.audiogram_id).outerjoin(
        fittings, fittings.c.id == _LATEST
    )
)


_OF_RUN = _STATES.where(devices.c.simulation == sa.bindparam("run")).order_by(devices.c.id)
_OF_DEVICE = _OF_RUN.where(devices.c.id == sa.bindparam("device"))


def _rows(tx: Transaction, run: str, device_id: int | None) -> list[Row]:
    return list(
        tx.connection.execute(_OF_DEVICE if device_id else _OF_RUN, {"run": run, "device": device_id})
    )


def _state(row: Row) -> SimulatedDevice:
    values: dict[str, Any] = row._asdict()
    basis = values.pop("basis") or {}
    return SimulatedDevice(**values, **{name: basis.get(name) for name in ("formula", "left", "right")})


@router.post("/devices", max_body_size=8_000_000)
def enrol_simulated(run: Run, body: Enrolment, request: Request, caller: Operator) -> list[Pairing]:
    """Add a paired device and a wearer for each audiogram. The audiograms' ids become the wearers' names."""
    tokens = [new_secret() for _ in body.audiograms]
    with caller.writing() as tx:
        first = tx.count(devices, devices.c.simulation == run) + 1
        labels = [f"{run}-{number}" for number in range(first, first + len(tokens))]
        names = [test.id if test.id.isprintable() else "" for test in body.audiograms]
        people = [
            (f"Simulated {name[:100] or label}", None) for name, label in zip(names, labels, strict=True)
        ]
        wearer_ids = wearer_records.add(tx, people, simulated=True)
        assessments.add(tx, list(zip(wearer_ids, body.audiograms, strict=True)), body.formula)
        rows = [
            {
                "label": label,
                "group": run,
                "simulation": run,
                "wearer_id": key,
                "token_hash": hash_token(token),
            }
            for label, key, token in zip(labels, wearer_ids, tokens, strict=True)
        ]
        device_ids = identities.enrol(tx, rows)
        tx.audit("simulation.enrol", detail=f"{len(rows)} devices in {run}")
    url = gateway_url(caller.console.settings, request)
    return [
        Pairing(device_id=key, token=t, gateway_url=url) for key, t in zip(device_ids, tokens, strict=True)
    ]


@router.get("")
def list_simulated(run: Run, caller: Operator, device_id: Id | None = None) -> list[SimulatedDevice]:
    """Each device's findings, cluster, and wanted against running versions. Or just one device's."""
    with caller.reading() as tx:
        return [_state(row) for row in _rows(tx, run, device_id)]


@router.get("/devices/{device_id}")
def show_simulated(run: Run, device_id: Id, caller: Operator) -> SimulatedDetail:
    with caller.reading() as tx:
        row = next(iter(_rows(tx, run, device_id)), None)
        if row is None:
            raise NotFoundError(f"there is no device {device_id} in {run}")
        audiogram = tx.get(audiograms, tx.get(wearers, row.wearer_id).audiogram_id).audiogram
        fitting = desired.desired_of(tx, device_id).fitting
    return SimulatedDetail(device=_state(row), audiogram=audiogram, fitting=fitting)


@router.post("/approvals")
def approve_simulated(run: Run, body: Approvals, caller: Operator) -> Approved:
    """Approve the waiting proposals, without the test box that a real wearer's fitting goes through."""
    chosen = [devices.c.simulation == run]
    if body.device_ids is not None:
        # Compared as an expression, so that the planner starts from the few ids and not from the whole run.
        chosen = [devices.c.simulation + "" == run, devices.c.id.in_(body.device_ids)]
    waiting = sa.select(fittings.c.id).join(devices, devices.c.wearer_id == fittings.c.wearer_id)
    waiting = waiting.where(*chosen, fitting_records.is_proposed).limit(_APPROVED_AT_ONCE)
    wanted = sa.select(devices.c.id, wearers.c.fitting_id).select_from(desired.with_wearers)
    while True:
        with caller.writing() as tx:
            if count := fitting_records.approve(tx, fittings.c.id.in_(tx.values(waiting))):
                tx.audit("simulation.approve", detail=f"{count} fittings in {run}")
            if count < _APPROVED_AT_ONCE:
                return Approved(fitting_ids=dict(tx.rows(wanted.where(*chosen, wearers.c.fitting_id > 0))))


@router.delete("", status_code=204)
def remove_simulated(run: Run, caller: Operator) -> None:
    """Close the run's sessions, and delete its devices and wearers."""
    in_run = devices.c.simulation == run
    with caller.writing() as tx:
        identities.revoke(tx, in_run)
        owners = sa.select(devices.c.wearer_id).where(in_run)
        tx.run(wearers.delete().where(wearers.c.simulated, wearers.c.id.in_(owners)))
        tx.audit("simulation.remove", detail=f"{tx.run(devices.delete().where(in_run))} devices in {run}")
