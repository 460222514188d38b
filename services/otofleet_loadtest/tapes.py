"""What the devices send, beside what an offline run of the denoiser makes of it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from otofleet.arrays import Floats, Pcm
from otofleet.denoising.network import Network
from otofleet.denoising.offline import Denoiser
from otofleet.denoising.streams import LAG_SAMPLES
from otofleet.dsp.levels import float_to_pcm, pcm_to_float
from otofleet.dsp.melphase import WINDOW_SAMPLES
from otofleet.messages.frames import CHUNK_S, CHUNK_SAMPLES
from otofleet_loadtest.plan import Plan

_MAX_TOTAL_S = 4 * 3600
_BLOCK_SAMPLES = 25 * CHUNK_SAMPLES


@dataclass(frozen=True)
class Tapes:
    """Two files of (tapes, samples) PCM that all generator processes map. Device n plays tape n % `count`.

    Both start with LAG_SAMPLES of silence, so that returned chunk k lines up with their k-th CHUNK_SAMPLES.
    """

    folder: Path
    count: int

    def sent(self) -> Pcm:
        return self._map("sent.npy")

    def expected(self) -> Pcm:
        return self._map("expected.npy")

    def _map(self, name: str) -> Pcm:
        return np.asarray(np.load(self.folder / name, mmap_mode="r"))


def make_tapes(
    recordings: Sequence[Callable[[], Floats]], plan: Plan, network: Network, folder: Path
) -> Tapes:
    """Tape n starts with recording n, goes on with its share of the others, and loops.

    A moment of silence follows each recording, so that the first comes back exactly as `otofleet denoise`
    gives it. Long runs get fewer distinct tapes, which bounds the time and disk that this takes.
    """
    count = max(1, min(len(recordings), plan.devices, int(_MAX_TOTAL_S / (plan.chunks * CHUNK_S))))
    shape = (count, LAG_SAMPLES + plan.chunks * CHUNK_SAMPLES)
    sent, expected = (
        np.lib.format.open_memmap(folder / name, "w+", np.int16, shape)
        for name in ("sent.npy", "expected.npy")
    )
    for tape in range(count):
        parts: list[Pcm] = []
        for read in recordings[tape::count]:
            parts += [float_to_pcm(read()), np.zeros(WINDOW_SAMPLES, np.int16)]
            if sum(map(len, parts)) >= shape[1]:
                break
        sent[tape, LAG_SAMPLES:] = np.resize(np.concatenate(parts), shape[1] - LAG_SAMPLES)

    denoiser, written = Denoiser(network, count), LAG_SAMPLES
    for start in range(LAG_SAMPLES, shape[1], _BLOCK_SAMPLES):
        denoised = denoiser.process(pcm_to_float(sent[:, start : start + _BLOCK_SAMPLES]))
        expected[:, written : written + denoised.shape[1]] = float_to_pcm(denoised)
        written += denoised.shape[1]
    return Tapes(folder, count)
