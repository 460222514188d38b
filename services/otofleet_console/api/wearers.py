"""Wearers, for their clinicians."""

from collections import defaultdict
from typing import Annotated, Any

import sqlalchemy as sa
from fastapi import APIRouter, Query, Request, Response

from otofleet.messages.device import hash_token
from otofleet.values import Value
from otofleet_console.accounts import new_secret
from otofleet_console.api.access import Clinician
from otofleet_console.api.views import Created, FittingSummary, ListedWearer, TriagedWearer, WearerRecord
from otofleet_console.clinic import self_fitting, triage, usage
from otofleet_console.clinic import wearers as records
from otofleet_console.clinic.export import export_wearer
from otofleet_console.fields import Id, Line, Name, Page, Paging, Search, View
from otofleet_console.fleet import desired, identities
from otofleet_console.store.database import Transaction
from otofleet_console.store.schema import (
    alerts,
    audiograms,
    clips,
    devices,
    feedback,
    fittings,
    usage_days,
    wearers,
)

router = APIRouter(tags=["Wearers"])

_SUMMARY = wearers.c["id", "name", "reference", "simulated", "fitting_id"]
_REASONS = alerts.select().where(~alerts.c.dismissed).order_by(alerts.c.rank)


class Naming(Value):
    name: Name
    reference: Line | None = None


class Renaming(Naming):
    revision: Id


class Assignment(Value):
    device_id: Id | None


class Permission(Value):
    allowed: bool


class Link(View):
    url: str


@router.get("/triage", response_model=Page[TriagedWearer])
def list_triage(caller: Clinician, paging: Annotated[Paging, Query()]) -> Any:
    """Wearers who need attention: the most pressing reason first, then whoever has waited longest."""
    with caller.reading_health("triage.read") as tx:
        open_alerts = (
            sa.select(alerts.c.wearer_id).join(wearers).where(~alerts.c.dismissed, caller.console.clinical)
        )
        order = sa.func.min(alerts.c.rank), sa.func.min(alerts.c.raised_at), alerts.c.wearer_id
        page = tx.page(open_alerts.group_by(alerts.c.wearer_id).order_by(*order), paging)
        ids = [row.wearer_id for row in page["items"]]
        people = {row.id: row._asdict() for row in tx.rows(sa.select(*_SUMMARY).where(wearers.c.id.in_(ids)))}
        reasons = defaultdict(list)
        for reason in tx.rows(_REASONS.where(alerts.c.wearer_id.in_(ids))):
            reasons[reason.wearer_id].append(reason)
    return page | {"items": [people[key] | {"reasons": reasons[key]} for key in ids if key in people]}


@router.delete("/wearers/{wearer_id}/reasons/{cause}", status_code=204)
def dismiss_reason(wearer_id: Id, cause: triage.Cause, caller: Clinician) -> None:
    """Mark a reason as dealt with."""
    with caller.writing() as tx:
        own = alerts.c.wearer_id == tx.get(wearers, wearer_id).id, alerts.c.cause == cause
        tx.run(alerts.update().where(*own).values(dismissed=True))
        tx.audit("triage.dismiss", wearer_id)


@router.get("/wearers", response_model=Page[ListedWearer])
def list_wearers(caller: Clinician, search: Annotated[Search, Query()]) -> Any:
    """Search names and record numbers."""
    query = sa.select(*_SUMMARY, devices.c.label.label("device_label"), desired.is_online.label("online"))
    query = query.outerjoin_from(wearers, devices).where(
        caller.console.clinical, *search.in_(wearers.c.search_text)
    )
    with caller.reading_health("wearer.list") as tx:
        return tx.page(query.order_by(wearers.c.search_text, wearers.c.id), search)


@router.post("/wearers", status_code=201)
def add_wearer(body: Naming, caller: Clinician) -> Created:
    with caller.writing() as tx:
        [wearer_id] = records.add(tx, [(body.name, body.reference)])
        tx.audit("wearer.add", wearer_id)
    return Created(id=wearer_id)


def worn_device(tx: Transaction, wearer_id: int) -> Any:
    states = desired.is_online.label("online"), desired.is_current.label("current")
    return tx.first(sa.select(devices, *states).where(devices.c.wearer_id == wearer_id))


@router.get("/wearers/{wearer_id}", response_model=WearerRecord)
def show_wearer(wearer_id: Id, caller: Clinician) -> Any:
    """The record, newest entries first, with the last 28 days of use."""
    with caller.reading_health("wearer.read", wearer_id) as tx:
        wearer = tx.get(wearers, wearer_id)

        def own(table: sa.Table, *columns: Any, first: sa.Column[Any] | None = None) -> list[Any]:
            query = sa.select(*columns or [table]).where(table.c.wearer_id == wearer_id)
            return tx.rows(query.order_by((table.c.id if first is None else first).desc(), table.c.id.desc()))

        clip_id = sa.select(clips.c.id).where(
            clips.c.wearer_id == wearer_id, clips.c.feedback_id == feedback.c.id
        )
        recent = usage_days.c.wearer_id == wearer_id, usage_days.c.day > usage.today(tx) - 28
        days = tx.rows(usage_days.select().where(*recent).order_by(usage_days.c.day))
        return wearer._asdict() | {
            "has_link": wearer.link_hash is not None,
            "may_self_fit": wearer.self_fitting is not None,
            "device": worn_device(tx, wearer_id),
            "reasons": tx.rows(_REASONS.where(alerts.c.wearer_id == wearer_id)),
            "audiograms": own(audiograms, first=audiograms.c.day),
            "fittings": own(fittings, *fittings.c[*FittingSummary.model_fields]),
            "feedback": own(feedback, feedback, clip_id.scalar_subquery().label("clip_id")),
            "usage": [row._asdict() | {"day": usage.date_of(row.day)} for row in days],
        }


@router.put("/wearers/{wearer_id}", status_code=204)
def rename_wearer(wearer_id: Id, body: Renaming, caller: Clinician) -> None:
    with caller.writing() as tx:
        records.rename(tx, records.as_seen(tx, wearer_id, body.revision), body.name, body.reference)
        tx.audit("wearer.rename", wearer_id)


@router.delete("/wearers/{wearer_id}", status_code=204)
def erase_wearer(wearer_id: Id, caller: Clinician) -> None:
    """Erase a wearer for good, and take their fitting off their device."""
    with caller.writing() as tx:
        records.erase(tx, tx.get(wearers, wearer_id))


@router.get("/wearers/{wearer_id}/export", response_class=Response)
def download_wearer(wearer_id: Id, caller: Clinician) -> Response:
    """A ZIP file of the whole record, with the audiograms as CSV and FHIR, and any clips."""
    with caller.reading_health("wearer.export", wearer_id) as tx:
        content = export_wearer(tx, wearer_id)
    disposition = {"Content-Disposition": f'attachment; filename="wearer-{wearer_id}.zip"'}
    return Response(content, headers=disposition, media_type="application/zip")


@router.put("/wearers/{wearer_id}/device", status_code=204)
def assign_device(wearer_id: Id, body: Assignment, caller: Clinician) -> None:
    """Give the wearer a device in place of any that they have. Null takes theirs back."""
    with caller.writing() as tx:
        if body.device_id is None:
            identities.release(tx, tx.get(wearers, wearer_id).id)
        else:
            identities.assign(tx, wearer_id, body.device_id)
        tx.audit("wearer.device", wearer_id, f"device {body.device_id}" if body.device_id else "none")


def _set_link(tx: Transaction, wearer_id: int, link_hash: str | None) -> None:
    tx.revoke([tx.get(wearers, wearer_id).link_hash])
    tx.update(wearers, wearer_id, link_hash=link_hash)
    tx.audit("link.add" if link_hash else "link.revoke", wearer_id)


@router.post("/wearers/{wearer_id}/link")
def issue_link(wearer_id: Id, request: Request, caller: Clinician) -> Link:
    """Make the wearer's private link, which ends any earlier one. It is shown only once."""
    token = new_secret()
    with caller.writing() as tx:
        _set_link(tx, wearer_id, hash_token(token))
    # A browser sends no fragment, so the secret reaches no proxy's log.
    return Link(url=f"{request.base_url}me/#{token}")


@router.delete("/wearers/{wearer_id}/link", status_code=204)
def revoke_link(wearer_id: Id, caller: Clinician) -> None:
    with caller.writing() as tx:
        _set_link(tx, wearer_id, None)


@router.put("/wearers/{wearer_id}/self-fitting", status_code=204)
def allow_self_fitting(wearer_id: Id, body: Permission, caller: Clinician) -> None:
    """Let the wearer try the presets on their device. The one that they choose still needs approval."""
    with caller.writing() as tx:
        self_fitting.permit(tx, tx.get(wearers, wearer_id).id, allowed=body.allowed)
        tx.audit("self_fitting.allow" if body.allowed else "self_fitting.end", wearer_id)
