"""Interacoustics Equinox Suite exports."""

from xml.etree.ElementTree import Element

from otofleet.audiogram_files.cells import parse_date, parse_sex, parse_side, quoted
from otofleet.audiogram_files.draft import Curve, Draft, located, measured, parse_frequency
from otofleet.audiogram_files.xml_tree import text_of
from otofleet.errors import InputError

_NO_VALUE = ("", "-2147483648")
_CURVES: dict[tuple[str, str], Curve] = {
    ("HL", "AC"): "air",
    ("HL", "IP"): "air",
    ("HL", "BC"): "bone",
    ("UCL", "AC"): "uncomfortable_db_hl",
    ("UCL", "IP"): "uncomfortable_db_hl",
}
_NO_RESPONSE = {"Heard": False, "NotHeard": True, "NoResponse": True}


def read_equinox(root: Element) -> list[Draft]:
    born = text_of(root, "ClientInfo/BirthDate")
    name = f"{text_of(root, 'ClientInfo/FirstName')} {text_of(root, 'ClientInfo/LastName')}".strip()
    drafts = []
    for session in root.iterfind("Session"):
        draft = Draft(
            id=text_of(root, "ClientInfo/PersonNumber") or name,
            sex=parse_sex(text_of(root, "ClientInfo/Gender")),
            born_on=None if born.startswith("0001") else parse_date(born),
            tested_on=parse_date(text_of(session, "Created")),
        )
        for tone in session.iterfind("Test/Data/RecordedData/Measured/Tone"):
            curve = _CURVES.get((text_of(tone, "Measurementtype"), text_of(tone, "ConductionTypes")))
            side = text_of(tone, "Earside")
            if curve and side in ("Left", "Right") and text_of(tone, "THCondidtion") in ("", "Unaided"):
                for point in tone.iterfind("TonePoint"):
                    _add(draft, side, curve, point)
        drafts.append(draft)
    return drafts


def _add(draft: Draft, side: str, curve: Curve, point: Element) -> None:
    hz = parse_frequency(text_of(point, "Frequency"))
    for kind, masked in (("UT", False), ("MT", True)):
        level, status = text_of(point, f"Intensity{kind}"), text_of(point, f"Status{kind}")
        if level in _NO_VALUE or status in ("DidNotTest", "CouldNotTest"):
            continue
        with located(f"{side} ear, {hz} Hz"):
            if status not in _NO_RESPONSE:
                raise InputError(f"the status {quoted(status)} does not say whether the tone was heard")
            threshold = measured(level, no_response=_NO_RESPONSE[status], masked=masked)
            draft.add(parse_side(side), curve, hz, threshold)
