"""`otofleet agent check`: whether this device can work as a hearing aid, and what to do where it cannot."""

import asyncio
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from otofleet.audiology.audiogram import SIDES
from otofleet.dsp.levels import level_dbfs
from otofleet.hearing_aid.testbox import MAX_DELAY_MS
from otofleet.messages.device import CloseCode, Desired
from otofleet.values import Value
from otofleet_agent import bench, cards
from otofleet_agent.calibrate import CLIPPING
from otofleet_agent.cards import CardError
from otofleet_agent.console import open_session
from otofleet_agent.folder import Calibration, Folder, Identity
from otofleet_agent.link import Link
from otofleet_agent.sound import ask_for_real_time
from otofleet_agent.state import DeviceState, Saved
from otofleet_agent.usage import DEAD_DBFS

PATH_DELAY_MS = 2.0
"""The path's own share of the delay, which the card's round trip comes on top of."""


class Result(Value):
    name: str
    passed: bool
    found: str
    remedy: str | None = None


def _result(name: str, found: str, remedy: str | None) -> Result:
    return Result(name=name, passed=remedy is None, found=found, remedy=remedy)


def run_checks(folder: Folder, calibration: Calibration, seconds: float) -> Iterator[Result]:
    try:
        yield from _check_sound(calibration, seconds)
    except CardError as error:
        found, _, remedy = str(error).rpartition(". ")
        yield _result("card", found, remedy)
    ears = [side for side in SIDES if getattr(calibration, side)]
    yield _result(
        "calibration",
        " and ".join(ears) or "none for this card, so the aid adds no gain",
        None if ears else "Run: otofleet agent calibrate",
    )
    yield from _check_power()
    if identity := folder.read_identity():
        yield asyncio.run(_check_server(identity, folder.read_saved()))
    else:
        yield _result(
            "server", "not paired", "Get a code from the console, then: otofleet agent pair URL CODE"
        )


def _check_sound(calibration: Calibration, seconds: float) -> Iterator[Result]:
    card = calibration.card
    names = (cards.find_device(card.input, "input").name, cards.find_device(card.output, "output").name)
    real_time = ask_for_real_time(card)
    take = bench.record(card, bench.silence(seconds))
    yield _result("card", f"{names[0]} to {names[1]} at {take.sample_rate_hz} Hz", None)

    levels_dbfs = [level_dbfs(channel - channel.mean()) for channel in take.recorded.T]
    remedy = None
    if min(levels_dbfs) < DEAD_DBFS:
        remedy = "A microphone is silent. Check its cable, and unmute the capture channel in alsamixer"
    elif np.abs(take.recorded).max() > CLIPPING:
        remedy = "A microphone clips. Lower the capture level in alsamixer, then calibrate again"
    yield _result("levels", " and ".join(f"{level:.0f} dBFS" for level in levels_dbfs), remedy)

    remedy = "Use the performance CPU governor, or calibrate with a larger --block-samples"
    if not real_time:
        remedy = "There is no real-time priority. Name the card itself, and raise `ulimit -r` to 70"
    yield _result("dropouts", f"{take.dropouts} in {seconds:g} s", remedy if take.dropouts else None)

    round_trip_ms = bench.measure_round_trip_ms(calibration)
    if round_trip_ms is None:
        yield _result(
            "round_trip",
            "the test noise was not heard whole",
            "Hold a receiver against a microphone, and cure any dropouts",
        )
        return
    delay_ms = round_trip_ms + PATH_DELAY_MS
    remedy = "Name the card itself, not `default` or `pulse`, and try a smaller --block-samples"
    found = f"{round_trip_ms:.1f} ms, or {delay_ms:.1f} ms with the sound path (at most {MAX_DELAY_MS:g})"
    yield _result("round_trip", found, remedy if delay_ms > MAX_DELAY_MS else None)


def _check_power(monitors: Path = Path("/sys/class/hwmon")) -> Iterator[Result]:
    """Only a Raspberry Pi has this sensor."""
    for monitor in monitors.glob("*"):
        with suppress(OSError):
            if (monitor / "name").read_text().strip() == "rpi_volt":
                low = (monitor / "in0_lcrit_alarm").read_text().strip() == "1"
                remedy = "Use a stronger supply or a shorter cable" if low else None
                yield _result("power", "the voltage is too low" if low else "the voltage is fine", remedy)


async def _check_server(identity: Identity, saved: Saved) -> Result:
    async def ignore(desired: Desired) -> None:
        """The running agent gets it again."""

    state = DeviceState(saved, check=lambda fitting: None)
    async with open_session(identity.authority) as session, asyncio.TaskGroup() as tasks:
        link = Link(session, identity.pairing, reported=state.reported, on_desired=ignore)
        running = tasks.create_task(link.run())
        while not link.admissions and link.problem is None:
            await asyncio.sleep(0.05)
        running.cancel()
    if link.admissions:
        return _result("server", f"admitted as device {identity.pairing.device_id}", None)
    remedy = f"Check the network, and that the server is running at {identity.pairing.gateway_url}"
    if link.close_code == CloseCode.UNAUTHORISED:
        remedy = "The server has revoked or forgotten this device. Pair it again"
    elif "certificate" in str(link.problem):
        remedy = "Check the date with timedatectl. If the clinic has its own authority, pair again with --ca"
    return _result("server", str(link.problem), remedy)
