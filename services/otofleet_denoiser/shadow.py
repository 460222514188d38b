"""Trying a candidate model on live audio, with nobody hearing the result."""

import time

import numpy as np

from otofleet.arrays import Floats
from otofleet.denoising.network import Network
from otofleet.dsp.levels import power_to_db
from otofleet.messages.batches import Table
from otofleet.messages.frames import CHUNK_S
from otofleet.messages.models import ShadowReport

_MAX_STREAMS = 16  # so that a trial costs the same on any fleet


def failed_trial(sha256: str, problem: str) -> ShadowReport:
    return ShadowReport(
        model=sha256, audio_seconds=0, invalid_chunks=0, level_change_db=0, cpu_seconds=0, problem=problem
    )


class ShadowTrial:
    def __init__(self, sha256: str, network: Network) -> None:
        self.sha256 = sha256
        self._network = network
        self._states: dict[int, Floats] = {}
        self._start_period()

    def observe(self, session_ids: Table, mel_power: Floats, active_gains: Floats) -> None:
        """Run the candidate on some of these chunks. Powers and gains are (frames, streams, BANDS)."""
        started_s = time.thread_time()
        for session_id in session_ids[: _MAX_STREAMS - len(self._states)].tolist():
            self._states.setdefault(session_id, self._network.initial_state(1)[0])
        chosen = np.isin(session_ids, np.array(list(self._states), session_ids.dtype))
        if not (ids := session_ids[chosen].tolist()):
            return
        mel_power = mel_power[:, chosen]
        gains, states = self._network.gains(mel_power, np.stack([self._states[i] for i in ids]))
        self._states.update(zip(ids, states, strict=True))
        self._seen.update(ids)
        valid = ((gains >= 0) & (gains <= 1)).all(axis=(0, 2))
        self._chunks += len(ids)
        self._invalid_chunks += int((~valid).sum())
        self._powers += [(mel_power * np.square(g))[:, valid].sum() for g in (gains, active_gains[:, chosen])]
        self._cpu_s += time.thread_time() - started_s

    def report(self) -> ShadowReport:
        """Sum up the time since the last report."""
        report = ShadowReport(
            model=self.sha256,
            audio_seconds=self._chunks * CHUNK_S,
            invalid_chunks=self._invalid_chunks,
            level_change_db=power_to_db(self._powers[0]) - power_to_db(self._powers[1]),
            cpu_seconds=self._cpu_s,
        )
        self._states = {session_id: self._states[session_id] for session_id in self._seen}
        self._start_period()
        return report

    def _start_period(self) -> None:
        self._seen: set[int] = set()
        self._chunks = self._invalid_chunks = 0
        self._powers = np.zeros(2)
        self._cpu_s = 0.0
