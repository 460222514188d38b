"""Why a clinician must see a wearer before a fitting is worn."""

from collections.abc import Iterable, Sequence

from otofleet.audiology.audiogram import Side
from otofleet.audiology.flags import FLAG_TEXT, REFERRAL_FLAGS
from otofleet.audiology.open_rule import ADULT_FROM_YEARS

MINOR = f"The wearer is under {ADULT_FROM_YEARS} and must be fitted by a clinician."

_CAUTIONS = {
    flag: FLAG_TEXT[flag] for flag in (*REFERRAL_FLAGS, "no_response", "incomplete", "bone_worse_than_air")
}
_UNCONFIRMED_GAP = (
    "the air-bone gap was measured without masking, and gets no gain until a clinician confirms it"
)


def age_cautions(age_years: float | None) -> tuple[str, ...]:
    return (MINOR,) if age_years is not None and age_years < ADULT_FROM_YEARS else ()


def ear_cautions(
    ears: Iterable[tuple[Side, Sequence[str]]], *, gap_confirmed: bool = False
) -> tuple[str, ...]:
    """From each ear's side and flags."""
    texts = _CAUTIONS if gap_confirmed else _CAUTIONS | {"unmasked_gap": _UNCONFIRMED_GAP}
    return tuple(
        f"{side.title()} ear: {texts[flag]}." for side, flags in ears for flag in flags if flag in texts
    )
