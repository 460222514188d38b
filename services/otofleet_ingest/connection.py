"""One device's WebSocket, written to in ways that never make the gateway wait."""

import asyncio
import random
import secrets
import time
from typing import Literal

from aiohttp import web

from otofleet.dsp.melphase import HOP_SAMPLES
from otofleet.messages.device import CloseCode, Hello, hash_token
from otofleet.messages.sessions import Session

SILENT_HOP = bytes(2 * HOP_SAMPLES)

# Audio takes 25 messages a second. The burst lets a device deliver ten seconds that a network held back.
_MESSAGES_PER_S = 50.0
_BURST_MESSAGES = 300.0
# One stream's chunks cannot share a model call, so a backlog taken all at once would hold up every other device.
_PACE_CHUNKS_PER_S = 100.0
_UNPACED_CHUNKS = 8
# Both are under asyncio's high-water mark of 64 kB, above which a write would wait for the device.
_AUDIO_BACKLOG_BYTES = 24 * 1024
_CONTROL_BACKLOG_BYTES = 48 * 1024
_MAX_REASON_BYTES = 123


class Refusal(Exception):
    """Ends a connection."""

    def __init__(self, code: CloseCode, reason: str) -> None:
        super().__init__(reason)
        self.code = code

    async def tell(self, socket: web.WebSocketResponse) -> None:
        await socket.close(code=self.code, message=str(self).encode("ascii", "replace")[:_MAX_REASON_BYTES])


class Connection:
    def __init__(self, socket: web.WebSocketResponse, transport: asyncio.Transport, hello: Hello) -> None:
        self.socket = socket
        self.transport = transport
        self.session_id = secrets.randbits(53)
        self.device_id = hello.device_id
        self.reported = hello.reported
        self.admitted = False
        self.may_stream = False
        self.opened_s = self.heard_s = time.monotonic()
        self.next_sequence = 0
        self.last_hop = SILENT_HOP
        self.rank = random.random()
        self._next_return: int | None = None
        self._restarted = False
        self._token_hash = hash_token(hello.token)
        self._allowance = _BURST_MESSAGES
        self._next_chunk_s = 0.0

    def session(self, *, connected: bool = True) -> Session:
        return Session(
            id=self.session_id,
            device_id=self.device_id,
            token_hash=self._token_hash,
            admitted=self.admitted,
            connected=connected,
            reported=self.reported,
        )

    def spend(self, messages: float) -> None:
        """Count traffic against this device's rate limit."""
        now_s = time.monotonic()
        earned = (now_s - self.heard_s) * _MESSAGES_PER_S
        self._allowance = min(self._allowance + earned, _BURST_MESSAGES) - messages
        self.heard_s = now_s
        if self._allowance < 0:
            raise Refusal(CloseCode.TOO_FAST, f"more than {_MESSAGES_PER_S:g} messages a second")

    async def pace(self) -> None:
        """Call after taking a chunk. It waits only while the device is far ahead of the audio clock."""
        now_s = time.monotonic()
        earliest_s = now_s - _UNPACED_CHUNKS / _PACE_CHUNKS_PER_S
        self._next_chunk_s = max(self._next_chunk_s, earliest_s) + 1 / _PACE_CHUNKS_PER_S
        if self._next_chunk_s > now_s:
            await asyncio.sleep(self._next_chunk_s - now_s)

    def judge_return(self, sequence: int, restarted: bool) -> Literal["returned", "shed", "duplicate"]:
        """What to do with a denoised chunk, which may come from a worker that has just taken the stream over.

        Such a worker repeats chunks and starts from a fresh state. If the device would see no gap there, one
        chunk is shed to make one, so that unbroken audio always equals an offline run.
        """
        self._restarted |= restarted
        if self._next_return is not None and sequence < self._next_return:
            return "duplicate"
        hidden_seam = self._restarted and sequence == self._next_return
        self._next_return, self._restarted = sequence + 1, False
        return "shed" if hidden_seam else "returned"

    async def send_frame(self, frame: bytes) -> bool:
        """False if the device is not reading, in which case the frame is dropped."""
        if not self._has_room(_AUDIO_BACKLOG_BYTES):
            return False
        await self.socket.send_bytes(frame)
        return True

    async def send_text(self, text: str) -> None:
        """A device that has stopped reading is cut off, and gets the newest state when it reconnects."""
        if self._has_room(_CONTROL_BACKLOG_BYTES):
            await self.socket.send_str(text)
        else:
            self.transport.abort()

    def _has_room(self, limit_bytes: int) -> bool:
        closing = self.socket.closed or self.transport.is_closing()
        return not closing and self.transport.get_write_buffer_size() < limit_bytes
