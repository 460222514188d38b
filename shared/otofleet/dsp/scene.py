"""Scene statistics: how loud the speech and the noise around a wearer are. They cannot be heard as sound."""

from typing import Annotated

import numpy as np
from pydantic import Field

from otofleet.arrays import Floats
from otofleet.dsp.melphase import BAND_CENTRES_HZ, BANDS, HOP_SAMPLES, SAMPLE_RATE_HZ
from otofleet.values import Value

OCTAVES_HZ = (125, 250, 500, 1000, 2000, 4000, 8000)
SCENE_FRAMES = 200
SCENE_SUMS = 2 * BANDS

_OCTAVE_OF_BAND = np.rint(np.log2(np.maximum(BAND_CENTRES_HZ, OCTAVES_HZ[0]) / OCTAVES_HZ[0])).astype(int)
_TO_OCTAVES = np.eye(len(OCTAVES_HZ))[_OCTAVE_OF_BAND] * (BAND_CENTRES_HZ[:, None] > 75)
_Level = Annotated[float, Field(ge=0, le=160)]


class Scene(Value):
    seconds: float = Field(gt=0, le=3600)
    speech_db_spl: _Level
    noise_db_spl: _Level
    noise_octaves_db_spl: tuple[_Level, ...] = Field(min_length=len(OCTAVES_HZ), max_length=len(OCTAVES_HZ))


def scene_sums(mel_power: Floats, gains: Floats) -> Floats:
    """Sum over the first axis, frames, the power that the gains keep and the power that they remove.

    The result is (..., SCENE_SUMS). The sums of successive chunks add up.
    """
    kept, removed = mel_power * np.square(gains), mel_power * np.square(1 - gains)
    return np.concatenate([kept.sum(axis=0), removed.sum(axis=0)], axis=-1)


def describe_scene(sums: Floats, frames: int, full_scale_db_spl: float) -> Scene:
    """The scene that one stream's `scene_sums` over `frames` frames stand for."""
    speech, noise = sums.reshape(2, BANDS) @ _TO_OCTAVES / frames
    powers = np.array([speech.sum(), noise.sum(), *noise])
    levels = np.clip(10 * np.log10(powers + 1e-20) + full_scale_db_spl, 0, 160).round(1).tolist()
    return Scene(
        seconds=frames * HOP_SAMPLES / SAMPLE_RATE_HZ,
        speech_db_spl=levels[0],
        noise_db_spl=levels[1],
        noise_octaves_db_spl=levels[2:],
    )
