"""An aid whose receiver leaks back into its microphone, and the sounds that try it."""

from dataclasses import dataclass

import numpy as np
from scipy import signal

from otofleet.audiology.fitting import FREQUENCIES_HZ, LEVELS_DB_SPL, EarFitting, Fitting
from otofleet.dsp.levels import at_level
from otofleet.hearing_aid.offline import BLOCK_SAMPLES, CARD_RATE_HZ, SimulatedAid

LEAK_DB = -15
"""The leak at its strongest frequency. Without a canceller, about this much gain starts a whistle."""

WINDOW = 75 * BLOCK_SAMPLES  # 100 ms


def flat_fitting(gain_db, ceiling_db_spl=111, **options):
    ear = EarFitting(
        gain_db=[[gain_db] * len(FREQUENCIES_HZ)] * len(LEVELS_DB_SPL),
        max_output_db_spl=[140] * len(FREQUENCIES_HZ),
        ceiling_db_spl=ceiling_db_spl,
    )
    return Fitting(left=ear, right=ear, **options)


def leak(seed, delay_ms=0.5):
    """A receiver's resonances between 0.8 and 5.5 kHz, dying away within 4 ms."""
    time_ms = np.arange(4 * CARD_RATE_HZ // 1000) * 1000 / CARD_RATE_HZ
    ringing = np.random.default_rng(seed).normal(size=len(time_ms)) * np.exp(-time_ms / 0.7)
    shaped = signal.sosfilt(signal.butter(2, (800, 5500), "band", fs=CARD_RATE_HZ, output="sos"), ringing)
    shaped *= 10 ** (LEAK_DB / 20) / np.abs(np.fft.rfft(shaped, 8192)).max()
    return np.pad(shaped, (round(delay_ms * CARD_RATE_HZ / 1000), 0))


def music(seconds, seed=0):
    """Three voices of held, harmonic notes from one scale: the input that cancellers mistake for whistling."""
    rng, output = np.random.default_rng(seed), np.zeros(seconds * CARD_RATE_HZ)
    for lowest_hz, note_s, vibrato in ((131, 1.0, 0), (392, 0.5, 0), (784, 0.25, 0.004)):
        for note in output.reshape(-1, round(note_s * CARD_RATE_HZ)):
            time_s = np.arange(len(note)) / CARD_RATE_HZ
            pitch_hz = lowest_hz * 2 ** (rng.choice([0, 2, 4, 5, 7, 9, 11, 12]) / 12)
            phase = 2 * np.pi * pitch_hz * (time_s + vibrato * np.sin(2 * np.pi * 5.5 * time_s) / 34.6)
            partials = sum(np.sin(k * phase) / k**1.3 for k in range(1, int(min(12, 7000 / pitch_hz))))
            note += partials * np.minimum(1, np.minimum(time_s, note_s - time_s) / 0.02) * np.exp(-time_s)
    return output.astype(np.float32)


@dataclass
class Run:
    """Per 100 ms: the output's level against the same aid with no leak, and how far its gain was backed off."""

    excess_db: np.ndarray
    back_off_db: np.ndarray
    output: np.ndarray
    settled: np.ndarray

    @property
    def stable_share(self):
        """Turning the gain down also stops a whistle, so that does not count as stable."""
        return np.mean(((np.abs(self.excess_db) < 3) & (self.back_off_db == 0))[self.settled])


def run_loop(fitting, sound, leaks, *, settle_s=1.5, level_db_spl=60):
    """Play `sound` in a 30 dB SPL room, with each of `leaks` in turn for an equal time."""
    sound = sound[: len(sound) // (WINDOW * len(leaks)) * WINDOW * len(leaks)]
    room = at_level(np.random.default_rng(0).normal(size=len(sound)).astype(np.float32), 30 - 120)
    sound = at_level(sound, level_db_spl - 120) + room
    aid, part = SimulatedAid(fitting, denoise=False), len(sound) // len(leaks)
    lead_in = max(map(len, leaks))
    played, back_off_db = np.zeros(lead_in + len(sound), np.float32), []
    for start in range(0, len(sound), BLOCK_SAMPLES):
        here = slice(lead_in + start, lead_in + start + BLOCK_SAMPLES)
        played[here] = aid.queued[:BLOCK_SAMPLES]
        path = leaks[start // part]
        leaked = np.convolve(played[here.start - len(path) + 1 : here.stop], path, "valid")
        aid.process(sound[start : start + BLOCK_SAMPLES] + leaked)
        back_off_db.append(aid.path.state[0]["ear"]["back_off_db"])
    output, ideal = played[lead_in:], SimulatedAid(fitting, denoise=False).process(sound)
    power, ideal_power = (np.mean(np.square(x.reshape(-1, WINDOW)), axis=1) for x in (output, ideal))
    return Run(
        excess_db=10 * np.log10(power / ideal_power),
        back_off_db=np.reshape(back_off_db, (len(power), -1)).max(axis=1),
        output=output,
        settled=np.arange(0, len(sound), WINDOW) % part >= settle_s * CARD_RATE_HZ,
    )
