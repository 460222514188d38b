"""Feedback cancellation and whistle back-off.

Two NLMS filters model the leak from receiver to microphone, both on signals whitened by linear prediction
(the prediction error method). The steady filter is the one subtracted. The scout learns fast and roughly,
and replaces it when a frozen copy of the scout predicts the microphone much better. A tone in the room can
fool a filter for a moment, but under the frequency shift that solution rotates and its frozen copy fails.

Until a leak shows itself nothing is shifted or subtracted, so an aid that does not leak is left clean.
"""

import numpy as np

from otofleet.arrays import Floats
from otofleet.hearing_aid.compiled import Record, dot, push, record, stage

TAPS = 128
MAX_DELAY_SAMPLES = 800

_HISTORY = 1024
_PERIOD_SAMPLES = 384  # 24 ms. The counts and rates below are per period, but for the filters' steps.
_ORDER = 16
_WINDOW = (np.hanning(_PERIOD_SAMPLES + 2)[1:-1]).astype(np.float32)

_SCOUT_STEP = 0.4
_FRESH_STEP, _SETTLED_STEP, _STEP_DECAY = 0.1, 0.004, 0.85
_PROBE_PERIODS, _HOLD_PERIODS = 6, 125
_PURE_TONE, _RINGING, _STEADY_PITCH = 1e-3, 1e-2, 3e-3
_BACK_OFF_DB, _MOST_BACK_OFF_DB, _RECOVERY_DB = 4.0, 30.0, 0.25

CANCELLER = record(
    played=2 * _HISTORY,
    white_played=2 * _HISTORY,
    heard=2 * _HISTORY,
    cleaned=2 * _HISTORY,
    steady=TAPS,
    scout=TAPS,
    frozen=TAPS,
    whitener=_ORDER,
    scratch=_PERIOD_SAMPLES + _ORDER,
    lags=np.dtype(("f8", _ORDER)),
    last_shape=_ORDER,
    heard_energy=float,
    steady_energy=float,
    frozen_energy=float,
    error_power=float,
    played_power=float,
    step=float,
    benefit=float,
    probed_power=float,
    tonal_periods=int,
    ringing_periods=int,
    shift_periods=int,
    shifted_periods=int,
    cancelling=bool,
    share=float,
    back_off_db=float,
)


@stage
def cancel(state: Record, count: int, heard: np.float32, delay_samples: int) -> np.float32:
    """Take the leak out of one microphone sample. The filters start `delay_samples` behind the output."""
    newest = push(state.heard, count, heard)
    start = (newest + delay_samples) & (_HISTORY - 1)
    state.share = min(max(state.share + (1 if state.cancelling else -1) / 64, 0.0), 1.0)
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
    state.error_power += (min(steady_error * steady_error, 4 * bound * bound) - state.error_power) / 128
    state.played_power += (state.played[start] ** 2 + 1e-20 - state.played_power) / TAPS
    norm = energy + 1e-4 * TAPS * state.played_power + 0.1 * TAPS * state.error_power
    steady_move = np.float32(state.step * min(max(steady_error, -bound), bound) / norm)
    scout_move = np.float32(_SCOUT_STEP * min(max(scout_error, -bound), bound) / norm)
    for tap in range(TAPS):
        value = white[np.uint64(newest + tap)]
        state.steady[tap] += steady_move * value
        state.scout[tap] += scout_move * value
    return cleaned


@stage
def _copy(target: Floats, source: Floats, factor: float) -> None:
    for tap in range(TAPS):
        target[tap] = source[tap] * factor if abs(source[tap]) > 1e-12 else 0


@stage
def _fit_whitener(state: Record, newest: int) -> float:
    """Levinson-Durbin on the last period. Returns the share of its power that cannot be predicted."""
    scratch, lags, whitener = state.scratch, state.lags, state.whitener
    for index in range(_PERIOD_SAMPLES):
        scratch[index] = state.cleaned[newest + index] * _WINDOW[index]
    for lag in range(_ORDER):
        lags[lag], whitener[lag] = dot(scratch[:_PERIOD_SAMPLES], scratch, lag), 0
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
def _wander(state: Record) -> float:
    """How far the spectrum has moved in a period. Under the shift, a whistle cannot hold its pitch."""
    distance = 0.0
    for lag in range(_ORDER):
        shape = state.lags[lag] / (state.lags[0] + 1e-20)
        distance, state.last_shape[lag] = max(distance, abs(shape - state.last_shape[lag])), shape
    return distance


@stage
def review(state: Record, count: int, played: float, delay_samples: int, limiting: bool) -> None:
    """Note one output sample. After each period, decide what to shift, subtract and turn down."""
    newest = push(state.played, count, played)
    if count % _PERIOD_SAMPLES != _PERIOD_SAMPLES - 1:
        return
    unpredictable = _fit_whitener(state, newest)
    start = (newest + delay_samples) & (_HISTORY - 1)
    for tap in range(TAPS):
        push(state.white_played, count - tap, dot(state.whitener, state.played, start + tap))

    heard, steady, frozen = state.heard_energy + 1e-20, state.steady_energy + 1e-20, state.frozen_energy
    state.heard_energy = state.steady_energy = state.frozen_energy = 0.0
    state.benefit += (min(max(np.log(heard / steady), -0.7), 0.7) - state.benefit) / 20
    state.step = _SETTLED_STEP + _STEP_DECAY * max(state.step - _SETTLED_STEP, 0.0)
    state.shifted_periods = state.shifted_periods + 1 if state.shift_periods else 0
    state.shift_periods = max(state.shift_periods - 1, 0)
    state.back_off_db = max(state.back_off_db - _RECOVERY_DB, 0.0)
    state.tonal_periods = state.tonal_periods + 1 if unpredictable < _PURE_TONE else 0
    rings = _wander(state) > _STEADY_PITCH and limiting and unpredictable < _RINGING
    state.ringing_periods = state.ringing_periods + 1 if rings else 0

    whistling = state.ringing_periods > 8
    if state.shifted_periods:
        if 1e-16 < frozen < 0.5 * min(steady, heard):
            whistling |= frozen < 0.25 * steady
            _copy(state.steady, state.frozen, 1.0)
            state.step, state.shift_periods, state.cancelling = _FRESH_STEP, _HOLD_PERIODS, True
        elif state.benefit > 0.15 and (state.cancelling or state.shifted_periods > 20):
            state.shift_periods, state.cancelling = _HOLD_PERIODS, True
        elif state.benefit > 0.15:
            state.shift_periods = _PROBE_PERIODS
    else:
        state.cancelling = False
        new_tone = state.tonal_periods == 3 or (
            state.tonal_periods > 3 and state.lags[0] > 4 * state.probed_power
        )
        if new_tone or state.benefit > 0.15 or 1e-16 < frozen < 0.25 * heard:
            state.shift_periods, state.probed_power = _PROBE_PERIODS, state.lags[0]
    if steady > 2 * heard:  # the leak that it modelled has gone
        _copy(state.steady, state.steady, 0.5)
    if frozen > 4 * steady:
        _copy(state.scout, state.steady, 1.0)
    if whistling:
        state.back_off_db = min(state.back_off_db + _BACK_OFF_DB, _MOST_BACK_OFF_DB)
    _copy(state.frozen, state.scout, 1.0)
