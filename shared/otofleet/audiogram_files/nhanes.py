"""NHANES audiometry and demographics, as the SAS transport files (version 5) that the CDC publishes."""

import re
import struct

import numpy as np

from otofleet.audiogram_files.draft import Draft, located, measured
from otofleet.audiology.audiogram import Side, Threshold
from otofleet.audiology.curves import Decibels
from otofleet.errors import InputError

XPT_SIGNATURE = b"HEADER RECORD*******LIBRARY"

_CARD_BYTES = 80
_NAMES_AT = 8 * _CARD_BYTES
_NAME_BYTES = 140
_NO_RESPONSE, _NOT_OBTAINED = 666, 888
_HZ = {"500": 500, "1K1": 1000, "2K": 2000, "3K": 3000, "4K": 4000, "6K": 6000, "8K": 8000}
_SIDES: dict[str, Side] = {"L": "left", "R": "right"}


def read_nhanes(audiometry: bytes, demographics: bytes | None = None) -> list[Draft]:
    """Participants with no result at all have an empty draft. 1000 Hz is the first of its two readings."""
    table = _numbers(audiometry)
    matches = (re.fullmatch(f"AUXU({'|'.join(_HZ)})([LR])", name) for name in table)
    points = [(_SIDES[m[2]], _HZ[m[1]], m[0], table[m[0]].tolist()) for m in matches if m]
    if not points:
        raise InputError("it has no NHANES thresholds: give the audiometry file, such as AUX_G.XPT")
    people = _people(_numbers(demographics)) if demographics else {}
    thresholds: dict[float, Threshold] = {_NO_RESPONSE: Threshold(no_response=True)}
    drafts = []
    for row, number in enumerate(table["SEQN"].tolist()):
        draft = Draft(id=f"{number:.0f}", **people.get(number, {}))
        for side, hz, name, levels in points:
            if (level := levels[row]) == level and level != _NOT_OBTAINED:
                if level not in thresholds:
                    with located(f"row {row + 1}: {name}"):
                        thresholds[level] = measured(f"{level:f}")
                draft.add(side, "air", hz, thresholds[level])
        drafts.append(draft)
    return drafts


def _people(table: dict[str, Decibels]) -> dict[float, dict[str, object]]:
    if not {"RIDAGEYR", "RIAGENDR"} <= table.keys():
        raise InputError("the demographics file has no age and sex")
    rows = zip(*(table[name].tolist() for name in ("SEQN", "RIDAGEYR", "RIAGENDR")), strict=True)
    return {
        number: {"age_years": age if age == age else None, "sex": {1: "male", 2: "female"}.get(sex)}
        for number, age, sex in rows
    }


def _numbers(content: bytes) -> dict[str, Decibels]:
    """The numeric columns by name, with NaN for missing values."""
    try:
        count = int(content[_NAMES_AT - 26 : _NAMES_AT - 22])
        variables = [
            struct.unpack_from(">h2xh2x8s68xi", content, _NAMES_AT + n * _NAME_BYTES) for n in range(count)
        ]
        start = content.index(b"HEADER RECORD*******OBS", _NAMES_AT) + _CARD_BYTES
        width = sum(length for _, length, _, _ in variables)
        body = content[start:]
        rows = len(body) // width
        if len(content) % _CARD_BYTES or body[rows * width :].strip(b" ") or not 0 < width < 1 << 16:
            raise ValueError
        cells = np.frombuffer(body, np.uint8, rows * width).reshape(rows, width)
        cells = cells[(cells != ord(" ")).any(axis=1)]
        table = {}
        for kind, length, name, position in variables:
            if kind == 1 and name.startswith((b"AUXU", b"SEQN", b"RIDAGEYR", b"RIAGENDR")):
                padded = np.zeros((len(cells), 8), np.uint8)
                padded[:, :length] = cells[:, position : position + length]
                table[name.decode().strip()] = _from_ibm_floats(padded.view(">u8")[:, 0])
    except (ValueError, struct.error, ZeroDivisionError):
        raise InputError("the SAS transport file is damaged, cut short or not of version 5") from None
    if "SEQN" not in table:
        raise InputError("it is not an NHANES file: it has no SEQN column")
    return table


def _from_ibm_floats(words: np.typing.NDArray[np.uint64]) -> Decibels:
    """A sign bit, an exponent of 16 and a fraction. A bare exponent byte marks a missing value."""
    head, fraction = (words >> 56).astype(int), words & ((1 << 56) - 1)
    values = np.where(head & 0x80, -1.0, 1.0) * np.ldexp(
        fraction.astype(float), 4 * ((head & 0x7F) - 64) - 56
    )
    return np.where((fraction == 0) & (head & 0x7F != 0), np.nan, values)
