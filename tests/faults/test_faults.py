"""Faults under a busy fleet. `faults.scene.busy` holds the checks that follow every one of them.

`make test` runs the quick ones, and `make faults` all.
"""

import asyncio
import json
import signal
import sqlite3
import subprocess
import tempfile
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import pytest
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from local_kafka import PORTS_PER_BROKER, Cluster

from faults.scene import busy
from faults.servers import Server
from local_postgres import Postgres
from otofleet.bus import topics
from otofleet_cli.scratch_server import free_ports
from otofleet_cli.services import SERVICES
from support import eventually, new_settings

slow = pytest.mark.slow_fault


@pytest.fixture(scope="module")
def cluster(kafka_jars, tmp_path_factory):
    with Cluster(
        tmp_path_factory.mktemp("cluster"), free_ports(3 * PORTS_PER_BROKER)[0], brokers=3
    ) as cluster:
        yield cluster


@pytest.fixture(params=["embedded", "kafka"])
def bus(request):
    return request.getfixturevalue("cluster").address if request.param == "kafka" else None


@pytest.fixture
def busy_on(tmp_path):
    def start(kafka, **changes):
        # A long tick and deadline, because three brokers and ten processes may share two cores.
        changes = {"audio_deadline_ms": 2000, "tick_ms": 80, "demo": True, "kafka": kafka} | changes
        return busy(Server(new_settings(tmp_path / "data", **changes), tmp_path), tmp_path)

    return start


async def kill_and_restart(scene, name):
    scene.server.kill(name)
    await asyncio.sleep(2)
    scene.server.start(name)
    await scene.recovers(f"SIGKILL of {name}")


async def lose_broker(scene, cluster, broker):
    """The fault ends when it strikes, since two brokers remain."""
    cluster.kill(broker)
    try:
        await scene.recovers("SIGKILL of a broker")
    finally:
        await asyncio.to_thread(cluster.start, broker)
    await asyncio.sleep(5)


async def poison_every_topic(scene, address):
    prefix = scene.server.settings.topic_prefix
    names = {topic.name for topic in topics.ALL_TOPICS} - {topics.DEAD_LETTERS.name}
    brokers = {"bootstrap_servers": address.split(",")}
    async with AIOKafkaProducer(**brokers, acks="all") as producer, AIOKafkaConsumer(**brokers) as consumer:
        consumer.assign([TopicPartition(prefix + topics.DEAD_LETTERS.name, 0)])
        await consumer.seek_to_beginning()
        awaited = set()
        for name in names:
            for value in (b"private speech", b"", b'{"v": 2}', b"[" * 100_000):
                awaited.add((name, (await producer.send_and_wait(prefix + name, value, partition=0)).offset))
        async with asyncio.timeout(60):
            while awaited:
                letter = json.loads((await consumer.getone()).value)
                assert letter["reason"] and "private" not in str(letter)
                awaited.discard((letter["topic"], letter["offset"]))
    await scene.recovers("undecodable records")


async def test_the_embedded_server_is_killed(busy_on):
    async with busy_on(None) as scene:
        await kill_and_restart(scene, "all")


async def test_on_kafka_bad_records_arrive_and_a_worker_and_a_broker_are_killed(busy_on, cluster):
    async with busy_on(cluster.address) as scene:
        await poison_every_topic(scene, cluster.address)
        await kill_and_restart(scene, "denoiser")
        await lose_broker(scene, cluster, 1)


@slow
async def test_each_service_is_killed(busy_on, cluster):
    async with busy_on(cluster.address) as scene:
        for name in SERVICES:
            await kill_and_restart(scene, name)


@slow
async def test_each_broker_is_killed_and_each_freezes(busy_on, cluster):
    async with busy_on(cluster.address) as scene:
        for broker in range(3):
            await lose_broker(scene, cluster, broker)
            cluster.processes[broker].send_signal(signal.SIGSTOP)
            try:
                await scene.recovers("a frozen broker")
            finally:
                cluster.processes[broker].send_signal(signal.SIGCONT)
            await asyncio.sleep(10)


@slow
async def test_the_whole_cluster_stops_and_returns(busy_on, cluster):
    async with busy_on(cluster.address) as scene:
        cluster.kill(0, 1, 2)
        await asyncio.sleep(30)
        await asyncio.to_thread(cluster.start, 0, 1, 2)
        await scene.recovers("the cluster down")


@slow
async def test_workers_are_added_and_removed(busy_on, cluster):
    async with busy_on(cluster.address) as scene:
        for name in ("denoiser-2", "encoder-2", "classifier-2"):
            scene.server.start(name)
            await scene.server.ready(scene.session)
            await scene.recovers(f"{name} added")
        for name in ("denoiser", "encoder-2", "classifier"):
            process = scene.server.processes.pop(name)
            process.terminate()
            assert await asyncio.to_thread(process.wait, 30) == 0
            await scene.recovers(f"{name} removed")


@slow
async def test_postgres_crashes(busy_on, bus):
    with Postgres("127.0.0.1", free_ports(1)[0]) as postgres:
        async with busy_on(bus, database_url=postgres.url) as scene:
            await asyncio.to_thread(postgres.crash)
            await eventually(lambda: scene.clinic.unavailable > 20)
            await asyncio.to_thread(postgres.start)
            await scene.recovers("PostgreSQL crashed")


@slow
async def test_sqlite_is_locked_by_another_program(busy_on, tmp_path):
    async with busy_on(None) as scene:
        with closing(sqlite3.connect(tmp_path / "data/otofleet.sqlite", timeout=30)) as intruder:
            intruder.execute("BEGIN EXCLUSIVE")
            await eventually(lambda: scene.clinic.unavailable > 2)
        await scene.recovers("SQLite locked")


@contextmanager
def small_disk(folder, size_mb):
    folder.mkdir()
    mounting = ["mount", "-t", "tmpfs", "-o", f"size={size_mb}m", "tmpfs", folder]
    if subprocess.run(mounting, capture_output=True).returncode:
        pytest.skip("a small disk cannot be mounted: that takes root")
    try:
        yield folder
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


@contextmanager
def filled(disk):
    with (disk / "filler").open("wb", buffering=0) as filler, suppress(OSError):
        for _ in range(1000):
            filler.write(bytes(1 << 20))
    yield
    (disk / "filler").unlink()


@slow
async def test_the_consoles_disk_fills(busy_on, bus, tmp_path):
    with small_disk(tmp_path / "data", 32) as disk:
        async with busy_on(bus) as scene:
            with closing(sqlite3.connect(disk / "otofleet.sqlite", timeout=30)) as database:
                database.execute("PRAGMA wal_checkpoint(TRUNCATE)")  # or the log would reuse its space
            with filled(disk):
                await eventually(lambda: scene.clinic.unavailable > 10)
            await scene.recovers("the console's disk full")


@slow
async def test_the_disk_under_postgres_fills(busy_on):
    with (
        tempfile.TemporaryDirectory() as parent,  # not pytest's, which PostgreSQL's account may not enter
        small_disk(Path(parent, "disk"), 128) as disk,
    ):
        Path(parent).chmod(0o755)
        with Postgres("127.0.0.1", free_ports(1)[0], within=disk) as postgres:
            async with busy_on(None, database_url=postgres.url) as scene:
                with filled(disk):
                    await eventually(lambda: scene.clinic.unavailable > 10)
                await scene.recovers("PostgreSQL's disk full")


@pytest.fixture
def cramped_cluster(kafka_jars, tmp_path):
    with (
        small_disk(tmp_path / "kafka", 512) as disk,
        Cluster(disk, free_ports(3 * PORTS_PER_BROKER)[0], brokers=3) as cluster,
    ):
        yield cluster, disk


@slow
async def test_the_brokers_disk_fills(busy_on, cramped_cluster):
    """A broker that cannot write stops, so the fault ends once there is room and they have been started."""
    cluster, disk = cramped_cluster
    async with busy_on(cluster.address) as scene:
        with filled(disk):
            await eventually(lambda: any(broker.poll() for broker in cluster.processes.values()))
            await asyncio.sleep(5)
            cluster.kill(0, 1, 2)
        await asyncio.to_thread(cluster.start, 0, 1, 2)
        await scene.recovers("the brokers' disk full")
