"""Audiograms as the plain CSV and as a FHIR Bundle. Reading either gives the same audiograms back."""

import csv
import io
import re
import uuid
from collections import Counter
from collections.abc import Sequence
from typing import Any

from otofleet.audiogram_files import loinc
from otofleet.audiogram_files.cells import format_threshold
from otofleet.audiology.audiogram import Audiogram, Ear, Side, Threshold

_DETAILS = ("id", "ear", "tested_on", "age", "sex", "experienced", "tonal_language")
_ANSWERS = {True: "yes", False: "no", None: ""}
_POINT_CODES = {point: code for code, point in loinc.POINTS.items()}
_PANEL_CODES = {"air": "89015-2", "bone": "100652-7", "ucl": "uncomfortable"}
_UCUM = "http://unitsofmeasure.org"
_ABSENT = "http://terminology.hl7.org/CodeSystem/data-absent-reason"


def _curves(ear: Ear) -> dict[str, dict[int, Threshold]]:
    uncomfortable = {hz: Threshold(level_db_hl=level) for hz, level in ear.uncomfortable_db_hl.items()}
    return {"air": ear.air, "bone": ear.bone, "ucl": uncomfortable}


def to_csv(audiograms: Sequence[Audiogram]) -> str:
    """Tests that share an id and a date are numbered, as their rows would otherwise read as one test."""
    rows, points, seen = [], set(), Counter[object]()
    for number, audiogram in enumerate(audiograms, start=1):
        name = audiogram.id.strip() or str(number)
        seen[name, audiogram.tested_on] += 1
        if (count := seen[name, audiogram.tested_on]) > 1:
            name = f"{name} ({count})"
        for side, ear in audiogram.ears().items():
            row = {
                # The apostrophe keeps a spreadsheet from running an id as a formula.
                "id": re.sub(r"^(?='*[-=+@])", "'", name),
                "ear": side,
                "tested_on": audiogram.tested_on,
                "age": None if audiogram.age_years is None else f"{audiogram.age_years:g}",
                "sex": audiogram.sex,
                "experienced": _ANSWERS[audiogram.experienced],
                "tonal_language": _ANSWERS[audiogram.tonal_language],
            }
            for curve, thresholds in _curves(ear).items():
                points |= {(curve, hz) for hz in thresholds}
                row |= {f"{curve}_{hz}": format_threshold(point) for hz, point in thresholds.items()}
            rows.append(row)
    text = io.StringIO()
    names = [*_DETAILS, *(f"{curve}_{hz}" for curve, hz in sorted(points))]
    # An id with another separator is quoted, so that no spreadsheet splits it into a cell that is a formula.
    splittable = any(re.search(r"[;\t|]", str(row["id"])) for row in rows)
    writer = csv.DictWriter(text, names, quoting=csv.QUOTE_ALL if splittable else csv.QUOTE_MINIMAL)
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def to_fhir(audiograms: Sequence[Audiogram]) -> dict[str, Any]:
    """An R4 collection: a Patient for each audiogram, a panel for each curve, a component for each point."""
    entries = []
    for audiogram in audiograms:
        patient: dict[str, Any] = {"resourceType": "Patient", "gender": audiogram.sex or "unknown"}
        if audiogram.id:
            patient["identifier"] = [{"system": loinc.OWN_SYSTEM, "value": audiogram.id}]
        entries.append(patient_entry := {"fullUrl": uuid.uuid4().urn, "resource": patient})
        panels: dict[tuple[str, bool], list[dict[str, Any]]] = {}
        for side, ear in audiogram.ears().items():
            for curve, thresholds in _curves(ear).items():
                for hz, point in sorted(thresholds.items()):
                    panels.setdefault((curve, point.masked), []).append(_component(side, curve, hz, point))
        next(iter(panels.values()), []).extend(_details(audiogram))
        for (curve, masked), components in panels.items():
            observation = {
                "resourceType": "Observation",
                "status": "final",
                "code": _concept(_PANEL_CODES[curve]),
                "subject": {"reference": patient_entry["fullUrl"]},
                "method": {"text": "masked" if masked else "unmasked"},
                "component": components,
            }
            if audiogram.tested_on:
                observation["effectiveDateTime"] = audiogram.tested_on.isoformat()
            entries.append({"fullUrl": uuid.uuid4().urn, "resource": observation})
    return {"resourceType": "Bundle", "type": "collection"} | ({"entry": entries} if entries else {})


def _concept(code: str) -> dict[str, Any]:
    return {"coding": [{"system": loinc.SYSTEM if code[0].isdigit() else loinc.OWN_SYSTEM, "code": code}]}


def _quantity(value: float, unit: str) -> dict[str, Any]:
    return {"value": value, "unit": unit, "system": _UCUM, "code": unit}


def _component(side: Side, curve: str, hz: int, point: Threshold) -> dict[str, Any]:
    code = _concept((curve != "ucl" and _POINT_CODES.get((side, hz))) or f"{side}-{hz}")
    if point.level_db_hl is None:
        reason = {"coding": [{"system": _ABSENT, "code": "positive-infinity"}], "text": "No response"}
        return {"code": code, "dataAbsentReason": reason}
    beyond = {"comparator": ">"} if point.no_response else {}
    return {"code": code, "valueQuantity": _quantity(point.level_db_hl, "dB") | beyond}


def _details(audiogram: Audiogram) -> list[dict[str, Any]]:
    values = {code: getattr(audiogram, field) for code, field in loinc.DETAILS.items()}
    return [
        {"code": _concept(code)}
        | ({"valueBoolean": value} if isinstance(value, bool) else {"valueQuantity": _quantity(value, "a")})
        for code, value in values.items()
        if value is not None
    ]
