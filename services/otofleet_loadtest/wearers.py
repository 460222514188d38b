"""The simulated wearers: Bisgaard's standard audiograms, from mild to severe, in turn."""

from otofleet.audiology.audiogram import Audiogram
from otofleet.audiology.standard import standard_audiogram

_NAMES = ("N3", "S1", "N2", "N4", "S2", "N1", "S3", "N5")
_BONE_FREQUENCIES_HZ = (500, 1000, 2000, 4000)
_BONE_LIMIT_DB_HL = 70


def _with_bone_conduction(audiogram: Audiogram) -> Audiogram:
    """The standard set has air thresholds only. Equal bone thresholds make the loss sensorineural."""
    assert audiogram.left is not None
    bone = {}
    for frequency_hz in _BONE_FREQUENCIES_HZ:
        threshold = audiogram.left.air[frequency_hz]
        beyond = (threshold.level_db_hl or 0) > _BONE_LIMIT_DB_HL
        limit = {"level_db_hl": _BONE_LIMIT_DB_HL, "no_response": True}
        bone[frequency_hz] = threshold.model_copy(update=limit) if beyond else threshold
    ear = audiogram.left.model_copy(update={"bone": bone})
    return audiogram.model_copy(update={"left": ear, "right": ear})


AUDIOGRAMS = tuple(_with_bone_conduction(standard_audiogram(name)) for name in _NAMES)
