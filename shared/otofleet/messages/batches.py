"""The binary bus records that carry audio: many devices' chunks in each.

A record is an 8-byte preamble (format version, kind, two spare bytes, number of chunks), a `HEADER` per chunk,
then a row of its kind per chunk. Everything is little-endian.
"""

import struct
from collections.abc import Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from otofleet.bus.topics import MAX_RECORD_BYTES
from otofleet.dsp.melphase import BANDS, BINS, HOP_SAMPLES
from otofleet.errors import InputError
from otofleet.messages.frames import CHUNK_SAMPLES

CHUNK_FRAMES = CHUNK_SAMPLES // HOP_SAMPLES

Table: TypeAlias = NDArray[Any]

HEADER = np.dtype(
    [
        ("session_id", "<u8"),
        ("device_id", "<u8"),
        ("received_s", "<f8"),  # Unix time at the gateway; never the device's clock
        ("sequence", "<u4"),
        ("full_scale_db_spl", "<f4"),  # 0 when the device is not calibrated
        ("encoded_ms", "<f4"),  # since `received_s`, as is the next
        ("denoised_ms", "<f4"),
        ("gateway", "<u4"),
        ("restarted", "<u4"),  # 1 if the denoiser had not seen the chunk before this one
    ]
)


class Kind(NamedTuple):
    code: int
    row: np.dtype[Any]


RAW = Kind(1, np.dtype(("<i2", (HOP_SAMPLES + CHUNK_SAMPLES,))))
"""A chunk after the last hop of the one before it, so that the encoder needs no state."""
MELPHASE = Kind(
    2, np.dtype([("mel", "<f4", (CHUNK_FRAMES, BANDS)), ("spectrum", "<c8", (CHUNK_FRAMES, BINS))])
)
CLEAN = Kind(3, np.dtype(("<i2", (CHUNK_SAMPLES,))))
SHED = Kind(4, np.dtype(("<i2", (1,))))
"""Chunks that a stage gave up on, so that the gateway can tell their devices. The row is a zero."""

_FLOAT_FIELDS = ("received_s", "full_scale_db_spl", "encoded_ms", "denoised_ms")
_VERSION = 1
_PREAMBLE = struct.Struct("<BBxxI")


class Batch(NamedTuple):
    kind: Kind
    headers: Table
    rows: Table


def encode_batch(batch: Batch, max_chunks: int) -> Iterator[bytes]:
    """As many records as it takes to keep each under the bus's size limit."""
    step = min(max_chunks, (MAX_RECORD_BYTES - _PREAMBLE.size) // (HEADER.itemsize + batch.kind.row.itemsize))
    for start in range(0, len(batch.headers), step):
        headers, rows = (np.ascontiguousarray(table[start : start + step]) for table in batch[1:])
        yield b"".join([_PREAMBLE.pack(_VERSION, batch.kind.code, len(headers)), headers.data, rows.data])


def decode_batch(record: bytes, *expected: Kind) -> Batch:
    """Read-only views of the record."""
    if len(record) < _PREAMBLE.size:
        raise InputError(f"an audio record of {len(record)} bytes is shorter than its preamble")
    version, code, chunks = _PREAMBLE.unpack_from(record)
    kind = next((kind for kind in expected if kind.code == code), None)
    if version != _VERSION or kind is None:
        raise InputError("the audio record's version or kind does not belong on this topic")
    if not chunks or len(record) != _PREAMBLE.size + chunks * (HEADER.itemsize + kind.row.itemsize):
        raise InputError("the audio record's size does not match its number of chunks")
    headers = np.frombuffer(record, HEADER, chunks, _PREAMBLE.size)
    if not all(np.isfinite(headers[name]).all() for name in _FLOAT_FIELDS):
        raise InputError("the audio record's times or levels are not finite")
    return Batch(kind, headers, np.frombuffer(record, kind.row, chunks, _PREAMBLE.size + headers.nbytes))
