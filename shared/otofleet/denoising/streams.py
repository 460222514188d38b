"""One step of denoising for many streams at once. Files and live devices both go through here."""

from typing import NamedTuple

import numpy as np

from otofleet.arrays import Floats, Spectrum
from otofleet.denoising.network import Network
from otofleet.dsp import melphase
from otofleet.dsp.levels import db_to_amplitude
from otofleet.dsp.melphase import HOP_SAMPLES

DEFAULT_MAX_ATTENUATION_DB = 40.0
LAG_SAMPLES = HOP_SAMPLES


class Denoised(NamedTuple):
    """`samples`, (streams, samples), lag by LAG_SAMPLES. `gains` are (frames, streams, BANDS), unbounded."""

    samples: Floats
    gains: Floats
    state: Floats


def initial_state(network: Network, streams: int) -> Floats:
    """One row per stream: the overlap of the last frame, then the network's state."""
    return np.pad(network.initial_state(streams), ((0, 0), (HOP_SAMPLES, 0)))


def denoise_step(
    network: Network,
    mel_power: Floats,
    spectrum: Spectrum,
    state: Floats,
    max_attenuation_db: float = DEFAULT_MAX_ATTENUATION_DB,
) -> Denoised:
    """Denoise the encoder's output, which is (streams, frames, BANDS) and (streams, frames, BINS)."""
    gains, network_state = network.gains(mel_power.transpose(1, 0, 2), state[:, HOP_SAMPLES:])
    bounded = np.maximum(gains.transpose(1, 0, 2), db_to_amplitude(-max_attenuation_db), order="C")
    samples, overlap = melphase.synthesise(
        melphase.apply_band_gains(spectrum, bounded), state[:, :HOP_SAMPLES]
    )
    return Denoised(samples, gains, np.concatenate([overlap, network_state], axis=1))
