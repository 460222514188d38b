"""Published reference data: standard audiograms, the speech spectrum and the threshold of hearing."""

from otofleet.audiology.audiogram import Audiogram, Ear, Threshold

_BISGAARD_HZ = (250, 375, 500, 750, 1000, 1500, 2000, 3000, 4000, 6000)
_BISGAARD_DB_HL = {
    "N1": (10, 10, 10, 10, 10, 10, 15, 20, 30, 40),
    "N2": (20, 20, 20, 22.5, 25, 30, 35, 40, 45, 50),
    "N3": (35, 35, 35, 35, 40, 45, 50, 55, 60, 65),
    "N4": (55, 55, 55, 55, 55, 60, 65, 70, 75, 80),
    "N5": (65, 67.5, 70, 72.5, 75, 80, 80, 80, 80, 80),
    "N6": (75, 77.5, 80, 82.5, 85, 90, 90, 95, 100, 100),
    "N7": (90, 92.5, 95, 100, 105, 105, 105, 105, 105, 105),
    "S1": (10, 10, 10, 10, 10, 10, 15, 30, 55, 70),
    "S2": (20, 20, 20, 22.5, 25, 35, 55, 75, 95, 95),
    "S3": (30, 30, 35, 47.5, 60, 70, 75, 80, 80, 85),
}

BISGAARD = {
    name: Ear(air={hz: Threshold(level_db_hl=db) for hz, db in zip(_BISGAARD_HZ, levels, strict=True)})
    for name, levels in _BISGAARD_DB_HL.items()
}
"""Bisgaard, Vlaming and Dahlquist (2010): flat and moderately sloping N1 to N7, and steep S1 to S3."""

_SPEECH_AT_70_DB_SPL = (
    57.7, 56.8, 60.2, 60.3, 59.0, 62.1, 62.1, 60.5, 56.8, 53.7,
    53.0, 52.0, 48.7, 48.1, 46.8, 45.6, 44.5, 44.3, 43.7,
)  # fmt: skip

SPEECH_SPECTRUM_DB = tuple(round(level - 70, 1) for level in _SPEECH_AT_70_DB_SPL)
"""Byrne and others (1994): third-octave levels of speech against its overall level, at `FREQUENCIES_HZ`."""

FREE_FIELD_THRESHOLD_DB_SPL = (
    20.7, 16.8, 13.8, 11.2, 8.9, 7.2, 6.0, 5.0, 4.4, 4.2,
    3.8, 2.6, 1.0, -1.2, -3.6, -3.9, -1.1, 6.6, 15.3,
)  # fmt: skip
"""ISO 226 (1985): the level of 0 dB HL in a free field, at `FREQUENCIES_HZ`."""


def standard_audiogram(name: str) -> Audiogram:
    """An experienced man of 65 with that standard audiogram in both ears."""
    ear = BISGAARD[name]
    return Audiogram(id=name, left=ear, right=ear, age_years=65, sex="male", experienced=True)
