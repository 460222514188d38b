"""Every route of the HTTP API, on a new server and on one with 10,000 wearers: `python benchmarks/routes.py`.

Each figure is the median of three journeys through all routes. On the large server the wearer has 100 audiograms,
and a request that takes many things gets a thousand or more.
"""

import asyncio
import io
import re
import secrets
import time
from collections import defaultdict
from datetime import date, timedelta
from statistics import median

import aiohttp
import soundfile
import uvloop

from otofleet.audiogram_files.export import to_csv
from otofleet.messages.device import Consent, Pairing
from otofleet.model_store import shipped_model
from otofleet.sample_audio import speech_clips
from otofleet_agent.link import Link
from otofleet_agent.state import DeviceState, Saved
from otofleet_cli.scratch_server import scratch_server
from otofleet_loadtest.wearers import AUDIOGRAMS

TYPED = {"left": {"air": {500: "30", 1000: "35", 2000: "45", 4000: "55"}}, "age_years": 70}
TARGETS = b"ear,level,250,500,1000,2000,4000\nleft,65,5,8,12,15,18\n"


class Api:
    def __init__(self, session, server):
        self.session, self.password = session, server.password
        self.url, self.token = server.target.url, server.target.token
        self.times_s = defaultdict(list)

    async def __call__(self, route, *values, token=None, **options):
        """`values` fill the braces of a route such as `GET /wearers/{}`."""
        method, path = route.format(*values).split()
        headers = {"Authorization": f"Bearer {token or self.token}"}
        started_s = time.perf_counter()
        async with self.session.request(
            method, f"{self.url}/api{path}", headers=headers, **options
        ) as answer:
            content = await answer.read()
        self.times_s[route].append(time.perf_counter() - started_s)
        assert answer.ok, (route, content)
        return await answer.json() if content and answer.content_type == "application/json" else content

    async def until(self, route, *values, done):
        while not done(answer := await self(route, *values)):
            self.times_s[route].pop()
            await asyncio.sleep(0.2)
        return answer


def audiograms(count, **changes):
    return [
        AUDIOGRAMS[n % len(AUDIOGRAMS)].model_copy(update={k: make(n) for k, make in changes.items()})
        for n in range(count)
    ]


async def accounts(api, name):
    password = secrets.token_hex(8)
    user = await api("POST /users", json={"name": name, "role": "operator", "password": password})
    await api("POST /session", json={"name": name, "password": password})
    await api("GET /session")
    await api("PUT /users/{}", user["id"], json={"role": "clinician"})
    token = (await api("POST /tokens", json={"label": name}))["token"]
    await api("DELETE /session", token=token)
    await api("DELETE /tokens/{}", (await api("GET /tokens"))[-1]["id"])
    await api("GET /users")
    await api("PUT /session/password", json={"current": api.password, "new": api.password})
    await api("GET /audit")


async def clinic(api, wearer, tests):
    dated = audiograms(tests, id=lambda n: "one", tested_on=lambda n: date(2000, 1, 1) + timedelta(30 * n))
    old = await api("POST /wearers/{}/audiograms/import", wearer, data=to_csv(dated))
    await api("POST /wearers/{}/audiograms", wearer, json=TYPED)
    await api("PUT /audiograms/{}/corrections/{}", old["audiogram_ids"][0], "left", params={"type": "mixed"})
    await api("DELETE /audiograms/{}", old["audiogram_ids"][0])

    async def revision():
        record = await api.until("GET /wearers/{}", wearer, done=lambda r: r["audiograms"][0]["findings"])
        return {"revision": record["revision"]}

    await api("PUT /wearers/{}", wearer, json=await revision() | {"name": "Renamed"})
    await api("POST /wearers/{}/proposals", wearer, json=await revision())
    seen = await revision()
    first = (await api("GET /wearers/{}", wearer))["fittings"][0]["id"]
    await api("POST /fittings/{}/targets", first, params=seen, data=TARGETS)
    louder = {
        "ear": "left",
        "level_db_spl": 65,
        "frequency_hz": 1000,
        "change_db": secrets.randbelow(200) / 100,
    }
    body = await revision() | {"adjustment": {"gains": [louder]}}
    fitting = (await api("POST /fittings/{}/revisions", first, json=body))["id"]
    await api("GET /fittings/{}/test-box", fitting)
    await api("GET /fittings/{}", fitting)
    await api("GET /fittings/{}/differences/{}", fitting, first)
    await api("GET /fittings/{}/sound", fitting, params={"ear": "left"})
    await api("POST /fittings/{}/approval", fitting)
    await api("DELETE /wearers/{}/reasons/{}", wearer, "referral")
    await api("GET /wearers/{}/export", wearer)
    await api("GET /wearers", params={"q": "renamed"})
    await api("GET /triage")


async def phone(api, wearer):
    own = {"token": (await api("POST /wearers/{}/link", wearer))["url"].partition("#")[2]}
    await api("GET /me", **own)
    await api("POST /me/requests", json={"volume_db": -2}, **own)
    await api("POST /me/feedback", json={"rating": 4}, **own)
    await api("PUT /wearers/{}/self-fitting", wearer, json={"allowed": True})
    if not (await api("POST /me/self-fitting", json={"age_years": 70, "symptoms": []}, **own))["blockers"]:
        await api("POST /me/self-fitting/{}", "play", json={"comparison": 1, "sound": "a"}, **own)
    await api("DELETE /me/self-fitting/trial", **own)
    await api("DELETE /wearers/{}/link", wearer)


async def models(api, pairing):
    model = (await api("POST /models/{}", "denoiser", data=shipped_model("denoiser.onnx")))["sha256"]
    await api("GET /device/models/{}", model, token=pairing.token)
    await api("GET /models")
    await api("PUT /models/{}/active", "clusters", json={"sha256": None})
    rollout = (await api("POST /rollouts", json={"model": model}))["id"]
    await api("GET /rollouts")
    await api("GET /rollouts/{}", rollout)
    await api("GET /rollouts/{}/devices", rollout)
    await api("POST /rollouts/{}/{}", rollout, "rollback")
    job = (await api("POST /jobs", json={"kind": "clusters"}))["id"]
    await api("DELETE /jobs/{}", job)
    await api("GET /jobs/{}", job)
    await api("GET /jobs")


async def fleet(api, device, others):
    await api.until("GET /alarms", done=lambda page: page["items"])
    await api("POST /alarms/{}/{}/acknowledgement", device, "fault")
    await api("DELETE /alarms/{}/{}", device, "fault")
    await api("GET /fleet")
    await api("GET /devices")
    await api("GET /devices/{}", device)
    await api("PUT /devices/{}", device, json={"label": "Relabelled"})
    await api("POST /devices/{}/code", others[0])
    await api("POST /devices/grouping", json={"device_ids": others, "group": "moved"})
    await api("POST /devices/revocation", json={"device_ids": others})
    await api("DELETE /devices/{}", others[0])
    for bypassed in (True, False):
        await api("PUT /fleet/bypass", json={"bypassed": bypassed})


async def simulation(api, run, count):
    body = {"audiograms": [test.model_dump(mode="json") for test in audiograms(count)]}
    first, *_ = await api("POST /simulations/{}/devices", run, json=body)
    await api.until("GET /simulations/{}", run, done=lambda devices: all(d["findings"] for d in devices))
    await api("POST /simulations/{}/approvals", run, json={})
    await api("GET /simulations/{}/devices/{}", run, first["device_id"])


async def journey(api, many):
    name, clip = secrets.token_hex(4), io.BytesIO()
    soundfile.write(clip, speech_clips()[0], 16_000, format="WAV")
    await accounts(api, name)
    enrolled = await api("POST /devices", json={"labels": [f"{name}-{n}" for n in range(max(many, 2))]})
    pairing = Pairing(**await api("POST /device/pair", json={"code": enrolled[0]["code"]}))
    state = DeviceState(Saved(consent=Consent.TRAINING), check=lambda fitting: None)
    state.fault = "a loose cable"

    async def follow(desired):
        state.apply(desired)

    link = Link(api.session, pairing, reported=state.reported, on_desired=follow)
    connected = asyncio.create_task(link.run())
    await link.admitted.wait()
    wearer = (await api("POST /wearers", json={"name": name}))["id"]
    await api("PUT /wearers/{}/device", wearer, json={"device_id": pairing.device_id})
    await api("POST /device/clips", params={"training": "true"}, data=clip.getvalue(), token=pairing.token)
    await phone(api, wearer)
    await clinic(api, wearer, min(many, 100))
    await fleet(api, pairing.device_id, [device["id"] for device in enrolled[1:]])
    await models(api, pairing)
    await api("DELETE /wearers/{}", wearer)
    connected.cancel()
    await api("POST /wearers/import", data=to_csv(audiograms(many, id=lambda n: f"{name}-{n}")))
    await simulation(api, name, many)
    await api("DELETE /simulations/{}", name)


async def medians_ms(api, many):
    api.times_s.clear()
    for _ in range(3):
        await journey(api, many)
    return {route: 1000 * median(times_s) for route, times_s in api.times_s.items()}


async def main():
    async with scratch_server(None, demo=True) as server, aiohttp.ClientSession() as session:
        api = Api(session, server)
        await journey(api, 1)
        small = await medians_ms(api, 1)
        for run in range(10):
            await simulation(api, f"fleet-{run}", 1000)
        large = await medians_ms(api, 1000)
        paths = (await api("GET /openapi.json"))["paths"]
    print("   small    large  ms")
    for route in sorted(large, key=large.get, reverse=True):
        print(f"{small[route]:8.0f} {large[route]:8.0f}  {route}")
    routes = {
        f"{method.upper()} {re.sub('{.*?}', '{}', path[4:])}" for path in paths for method in paths[path]
    }
    print(f"Timed {len(large)} of {len(routes)} routes.", *sorted(routes - large.keys()))


if __name__ == "__main__":
    uvloop.run(main())
