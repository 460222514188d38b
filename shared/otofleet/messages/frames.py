"""The binary WebSocket frames that carry audio. `docs/device-protocol.md` gives the layout."""

import struct
from enum import IntEnum

from otofleet.errors import InputError

CHUNK_SAMPLES = 640
CHUNK_BYTES = 2 * CHUNK_SAMPLES
CHUNK_S = 0.04

_VERSION = 1
_HEADER = struct.Struct("<BBxxI")
HEADER_BYTES = _HEADER.size


class FrameKind(IntEnum):
    AUDIO = 1
    SHED = 2


_PAYLOAD_BYTES = {FrameKind.AUDIO.value: CHUNK_BYTES, FrameKind.SHED.value: 0}


def audio_frame(sequence: int, pcm: bytes | memoryview) -> bytes:
    """`pcm` is CHUNK_SAMPLES of 16 kHz mono, little-endian 16-bit. `sequence` counts a connection's chunks."""
    return _HEADER.pack(_VERSION, FrameKind.AUDIO, sequence) + pcm


def shed_frame(sequence: int) -> bytes:
    """The server's word that it will not return this chunk."""
    return _HEADER.pack(_VERSION, FrameKind.SHED, sequence)


def parse_frame(frame: bytes) -> tuple[int, bytes]:
    """The sequence number and the PCM, which is empty for a chunk that was shed."""
    if len(frame) < HEADER_BYTES:
        raise InputError(
            f"a binary frame of {len(frame)} bytes is shorter than its {HEADER_BYTES}-byte header"
        )
    version, kind, sequence = _HEADER.unpack_from(frame)
    if version != _VERSION:
        raise InputError(f"frame version {version} is not supported, only {_VERSION}")
    if kind not in _PAYLOAD_BYTES:
        raise InputError(f"frame kind {kind} is unknown")
    if len(frame) != HEADER_BYTES + _PAYLOAD_BYTES[kind]:
        raise InputError(
            f"frame kind {kind} takes {_PAYLOAD_BYTES[kind]} bytes, not {len(frame) - HEADER_BYTES}"
        )
    return sequence, frame[HEADER_BYTES:]
