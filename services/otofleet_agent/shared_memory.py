"""The memory that the agent shares with its sound and steering processes."""

import ctypes
import multiprocessing
import signal

import numpy as np

from otofleet.hearing_aid.compiled import Record
from otofleet.hearing_aid.ear_settings import EAR_SETTINGS
from otofleet.hearing_aid.exchange import EXCHANGE
from otofleet_agent.cards import EARS

PROCESSES = multiprocessing.get_context("spawn")
_PROBLEM_BYTES = 300


class Vitals(ctypes.Structure):
    """Written by the sound process, but for `stopping`. A dropout is a gap that the card reported."""

    _fields_ = (
        ("heartbeats", ctypes.c_int64),
        ("callbacks", ctypes.c_int64),
        ("dropouts", ctypes.c_int64),
        ("worst_callback_s", ctypes.c_double),
        ("total_callback_s", ctypes.c_double),
        ("sample_rate_hz", ctypes.c_int64),
        ("block_samples", ctypes.c_int64),
        ("drift_ppm", ctypes.c_double),
        ("real_time", ctypes.c_bool),
        ("stopping", ctypes.c_bool),
        ("problem", ctypes.c_char * _PROBLEM_BYTES),
    )

    def complain(self, problem: str) -> None:
        self.problem = problem.encode()[: _PROBLEM_BYTES - 1]


class Shared:
    """`stride_passed` is a semaphore, because releasing one never blocks."""

    def __init__(self, *, right_leads: bool) -> None:
        self._right_leads = right_leads
        self._settings = PROCESSES.RawArray("b", EARS * EAR_SETTINGS.itemsize)
        self._exchange = PROCESSES.RawArray("b", EARS * EXCHANGE.itemsize)
        self.vitals: Vitals = PROCESSES.RawValue(Vitals)
        self.stride_passed = PROCESSES.Semaphore(0)

    @property
    def settings(self) -> Record:
        """The path glides to each number apart, so it may read a half-written change."""
        return np.frombuffer(self._settings, EAR_SETTINGS)

    @property
    def exchange(self) -> Record:
        return np.frombuffer(self._exchange, EXCHANGE)

    @property
    def leading_ear_first(self) -> Record:
        """The exchange, starting with the ear whose sound is streamed and whose scene is judged."""
        return self.exchange[::-1] if self._right_leads else self.exchange

    @property
    def count(self) -> int:
        """How many 16 kHz samples both ears have heard since the agent started."""
        return int(self.exchange["count"].min())


def leave_signals_to_parent() -> None:
    """Ctrl-C and systemd signal every process of the group. The agent stops its children in order."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)


def parent_is_alive() -> bool:
    parent = multiprocessing.parent_process()
    return parent is not None and parent.is_alive()
