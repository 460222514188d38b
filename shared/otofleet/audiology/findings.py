"""What the classifier says of one ear."""

from typing import Literal, TypeAlias

from otofleet.audiology.audiogram import Side
from otofleet.values import Value

LossType: TypeAlias = Literal["normal", "conductive", "sensorineural", "mixed", "undetermined"]


class Finding(Value):
    ear: Side
    type: LossType
    grade: str
    shape: str
    confidence: float
    flags: tuple[str, ...]
    needs_referral: bool
    reason: str
