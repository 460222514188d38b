"""The console under a large connected fleet: lists, searches, approvals and the cost of staying in touch.

The console, classifier and recommender are real. A stand-in for the gateway confirms every change at once and
repeats each device's presence, with rising wear time, as a gateway does. Set OTOFLEET_DATABASE_URL to an empty
PostgreSQL database to measure that instead of SQLite.
"""

import asyncio
import tempfile
import time
from pathlib import Path

import aiohttp
import numpy as np
import typer
import uvloop

from otofleet.audiology.standard import BISGAARD, standard_audiogram
from otofleet.bus import topics
from otofleet.messages.device import Consent, Reported, Usage, hash_token
from otofleet.messages.sessions import PRESENCE_INTERVAL_S, Presence, Session
from otofleet.processes import tune_process
from otofleet.runner import running
from otofleet.service import in_groups
from otofleet.settings import Settings
from otofleet_classifier import service as classifier
from otofleet_console import service as console
from otofleet_console.accounts import create_account
from otofleet_recommender import service as recommender

READS = (
    "/devices",
    "/devices?q=bench-77",
    "/devices?state=behind",
    "/devices?offset={last_page}",
    "/fleet",
    "/wearers",
    "/wearers?q=simulated+n3",
    "/wearers?offset={last_page}",
    "/triage",
    "/wearers/1",
    "/audit",
)


class Gateway:
    def __init__(self):
        self.hashes, self.states, self.fitted = {}, {}, {}

    def build(self, context):
        self.context = context
        context.handle(topics.DESIRED, self.obey, every_worker=True, in_thread=False)
        context.ready.set()

    def report(self, device_ids):
        usage = Usage(worn_s=time.monotonic())
        for group in in_groups(device_ids, 400):
            sessions = [
                Session(
                    id=key,
                    device_id=key,
                    token_hash=self.hashes[key],
                    admitted=key in self.states,
                    reported=Reported(
                        boot_id="boot", consent=Consent.STATISTICS, usage=usage, **self.states.get(key, {})
                    ),
                )
                for key in group
            ]
            self.context.send(topics.REPORTED, Presence(sessions=sessions))

    def obey(self, messages):
        wanted = {d.session_id: d.desired for message in messages for d in message.directions}
        for key, desired in wanted.items():
            self.states[key] = desired.model_dump(include={"epoch", "version", "fitting_id"})
            if desired.fitting_id:
                self.fitted.setdefault(key, time.perf_counter())
        self.report(list(wanted))

    async def repeat(self):
        while True:
            self.report(list(self.hashes))
            await asyncio.sleep(PRESENCE_INTERVAL_S)


class Stopwatch:
    def __init__(self, name):
        self.name = name

    def __enter__(self):
        self.wall_s, self.cpu_s = time.perf_counter(), time.process_time()

    def __exit__(self, *_):
        wall_s, cpu_s = time.perf_counter() - self.wall_s, time.process_time() - self.cpu_s
        print(f"{self.name:40} {wall_s:6.1f} s, CPU {cpu_s:5.1f} s")


def show(name, times_s):
    median, p99 = np.percentile(times_s, [50, 99]) * 1000
    print(f"{name:40} median {median:5.0f} ms, p99 {p99:5.0f} ms")


async def until(probe):
    while not await probe():
        await asyncio.sleep(0.5)


async def measure(http, gateway, devices, approvals):
    async def call(method, path, body=None):
        async with http.request(method, f"/api{path}", json=body) as response:
            return await response.json()

    async def all_proposed():
        return (await call("GET", f"/triage?offset={devices - 1}"))["items"]

    async def all_as_wanted():
        states = (await call("GET", "/fleet"))["states"]
        return (states["online"], states["behind"]) == (devices, 0)

    audiograms = [standard_audiogram(name).model_dump(mode="json") for name in BISGAARD]
    with Stopwatch("enrol, assess and propose"):
        for group in in_groups(range(devices), 1000):
            body = {"audiograms": [audiograms[number % len(audiograms)] for number in group]}
            for pairing in await call("POST", "/simulations/bench/devices", body):
                gateway.hashes[pairing["device_id"]] = hash_token(pairing["token"])
        await until(all_proposed)
    with Stopwatch("admit all at once"):
        repeating = asyncio.create_task(gateway.repeat())
        await until(all_as_wanted)
    with Stopwatch("idle for 60 s"):
        await asyncio.sleep(60)

    times_s = {path: [] for path in READS}
    for _ in range(50):
        for path in READS:
            started_s = time.perf_counter()
            await call("GET", path.format(last_page=max(0, devices - 50)))
            times_s[path].append(time.perf_counter() - started_s)
            await asyncio.sleep(0.02)
    for path in READS:
        show(f"GET {path}", times_s[path])

    approved_s = {}
    for key in list(gateway.hashes)[:approvals]:
        approved_s[key] = time.perf_counter()
        await call("POST", "/simulations/bench/approvals", {"device_ids": [key]})
        await asyncio.sleep(0.05)
    show(
        "approval until the gateway has it", [gateway.fitted[key] - at_s for key, at_s in approved_s.items()]
    )
    with Stopwatch("approve the rest, until all confirm"):
        await call("POST", "/simulations/bench/approvals", {})
        await until(all_as_wanted)
    with Stopwatch("bypass the denoiser, until all confirm"):
        await http.put("/api/fleet/bypass", json={"bypassed": True})
        await until(all_as_wanted)
    repeating.cancel()


async def run(folder, devices, approvals):
    settings, gateway = Settings(data_dir=folder, console_port=0, metrics_port=0, demo=True), Gateway()
    headers = {"Authorization": f"Bearer {create_account(settings, 'benchmark', 'admin')}"}
    builds = {"console": console.build, "classifier": classifier.build, "recommender": recommender.build}
    async with running(builds | {"gateway": gateway.build}, settings) as contexts:
        url = console.console_url(contexts["console"])
        async with aiohttp.ClientSession(url, headers=headers, raise_for_status=True) as http:
            await measure(http, gateway, devices, approvals)


def main(devices: int = 10_000, approvals: int = 400):
    tune_process()
    with tempfile.TemporaryDirectory() as folder:
        uvloop.run(run(Path(folder), devices, approvals))


if __name__ == "__main__":
    typer.run(main)
