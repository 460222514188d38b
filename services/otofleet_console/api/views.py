"""The parts of a wearer's record as the API shows them."""

from datetime import date, datetime
from typing import Any

from pydantic import Field

from otofleet.audiology.audiogram import Audiogram, Side
from otofleet.audiology.findings import Finding, LossType
from otofleet.audiology.fitting import ProgramName
from otofleet.messages.device import Consent
from otofleet_console.clinic.fittings import Origin, Status
from otofleet_console.clinic.triage import Cause
from otofleet_console.fields import View


class Created(View):
    id: int


class Reason(View):
    cause: Cause
    detail: str
    raised_at: datetime


class WearerSummary(View):
    id: int
    name: str
    reference: str | None
    simulated: bool
    fitting_id: int | None


class ListedWearer(WearerSummary):
    device_label: str | None
    online: bool


class TriagedWearer(WearerSummary):
    reasons: list[Reason]


class AudiogramView(View):
    id: int
    day: date
    audiogram: Audiogram
    findings: list[Finding] | None = Field(description="None until the classifier has answered.")
    problem: str | None
    corrections: dict[Side, LossType] | None
    gap_confirmed: bool
    author: str


class FittingSummary(View):
    id: int
    wearer_id: int
    audiogram_id: int | None
    status: Status
    origin: Origin
    basis: dict[str, Any] = Field(description="The formula, clusters and cautions that it started from.")
    note: str
    author: str
    created_at: datetime
    approved_by: str | None
    approved_at: datetime | None
    confirmed_at: datetime | None
    undone_at: datetime | None


class FeedbackView(View):
    id: int
    rating: int | None
    wants_help: bool
    text: str
    moment: dict[str, Any] = Field(description="The fitting, program, volume and scene at the time.")
    clip_id: int | None
    created_at: datetime


class UsageDay(View):
    day: date
    worn_s: float
    limiter_s: float
    whistle_s: float
    dose_pa2h: float


class WornDevice(View):
    id: int
    label: str
    online: bool
    current: bool = Field(description="Whether it has dealt with the latest change.")
    seen_at: datetime | None
    running_fitting_id: int | None
    refusal: str | None
    fault: str | None
    undone: bool
    program: ProgramName | None
    automatic: bool
    volume_db: float
    consent: Consent
    asked_consent: Consent | None


class WearerRecord(WearerSummary):
    revision: int = Field(description="Send this back with a change, which fails if the record has moved on.")
    audiogram_id: int | None
    has_link: bool
    may_self_fit: bool
    device: WornDevice | None
    reasons: list[Reason]
    audiograms: list[AudiogramView]
    fittings: list[FittingSummary]
    feedback: list[FeedbackView]
    usage: list[UsageDay]
