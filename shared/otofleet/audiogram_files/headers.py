"""What a column's name means, however a clinic spells it."""

import re
from typing import NamedTuple

from otofleet.audiogram_files.cells import quoted
from otofleet.audiogram_files.draft import Curve
from otofleet.audiology.audiogram import HIGHEST_HZ, LOWEST_HZ, Side
from otofleet.errors import InputError

# Where a file has several spellings of one field, the earliest here is used.
_FIELDS = {
    "id": "id patientid subjectid participantid personid clientid wearerid seqn mrn patientnumber patientno "
    "recordnumber recordno medicalrecordnumber hospitalnumber hospitalno nhsnumber nhsno clientnumber clientno "
    "patient subject participant person client wearer case audiogram name patientname",
    "ear": "ear side earside testear laterality",
    "age_years": "age ageyears ageyrs agey ageinyears",
    "born_on": "dob dateofbirth birthdate bornon born",
    "sex": "sex gender",
    "experienced": "experienced experience experienceduser everhearingaid",
    "tonal_language": "tonallanguage tonal",
    "tested_on": "testedon testdate dateoftest datetested date tested visitdate dateofvisit examdate dateofexam "
    "audiogramdate assessmentdate appointmentdate",
    "no_response": "noresponse nr",
    "frequency": "frequency frequencyhz freq freqhz hz",
    "level": "threshold thresholddbhl thresholddb level leveldbhl leveldb dbhl hl db",
    "conduction": "conduction pathway transducer conductiontype testtype type",
    "masked": "masked masking",
    "masking_level": "maskinglevel",
}
FIELD_SPELLINGS = {field: spellings.split() for field, spellings in _FIELDS.items()}

_CURVE_WORDS: dict[str, Curve] = {
    **dict.fromkeys(("air", "ac", "ll"), "air"),
    **dict.fromkeys(("bone", "bc", "kl"), "bone"),
    **dict.fromkeys(("ucl", "ull", "ldl", "uncomfortable"), "uncomfortable_db_hl"),
}
_SIDE_WORDS: dict[str, Side] = {
    **dict.fromkeys(("left", "l", "le", "lt"), "left"),
    **dict.fromkeys(("right", "r", "re", "rt"), "right"),
}
_FILLERS = {
    "hz", "db", "hl", "dbhl", "threshold", "thresholds", "thr", "ear", "conduction", "at", "f", "x", "t", "freq",
    "unmasked", "unaided", "tone", "pure", "in",
}  # fmt: skip
_MASKED_WORDS = {"masked", "m"}
_OTHER_MEASURES = {
    "repeat", "retest", "aided", "mcl", "gain", "rear", "abg", "gap", "masking", "masker", "noise", "reflex",
    "art", "oae", "dpoae", "tymp", "target", "pta", "average", "avg", "mean",
}  # fmt: skip
_IDENTITY_WORDS = {
    "id", "no", "nr", "num", "number", "ref", "reference", "code", "record", "name", "surname", "lastname",
    "firstname", "forename", "initials", "patient",
}  # fmt: skip
_AUDIOMETRIC_HZ = {125, 250, 500, 750, 1000, 1500, 2000, 3000, 4000, 6000, 8000}
_FREQUENCY = re.compile(r"(\d+)k(\d)(?!\d)|(\d+(?:[.,]\d+)?|(?<!\w)\.\d+(?= ?k))[ _]?(k(?:hz|(?![a-z]{2})))?")


class Point(NamedTuple):
    """A column of thresholds. What its name leaves open is None."""

    hz: int
    side: Side | None
    curve: Curve | None
    masked: bool


def squeezed(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def words_of(name: str) -> list[str]:
    words = re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", name).lower())
    # Names such as RAC or BCL join an ear and a curve.
    joined = (re.fullmatch("([lr])([ab]c)|([ab]c)([lr])", word) for word in words)
    return [
        part
        for word, match in zip(words, joined, strict=True)
        for part in (filter(None, match.groups()) if match else [word])
    ]


def curves_in(name: str) -> set[Curve]:
    return {_CURVE_WORDS[word] for word in words_of(name) if word in _CURVE_WORDS}


def may_identify(name: str) -> bool:
    """Whether a column that is no known field might still say whose row it is."""
    return not _IDENTITY_WORDS.isdisjoint(words_of(name))


def names_a_group(name: str) -> bool:
    """Whether a cell above the header names an ear or a curve, as in a table with two header rows."""
    words = set(words_of(name)) - _FILLERS - _MASKED_WORDS
    return bool(words) and words <= _SIDE_WORDS.keys() | _CURVE_WORDS.keys() and not re.search(r"\d", name)


def frequency_in(name: str) -> tuple[int, str] | None:
    """The one frequency in a column's name, and the rest of the name."""
    name = re.sub(r"(?<!\d)(\d\d?)[,.'\s](\d00)(?![\d]| ?k)", r"\1\2", name[:100], flags=re.I)
    found = list(_FREQUENCY.finditer(name.lower()))
    if len(found) != 1:
        return None
    match = found[0]
    number = float(f"{match[1]}.{match[2]}" if match[1] else match[3].replace(",", "."))
    hz = round(number * 1000 if match[1] or match[4] else number)
    return hz, f"{name[: match.start()]} {name[match.end() :]}"


def point_named(name: str) -> Point | None:
    """None for a column that holds no thresholds. One that might, but cannot be understood, is an error."""
    if (found := frequency_in(name)) is None:
        if re.fullmatch(r".*\d{3}[._]\d", name) and point_named(name[:-2]):
            raise InputError(f"column {quoted(name)} repeats another: name its ear, and air or bone")
        return None
    hz, rest = found
    words = set(words_of(rest)) - _FILLERS
    sides = {_SIDE_WORDS[word] for word in words if word in _SIDE_WORDS}
    curves = curves_in(rest)
    unknown = words - _SIDE_WORDS.keys() - _CURVE_WORDS.keys() - _MASKED_WORDS
    if words & _OTHER_MEASURES or (unknown and hz not in _AUDIOMETRIC_HZ):
        return None
    if unknown or len(sides) > 1 or len(curves) > 1:
        raise InputError(f"column {quoted(name)} is not understood: name it like air_{hz} or bone_{hz}")
    if not LOWEST_HZ <= hz <= HIGHEST_HZ:
        if not curves:
            return None
        raise InputError(f"column {quoted(name)} names {hz} Hz: write frequencies like 1000 or 1k")
    return Point(hz, next(iter(sides), None), next(iter(curves), None), bool(words & _MASKED_WORDS))
