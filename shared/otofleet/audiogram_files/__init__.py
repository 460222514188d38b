"""Audiograms from the files that clinics have. The format is told from the content, not from the name."""

import io
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path, PurePath
from typing import BinaryIO

from otofleet.audiogram_files.apple_health import read_apple_health
from otofleet.audiogram_files.cells import quoted
from otofleet.audiogram_files.draft import FILE_NAME, Draft, located
from otofleet.audiogram_files.equinox import read_equinox
from otofleet.audiogram_files.json_files import read_json
from otofleet.audiogram_files.layout import NoHeaderError
from otofleet.audiogram_files.nhanes import XPT_SIGNATURE, read_nhanes
from otofleet.audiogram_files.noah import read_noah, read_noah_export
from otofleet.audiogram_files.sheets import ZIP_SIGNATURE, csv_rows, decoded, workbook_sheets
from otofleet.audiogram_files.table import read_table
from otofleet.audiogram_files.xml_tree import parse_xml
from otofleet.audiology.audiogram import Audiogram
from otofleet.errors import InputError

__all__ = ["MAX_FILE_BYTES", "is_named_after_file", "read_audiogram_file", "read_audiograms"]

MAX_FILE_BYTES = 32 * 1024 * 1024
MAX_APPLE_HEALTH_BYTES = 4 * 1024**3

_XML_READERS = {
    "HIMSAAudiometricStandard": read_noah,
    "NOAH_Patients_Export": read_noah_export,
    "SaData": read_equinox,
    "HealthData": read_apple_health,
}


def read_audiograms(content: bytes, name: str, *, demographics: bytes | None = None) -> list[Audiogram]:
    """Every audiogram in a file, or an InputError that names the file, the place and the cause.

    One without an id takes the file's name, and a number if the file has several people.
    `demographics` gives an NHANES file its ages and sexes.
    """
    with located(name):
        if len(content) > MAX_FILE_BYTES:
            raise InputError(f"it is larger than {MAX_FILE_BYTES >> 20} MB: split it")
        if content.startswith(XPT_SIGNATURE):
            return _finished(read_nhanes(content, demographics), name)
        if content.startswith(ZIP_SIGNATURE):
            return _finished(_read_workbook(content), name)
        text = decoded(content)
        opening = text.lstrip()[:1]
        if not opening:
            raise InputError("it is empty")
        if opening == "<":
            return _finished(_read_xml(io.BytesIO(text.lstrip().encode(errors="replace"))), name)
        return _finished(read_json(text) if opening in "[{" else read_table(csv_rows(text)), name)


def read_audiogram_file(path: Path) -> list[Audiogram]:
    """As `read_audiograms`. It also streams large Apple Health exports, and joins AUX_G.XPT to DEMO_G.XPT."""
    with path.open("rb") as stream:
        content = stream.read(MAX_FILE_BYTES + 1)
        if len(content) > MAX_FILE_BYTES and b"<!DOCTYPE HealthData" in content[:200]:
            with located(str(path)):
                if path.stat().st_size > MAX_APPLE_HEALTH_BYTES:
                    raise InputError(f"it is larger than {MAX_APPLE_HEALTH_BYTES >> 30} GB")
                stream.seek(0)
                return _finished(_read_xml(stream), path.name)
    demographics = None
    if content.startswith(XPT_SIGNATURE):
        partner = path.with_name(
            path.name.replace("AUX1", "AUX").replace("AUX", "DEMO").replace("aux", "demo")
        )
        demographics = partner.read_bytes() if partner != path and partner.is_file() else None
    return read_audiograms(content, str(path), demographics=demographics)


def is_named_after_file(audiogram: Audiogram, name: str) -> bool:
    """Whether the file of that name left open whose audiogram this is."""
    stem = PurePath(name).stem
    return audiogram.id == stem or audiogram.id.startswith(f"{stem} #")


def _read_xml(stream: BinaryIO) -> list[Draft]:
    root = parse_xml(stream)
    if root.tag not in _XML_READERS:
        raise InputError(f"XML with the root {quoted(root.tag)} is not from Noah, Equinox or Apple Health")
    return _XML_READERS[root.tag](root)


def _read_workbook(content: bytes) -> list[Audiogram]:
    """Every sheet that has thresholds."""
    audiograms = []
    for title, rows in workbook_sheets(content).items():
        with located(f"sheet {quoted(title)}"), suppress(NoHeaderError):
            audiograms += read_table(rows, sheet=title)
    if not audiograms:
        raise InputError(
            "no sheet has thresholds under a header: expected columns like id, ear, air_500, bone_500"
        )
    return audiograms


def _finished(found: Sequence[Audiogram | Draft], name: str) -> list[Audiogram]:
    audiograms = []
    for number, item in enumerate(found, start=1):
        if isinstance(item, Draft):
            if not item.ears:
                continue
            with located(f"audiogram {number}"):
                item = item.finished()
        elif not (item.left or item.right):
            raise InputError(f"audiogram {number} has no tested ear")
        if not item.id or item.id.startswith(FILE_NAME):
            item = item.model_copy(update={"id": PurePath(name).stem + item.id.removeprefix(FILE_NAME)})
        audiograms.append(item)
    if not audiograms:
        raise InputError("it holds no pure-tone thresholds")
    return audiograms
