"""Entering, importing and correcting audiograms."""

from collections.abc import Callable
from datetime import date
from typing import Annotated, Any, Literal

import sqlalchemy as sa
from fastapi import APIRouter, Query
from pydantic import Field, TypeAdapter, ValidationError

from otofleet.audiogram_files import MAX_FILE_BYTES, is_named_after_file, read_audiograms
from otofleet.audiogram_files.cells import parse_number, parse_threshold
from otofleet.audiology.audiogram import SIDES, Audiogram, Side
from otofleet.audiology.findings import LossType
from otofleet.audiology.prescription import formula_named
from otofleet.errors import InputError
from otofleet.messages.device import ShortText
from otofleet.values import Value, first_problem
from otofleet_console.api.access import Clinician
from otofleet_console.api.parameters import UPLOAD, Upload
from otofleet_console.clinic import assessments
from otofleet_console.clinic import wearers as records
from otofleet_console.errors import ConflictError
from otofleet_console.fields import Id, Line, Name, View
from otofleet_console.store.schema import audiograms, wearers

router = APIRouter(tags=["Audiograms"])

MAX_IMPORTED = 2000

FileName = Annotated[Line, Query(description="The file's name, for messages.")]


class TypedEar(Value):
    """Cells by frequency in Hz, as typed: `45`, `45M` (masked), `NR`, `105NR`, or empty for not tested."""

    air: dict[int, ShortText] = Field(default_factory=dict)
    bone: dict[int, ShortText] = Field(default_factory=dict)
    uncomfortable: dict[int, ShortText] = Field(default_factory=dict)


class TypedAudiogram(Value):
    left: TypedEar = TypedEar()
    right: TypedEar = TypedEar()
    tested_on: date | None = None
    age_years: float | None = None
    sex: Literal["female", "male"] | None = None
    experienced: bool | None = None
    tonal_language: bool | None = None


class ProposalRequest(Value):
    revision: Id
    formula: ShortText | None = None
    gap_confirmed: bool = Field(default=False, description="An unmasked air-bone gap is real, and gets gain.")


class Imported(View):
    audiogram_ids: list[int] = Field(description="Those that were new.")
    new_wearers: int = 0
    undated: int = Field(description="Tests with no date, which count as today's.")


def _parsed(typed: TypedAudiogram) -> Audiogram:
    def row(place: str, cells: dict[int, str], parse: Callable[[str], Any]) -> dict[int, Any]:
        values = {}
        for frequency_hz, text in cells.items():
            try:
                values[frequency_hz] = parse(text)
            except InputError as error:
                raise InputError(f"{place} at {frequency_hz} Hz: {error}") from error
        return {frequency_hz: value for frequency_hz, value in values.items() if value is not None}

    values = typed.model_dump()
    for side in SIDES:
        cells = values[side]
        ear = {name: row(f"{side} {name}", cells[name], parse_threshold) for name in ("air", "bone")}
        ear["uncomfortable_db_hl"] = row(
            f"{side} discomfort", cells["uncomfortable"], lambda text: parse_number(text, 0, 130, "dB HL")
        )
        values[side] = ear if any(ear.values()) else None
    if not (values["left"] or values["right"]):
        raise InputError("the audiogram has no thresholds")
    try:
        return Audiogram.model_validate(values)
    except ValidationError as error:
        raise InputError(first_problem(error)) from error


def _read(content: bytes, name: str) -> list[Audiogram]:
    found = read_audiograms(content, name)
    if len(found) > MAX_IMPORTED:
        raise InputError(f"{name}: it holds {len(found)} audiograms; import at most {MAX_IMPORTED} at a time")
    return found


def _undated(tests: list[Audiogram]) -> int:
    return sum(test.tested_on is None for test in tests)


def _add(caller: Clinician, wearer_id: int, tests: list[Audiogram]) -> Imported:
    with caller.writing() as tx:
        ids = assessments.add(tx, [(tx.get(wearers, wearer_id).id, test) for test in tests])
        tx.audit("audiogram.add", wearer_id, f"{len(ids)} new")
    return Imported(audiogram_ids=ids, undated=_undated(tests))


@router.post("/wearers/{wearer_id}/audiograms")
def add_audiogram(wearer_id: Id, body: TypedAudiogram, caller: Clinician) -> Imported:
    """Findings and a proposed fitting follow in the wearer's record."""
    return _add(caller, wearer_id, [_parsed(body)])


@router.post("/wearers/{wearer_id}/audiograms/import", openapi_extra=UPLOAD, max_body_size=MAX_FILE_BYTES)
def import_audiograms(
    wearer_id: Id, caller: Clinician, content: Upload, name: FileName = "upload"
) -> Imported:
    """One person's audiograms, from a file in any supported format."""
    tests = _read(content, name)
    if (people := len({test.id for test in tests})) > 1:
        raise InputError(
            f"{name}: it holds the audiograms of {people} people; import it from the list of wearers"
        )
    with caller.reading() as tx:
        others = wearers.c.reference == tests[0].id, wearers.c.id != wearer_id
        if other := tx.value(sa.select(wearers.c.id).where(*others)):
            raise InputError(f"{name}: its id is the record number of another wearer, no. {other}")
    return _add(caller, wearer_id, tests)


@router.post("/wearers/import", openapi_extra=UPLOAD, max_body_size=MAX_FILE_BYTES)
def import_wearers(caller: Clinician, content: Upload, name: FileName = "upload") -> Imported:
    """Many people's audiograms. Each id is a record number, and a wearer is added for one that is new."""
    tests = _read(content, name)
    if any(is_named_after_file(test, name) for test in tests):
        raise InputError(
            f"{name}: it does not say whose audiograms these are; add an id column, or import one person's "
            "on their page"
        )
    try:
        references = TypeAdapter(list[Name]).validate_python([test.id for test in tests])
    except ValidationError as error:
        raise InputError(f"{name}: every id must be one line of at most 120 characters") from error
    with caller.writing() as tx:
        known = dict(
            tx.rows(sa.select(wearers.c.reference, wearers.c.id).where(wearers.c.reference.in_(references)))
        )
        new = [reference for reference in dict.fromkeys(references) if reference not in known]
        known |= zip(new, records.add(tx, [(reference, reference) for reference in new]), strict=True)
        ids = assessments.add(tx, [(known[key], test) for key, test in zip(references, tests, strict=True)])
        for wearer_id in known.values():
            tx.audit("audiogram.import", wearer_id)
    return Imported(audiogram_ids=ids, new_wearers=len(new), undated=_undated(tests))


@router.post("/wearers/{wearer_id}/proposals", status_code=202)
def request_proposal(wearer_id: Id, body: ProposalRequest, caller: Clinician) -> None:
    """Ask for a new proposal from the newest audiogram, by another formula or with a confirmed gap."""
    with caller.writing() as tx:
        if (audiogram_id := records.as_seen(tx, wearer_id, body.revision).audiogram_id) is None:
            raise ConflictError("the wearer has no audiogram")
        assessments.propose_anew(
            tx, audiogram_id, formula_named(body.formula), gap_confirmed=body.gap_confirmed
        )
        records.revise(tx, [wearer_id])
        tx.audit("proposal.request", wearer_id)


@router.put("/audiograms/{audiogram_id}/corrections/{ear}", status_code=204)
def correct_finding(audiogram_id: Id, ear: Side, caller: Clinician, type: LossType | None = None) -> None:
    """Record the clinician's own type of loss, from which the classifier can learn. No type takes it back."""
    with caller.writing() as tx:
        row = tx.get(audiograms, audiogram_id)
        if ear not in row.audiogram:
            raise InputError(f"the {ear} ear was not tested")
        corrections = {side: kind for side, kind in ((row.corrections or {}) | {ear: type}).items() if kind}
        tx.update(audiograms, audiogram_id, corrections=corrections or None)
        tx.audit("audiogram.correct", row.wearer_id, f"audiogram {audiogram_id}")


@router.delete("/audiograms/{audiogram_id}", status_code=204)
def remove_audiogram(audiogram_id: Id, caller: Clinician) -> None:
    """Take back an audiogram that was entered by mistake, unless an approved fitting rests on it."""
    with caller.writing() as tx:
        row = tx.get(audiograms, audiogram_id)
        assessments.remove(tx, row)
        tx.audit("audiogram.remove", row.wearer_id, f"audiogram {audiogram_id}")
