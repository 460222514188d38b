"""The sound path at the sound card's rate. `SoundPath.process` is all that a device's callback runs."""

import hashlib
from collections.abc import Callable
from pathlib import Path

import numba
import numpy as np

from otofleet.arrays import Floats
from otofleet.dsp.melphase import SAMPLE_RATE_HZ
from otofleet.errors import InputError
from otofleet.hearing_aid.compiled import OPTIONS, Record, dot, push, record
from otofleet.hearing_aid.ear import EAR, advance
from otofleet.hearing_aid.exchange import EXCHANGE
from otofleet.hearing_aid.feedback import MAX_DELAY_SAMPLES
from otofleet.hearing_aid.limiter import CEILING_WINDOW_MS, GUARD, guard
from otofleet.hearing_aid.resampler import CARD_RATES_HZ, polyphase_filters

_LOUDEST_INPUT = 100.0
_ROUND_TRIP_SLACK_MS = 1.0
_STATE = record(ear=EAR, guard=GUARD, inputs=1024, outputs=128, count=int, lag=int, newest_output=int)


def block_samples_for(sample_rate_hz: int) -> int:
    """The default block of a sound card: 1.3 to 1.5 ms."""
    return 128 if sample_rate_hz > 48_000 else 64


def _compile(sources: str) -> Callable[..., None]:
    def process(
        states: Record,
        settings: Record,
        exchanges: Record,
        down: Floats,
        up: Floats,
        window: int,
        microphone: Floats,
        receiver: Floats,
    ) -> None:
        if not sources:  # Numba's cache watches one file only, but it also keys on what a closure holds
            return
        for side in range(len(states)):
            state, wanted, column = states[side], settings[side], min(side, microphone.shape[1] - 1)
            for frame in range(len(microphone)):
                sample = microphone[frame, column]
                newest = push(
                    state.inputs, state.count, sample if 1e-12 < abs(sample) < _LOUDEST_INPUT else 0
                )
                state.count += 1
                # `lag` is the time since the last 16 kHz sample, in ticks of both rates' common multiple.
                state.lag += len(down)
                if state.lag >= len(up) or not state.ear.started:
                    state.lag %= len(up)
                    heard = dot(down[max(len(down) - 1 - state.lag, 0)], state.inputs, newest)
                    played = advance(state.ear, wanted, exchanges[side], heard)
                    state.newest_output = push(state.outputs, exchanges[side].count, played)
                output = float(dot(up[state.lag], state.outputs, state.newest_output))
                receiver[frame, side] = guard(
                    state.guard, output, window, state.ear.guard_power, wanted.most_amplitude
                )

    compiled: Callable[..., None] = numba.njit(process, cache=True, nogil=True, **OPTIONS)
    return compiled


def _source_digest() -> str:
    library = Path(__file__).parent.parent
    files = [*library.glob("hearing_aid/*.py"), library / "dsp/melphase.py", library / "audiology/fitting.py"]
    return hashlib.sha256(b"".join(file.read_bytes() for file in sorted(files))).hexdigest()


_process = _compile(_source_digest())


class SoundPath:
    """`settings` holds one EAR_SETTINGS per ear. Assign a new array at any time: the path glides to it.

    `exchange` is an array of one EXCHANGE per ear. Unless `faded_in`, the sound rises over the first second.
    `round_trip_ms`, the card's delay from output back to input, is where the search for a leak begins.
    """

    def __init__(
        self,
        sample_rate_hz: int,
        settings: Record,
        *,
        exchange: Record = None,
        round_trip_ms: float = 0.0,
        faded_in: bool = False,
    ) -> None:
        if sample_rate_hz not in CARD_RATES_HZ:
            rates = ", ".join(str(rate) for rate in sorted(CARD_RATES_HZ))
            raise InputError(f"the sound path runs at {rates} Hz, not at {sample_rate_hz} Hz")
        self.settings = settings
        self.exchange = np.zeros(len(settings), EXCHANGE) if exchange is None else exchange
        self.state: Record = np.zeros(len(settings), _STATE)
        self.state["ear"]["fade"] = faded_in & ~settings["muted"]
        delay_samples = (round_trip_ms - _ROUND_TRIP_SLACK_MS) * SAMPLE_RATE_HZ / 1000
        self.state["ear"]["canceller"]["delay_samples"] = np.clip(delay_samples, 1, MAX_DELAY_SAMPLES)
        self._down, self._up = polyphase_filters(sample_rate_hz)
        self._window = sample_rate_hz * CEILING_WINDOW_MS // 1000
        self.process(np.zeros((0, 1), np.float32), np.zeros((0, len(settings)), np.float32))  # compiles

    def process(self, microphone: Floats, receiver: Floats) -> None:
        """Fill `receiver`, (frames, ears), from `microphone`, (frames, ears or 1). Any number of frames."""
        _process(
            self.state, self.settings, self.exchange, self._down, self._up, self._window, microphone, receiver
        )
