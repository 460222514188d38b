"""Rows of text from CSV files and Excel workbooks."""

import csv
import io
import re
import warnings
import zipfile
from collections.abc import Iterator

from bs4.dammit import UnicodeDammit

from otofleet.audiogram_files.layout import HEADER_WITHIN_ROWS, MAX_COLUMNS, Row
from otofleet.audiogram_files.table import MAX_CELLS
from otofleet.errors import InputError

MAX_UNPACKED_BYTES = 128 * 1024 * 1024
ZIP_SIGNATURE = b"PK\x03\x04"

_SEPARATORS = "\t;|,"
_UNCALCULATED = re.compile(
    rb'<c (?![^>]{0,80}t="str")[^>]{0,80}><f[^>]{0,200}>(?:[^<]*</f>)?(?:<v ?/>|<v></v>)?</c>'
)


def decoded(content: bytes) -> str:
    text = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"]).unicode_markup
    if text is None or "\0" in text:
        raise InputError("it is not text, an .xlsx workbook or a SAS transport file")
    return text


def csv_rows(text: str) -> Iterator[Row]:
    """The separator is the one that splits the first lines most, not counting what is in quotes."""
    lines = re.sub(r'"[^"]*"', "", text[:100_000]).splitlines()[:HEADER_WITHIN_ROWS]
    separator = max(_SEPARATORS, key=lambda mark: sum(line.count(mark) for line in lines))
    stream = io.StringIO(text, newline="")
    if not any(separator in line for line in lines):
        yield from enumerate((line.split() for line in stream), start=1)
        return
    reader = csv.reader(stream, delimiter=separator, skipinitialspace=True, strict=True)
    try:
        for row in reader:
            yield reader.line_num, row
    except csv.Error as error:
        raise InputError(f"row {reader.line_num}: {error}") from None


def workbook_sheets(content: bytes) -> dict[str, list[Row]]:
    """The rows of each visible sheet, by its name."""
    import openpyxl  # takes a fifth of a second, which other formats need not wait for

    try:
        _check_parts(zipfile.ZipFile(io.BytesIO(content)))
        with warnings.catch_warnings(action="ignore"):
            book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
            sheets = {}
            for sheet in book.worksheets:
                if sheet.sheet_state == "visible":
                    sheet.reset_dimensions()
                    sheets[sheet.title] = _rows(sheet.iter_rows(values_only=True))
            return sheets
    except InputError:
        raise
    except Exception as error:  # openpyxl lets through whatever its zip and XML parsers raise
        raise InputError("it is not a readable .xlsx workbook") from error


def _check_parts(archive: zipfile.ZipFile) -> None:
    if sum(part.file_size for part in archive.infolist()) > MAX_UNPACKED_BYTES:
        raise InputError(f"the workbook unpacks to more than {MAX_UNPACKED_BYTES >> 20} MB")
    # openpyxl gives a formula without a stored result as an empty cell, which would read as not tested.
    if any(_UNCALCULATED.search(archive.read(name)) for name in archive.namelist() if "worksheets/" in name):
        raise InputError("a formula has no result: open the workbook in a spreadsheet and save it")


def _rows(values: Iterator[tuple[object, ...]]) -> list[Row]:
    rows: list[Row] = []
    width = 0
    for number, row in enumerate(values, start=1):
        if number * max(width, len(row), 10) > MAX_CELLS or any(v is not None for v in row[MAX_COLUMNS:]):
            raise InputError(f"a sheet has more than {MAX_CELLS:,} cells or {MAX_COLUMNS} columns")
        texts = ["" if value is None else str(value) for value in row[:MAX_COLUMNS]]
        while texts and not texts[-1]:
            texts.pop()
        if texts:
            # A workbook leaves out a row's last cells when they are empty.
            width = max(width, len(texts))
            rows.append((number, texts + [""] * (width - len(texts))))
    return rows
