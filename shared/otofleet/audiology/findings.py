"""What the classifier says of one ear."""

from typing import Literal, TypeAlias

from otofleet.audiology.audiogram import Side
from otofleet.values import Value

LossType: TypeAlias = Literal["normal", "conductive", "sensorineural", "mixed", "undetermined"]


class Finding(Value):
    """`confidence` is the network's probability of `type`, allowing for test-retest error; 0 if undetermined.

    `asymmetry_db` is how much worse this ear's four-frequency average is than the other's.
    """

    ear: Side
    type: LossType
    grade: str
    shape: str
    confidence: float
    flags: tuple[str, ...]
    needs_referral: bool
    reason: str
    average_db_hl: float | None = None
    asymmetry_db: float | None = None
