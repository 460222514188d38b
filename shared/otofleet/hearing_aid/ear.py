"""One ear at 16 kHz: the stages in their order, and the glides that keep changes from clicking."""

import numpy as np

from otofleet.dsp.melphase import HOP_SAMPLES, SAMPLE_RATE_HZ
from otofleet.hearing_aid.compiled import STEP_SAMPLES, Record, flushed, record, stage, towards
from otofleet.hearing_aid.compressor import COMPRESSOR, decide_gains, listen
from otofleet.hearing_aid.equaliser import EQUALISER, design, equalise
from otofleet.hearing_aid.exchange import RING_HOPS, RING_SAMPLES
from otofleet.hearing_aid.feedback import CANCELLER, cancel
from otofleet.hearing_aid.limiter import LIMITER, limiter_gain
from otofleet.hearing_aid.noise_reduction import NOISE_REDUCTION, follow_steering
from otofleet.hearing_aid.shifter import SHIFTER, shift
from otofleet.hearing_aid.whistle import WHISTLE, review

_MUTE_SAMPLES = SAMPLE_RATE_HZ // 50
_FADE_IN_SAMPLES = SAMPLE_RATE_HZ
_LATE_HOLD_SAMPLES = SAMPLE_RATE_HZ
_CEILING_GLIDE, _GUARD_GLIDE = 10 ** (0.3 / 10), 10 ** (0.15 / 10)
_NOTICEABLE_CUT = 10 ** (-0.5 / 20)

# A-weighting as its two high-pass corners at 107.7 and 737.9 Hz. It reads up to 2 dB high above 4 kHz.
_A_POLES = np.exp(-2 * np.pi * np.array([107.7, 737.9]) / SAMPLE_RATE_HZ)
_DELAY_AT_1_KHZ = np.exp(-2j * np.pi * 1000 / SAMPLE_RATE_HZ)
_A_SCALE = float(np.abs(np.prod((1 - _A_POLES * _DELAY_AT_1_KHZ) / (1 - _DELAY_AT_1_KHZ))))

EAR = record(
    canceller=CANCELLER,
    whistle=WHISTLE,
    compressor=COMPRESSOR,
    noise_reduction=NOISE_REDUCTION,
    equaliser=EQUALISER,
    shifter=SHIFTER,
    limiter=LIMITER,
    weighting=np.dtype(("f8", 2)),
    started=bool,
    dither=int,
    fade=float,
    back_off_db=float,
    ceiling_power=float,
    guard_power=float,
    limiting=bool,
    limited_samples=int,
    returned_share=float,
    returned_from=int,
    returned_delay_samples=int,
)


@stage
def _decide(ear: Record, settings: Record, exchange: Record) -> None:
    first, ear.started = not ear.started, True
    ear.back_off_db = towards(ear.back_off_db, ear.whistle.back_off_db, 0.5)
    exchange.meters.limiter_steps += ear.limiting
    ear.limiting = decide_gains(ear.compressor, settings.compressor, ear.back_off_db, first)
    depth_db = settings.noise_reduction_db * (1 - ear.returned_share)  # that stream is denoised already
    follow_steering(ear.noise_reduction, exchange, ear.compressor.step_power, depth_db)
    design(ear.equaliser, ear.compressor.gain_db, ear.noise_reduction.gain_db)
    if first:
        ear.ceiling_power = settings.ceiling_power
    lowest, highest = ear.ceiling_power / _CEILING_GLIDE, ear.ceiling_power * _CEILING_GLIDE
    ear.ceiling_power = min(max(settings.ceiling_power, lowest), highest)
    # The guard's window still holds louder sound when the ceiling falls, so the guard follows more slowly.
    ear.guard_power = max(ear.ceiling_power, ear.guard_power / _GUARD_GLIDE)
    exchange.meters.whistle_steps += ear.back_off_db > 0


@stage
def _choose_source(ear: Record, settings: Record, exchange: Record, local: np.float32) -> np.float32:
    """Cross-fade to the returned stream while its next hop has arrived, and back before it runs out."""
    if ear.returned_share == 0:
        ear.returned_delay_samples = settings.returned_delay_samples
    if ear.returned_delay_samples == 0:
        exchange.playing_returned = False
        return local
    position = exchange.count - ear.returned_delay_samples
    hop = position // HOP_SAMPLES + 1
    if position < 0 or exchange.returned_hops[hop % RING_HOPS] != hop + 1:
        ear.returned_from = exchange.count + _LATE_HOLD_SAMPLES
    exchange.playing_returned = exchange.count >= ear.returned_from and settings.returned_delay_samples > 0
    ear.returned_share = towards(ear.returned_share, 1.0 * exchange.playing_returned, 1 / HOP_SAMPLES)
    return np.float32(local + ear.returned_share * (exchange.returned[position % RING_SAMPLES] - local))


@stage
def _meter(ear: Record, meters: Record, heard: np.float32, played: float) -> None:
    meters.heard_energy += heard * heard
    meters.played_energy += played * played
    for corner in range(2):
        low = played + _A_POLES[corner] * ear.weighting[corner]
        played, ear.weighting[corner] = low - ear.weighting[corner], flushed(low)
    meters.weighted_energy += (_A_SCALE * played) ** 2


@stage
def advance(ear: Record, settings: Record, exchange: Record, microphone: np.float32) -> float:
    """One sample from the microphone to the receiver."""
    count = exchange.count
    if count % STEP_SAMPLES == 0 or not ear.started:
        _decide(ear, settings, exchange)
    # Noise at -180 dBFS keeps the recursive filters away from subnormal numbers.
    ear.dither = (ear.dither * 1664525 + 1013904223) & 0xFFFFFFFF
    dither = np.float32((ear.dither - 2**31) * 1e-18)

    heard = cancel(ear.canceller, count, microphone)
    exchange.heard[count % RING_SAMPLES] = heard
    source = _choose_source(ear, settings, exchange, heard)
    listen(ear.compressor, source + dither)
    # The shifter comes first, so that its own short delay also serves as look-ahead.
    shifted = np.float32(shift(ear.shifter, count, float(source), ear.whistle.shift_periods > 0))
    amplified = equalise(ear.equaliser, count, shifted)

    gain = limiter_gain(ear.limiter, amplified, ear.ceiling_power, settings.most_amplitude)
    if gain < _NOTICEABLE_CUT:
        ear.limiting = True
        ear.limited_samples += 1
    ear.fade = min(max(ear.fade + (-1 / _MUTE_SAMPLES if settings.muted else 1 / _FADE_IN_SAMPLES), 0.0), 1.0)
    played = amplified * gain * ear.fade * ear.fade

    review(ear.whistle, ear.canceller, count, played)
    _meter(ear, exchange.meters, heard, played)
    exchange.count = count + 1
    return float(played)
