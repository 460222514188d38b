"""The denoiser's gains as the path applies them: bounded, smoothed, and dropped when they stop coming."""

import numpy as np

from otofleet.arrays import Floats
from otofleet.dsp.melphase import BANDS, SAMPLE_RATE_HZ
from otofleet.hearing_aid.compiled import Record, record, stage, towards

_STALE_SAMPLES = SAMPLE_RATE_HZ // 20

NOISE_REDUCTION = record(gain_db=BANDS, depth_db=float)


@stage
def follow_steering(state: Record, exchange: Record, channel_power: Floats, depth_db: float) -> None:
    fresh = exchange.steered_count > 0 and exchange.count - exchange.steered_count < _STALE_SAMPLES
    state.depth_db = towards(state.depth_db, depth_db if fresh else 0.0, 0.2)
    for band in range(BANDS):
        gain_db = 0.0
        if state.depth_db > 0 and exchange.gains[band] < 1:
            gain_db = max(8.68589 * np.log(max(exchange.gains[band], np.float32(1e-3))), -state.depth_db)
        state.gain_db[band] = gain_db
