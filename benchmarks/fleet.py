"""The server under simulated fleets: `python benchmarks/fleet.py [PART...] [--wavs FOLDER]`. Linux only.

Each line is one load test against a server in other processes, with default settings unless it says otherwise.
Fleets are sized in R, the streams that RNNoise handles per core, so that they span the limit on any machine.
"""

import argparse
import asyncio
import logging
import os
import re
import subprocess
import sys
import tempfile
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"
sys.path.append(str(Path(__file__).parents[1] / "deploy" / "kafka"))

import aiohttp
import uvloop
from local_kafka import PORTS_PER_BROKER, Cluster

from otofleet.dsp.levels import float_to_pcm
from otofleet.messages.device import Consent, Hello, Reported
from otofleet.messages.frames import CHUNK_S, CHUNK_SAMPLES, audio_frame
from otofleet.sample_audio import PLACES, sample_scene
from otofleet_cli.load_run import readers
from otofleet_cli.scratch_server import free_ports, scratch_server
from otofleet_cli.services import SERVICES, child, environment
from otofleet_loadtest.console_client import ConsoleClient
from otofleet_loadtest.fleet import connected_fleet
from otofleet_loadtest.plan import Plan
from otofleet_loadtest.wearers import AUDIOGRAMS

SECONDS = 30
NOISE = float_to_pcm(sample_scene("street").noisy[:CHUNK_SAMPLES]).tobytes()


def cpu_s(pid):
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


@asynccontextmanager
async def admitted(session, pairing):
    async with session.ws_connect(pairing.gateway_url, timeout=aiohttp.ClientWSTimeout(ws_close=1)) as socket:
        reported = Reported(boot_id="boot", consent=Consent.STREAMING)
        hello = Hello(device_id=pairing.device_id, token=pairing.token, reported=reported)
        await socket.send_str(hello.model_dump_json())
        await socket.receive()
        yield socket


async def flood(session, pairing):
    """Send a thousand chunks at once, and come back a second after being cut off."""
    while True:
        with suppress(ConnectionError):
            async with admitted(session, pairing) as socket:
                for sequence in range(1000):
                    await socket.send_bytes(audio_frame(sequence, NOISE))
        await asyncio.sleep(1)


async def stall(session, pairing):
    """Stream, and never read."""
    async with admitted(session, pairing) as socket:
        socket._conn.transport.pause_reading()
        for sequence in count():
            await socket.send_bytes(audio_frame(sequence, NOISE))
            await asyncio.sleep(CHUNK_S)


class Bench:
    def __init__(self, recordings, yardstick):
        self._recordings, self._yardstick = recordings, yardstick

    def _fleets(self, *sizes_r):
        return [round(size_r * self._yardstick) for size_r in sizes_r]

    async def measure(self, title, server, devices, broker_pid=None, seconds=SECONDS, **options):
        plan, broker = Plan(devices=devices, seconds=seconds, **options), []
        async with connected_fleet(plan, self._recordings, server.target) as fleet:
            r = await fleet.run(lambda at_s, _: broker.append((at_s, cpu_s(broker_pid) if broker_pid else 0)))
        (first_s, first_cpu_s), (last_s, last_cpu_s) = broker[0], broker[-1]
        cores = r.server_cpu_seconds / seconds + (last_cpu_s - first_cpu_s) / (last_s - first_s)
        per_core = r.audio_seconds / seconds / cores
        print(
            f"{title:<18}{devices:6} devices {cores:5.2f} cores {per_core:4.0f}/core"
            f" {per_core / self._yardstick:4.1f} R"
            f"  p50 {r.p50_ms} p99 {r.p99_ms} ms  shed {r.chunks_shed} lost {r.chunks_lost} match {r.audio_matches}"
            f"  presets {r.presets_applied} p50 {r.preset_p50_ms} p99 {r.preset_p99_ms} ms  {r.server_memory_mb} MB"
            f" {r.memory_per_device_kb} kB each  generator {r.generator_cpu_share}",
            flush=True,
        )
        return r

    async def embedded(self):
        for devices in (10, *self._fleets(2, 4, 6, 8, 10)):
            async with scratch_server(None) as server:
                await self.measure("embedded", server, devices)

    async def overload(self):
        async with scratch_server(None) as server:
            report = await self.measure("spike", server, *self._fleets(20), shape="spike")
        print("  p99 by second:", *(f"{second.p99_ms or 0:.0f}" for second in report.timeline))

    async def misbehaving(self):
        async with scratch_server(None) as server, aiohttp.ClientSession() as session:
            pairings = await ConsoleClient(session, server.target).enrol(AUDIOGRAMS[:6])
            manners = [flood, *[stall] * 5]
            bad = [asyncio.create_task(act(session, p)) for act, p in zip(manners, pairings, strict=True)]
            await self.measure("flood and stalls", server, *self._fleets(4))
            assert not any(task.done() for task in bad)
            for task in bad:
                task.cancel()

    async def statistics(self):
        async with scratch_server(None) as server:
            report = await self.measure("statistics only", server, 10_000, statistics_only=True)
        print(f"  {report.devices_online} online, {report.reconnections} reconnections")

    async def soak(self):
        async with scratch_server(None) as server:
            report = await self.measure("soak", server, *self._fleets(4), seconds=1200, shape="soak")
        print("  MB by minute:", *(f"{at_s / 60:.0f}:{mb:.0f}" for at_s, mb in report.memory_mb[::10]))

    async def kafka(self):
        with tempfile.TemporaryDirectory() as folder:
            cluster = Cluster(Path(folder), free_ports(PORTS_PER_BROKER)[0])
            await asyncio.to_thread(cluster.__enter__)
            try:
                measure = partial(self.measure, broker_pid=cluster.processes[0].pid)
                async with scratch_server(cluster.address) as server:
                    await measure("kafka, warming up", server, *self._fleets(3), seconds=45)
                    for devices in (10, *self._fleets(2, 4, 6, 8)):
                        await measure("kafka", server, devices)
                await self._two_denoisers(measure, cluster.address)
                async with scratch_server(cluster.address, max_chunks_per_record=1) as server:
                    for devices in self._fleets(0.5, 0.75, 1, 1.5):
                        await measure("record per chunk", server, devices)
            finally:
                cluster.kill(0)

    async def _two_denoisers(self, measure, kafka):
        flags = {"kafka": kafka, "topic_prefix": "two.", "metrics_port": free_ports(1)[0]}
        async with (
            scratch_server(kafka, topic_prefix=flags["topic_prefix"]) as server,
            child(["serve", "denoiser"], os.environ | environment(flags), stderr=subprocess.DEVNULL),
            aiohttp.ClientSession() as session,
        ):
            await asyncio.sleep(15)  # for it to start and be given its share
            urls = (*server.target.metrics_urls, f"http://127.0.0.1:{flags['metrics_port']}/metrics")
            both = replace(server, target=replace(server.target, metrics_urls=urls))
            await measure("two denoisers", both, *self._fleets(4))
            for url in (urls[SERVICES.index("denoiser")], urls[-1]):
                async with session.get(url) as answer:
                    print(" ", *re.findall(r"^otofleet_denoiser_streams .*", await answer.text(), re.M))


def main():
    import peers  # here, so that the generator processes do not load them

    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)  # it reports each attempt on a starting broker
    parser = argparse.ArgumentParser()
    parser.add_argument(
        "parts",
        nargs="*",
        default=["embedded", "overload", "misbehaving", "statistics", "kafka"],
        help="or soak",
    )
    parser.add_argument("--wavs", type=Path, help="instead of the sample scenes")
    options = parser.parse_args()
    scenes = [partial(lambda place: sample_scene(place).noisy, place) for place in PLACES]
    yardstick = peers.rnnoise_streams_per_core()
    print(f"R = {yardstick:.1f} streams per core", flush=True)
    bench = Bench(list(readers(options.wavs, 1200).values()) if options.wavs else scenes, yardstick)
    for part in options.parts:
        uvloop.run(getattr(bench, part)())


if __name__ == "__main__":
    main()
