"""A running console on loopback, with real device state behind a stand-in for the gateway."""

import asyncio
import itertools
import threading
import time
from concurrent.futures import Future
from contextlib import closing, contextmanager

import httpx

from otofleet.bus import topics
from otofleet.messages.device import Consent, Pairing, hash_token
from otofleet.messages.sessions import Presence, Session
from otofleet.runner import running
from otofleet_agent.state import DeviceState, Saved
from otofleet_console import accounts, service
from otofleet_console.store.database import Database

PASSWORD = "correct horse battery"

_session_ids = itertools.count(2**63)


def until(probe, timeout_s=30):
    """The first true value of `probe()`."""
    deadline = time.monotonic() + timeout_s
    while not (value := probe()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
    return value


class Client(httpx.Client):
    def __init__(self, url, token=None):
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        super().__init__(base_url=f"{url}/api", headers=headers, timeout=120, verify=False, trust_env=False)

    def ok(self, method, path, json=None, **options):
        response = self.request(method, path, json=json, **options)
        assert response.is_success, f"{method} {path}: {response.status_code} {response.text}"
        return (
            response.json()
            if "json" in response.headers.get("content-type", "") and response.content
            else response
        )

    def read(self, path, **params):
        return self.ok("GET", path, params=params)


class Aid:
    """One boot of a device. While connected it obeys the console and reports back."""

    def __init__(self, site, pairing, *, consent=Consent.STATISTICS, check=lambda fitting: None):
        self.site, self.pairing = site, Pairing.model_validate(pairing)
        self.id = self.pairing.device_id
        self.state = DeviceState(Saved(consent=consent), check=check)
        self.session_id, self.admitted, self.closed = None, False, None
        self.received = []
        self.takes_models = True

    def session(self, **changes):
        values = {"id": self.session_id, "device_id": self.id, "token_hash": hash_token(self.pairing.token)}
        return Session(**values | {"admitted": self.admitted, "reported": self.state.reported()} | changes)

    def report(self, **changes):
        self.site.send(topics.REPORTED, Presence(sessions=[self.session(**changes)]))

    def knock(self):
        self.site.aids.pop(self.session_id, None)
        self.session_id, self.admitted, self.closed = next(_session_ids), False, None
        self.site.aids[self.session_id] = self
        self.report()

    def connect(self):
        self.knock()
        until(lambda: self.admitted or self.closed)
        self.site.settle()
        return self

    def disconnect(self):
        del self.site.aids[self.session_id]
        self.report(connected=False)
        self.site.settle()

    def obey(self, direction):
        if direction.close:
            del self.site.aids[self.session_id]
            self.report(connected=False)
            self.closed = direction.close
            return
        self.received.append(direction.desired)
        self.state.apply(direction.desired)
        if self.takes_models and self.state.saved.model_is_due:
            self.state.accept_model()
        self.report(admitted=True)
        self.admitted = True


class Site:
    def __init__(self, settings, builds=None):
        self.settings, self._builds = settings, builds or {}
        self.aids = {}
        self.heard = {topic.name: [] for topic in (topics.AUDIOGRAMS, topics.ACTIVE_MODELS)}
        self._tokens, self._clients, self._barriers = {}, [], {}
        self._thread = None

    def start(self):
        started = Future()

        async def run():
            builds = {"console": service.build, "gateway": self._build_gateway, **self._builds}
            self._loop, self._stopping = asyncio.get_running_loop(), asyncio.Event()
            try:
                async with running(builds, self.settings) as self.contexts:
                    started.set_result(service.console_url(self.contexts["console"]))
                    await self._stopping.wait()
            except Exception as error:
                started.set_exception(error)

        self._thread = threading.Thread(target=asyncio.run, args=[run()], daemon=True)
        self._thread.start()
        self.url = started.result(120)
        return self

    def stop(self):
        while self._clients:
            self._clients.pop().close()
        if self._thread and self._thread.is_alive():
            self._loop.call_soon_threadsafe(self._stopping.set)
            self._thread.join()

    def _build_gateway(self, context):
        def deliver(messages):
            for direction in (direction for message in messages for direction in message.directions):
                if aid := self.aids.get(direction.session_id):
                    aid.obey(direction)
                elif barrier := self._barriers.pop(direction.session_id, None):
                    barrier.set()

        context.handle(topics.DESIRED, deliver, every_worker=True, in_thread=False)
        for topic in (topics.AUDIOGRAMS, topics.ACTIVE_MODELS):
            context.handle(topic, self.heard[topic.name].extend, every_worker=True, in_thread=False)
        context.ready.set()

    def send(self, topic, message):
        self._loop.call_soon_threadsafe(self.contexts["gateway"].send, topic, message)

    def settle(self):
        """Wait until the console and the devices have answered each other, by having a stranger refused."""
        for _ in range(2):
            stranger = Aid(self, {"device_id": 2**52, "token": "", "gateway_url": ""})
            stranger.session_id = next(_session_ids)
            refused = self._barriers[stranger.session_id] = threading.Event()
            stranger.report()
            assert refused.wait(60)

    def client(self, token=None):
        self._clients.append(Client(self.url, token))
        return self._clients[-1]

    def staff(self, role, password=None):
        """A client for the user who is named after their role."""
        if role not in self._tokens:
            self._tokens[role] = accounts.create_account(self.settings, role, role, password=password)
        return self.client(self._tokens[role])

    @contextmanager
    def records(self):
        """A transaction beside the console's own, to look at the tables or to age their rows."""
        with closing(Database(self.settings)) as database, database.writing() as tx:
            yield tx
