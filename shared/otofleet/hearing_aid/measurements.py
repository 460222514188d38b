"""Measurements of one fitted ear, each taken from the sound that comes out of a `SimulatedAid`."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from otofleet.arrays import Floats
from otofleet.audiology.audiogram import Side
from otofleet.audiology.fitting import Fitting
from otofleet.dsp.levels import db_to_amplitude
from otofleet.dsp.melphase import SAMPLE_RATE_HZ
from otofleet.hearing_aid.compiled import STEP_SAMPLES
from otofleet.hearing_aid.compressor import (
    ANSI_ATTACK_MARGIN_DB,
    ANSI_LEVELS_DB_SPL,
    ANSI_RELEASE_MARGIN_DB,
    ANSI_TONE_HZ,
    LEAST_TIMED_CHANGE_DB,
)
from otofleet.hearing_aid.offline import CARD_RATE_HZ, SimulatedAid
from otofleet.hearing_aid.signals import (
    loudest_window_dbfs,
    power_between,
    speech_noise,
    third_octaves_dbfs,
    tone,
)

FULL_SCALE_DB_SPL = 120.0
GAIN_LEVELS_DB_SPL = (50, 65, 80)
DISTORTION_TONES_HZ = (500, 800, 1600)
DISTORTION_LEVEL_DB_SPL = 70

_NOISE = speech_noise(-FULL_SCALE_DB_SPL, 24_576, CARD_RATE_HZ)
_NOISE_DBFS = third_octaves_dbfs(_NOISE, CARD_RATE_HZ)
_BUSY_SHARE = 0.05
_MOST_ADDED_DB = 16.0  # the most that a program and the volume control can add together


@dataclass(frozen=True)
class Gains:
    """At each of `FREQUENCIES_HZ`. `limited` marks where the limiter was at work."""

    gain_db: NDArray[np.float64]
    limited: NDArray[np.bool_]


def _samples(time_ms: float) -> int:
    return round(time_ms) * CARD_RATE_HZ // 1000


def _tone(frequency_hz: float, level_db_spl: float, time_ms: float) -> Floats:
    return tone(frequency_hz, level_db_spl - FULL_SCALE_DB_SPL, _samples(time_ms), CARD_RATE_HZ)


def _limiter_work(aid: SimulatedAid) -> NDArray[np.float64]:
    """For how many seconds so far each channel has been limited, alone or with all the others."""
    ear = aid.path.state[0]["ear"]
    work_s: NDArray[np.float64] = (
        ear["compressor"]["limited_steps"] * STEP_SAMPLES + ear["limited_samples"]
    ) / SAMPLE_RATE_HZ
    return work_s


def speech_gains(fitting: Fitting, ear: Side) -> list[Gains]:
    """Third-octave gain for speech-shaped noise at each of GAIN_LEVELS_DB_SPL, noise reduction off."""
    aid, results = SimulatedAid(fitting, ear=ear, denoise=False), []
    lead_in = _NOISE.take(np.arange(-_samples(100 + 8 * fitting.attack_ms), 0), mode="wrap")
    for level_db_spl in GAIN_LEVELS_DB_SPL:
        scale = db_to_amplitude(level_db_spl)
        aid.process(lead_in * scale)
        before_s = _limiter_work(aid)
        output_dbfs = third_octaves_dbfs(aid.process(_NOISE * scale), CARD_RATE_HZ)
        limited = _limiter_work(aid) - before_s > _BUSY_SHARE * len(_NOISE) / CARD_RATE_HZ
        results.append(Gains(output_dbfs - _NOISE_DBFS - level_db_spl, limited))
    return results


def delay_ms(fitting: Fitting, ear: Side, *, denoise: bool) -> float:
    """The time until half of a click's energy has come out. With `denoise`, the click falls in noise."""
    background = _NOISE[: _samples(300 if denoise else 60)] * db_to_amplitude(50 if denoise else 0)
    click_at = len(background) - _samples(40)
    clicked = background.copy()
    clicked[click_at] += db_to_amplitude(50 - FULL_SCALE_DB_SPL)
    without, with_click = (
        SimulatedAid(fitting, ear=ear, denoise=denoise).process(signal)[click_at:]
        for signal in (background, clicked)
    )
    energy = np.cumsum(np.square(with_click - without, dtype=np.float64))
    return 1000 * int(np.searchsorted(energy, energy[-1] / 2)) / CARD_RATE_HZ


def distortion_percent(fitting: Fitting, ear: Side) -> float:
    """Total harmonic distortion of the worst of DISTORTION_TONES_HZ."""
    worst = 0.0
    for frequency_hz in DISTORTION_TONES_HZ:
        aid = SimulatedAid(fitting, ear=ear, denoise=False)
        output = aid.process(_tone(frequency_hz, DISTORTION_LEVEL_DB_SPL, 200))[_samples(100) :]
        harmonics_hz = np.arange(frequency_hz, CARD_RATE_HZ / 2, frequency_hz)
        fundamental, *rest = power_between(output, harmonics_hz[:, None] + [-60.0, 60.0], CARD_RATE_HZ)
        worst = max(worst, 100 * float(np.sqrt(sum(rest) / fundamental)))
    return worst


def loudest_output_db_spl(fitting: Fitting, ear: Side) -> float:
    """Sudden full-scale noise and a 200 Hz square wave, at more volume than any wearer can select."""
    aid = SimulatedAid(fitting, ear=ear, denoise=False, volume_db=_MOST_ADDED_DB)
    noise = (_NOISE[: _samples(100)] * db_to_amplitude(FULL_SCALE_DB_SPL)).clip(-1, 1)
    square = np.sign(_tone(200, FULL_SCALE_DB_SPL, 100))
    output = aid.process(np.concatenate([_tone(1000, 40, 20), noise, square]))
    return loudest_window_dbfs(output, CARD_RATE_HZ) + FULL_SCALE_DB_SPL


def attack_and_release_ms(fitting: Fitting, ear: Side) -> tuple[float, float] | None:
    """As ANSI S3.22 defines them. None where the gain hardly changes.

    Like that standard, this turns the volume down first. Otherwise it would time the limiter.
    """
    gains_db = np.array(getattr(fitting, ear).gain_db)
    aid = SimulatedAid(fitting, ear=ear, denoise=False, volume_db=-gains_db.max() - 2 * _MOST_ADDED_DB)
    soft_db_spl, loud_db_spl = ANSI_LEVELS_DB_SPL
    settle_ms = 30 + 12 * fitting.attack_ms
    soft = aid.process(_tone(ANSI_TONE_HZ, soft_db_spl, settle_ms))
    loud = aid.process(_tone(ANSI_TONE_HZ, loud_db_spl, settle_ms))
    again = aid.process(_tone(ANSI_TONE_HZ, soft_db_spl, 30 + 1.5 * fitting.release_ms))
    soft_db, loud_db, again_db = (_envelope_db(part) for part in (soft, loud, again))
    if loud_db_spl - soft_db_spl - (loud_db[-1] - soft_db[-1]) < LEAST_TIMED_CHANGE_DB:
        return None

    arrival = int(np.argmax(loud_db > loud_db.max() - 6))  # times count from the step's own arrival

    def time_ms(envelope_db: NDArray[np.float64], final_db: float, margin_db: float) -> float:
        outside = np.flatnonzero(np.abs(envelope_db - final_db) > margin_db)
        return 1000 * (int(outside.max(initial=0)) - arrival) / CARD_RATE_HZ

    return (
        time_ms(loud_db, loud_db[-1], ANSI_ATTACK_MARGIN_DB),
        time_ms(again_db, soft_db[-1], ANSI_RELEASE_MARGIN_DB),
    )


def _envelope_db(samples: Floats) -> NDArray[np.float64]:
    """Samples a quarter of the test tone's period apart are its sine and cosine."""
    quarter = CARD_RATE_HZ // ANSI_TONE_HZ // 4
    return np.asarray(20 * np.log10(np.hypot(samples[quarter:], samples[:-quarter]) + 1e-15), np.float64)
