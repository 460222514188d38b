"""Everything that goes on while a fault strikes, and what must be true afterwards."""

import asyncio
import json
import subprocess
import time
from contextlib import AsyncExitStack, asynccontextmanager
from datetime import date
from functools import partial

import aiohttp
import numpy as np
import soundfile

from faults.clinic import Clinic
from otofleet.denoising.network import Network
from otofleet.sample_audio import PLACES, sample_scene
from otofleet_console.accounts import create_account
from otofleet_loadtest.console_client import ConsoleClient, Target
from otofleet_loadtest.device import SimulatedDevice, Surroundings
from otofleet_loadtest.plan import Plan
from otofleet_loadtest.presets import approve_ahead
from otofleet_loadtest.tally import AudioCheck, Tally
from otofleet_loadtest.tapes import make_tapes
from otofleet_loadtest.wearers import AUDIOGRAMS
from support import OTOFLEET, eventually, otofleet

RECOVERY_S = 15
PLAN = Plan(devices=6, seconds=600)


class Scene:
    """Four devices stream and are refitted, one has undone its fitting, and one toggles its consent."""

    def __init__(self, server, session, clinic, devices, tally):
        self.server, self.session, self.clinic, self.devices, self.tally = (
            server,
            session,
            clinic,
            devices,
            tally,
        )

    async def recovers(self, fault):
        """Call as the fault ends. Every stream must return newer audio in time, and records must flow again."""
        ended_s, approvals = time.monotonic(), len(self.clinic.approvals)
        await eventually(
            lambda: all(device.last_return_due_s > ended_s + 0.5 for device in self.devices[:5]), 90
        )
        took_s = time.monotonic() - ended_s
        print(f"\n{fault}: audio back within {took_s:.1f} s", end="")
        assert took_s < RECOVERY_S, fault
        await self.server.ready(self.session)
        await eventually(lambda: len(self.clinic.approvals) > approvals + 4, 90)


@asynccontextmanager
async def real_agent(clinic, url, folder):
    """The agent's own process with a recording for a microphone. It must make sound from start to end."""
    state = ["--state-dir", folder / "agent"]
    (enrolled,) = await clinic.ask("POST", "/devices", {"labels": ["real"]})
    assert (await asyncio.to_thread(otofleet, "agent", "pair", url, enrolled["code"], *state)).returncode == 0
    soundfile.write(folder / "heard.wav", sample_scene("fan").noisy, 16000)
    sound = [
        "--wav",
        folder / "heard.wav",
        "--loop",
        "--out",
        folder / "played.wav",
        "--full-scale-db-spl=94",
    ]
    with subprocess.Popen(
        [*OTOFLEET, "agent", "run", *sound, *state, "--json"], stdout=subprocess.PIPE
    ) as agent:
        try:

            async def online():
                return (await clinic.ask("GET", f"/devices/{enrolled['id']}") or {}).get("state") == "online"

            await eventually(online, 120)
            await eventually(
                lambda: (folder / "played.wav").exists() and (folder / "played.wav").stat().st_size > 1e5
            )
            started_s = time.monotonic()
            yield
            lasted_s = time.monotonic() - started_s
            await eventually(online)
        finally:
            agent.terminate()
        assert json.loads(agent.communicate(timeout=30)[0])
    played, rate_hz = soundfile.read(folder / "played.wav", dtype="float32")
    tenths = played[3 * rate_hz : len(played) // rate_hz * rate_hz, 0].reshape(-1, rate_hz // 10)
    assert len(played) / rate_hz > lasted_s and np.all(
        tenths.std(axis=1) > 0.02 * np.median(tenths.std(axis=1))
    )


@asynccontextmanager
async def busy(server, folder):
    async with AsyncExitStack() as stack:
        session = await stack.enter_async_context(
            aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=30))
        )
        for name in server.names:
            server.start(name)
        stack.callback(lambda: [server.kill(name) for name in list(server.processes)])
        await server.ready(session)
        token = create_account(server.settings, "admin", "admin")
        console, clinic = (
            ConsoleClient(session, Target(server.url, token)),
            Clinic(session, server.url, token),
        )

        recordings = [partial(lambda place: sample_scene(place).noisy, place) for place in PLACES]
        tapes, tally = make_tapes(recordings, PLAN, Network(), folder), Tally()
        check = AudioCheck(tapes, tally.events)
        around = Surroundings(
            PLAN, session, [memoryview(tape).cast("B") for tape in tapes.sent()], tally, check
        )
        older = [
            test.model_copy(update={"tested_on": date(1999, 1, 1)}) for test in AUDIOGRAMS[: PLAN.devices]
        ]
        pairings = await console.enrol(older)
        devices = [
            SimulatedDevice(n, pairing, around, keep_audio=False) for n, pairing in enumerate(pairings)
        ]
        wearer_ids = [device.wearer_id for device in await console.devices()]
        *_, undoer, private = devices

        group = await stack.enter_async_context(asyncio.TaskGroup())
        links = [group.create_task(device.link.run()) for device in devices]
        async with real_agent(clinic, server.url, folder):
            await console.approve(await approve_ahead(console, [p.device_id for p in pairings], 60))
            await eventually(lambda: all(device.state.saved.worn_preset.id for device in devices))
            undoer.state.undo()
            undoer.link.report()
            link = await clinic.ask("POST", f"/wearers/{wearer_ids[-1]}/link")
            work = [
                clinic.refit(wearer_ids[:4]),
                clinic.withdraw_consent(private, link["url"].partition("#")[2]),
                *(device.stream(time.monotonic()) for device in devices),
            ]
            tasks = [group.create_task(job) for job in work]
            scene = Scene(server, session, clinic, devices, tally)
            await eventually(lambda: len(clinic.approvals) > 4 and tally.events["returned"] > 200, 90)
            yield scene
            for task in tasks:
                task.cancel()

        await clinic.check_records(wearer_ids)
        await clinic.check_consent(private)

        async def all_on_their_wanted_version():
            return all(
                (device.state.saved.version, device.state.saved.preset.id)
                == (seen.wanted_version, seen.wanted_fitting_id)
                for device, seen in zip(devices, await console.devices(), strict=True)
            )

        await eventually(all_on_their_wanted_version)
        assert undoer.state.saved.preset_undone and undoer.state.saved.worn_preset.id is None
        check.flush()
        assert tally.events["compared"] and not (tally.events["mismatched"] or tally.events["foreign"])
        assert not (await clinic.ask("GET", "/alarms"))["items"]
        for task in links:
            task.cancel()
