"""What one ear's sound path shares with the code beside it. On a device this lies in shared memory.

Each field has one writer and there are no locks, so the sound never waits. Time is counted in 16 kHz samples.
"""

import numpy as np

from otofleet.arrays import Floats
from otofleet.dsp.melphase import BANDS, HOP_SAMPLES
from otofleet.hearing_aid.compiled import Record, record

RING_HOPS = 128
RING_SAMPLES = RING_HOPS * HOP_SAMPLES

METERS = record(
    heard_energy=float, played_energy=float, weighted_energy=float, limiter_steps=int, whistle_steps=int
)
EXCHANGE = record(
    # From the path: the microphone without feedback, and running totals.
    count=int,
    heard=RING_SAMPLES,
    meters=METERS,
    playing_returned=bool,
    # From the steering: the denoiser's gains for the sound up to sample `steered_count`.
    gains=BANDS,
    steered_count=int,
    # From the network: the returned stream. A slot holds hop number `returned_hops[slot] - 1`.
    returned=RING_SAMPLES,
    returned_hops=np.dtype(("i8", RING_HOPS)),
)


def read_heard(exchange: Record, start: int, stop: int) -> Floats:
    """Samples `start` to `stop` of each ear. They must be among the last RING_SAMPLES."""
    heard: Floats = np.ascontiguousarray(exchange["heard"][..., np.arange(start, stop) % RING_SAMPLES])
    return heard


def write_returned(exchange: Record, start: int, samples: Floats) -> None:
    """Offer whole hops of the returned stream, which stand for what was heard from sample `start` on."""
    for hop, part in enumerate(samples.reshape(-1, HOP_SAMPLES), start // HOP_SAMPLES):
        slot = hop % RING_HOPS
        exchange["returned"][:, slot * HOP_SAMPLES : (slot + 1) * HOP_SAMPLES] = part
        exchange["returned_hops"][:, slot] = hop + 1
