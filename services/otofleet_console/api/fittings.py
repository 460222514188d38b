"""Reviewing, hearing, adjusting and approving fittings."""

from typing import Annotated, Any

import sqlalchemy as sa
from fastapi import APIRouter, Query, Response
from pydantic import Field

from otofleet.audiogram_files.targets import read_targets
from otofleet.audiology.audiogram import Audiogram, Side
from otofleet.audiology.fitting import Fitting, ProgramName, Tuning
from otofleet.audiology.prescription import FORMULAS, prescribe
from otofleet.dsp.melphase import SAMPLE_RATE_HZ
from otofleet.errors import InputError
from otofleet.hearing_aid.offline import hear
from otofleet.hearing_aid.testbox import Report
from otofleet.values import Value
from otofleet_console.api.access import Caller, Clinician
from otofleet_console.api.audiograms import FileName
from otofleet_console.api.parameters import UPLOAD, Upload
from otofleet_console.api.views import Created, FittingSummary
from otofleet_console.clinic import adjustments, listening, measuring
from otofleet_console.clinic import fittings as records
from otofleet_console.clinic.wearers import as_seen
from otofleet_console.errors import ConflictError, NotFoundError
from otofleet_console.fields import Id, Note
from otofleet_console.fleet import models
from otofleet_console.fleet.identities import device_of
from otofleet_console.store.database import Row
from otofleet_console.store.schema import audiograms, clips, fittings, wearers

router = APIRouter(prefix="/fittings/{fitting_id}", tags=["Fittings"])


class FittingView(FittingSummary):
    fitting: Fitting
    target: Fitting | None = Field(description="What the formula prescribes for the audiogram.")


class Revision(Value):
    revision: Id = Field(description="The wearer's revision, as last read.")
    note: Note = ""
    adjustment: adjustments.Adjustment = adjustments.Adjustment()
    fitting: Fitting | None = Field(default=None, description="A whole fitting to adjust instead.")


class Listening(Value):
    ear: Side
    scene: listening.Place = "cafe"
    clip_id: Id | None = Field(default=None, description="One of the wearer's clips, instead of the scene.")
    program: ProgramName = "quiet"
    aided: bool = True


def _read(caller: Caller, fitting_id: int, action: str) -> Row:
    with caller.writing() as tx:
        row = tx.get(fittings, fitting_id)
        tx.audit(action, row.wearer_id, f"fitting {fitting_id}")
    return row


@router.get("", response_model=FittingView)
def show_fitting(fitting_id: Id, caller: Clinician) -> Any:
    row, target = _read(caller, fitting_id, "fitting.read"), None
    if row.audiogram_id and (formula := row.basis.get("formula")) in FORMULAS:
        with caller.reading() as tx:
            test = tx.get(audiograms, row.audiogram_id)
        target = prescribe(
            Audiogram.model_validate(test.audiogram), formula, gap_confirmed=test.gap_confirmed
        )
    return row._asdict() | {"target": target}


@router.get("/test-box")
def show_test_box(fitting_id: Id, caller: Clinician) -> Report:
    """The simulated test box, which the device runs too before it wears a fitting."""
    return measuring.report_of(caller.console.database, _read(caller, fitting_id, "fitting.test"))


@router.get("/differences/{before_id}")
def list_differences(fitting_id: Id, before_id: Id, caller: Clinician) -> list[adjustments.Difference]:
    """What changed from the fitting `before_id` to this one."""
    rows = (_read(caller, key, "fitting.read") for key in (before_id, fitting_id))
    return adjustments.differences(*(Fitting.model_validate(row.fitting) for row in rows))


@router.get("/sound", response_class=Response)
def listen(fitting_id: Id, query: Annotated[Listening, Query()], caller: Clinician) -> Response:
    """What the wearer's device would play, as a float WAV whose full scale is 120 dB SPL."""
    row = _read(caller, fitting_id, "clip.listen" if query.clip_id else "fitting.listen")
    with caller.reading() as tx:
        clip = query.clip_id and tx.get(clips, query.clip_id)
        if clip and (clip.wearer_id != row.wearer_id or clip.training):
            raise NotFoundError(f"there is no clip {query.clip_id}")
        device, bypassed = device_of(tx, row.wearer_id), models.active(tx).bypass_denoiser
    samples = listening.clip_samples(clip) if clip else listening.scene_samples(query.scene)
    if query.aided:
        fitting = Fitting.model_validate(row.fitting)
        samples = hear(
            samples,
            SAMPLE_RATE_HZ,
            fitting.tuned(Tuning.model_validate(device.tuning)) if device and device.tuning else fitting,
            ear=query.ear,
            program=query.program,
            full_scale_db_spl=listening.FULL_SCALE_DB_SPL,
            denoise=not bypassed,
            model=caller.console.settings.model_store.read(device.model) if device and device.model else None,
        )
    return Response(listening.as_wav(samples), media_type="audio/wav")


def _propose(caller: Caller, base: Row, revision: int, fitting: Fitting, note: str, **basis: Any) -> Created:
    if fitting.left is None and fitting.right is None:
        raise InputError("the fitting has no ear")
    origin: records.Origin = "restored" if fitting == Fitting.model_validate(base.fitting) else "clinician"
    draft = records.Draft(base.wearer_id, base.audiogram_id, origin, fitting, base.basis | basis, note)
    with caller.writing() as tx:
        as_seen(tx, base.wearer_id, revision)
        [new_id] = records.propose(tx, [draft])
        tx.audit("fitting.propose", base.wearer_id, f"fitting {new_id} from {base.id}")
    return Created(id=new_id)


@router.post("/revisions", status_code=201)
def revise_fitting(fitting_id: Id, body: Revision, caller: Clinician) -> Created:
    """Propose this fitting with an adjustment. With none, this restores it. Either way it needs approval."""
    with caller.reading() as tx:
        base = tx.get(fittings, fitting_id)
    fitting = adjustments.adjusted(body.fitting or Fitting.model_validate(base.fitting), body.adjustment)
    return _propose(caller, base, body.revision, fitting, body.note)


@router.post("/targets", status_code=201, openapi_extra=UPLOAD)
def import_targets(
    fitting_id: Id, revision: Id, caller: Clinician, content: Upload, name: FileName = "upload"
) -> Created:
    """Propose this fitting with insertion gains from a spreadsheet, such as NAL-NL2 or DSL targets."""
    with caller.reading() as tx:
        base = tx.get(fittings, fitting_id)
    fitting = read_targets(content, name, Fitting.model_validate(base.fitting))
    return _propose(caller, base, revision, fitting, "Gains from a file of targets.", formula="imported")


@router.post("/approval", status_code=204)
def approve_fitting(fitting_id: Id, caller: Clinician) -> None:
    """Send a proposal that passes the test box to the wearer's device. Repeating this changes nothing."""
    with caller.reading() as tx:
        row = tx.get(fittings, fitting_id)
    if row.status == "proposed" and (problem := measuring.report_of(caller.console.database, row).problem):
        raise ConflictError(f"the fitting fails the test box: {problem}")
    with caller.writing() as tx:
        if records.approve(tx, fittings.c.id == fitting_id):
            tx.audit("fitting.approve", row.wearer_id, f"fitting {fitting_id}")
        elif tx.value(sa.select(wearers.c.fitting_id).where(wearers.c.id == row.wearer_id)) != fitting_id:
            raise ConflictError("a newer fitting has taken this one's place; reload the record")
