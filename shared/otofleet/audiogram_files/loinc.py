"""The codes with which FHIR carries audiograms."""

from otofleet.audiogram_files.draft import Curve
from otofleet.audiology.audiogram import Side

SYSTEM = "http://loinc.org"
OWN_SYSTEM = "urn:otofleet:audiogram"
"""For what LOINC has no code for: other frequencies, discomfort levels, masking and the wearer's details."""

_HZ = (250, 500, 750, 1000, 1500, 2000, 3000, 4000, 5000, 6000, 8000)
_CODES: dict[Side, str] = {
    "left": "91375-6 89024-4 91379-8 89016-0 91373-1 89018-6 89020-2 89022-8 91377-2 89026-9 89028-5",
    "right": "91374-9 89025-1 91378-0 89017-8 91372-3 89019-4 89021-0 89023-6 91376-4 89027-7 89029-3",
}

POINTS = {
    code: (side, hz) for side, codes in _CODES.items() for code, hz in zip(codes.split(), _HZ, strict=True)
}
"""These codes do not say air or bone. The panel around them, or the method, does."""

PANELS: dict[str, Curve] = {
    "89015-2": "air",
    "100653-5": "air",
    "100652-7": "bone",
    "uncomfortable": "uncomfortable_db_hl",
}
DETAILS = {"30525-0": "age_years", "experienced": "experienced", "tonal-language": "tonal_language"}
