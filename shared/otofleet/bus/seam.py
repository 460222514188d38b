"""What a service may assume of the bus.

Delivery is best effort, in order within a partition, and may repeat after a fault. Whatever must arrive is
stored by its sender and sent again until it is answered.
"""

import asyncio
from collections import deque
from typing import Any, NamedTuple, Protocol

from prometheus_client import Counter

from otofleet.bus.topics import MAX_RECORD_BYTES, Topic

INBOX_LIMIT_BYTES = 32 * 1024 * 1024

DROPPED = Counter("otofleet_records_dropped", "Records that the bus gave up on", ["topic", "cause"])


class Record(NamedTuple):
    partition: int
    offset: int
    value: bytes


def fits(topic: Topic[Any], value: bytes) -> bool:
    """A record that is too large is counted as dropped."""
    if len(value) > MAX_RECORD_BYTES:
        DROPPED.labels(topic.name, "too_large").inc()
    return len(value) <= MAX_RECORD_BYTES


class Inbox:
    """Records that wait for a service. When it is full, the oldest are dropped and counted."""

    def __init__(self, topic_name: str, limit_bytes: int = INBOX_LIMIT_BYTES) -> None:
        self.topic_name = topic_name
        self._records: deque[Record] = deque()
        self._arrived = asyncio.Event()
        self._dropped = DROPPED.labels(topic_name, "inbox_full")
        self._limit_bytes = limit_bytes
        self.size_bytes = 0

    def put(self, record: Record) -> None:
        self._records.append(record)
        self.size_bytes += len(record.value)
        while self.size_bytes > self._limit_bytes:
            self.size_bytes -= len(self._records.popleft().value)
            self._dropped.inc()
        self._arrived.set()

    async def batch(self, most: int = 256) -> list[Record]:
        """Whatever has arrived, so that batches grow with load and no timer adds delay."""
        while not self._records:
            self._arrived.clear()
            await self._arrived.wait()
        records = [self._records.popleft() for _ in range(min(most, len(self._records)))]
        self.size_bytes -= sum(len(record.value) for record in records)
        return records


class Bus(Protocol):
    def share(self, topic: Topic[Any]) -> Inbox:
        """Take a share of a topic's partitions, split among this service's workers. Call before `start`."""

    def follow(self, topic: Topic[Any], partition: int = 0) -> Inbox:
        """Get all of one partition from now on, whoever else does. Call before `start`."""

    def publish(self, topic: Topic[Any], value: bytes, partition: int = 0) -> None:
        """Hand over a record without waiting. Call on the event loop."""

    def partitions(self, topic: Topic[Any]) -> int: ...

    async def start(self) -> None:
        """Return once every inbox will get what is published from now on."""

    async def stop(self) -> None: ...

    def problem(self) -> str | None:
        """Why the bus has stopped for good, if it has."""
