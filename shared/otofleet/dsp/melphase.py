"""The mel-phase transform: 20 ms frames every 10 ms, as mel band powers beside the complex spectrum.

The phase stays inside the complex spectrum, because an explicit angle and exponential per bin would cost as
much as the network. Powers are scaled so that the bands of a full-scale sine sum to 1, which is 0 dBFS.
"""

import numpy as np
from numpy.typing import NDArray

from otofleet.arrays import Floats, Spectrum

SAMPLE_RATE_HZ = 16_000
HOP_SAMPLES = 160
WINDOW_SAMPLES = 2 * HOP_SAMPLES
BINS = HOP_SAMPLES + 1
BANDS = 64
BIN_WIDTH_HZ = SAMPLE_RATE_HZ / WINDOW_SAMPLES
BIN_FREQUENCIES_HZ = np.arange(BINS) * BIN_WIDTH_HZ

_MEL_CORNER_HZ = 700.0
_WINDOW = np.sin(np.pi * (np.arange(WINDOW_SAMPLES) + 0.5) / WINDOW_SAMPLES)
FULL_SCALE = WINDOW_SAMPLES / np.sqrt(8)
_SYNTHESIS_WINDOW = (_WINDOW * FULL_SCALE).astype(np.float32)


def analysis_window(shape: NDArray[np.floating]) -> Floats:
    """A window of WINDOW_SAMPLES with a sine window's power, scaled for `transform`."""
    return np.array(shape * WINDOW_SAMPLES / FULL_SCALE, np.float32)


_ANALYSIS_WINDOW = analysis_window(_WINDOW)


def _band_centres_hz() -> Floats:
    """One band per bin for as long as mel spacing would be finer than that, mel spacing above."""
    for linear_bands in range(BANDS):
        corners_hz = np.array([linear_bands * BIN_WIDTH_HZ, SAMPLE_RATE_HZ / 2]) + _MEL_CORNER_HZ
        mel_hz = np.geomspace(corners_hz[0], corners_hz[1], BANDS - linear_bands) - _MEL_CORNER_HZ
        if mel_hz[1] - mel_hz[0] >= BIN_WIDTH_HZ:
            break
    return np.concatenate([BIN_FREQUENCIES_HZ[:linear_bands], mel_hz]).astype(np.float32)


BAND_CENTRES_HZ = _band_centres_hz()

BAND_WEIGHTS: Floats = np.array(
    [np.interp(BIN_FREQUENCIES_HZ, BAND_CENTRES_HZ, band) for band in np.eye(BANDS)], dtype=np.float32
)
"""Triangles, (BANDS, BINS). They sum to 1 at every bin, so they both pool powers and spread gains."""

_PARTS_TO_BANDS = np.repeat(BAND_WEIGHTS.T, 2, axis=0)
_BANDS_TO_PARTS = np.ascontiguousarray(_PARTS_TO_BANDS.T)


def analyse(samples: Floats) -> Spectrum:
    """Transform (..., (frames + 1) * HOP_SAMPLES) samples into (..., frames, BINS).

    The first hop is the lead-in: the end of the previous chunk, or zeros at the start of a stream.
    """
    hops = samples.reshape(*samples.shape[:-1], -1, HOP_SAMPLES)
    frames = np.concatenate([hops[..., :-1, :], hops[..., 1:, :]], axis=-1)
    frames *= _ANALYSIS_WINDOW
    return transform(frames)


def transform(windowed: Floats) -> Spectrum:
    # Without a norm, numpy works in double precision and takes eight times as long.
    return np.fft.rfft(windowed, norm="forward").astype(np.complex64, copy=False)


def whole_spectrum(samples: Floats) -> Spectrum:
    """The frames of a whole recording, padded so that `synthesise` gives all of it back."""
    return analyse(np.pad(samples, (HOP_SAMPLES, HOP_SAMPLES + -len(samples) % HOP_SAMPLES)))


def mel_power(spectrum: Spectrum) -> Floats:
    """Pool (..., BINS) into band powers, (..., BANDS)."""
    squares = np.square(spectrum.view(np.float32)).reshape(-1, 2 * BINS)
    power: Floats = (squares @ _PARTS_TO_BANDS).reshape(*spectrum.shape[:-1], BANDS)
    return power


def apply_band_gains(spectrum: Spectrum, gains: Floats) -> Spectrum:
    """Scale (..., BINS) by linear gains, (..., BANDS), leaving the phase as it is."""
    parts = (gains.reshape(-1, BANDS) @ _BANDS_TO_PARTS).reshape(*spectrum.shape[:-1], 2 * BINS)
    parts *= spectrum.view(np.float32)
    scaled: Spectrum = parts.view(np.complex64)
    return scaled


def synthesise(spectrum: Spectrum, overlap: Floats) -> tuple[Floats, Floats]:
    """Invert (..., frames, BINS) into (..., frames * HOP_SAMPLES) samples, one hop behind the input.

    `overlap`, (..., HOP_SAMPLES), is the second result of the previous call, or zeros at the start.
    """
    frames = np.fft.irfft(spectrum).astype(np.float32, copy=False)
    frames *= _SYNTHESIS_WINDOW
    hops = frames[..., :HOP_SAMPLES].copy()
    hops[..., 0, :] += overlap
    hops[..., 1:, :] += frames[..., :-1, HOP_SAMPLES:]
    return hops.reshape(*hops.shape[:-2], -1), frames[..., -1, HOP_SAMPLES:]
