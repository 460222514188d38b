"""The denoiser's gains as the path applies them: bounded, smoothed, and dropped when they stop coming.

The gains describe sound that is some 10 ms old, and would clip the start of every syllable. So where a
channel has since grown louder, the new sound is taken for speech and that part of the cut is lifted.
"""

import numpy as np

from otofleet.arrays import Floats
from otofleet.audiology.fitting import FREQUENCIES_HZ
from otofleet.dsp.melphase import BAND_CENTRES_HZ, BANDS, SAMPLE_RATE_HZ, WINDOW_SAMPLES
from otofleet.hearing_aid.compiled import STEP_SAMPLES, Record, record, stage, towards
from otofleet.hearing_aid.compressor import CHANNELS

_RISE_SAMPLES = 296
STEERING_WINDOW = np.sin(
    np.interp(np.arange(WINDOW_SAMPLES) + 0.5, (0, _RISE_SAMPLES, WINDOW_SAMPLES), (0, np.pi / 2, np.pi))
)
"""The window through which the model hears. It peaks late, to favour the newest sound."""

_STEP_WEIGHTS = np.square(STEERING_WINDOW).reshape(-1, STEP_SAMPLES).sum(axis=1) / (WINDOW_SAMPLES / 2)
_KEPT_STEPS = 128
_STALE_SAMPLES = SAMPLE_RATE_HZ // 20
# A rise in power below this ratio is no onset. It is wider in plain noise, whose flicker would lift the cut.
_FLICKER_IN_SPEECH, _FLICKER_IN_NOISE = 1.3, 3.0
_SPEECH_GAIN, _SPEECH_RATE = 0.2, 0.015  # a mean gain that shows speech, and how fast that mean moves
_POWER_RATE, _GAIN_RATE, _DEPTH_STEP_DB = 0.25, 0.45, 0.2

# Gains pass through an S-curve. Where speech is understood, it spares the bands that the model is unsure of.
_KNEES = np.where((BAND_CENTRES_HZ > 140) & (BAND_CENTRES_HZ < 4400), 0.3, 1.0) ** 2
_POSITIONS = np.interp(BAND_CENTRES_HZ, FREQUENCIES_HZ, np.arange(CHANNELS)).clip(0, CHANNELS - 1.001)

NOISE_REDUCTION = record(
    powers=(_KEPT_STEPS, CHANNELS),
    recent_power=CHANNELS,
    judged_power=CHANNELS,
    cut_share=CHANNELS,
    steered_count=int,
    model_cut=BANDS,
    cut=BANDS,
    gain_db=BANDS,
    depth_db=float,
    mean_cut=float,
)


@stage
def _take_gains(state: Record, exchange: Record) -> None:
    state.steered_count = exchange.steered_count
    first_step = state.steered_count // STEP_SAMPLES - len(_STEP_WEIGHTS) + 1
    for channel in range(CHANNELS):
        state.judged_power[channel] = 0
        for step in range(len(_STEP_WEIGHTS)):
            power = state.powers[(first_step + step) % _KEPT_STEPS, channel]
            state.judged_power[channel] += _STEP_WEIGHTS[step] * power
    for band in range(BANDS):
        gain = exchange.gains[band]
        state.model_cut[band] = 1 - max(gain, 0) if gain < 1 else 0
        state.mean_cut += _SPEECH_RATE / BANDS * (state.model_cut[band] + 1e-9 - state.mean_cut)


@stage
def follow_steering(state: Record, exchange: Record, channel_power: Floats, depth_db: float) -> None:
    """Update `gain_db` after a step in which the channels had `channel_power`."""
    step = exchange.count // STEP_SAMPLES % _KEPT_STEPS
    for channel in range(CHANNELS):
        state.powers[step, channel] = channel_power[channel]
        state.recent_power[channel] += _POWER_RATE * (channel_power[channel] - state.recent_power[channel])
    if exchange.steered_count != state.steered_count:
        _take_gains(state, exchange)
    fresh = state.steered_count > 0 and exchange.count - state.steered_count < _STALE_SAMPLES
    if state.depth_db == 0 and not (fresh and depth_db):
        return
    state.depth_db = towards(state.depth_db, depth_db if fresh else 0.0, _DEPTH_STEP_DB)

    speech = min((1 - state.mean_cut) / _SPEECH_GAIN, 1.0)
    flicker = _FLICKER_IN_NOISE + speech * (_FLICKER_IN_SPEECH - _FLICKER_IN_NOISE)
    for channel in range(CHANNELS):
        ratio = flicker * state.judged_power[channel] / (state.recent_power[channel] + 1e-30)
        state.cut_share[channel] = np.sqrt(min(ratio, 1.0))
    deepest_cut = 1 - 10 ** (-state.depth_db / 20)
    for band in range(BANDS):
        channel = int(_POSITIONS[band])
        below, above = state.cut_share[channel], state.cut_share[channel + 1]
        kept = (1 - state.model_cut[band] * (below + (_POSITIONS[band] - channel) * (above - below))) ** 2
        cut = 1 + 1e-9 - kept * (1 + _KNEES[band]) / (kept + _KNEES[band])
        state.cut[band] += _GAIN_RATE * (cut - state.cut[band])
        state.gain_db[band] = 8.68589 * np.log(np.float32(1 - deepest_cut * state.cut[band]))
