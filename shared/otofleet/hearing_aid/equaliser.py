"""The one filter that the signal passes through: a minimum-phase FIR, designed afresh at every step.

The cepstrum of such a filter is linear in its gains in dB, so the compressor's and the denoiser's parts add.
The taps follow by the recursion in Oppenheim and Schafer, Discrete-Time Signal Processing, section 13.6.
"""

import numpy as np
from numpy.typing import ArrayLike

from otofleet.arrays import Floats
from otofleet.audiology.fitting import FREQUENCIES_HZ
from otofleet.dsp.melphase import BAND_CENTRES_HZ, SAMPLE_RATE_HZ
from otofleet.hearing_aid.compiled import STEP_SAMPLES, Record, dot, flushed, push, record, stage

LOOK_AHEAD_SAMPLES = 24
"""The signal waits this long, so that gains are already falling when a loud sound reaches the filter."""

_TAPS = 192
_TERMS = 128
_HISTORY = 256
_FADE_OUT = (np.cos(np.pi / 2 * np.linspace(-3, 1, _TAPS).clip(0)) ** 2).astype(np.float32)

EQUALISER = record(history=2 * _HISTORY, taps=_TAPS, last_taps=_TAPS, terms=_TERMS, backwards=_TAPS + _TERMS)


def _cepstra(centres_hz: ArrayLike) -> Floats:
    """For 1 dB in each band: the cepstrum's first term, then each later term times its index."""
    centres = np.asarray(centres_hz, float)
    frequencies_hz = np.fft.rfftfreq(2048, 1 / SAMPLE_RATE_HZ)
    shapes = [np.interp(frequencies_hz, centres, band) for band in np.eye(len(centres))]
    index = np.arange(_TERMS)
    taper = np.cos(np.pi / 2 * np.linspace(-1, 1, _TERMS).clip(0)) ** 2
    weights = np.where(index == 0, 1, 2 * index) * taper * np.log(10) / 20
    cepstra: Floats = (np.fft.irfft(shapes)[:, :_TERMS] * weights).astype(np.float32)
    return cepstra


_CHANNEL_CEPSTRA = _cepstra(FREQUENCIES_HZ)
_BAND_CEPSTRA = _cepstra(BAND_CENTRES_HZ)


@stage
def _accumulate(terms: Floats, cepstra: Floats, gains_db: Floats) -> None:
    for band in range(len(gains_db)):
        gain_db = gains_db[band]
        if gain_db != 0:
            for term in range(_TERMS):
                terms[term] += gain_db * cepstra[band, term]


@stage
def design(state: Record, channel_gains_db: Floats, band_gains_db: Floats) -> None:
    """Make the filter that the next step fades to."""
    terms, backwards = state.terms, state.backwards
    for term in range(_TERMS):
        terms[term] = 0
    _accumulate(terms, _CHANNEL_CEPSTRA, channel_gains_db)
    _accumulate(terms, _BAND_CEPSTRA, band_gains_db)
    scale = np.exp(terms[0])
    terms[0] = 0
    backwards[_TAPS - 1] = 1
    for tap in range(1, _TAPS):
        backwards[_TAPS - 1 - tap] = flushed(dot(terms, backwards, _TAPS - 1 - tap) / tap)
    for tap in range(_TAPS):
        state.last_taps[tap] = state.taps[tap]
        state.taps[tap] = backwards[_TAPS - 1 - tap] * _FADE_OUT[tap] * scale


@stage
def equalise(state: Record, count: int, sample: np.float32) -> float:
    start = push(state.history, count, sample) + LOOK_AHEAD_SAMPLES
    last = dot(state.last_taps, state.history, start)
    share = (count % STEP_SAMPLES + 1) / STEP_SAMPLES
    return float(last + share * (dot(state.taps, state.history, start) - last))
