"""What ties digital levels to sound pressure, for one ear of one device."""

from typing import Annotated

from pydantic import Field

from otofleet.audiology.fitting import FREQUENCIES_HZ
from otofleet.values import Value

MAX_RESPONSE_CORRECTION_DB = 20.0

_FullScale = Annotated[float, Field(ge=60, le=160)]
_Shortfall = Annotated[float, Field(ge=0, le=MAX_RESPONSE_CORRECTION_DB)]


class EarCalibration(Value):
    """A full scale is the level in dB SPL of a sine at 0 dBFS.

    The receiver's is taken at its loudest frequency, so that the ceiling holds at all of them.
    `receiver_shortfall_db` is how much softer it is at each of `FREQUENCIES_HZ`.
    """

    microphone_full_scale_db_spl: _FullScale
    receiver_full_scale_db_spl: _FullScale
    receiver_shortfall_db: tuple[_Shortfall, ...] = Field(
        default=(0.0,) * len(FREQUENCIES_HZ), min_length=len(FREQUENCIES_HZ), max_length=len(FREQUENCIES_HZ)
    )
