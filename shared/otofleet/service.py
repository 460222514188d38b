"""What every service is built from: its context, and the loops that feed it records."""

import asyncio
import logging
import time
from collections.abc import Callable, Coroutine, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Protocol, TypeAlias, TypeVar

from prometheus_client import Counter, Histogram
from pydantic import ValidationError

from otofleet.bus import topics
from otofleet.bus.seam import Bus, Inbox, Record
from otofleet.bus.topics import M, MessageTopic, Topic
from otofleet.errors import InputError, OtofleetError
from otofleet.messages.device import Message
from otofleet.messages.faults import DeadLetter
from otofleet.settings import Settings
from otofleet.values import first_problem

STUCK_AFTER_S = 20.0

T = TypeVar("T")

Loop: TypeAlias = Callable[[], Coroutine[Any, Any, None]]
Outgoing: TypeAlias = tuple[MessageTopic[Any], Message]

_log = logging.getLogger(__name__)
_RECORDS = Counter("otofleet_records", "Records handled", ["service", "topic"])
_SET_ASIDE = Counter("otofleet_records_set_aside", "Records that could not be handled", ["service", "topic"])
_BATCH_SECONDS = Histogram("otofleet_batch_seconds", "Time to handle a batch", ["service", "topic"])


def in_groups(items: Sequence[T], most: int) -> Iterator[Sequence[T]]:
    """Split what would not fit in one record."""
    return (items[start : start + most] for start in range(0, len(items), most))


class Context:
    """One service's settings, bus and health. A service sets `ready` once it can do its work."""

    def __init__(self, name: str, settings: Settings, bus: Bus) -> None:
        self.name = name
        self.settings = settings
        self.bus = bus
        self.started = False
        self.ready = asyncio.Event()
        self.loops: list[Loop] = []
        self._busy_since_s: dict[Inbox, float] = {}

    def send(self, topic: MessageTopic[M], message: M) -> None:
        """Publish without waiting. Call on the event loop."""
        self.bus.publish(topic, message.model_dump_json().encode())

    def handle(
        self,
        topic: MessageTopic[M],
        handler: Callable[[list[M]], Iterable[Outgoing] | None],
        *,
        every_worker: bool = False,
        in_thread: bool = True,
    ) -> None:
        """Call `handler` with each batch of a topic, and send what it returns.

        When a batch raises, its messages are tried singly and those that raise again are set aside. So a
        handler must give the same result if it sees a message twice.
        """
        inbox = self.bus.follow(topic) if every_worker else self.bus.share(topic)

        def work(records: list[Record]) -> list[Outgoing]:
            try:
                return list(handler([topic.message.model_validate_json(r.value) for r in records]) or ())
            except Exception as error:
                if len(records) == 1:
                    return [self._set_aside(topic, records[0], error)]
            return [outgoing for record in records for outgoing in work([record])]

        async def deliver(records: list[Record]) -> None:
            for outgoing in await asyncio.to_thread(work, records) if in_thread else work(records):
                self.send(*outgoing)

        self.consume(topic, inbox, deliver)

    def consume(
        self, topic: Topic[Any], inbox: Inbox, deliver: Callable[[list[Record]], Coroutine[Any, Any, None]]
    ) -> None:
        """Pass each batch of raw records to `deliver` for as long as the service runs."""
        handled, seconds = (
            _RECORDS.labels(self.name, topic.name),
            _BATCH_SECONDS.labels(self.name, topic.name),
        )
        _SET_ASIDE.labels(self.name, topic.name)

        async def loop() -> None:
            while True:
                records = await inbox.batch()
                with seconds.time(), self._working_on(inbox):
                    await deliver(records)
                handled.inc(len(records))

        self.loops.append(loop)

    def decoded(
        self, topic: Topic[Any], records: list[Record], decode: Callable[[bytes], T]
    ) -> Iterator[tuple[Record, T]]:
        """The records that `decode` can read, each with its value. The others are set aside."""
        for record in records:
            try:
                value = decode(record.value)
            except (InputError, ValidationError) as error:
                self.send(*self._set_aside(topic, record, error))
            else:
                yield record, value

    def _set_aside(self, topic: Topic[Any], record: Record, error: Exception) -> Outgoing:
        """The dead letter for a record. Other libraries' error texts can quote data, so they are left out."""
        if isinstance(error, ValidationError):
            reason = first_problem(error)[:300]
        else:
            reason = str(error) if isinstance(error, OtofleetError) else type(error).__name__
        _SET_ASIDE.labels(self.name, topic.name).inc()
        _log.warning("%s set aside %s offset %d: %r", self.name, topic.name, record.offset, reason)
        letter = DeadLetter(
            service=self.name,
            topic=topic.name,
            partition=record.partition,
            offset=record.offset,
            reason=reason,
        )
        return topics.DEAD_LETTERS, letter

    def problem(self) -> str | None:
        """Why this service is unhealthy, if it is."""
        for inbox, since_s in self._busy_since_s.items():
            if time.monotonic() - since_s > STUCK_AFTER_S:
                return f"stuck on a batch of {inbox.topic_name} for over {STUCK_AFTER_S:g} s"
        return self.bus.problem()

    @contextmanager
    def _working_on(self, inbox: Inbox) -> Iterator[None]:
        self._busy_since_s[inbox] = time.monotonic()
        try:
            yield
        finally:
            del self._busy_since_s[inbox]


class Build(Protocol):
    """The `build` function of each package's `service` module.

    It loads what it needs and registers its work with `context.handle` or `context.loops`. Loops start once
    the bus is up, and are cancelled at shutdown. It sets `context.ready`, at once or from one of its loops.
    """

    def __call__(self, context: Context) -> None: ...
