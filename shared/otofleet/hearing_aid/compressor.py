"""Multiband compression. A gammatone filterbank listens beside the signal, and each channel picks a gain.

A fitting gives gains for speech at an overall level. So a channel turns its own level into the overall level
of the speech that would cause it, and looks that up.
"""

import numpy as np
from numpy.typing import NDArray

from otofleet.audiology.fitting import FREQUENCIES_HZ, LEVELS_DB_SPL
from otofleet.audiology.standard import SPEECH_SPECTRUM_DB
from otofleet.dsp.melphase import SAMPLE_RATE_HZ
from otofleet.hearing_aid.compiled import STEP_SAMPLES, Record, record, stage, towards

CHANNELS = len(FREQUENCIES_HZ)
STEP_MS = 1000 * STEP_SAMPLES / SAMPLE_RATE_HZ

# ANSI S3.22 steps a 2 kHz tone between these levels, and times the output to within these margins.
ANSI_TONE_HZ = 2000
ANSI_LEVELS_DB_SPL = (55, 90)
ANSI_ATTACK_MARGIN_DB = 3.0
ANSI_RELEASE_MARGIN_DB = 4.0
LEAST_TIMED_CHANGE_DB = 5.0

_TABLE_STEP_DB = 5
_TABLE_DB_SPL = np.arange(LEVELS_DB_SPL[0], 131, _TABLE_STEP_DB)
_ROWS, _LOWEST_DB_SPL = len(_TABLE_DB_SPL), float(_TABLE_DB_SPL[0])
_GLIDE_DB, _FALL_DB = 0.04 * STEP_MS, 0.5 * STEP_MS
_TYPICAL_CHANGE_DB = 15.0
_ATTACK_LAG_MS, _RELEASE_LAG_MS = -0.2, 1.2

_ORDER = 3
_LANES = 24  # the channels, padded to fill vector registers
_CENTRES_HZ = np.minimum(np.resize(FREQUENCIES_HZ, _LANES), 7000)
_WIDTHS_HZ = np.maximum(0.4 * _CENTRES_HZ, 140)
_RADII = np.exp(-2 * np.pi * _WIDTHS_HZ / (3 * np.pi / 8) / SAMPLE_RATE_HZ)
_POLES = _RADII * np.exp(2j * np.pi * _CENTRES_HZ / SAMPLE_RATE_HZ)
_POLES_REAL, _POLES_IMAGINARY = _POLES.real.astype(np.float32), _POLES.imag.astype(np.float32)
_INPUT_GAINS = (2 * (1 - _RADII) ** _ORDER).astype(np.float32)
# Low channels average for longer, or their level would follow single pitch pulses.
_AVERAGING_MS = np.interp(_CENTRES_HZ, (500, 1600), (4, 0.01))[:CHANNELS]
_KEEP = np.exp(-STEP_MS / _AVERAGING_MS)

COMPRESSOR_SETTINGS = record(
    gain_db=(_ROWS, CHANNELS), to_speech_db=CHANNELS, most_dbfs=CHANNELS, attack=float, release=float
)
COMPRESSOR = record(
    in_phase=(_ORDER, _LANES),
    quadrature=(_ORDER, _LANES),
    energy=_LANES,
    step_power=CHANNELS,
    power=CHANNELS,
    table_db=(_ROWS, CHANNELS),
    most_dbfs=CHANNELS,
    smooth_db=CHANNELS,
    gain_db=CHANNELS,
    limited_steps=np.dtype(("i8", CHANNELS)),
)


def speech_density(frequencies_hz: NDArray[np.float64]) -> NDArray[np.float64]:
    """The long-term power per hertz of speech, up to a constant. It falls away below 100 Hz."""
    per_hz_db = np.array(SPEECH_SPECTRUM_DB) - 10 * np.log10(FREQUENCIES_HZ)
    known_hz, known_db = [50, 100, *FREQUENCIES_HZ], [per_hz_db[0] - 30, per_hz_db[0] - 2.3, *per_hz_db]
    density: NDArray[np.float64] = 10 ** (np.interp(frequencies_hz, known_hz, known_db) / 10)
    return density


def _share_of_speech_db() -> NDArray[np.float64]:
    frequencies_hz = np.arange(-SAMPLE_RATE_HZ / 2, SAMPLE_RATE_HZ / 2, 10.0)
    delay = np.exp(-2j * np.pi * frequencies_hz / SAMPLE_RATE_HZ)
    response = np.abs((1 - _RADII[:, None]) / (1 - _POLES[:, None] * delay)) ** (2 * _ORDER)
    density = speech_density(np.abs(frequencies_hz))
    share_db: NDArray[np.float64] = 10 * np.log10(2 * response @ density / density.sum())
    return share_db[:CHANNELS]


_SHARE_OF_SPEECH_DB = _share_of_speech_db()


def _noise_bias_db(attack_ms: float, release_ms: float) -> NDArray[np.float64]:
    """A fast attack and a slow release settle above the mean of a flickering level, by about this much."""
    looks = 0.6 + _WIDTHS_HZ[:CHANNELS] * (STEP_MS + 2 * _AVERAGING_MS) / 1000
    deviations = 2.6 * np.tanh(np.log(release_ms / attack_ms) / 7.5)
    bias_db: NDArray[np.float64] = 4.34 * (deviations / np.sqrt(looks) - 0.5 / looks)
    return bias_db


def gain_table_db(gain_db: tuple[tuple[float, ...], ...]) -> NDArray[np.float64]:
    """A fitting's gains in even steps of level. Above its top level, compression goes on down to no gain."""
    known = np.array(gain_db)
    table = np.array([np.interp(_TABLE_DB_SPL, LEVELS_DB_SPL, channel) for channel in known.T]).T
    slope = np.clip((known[-1] - known[-2]) / (LEVELS_DB_SPL[-1] - LEVELS_DB_SPL[-2]), -1, 0)
    beyond_db = np.maximum(_TABLE_DB_SPL - LEVELS_DB_SPL[-1], 0)[:, None]
    extended: NDArray[np.float64] = np.maximum(table + slope * beyond_db, np.minimum(table, 0))
    return extended


def configure(
    settings: Record,
    table_db: NDArray[np.float64],
    *,
    full_scale_db_spl: float,
    attack_ms: float,
    release_ms: float,
) -> None:
    """Set time constants such that the ANSI test, with this table's change of gain, measures these times."""
    to_speech_db = -_SHARE_OF_SPEECH_DB - _noise_bias_db(attack_ms, release_ms)
    channel = FREQUENCIES_HZ.index(ANSI_TONE_HZ)
    levels_db_spl = np.add(ANSI_LEVELS_DB_SPL, to_speech_db[channel])
    soft_db, loud_db = np.interp(levels_db_spl, _TABLE_DB_SPL, table_db[:, channel])
    change_db = soft_db - loud_db
    if change_db < LEAST_TIMED_CHANGE_DB - 0.5:  # the test cannot time it, but other channels may compress
        change_db = _TYPICAL_CHANGE_DB
    settings["gain_db"] = table_db
    settings["to_speech_db"] = to_speech_db + full_scale_db_spl
    settings["attack"] = 1 - (ANSI_ATTACK_MARGIN_DB / change_db) ** (STEP_MS / (attack_ms - _ATTACK_LAG_MS))
    settings["release"] = 1 - (ANSI_RELEASE_MARGIN_DB / change_db) ** (
        STEP_MS / (release_ms - _RELEASE_LAG_MS)
    )


@stage
def listen(state: Record, sample: np.float32) -> None:
    for lane in range(_LANES):
        real, imaginary = sample * _INPUT_GAINS[lane], np.float32(0)
        for order in range(_ORDER):
            last_real, last_imaginary = state.in_phase[order, lane], state.quadrature[order, lane]
            real += _POLES_REAL[lane] * last_real - _POLES_IMAGINARY[lane] * last_imaginary
            imaginary += _POLES_REAL[lane] * last_imaginary + _POLES_IMAGINARY[lane] * last_real
            state.in_phase[order, lane], state.quadrature[order, lane] = real, imaginary
        state.energy[lane] += real * real + imaginary * imaginary


@stage
def decide_gains(state: Record, settings: Record, back_off_db: float, first: bool) -> bool:
    """Update `gain_db` after a step. True if a channel is held down to its maximum output."""
    glide_db = np.float32(1e3 if first else _GLIDE_DB)
    limited = False
    for channel in range(CHANNELS):
        power = state.step_power[channel] = state.energy[channel] / STEP_SAMPLES
        state.energy[channel] = 0
        state.power[channel] = power + _KEEP[channel] * (state.power[channel] - power)
        level_dbfs = 4.342945 * np.log(state.power[channel] + np.float32(1e-20))

        position = (level_dbfs + settings.to_speech_db[channel] - _LOWEST_DB_SPL) / _TABLE_STEP_DB
        position = min(max(position, 0.0), _ROWS - 1.001)
        row = int(position)
        # A new table takes effect at the pace of the glide, whatever the release time.
        before_db = state.table_db[row, channel]
        for each in range(_ROWS):
            wanted_db = settings.gain_db[each, channel]
            state.table_db[each, channel] = towards(state.table_db[each, channel], wanted_db, glide_db)
        below_db, above_db = state.table_db[row, channel], state.table_db[row + 1, channel]
        state.smooth_db[channel] += below_db - before_db
        change_db = below_db + (position - row) * (above_db - below_db) - state.smooth_db[channel]
        rate = 1.0 if first else settings.attack if change_db < 0 else settings.release
        state.smooth_db[channel] += rate * change_db

        most_dbfs = settings.most_dbfs[channel]
        most_step_db = max(glide_db, _FALL_DB * (most_dbfs < state.most_dbfs[channel]))
        state.most_dbfs[channel] = towards(state.most_dbfs[channel], most_dbfs, most_step_db)
        room_db = state.most_dbfs[channel] - level_dbfs
        state.gain_db[channel] = min(state.smooth_db[channel] - back_off_db, room_db)
        if room_db < state.smooth_db[channel] - back_off_db:
            state.limited_steps[channel] += 1
            limited = True
    return limited
