"""The audiograms in an Apple Health export."""

from xml.etree.ElementTree import Element

from otofleet.audiogram_files.cells import parse_date, quoted
from otofleet.audiogram_files.draft import Draft, located, measured, parse_frequency
from otofleet.audiology.audiogram import SIDES
from otofleet.errors import InputError

_SEXES = {"HKBiologicalSexFemale": "female", "HKBiologicalSexMale": "male"}


def read_apple_health(root: Element) -> list[Draft]:
    me = next((element.attrib for element in root.iterfind("Me")), {})
    drafts = []
    for number, audiogram in enumerate(root.iterfind("Audiogram"), start=1):
        with located(f"audiogram {number}"):
            draft = Draft(
                sex=_SEXES.get(me.get("HKCharacteristicTypeIdentifierBiologicalSex", "")),
                born_on=parse_date(me.get("HKCharacteristicTypeIdentifierDateOfBirth", "")),
                tested_on=parse_date(audiogram.get("startDate", "")),
            )
            for point in audiogram.iterfind("SensitivityPoint"):
                _add(draft, point)
        drafts.append(draft)
    return drafts


def _add(draft: Draft, point: Element) -> None:
    if (unit := point.get("frequencyUnit", "Hz")) != "Hz":
        raise InputError(f"a frequency is in {quoted(unit)}, not Hz")
    hz = parse_frequency(point.get("frequencyValue", ""))
    for side in SIDES:
        if (level := point.get(f"{side}EarValue")) is None:
            continue
        with located(f"{side} ear, {hz} Hz"):
            if (unit := point.get(f"{side}EarUnit", "dBHL")) != "dBHL":
                raise InputError(f"the level is in {quoted(unit)}, not dB HL")
            # A level at the top of the test's range means that the threshold lies beyond it.
            level_db_hl = measured(level).level_db_hl or 0
            top = measured(point.get(f"{side}EarClampingRangeUpperBound", ""), no_response=True).level_db_hl
            clamped = top is not None and level_db_hl >= top
            masked = point.get(f"{side}EarMasked") == "YES"
            draft.add(side, "air", hz, measured(level, no_response=clamped, masked=masked))
