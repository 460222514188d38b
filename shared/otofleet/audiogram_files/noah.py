"""HIMSA Noah audiograms, formats 500 and 502, alone or in a patient export."""

import re
from xml.etree.ElementTree import Element

from otofleet.audiogram_files.cells import parse_date, parse_sex, parse_side, quoted
from otofleet.audiogram_files.draft import FILE_NAME, Curve, Draft, located, measured, parse_frequency
from otofleet.audiogram_files.xml_tree import text_of
from otofleet.audiology.audiogram import Threshold
from otofleet.errors import InputError

_OUTPUT = re.compile(r"(AirConductor|InsertPhone|BoneConductor)(Left|Right)")
_WITHOUT_RESULT = ("NotMeasurable", "DidNotTest", "CouldNotTest")


def read_noah(root: Element) -> list[Draft]:
    return [_with_curves(Draft(), root)]


def read_noah_export(root: Element) -> list[Draft]:
    drafts = []
    for number, patient in enumerate(root.iterfind("Patient/Patient"), start=1):
        with located(f"patient {number}"):
            for action in patient.iterfind("Actions/Action"):
                if (audiogram := action.find("PublicData/HIMSAAudiometricStandard")) is not None:
                    draft = Draft(
                        id=text_of(patient, "NOAHPatientNumber") or f"{FILE_NAME} #{number}",
                        sex=parse_sex(text_of(patient, "Gender")),
                        born_on=parse_date(text_of(patient, "DateofBirth")),
                        tested_on=parse_date(text_of(action, "ActionDate")),
                    )
                    drafts.append(_with_curves(draft, audiogram))
                elif text_of(action, "TypeOfData") == "Audiogram":
                    raise InputError(
                        "an audiogram is not in format 500 or 502: export it again as one of those"
                    )
    return drafts


def _with_curves(draft: Draft, audiogram: Element) -> Draft:
    """Aided, sound-field and binaural curves say nothing of one bare ear, and are left out."""
    for element in audiogram:
        conditions = {
            child.tag: text_of(child, ".") for child in element.iterfind("AudMeasurementConditions/*")
        }
        output = _OUTPUT.fullmatch(conditions.get("StimulusSignalOutput", ""))
        aided = any(
            tag.startswith("HearingInstrument") and v.startswith("Aided") for tag, v in conditions.items()
        )
        if element.tag not in ("ToneThresholdAudiogram", "UncomfortableLevel") or not output or aided:
            continue
        curve: Curve = "bone" if output[1] == "BoneConductor" else "air"
        if element.tag == "UncomfortableLevel":
            if curve == "bone":
                continue
            curve = "uncomfortable_db_hl"
        with located(f"{element.tag} {output[0]}"):
            if (scale := conditions.get("StimulusdBWeighting", "HL")) != "HL":
                raise InputError(f"its levels are in {quoted(scale)}, not dB HL")
            for point in element.iterfind("TonePoints"):
                hz = parse_frequency(text_of(point, "StimulusFrequency"))
                with located(f"{hz} Hz"):
                    for threshold in filter(None, _thresholds(point)):
                        draft.add(parse_side(output[2]), curve, hz, threshold)
    return draft


def _thresholds(point: Element) -> list[Threshold | None]:
    masked = bool(text_of(point, "MaskingLevel"))
    return [
        _threshold(text_of(point, "StimulusLevel"), text_of(point, "TonePointStatus"), masked),
        *(
            _threshold(
                text_of(more, "AdditionalStimulusLevel"), text_of(more, "AdditionalMaskingPointStatus"), True
            )
            for more in point.iterfind("AdditionalMaskingPoint")
        ),
    ]


def _threshold(level: str, status: str, masked: bool) -> Threshold | None:
    if status in _WITHOUT_RESULT:
        return None
    if status not in ("", "Normal", "AlwaysResponse", "NoResponse"):
        raise InputError(f"the status {quoted(status)} does not say whether the tone was heard")
    return measured(level, no_response=status == "NoResponse", masked=masked)
