"""Mixing speech and noise, varied so that the denoiser copes with other voices, microphones and places."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import soxr
from scipy import fft, signal

from otofleet.arrays import Floats
from otofleet.audio_files import find_recordings
from otofleet.dsp.levels import at_level, db_to_amplitude
from otofleet.dsp.melphase import SAMPLE_RATE_HZ
from otofleet_trainer.denoiser.corpus import Corpus

SPEECH_LEVEL_DBFS = -23.0


def _stretched(corpus: Corpus, samples: int, octaves: float, rng: np.random.Generator) -> Floats:
    """An excerpt, half of the time played up to `octaves` faster or slower."""
    if rng.random() < 0.5:
        return corpus.excerpt(samples, rng)
    speed = 2 ** rng.uniform(-octaves, octaves)
    source = corpus.excerpt(int(samples * speed) + 8, rng)
    stretched: Floats = soxr.resample(source, speed, 1, "QQ" if speed > 1.2 else "LQ")[:samples]
    return stretched


def _tilted(sound: Floats, rng: np.random.Generator) -> Floats:
    """Pass through a random stable biquad, as another microphone or mouth would."""
    zeros, poles = np.hstack([np.ones((2, 1)), rng.uniform(-0.375, 0.375, (2, 2))]).astype(np.float32)
    tilted: Floats = signal.lfilter(zeros, poles, sound)
    return tilted


def _with_bass_changed(sound: Floats, gain_db: float, rng: np.random.Generator) -> Floats:
    pole = np.exp(-2 * np.pi * rng.uniform(40, 400) / SAMPLE_RATE_HZ)
    bass = signal.lfilter(np.array([1 - pole], np.float32), np.array([1, -pole], np.float32), sound)
    changed: Floats = sound + (db_to_amplitude(gain_db) - 1) * bass
    return changed


def _coloured_noise(samples: int, rng: np.random.Generator) -> Floats:
    """Steady noise with a random slope and random bumps, sometimes swelling slowly."""
    octaves = np.log2(np.maximum(np.linspace(0, 8000, samples // 2 + 1, dtype=np.float32), 20) / 20)
    knots = np.linspace(0, octaves[-1], 14)
    shape_db = np.interp(octaves, knots, rng.uniform(-10, 2) * knots + rng.normal(0, 4, len(knots)))
    white = rng.standard_normal(2 * len(octaves), np.float32).view(np.complex64)
    noise: Floats = fft.irfft(white * 10 ** (shape_db.astype(np.float32) / 20), samples)
    if rng.random() < 0.4:
        noise *= np.interp(np.linspace(0, 5, samples), range(6), rng.uniform(0.3, 1, 6))
    return noise


def _rumble(samples: int, rng: np.random.Generator) -> Floats:
    """Real microphones pick up engines, air ducts and handling below 100 Hz, which audio codecs cut away."""
    low_pass = signal.butter(2, 15 * 8 ** rng.random(), fs=SAMPLE_RATE_HZ, output="sos")
    rumble: Floats = signal.sosfilt(low_pass, rng.standard_normal(samples)).astype(np.float32)
    return rumble


class Mixtures:
    """Speech in noise, with random speed, tilt, rooms, babble, band limits and clipping.

    A room's reverberation is part of the target: the denoiser is not asked to alter clean speech.
    """

    def __init__(self, speech: Corpus, noises: Sequence[Corpus], *, rooms: Path) -> None:
        """Each of `noises` is drawn equally often. The folder of room responses need not exist."""
        self._speech = speech
        self._noises = noises
        self._rooms = Corpus(find_recordings(rooms)) if rooms.is_dir() else None

    def draw(self, samples: int, rng: np.random.Generator) -> Floats:
        clean = self._target(samples, rng)
        noise = self._one_noise(samples, rng)
        if rng.random() < 0.4:
            noise += self._one_noise(samples, rng) * db_to_amplitude(rng.uniform(-15, 0))
        if rng.random() < 0.35:
            noise += at_level(_rumble(samples, rng), rng.uniform(-8, 10))
        snr_db = rng.uniform(30, 70) if rng.random() < 0.07 else rng.triangular(-6, 8, 27)
        pair = np.stack([clean, clean + at_level(noise, SPEECH_LEVEL_DBFS - snr_db)])
        if rng.random() < 0.06:
            low_pass = signal.butter(8, rng.uniform(3400, 7500), fs=SAMPLE_RATE_HZ, output="sos")
            pair = signal.sosfilt(low_pass, pair).astype(np.float32)
        if rng.random() < 0.03:
            peak = np.abs(pair[1]).max() * rng.uniform(0.3, 0.9)
            pair = pair.clip(-peak, peak)
        return pair

    def _target(self, samples: int, rng: np.random.Generator) -> Floats:
        speech = _stretched(self._speech, samples, 0.2, rng)
        if rng.random() < 0.7:
            speech = _tilted(speech, rng)
        if rng.random() < 0.35:
            speech = _with_bass_changed(speech, rng.uniform(-10, 12), rng)
        speech = at_level(self._in_room(speech, 0.15, rng), SPEECH_LEVEL_DBFS)
        if rng.random() < 0.3:  # talkers pause for longer than trimmed recordings do
            start = rng.integers(samples) if rng.random() < 0.5 else 0
            edges = (
                start + np.array([-320, 0, 0, 320]) + np.array([0, 0, 1, 1]) * rng.uniform(0.1, 0.5) * samples
            )
            speech *= np.interp(np.arange(samples), edges, [1, 0, 0, 1])
        return speech

    def _one_noise(self, samples: int, rng: np.random.Generator) -> Floats:
        kind = rng.random()
        if kind < 0.17:
            return at_level(_coloured_noise(samples, rng), 0)
        if kind < 0.25:
            talkers = [self._speech.excerpt(samples, rng) for _ in range(rng.integers(4, 12))]
            noise = self._in_room(np.sum(talkers, axis=0), 0.7, rng)
        else:
            noise = _stretched(self._noises[int(rng.integers(len(self._noises)))], samples, 0.5, rng)
        noise = _tilted(noise, rng)
        if rng.random() < 0.45:
            noise = _with_bass_changed(noise, rng.uniform(-6, 26), rng)
        return at_level(noise, 0)

    def _in_room(self, sound: Floats, probability: float, rng: np.random.Generator) -> Floats:
        if self._rooms is None or rng.random() >= probability:
            return sound
        response = self._rooms.pick(rng)[: SAMPLE_RATE_HZ // 2]
        damping = np.exp(
            -np.arange(len(response), dtype=np.float32) / (SAMPLE_RATE_HZ * rng.uniform(0.02, 0.3))
        )
        reverberant: Floats = signal.fftconvolve(sound, response * damping)[: len(sound)]
        return reverberant
