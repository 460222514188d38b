"""A running console on loopback, with real device state behind a stand-in for the gateway."""

import asyncio
import io
import itertools
import re
import threading
from concurrent.futures import Future

import httpx
import numpy as np
import soundfile

from otofleet.bus import topics
from otofleet.messages.device import Consent, Pairing, hash_token
from otofleet.messages.sessions import Presence, Session
from otofleet.runner import running
from otofleet_agent.state import DeviceState, Saved
from otofleet_classifier import service as classifier
from otofleet_console import accounts, service, upkeep
from otofleet_console.store import schema
from otofleet_console.store.database import Database
from otofleet_recommender import service as recommender
from support import until

CLINICAL_SERVICES = {"classifier": classifier.build, "recommender": recommender.build}
PASSWORD = "correct horse battery"

# An approval is left out because repeating one changes nothing.
AUDITED = re.compile(r"GET /api/(wearers|triage|fittings|me$|audit).*|(POST|PUT|DELETE) (?!.*/approvals?$).*")

_session_ids = itertools.count(2**63)


def typed(*air_db_hl, gap_db=0, **details):
    """The same thresholds in both ears, at the octaves from 250 to 8000 Hz."""
    air = dict(zip((250, 500, 1000, 2000, 4000, 8000), air_db_hl, strict=True))
    bone = {hz: f"{air[hz] - gap_db}M" for hz in (500, 1000, 2000, 4000)}
    ear = {"air": {hz: str(level) for hz, level in air.items()}, "bone": bone}
    return {"left": ear, "right": ear, "age_years": 67, "tested_on": "2024-03-01"} | details


SLOPING = typed(25, 30, 35, 45, 55, 60)


def wav(seconds=1.0, sample_rate_hz=16000, seed=0):
    content, noise = io.BytesIO(), np.random.default_rng(seed).normal(0, 0.002, int(seconds * sample_rate_hz))
    soundfile.write(content, noise, sample_rate_hz, format="WAV", subtype="PCM_16")
    return content.getvalue()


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
        self.checks_audit = True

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
        self._database = Database(self.settings)
        return self

    def stop(self):
        while self._clients:
            self._clients.pop().close()
        if self._thread and self._thread.is_alive():
            self._loop.call_soon_threadsafe(self._stopping.set)
            self._thread.join()
            self._database.close()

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
        """Whatever the test is about, each change and each read of health data must reach the audit trail."""
        client, entries = Client(self.url, token), {}

        def note(request):
            if AUDITED.fullmatch(f"{request.method} {request.url.path}") and self.checks_audit:
                entries[request] = self.count(schema.audit)

        def check(response):
            before = entries.pop(response.request, None)
            assert before is None or not response.is_success or self.count(schema.audit) > before

        client.event_hooks = {"request": [note], "response": [check]}
        self._clients.append(client)
        return client

    def count(self, table):
        with self._database.reading() as tx:
            return tx.count(table)

    def staff(self, role, password=None):
        """A client for the user who is named after their role."""
        if role not in self._tokens:
            self._tokens[role] = accounts.create_account(self.settings, role, role, password=password)
        return self.client(self._tokens[role])

    def records(self):
        """A transaction beside the console's own, to look at the tables or to age their rows."""
        return self._database.writing()

    def tidy(self):
        upkeep.tidy(self._database)

    def enrol(self, count=1, group="", **options):
        """Paired devices, not yet connected."""
        body = {"labels": [f"Aid {number}" for number in range(count)], "group": group}
        anyone, enrolled = self.client(), self.staff("operator").ok("POST", "/devices", body)
        return [
            Aid(self, anyone.ok("POST", "/device/pair", {"code": e["code"]}), **options) for e in enrolled
        ]

    def patient(self, name="Ada Example", *, fitted=True, **options):
        """A wearer with an audiogram, a connected device and, if `fitted`, a confirmed fitting."""
        patient = Patient(self, name, self.enrol(**options)[0].connect())
        patient.test(SLOPING)
        if fitted:
            patient.approve()
        return patient


class Patient:
    def __init__(self, site, name, aid):
        self.site, self.aid, self.clinician = site, aid, site.staff("clinician")
        self.id = self.clinician.ok("POST", "/wearers", {"name": name})["id"]
        self.path = f"/wearers/{self.id}"
        self.clinician.ok("PUT", f"{self.path}/device", {"device_id": aid.id})

    def record(self):
        return self.clinician.read(self.path)

    def assessed(self):
        return until(lambda: all(test["findings"] for test in self.record()["audiograms"])) and self.record()

    def test(self, audiogram):
        self.clinician.ok("POST", f"{self.path}/audiograms", audiogram)
        return self.assessed()

    def revise(self, fitting_id=None, **body):
        record = self.record()
        path = f"/fittings/{fitting_id or record['fittings'][0]['id']}/revisions"
        return self.clinician.ok("POST", path, {"revision": record["revision"], **body})["id"]

    def approve(self):
        fitting_id = self.record()["fittings"][0]["id"]
        self.clinician.ok("POST", f"/fittings/{fitting_id}/approval")
        self.site.settle()
        return fitting_id

    def phone(self):
        return self.site.client(self.clinician.ok("POST", f"{self.path}/link")["url"].partition("#")[2])

    def causes(self):
        return [reason["cause"] for reason in self.record()["reasons"]]

    @property
    def worn(self):
        return self.aid.state.saved.worn_preset.fitting
