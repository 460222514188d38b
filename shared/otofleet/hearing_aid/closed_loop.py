"""A simulated aid whose receiver leaks back into its microphone, and the sounds that try it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from otofleet.arrays import Floats
from otofleet.audiology.fitting import Fitting
from otofleet.dsp.levels import at_level, db_to_amplitude
from otofleet.hearing_aid.ear_settings import flat_fitting
from otofleet.hearing_aid.offline import BLOCK_SAMPLES, CARD_RATE_HZ, SimulatedAid

_Array: TypeAlias = NDArray[np.float64]

WINDOW_SAMPLES = 75 * BLOCK_SAMPLES  # 100 ms
_LEAK_DB = -15.0
_SOUND_DBFS, _ROOM_DBFS = -60.0, -90.0  # 60 and 30 dB SPL
_SETTLE_S = 1.0
_STEADY_DB, _STEADY_SHARE = 3.0, 0.9


def leak(seed: int, delay_ms: float = 0.5) -> _Array:
    """An impulse response: a receiver's resonances between 0.8 and 5.5 kHz, which die away within 4 ms."""
    time_ms = np.arange(4 * CARD_RATE_HZ // 1000) * 1000 / CARD_RATE_HZ
    ringing = np.random.default_rng(seed).normal(size=len(time_ms)) * np.exp(-time_ms / 0.7)
    s = 1j * np.fft.rfftfreq(CARD_RATE_HZ, 1 / CARD_RATE_HZ)
    band = (s / (s + 800) * 5500 / (s + 5500)) ** 2
    shaped = np.fft.irfft(np.fft.rfft(ringing, CARD_RATE_HZ) * band)[: len(ringing)]
    shaped *= db_to_amplitude(_LEAK_DB) / np.abs(np.fft.rfft(shaped, CARD_RATE_HZ)).max()
    return np.pad(shaped, (round(delay_ms * CARD_RATE_HZ / 1000), 0))


def whistling_gain_db(response: _Array) -> float:
    """The flat gain at which this leak would whistle with no canceller, by Nyquist's criterion."""
    click = np.zeros(WINDOW_SAMPLES, np.float32)
    click[0] = 1e-4
    aid = SimulatedAid(flat_fitting(0), denoise=False).process(click) / click[0]
    loop = np.fft.rfft(aid, CARD_RATE_HZ) * np.fft.rfft(response, CARD_RATE_HZ)
    in_phase = np.flatnonzero(np.diff(np.sign(loop.imag)))
    return float(-20 * np.log10(loop.real[in_phase].max()))


def music(seconds: int, seed: int = 0) -> Floats:
    """Three voices of held, harmonic notes: the input that cancellers mistake for whistling."""
    rng, output = np.random.default_rng(seed), np.zeros(seconds * CARD_RATE_HZ, np.float32)
    for lowest_hz, note_s, vibrato_s in ((131, 1.0, 0), (392, 0.5, 0), (784, 0.25, 1e-4)):
        time_s = np.arange(round(note_s * CARD_RATE_HZ), dtype=np.float32) / CARD_RATE_HZ
        envelope = np.minimum(1, np.minimum(time_s, note_s - time_s) / 0.02) * np.exp(-time_s)
        for note in output.reshape(-1, len(time_s)):
            pitch_hz = lowest_hz * 2 ** (int(rng.choice([0, 2, 4, 5, 7, 9, 11, 12])) / 12)
            phase = 2 * np.pi * pitch_hz * (time_s + vibrato_s * np.sin(2 * np.pi * 5.5 * time_s))
            for harmonic in range(1, int(min(12, 7000 / pitch_hz))):
                note += envelope * np.sin(harmonic * phase) / harmonic**1.3
    return output


@dataclass(frozen=True)
class Run:
    """Per 100 ms: the output's level against the same aid with no leak, and how far its gain was backed off.

    `settled` is false for the first second of each leak.
    """

    excess_db: _Array
    back_off_db: _Array
    settled: NDArray[np.bool_]

    @property
    def stable(self) -> bool:
        """Turning the gain down also stops a whistle, so time spent backed off counts against it."""
        steady = (np.abs(self.excess_db) < _STEADY_DB) & (self.back_off_db == 0)
        return bool(steady[self.settled].mean() >= _STEADY_SHARE)


def run_loop(fitting: Fitting, sound: Floats, leaks: Sequence[_Array]) -> Run:
    """Play `sound` at 60 dB SPL in a 30 dB SPL room. The leak jumps to each of `leaks` for an equal time."""
    part = len(sound) // (WINDOW_SAMPLES * len(leaks)) * WINDOW_SAMPLES
    room = np.random.default_rng(0).standard_normal(part * len(leaks), np.float32)
    sound = at_level(sound[: len(room)], _SOUND_DBFS) + at_level(room, _ROOM_DBFS)
    aid, lead_in = SimulatedAid(fitting, denoise=False), max(map(len, leaks))
    backed_off_db = aid.path.state["ear"]["back_off_db"]
    played, back_off_db = np.zeros(lead_in + len(sound)), []
    for start in range(0, len(sound), BLOCK_SAMPLES):
        response, now = leaks[start // part], lead_in + start
        played[now : now + BLOCK_SAMPLES] = aid.queued[:BLOCK_SAMPLES]
        leaked = np.convolve(played[now - len(response) + 1 : now + BLOCK_SAMPLES], response, "valid")
        aid.process(sound[start : start + BLOCK_SAMPLES] + leaked.astype(np.float32))
        back_off_db.append(backed_off_db[0])
    ideal = SimulatedAid(fitting, denoise=False).process(sound)
    power, ideal_power = (np.square(x.reshape(-1, WINDOW_SAMPLES)).sum(1) for x in (played[lead_in:], ideal))
    return Run(
        excess_db=10 * np.log10(power / ideal_power),
        back_off_db=np.reshape(back_off_db, (len(power), -1)).max(axis=1),
        settled=np.arange(0, len(sound), WINDOW_SAMPLES) % part >= _SETTLE_S * CARD_RATE_HZ,
    )


def added_stable_gain_db(sounds: Sequence[Floats], leaks: Sequence[_Array], tried_db: Sequence[int]) -> int:
    """The most of `tried_db`, above the gain at which the mildest leak whistles, that stays stable. Or 0."""
    base_db = max(map(whistling_gain_db, leaks))
    for added_db in sorted(tried_db, reverse=True):
        if all(run_loop(flat_fitting(base_db + added_db), sound, leaks).stable for sound in sounds):
            return added_db
    return 0
