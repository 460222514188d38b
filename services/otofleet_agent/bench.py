"""Playing and recording test sounds on the real card, for `check` and `calibrate`."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from otofleet.arrays import Floats
from otofleet.dsp.levels import at_level
from otofleet_agent import cards
from otofleet_agent.cards import EARS, CardError
from otofleet_agent.folder import Calibration, Card

_SETTLE_S = 0.5
_LONGEST_ROUND_TRIP_S = 0.5
_CLEAR_PEAK = 8.0
_UNCALIBRATED_PROBE_DBFS, _PROBE_DB_SPL = -45.0, 75.0


@dataclass
class Take:
    """`recorded` is (samples, microphones), and lines up with what was played."""

    sample_rate_hz: int
    recorded: Floats
    dropouts: int


class _Tape:
    def __init__(self) -> None:
        self.position = self.dropouts = 0
        self.full = threading.Event()

    def load(self, sound: Floats, sample_rate_hz: int, microphones: int) -> None:
        self.sound, self.recorded = sound, np.zeros((len(sound), microphones), np.float32)
        self.sample_rate_hz = sample_rate_hz
        self.position = -round(_SETTLE_S * sample_rate_hz)

    def __call__(self, microphone: Floats, receiver: Floats, frames: int, times: Any, gap: Any) -> None:
        """Silence while the card settles, then the sound over and over. The first pass is recorded."""
        positions = np.arange(self.position, self.position + frames)
        receiver[:] = self.sound.take(positions, axis=0, mode="wrap") * (positions >= 0)[:, None]
        kept = (positions >= 0) & (positions < len(self.sound))
        self.recorded[positions[kept]] = microphone[kept]
        self.dropouts += bool(gap and kept.any())
        self.position += frames
        if self.position >= len(self.sound):
            self.full.set()


@contextmanager
def playing(card: Card, sound: Callable[[int], Floats], ears: tuple[bool, ...]) -> Iterator[_Tape]:
    """Repeat a mono sound, made for the card's rate, in the chosen ears."""
    tape = _Tape()
    stream = cards.open_card(card, tape)
    try:
        rate_hz = round(stream.samplerate)
        tape.load(sound(rate_hz)[:, None] * np.array(ears, np.float32), rate_hz, stream.channels[0])
        cards.start(stream)
        yield tape
    finally:
        stream.close()


def record(card: Card, sound: Callable[[int], Floats], ears: tuple[bool, ...] = (True,) * EARS) -> Take:
    with playing(card, sound, ears) as tape:
        if not tape.full.wait(2 * len(tape.sound) / tape.sample_rate_hz + 10):
            raise CardError("the sound card opened but gave no sound. Try a larger --block-samples")
    return Take(tape.sample_rate_hz, tape.recorded, tape.dropouts)


def silence(seconds: float) -> Callable[[int], Floats]:
    return lambda rate_hz: np.zeros(round(seconds * rate_hz), np.float32)


def measure_round_trip_ms(calibration: Calibration) -> float | None:
    """Play a second of soft noise and find it in the input. None if it was not heard without a gap."""
    level_dbfs = min(
        min(_PROBE_DB_SPL - ear.receiver_full_scale_db_spl, -20) if ear else _UNCALIBRATED_PROBE_DBFS
        for ear in (calibration.left, calibration.right)
    )

    def noise(rate_hz: int) -> Floats:
        burst = at_level(np.random.default_rng(0).normal(size=rate_hz).astype(np.float32), level_dbfs)
        return np.pad(burst, (0, round(_LONGEST_ROUND_TRIP_S * rate_hz)))

    take = record(calibration.card, noise)
    played = noise(take.sample_rate_hz)
    cross = np.fft.rfft(take.recorded, axis=0) * np.conj(np.fft.rfft(played))[:, None]
    # Only the phases count, so that a receiver's resonance or a hum cannot smear the peak.
    likeness = np.abs(np.fft.irfft(cross / (np.abs(cross) + 1e-20), axis=0)).max(axis=1)
    delay = int(likeness[: round(_LONGEST_ROUND_TRIP_S * take.sample_rate_hz)].argmax())
    heard = likeness[delay] > _CLEAR_PEAK * np.sqrt(np.mean(likeness**2))
    return 1000 * delay / take.sample_rate_hz if heard and not take.dropouts else None
