"""Wear time, levels and dose from the path's meters. Time is counted in samples, so no date can upset it."""

from collections import deque

import numpy as np

from otofleet.dsp.levels import power_to_db
from otofleet.dsp.melphase import SAMPLE_RATE_HZ
from otofleet.hearing_aid.calibration import EarCalibration
from otofleet.hearing_aid.compiled import STEP_SAMPLES, Record
from otofleet.messages.device import Usage

_LEVEL_READINGS = 10
DEAD_DBFS = -120.0
_REFERENCE_PA = 20e-6


class UsageMeter:
    """Call `read` about once a second. Of two ears, each reading counts the one with more."""

    def __init__(self, exchange: Record, ears: list[EarCalibration | None]) -> None:
        self._exchange = exchange
        self._calibrated = [side for side, ear in enumerate(ears) if ear]
        self._microphones_db = [ear.microphone_full_scale_db_spl if ear else 0 for ear in ears]
        self._receivers_db = [ear.receiver_full_scale_db_spl if ear else -np.inf for ear in ears]
        self._readings = deque([self._reading()], maxlen=_LEVEL_READINGS + 1)
        self._last_dropouts = 0
        self.usage = Usage()
        self.dead_ears: list[int] = []

    def _reading(self) -> tuple[int, Record]:
        return int(self._exchange["count"][0]), self._exchange["meters"].copy()

    def read(self, dropouts: int, *, muted: bool, counts: bool = True) -> Usage:
        """Unless it `counts`, the time since the last reading adds nothing to the totals."""
        (last_count, last), (first_count, first) = self._readings[-1], self._readings[0]
        count, now = self._reading()
        self._readings.append((count, now))

        def level_dbfs(meter: str, side: int) -> float:
            return power_to_db(2 * (now[meter] - first[meter])[side] / max(count - first_count, 1))

        def level_db_spl(meter: str, full_scales_db: list[float]) -> float | None:
            levels = [level_dbfs(meter, side) + full_scales_db[side] for side in self._calibrated]
            return round(min(max(levels), 200), 1) if levels else None

        def step_time_s(meter: str) -> float:
            return float((now[meter] - last[meter]).max()) * STEP_SAMPLES / SAMPLE_RATE_HZ

        if count - first_count > SAMPLE_RATE_HZ:
            self.dead_ears = [
                side for side in range(len(now)) if level_dbfs("heard_energy", side) < DEAD_DBFS
            ]
        worn = not muted and len(self.dead_ears) < len(now)
        pa2_per_unit = 2 * _REFERENCE_PA**2 * 10 ** (np.array(self._receivers_db) / 10)
        dose_pa2s = ((now["weighted_energy"] - last["weighted_energy"]) * pa2_per_unit).max() / SAMPLE_RATE_HZ
        before = self.usage
        self.usage = Usage(
            worn_s=before.worn_s + counts * worn * (count - last_count) / SAMPLE_RATE_HZ,
            limiter_s=before.limiter_s + counts * step_time_s("limiter_steps"),
            whistle_s=before.whistle_s + counts * step_time_s("whistle_steps"),
            dose_pa2h=before.dose_pa2h + counts * float(dose_pa2s) / 3600,
            dropouts=before.dropouts + counts * (dropouts - self._last_dropouts),
            input_db_spl=level_db_spl("heard_energy", self._microphones_db),
            output_db_spl=level_db_spl("played_energy", self._receivers_db),
        )
        self._last_dropouts = dropouts
        return self.usage
