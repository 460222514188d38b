"""Findings and fittings as JSON and as text. Both are written directly, since a survey has 50,000 ears."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, TypeAlias

import numpy as np
from pydantic_core import to_json

from otofleet.audiology.audiogram import Audiogram
from otofleet.audiology.cautions import age_cautions, ear_cautions
from otofleet.audiology.curves import Ears
from otofleet.audiology.fitting import FREQUENCIES_HZ, LEVELS_DB_SPL
from otofleet.audiology.flags import ear_flags, flag_names
from otofleet.audiology.prescription import Prescriptions

Record: TypeAlias = dict[str, Any]

_REASONS_UP_TO_EARS = 20
_SHOWN_HZ = (250, 500, 1000, 2000, 4000, 8000)
_SHOWN_DB_SPL = (50, 65, 80)


def identified(ears: Ears, records: Iterable[Record]) -> Iterator[Record]:
    for owner, record in zip(ears.owner.tolist(), records, strict=True):
        person = ears.audiograms[owner]
        yield {"id": person.id, **record, "tested_on": person.tested_on}


def fitting_records(
    ears: Ears,
    previous: Sequence[Audiogram | None],
    fitted: tuple[Prescriptions, list[int | None], list[float]],
    formula: str,
    gap_confirmed: bool,
) -> Iterator[Record]:
    prescriptions, clusters, distances_db = fitted
    gain_db, limits_db_spl = prescriptions.gain_db.round(2), prescriptions.max_output_db_spl.round(1)
    for row, (side, flags) in enumerate(zip(ears.sides, flag_names(ear_flags(ears, previous)), strict=True)):
        age_years = ears.audiograms[ears.owner[row]].age_years
        yield {
            "ear": side,
            "formula": formula,
            "cluster": clusters[row],
            "cluster_distance_db": distances_db[row],
            "cautions": age_cautions(age_years) + ear_cautions([(side, flags)], gap_confirmed=gap_confirmed),
            "frequencies_hz": FREQUENCIES_HZ,
            "levels_db_spl": LEVELS_DB_SPL,
            "gain_db": gain_db[row],
            "max_output_db_spl": limits_db_spl[row],
        }


def write_json(records: Iterator[Record]) -> None:
    """One list, a part at a time."""
    opening = b"["
    while part := list(islice(records, 500)):
        sys.stdout.buffer.write(opening + to_json(part, fallback=np.ndarray.tolist)[1:-1])
        opening = b","
    sys.stdout.buffer.write(b"]\n")


def write_findings(records: Sequence[Record]) -> None:
    rows: list[tuple[str, ...]] = [
        ("Id", "Ear", "Type", "Grade", "Shape", "Average dB HL", "Confidence", "Refer", "Flags")
    ]
    rows += [
        (
            _name(record),
            *(record[key] for key in ("ear", "type", "grade", "shape")),
            f"{record['average_db_hl']:.1f}",
            "" if record["type"] == "undetermined" else f"{record['confidence']:.2f}",
            "yes" * record["needs_referral"],
            ", ".join(record["flags"]),
        )
        for record in records
    ]
    layout = (
        "  ".join(f"%-{max(map(len, column))}s" for column in list(zip(*rows, strict=True))[:-1]) + "  %s"
    )
    lines = [(layout % row).rstrip() for row in rows]
    if len(records) <= _REASONS_UP_TO_EARS:
        lines += ["", *(f"{_name(record)}, {record['ear']}: {record['reason']}" for record in records)]
    lines += ["", "Types follow written criteria, not clinicians' labels. An audiogram alone clears nobody."]
    print("\n".join(lines))


def write_fittings(records: Iterable[Record]) -> None:
    bands = [FREQUENCIES_HZ.index(hz) for hz in _SHOWN_HZ]
    cells = [
        LEVELS_DB_SPL.index(level) * len(FREQUENCIES_HZ) + band for level in _SHOWN_DB_SPL for band in bands
    ]
    gains_at, limits_at = np.array(cells), np.array(bands)
    labels = [*(f"Gain at {level} dB SPL, dB" for level in _SHOWN_DB_SPL), "Maximum output, dB SPL"]
    table = f"  {'Frequency, Hz':<22}{''.join(f'{hz:6}' for hz in _SHOWN_HZ)}\n"
    table += "".join(f"  {label:<22}{'%6.0f' * len(bands)}\n" for label in labels)
    for record in records:
        match = "no good match" if record["cluster"] is None else f"cluster {record['cluster']}"
        values = (
            *record["gain_db"].take(gains_at).tolist(),
            *record["max_output_db_spl"].take(limits_at).tolist(),
        )
        cautions = "".join(f"  Caution: {caution}\n" for caution in record["cautions"])
        heading = f"{_name(record)}, {record['ear']} ear: {record['formula']} formula, {match}"
        sys.stdout.write(f"{heading}\n{table % values}{cautions}\n")


def _name(record: Record) -> str:
    """An id with control characters is escaped, so that it cannot drive the terminal."""
    name: str = record["id"] if record["id"].isprintable() else ascii(record["id"])
    return f"{name[:60]} {record['tested_on']}" if record["tested_on"] else name[:60]
