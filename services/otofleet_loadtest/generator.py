"""A process that runs part of the fleet, and the pipe by which the test steers it.

It sends `connected` once its devices are admitted, is sent the start time, sends its `Tally` after the run,
and keeps its devices connected until the pipe closes.
"""

import asyncio
import logging
import resource
import time
from collections.abc import MutableSequence
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection

import aiohttp
import uvloop

from otofleet.audiology.prescription import prescribe
from otofleet.errors import OtofleetError
from otofleet.hearing_aid.testbox import refusal
from otofleet.messages.device import Pairing
from otofleet.processes import tune_process
from otofleet_loadtest.console_client import connector
from otofleet_loadtest.device import SimulatedDevice, Surroundings
from otofleet_loadtest.plan import Plan
from otofleet_loadtest.tally import AudioCheck, Tally
from otofleet_loadtest.tapes import Tapes
from otofleet_loadtest.wearers import AUDIOGRAMS

PROGRESS_FIELDS = ("sent", "returned", "shed")
_CONNECTING_AT_ONCE = 200
_ADMISSION_TIMEOUT_S = 40
_QUIET_S = 3


@dataclass(frozen=True)
class Assignment:
    """`pairings` are by device number. Devices numbered under `keep_audio` keep what comes back."""

    plan: Plan
    pairings: dict[int, Pairing]
    tapes: Tapes
    keep_audio: int
    ca_file: str | None


def generate(assignment: Assignment, pipe: Connection, progress: MutableSequence[int]) -> None:
    logging.disable(logging.WARNING)  # a line per device and outage; the report counts them
    for number in {number % len(AUDIOGRAMS) for number in assignment.pairings}:
        refusal(prescribe(AUDIOGRAMS[number]))  # a real device has its own processor for this
    tune_process()
    with suppress(EOFError, BrokenPipeError):
        uvloop.run(_generate(assignment, pipe, progress))


async def _generate(assignment: Assignment, pipe: Connection, progress: MutableSequence[int]) -> None:
    tally = Tally()
    tapes = [memoryview(tape).cast("B") for tape in assignment.tapes.sent()]
    async with aiohttp.ClientSession(connector=connector(assignment.ca_file)) as session:
        around = Surroundings(
            assignment.plan, session, tapes, tally, AudioCheck(assignment.tapes, tally.events)
        )
        devices = [
            SimulatedDevice(number, pairing, around, keep_audio=number < assignment.keep_audio)
            for number, pairing in assignment.pairings.items()
        ]
        links: list[asyncio.Task[None]] = []
        try:
            await _connect(devices, links)
            pipe.send("connected")
            started_s = await asyncio.to_thread(pipe.recv)
            links.append(asyncio.create_task(_show_progress(tally, progress)))
            await _run(devices, around, started_s)
            pipe.send(tally)
            await asyncio.to_thread(pipe.recv)
        except OtofleetError as error:
            pipe.send(error)
        finally:
            for link in links:
                link.cancel()
            await asyncio.gather(*links, return_exceptions=True)


async def _connect(devices: list[SimulatedDevice], links: list[asyncio.Task[None]]) -> None:
    most_files, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 < most_files < len(devices) + 100:
        raise OtofleetError(
            f"a process may open only {most_files} files here: add --processes or raise ulimit -n"
        )
    turns = asyncio.Semaphore(_CONNECTING_AT_ONCE)

    async def connect(device: SimulatedDevice) -> None:
        async with turns:
            links.append(asyncio.create_task(device.link.run()))
            try:
                await asyncio.wait_for(device.link.admitted.wait(), _ADMISSION_TIMEOUT_S)
            except TimeoutError:
                raise OtofleetError(f"the gateway did not admit a device: {device.link.problem}") from None

    await asyncio.gather(*map(connect, devices))


async def _run(devices: list[SimulatedDevice], around: Surroundings, started_s: float) -> None:
    plan, tally = around.plan, around.tally
    admissions = sum(device.link.admissions for device in devices)
    await asyncio.sleep(started_s - time.monotonic())
    cpu_s = time.process_time()
    if plan.reconnect_at_s is not None:
        for device in devices:
            asyncio.get_running_loop().call_later(plan.reconnect_at_s, device.link.drop)
    streams = [] if plan.statistics_only else [device.stream(started_s) for device in devices]
    await asyncio.gather(asyncio.sleep(plan.seconds), *streams)
    tally.busiest_cpu_share = (time.process_time() - cpu_s) / (time.monotonic() - started_s)

    awaited, changed_s = -1, time.monotonic()
    while (
        awaited and time.monotonic() - changed_s < _QUIET_S
    ):  # a chunk is lost only once returns have stopped
        await asyncio.sleep(0.05)
        if (now_awaited := sum(len(device.awaited) for device in devices)) != awaited:
            awaited, changed_s = now_awaited, time.monotonic()
    around.check.flush()
    tally.events["reconnections"] = sum(device.link.admissions for device in devices) - admissions
    for device in devices:
        device.close_books()
        if device.returned_pcm is not None:
            tally.returned_pcm[device.number] = bytes(device.returned_pcm)


async def _show_progress(tally: Tally, progress: MutableSequence[int]) -> None:
    while True:
        await asyncio.sleep(0.5)
        progress[:] = [tally.sent.total(), tally.events["returned"], tally.shed.total()]
