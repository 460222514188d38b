"""The server under simulated fleets: `python benchmarks/fleet.py [PART...] [--wavs FOLDER]`. Linux only.

Each line is one load test against a server in other processes, with default settings unless it says otherwise.
"""

import argparse
import asyncio
import logging
import os
import sys
import tempfile
from functools import partial
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"
sys.path.append(str(Path(__file__).parents[1] / "deploy" / "kafka"))

import uvloop
from local_kafka import PORTS_PER_BROKER, Cluster

from otofleet.sample_audio import PLACES, sample_scene
from otofleet_cli.load_run import readers
from otofleet_cli.scratch_server import free_ports, scratch_server
from otofleet_loadtest.fleet import connected_fleet
from otofleet_loadtest.plan import Plan

SECONDS = 15


def cpu_s(pid):
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


class Bench:
    def __init__(self, recordings, yardstick):
        self._recordings, self._yardstick = recordings, yardstick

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
            f"  presets {r.presets_applied} p99 {r.preset_p99_ms} ms  {r.server_memory_mb} MB"
            f" {r.memory_per_device_kb} kB each  generator {r.generator_cpu_share}",
            flush=True,
        )
        return r

    async def embedded(self):
        for devices in (10, 100, 200, 300, 450):
            async with scratch_server(None) as server:
                await self.measure("embedded", server, devices)

    async def overload(self):
        async with scratch_server(None) as server:
            report = await self.measure("spike", server, 1200, seconds=30, shape="spike")
        print("  p99 by second:", *(f"{second.p99_ms or 0:.0f}" for second in report.timeline))

    async def statistics(self):
        async with scratch_server(None) as server:
            report = await self.measure("statistics only", server, 10_000, seconds=30, statistics_only=True)
        print(f"  {report.devices_online} online, {report.reconnections} reconnections")

    async def soak(self):
        async with scratch_server(None) as server:
            report = await self.measure("soak", server, 50, seconds=1200, shape="soak")
        print("  MB by minute:", *(f"{at_s / 60:.0f}:{mb:.0f}" for at_s, mb in report.memory_mb[::10]))

    async def kafka(self):
        with tempfile.TemporaryDirectory() as folder:
            cluster = Cluster(Path(folder), free_ports(PORTS_PER_BROKER)[0])
            await asyncio.to_thread(cluster.__enter__)
            try:
                measure = partial(self.measure, broker_pid=cluster.processes[0].pid)
                async with scratch_server(cluster.address) as server:
                    await measure("kafka, warming up", server, 150, seconds=45)
                    for devices in (10, 100, 200, 300, 400):
                        await measure("kafka", server, devices)
                async with scratch_server(cluster.address, max_chunks_per_record=1) as server:
                    for devices in (25, 50, 75, 100):
                        await measure("record per chunk", server, devices)
            finally:
                cluster.kill(0)


def main():
    import peers  # here, so that the generator processes do not load them

    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)  # it reports each attempt on a starting broker
    parser = argparse.ArgumentParser()
    parser.add_argument(
        "parts", nargs="*", default=["embedded", "overload", "statistics", "kafka"], help="or soak"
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
