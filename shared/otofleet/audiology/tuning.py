"""Tuning a wearer's noise programs to the places they are really in. Time is the scenes' own length."""

from dataclasses import dataclass, field

import numpy as np

from otofleet.audiology.curves import Decibels, across_frequency
from otofleet.audiology.fitting import FREQUENCIES_HZ, Program, Tuning
from otofleet.audiology.standard import SPEECH_SPECTRUM_DB
from otofleet.dsp.scene import OCTAVES_HZ, Scene

NOISY_FROM_DB_SPL = 52.0
FIRST_AFTER_S = 3.9
HOLD_S = 60.0
REPEAT_EVERY_S = 20.0
NOTICEABLE_DB = 2.0

_MEMORY_S = 300.0
_SPEECH_WITHIN_DB = 6.0
_SPEECH_OCTAVES_DB = np.array([SPEECH_SPECTRUM_DB[FREQUENCIES_HZ.index(hz)] + 4.8 for hz in OCTAVES_HZ])
# The octaves that carry most of speech's meaning are cut least while there is speech to follow.
_DEEPEST_CUTS_IN_SPEECH_DB = np.array([8, 8, 5, 2, 1, 1, 3])


@dataclass(slots=True)
class _Place:
    """The recent average of one kind of scene: its speech level, its noise level, then its noise octaves."""

    seconds: float = 0.0
    levels_db_spl: Decibels = field(default_factory=lambda: np.zeros(2 + len(OCTAVES_HZ)))

    def add(self, scene: Scene) -> None:
        self.seconds = min(self.seconds + scene.seconds, max(_MEMORY_S, scene.seconds))
        heard = np.array([scene.speech_db_spl, scene.noise_db_spl, *scene.noise_octaves_db_spl])
        self.levels_db_spl += (heard - self.levels_db_spl) * scene.seconds / self.seconds


class Tuner:
    """One device's listening. A tuning changes at most once a minute, and only by an amount one can hear."""

    __slots__ = ("_changed_ago_s", "_noise", "_sent_ago_s", "_settings_db", "_speech_in_noise")

    def __init__(self) -> None:
        self._speech_in_noise, self._noise = _Place(), _Place()
        self._settings_db: Decibels | None = None
        self._changed_ago_s = self._sent_ago_s = 0.0

    def hear(self, scene: Scene) -> Tuning | None:
        """A tuning, when it is new or due to be repeated in case the last was lost."""
        self._changed_ago_s += scene.seconds
        self._sent_ago_s += scene.seconds
        changed = False
        if scene.noise_db_spl >= NOISY_FROM_DB_SPL:
            has_speech = scene.speech_db_spl > scene.noise_db_spl - _SPEECH_WITHIN_DB
            (self._speech_in_noise if has_speech else self._noise).add(scene)
            changed = self._reconsider()
        if self._settings_db is None or not (changed or self._sent_ago_s >= REPEAT_EVERY_S):
            return None
        self._sent_ago_s = 0.0
        speech_in_noise, noise = (_program(settings_db) for settings_db in self._settings_db)
        return Tuning(speech_in_noise=speech_in_noise, noise=noise)

    def _reconsider(self) -> bool:
        places = self._speech_in_noise, self._noise
        held = self._settings_db is not None and self._changed_ago_s < HOLD_S
        if held or sum(place.seconds for place in places) < FIRST_AFTER_S:
            return False
        # Until a kind of place has been heard for long enough, the other stands in for it.
        longest = max(places, key=lambda place: place.seconds)
        talking, alone = (place if place.seconds >= FIRST_AFTER_S else longest for place in places)
        wanted_db = np.array([_for_speech(talking.levels_db_spl), _for_comfort(alone.levels_db_spl)])
        if self._settings_db is not None and np.abs(wanted_db - self._settings_db).max() < NOTICEABLE_DB:
            return False
        self._settings_db, self._changed_ago_s = wanted_db, 0.0
        return True


def _for_speech(levels_db_spl: Decibels) -> list[float]:
    """Cut the octaves where noise covers speech, and reduce noise more as the ratio worsens."""
    speech_db_spl, noise_db_spl, *octaves_db_spl = levels_db_spl
    ratios_db = max(speech_db_spl, 60) + _SPEECH_OCTAVES_DB - octaves_db_spl
    cuts_db = np.clip(0.5 * (9 - ratios_db), 0, _DEEPEST_CUTS_IN_SPEECH_DB)
    return [float(np.interp(speech_db_spl - noise_db_spl, (-3, 15), (14, 8))), *cuts_db]


def _for_comfort(levels_db_spl: Decibels) -> list[float]:
    """Cut each octave by half of its noise above 50 dB SPL, and reduce noise more as it grows."""
    _, noise_db_spl, *octaves_db_spl = levels_db_spl
    cuts_db = np.clip(0.5 * (np.array(octaves_db_spl) - 50), 0, 12)
    return [float(np.interp(noise_db_spl, (NOISY_FROM_DB_SPL, 80), (10, 18))), *cuts_db]


def _program(settings_db: Decibels) -> Program:
    noise_reduction_db, *cuts_db = settings_db.tolist()
    offset_db = 0.0 - across_frequency(dict(zip(OCTAVES_HZ, cuts_db, strict=True)), FREQUENCIES_HZ).round(1)
    return Program(offset_db=offset_db.tolist(), noise_reduction_db=round(noise_reduction_db, 1))
