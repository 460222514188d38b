"""The bus for services that share one process."""

from collections import defaultdict
from itertools import count
from typing import Any

from otofleet.bus.seam import Inbox, Record, fits
from otofleet.bus.topics import Topic


class MemoryBus:
    def __init__(self) -> None:
        self._inboxes: defaultdict[str, list[Inbox]] = defaultdict(list)
        self._offsets = count()

    def share(self, topic: Topic[Any]) -> Inbox:
        inbox = Inbox(topic.name)
        self._inboxes[topic.name].append(inbox)
        return inbox

    def follow(self, topic: Topic[Any], partition: int = 0) -> Inbox:
        return self.share(topic)

    def publish(self, topic: Topic[Any], value: bytes, partition: int = 0) -> None:
        if not fits(topic, value):
            return
        record = Record(partition, next(self._offsets), value)
        for inbox in self._inboxes[topic.name]:
            inbox.put(record)

    def partitions(self, topic: Topic[Any]) -> int:
        return 1

    async def start(self) -> None:
        """Inboxes work from the moment they are made."""

    async def stop(self) -> None:
        self._inboxes.clear()

    def problem(self) -> str | None:
        return None
