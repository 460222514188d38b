"""The bus on Apache Kafka, for one service."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Coroutine
from contextlib import AsyncExitStack, suppress
from functools import partial
from itertools import product
from typing import Any

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.errors import KafkaError

from otofleet.bus import topics
from otofleet.bus.faust_worker import FaustWorker
from otofleet.bus.kafka_cluster import client_options, ensure_topics
from otofleet.bus.seam import DROPPED, Inbox, Record, fits
from otofleet.bus.topics import MAX_RECORD_BYTES, AudioTopic, Topic
from otofleet.errors import InputError
from otofleet.settings import Settings

_STOP_TIMEOUT_S = 5

_log = logging.getLogger(__name__)


class KafkaBus:
    def __init__(self, service: str, settings: Settings) -> None:
        self._settings = settings
        self._group = f"{settings.topic_prefix}otofleet-{service}"
        self._shared: defaultdict[str, list[Inbox]] = defaultdict(list)
        self._followed: defaultdict[TopicPartition, list[Inbox]] = defaultdict(list)
        self._outboxes: dict[str, Inbox] = {}
        self._partitions: dict[str, int] = {}
        self._producers: dict[bool, AIOKafkaProducer] = {}
        self._worker: FaustWorker | None = None
        self._tasks: list[asyncio.Task[None]] = []
        self._clients = AsyncExitStack()

    def share(self, topic: Topic[Any]) -> Inbox:
        inbox = Inbox(topic.name)
        self._shared[self._name_of(topic)].append(inbox)
        return inbox

    def follow(self, topic: Topic[Any], partition: int = 0) -> Inbox:
        inbox = Inbox(topic.name)
        self._followed[TopicPartition(self._name_of(topic), partition)].append(inbox)
        return inbox

    def publish(self, topic: Topic[Any], value: bytes, partition: int = 0) -> None:
        if not fits(topic, value):
            return
        if topic.name not in self._outboxes:
            self._outboxes[topic.name] = Inbox(topic.name)
            self._spawn(self._send(topic, self._outboxes[topic.name]))
        self._outboxes[topic.name].put(Record(partition, 0, value))

    def partitions(self, topic: Topic[Any]) -> int:
        return self._partitions[topic.name]

    async def start(self) -> None:
        self._partitions = await ensure_topics(self._settings)
        self._check_partitions()
        options = client_options(self._settings)
        for audio in (True, False):
            producer = AIOKafkaProducer(
                **options, acks=1 if audio else "all", max_batch_size=MAX_RECORD_BYTES
            )
            self._producers[audio] = await self._clients.enter_async_context(producer)
        if self._followed:
            consumer = AIOKafkaConsumer(
                **options, check_crcs=False, max_partition_fetch_bytes=8 * MAX_RECORD_BYTES
            )
            await self._clients.enter_async_context(consumer)
            consumer.assign(list(self._followed))
            await consumer.seek_to_end()
            self._spawn(self._fetch(consumer))
        if self._shared:
            self._worker = FaustWorker(self._group, self._shared, self._settings)
            self._clients.push_async_callback(self._worker.stop)
            await self._worker.start()

    async def stop(self) -> None:
        await asyncio.sleep(0.05)  # lets the last records reach the producers, which flush as they close
        for task in self._tasks:
            task.cancel()
        with suppress(TimeoutError):  # the cluster may be gone
            await asyncio.wait_for(self._clients.aclose(), _STOP_TIMEOUT_S)

    def problem(self) -> str | None:
        if self._worker is not None and self._worker.crashed:
            return "the Faust worker crashed"
        ended = next((task for task in self._tasks if task.done() and not task.cancelled()), None)
        return None if ended is None else f"a Kafka client failed: {ended.exception()!r}"

    def _name_of(self, topic: Topic[Any]) -> str:
        return self._settings.topic_prefix + topic.name

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        self._tasks.append(asyncio.create_task(work))

    def _check_partitions(self) -> None:
        if self.partitions(topics.AUDIO_RAW) != self.partitions(topics.AUDIO_MELPHASE):
            raise InputError(
                "the topics audio.raw and audio.melphase must have the same number of partitions"
            )
        for name, partition in self._followed:
            if partition >= self._partitions[name.removeprefix(self._settings.topic_prefix)]:
                raise InputError(
                    f"the topic {name} has no partition {partition}: it needs one for each gateway"
                )

    async def _fetch(self, consumer: AIOKafkaConsumer) -> None:
        while True:
            for source, records in (await consumer.getmany(timeout_ms=1000)).items():
                for record, inbox in product(records, self._followed[source]):
                    inbox.put(Record(record.partition, record.offset, record.value or b""))

    async def _send(self, topic: Topic[Any], outbox: Inbox) -> None:
        producer = self._producers[isinstance(topic, AudioTopic)]
        while True:
            records = await outbox.batch()
            for position, (partition, _, value) in enumerate(records):
                try:
                    delivery = await producer.send(self._name_of(topic), value, partition=partition)
                except KafkaError as error:
                    _count_failure(topic, error, len(records) - position)  # each would wait as long to fail
                    break
                delivery.add_done_callback(partial(_check_delivery, topic))


def _check_delivery(topic: Topic[Any], delivery: asyncio.Future[Any]) -> None:
    if not delivery.cancelled() and (error := delivery.exception()) is not None:
        _count_failure(topic, error, 1)


def _count_failure(topic: Topic[Any], error: BaseException, records: int) -> None:
    DROPPED.labels(topic.name, "send_failed").inc(records)
    _log.warning("could not send to %s: %r", topic.name, error)
