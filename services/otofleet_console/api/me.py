"""What a wearer does on their phone. The secret in their link is the bearer token."""

from typing import Any, Literal

from fastapi import APIRouter
from pydantic import Field

from otofleet.audiology.fitting import ProgramName
from otofleet.audiology.self_fitting import MAX_COMPARISONS, SYMPTOMS
from otofleet.errors import InputError
from otofleet.messages.device import Consent, VolumeDb
from otofleet.values import Value
from otofleet_console.api.access import Wearer
from otofleet_console.api.views import WornDevice
from otofleet_console.api.wearers import worn_device
from otofleet_console.clinic import clips, self_fitting, triage
from otofleet_console.errors import ConflictError, ForbiddenError, TooManyAttemptsError
from otofleet_console.fields import Note, View
from otofleet_console.fleet import desired, models
from otofleet_console.fleet.identities import device_of
from otofleet_console.store.database import Row, Transaction
from otofleet_console.store.schema import devices, feedback, wearers

router = APIRouter(prefix="/me", tags=["Wearer's page"])

FEEDBACK_PER_DAY = 50
LOW_RATING = 2


class SelfFitting(View):
    questions: dict[str, str] = SYMPTOMS
    most_comparisons: int = MAX_COMPARISONS
    comparison: int | None = Field(description="The number of the pair to judge. Null until it has begun.")
    playing: Literal["a", "b"] | None


class OwnView(View):
    device: WornDevice | None
    self_fitting: SelfFitting | None = Field(description="Null unless the clinician has allowed it.")


class Wishes(Value):
    """A lower `consent` holds at once. A higher one must be confirmed on the device."""

    volume_db: VolumeDb | None = None
    program: ProgramName | Literal["auto"] | None = None
    consent: Consent | None = None
    undo: Literal[True] | None = None


class Feedback(Value):
    rating: int | None = Field(default=None, ge=1, le=5)
    wants_help: bool = False
    text: Note = ""
    with_clip: bool = False


class History(Value):
    age_years: float = Field(ge=0, le=125)
    symptoms: tuple[str, ...] = Field(description="The keys of the questions that were answered with yes.")


class Blockers(View):
    blockers: tuple[str, ...] = Field(
        description="Why a clinician must be seen instead. Empty if it has begun."
    )


class Pick(Value):
    comparison: int
    sound: Literal["a", "b"]


def _own_device(tx: Transaction, caller: Wearer) -> Row:
    if (device := device_of(tx, caller.row.id)) is None:
        raise ConflictError("you have no device yet; ask your clinic")
    return device


@router.get("", response_model=OwnView)
def show_own(caller: Wearer) -> Any:
    """The device's controls, with any wish that has not reached it yet."""
    with caller.reading_health("self.read", caller.row.id) as tx:
        row, state = worn_device(tx, caller.row.id), caller.row.self_fitting
    device = row and row._asdict()
    for wish in (device and device["requests"]) or ():
        device["volume_db"] = wish.get("volume_db", device["volume_db"])
        if program := wish.get("program"):
            device |= {"automatic": True} if program == "auto" else {"automatic": False, "program": program}
        if "consent" in wish:
            device["asked_consent"] = wish["consent"] if wish["consent"] > device["consent"] else None
    return {"device": device, "self_fitting": state and self_fitting.progress(caller.row)}


@router.post("/requests", status_code=204)
def make_request(body: Wishes, caller: Wearer) -> None:
    """An offline device gets the latest wish of each kind when it returns."""
    with caller.writing() as tx:
        device = _own_device(tx, caller)
        desired.ask(tx, device, **body.model_dump(exclude_none=True))
        if body.consent is not None and body.consent < device.consent:
            tx.update(devices, device.id, consent=int(body.consent))
            clips.keep_only_consented(tx, caller.row.id, body.consent)
        consent = "" if body.consent is None else f"consent {body.consent.name.lower()}"
        tx.audit("self.request", caller.row.id, consent)


@router.post("/feedback", status_code=204)
def give_feedback(body: Feedback, caller: Wearer) -> None:
    """A rating or a request for help, with the settings of the moment and, by consent, a clip of it."""
    wearer_id = caller.row.id
    if not (body.rating or body.wants_help):
        raise InputError("give a rating, or ask for help")
    with caller.writing() as tx:
        today = feedback.c.wearer_id == wearer_id, feedback.c.created_at > tx.now - 24 * 3600
        if tx.count(feedback, *today) >= FEEDBACK_PER_DAY:
            raise TooManyAttemptsError("that is enough messages for one day; please ring your clinic")
        moment = {}
        if device := device_of(tx, wearer_id):
            moment = {
                "fitting_id": device.running_fitting_id,
                "program": "automatic" if device.automatic and not device.consent else device.program,
                "volume_db": device.volume_db,
            }
            if device.consent >= Consent.STATISTICS:
                moment["scene"] = caller.console.sessions.scenes.get(device.id)
        if body.with_clip:
            if device is None or device.consent < Consent.CLIPS:
                raise ForbiddenError("you have not agreed to share clips")
            if device.session_id is None:
                raise ConflictError(
                    "your hearing aid is offline, so it cannot send a clip; send this without one"
                )
            desired.ask(tx, device, clip=True)
        row = body.model_dump(exclude={"with_clip"}) | {"wearer_id": wearer_id, "moment": moment}
        tx.add(feedback, [row | {"clip_until": tx.now + clips.AWAITED_S if body.with_clip else None}])
        if body.wants_help:
            triage.flag(tx, "help", {wearer_id: body.text[:200] or "Asked for help."})
        elif body.rating and body.rating <= LOW_RATING:
            triage.flag(tx, "low_rating", {wearer_id: f"Rated {body.rating} of 5. {body.text[:200]}".strip()})
        tx.audit("self.feedback", wearer_id)


@router.post("/self-fitting")
def begin_self_fitting(body: History, caller: Wearer) -> Blockers:
    """Answer the questions that come first. A warning sign ends it and tells the clinician."""
    if not set(body.symptoms) <= SYMPTOMS.keys():
        raise InputError(f"symptoms must be among {', '.join(SYMPTOMS)}")
    with caller.writing() as tx:
        _own_device(tx, caller)
        clusters = models.active(tx).clusters
        blockers = self_fitting.begin(
            tx, tx.get(wearers, caller.row.id), body.age_years, body.symptoms, clusters
        )
        tx.audit("self_fitting.begin", caller.row.id)
    return Blockers(blockers=blockers)


@router.post("/self-fitting/{action}", status_code=204)
def compare_presets(action: Literal["play", "prefer"], body: Pick, caller: Wearer) -> None:
    """`play` puts one of the pair on the device. `prefer` answers, and the last answer makes a proposal."""
    with caller.writing() as tx:
        step = self_fitting.play if action == "play" else self_fitting.prefer
        step(
            tx,
            tx.get(wearers, caller.row.id),
            body.comparison,
            body.sound,
            caller.console.settings.model_store,
        )
        tx.audit(f"self_fitting.{action}", caller.row.id)


@router.delete("/self-fitting/trial", status_code=204)
def stop_trial(caller: Wearer) -> None:
    """Go back from the preset that is being tried."""
    with caller.writing() as tx:
        self_fitting.end_trials(tx, wearers.c.id == caller.row.id)
        tx.audit("self_fitting.stop", caller.row.id)
