"""Playing the clinician: approving each wearer's proposed fitting, and timing its way to the device."""

import asyncio
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

from otofleet.errors import OtofleetError
from otofleet.messages.simulation import SimulatedDevice
from otofleet_loadtest.console_client import ConsoleClient
from otofleet_loadtest.tally import Latencies

_TIMED_PER_S = 4
_POLL_S = 0.02
_PATIENCE_S = 30


def wears_approved_fitting(device: SimulatedDevice) -> bool:
    return device.wanted_fitting_id is not None and device.running_fitting_id == device.wanted_fitting_id


async def wait_for_all(
    console: ConsoleClient, done: Callable[[SimulatedDevice], bool], patience_s: float = _PATIENCE_S
) -> list[SimulatedDevice]:
    """The fleet's state once every device is `done`, or once no more have become so for `patience_s`."""
    most_done, improved_s = -1, time.monotonic()
    while True:
        devices = await console.devices()
        if (now_done := sum(map(done, devices))) > most_done:
            most_done, improved_s = now_done, time.monotonic()
        if now_done == len(devices) or time.monotonic() - improved_s > patience_s:
            return devices
        await asyncio.sleep(0.2 + len(devices) / 5000)


async def approve_ahead(console: ConsoleClient, device_ids: Sequence[int], seconds: float) -> Sequence[int]:
    """Approve the fittings that the run has no time to approve one by one, and return the other devices."""
    await wait_for_all(console, lambda device: device.findings is not None)
    timed = max(1, int(seconds * _TIMED_PER_S))
    await console.approve(device_ids[timed:])
    await wait_for_all(console, lambda device: device.wanted_fitting_id is None or device.confirmed)
    return device_ids[:timed]


async def approve_under_load(console: ConsoleClient, device_ids: Sequence[int], seconds: float) -> Latencies:
    """Approve at even intervals. Each time runs from the request until the console shows the confirmation.

    A fitting that is never confirmed counts with the time that was waited for it.
    """
    latencies = Latencies()

    async def approve(position: int, device_id: int) -> None:
        await asyncio.sleep(0.8 * seconds * (position + 0.5) / len(device_ids))
        started_s, confirmed = time.monotonic(), False
        while not confirmed and (waited_s := time.monotonic() - started_s) < _PATIENCE_S:
            with suppress(OtofleetError):  # approving twice changes nothing, so a fault is simply waited out
                await console.approve([device_id])
                while not confirmed and (waited_s := time.monotonic() - started_s) < _PATIENCE_S:
                    await asyncio.sleep(_POLL_S + waited_s / 5)
                    confirmed = any(map(wears_approved_fitting, await console.devices(only=device_id)))
            if not confirmed:
                await asyncio.sleep(0.5)
        latencies.add(1000 * (time.monotonic() - started_s))

    await asyncio.gather(*(approve(position, device_id) for position, device_id in enumerate(device_ids)))
    return latencies
