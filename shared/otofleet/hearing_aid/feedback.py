"""The feedback canceller: models of the leak from receiver to microphone. `whistle` decides on their use.

Two NLMS filters learn the leak from signals whitened by linear prediction (the prediction error method). The
steady filter is the one subtracted. The scout learns fast and roughly, and a frozen copy of it is on trial.
"""

import numpy as np

from otofleet.arrays import Floats
from otofleet.hearing_aid.compiled import Record, dot, push, record, stage

TAPS = 128
MAX_DELAY_SAMPLES = 768
PERIOD_SAMPLES = 384

_HISTORY = 2048
_ORDER = 16
_WINDOW = (np.hanning(PERIOD_SAMPLES + 2)[1:-1]).astype(np.float32)
_SCOUT_STEP = 0.4
_FADE_SAMPLES = 64

CANCELLER = record(
    played=2 * _HISTORY,
    white_played=2 * _HISTORY,
    heard=2 * _HISTORY,
    cleaned=2 * _HISTORY,
    steady=TAPS,
    scout=TAPS,
    frozen=TAPS,
    whitener=_ORDER,
    windowed=PERIOD_SAMPLES + _ORDER,
    lags=np.dtype(("f8", _ORDER)),
    heard_energy=float,
    steady_energy=float,
    frozen_energy=float,
    error_power=float,
    played_power=float,
    step=float,
    delay_samples=int,
    cancelling=bool,
    share=float,
)


@stage
def cancel(state: Record, count: int, heard: np.float32) -> np.float32:
    """Take the leak out of one microphone sample. The filters start `delay_samples` behind the output."""
    newest = push(state.heard, count, heard)
    start = (newest + state.delay_samples) & (_HISTORY - 1)
    state.share = min(max(state.share + (1 if state.cancelling else -1) / _FADE_SAMPLES, 0.0), 1.0)
    cleaned = heard
    if state.share:
        cleaned -= np.float32(state.share) * dot(state.steady, state.played, start)
    push(state.cleaned, count, cleaned)

    white = state.white_played
    push(white, count, dot(state.whitener, state.played, start))
    white_heard = dot(state.whitener, state.heard, newest)
    steady_error = scout_error = frozen_error = white_heard
    energy = np.float32(1e-18)
    for tap in range(TAPS):
        value = white[np.uint64(newest + tap)]
        steady_error -= state.steady[tap] * value
        scout_error -= state.scout[tap] * value
        frozen_error -= state.frozen[tap] * value
        energy += value * value
    state.heard_energy += white_heard * white_heard
    state.steady_energy += steady_error * steady_error
    state.frozen_energy += frozen_error * frozen_error

    # A sound that starts reaches the error before the output, and would throw the filters far off.
    bound = 2 * np.sqrt(state.error_power) + 1e-9
    state.error_power += (min(steady_error**2, 4 * bound**2) + 1e-20 - state.error_power) / TAPS
    state.played_power += (state.played[start] ** 2 + 1e-20 - state.played_power) / TAPS
    norm = energy + TAPS * (1e-4 * state.played_power + 0.1 * state.error_power)
    steady_move = np.float32(state.step * min(max(steady_error, -bound), bound) / norm)
    scout_move = np.float32(_SCOUT_STEP * min(max(scout_error, -bound), bound) / norm)
    for tap in range(TAPS):
        value = white[np.uint64(newest + tap)]
        state.steady[tap] += steady_move * value
        state.scout[tap] += scout_move * value
    return cleaned


@stage
def copy_taps(target: Floats, source: Floats, factor: float) -> None:
    for tap in range(TAPS):
        target[tap] = source[tap] * factor if abs(source[tap]) > 1e-12 else 0


@stage
def fit_whitener(state: Record, newest: int) -> float:
    """Levinson-Durbin on the last period. Returns the share of its power that cannot be predicted."""
    windowed, lags, whitener = state.windowed, state.lags, state.whitener
    for index in range(PERIOD_SAMPLES):
        windowed[index] = state.cleaned[newest + index] * _WINDOW[index]
    for lag in range(_ORDER):
        lags[lag], whitener[lag] = dot(windowed[:PERIOD_SAMPLES], windowed, lag), 0
    whitener[0] = 1
    error = power = lags[0] * 1.0001 + 1e-20
    for order in range(1, _ORDER):
        reflection = 0.0
        for lag in range(order):
            reflection -= whitener[lag] * lags[order - lag] / error
        reflection = min(max(reflection, -0.9999), 0.9999)
        for low in range(order // 2 + 1):
            first, second = whitener[low], whitener[order - low]
            whitener[low], whitener[order - low] = first + reflection * second, second + reflection * first
        error *= 1 - reflection * reflection
    return float(error / power)


@stage
def whiten_again(state: Record, count: int, newest: int) -> None:
    """Redo the filters' input with a new whitener or delay, since any mismatch would count as leak."""
    start = (newest + state.delay_samples) & (_HISTORY - 1)
    for tap in range(TAPS):
        push(state.white_played, count - tap, dot(state.whitener, state.played, start + tap))
