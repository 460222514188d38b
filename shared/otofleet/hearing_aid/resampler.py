"""Filters between the sound card's rate and 16 kHz. They are minimum phase, for the least delay."""

from functools import cache
from math import gcd

import numpy as np

from otofleet.arrays import Floats
from otofleet.dsp.melphase import SAMPLE_RATE_HZ

CARD_RATES_HZ = (48_000, 44_100, 96_000, 88_200, 32_000)

_CUTOFF_HZ = 7_700
_LENGTH_S = 0.003
_KAISER_BETA = 7.5


@cache
def polyphase_filters(card_rate_hz: int) -> tuple[Floats, Floats]:
    """The filters down to 16 kHz and back up, each (phases, taps). Flat to 6.9 kHz, -70 dB from 8.5 kHz."""
    common_hz = gcd(card_rate_hz, SAMPLE_RATE_HZ)
    up, down = SAMPLE_RATE_HZ // common_hz, card_rate_hz // common_hz
    length = round(_LENGTH_S * card_rate_hz * up)
    time_s = (np.arange(length) - (length - 1) / 2) / (card_rate_hz * up)
    linear_phase = np.sinc(2 * _CUTOFF_HZ * time_s) * np.kaiser(length, _KAISER_BETA)

    size = 32 << length.bit_length()
    cepstrum = np.fft.irfft(np.log(np.abs(np.fft.rfft(linear_phase / linear_phase.sum(), size)) + 1e-6))
    cepstrum[1 : size // 2] *= 2
    cepstrum[size // 2 + 1 :] = 0
    prototype = np.fft.irfft(np.exp(np.fft.rfft(cepstrum)))[:length]

    def split(phases: int) -> Floats:
        padded = np.pad(prototype * phases, (0, -length % phases))
        return np.ascontiguousarray(padded.reshape(-1, phases).T, np.float32)

    return split(up), split(down)
