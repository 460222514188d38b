"""The only ways by which audio leaves the device. Neither takes sound from before the wearer consented."""

from collections import deque

import numpy as np

from otofleet.arrays import Pcm
from otofleet.dsp.levels import float_to_pcm, pcm_to_float
from otofleet.dsp.melphase import HOP_SAMPLES, SAMPLE_RATE_HZ
from otofleet.dsp.scene import Scene
from otofleet.hearing_aid.compiled import Record
from otofleet.hearing_aid.exchange import RING_SAMPLES, read_heard, write_returned
from otofleet.messages.device import Consent
from otofleet.messages.frames import CHUNK_SAMPLES, audio_frame, parse_frame

RETURNED_DELAY_MS = 250.0
CLIP_CHUNKS = 10 * SAMPLE_RATE_HZ // CHUNK_SAMPLES

_MOST_CHUNKS_BEHIND = 8
_NOISE_SCENES = 7  # 14 s, which covers a clip with some to spare
_NOISE_OVER_SPEECH_DB = 15.0
_AUDIBLE_DB_SPL = 45.0
_CHUNKS_BETWEEN_NOISE_CLIPS = 360 * CLIP_CHUNKS


class Microphone:
    """The first ear's sound in chunks. They are numbered by sample count, so no clock can disorder them."""

    def __init__(self, exchange: Record) -> None:
        self._exchange = exchange
        self._next_chunk = 0
        self._clip: deque[Pcm] = deque(maxlen=CLIP_CHUNKS)
        self._noise_scenes = 0
        self._next_noise_clip = 0

    def consent_changed(self) -> None:
        self._next_chunk = -(-self._count() // CHUNK_SAMPLES)
        self._clip.clear()
        self._noise_scenes = 0

    def _count(self) -> int:
        return int(self._exchange["count"][0])

    def new_frames(self, consent: Consent) -> list[bytes]:
        """The frames to stream since the last call. After a stall, old chunks are left out."""
        stop = self._count() // CHUNK_SAMPLES
        numbers = range(max(self._next_chunk, stop - _MOST_CHUNKS_BEHIND), stop)
        self._next_chunk = max(self._next_chunk, stop)
        frames = []
        for number in numbers if consent >= Consent.CLIPS else ():
            pcm = float_to_pcm(
                read_heard(self._exchange[0], number * CHUNK_SAMPLES, (number + 1) * CHUNK_SAMPLES)
            )
            self._clip.append(pcm)
            if consent >= Consent.STREAMING:
                frames.append(audio_frame(number, pcm.tobytes()))
        return frames

    def take_returned(self, frame: bytes) -> None:
        number, pcm = parse_frame(frame)
        start = number * CHUNK_SAMPLES - HOP_SAMPLES
        if pcm and 0 < self._count() - start < RING_SAMPLES // 2:
            write_returned(self._exchange, start, pcm_to_float(np.frombuffer(pcm, np.int16)))

    def clip(self) -> Pcm | None:
        """Up to the last ten seconds."""
        return np.concatenate(self._clip) if self._clip else None

    def noise_clip(self, scene: Scene, consent: Consent) -> Pcm | None:
        """At most once an hour: ten seconds of noise in which the denoiser found no speech."""
        is_noise = scene.noise_db_spl > max(_AUDIBLE_DB_SPL, scene.speech_db_spl + _NOISE_OVER_SPEECH_DB)
        self._noise_scenes = self._noise_scenes + 1 if is_noise and consent >= Consent.TRAINING else 0
        if self._noise_scenes < _NOISE_SCENES or self._next_chunk < self._next_noise_clip:
            return None
        self._next_noise_clip = self._next_chunk + _CHUNKS_BETWEEN_NOISE_CLIPS
        clip = self.clip()
        return None if clip is None else clip[: -SAMPLE_RATE_HZ // 2]  # its very end has not been judged
