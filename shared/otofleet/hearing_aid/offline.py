"""The device's sound path over a recording, with the delays that a device would have."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import lru_cache
from itertools import chain
from typing import Literal

import numpy as np
import soxr

from otofleet.arrays import Floats
from otofleet.audiology.audiogram import Side
from otofleet.audiology.fitting import Fitting, ProgramName
from otofleet.denoising.network import Network
from otofleet.dsp.levels import db_to_amplitude
from otofleet.dsp.melphase import SAMPLE_RATE_HZ
from otofleet.errors import InputError
from otofleet.hearing_aid.calibration import EarCalibration
from otofleet.hearing_aid.compiled import Record
from otofleet.hearing_aid.ear_settings import Controls, ear_settings
from otofleet.hearing_aid.path import SoundPath, block_samples_for
from otofleet.hearing_aid.steering import STRIDE_SAMPLES, ProgramChooser, Steering

CARD_RATE_HZ = 48_000
BLOCK_SAMPLES = block_samples_for(CARD_RATE_HZ)
BUFFER_SAMPLES = 2 * BLOCK_SAMPLES
"""A card fills one block before the callback, and plays the result after the block that is playing."""

_STRIDE = STRIDE_SAMPLES * CARD_RATE_HZ // SAMPLE_RATE_HZ
_STEERING_LAG = BLOCK_SAMPLES  # the block ends, and the model runs before the next callback
_RECEIVER_FULL_SCALE_DB_SPL = 130.0

_network = lru_cache(maxsize=2)(Network)


class SimulatedAid:
    """One ear on an ideal 48 kHz card. Input and output share one full scale, so output may pass 1.0."""

    def __init__(
        self,
        fitting: Fitting,
        *,
        ear: Side = "left",
        program: ProgramName | Literal["auto"] = "quiet",
        full_scale_db_spl: float = 120.0,
        denoise: bool = True,
        volume_db: float = 0.0,
        model: bytes | None = None,
    ) -> None:
        if getattr(fitting, ear) is None:
            raise InputError(f"the fitting has nothing for the {ear} ear")
        if not 60 <= full_scale_db_spl <= 160:
            raise InputError(f"a full scale of {full_scale_db_spl:g} dB SPL is outside 60 to 160")
        self._fitting, self._ear = fitting, ear
        self._calibration = EarCalibration(
            microphone_full_scale_db_spl=full_scale_db_spl,
            receiver_full_scale_db_spl=_RECEIVER_FULL_SCALE_DB_SPL,
        )
        self._scale = np.float32(db_to_amplitude(_RECEIVER_FULL_SCALE_DB_SPL - full_scale_db_spl))
        self._chooser = ProgramChooser() if program == "auto" else None
        self.controls = Controls(
            program="quiet" if program == "auto" else program,
            volume_db=volume_db,
            denoise=denoise,
        )
        self.path = SoundPath(
            CARD_RATE_HZ, self._settings(), round_trip_ms=1000 * BUFFER_SAMPLES / CARD_RATE_HZ, faded_in=True
        )
        steered = denoise or self._chooser
        self._steering = Steering(_network(model), self.path.exchange, full_scale_db_spl) if steered else None
        self.queued = np.zeros(BUFFER_SAMPLES, np.float32)
        self._until_steering = _STRIDE + _STEERING_LAG

    def _settings(self) -> Record:
        return ear_settings(self._fitting, self._ear, self._calibration, self.controls)

    def process(self, samples: Floats) -> Floats:
        """Any number of samples at CARD_RATE_HZ in, as many out."""
        microphone = np.array(samples, np.float32)[:, None]
        receiver = np.empty_like(microphone)
        done = 0
        while self._steering and len(samples) - done >= self._until_steering:
            part = slice(done, done + self._until_steering)
            self.path.process(microphone[part], receiver[part])
            done, self._until_steering = part.stop, _STRIDE
            if (scene := self._steering.catch_up()) and self._chooser:
                self.controls = replace(self.controls, program=self._chooser.hear(scene))
                self.path.settings = self._settings()
        self.path.process(microphone[done:], receiver[done:])
        self._until_steering -= len(samples) - done
        output = np.concatenate([self.queued, receiver[:, 0] * self._scale])
        self.queued = output[len(samples) :]
        return output[: len(samples)]

    def stream(self, blocks: Iterable[Floats], sample_rate_hz: int) -> Iterator[Floats]:
        """Process a recording at any rate, block by block. Changing the rate shifts nothing in time."""
        if sample_rate_hz == CARD_RATE_HZ:
            yield from map(self.process, blocks)
            return
        to_card = soxr.ResampleStream(sample_rate_hz, CARD_RATE_HZ, 1)
        from_card = soxr.ResampleStream(CARD_RATE_HZ, sample_rate_hz, 1)
        owed = 0
        for block in chain(blocks, [None]):
            last = block is None
            owed += 0 if block is None else len(block)
            # A little silence at the end makes up for rounding in the two changes of rate.
            finite = np.zeros(16) if block is None else np.nan_to_num(block, posinf=0, neginf=0)
            played = self.process(to_card.resample_chunk(finite.astype(np.float32), last))
            output = from_card.resample_chunk(played, last)[:owed]
            owed -= len(output)
            yield output


def hear(
    samples: Floats,
    sample_rate_hz: int,
    fitting: Fitting,
    *,
    ear: Side = "left",
    program: ProgramName | Literal["auto"] = "quiet",
    full_scale_db_spl: float = 120.0,
    denoise: bool = True,
    model: bytes | None = None,
) -> Floats:
    """What a wearer would hear of a mono recording: the same rate and length, with the delay kept."""
    aid = SimulatedAid(
        fitting, ear=ear, program=program, full_scale_db_spl=full_scale_db_spl, denoise=denoise, model=model
    )
    return np.concatenate(list(aid.stream([samples], sample_rate_hz)))
