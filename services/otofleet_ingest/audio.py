"""The gateway's audio path: chunks packed into a record per partition and tick, and handed back."""

import asyncio
import struct
import time
from collections import defaultdict
from collections.abc import Mapping

import numpy as np
from prometheus_client import Counter, Gauge, Histogram

from otofleet.audio_stage import CHUNKS, age_ms
from otofleet.bus import topics
from otofleet.bus.seam import Record
from otofleet.errors import InputError
from otofleet.messages.batches import CLEAN, HEADER, RAW, SHED, Batch, Table, decode_batch, encode_batch
from otofleet.messages.frames import CHUNK_BYTES, audio_frame, parse_frame, shed_frame
from otofleet.service import Context
from otofleet_ingest.connection import SILENT_HOP, Connection
from otofleet_ingest.overload import Overload

_PACKED_HEADER = struct.Struct("<QQdIf8xI4x")
assert _PACKED_HEADER.size == HEADER.itemsize

_COUNTERS = {
    outcome: CHUNKS.labels("ingest", outcome)
    for outcome in ("received", "returned", "shed", "duplicate", "undelivered")
}
_LATENCY = Histogram(
    "otofleet_round_trip_seconds",
    "Time from the gateway to the gateway, of the slowest chunk in each record",
    buckets=(0.01, 0.02, 0.03, 0.05, 0.075, 0.1, 0.15, 0.25, 0.5, 1),
)
_STAGE_SECONDS = Counter(
    "otofleet_stage_seconds", "Time that returned chunks spent, waiting included", ["stage"]
)
_STAGES = [_STAGE_SECONDS.labels(stage) for stage in ("encoder", "denoiser", "return")]
_SHARE = Gauge("otofleet_served_share", "Share of streams that the gateway lets in; under 1 in overload")


class AudioPath:
    def __init__(self, context: Context, connections: Mapping[int, Connection]) -> None:
        self._context = context
        self._connections = connections
        self._gateway = context.settings.gateway_index
        self._overload = Overload(context.settings.audio_deadline_ms)
        self._headers: list[bytes] = []
        self._samples: list[bytes] = []
        self._waiting = asyncio.Event()
        context.consume(
            topics.AUDIO_CLEAN, context.bus.follow(topics.AUDIO_CLEAN, self._gateway), self._hand_back
        )
        context.loops += [self._tick, self._steer]

    async def accept(self, connection: Connection, frame: bytes) -> None:
        sequence, pcm = parse_frame(frame)
        if not pcm:
            raise InputError("only the server sends shed frames")
        if sequence < connection.next_sequence:
            _COUNTERS["duplicate"].inc()
            return
        lead_in = connection.last_hop if sequence == connection.next_sequence else SILENT_HOP
        connection.next_sequence, connection.last_hop = sequence + 1, pcm[-len(SILENT_HOP) :]
        if connection.rank >= self._overload.share:
            _COUNTERS["received"].inc()
            _COUNTERS["shed"].inc()
            await connection.send_frame(shed_frame(sequence))
            return
        full_scale_db_spl = connection.reported.full_scale_db_spl or 0
        self._headers.append(
            _PACKED_HEADER.pack(
                connection.session_id,
                connection.device_id,
                time.time(),
                sequence,
                full_scale_db_spl,
                self._gateway,
            )
        )
        self._samples += (lead_in, pcm)
        self._waiting.set()
        await connection.pace()

    async def _tick(self) -> None:
        settings, bus = self._context.settings, self._context.bus
        partitions = bus.partitions(topics.AUDIO_RAW)
        while await self._waiting.wait():
            await asyncio.sleep(settings.tick_ms / 1000)
            self._waiting.clear()
            headers = np.frombuffer(b"".join(self._headers), HEADER)
            rows = np.frombuffer(b"".join(self._samples), RAW.row)
            self._headers, self._samples = [], []
            _COUNTERS["received"].inc(len(headers))
            for partition in range(partitions):
                here = headers["session_id"] % partitions == partition
                for record in encode_batch(
                    Batch(RAW, headers[here], rows[here]), settings.max_chunks_per_record
                ):
                    bus.publish(topics.AUDIO_RAW, record, partition)

    async def _steer(self) -> None:
        while True:
            _SHARE.set(self._overload.share)
            await asyncio.sleep(Overload.PERIOD_S)
            self._overload.end_period()

    async def _hand_back(self, records: list[Record]) -> None:
        for _, batch in self._context.decoded(
            topics.AUDIO_CLEAN, records, lambda r: decode_batch(r, CLEAN, SHED)
        ):
            await self._send_batch(batch)

    async def _send_batch(self, batch: Batch) -> None:
        pcm, denoised = batch.rows.data.cast("B"), batch.kind is CLEAN
        outcomes: defaultdict[str, int] = defaultdict(int)
        columns = (batch.headers[name].tolist() for name in ("session_id", "sequence", "restarted"))
        for index, (session_id, sequence, restarted) in enumerate(zip(*columns, strict=True)):
            outcome = "undelivered"
            if (connection := self._connections.get(session_id)) is not None:
                outcome = connection.judge_return(sequence, restarted > 0) if denoised else "shed"
                if outcome == "returned":
                    frame = audio_frame(sequence, pcm[index * CHUNK_BYTES : (index + 1) * CHUNK_BYTES])
                    outcome = outcome if await connection.send_frame(frame) else "undelivered"
                elif outcome == "shed":
                    await connection.send_frame(shed_frame(sequence))
            outcomes[outcome] += 1
        for outcome, chunks in outcomes.items():
            _COUNTERS[outcome].inc(chunks)
        ages_ms = age_ms(batch.headers)
        self._overload.observe(float(ages_ms.min()))
        if denoised:
            _record_latency(batch.headers, ages_ms)


def _record_latency(headers: Table, ages_ms: Table) -> None:
    _LATENCY.observe(ages_ms.max() / 1000)
    reached_ms = [0, headers["encoded_ms"].sum(), headers["denoised_ms"].sum(), ages_ms.sum()]
    for stage, spent_ms in zip(_STAGES, np.diff(reached_ms), strict=True):
        stage.inc(max(0, spent_ms / 1000))  # hosts' clocks may disagree slightly
