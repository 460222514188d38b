"""Sound for a clinician to compare. Everything is on one scale and nothing is normalised."""

import io
from functools import cache
from typing import Literal, TypeAlias

import soundfile

from otofleet import sample_audio
from otofleet.arrays import Floats
from otofleet.dsp.levels import db_to_amplitude
from otofleet.dsp.melphase import SAMPLE_RATE_HZ
from otofleet_console.store.database import Row

FULL_SCALE_DB_SPL = 120.0

Place: TypeAlias = Literal["cafe", "street", "fan", "quiet room"]


def _on_scale(samples: Floats, full_scale_db_spl: float) -> Floats:
    return samples * float(db_to_amplitude(full_scale_db_spl - FULL_SCALE_DB_SPL))


@cache
def scene_samples(place: Place) -> Floats:
    return _on_scale(sample_audio.sample_scene(place).noisy, sample_audio.FULL_SCALE_DB_SPL)


def clip_samples(clip: Row) -> Floats:
    """A clip from a device that is not calibrated is taken to be on this scale already."""
    samples, _ = soundfile.read(io.BytesIO(clip.wav), dtype="float32")
    return _on_scale(samples, clip.full_scale_db_spl or FULL_SCALE_DB_SPL)


def as_wav(samples: Floats) -> bytes:
    content = io.BytesIO()
    soundfile.write(content, samples, SAMPLE_RATE_HZ, format="WAV", subtype="FLOAT")
    return content.getvalue()
