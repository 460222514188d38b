"""The console as a service: the bus on one side, the web on the other, and the records between them."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from weakref import WeakKeyDictionary

from otofleet.bus import topics
from otofleet.messages.clinical import Proposal, Scenes
from otofleet.messages.models import ShadowReport
from otofleet.messages.sessions import Presence, Session
from otofleet.messages.training import JobReport
from otofleet.service import Context, Outgoing, in_groups
from otofleet_console import upkeep
from otofleet_console.api.access import Console
from otofleet_console.api.app import create_app
from otofleet_console.clinic import assessments, measuring
from otofleet_console.errors import UnavailableError
from otofleet_console.fleet import jobs, models, rollouts
from otofleet_console.fleet.tunings import WaitingTunings
from otofleet_console.server import WebServer
from otofleet_console.store.database import PATIENCE_S, Database, Transaction
from otofleet_console.store.ownership import claim

# Small enough that an approval never waits long for its turn to write.
SESSIONS_PER_TRANSACTION = 250
TICK_S = 1.0
TUNING_INTERVAL_S = 0.1
WATCH_INTERVAL_S = 2.0
TIDY_INTERVAL_S = 60.0

_log = logging.getLogger("otofleet.console")
_urls: WeakKeyDictionary[Context, str] = WeakKeyDictionary()


def console_url(context: Context) -> str:
    """Where the console that was built on `context` listens."""
    return _urls[context]


class _Service:
    """While the database is away, messages are dropped. Their senders repeat them."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._loop = asyncio.get_running_loop()
        self._database = Database(context.settings, self._publish)
        self.console = Console(context.settings, self._database)
        self._answered_s = 0.0
        self._unmeasured = True

    def _publish(self, outgoing: list[Outgoing]) -> None:
        records = [(topic, message.model_dump_json().encode()) for topic, message in outgoing]

        def publish() -> None:
            for record in records:
                self._context.bus.publish(*record)

        self._loop.call_soon_threadsafe(publish)

    def _write(self, change: Callable[[Transaction], None]) -> bool:
        if self.console.open:
            with suppress(UnavailableError):
                with self._database.writing() as tx:
                    change(tx)
                return True
        return False

    def take_presence(self, messages: list[Presence]) -> None:
        # A session's last word is its whole state, so a backlog shrinks. A passing withdrawal still counts.
        latest: dict[tuple[int, int], Session] = {}
        for session in (session for message in messages for session in message.sessions):
            key = session.id, session.reported.consent
            latest.pop(key, None)
            latest[key] = session
        for batch in in_groups(list(latest.values()), SESSIONS_PER_TRANSACTION):
            if not self._write(partial(self.console.sessions.take, sessions=batch)):
                return

    def take_proposals(self, proposals: list[Proposal]) -> None:
        self._answered_s = time.monotonic()
        self._write(partial(assessments.take, proposals=proposals))
        self._unmeasured = True

    def measure(self) -> None:
        if self._unmeasured:
            self._unmeasured = False
            if measuring.measure_ahead(self._database):
                self._unmeasured = True

    def take_scenes(self, messages: list[Scenes]) -> None:
        for message in messages:
            self.console.sessions.scenes.update(message.scenes)

    def tick(self) -> None:
        # While answers flow, the rest are probably queued and not lost.
        patience_s = 60 if time.monotonic() - self._answered_s < 2 else 3
        self._write(partial(assessments.ask_again, patience_s=patience_s))

    def watch(self) -> None:
        self._write(self.console.sessions.drop_silent)
        self._write(rollouts.advance)
        self._write(models.announce)
        self._write(partial(jobs.supervise, settings=self._context.settings))

    def take_shadow_reports(self, reports: list[ShadowReport]) -> None:
        self._write(partial(rollouts.take_shadow_reports, reports=reports))

    def take_job_reports(self, reports: list[JobReport]) -> None:
        with suppress(UnavailableError):
            for report in reports if self.console.open else ():
                jobs.take_report(self._database, self._context.settings, report)

    async def open(self) -> None:
        while not self.console.open:
            try:
                has_users = await asyncio.to_thread(upkeep.open_records, self._database)
                self.console.open = True
            except UnavailableError:
                await asyncio.sleep(TICK_S)
        _log.info("console on %s", console_url(self._context))
        if not (has_users or self._context.settings.demo):
            _log.warning("nobody can sign in yet; run: otofleet user add NAME --role admin")
        self._context.ready.set()

    async def probe(self) -> None:
        """The console is ready only while its database answers."""
        await self._context.ready.wait()
        while True:
            hung = self._loop.call_later(PATIENCE_S, self._context.ready.clear)
            try:
                await asyncio.to_thread(self._database.probe)
                self._context.ready.set()
            except UnavailableError:
                self._context.ready.clear()
            finally:
                hung.cancel()
            await asyncio.sleep(TICK_S)

    async def repeat(self, interval_s: float, work: Callable[[], None]) -> None:
        await self._context.ready.wait()
        while True:
            try:
                await asyncio.to_thread(work)
            except UnavailableError:
                pass
            except Exception:  # in `otofleet up`, ending the process would end every device's stream too
                _log.exception("a periodic task failed")
            await asyncio.sleep(interval_s)


def build(context: Context) -> None:
    with ExitStack() as stack:
        stack.enter_context(claim(context.settings.data_dir))
        service = _Service(context)
        database = service.console.database
        stack.callback(database.close)
        server = WebServer(create_app(service.console), context.settings)
        owned = stack.pop_all()
    _urls[context] = server.url

    async def serve() -> None:
        with owned:
            await server.serve_until_cancelled()

    tunings = WaitingTunings(database)
    context.handle(topics.REPORTED, service.take_presence)
    context.handle(topics.PROPOSALS, service.take_proposals)
    context.handle(topics.SCENES, service.take_scenes, every_worker=True)
    context.handle(topics.TUNINGS, tunings.take, in_thread=False)
    context.handle(topics.SHADOW_REPORTS, service.take_shadow_reports)
    context.handle(topics.TRAINING_REPORTS, service.take_job_reports)
    context.loops += [
        serve,
        service.open,
        service.probe,
        partial(service.repeat, TICK_S, service.tick),
        partial(service.repeat, TICK_S, service.measure),
        partial(service.repeat, TUNING_INTERVAL_S, tunings.send_some),
        partial(service.repeat, WATCH_INTERVAL_S, service.watch),
        partial(service.repeat, TIDY_INTERVAL_S, partial(upkeep.tidy, database)),
    ]
