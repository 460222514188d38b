"""A small frequency shift. It lets the canceller tell the aid's own sound from a tone in the room."""

import numpy as np

from otofleet.dsp.melphase import SAMPLE_RATE_HZ
from otofleet.hearing_aid.compiled import Record, flushed, record, stage

SHIFT_HZ = 12.0

_TURN = 2 * np.pi * SHIFT_HZ / SAMPLE_RATE_HZ
# Two chains of second-order allpass filters, fitted to stay 90 degrees apart, within 1, from 200 Hz up.
_ALLPASS = np.array([[0.14379, 0.74876], [0.46650, 0.92839]])

SHIFTER = record(memory=np.dtype(("f8", (2, 2, 2))), delayed=float, phase=float)


@stage
def _chain(state: Record, chain: int, parity: int, sample: float) -> float:
    for section in range(2):
        coefficient = _ALLPASS[chain, section]
        output = coefficient * sample + state.memory[chain, section, parity]
        state.memory[chain, section, parity] = flushed(coefficient * output - sample)
        sample = output
    return sample


@stage
def shift(state: Record, count: int, sample: float, wanted: bool) -> float:
    """When no longer `wanted`, the shift finishes its turn, so that stopping makes no click."""
    in_phase = _chain(state, 0, count & 1, sample)
    quadrature, state.delayed = state.delayed, _chain(state, 1, count & 1, sample)
    if not wanted and state.phase == 0:
        return in_phase
    state.phase += _TURN
    if state.phase >= 2 * np.pi:
        state.phase = 0.0
    return float(in_phase * np.cos(state.phase) - quadrature * np.sin(state.phase))
