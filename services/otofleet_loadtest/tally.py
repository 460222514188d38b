"""The books of one generator process: every chunk's fate, its latency, and whether its sound was right."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass, field

import numpy as np

from otofleet.denoising.streams import LAG_SAMPLES
from otofleet.messages.frames import CHUNK_SAMPLES
from otofleet_loadtest.tapes import Tapes

MATCH_DB = -50
_BUCKETS_PER_E = 100  # latencies are kept to 1%
_CHECK_EVERY_CHUNKS = 64
_AUDIBLE_ENERGY = CHUNK_SAMPLES * 100.0**2


class Latencies(Counter[int]):
    """A histogram with logarithmic buckets. Percentiles round up."""

    def add(self, latency_ms: float) -> None:
        self[math.ceil(_BUCKETS_PER_E * math.log(max(latency_ms, 0.01)))] += 1

    def percentile_ms(self, percent: float) -> float | None:
        remaining = self.total() * percent / 100
        for bucket in sorted(self):
            remaining -= self[bucket]
            if remaining <= 0:
                return round(math.exp(bucket / _BUCKETS_PER_E), 2)
        return None


@dataclass
class Tally:
    """`sent`, `shed` and `latencies` are by the second of the run in which a chunk was due."""

    sent: Counter[int] = field(default_factory=Counter)
    shed: Counter[int] = field(default_factory=Counter)
    latencies: defaultdict[int, Latencies] = field(default_factory=lambda: defaultdict(Latencies))
    lateness: Latencies = field(default_factory=Latencies)
    events: Counter[str] = field(default_factory=Counter)
    longest_silence_s: float = 0
    busiest_cpu_share: float = 0
    returned_pcm: dict[int, bytes] = field(default_factory=dict)

    def merge(self, other: "Tally") -> None:
        self.sent.update(other.sent)
        self.shed.update(other.shed)
        self.lateness.update(other.lateness)
        self.events.update(other.events)
        for second, latencies in other.latencies.items():
            self.latencies[second].update(latencies)
        self.longest_silence_s = max(self.longest_silence_s, other.longest_silence_s)
        self.busiest_cpu_share = max(self.busiest_cpu_share, other.busiest_cpu_share)
        self.returned_pcm |= other.returned_pcm


class AudioCheck:
    """Checks returned chunks a few dozen at a time.

    Up to a stream's first gap, a chunk must be within MATCH_DB of the offline run, not counting differences
    of one 16-bit step, which are rounding. After a gap the states differ, and a weaker law is checked:
    gains between 0 and 1 leave the output correlated with the device's own input.
    """

    def __init__(self, tapes: Tapes, events: Counter[str]) -> None:
        self._sent, self._expected = (
            tape[:, :-LAG_SAMPLES].reshape(tapes.count, -1, CHUNK_SAMPLES)
            for tape in (tapes.sent(), tapes.expected())
        )
        self._events = events
        self._waiting: list[tuple[int, int, bool, bytes]] = []

    def add(self, tape: int, chunk: int, unbroken: bool, pcm: bytes) -> None:
        self._waiting.append((tape, chunk, unbroken, pcm))
        if len(self._waiting) >= _CHECK_EVERY_CHUNKS:
            self.flush()

    def flush(self) -> None:
        if not self._waiting:
            return
        *columns, pcm = zip(*self._waiting, strict=True)
        tapes, chunks, unbroken = map(np.array, columns)
        self._waiting.clear()
        returned = np.frombuffer(b"".join(pcm), "<i2").reshape(-1, CHUNK_SAMPLES).astype(np.float32)

        expected = self._expected[tapes[unbroken], chunks[unbroken]].astype(np.float32)
        error = np.maximum(np.abs(returned[unbroken] - expected) - 1, 0)
        error[chunks[unbroken] == 0, :LAG_SAMPLES] = 0  # precedes the recording, so no offline run has it
        wrong = np.vecdot(error, error) > 10 ** (MATCH_DB / 10) * np.vecdot(expected, expected)

        rest, own = returned[~unbroken], self._sent[tapes[~unbroken], chunks[~unbroken]].astype(np.float32)
        energy = np.vecdot(rest, rest)
        foreign = (energy > _AUDIBLE_ENERGY) & (np.vecdot(rest, own) < 0.2 * energy)
        self._events.update(compared=len(wrong), mismatched=int(wrong.sum()), foreign=int(foreign.sum()))
