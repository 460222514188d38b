"""JSON: FHIR, this project's own audiograms, or a list of records with the columns of the plain CSV."""

import json
from collections.abc import Iterator
from typing import Any

from otofleet.audiogram_files.cells import quoted
from otofleet.audiogram_files.draft import Draft, located
from otofleet.audiogram_files.fhir import read_fhir
from otofleet.audiogram_files.layout import MAX_COLUMNS
from otofleet.audiogram_files.table import MAX_CELLS, read_table
from otofleet.audiology.audiogram import Audiogram
from otofleet.errors import InputError

MAX_DEPTH = 64


def read_json(text: str) -> list[Audiogram] | list[Draft]:
    records = _records(text)
    if any("resourceType" in record for record in records):
        return read_fhir(records)
    if any(_is_own(record) for record in records):
        audiograms = []
        for number, record in enumerate(records, start=1):
            with located(f"record {number}"):
                audiograms.append(Audiogram.model_validate_json(json.dumps(record), strict=True))
        return audiograms
    flat = [dict(_flattened(record, "")) for record in records]
    names = list(dict.fromkeys(name for record in flat for name in record))
    if len(names) > MAX_COLUMNS or len(names) * len(flat) > MAX_CELLS:
        raise InputError(f"there are more than {MAX_COLUMNS} different keys, or {MAX_CELLS:,} cells")
    rows = ((number, [record.get(name, "") for name in names]) for number, record in enumerate(flat, start=1))
    return read_table([(0, names), *rows], unit="record")


def _records(text: str) -> list[dict[str, Any]]:
    """The objects of a list, of an object that wraps a list, or of one document to a line."""
    decoder, documents, end = json.JSONDecoder(object_pairs_hook=_unrepeated), [], 0
    try:
        while (end := json.decoder.WHITESPACE.match(text, end).end()) < len(text):  # type: ignore[attr-defined]
            document, end = decoder.raw_decode(text, end)
            documents.append(document)
        _check_depth(documents)
    except RecursionError:
        raise InputError(f"the JSON is nested more than {MAX_DEPTH} deep") from None
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"the JSON is damaged: {error}") from None
    records = []
    for document in documents:
        if isinstance(document, dict):
            document = next(
                (document[key] for key in ("audiograms", "data", "rows") if key in document), document
            )
        records += document if isinstance(document, list) else [document]
    if not all(isinstance(record, dict) for record in records):
        raise InputError("the JSON is not a list of objects")
    return records


def _unrepeated(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(result := dict(pairs)) < len(pairs):
        kept = dict(reversed(pairs))
        if differing := [key for key, value in pairs if kept[key] != value]:
            raise InputError(f"the key {quoted(differing[0])} has two values in one object")
    return result


def _check_depth(level: list[Any]) -> None:
    for _ in range(MAX_DEPTH + 1):
        children = (
            item.values() if isinstance(item, dict) else item
            for item in level
            if isinstance(item, dict | list)
        )
        level = [child for group in children for child in group if isinstance(child, dict | list)]
    if level:
        raise RecursionError


def _is_own(record: dict[str, Any]) -> bool:
    ears = [ear for side in ("left", "right") if isinstance(ear := record.get(side), dict)]
    curves = [curve for ear in ears if isinstance(curve := ear.get("air"), dict)]
    return any(isinstance(point, dict) for curve in curves for point in curve.values())


def _flattened(record: dict[str, Any], prefix: str) -> Iterator[tuple[str, str]]:
    """Nested keys joined into column names: {"left": {"air": {"500": 30}}} is `left air 500`."""
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key[:100]} ")
        elif isinstance(value, list):
            yield prefix + key, " ".join(map(str, value))
        else:
            yield prefix + key, "" if value is None else str(value)
