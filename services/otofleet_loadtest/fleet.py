"""A simulated fleet on a server: enrolled, connected, run once, and removed again."""

import asyncio
import logging
import multiprocessing
import signal
import tempfile
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from multiprocessing import resource_tracker
from pathlib import Path
from typing import Any

import aiohttp

from otofleet.arrays import Floats
from otofleet.denoising.network import Network
from otofleet.errors import OtofleetError
from otofleet_loadtest import presets
from otofleet_loadtest.console_client import ConsoleClient, Target, connector
from otofleet_loadtest.generator import PROGRESS_FIELDS, Assignment, generate
from otofleet_loadtest.plan import Plan
from otofleet_loadtest.report import Observations, Report, summarise
from otofleet_loadtest.server_metrics import Reading, read_server
from otofleet_loadtest.tally import Tally
from otofleet_loadtest.tapes import make_tapes
from otofleet_loadtest.wearers import AUDIOGRAMS

Recordings = Sequence[Callable[[], Floats]]
_SETTLING_S = 10

_log = logging.getLogger(__name__)


class _Generator:
    def __init__(self, assignment: Assignment) -> None:
        spawning = multiprocessing.get_context("spawn")
        self.pipe, far_end = spawning.Pipe()
        self.progress = spawning.RawArray("q", len(PROGRESS_FIELDS))
        self._process = spawning.Process(
            target=generate, args=(assignment, far_end, self.progress), daemon=True
        )
        # Ctrl-C is for this process, which stops the others. They inherit the mask, and so never see it.
        resource_tracker.ensure_running()  # starting that would clear the mask
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
        try:
            self._process.start()
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        far_end.close()

    async def receive(self) -> Any:
        while not self.pipe.poll():
            await asyncio.sleep(0.05)
        try:
            message = self.pipe.recv()
        except EOFError:
            raise OtofleetError("a generator process ended early") from None
        if isinstance(message, OtofleetError):
            raise message
        return message

    def stop(self) -> None:
        self._process.terminate()
        self._process.join()


class Fleet:
    """After `run`, the devices stay connected and `returned_pcm` holds what was kept, by device number."""

    def __init__(self, plan: Plan, target: Target, session: aiohttp.ClientSession) -> None:
        self.console = ConsoleClient(session, target)
        self.device_ids: list[int] = []
        self.generators: list[_Generator] = []
        self.returned_pcm: dict[int, bytes] = {}
        self.idle: Reading | None = None
        self._plan = plan
        self._target = target
        self._session = session

    async def read_server(self) -> Reading | None:
        return await read_server(self._session, self._target.metrics_urls)

    async def run(
        self, show: Callable[[float, dict[str, int]], None] = lambda seconds, counts: None
    ) -> Report:
        """`show` is given the seconds since the start and the chunk counts so far."""
        plan = self._plan
        timed = await presets.approve_ahead(self.console, self.device_ids, plan.seconds)
        readings = [await self.read_server()]
        started_s = time.monotonic() + 0.1
        for generator in self.generators:
            generator.pipe.send(started_s)
        approving = asyncio.create_task(presets.approve_under_load(self.console, timed, plan.seconds))
        watching = asyncio.create_task(self._watch(started_s, readings, show))
        try:
            tally = Tally()
            for generator in self.generators:
                tally.merge(await generator.receive())
            watching.cancel()
            readings.append(await self.read_server())
            preset_latencies = await approving
        finally:
            watching.cancel()
            approving.cancel()
        devices = None
        with suppress(OtofleetError):  # a server that the load has killed is a result too
            devices = await presets.wait_for_all(self.console, lambda device: device.confirmed, _SETTLING_S)
        self.returned_pcm = tally.returned_pcm
        return summarise(Observations(plan, started_s, tally, preset_latencies, devices, self.idle, readings))

    async def _watch(
        self, started_s: float, readings: list[Reading | None], show: Callable[[float, dict[str, int]], None]
    ) -> None:
        read_s = started_s
        while True:
            await asyncio.sleep(0.5)
            sums = map(sum, zip(*(generator.progress for generator in self.generators), strict=True))
            show(time.monotonic() - started_s, dict(zip(PROGRESS_FIELDS, sums, strict=True)))
            if time.monotonic() - read_s > max(2, self._plan.seconds / 100):
                read_s = time.monotonic()
                readings.append(await self.read_server())


@asynccontextmanager
async def connected_fleet(
    plan: Plan, recordings: Recordings, target: Target, *, model: bytes | None = None, keep_audio: int = 0
) -> AsyncIterator[Fleet]:
    """`model` is the denoiser that the server runs, if it is not the shipped one."""
    async with AsyncExitStack() as stack:
        session = await stack.enter_async_context(
            aiohttp.ClientSession(
                connector=connector(target.ca_file), timeout=aiohttp.ClientTimeout(total=120)
            )
        )
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="otofleet-tapes-")))
        played = plan.model_copy(update={"devices": 1, "seconds": 1}) if plan.statistics_only else plan
        tapes = await asyncio.to_thread(make_tapes, recordings, played, Network(model), folder)

        fleet = Fleet(plan, target, session)
        fleet.idle = await fleet.read_server()
        await fleet.console.devices()  # a wrong address or token shows here, with nothing to remove
        stack.push_async_callback(_remove, fleet.console)
        pairings = await fleet.console.enrol([AUDIOGRAMS[n % len(AUDIOGRAMS)] for n in range(plan.devices)])
        fleet.device_ids = [pairing.device_id for pairing in pairings]
        for first in range(min(plan.processes, plan.devices)):
            share = {number: pairings[number] for number in range(first, plan.devices, plan.processes)}
            fleet.generators.append(_Generator(Assignment(plan, share, tapes, keep_audio, target.ca_file)))
            stack.callback(fleet.generators[-1].stop)
        for generator in fleet.generators:
            await generator.receive()
        yield fleet


async def _remove(console: ConsoleClient) -> None:
    try:
        await console.remove()
    except OtofleetError:
        _log.warning(
            "The simulated devices are still on the server. To remove them: DELETE %s", console.run_url
        )
