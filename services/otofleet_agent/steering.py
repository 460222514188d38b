"""The steering process, which runs the denoiser. A model that crashes or hangs takes no sound with it."""

import asyncio
import time
from collections.abc import Callable
from multiprocessing.connection import Connection

import numpy as np

from otofleet.denoising.network import Network
from otofleet.dsp.melphase import HOP_SAMPLES, SAMPLE_RATE_HZ
from otofleet.dsp.scene import Scene
from otofleet.errors import InputError
from otofleet.hearing_aid.exchange import EXCHANGE
from otofleet.hearing_aid.steering import Steering
from otofleet.sample_audio import FULL_SCALE_DB_SPL, speech_clips
from otofleet_agent.cards import EARS
from otofleet_agent.shared_memory import PROCESSES, Shared, leave_signals_to_parent, parent_is_alive

MAX_CORE_SHARE = 0.7
_TIMED_HOPS = 100
_START_S = 180
_SILENT_SAMPLES = 10 * SAMPLE_RATE_HZ


def self_test(network: Network) -> None:
    """Raise InputError unless the model is safe to hear and fast enough on this device."""
    from otofleet.denoising.safety import safety_problems  # slow to import, and most starts do without it

    if problems := safety_problems(network):
        raise InputError(problems[0])
    exchange = np.zeros(EARS, EXCHANGE)
    exchange["heard"] = speech_clips()[0][: exchange["heard"].shape[1]]
    steering, started_s = Steering(network, exchange, FULL_SCALE_DB_SPL), time.process_time()
    for _ in range(_TIMED_HOPS):
        exchange["count"] += HOP_SAMPLES
        steering.catch_up()
    share = (time.process_time() - started_s) * SAMPLE_RATE_HZ / (_TIMED_HOPS * HOP_SAMPLES)
    if share > MAX_CORE_SHARE:
        raise InputError(f"it needs {share:.0%} of a core here, over {MAX_CORE_SHARE:.0%}")


def _steer(
    shared: Shared, pipe: Connection, model: bytes | None, test: bool, full_scale_db_spl: float
) -> None:
    """Sends None when ready, waits for the word to begin, then sends scenes. Text tells of a failure."""
    leave_signals_to_parent()
    try:
        network = Network(model)
        if test:
            self_test(network)
        pipe.send(None)
        pipe.recv()
        steering = Steering(network, shared.leading_ear_first, full_scale_db_spl)
        while shared.stride_passed.acquire(timeout=1) or parent_is_alive():
            if scene := steering.catch_up():
                pipe.send(scene)
    except InputError as error:
        pipe.send(str(error))
    except (EOFError, BrokenPipeError):  # the agent has gone
        return


class SteeringProcess:
    """Each method that waits raises InputError, with the reason, when the model fails."""

    def __init__(self, shared: Shared, model: bytes | None, *, test: bool, full_scale_db_spl: float) -> None:
        self._shared = shared
        self._pipe, child_pipe = PROCESSES.Pipe()
        self._process = PROCESSES.Process(
            target=_steer,
            args=(shared, child_pipe, model, test, full_scale_db_spl),
            name="steering",
            daemon=True,
        )
        self._child_pipe = child_pipe

    async def start(self) -> None:
        """Load the model, and test it if asked, while another process may still be steering."""
        await asyncio.to_thread(self._process.start)  # it blocks until the child has read the model
        self._child_pipe.close()
        try:
            async with asyncio.timeout(_START_S):
                while not self._pipe.poll():
                    await asyncio.sleep(0.05)
        except TimeoutError:
            raise InputError(f"it did not load within {_START_S} s") from None
        self._receive()

    async def steer(self, on_scene: Callable[[Scene], None]) -> None:
        self._pipe.send(None)
        last_count = self._shared.count
        while self._shared.count - last_count < _SILENT_SAMPLES:
            await asyncio.sleep(0.1)
            if self._pipe.poll() and (scene := self._receive()):
                last_count = self._shared.count
                on_scene(scene)
        raise InputError("it stopped giving gains")

    def _receive(self) -> Scene | None:
        try:
            message: Scene | str | None = self._pipe.recv()
        except (EOFError, OSError):
            message = "it crashed"
        if isinstance(message, str):
            raise InputError(message)
        return message

    def stop(self) -> None:
        if self._process.pid is not None:
            self._process.kill()
            self._process.join()
        self._pipe.close()
