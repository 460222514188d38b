"""The gateway's control path: who is connected, as told to the console, and the console's answers."""

import asyncio
import time
from itertools import count

from prometheus_client import Counter, Gauge

from otofleet.bus import topics
from otofleet.bus.seam import Record
from otofleet.dsp.scene import Scene
from otofleet.messages.clinical import Scenes
from otofleet.messages.device import CloseCode, Consent, Reported
from otofleet.messages.sessions import PRESENCE_INTERVAL_S, Direction, Directions, Presence, Session
from otofleet.service import Context, in_groups
from otofleet_ingest.connection import Connection, Refusal

ADMISSION_TIMEOUT_S = 15.0
SILENCE_TIMEOUT_S = 60.0
_SESSIONS_PER_RECORD = 50  # fits a record even if each fills a whole device message
_GATHER_S = 0.005

REFUSALS = Counter("otofleet_connections_refused", "Connections that the gateway ended", ["cause"])
_DEVICES = Gauge("otofleet_devices_connected", "Admitted devices on this gateway")


class Roster:
    def __init__(self, context: Context) -> None:
        self.connections: dict[int, Connection] = {}
        self._context = context
        self._news: dict[int, Session] = {}
        self._scenes: dict[int, Scene] = {}
        self._has_news = asyncio.Event()
        self._closing: set[asyncio.Task[None]] = set()
        for code in CloseCode:
            REFUSALS.labels(code.name.lower())
        context.consume(topics.DESIRED, context.bus.follow(topics.DESIRED), self._obey_all)
        context.loops += [self._tell_news, self._sweep]

    def join(self, connection: Connection) -> None:
        self.connections[connection.session_id] = connection
        self._announce(connection)

    def leave(self, connection: Connection) -> None:
        connection.may_stream = False
        if self.connections.pop(connection.session_id, None) is not None:
            self._announce(connection, connected=False)

    def dismiss(self, connection: Connection, refusal: Refusal) -> None:
        """Stop serving a connection now. Its closing handshake goes on in the background."""
        self.leave(connection)
        REFUSALS.labels(refusal.code.name.lower()).inc()
        task = asyncio.create_task(refusal.tell(connection.socket))
        self._closing.add(task)
        task.add_done_callback(self._closing.discard)

    def update(self, connection: Connection, reported: Reported) -> None:
        """Usage and scenes change all the time, so they alone wait for the next round of presence."""
        before, connection.reported = connection.reported, reported.model_copy(update={"scene": None})
        connection.may_stream = connection.admitted and reported.consent >= Consent.STREAMING
        if connection.admitted and reported.scene is not None and reported.consent >= Consent.STATISTICS:
            self._scenes[connection.device_id] = reported.scene
        if connection.reported != before.model_copy(update={"usage": reported.usage}):
            self._announce(connection)

    def _announce(self, connection: Connection, *, connected: bool = True) -> None:
        self._news[connection.session_id] = connection.session(connected=connected)
        self._has_news.set()

    async def _tell_news(self) -> None:
        while await self._has_news.wait():
            await asyncio.sleep(_GATHER_S)
            self._has_news.clear()
            news, self._news = self._news, {}
            for sessions in in_groups(list(news.values()), _SESSIONS_PER_RECORD):
                self._context.send(topics.REPORTED, Presence(sessions=tuple(sessions)))

    async def _sweep(self) -> None:
        """Each second, repeat the sessions that await admission, and a tenth of the others."""
        turns = round(PRESENCE_INTERVAL_S)
        for turn in count():
            await asyncio.sleep(1)
            now_s = time.monotonic()
            for connection in list(self.connections.values()):
                if now_s - connection.heard_s > SILENCE_TIMEOUT_S:
                    self.dismiss(connection, Refusal(CloseCode.TRY_LATER, "nothing heard for a minute"))
                elif not connection.admitted and now_s - connection.opened_s > ADMISSION_TIMEOUT_S:
                    self.dismiss(connection, Refusal(CloseCode.TRY_LATER, "the console did not answer"))
                elif not connection.admitted or connection.session_id % turns == turn % turns:
                    self._announce(connection)
            _DEVICES.set(sum(connection.admitted for connection in self.connections.values()))
            scenes, self._scenes = self._scenes, {}
            for group in in_groups(list(scenes.items()), _SESSIONS_PER_RECORD):
                self._context.send(topics.SCENES, Scenes(scenes=dict(group)))

    async def _obey_all(self, records: list[Record]) -> None:
        for _, message in self._context.decoded(topics.DESIRED, records, Directions.model_validate_json):
            for direction in message.directions:
                await self._obey(direction)

    async def _obey(self, direction: Direction) -> None:
        connection = self.connections.get(direction.session_id)
        if connection is None:
            return
        if direction.close is not None:
            self.dismiss(connection, Refusal(direction.close, direction.reason))
        elif direction.desired is not None:
            connection.admitted = True
            connection.may_stream = connection.reported.consent >= Consent.STREAMING
            await connection.send_text(direction.desired.model_dump_json())
