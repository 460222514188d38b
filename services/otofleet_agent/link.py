"""The connection to the gateway: kept open, reopened when it ends, and silent beyond the wearer's consent."""

import asyncio
import logging
import random
from collections.abc import Awaitable, Callable
from contextlib import suppress

import aiohttp
from pydantic import ValidationError

from otofleet.messages.device import (
    DEVICE_PATH,
    CloseCode,
    Consent,
    Desired,
    Hello,
    Pairing,
    Reported,
)
from otofleet.values import Value, first_problem

logger = logging.getLogger(__name__)

_MAX_SERVER_MESSAGE_BYTES = 65_536
_REPORT_GAP_S = 0.25  # more reports than this, for long, would pass the gateway's rate limit
_REPORT_BURST = 3
_NETWORK_ERRORS = (aiohttp.ClientError, OSError)


class Timing(Value):
    """Each wait before a retry is drawn from zero to a limit that doubles, so that a fleet spreads out."""

    first_retry_s: float = 1
    last_retry_s: float = 8
    displaced_s: float = 45
    admission_s: float = 20
    report_s: float = 10
    heartbeat_s: float = 20


class Link:
    """`on_desired` gets each `Desired` in turn, and `on_frame` each binary frame from the gateway.

    The `session` may be shared by thousands of links, if its connector has `limit=0`.
    """

    def __init__(
        self,
        session: aiohttp.ClientSession,
        pairing: Pairing,
        *,
        reported: Callable[[], Reported],
        on_desired: Callable[[Desired], Awaitable[None]],
        on_frame: Callable[[bytes], None] = lambda frame: None,
        timing: Timing | None = None,
    ) -> None:
        self._session = session
        self._pairing = pairing
        self._reported = reported
        self._on_desired = on_desired
        self._on_frame = on_frame
        self._timing = timing or Timing()
        self._report_due = asyncio.Event()
        self._dropped = asyncio.Event()
        self._audio_socket: aiohttp.ClientWebSocketResponse | None = None
        self.close_code: int | None = None
        self.admitted = asyncio.Event()
        self.admissions = 0
        self.problem: str | None = None

    @property
    def streaming(self) -> bool:
        """Whether the device is admitted, consents to streaming and has told the gateway so."""
        return self._audio_socket is not None

    async def send_audio(self, frame: bytes) -> bool:
        """False if the frame was not sent. It waits only while the socket's buffer is full."""
        if self._audio_socket is None:
            return False
        try:
            await self._audio_socket.send_bytes(frame)
        except _NETWORK_ERRORS:
            return False
        return True

    def report(self) -> None:
        """Send the state soon. If it withdraws consent, audio stops now."""
        if self.streaming and self._reported().consent < Consent.STREAMING:
            self._audio_socket = None
        self._report_due.set()

    def drop(self) -> None:
        """End the present connection. `run` opens another."""
        self._audio_socket = None
        self.admitted.clear()
        self._dropped.set()

    async def run(self) -> None:
        """Stay connected until cancelled."""
        timing, clock = self._timing, asyncio.get_running_loop().time
        limit_s = timing.first_retry_s
        while True:
            admissions, started_s = self.admissions, clock()
            problem = await self._connect()
            if problem != self.problem:  # one line per cause, however long it lasts
                logger.warning("no connection to the gateway: %s", problem)
            self.problem = problem
            lasted = self.admissions > admissions and clock() - started_s > timing.first_retry_s
            limit_s = timing.first_retry_s if lasted else min(2 * limit_s, timing.last_retry_s)
            # Coming straight back would displace a clone of this device, and it would do the same.
            displaced = self.close_code == CloseCode.REPLACED
            await asyncio.sleep(random.uniform(0, limit_s) + displaced * timing.displaced_s)

    async def _connect(self) -> str:
        """One connection from start to end. Returns why it ended."""
        self._dropped.clear()
        self.close_code = None
        try:
            async with (
                asyncio.timeout(self._timing.admission_s) as admission,
                self._session.ws_connect(
                    self._pairing.gateway_url.rstrip("/").removesuffix(DEVICE_PATH) + DEVICE_PATH,
                    heartbeat=self._timing.heartbeat_s,
                    timeout=aiohttp.ClientWSTimeout(ws_close=1),
                    max_msg_size=_MAX_SERVER_MESSAGE_BYTES,
                    compress=0,
                ) as socket,
            ):
                return await self._converse(socket, admission)
        except TimeoutError:
            return "it did not answer in time"
        except ValidationError as error:
            return f"this agent cannot read its message ({first_problem(error)})"
        except _NETWORK_ERRORS as error:
            return str(error) or type(error).__name__

    async def _converse(self, socket: aiohttp.ClientWebSocketResponse, admission: asyncio.Timeout) -> str:
        pairing = self._pairing
        hello = Hello(device_id=pairing.device_id, token=pairing.token, reported=self._reported())
        await socket.send_str(hello.model_dump_json(exclude_none=True))
        receiving = asyncio.create_task(self._receive(socket, admission))
        others = [asyncio.create_task(self._send_reports(socket)), asyncio.create_task(self._dropped.wait())]
        try:
            await asyncio.wait([receiving, others[1]], return_when=asyncio.FIRST_COMPLETED)
            return receiving.result() if receiving.done() else "the device closed it"
        finally:
            self.drop()
            for task in (receiving, *others):
                task.cancel()

    async def _receive(self, socket: aiohttp.ClientWebSocketResponse, admission: asyncio.Timeout) -> str:
        while True:
            message = await socket.receive()
            if message.type is aiohttp.WSMsgType.BINARY:
                self._on_frame(message.data)
            elif message.type is aiohttp.WSMsgType.TEXT:
                admission.reschedule(None)
                await self._on_desired(Desired.model_validate_json(message.data))
                if self.admitted.is_set():
                    self.report()
                    continue
                await self._send_report(socket)
                self.admissions += 1
                self.problem = None
                self.admitted.set()
            elif message.type is aiohttp.WSMsgType.CLOSE:
                self.close_code = message.data
                return f"it closed the connection with code {message.data} {message.extra!r}"
            else:
                return "the connection was lost"

    async def _send_reports(self, socket: aiohttp.ClientWebSocketResponse) -> None:
        """A few may follow each other at once, so that a confirmation never waits behind a routine report."""
        await self.admitted.wait()
        clock, paid_until_s = asyncio.get_running_loop().time, 0.0
        with suppress(*_NETWORK_ERRORS):  # the receiving side reports a lost connection
            while True:
                with suppress(TimeoutError):
                    async with asyncio.timeout(self._timing.report_s * random.uniform(0.9, 1.1)):
                        await self._report_due.wait()
                await self._send_report(socket)
                paid_until_s = max(paid_until_s, clock()) + _REPORT_GAP_S
                await asyncio.sleep(paid_until_s - clock() - (_REPORT_BURST - 1) * _REPORT_GAP_S)

    async def _send_report(self, socket: aiohttp.ClientWebSocketResponse) -> None:
        self._report_due.clear()
        reported = self._reported()
        # Set before the write, which keeps its place in the queue, so a withdrawal meanwhile is not undone.
        self._audio_socket = socket if reported.consent >= Consent.STREAMING else None
        await socket.send_str(reported.model_dump_json(exclude_none=True))
