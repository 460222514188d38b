"""Single values as people type them. Each parser raises InputError with the cause; its caller adds where."""

import re
from collections.abc import Iterable
from datetime import date
from functools import lru_cache
from typing import Literal

from otofleet.audiology.audiogram import HIGHEST_DB_HL, LOWEST_DB_HL, Side, Threshold
from otofleet.errors import InputError

_NOT_TESTED = {
    "",
    "-",
    "--",
    ".",
    "na",
    "n/a",
    "#n/a",
    "nan",
    "null",
    "none",
    "nt",
    "dnt",
    "cnt",
    "not tested",
}
_NUMBER = r"[+-]?\d{1,10}(?:[.,]\d{1,17})?(?:e[+-]?\d\d?)?"
_NO_RESPONSE = r"nr|n/r|n\.r\.?|no response|>|\+|↓"
_THRESHOLD = re.compile(
    rf"(?P<before>nr|>)? ?(?P<level>{_NUMBER})? ?(?:db ?(?:hl)?)? ?(?P<masked>m|masked)? ?"
    rf"\(?(?P<after>{_NO_RESPONSE})?\)? ?(?P<masked_last>m|masked)?"
)
_SIDES: dict[str, Side] = {
    **dict.fromkeys(("l", "left", "le", "lt", "left ear", "as", "links", "gauche"), "left"),
    **dict.fromkeys(("r", "right", "re", "rt", "right ear", "ad", "rechts", "droite"), "right"),
}
_SEXES: dict[str, Literal["female", "male"] | None] = {
    **dict.fromkeys(("f", "female", "woman", "w"), "female"),
    **dict.fromkeys(("m", "male", "man"), "male"),
    **dict.fromkeys(("u", "unknown", "other", "x", "diverse", "non-binary", "nonbinary", "undefined")),
}
_ANSWERS = {
    **dict.fromkeys(("yes", "y", "true", "t", "1", "1.0", "experienced"), True),
    **dict.fromkeys(("no", "n", "false", "f", "0", "0.0", "new"), False),
}
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_TIME = r"(?:,?[t ] ?\d\d?:\d\d.*)?"


def quoted(text: object) -> str:
    """A user's text, short and on one line, for a message."""
    return repr(str(text)[:40])


def plain(text: str) -> str:
    return " ".join(text.replace("\N{MINUS SIGN}", "-").replace("\N{EN DASH}", "-").lower().split()).lstrip(
        "'"
    )


def is_blank(text: str) -> bool:
    return plain(text) in _NOT_TESTED


def parse_number(text: str, lowest: float, highest: float, unit: str) -> float | None:
    if is_blank(text):
        return None
    digits = plain(text).removesuffix(unit.lower()).removesuffix("db").strip()
    if not re.fullmatch(_NUMBER, digits):
        raise InputError(f"{quoted(text)} is not a number")
    value = float(digits.replace(",", "."))
    if not lowest <= value <= highest:
        raise InputError(f"{digits} is outside {lowest:g} to {highest:g} {unit}")
    return value


@lru_cache(maxsize=4096)
def parse_threshold(text: str) -> Threshold | None:
    """Read `45`, `45M` (masked), `NR` or `105NR` (no response). None is not tested."""
    if is_blank(text):
        return None
    match = _THRESHOLD.fullmatch(plain(text))
    no_response = bool(match and (match["before"] or match["after"]))
    if not match or not (match["level"] or (no_response and re.search("[a-z↓]", match[0]))):
        raise InputError(f"{quoted(text)} is not a threshold: write it like 45, 45M, NR or 105NR")
    level_db_hl = parse_number(match["level"] or "", LOWEST_DB_HL, HIGHEST_DB_HL, "dB HL")
    masked = bool(match["masked"] or match["masked_last"])
    return Threshold(level_db_hl=level_db_hl, no_response=no_response, masked=masked)


def format_threshold(threshold: Threshold) -> str:
    level = "" if threshold.level_db_hl is None else f"{threshold.level_db_hl:.10f}".rstrip("0").rstrip(".")
    # A bare 99 is some systems' code for not tested.
    return level + ".0" * (level == "99") + "NR" * threshold.no_response + "M" * threshold.masked


@lru_cache(maxsize=64)
def parse_side(text: str) -> Side:
    if (side := _SIDES.get(plain(text))) is None:
        raise InputError(f"the ear is {quoted(text)}, not left or right")
    return side


def parse_sex(text: str) -> Literal["female", "male"] | None:
    if is_blank(text):
        return None
    if plain(text) not in _SEXES:
        raise InputError(f"the sex is {quoted(text)}: write female, male, other or nothing")
    return _SEXES[plain(text)]


def parse_answer(text: str) -> bool | None:
    if is_blank(text) or plain(text) == "unknown":
        return None
    if plain(text) not in _ANSWERS:
        raise InputError(f"{quoted(text)} is not yes or no")
    return _ANSWERS[plain(text)]


def parse_age(text: str) -> float | None:
    return parse_number(text, 0, 125, "years")


def day_comes_first(texts: Iterable[str]) -> bool | None:
    """What dates such as 25/03/2024 show of a whole column, if they agree."""
    matches = filter(None, (re.match(r"\s*(\d\d?)[-/](\d\d?)[-/]", text) for text in texts))
    orders = {int(match[1]) > 12 for match in matches if max(int(match[1]), int(match[2])) > 12}
    return orders.pop() if len(orders) == 1 else None


def parse_date(text: str, day_first: bool | None = None) -> date | None:
    """A date whose day and month cannot be mistaken for each other. Dots mean that the day comes first."""
    if is_blank(text):
        return None
    words = re.sub(rf"{_TIME}$", "", plain(text)[:60])
    if match := re.fullmatch(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)|(\d{4})(\d\d)(\d\d)", words):
        year, month, day = (int(part) for part in match.groups() if part)
    elif match := re.fullmatch(r"(\d\d?)([-/.])(\d\d?)\2(\d{4})", words):
        day, month, year = int(match[1]), int(match[3]), int(match[4])
        if match[2] != "." and day_first is None and day != month and max(day, month) <= 12:
            raise InputError(f"the date {quoted(text)} could be day or month first: write it as YYYY-MM-DD")
        if month > 12 or (match[2] != "." and day_first is False):
            day, month = month, day
    elif match := re.fullmatch(rf"(\d\d?)?\W*({'|'.join(_MONTHS)})[a-z]*\W*(?:(\d\d?)\W+)?(\d{{4}})", words):
        day, month, year = int(match[1] or match[3] or 0), _MONTHS.index(match[2]) + 1, int(match[4])
    else:
        raise InputError(f"{quoted(text)} is not a date: write it as YYYY-MM-DD")
    try:
        return date(year, month, day)
    except ValueError:
        raise InputError(f"the date {quoted(text)} does not exist") from None
