"""Every 24 ms: decide whether the aid hears itself, and what to shift, subtract and turn down.

A note in the room can look like feedback. So a suspicion starts a probe, during which the output is shifted
in frequency. What merely resembles the output then drifts against it, and only a real leak keeps matching.
Until one does, nothing is subtracted, so an aid that does not leak is left clean.
"""

import numpy as np

from otofleet.dsp.melphase import SAMPLE_RATE_HZ
from otofleet.hearing_aid.compiled import Record, dot, push, record, stage
from otofleet.hearing_aid.feedback import (
    MAX_DELAY_SAMPLES,
    PERIOD_SAMPLES,
    TAPS,
    copy_taps,
    fit_whitener,
    whiten_again,
)

# Counts and rates are per period.
_FRESH_STEP, _SETTLED_STEP, _STEP_DECAY = 0.1, 0.004, 0.85
_SEARCH_PERIODS = 7  # two turns of the shift, over which a note's likeness to the output sums to nothing
_LONG_PROBE_PERIODS, _HOLD_PERIODS = 20, 125
_BACK_OFF_DB, _MOST_BACK_OFF_DB, _RECOVERY_DB = 5.0, 40.0, 0.25
_PURE_TONE = 1e-3
_HUM = np.cos(2 * np.pi * 600 / SAMPLE_RATE_HZ)  # a lower sound is more likely a voice or an engine
_WORTHWHILE = 0.15  # the natural logarithm of the power that the steady filter removes
_CLEAR_ECHO = 0.25
_TAPS_BEFORE_ECHO = 32

WHISTLE = record(
    white_cleaned=PERIOD_SAMPLES,
    white_played=PERIOD_SAMPLES + MAX_DELAY_SAMPLES,
    likeness=MAX_DELAY_SAMPLES,
    last_likeness=MAX_DELAY_SAMPLES,
    searched_periods=int,
    benefit=float,
    probed_power=float,
    tonal_periods=int,
    shift_periods=int,
    shifted_periods=int,
    on_retrial=bool,
    back_off_db=float,
    echoes=float,
)


@stage
def _find_echo(state: Record, canceller: Record, newest: int) -> int:
    """The delay at which the output is still clearly in the cleaned input. It is 0 for none, or not yet."""
    cleaned, played = state.white_cleaned, state.white_played
    for index in range(len(cleaned)):
        cleaned[index] = dot(canceller.whitener, canceller.cleaned, newest + index)
    for index in range(len(played)):
        played[index] = dot(canceller.whitener, canceller.played, newest + index)
    cleaned_energy, played_energy = np.float64(dot(cleaned, cleaned, 0)), np.float64(0)
    for index in range(PERIOD_SAMPLES):
        played_energy += np.float64(played[index]) ** 2
    for delay in range(MAX_DELAY_SAMPLES):
        norm = np.sqrt(cleaned_energy * max(played_energy, 0.0) + 1e-32)
        state.likeness[delay] += dot(cleaned, played, delay) / norm / _SEARCH_PERIODS
        played_energy += np.float64(played[delay + PERIOD_SAMPLES]) ** 2 - np.float64(played[delay]) ** 2
    state.searched_periods += 1
    if state.searched_periods < _SEARCH_PERIODS:
        return 0
    found, best = 0, _CLEAR_ECHO
    for delay in range(MAX_DELAY_SAMPLES):
        now, before = state.likeness[delay], state.last_likeness[delay]
        if now * before > 0 and min(abs(now), abs(before)) > best:  # it must show in two searches running
            found, best = delay, min(abs(now), abs(before))
    _restart_search(state, 1.0)
    return found


@stage
def _restart_search(state: Record, kept: float) -> None:
    state.searched_periods = 0
    for delay in range(MAX_DELAY_SAMPLES):
        state.last_likeness[delay], state.likeness[delay] = kept * state.likeness[delay], 0


@stage
def _watch(state: Record, canceller: Record, suspicious: bool) -> None:
    """With the shift off. After a probe found nothing, only a new tone or a louder sound starts the next."""
    power = canceller.lags[0]
    canceller.cancelling = False
    state.probed_power = min(state.probed_power, power) if state.tonal_periods else 0.99 * state.probed_power
    if state.tonal_periods == 3 or (suspicious and power > 4 * state.probed_power + 1e-16):
        state.shift_periods, state.probed_power, state.benefit = 2 * _SEARCH_PERIODS, power, 0.0
        _restart_search(state, 0.0)


@stage
def _answer_echo(state: Record, canceller: Record, delay_samples: int) -> None:
    """Feedback is getting past the canceller. Turn down, and move the filters if it lies outside them."""
    within = 0 < delay_samples - canceller.delay_samples < TAPS - _TAPS_BEFORE_ECHO
    if canceller.cancelling or not within:
        state.back_off_db += _BACK_OFF_DB
        state.echoes += 1
    canceller.step, canceller.cancelling, state.shift_periods = _FRESH_STEP, True, _HOLD_PERIODS
    if not within:
        canceller.delay_samples = max(delay_samples - _TAPS_BEFORE_ECHO, 1)
        copy_taps(canceller.steady, canceller.steady, 0.0)
        copy_taps(canceller.scout, canceller.scout, 0.0)


@stage
def review(state: Record, canceller: Record, count: int, played: float) -> None:
    """Note one output sample, and decide anew if it ends a period."""
    newest = push(canceller.played, count, played)
    if count % PERIOD_SAMPLES != PERIOD_SAMPLES - 1:
        return
    echo_delay_samples = _find_echo(state, canceller, newest)
    tonal = fit_whitener(canceller, newest) < _PURE_TONE and canceller.lags[1] < _HUM * canceller.lags[0]
    state.tonal_periods = state.tonal_periods + 1 if tonal else 0
    heard, steady, frozen = (
        canceller.heard_energy + 1e-18,
        canceller.steady_energy + 1e-18,
        canceller.frozen_energy + 1e-18,
    )
    canceller.heard_energy = canceller.steady_energy = canceller.frozen_energy = 0.0
    canceller.step = _SETTLED_STEP + _STEP_DECAY * max(canceller.step - _SETTLED_STEP, 0.0)
    state.benefit += (min(max(np.log(heard / steady), -0.7), 0.7) + 1e-9 - state.benefit) / 20
    state.echoes = max(0.999 * state.echoes, 0.01)
    recovery_db = _RECOVERY_DB / (1 + (state.echoes / 4) ** 4)  # slower when it keeps coming back
    state.back_off_db = min(max(state.back_off_db - recovery_db, 0.0), _MOST_BACK_OFF_DB)
    state.shifted_periods = state.shifted_periods + 1 if state.shift_periods else 0
    state.shift_periods = max(state.shift_periods - 1, 0)

    on_retrial, state.on_retrial = state.on_retrial, False
    helps, wins = state.benefit > _WORTHWHILE, frozen < (0.7 if on_retrial else 0.5) * min(steady, heard)
    if not state.shifted_periods:
        suspicious = helps or echo_delay_samples > 0 or frozen < 0.25 * heard or state.tonal_periods > 3
        _watch(state, canceller, suspicious)
    elif wins and not on_retrial and not canceller.cancelling:
        state.on_retrial = True  # a note can match for one period by luck, but never for two
    elif wins:  # the scout has found a new leak
        state.back_off_db += _BACK_OFF_DB * (frozen < 0.25 * steady)
        copy_taps(canceller.steady, canceller.frozen, 1.0)
        canceller.step, canceller.cancelling, state.shift_periods = _FRESH_STEP, True, _HOLD_PERIODS
        _restart_search(state, 0.0)
    elif echo_delay_samples:
        _answer_echo(state, canceller, echo_delay_samples)
    elif helps and (canceller.cancelling or state.shifted_periods > _LONG_PROBE_PERIODS):
        canceller.cancelling, state.shift_periods = True, _HOLD_PERIODS
    elif state.benefit > _WORTHWHILE / 2 and not tonal and state.shifted_periods < 2 * _LONG_PROBE_PERIODS:
        state.shift_periods = max(state.shift_periods, 2)

    if steady > 2 * heard:  # the leak that it modelled has gone
        copy_taps(canceller.steady, canceller.steady, 0.5)
    if frozen > 4 * steady:
        copy_taps(canceller.scout, canceller.steady, 1.0)
    if not state.on_retrial:
        copy_taps(canceller.frozen, canceller.scout, 1.0)
    whiten_again(canceller, count, newest)
