"""One contract for both sides of the seam, then what is particular to Kafka."""

import asyncio
import time
from contextlib import AsyncExitStack, asynccontextmanager

import pytest
from aiokafka import AIOKafkaProducer

from otofleet.bus import topics
from otofleet.bus.kafka import KafkaBus
from otofleet.bus.kafka_cluster import ensure_topics
from otofleet.bus.memory import MemoryBus
from otofleet.bus.seam import DROPPED, Inbox, Record
from otofleet.errors import OtofleetError
from support import eventually, new_settings


@pytest.fixture(params=["memory", "kafka"])
def bus_for(request, tmp_path):
    if request.param == "memory":
        shared = MemoryBus()
        return lambda service: shared
    settings = new_settings(tmp_path, kafka=request.getfixturevalue("kafka").address)
    return lambda service: KafkaBus(service, settings)


@asynccontextmanager
async def started(*buses):
    async with AsyncExitStack() as stack:
        for bus in dict.fromkeys(buses):
            stack.push_async_callback(bus.stop)
            await bus.start()
        yield


async def receive(inbox, count):
    records = []
    async with asyncio.timeout(60):
        while len(records) < count:
            records += await inbox.batch()
    return records


async def test_every_reader_gets_every_record_in_order(bus_for):
    worker, first, second = map(bus_for, ("worker", "first", "second"))
    inboxes = [
        read(topics.DESIRED)
        for read in (worker.share, worker.share, first.follow, first.follow, second.follow)
    ]
    values = [str(number).encode() for number in range(300)]
    async with started(worker, first, second):
        for value in values:
            first.publish(topics.DESIRED, value)
        for inbox in inboxes:
            assert [record.value for record in await receive(inbox, len(values))] == values


async def test_records_keep_their_partition_up_to_the_size_limit(bus_for):
    bus = bus_for("worker")
    inbox, refused = bus.share(topics.AUDIO_RAW), DROPPED.labels("audio.raw", "too_large")
    before = refused._value.get()
    async with started(bus):
        partitions = range(bus.partitions(topics.AUDIO_RAW))
        bus.publish(topics.AUDIO_RAW, bytes(topics.MAX_RECORD_BYTES + 1))
        for partition in partitions:
            bus.publish(topics.AUDIO_RAW, bytes([partition]) * topics.MAX_RECORD_BYTES, partition)
        records = await receive(inbox, len(partitions))
    assert sorted((r.partition, r.value[0], len(r.value)) for r in records) == [
        (partition, partition, topics.MAX_RECORD_BYTES) for partition in partitions
    ]
    assert refused._value.get() == before + 1


async def test_a_full_inbox_drops_its_oldest_records():
    inbox = Inbox("test", limit_bytes=30)
    for offset in range(10):
        inbox.put(Record(0, offset, bytes(10)))
    assert [record.offset for record in await inbox.batch()] == [7, 8, 9]
    assert inbox.size_bytes == 0


async def test_two_workers_split_the_partitions(kafka, tmp_path):
    settings = new_settings(tmp_path, kafka=kafka.address)
    workers = [KafkaBus("denoiser", settings) for _ in range(2)]
    inboxes = [worker.share(topics.AUDIO_MELPHASE) for worker in workers]
    async with started(*workers):
        for partition in (0, 1) * 5:
            workers[0].publish(topics.AUDIO_MELPHASE, b"chunk", partition)
        shares = [{record.partition for record in await receive(inbox, 5)} for inbox in inboxes]
    assert sorted(shares, key=min) == [{0}, {1}]


def secure_settings(kafka, certificate, tmp_path, **changes):
    login = {"kafka_username": "otofleet", "kafka_password": "test-password", "kafka_ca": certificate.cert}
    return new_settings(tmp_path, kafka=kafka.secure_address, kafka_tls=True, **login | changes)


async def test_tls_and_scram(kafka, certificate, tmp_path):
    bus = KafkaBus("worker", secure_settings(kafka, certificate, tmp_path))
    shared, followed = bus.share(topics.SCENES), bus.follow(topics.TUNINGS)
    async with started(bus):
        bus.publish(topics.SCENES, b"one")
        bus.publish(topics.TUNINGS, b"two")
        assert [(await receive(inbox, 1))[0].value for inbox in (shared, followed)] == [b"one", b"two"]


@pytest.mark.parametrize("wrong", [{"kafka_password": "wrong"}, {"kafka_ca": None}])
async def test_a_wrong_password_or_unknown_certificate_is_refused(kafka, certificate, tmp_path, wrong):
    with pytest.raises(OtofleetError, match=r"OTOFLEET_KAFKA_TLS and the credentials"):
        await ensure_topics(secure_settings(kafka, certificate, tmp_path, kafka_wait_s=1.5, **wrong))


@pytest.mark.slow_fault
async def test_audio_stamped_in_the_future_leaves_the_disk(kafka, tmp_path):
    settings, mark = new_settings(tmp_path, kafka=kafka.address), b"private speech"
    await ensure_topics(settings)

    def on_disk():
        files = kafka.folder.glob(f"data-*/{settings.topic_prefix}audio.raw*/*.log*")
        return any(mark in file.read_bytes() for file in files)

    async with AIOKafkaProducer(bootstrap_servers=kafka.address) as producer:
        half_an_hour_ahead_ms = int((time.time() + 1800) * 1000)
        await producer.send_and_wait(
            f"{settings.topic_prefix}audio.raw", mark, timestamp_ms=half_an_hour_ahead_ms
        )
    assert on_disk()
    await eventually(lambda: not on_disk(), timeout_s=90)
