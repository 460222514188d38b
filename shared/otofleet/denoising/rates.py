"""Taking a recording to the network's 16 kHz and back, a block at a time. Arrays are (samples, channels)."""

import numpy as np
import soxr

from otofleet.arrays import Floats
from otofleet.dsp.melphase import HOP_SAMPLES, SAMPLE_RATE_HZ


class SampleQueue:
    def __init__(self, channels: int) -> None:
        self._samples = np.zeros((0, channels), np.float32)

    def __len__(self) -> int:
        return len(self._samples)

    def put(self, samples: Floats) -> None:
        self._samples = np.concatenate([self._samples, samples])

    def take(self, count: int) -> Floats:
        taken, self._samples = self._samples[:count], self._samples[count:]
        return taken


class RateBridge:
    """Sound above 8 kHz, which the network never hears, is kept and follows the gain of the octave below."""

    def __init__(self, sample_rate_hz: int, channels: int) -> None:
        self._sample_rate_hz = sample_rate_hz
        self._inward = soxr.ResampleStream(sample_rate_hz, SAMPLE_RATE_HZ, channels)
        self._outward = soxr.ResampleStream(SAMPLE_RATE_HZ, sample_rate_hz, 3 * channels)
        self._original, self._narrow = SampleQueue(channels), SampleQueue(channels)

    def inward(self, original: Floats) -> Floats:
        if self._sample_rate_hz == SAMPLE_RATE_HZ:
            return original
        narrow: Floats = self._inward.resample_chunk(original)
        self._original.put(original)
        self._narrow.put(narrow)
        return narrow

    def outward(self, denoised: Floats) -> Floats:
        """Output sample n matches input sample n. Feed `inward` silence to get the last of it out."""
        if self._sample_rate_hz == SAMPLE_RATE_HZ:
            return denoised
        narrow = self._narrow.take(len(denoised))
        together = np.hstack([denoised, narrow, _treble_gain(denoised, narrow)])
        denoised, narrow, gain = np.hsplit(self._outward.resample_chunk(together), 3)
        output: Floats = denoised + gain * (self._original.take(len(denoised)) - narrow)
        return output


def _treble_gain(denoised: Floats, narrow: Floats) -> Floats:
    """For each sample, the share of the top octave that was kept in the 10 ms around it."""
    from scipy import ndimage  # slow to import, and most recordings of speech are at 16 kHz already

    after, before = (
        ndimage.uniform_filter1d(np.square(np.diff(signal, n=4, axis=0), dtype=float), HOP_SAMPLES, axis=0)
        for signal in (denoised, narrow)
    )
    gain = np.sqrt(np.clip((after + 1e-14) / (np.abs(before) + 1e-14), 0, 1))
    return np.pad(gain.astype(np.float32), ((2, 2), (0, 0)), mode="edge")
