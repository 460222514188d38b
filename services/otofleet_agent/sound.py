"""The sound process. Its callback runs the path on shared memory, and so waits for nothing."""

import gc
import os
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import soundfile

from otofleet.arrays import Floats
from otofleet.hearing_aid.path import SoundPath, block_samples_for
from otofleet.hearing_aid.steering import STRIDE_SAMPLES
from otofleet_agent import cards
from otofleet_agent.cards import EARS, CardError
from otofleet_agent.folder import Card
from otofleet_agent.shared_memory import Shared, leave_signals_to_parent, parent_is_alive

RECORDING_RATE_HZ = 48_000

_WATCH_S = 0.1
_WATCHES = 20
_MANY_DROPOUTS = 5
_LARGEST_BLOCK_SAMPLES = 1024
_RETRY_WATCHES = 10
_LEAST_DRIFT_S = 60
_PRIORITY = 70
_BLOCKS_AT_ONCE = 4


@dataclass(frozen=True)
class Recording:
    """Mono `samples` at RECORDING_RATE_HZ in place of a microphone. They are played in real time."""

    samples: Floats
    output: Path | None = None
    loop: bool = False


class Callback:
    def __init__(self, shared: Shared) -> None:
        self._shared, self._vitals = shared, shared.vitals
        self._counts = shared.exchange["count"]
        self._stride = 0

    def prepare(self, sample_rate_hz: int, block_samples: int, round_trip_ms: float) -> None:
        """A new path starts from silence."""
        self._path = SoundPath(
            sample_rate_hz, self._shared.settings, exchange=self._shared.exchange, round_trip_ms=round_trip_ms
        )
        self._vitals.sample_rate_hz, self._vitals.block_samples = sample_rate_hz, block_samples

    def __call__(self, microphone: Floats, receiver: Floats, frames: int, times: Any, gap: Any) -> None:
        started_s, vitals = time.perf_counter(), self._vitals
        self._path.process(microphone, receiver)
        if (stride := self._counts.item(-1) // STRIDE_SAMPLES) != self._stride:
            self._stride = stride
            self._shared.stride_passed.release()
        vitals.dropouts += bool(gap)
        vitals.callbacks += 1
        spent_s = time.perf_counter() - started_s
        vitals.total_callback_s += spent_s
        vitals.worst_callback_s = max(vitals.worst_callback_s, spent_s)


def run_sound(shared: Shared, source: Card | Recording, round_trip_ms: float | None) -> None:
    """Make sound until the agent stops or a recording ends."""
    leave_signals_to_parent()
    rehearsal = np.zeros((RECORDING_RATE_HZ // 10, EARS), np.float32)  # brings the code in from the disk
    SoundPath(RECORDING_RATE_HZ, shared.settings).process(rehearsal, rehearsal.copy())
    gc.freeze()
    gc.disable()
    if isinstance(source, Recording):
        _play_recording(shared, source)
        return
    card = source
    while _goes_on(shared):
        try:
            _play_card(shared, card, round_trip_ms, may_grow=source.block_samples is None)
        except _BlocksTooSmall:
            card = card.model_copy(update={"block_samples": 2 * shared.vitals.block_samples})
            round_trip_ms = None
        except CardError as error:
            shared.vitals.complain(str(error))
            for _ in range(_RETRY_WATCHES):
                time.sleep(_WATCH_S * _goes_on(shared))
            gc.collect()
            with suppress(CardError):
                cards.rescan()


def _goes_on(shared: Shared) -> bool:
    shared.vitals.heartbeats += 1
    return not shared.vitals.stopping and parent_is_alive()


class _BlocksTooSmall(Exception):
    """The card drops out all the time. Late sound is better than none."""


def _play_card(shared: Shared, card: Card, round_trip_ms: float | None, *, may_grow: bool) -> None:
    vitals, callback = shared.vitals, Callback(shared)
    stream = cards.open_card(card, callback)
    try:
        callback.prepare(
            round(stream.samplerate), stream.blocksize, round_trip_ms or 1000 * sum(stream.latency)
        )
        vitals.real_time = ask_for_real_time(card)
        cards.start(stream)
        problem = ""
        if may_grow and card.block_samples:
            problem = f"the card drops out with blocks under {card.block_samples}, so sound is late. Check it"
        readings = deque([(vitals.callbacks, vitals.dropouts)], maxlen=_WATCHES)
        meter = DriftMeter(stream.blocksize / stream.samplerate)
        while _goes_on(shared):
            time.sleep(_WATCH_S)
            readings.append((vitals.callbacks, vitals.dropouts))
            callbacks, dropouts = np.subtract(readings[-1], readings[0])
            if dropouts >= _MANY_DROPOUTS and may_grow and stream.blocksize < _LARGEST_BLOCK_SAMPLES:
                raise _BlocksTooSmall
            if callbacks:
                vitals.complain(problem)
                vitals.drift_ppm = meter.drift_ppm(time.monotonic(), *readings[-1])
            elif len(readings) == readings.maxlen:
                vitals.dropouts += 1
                raise CardError("the sound card stopped. Plug it in again")
    finally:
        stream.close()


def ask_for_real_time(card: Card) -> bool:
    """PortAudio's thread inherits this, so the thread that shares its interpreter lock never ranks lower.

    Behind a sound server PortAudio polls busily, and would then starve the very server that it waits for.
    """
    if not cards.find_device(card.output, "output").is_hardware:
        return False
    with suppress(PermissionError, AttributeError):  # only Linux has it
        os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(_PRIORITY))
        return True
    return False


class DriftMeter:
    """How much faster the card's clock runs than the system's, over the last minute or more without a gap."""

    def __init__(self, block_s: float) -> None:
        self._block_s = block_s
        self._since = (0.0, 0, -1)
        self._drift_ppm = 0.0

    def drift_ppm(self, now_s: float, callbacks: int, dropouts: int) -> float:
        start_s, start_callbacks, start_dropouts = self._since
        if dropouts != start_dropouts:
            self._since = (now_s, callbacks, dropouts)
        elif now_s - start_s >= _LEAST_DRIFT_S:
            self._drift_ppm = 1e6 * ((callbacks - start_callbacks) * self._block_s / (now_s - start_s) - 1)
        return self._drift_ppm


def _play_recording(shared: Shared, recording: Recording) -> None:
    block_samples, callback = block_samples_for(RECORDING_RATE_HZ), Callback(shared)
    callback.prepare(RECORDING_RATE_HZ, block_samples, 0)
    played, started_s = 0, time.monotonic()
    with soundfile.SoundFile(
        recording.output or os.devnull, "w", RECORDING_RATE_HZ, EARS, "FLOAT", format="WAV"
    ) as file:
        while _goes_on(shared) and (recording.loop or played < len(recording.samples)):
            start = played % len(recording.samples)
            microphone = recording.samples[start : start + _BLOCKS_AT_ONCE * block_samples, None]
            receiver = np.empty((len(microphone), EARS), np.float32)
            for block in range(0, len(microphone), block_samples):
                part = slice(block, block + block_samples)
                callback(microphone[part], receiver[part], block_samples, None, False)
            if recording.output:
                file.write(receiver)
            played += len(microphone)
            time.sleep(max(started_s + played / RECORDING_RATE_HZ - time.monotonic(), 0))
