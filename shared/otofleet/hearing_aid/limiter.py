"""The ceiling, held twice: by a limiter that sounds smooth, and by a last guard that cannot be passed."""

import numpy as np

from otofleet.dsp.melphase import SAMPLE_RATE_HZ
from otofleet.hearing_aid.compiled import Record, flushed, record, stage

CEILING_WINDOW_MS = 10
LIMITER_MARGIN_DB = 1.0

_MARGIN = 10 ** (-LIMITER_MARGIN_DB / 20)
_GUARD_MARGIN = 10 ** (-0.2 / 10)
_CREST = 10 ** (10 / 20)
_FAST, _SETTLE, _RECOVER = (1000 / SAMPLE_RATE_HZ / time_ms for time_ms in (3, 50, 100))
_LONGEST_WINDOW = 1024

LIMITER = record(power=float, peak=float, held_cut=float)
GUARD = record(energies=np.dtype(("f8", _LONGEST_WINDOW)), total=float, position=int)


@stage
def limiter_gain(state: Record, sample: float, ceiling_power: float, most_amplitude: float) -> float:
    """It lets go at once after a short burst, and slowly after a long one, which keeps loud tones clean."""
    state.power = flushed(state.power + _FAST * (sample * sample - state.power))
    state.peak = max(abs(sample), flushed(state.peak * (1 - _FAST)))
    ceiling = np.sqrt(ceiling_power)
    excess = max(np.sqrt(state.power) / ceiling, state.peak / min(most_amplitude, _CREST * ceiling)) / _MARGIN
    cut = 1 - 1 / max(excess, 1.0)
    rate = _SETTLE if cut > state.held_cut else _RECOVER
    state.held_cut = flushed(state.held_cut + rate * (cut - state.held_cut))
    return float(1 - max(cut, state.held_cut))


@stage
def guard(state: Record, sample: float, window: int, ceiling_power: float, most_amplitude: float) -> float:
    """Pass only as much of a sample as keeps the last `window` samples under the ceiling. NaN becomes 0."""
    others = state.total - state.energies[state.position]
    room = min(_GUARD_MARGIN * ceiling_power * window - others, 0.999 * most_amplitude * most_amplitude)
    if not sample * sample <= room:
        sample = np.sign(sample) * np.sqrt(room) if room > 0 and sample == sample else 0.0
    state.energies[state.position] = sample * sample
    state.total = others + sample * sample
    state.position += 1
    if state.position == window:  # sum afresh, so that rounding errors never build up
        state.position, state.total = 0, 0.0
        for position in range(window):
            state.total += state.energies[position]
    return sample
