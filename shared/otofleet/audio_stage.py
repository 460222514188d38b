"""Running a stage of the audio path: a plain function from one batch of chunks to the next."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable

import numpy as np
from prometheus_client import Counter

from otofleet.bus import topics
from otofleet.bus.seam import Record
from otofleet.bus.topics import AudioTopic
from otofleet.messages.batches import SHED, Batch, Kind, Table, decode_batch, encode_batch
from otofleet.service import Context

CHUNKS = Counter("otofleet_chunks", "Audio chunks by what became of them", ["service", "outcome"])

_SLICE_CHUNKS = 256


def age_ms(headers: Table) -> Table:
    """Time since the gateway received each chunk. Hosts' clocks must agree to well within the deadline."""
    age: Table = (time.time() - headers["received_s"]) * 1000
    return age


class AudioStage:
    """Feeds `process` whatever has arrived, less what is too late, and publishes the result.

    A stream stays on the partition that the gateway chose, so one worker holds its state.
    """

    def __init__(
        self,
        context: Context,
        source: AudioTopic,
        kind: Kind,
        process: Callable[[Batch], Batch],
        sink: AudioTopic,
    ) -> None:
        self._context = context
        self._source, self._kind, self._process, self._sink = source, kind, process, sink
        self._processed, self._shed = (
            CHUNKS.labels(context.name, outcome) for outcome in ("processed", "shed")
        )
        context.consume(source, context.bus.share(source), self._deliver)

    async def _deliver(self, records: list[Record]) -> None:
        """Work on the event loop, a few milliseconds at a time: a thread would cost more than it frees."""
        by_partition = defaultdict(list)
        for record, batch in self._context.decoded(
            self._source, records, lambda r: decode_batch(r, self._kind)
        ):
            by_partition[record.partition].append(batch)
        for partition, batches in by_partition.items():
            headers = np.concatenate([batch.headers for batch in batches])
            rows = batches[0].rows if len(batches) == 1 else np.concatenate([batch.rows for batch in batches])
            for start in range(0, len(headers), _SLICE_CHUNKS):
                part = slice(start, start + _SLICE_CHUNKS)
                self._work(Batch(self._kind, headers[part], rows[part]), partition)
                await asyncio.sleep(0)

    def _work(self, batch: Batch, partition: int) -> None:
        fresh = age_ms(batch.headers) <= self._context.settings.audio_deadline_ms
        if not fresh.all():
            late = batch.headers[~fresh]
            self._shed.inc(len(late))
            self._publish(topics.AUDIO_CLEAN, Batch(SHED, late, np.zeros(len(late), SHED.row)), partition)
            batch = Batch(batch.kind, batch.headers[fresh], batch.rows[fresh])
        if len(batch.headers):
            result = self._process(batch)
            self._processed.inc(len(result.headers))
            self._publish(self._sink, result, partition)

    def _publish(self, topic: AudioTopic, batch: Batch, partition: int) -> None:
        parts = {partition: batch}
        if topic is topics.AUDIO_CLEAN:  # each gateway reads its own partition of it
            gateways = batch.headers["gateway"]
            parts = {
                gateway: Batch(
                    batch.kind, batch.headers[gateways == gateway], batch.rows[gateways == gateway]
                )
                for gateway in set(gateways.tolist())
                if gateway < self._context.bus.partitions(topic)
            }
        for target, part in parts.items():
            for record in encode_batch(part, self._context.settings.max_chunks_per_record):
                self._context.bus.publish(topic, record, target)
