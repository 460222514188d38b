"""FHIR Observations and Bundles: one Observation for each point, or the points as components of a panel."""

import re
from collections.abc import Iterator
from functools import cache
from typing import Any, TypeAlias

from otofleet.audiogram_files import loinc
from otofleet.audiogram_files.cells import parse_date, parse_sex, parse_side, quoted
from otofleet.audiogram_files.draft import Curve, Draft, located, measured
from otofleet.audiogram_files.headers import words_of
from otofleet.audiology.audiogram import Side, Threshold
from otofleet.errors import InputError

Resource: TypeAlias = dict[str, Any]

_DECIBELS = {"db", "dbhl", "db{hl}", "db[hl]", "db(hl)", "decibel", "decibels"}
_METHOD_WORDS = {"air", "bone", "masked", "not", "aided"}
_VOID = ("entered-in-error", "cancelled")


def read_fhir(documents: list[Resource]) -> list[Draft]:
    try:
        return _Reader([found for document in documents for found in _resources(document, "")]).drafts()
    except (AttributeError, KeyError, TypeError):
        raise InputError("it is not valid FHIR: an element is missing or has the wrong form") from None


def _resources(resource: Resource, url: str) -> Iterator[tuple[str, Resource]]:
    if resource.get("resourceType") == "Bundle":
        for entry in resource.get("entry", ()):
            yield from _resources(entry.get("resource", {}), entry.get("fullUrl", ""))
    else:
        yield url, resource


def _codes(concept: Resource) -> list[str]:
    ours = (loinc.SYSTEM, loinc.OWN_SYSTEM, None)
    return [coding.get("code", "") for coding in concept.get("coding", ()) if coding.get("system") in ours]


def _words(*concepts: Resource) -> set[str]:
    texts = [concept.get("text", "") for concept in concepts]
    texts += [
        c.get(key, "")
        for concept in concepts
        for c in concept.get("coding", ())
        for key in ("code", "display")
    ]
    return set(words_of(" ".join(texts)))


def _panel(observation: Resource) -> Curve | None:
    return next(
        (loinc.PANELS[code] for code in _codes(observation.get("code", {})) if code in loinc.PANELS), None
    )


def _point(concept: Resource) -> tuple[Side, int] | None:
    for code in _codes(concept):
        if code in loinc.POINTS:
            return loinc.POINTS[code]
        if match := re.fullmatch(r"(left|right)-(\d{3,5})", code):
            return parse_side(match[1]), int(match[2])
    return None


class _Reader:
    def __init__(self, resources: list[tuple[str, Resource]]) -> None:
        self._observations = [r for _, r in resources if r.get("resourceType") == "Observation"]
        self._by_reference = {f"{r.get('resourceType')}/{r.get('id')}": r for _, r in resources}
        self._by_reference |= {url: resource for url, resource in resources if url}
        self._parents: dict[int, Resource] = {}
        for observation in self._observations:
            for member in observation.get("hasMember", ()):
                if (child := self._find(member)) is not None:
                    self._parents[id(child)] = observation
        self._drafts: dict[tuple[object, ...], Draft] = {}

    def drafts(self) -> list[Draft]:
        for number, observation in enumerate(self._observations, start=1):
            parent = self._parents.get(id(observation), {})
            if observation.get("status") not in _VOID and parent.get("status") not in _VOID:
                with located(f"Observation {quoted(observation.get('id', number))}"):
                    self._read(observation, parent)
        return list(self._drafts.values())

    def _find(self, reference: Resource) -> Resource | None:
        target = reference.get("reference", "")
        return self._by_reference.get(target) or self._by_reference.get("/".join(target.split("/")[-2:]))

    def _read(self, observation: Resource, parent: Resource) -> None:
        panels = {panel for panel in (_panel(observation), _panel(parent)) if panel}
        method = _words(observation.get("method", {}), parent.get("method", {})) & _METHOD_WORDS
        draft = cache(lambda: self._draft(observation, parent))
        for part in (observation, *observation.get("component", ())):
            concept = part.get("code", {})
            if (point := _point(concept)) is None:
                details = [loinc.DETAILS[code] for code in _codes(concept) if code in loinc.DETAILS]
                if details and panels:
                    draft().note(
                        details[0], part.get("valueBoolean", part.get("valueQuantity", {}).get("value"))
                    )
                continue
            words = method | _words(concept)
            curves = panels | {curve for curve in loinc.PANELS.values() if curve in words}
            if len(curves) > 1:
                raise InputError("its panel and its method disagree on air or bone conduction")
            masked = "masked" in words and "not" not in words
            if "aided" not in words and (threshold := _threshold(part, masked)):
                draft().add(point[0], next(iter(curves), "air"), point[1], threshold)

    def _draft(self, observation: Resource, parent: Resource) -> Draft:
        known = parent | observation
        subject = known.get("subject", {})
        when = known.get("effectiveDateTime") or known.get("effectivePeriod", {}).get("start", "")
        tested_on = parse_date(when) if len(when) > len("2000-01") else None
        patient = self._find(subject) or {}
        name = subject.get("reference", "").rpartition("/")[2] or subject.get("identifier", {}).get(
            "value", ""
        )
        key = (id(patient) if patient else name or subject.get("display"), tested_on)
        if key not in self._drafts:
            own = [i["value"] for i in patient.get("identifier", ()) if i.get("system") == loinc.OWN_SYSTEM]
            born = patient.get("birthDate", "")
            self._drafts[key] = Draft(
                id=own[0] if own else patient.get("id") or name or subject.get("display", ""),
                tested_on=tested_on,
                sex=parse_sex(patient.get("gender", "")),
                born_on=parse_date(born + "-12-28"[len(born) - 4 :] if 4 <= len(born) < 10 else born),
            )
        return self._drafts[key]


def _threshold(part: Resource, masked: bool) -> Threshold | None:
    if (quantity := part.get("valueQuantity")) is not None:
        units = [quantity[key] for key in ("code", "unit") if key in quantity]
        if odd := [unit for unit in units if unit.lower().replace(" ", "") not in _DECIBELS]:
            raise InputError(f"its level is in {quoted(odd[0])}, not dB HL")
        beyond = quantity.get("comparator") in (">", ">=")
        return measured(str(quantity.get("value", "")), no_response=beyond, masked=masked)
    reason = _words(part.get("dataAbsentReason", {}), part.get("valueCodeableConcept", {}))
    if {"no", "response"} <= reason or {"positive", "infinity"} <= reason:
        return Threshold(no_response=True, masked=masked)
    if any(key.startswith("value") for key in part):
        raise InputError("its value is not a valueQuantity in dB")
    return None
