"""Denoising recordings, with the delay taken out."""

import numpy as np

from otofleet.arrays import Floats
from otofleet.denoising.network import Network
from otofleet.denoising.streams import DEFAULT_MAX_ATTENUATION_DB, LAG_SAMPLES, denoise_step, initial_state
from otofleet.dsp import melphase
from otofleet.dsp.melphase import HOP_SAMPLES

_STEP_FRAMES = 512  # of all streams together; more would fall out of the processor's cache
_MAX_AMPLITUDE = 1e6


def finite(samples: Floats) -> Floats:
    """NaN, infinity and values too large to be sound become 0."""
    return np.where(np.abs(samples) < _MAX_AMPLITUDE, samples, 0)


class Denoiser:
    """Takes (streams, samples) at 16 kHz in pieces of any length. Output sample n matches input sample n."""

    def __init__(
        self, network: Network, streams: int, max_attenuation_db: float = DEFAULT_MAX_ATTENUATION_DB
    ) -> None:
        self._network = network
        self._max_attenuation_db = max_attenuation_db
        self._state = initial_state(network, streams)
        self._waiting = np.zeros((streams, HOP_SAMPLES), np.float32)
        self._lag_left_samples = LAG_SAMPLES
        self._owed_samples = 0

    def process(self, samples: Floats, *, last: bool = False) -> Floats:
        """Return as much as is ready, which with `last` is all the rest."""
        self._owed_samples += samples.shape[1]
        padding = np.zeros((len(samples), 2 * HOP_SAMPLES if last else 0), np.float32)
        waiting = np.concatenate([self._waiting, finite(samples), padding], axis=1, dtype=np.float32)
        ready_samples = (waiting.shape[1] // HOP_SAMPLES - 1) * HOP_SAMPLES
        output = np.empty((len(samples), ready_samples), np.float32)
        step_samples = max(_STEP_FRAMES // len(samples), 4) * HOP_SAMPLES
        for start in range(0, ready_samples, step_samples):
            stop = min(start + step_samples, ready_samples)
            spectrum = melphase.analyse(waiting[:, start : stop + HOP_SAMPLES])
            output[:, start:stop], _, self._state = denoise_step(
                self._network, melphase.mel_power(spectrum), spectrum, self._state, self._max_attenuation_db
            )
        self._waiting = waiting[:, ready_samples:]
        skipped = min(self._lag_left_samples, ready_samples)
        self._lag_left_samples -= skipped
        output = output[:, skipped : skipped + self._owed_samples]
        self._owed_samples -= output.shape[1]
        return output


def denoise_samples(
    network: Network, samples: Floats, max_attenuation_db: float = DEFAULT_MAX_ATTENUATION_DB
) -> Floats:
    """Denoise one whole recording at 16 kHz."""
    denoised: Floats = Denoiser(network, 1, max_attenuation_db).process(samples[None], last=True)[0]
    return denoised
