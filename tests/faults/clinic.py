"""A clinician and a wearer who keep changing records, and remember what the console acknowledged."""

import asyncio
from collections import Counter
from datetime import date, timedelta
from itertools import count

import aiohttp

from otofleet.messages.device import Consent
from support import eventually


class Clinic:
    def __init__(self, session, url, token):
        self._session, self._url, self._token = session, url, token
        self.audiograms, self.approvals = set(), set()
        self.tried, self.acknowledged = Counter(), Counter()
        self.unavailable = 0
        self._withdrawn = False

    async def ask(self, method, path, body=None, *, token=None, action=None):
        """The answer, or None if the console is away or says that it is. No other failure is acceptable."""
        self.tried[action] += 1
        headers = {"Authorization": f"Bearer {token or self._token}"}
        try:
            async with self._session.request(
                method, f"{self._url}/api{path}", json=body, headers=headers
            ) as answer:
                content = await answer.json(content_type=None)
        except (aiohttp.ClientError, TimeoutError):
            return None
        if answer.status in (409, 503):  # 409: a newer proposal arrived between reading and approving
            self.unavailable += answer.status == 503
            return None
        assert answer.ok, content
        self.acknowledged[action] += 1
        return content or {}

    async def refit(self, wearer_ids):
        for turn in count():
            await asyncio.sleep(0.3)
            wearer_id = wearer_ids[turn % len(wearer_ids)]
            await self.approve_waiting(wearer_id)
            air = {
                hz: str(level + 5 * (turn % 3))
                for hz, level in {500: 30, 1000: 35, 2000: 45, 4000: 55}.items()
            }
            test = {
                "left": {"air": air},
                "tested_on": str(date(2000, 1, 1) + timedelta(turn)),
                "age_years": 70,
            }
            if answer := await self.ask(
                "POST", f"/wearers/{wearer_id}/audiograms", test, action="audiogram.add"
            ):
                self.audiograms.update(answer["audiogram_ids"])

    async def approve_waiting(self, wearer_id):
        record = await self.ask("GET", f"/wearers/{wearer_id}") or {"fittings": []}
        for fitting in record["fittings"]:
            path = f"/fittings/{fitting['id']}/approval"
            if (
                fitting["status"] == "proposed"
                and await self.ask("POST", path, action="fitting.approve") is not None
            ):
                self.approvals.add(fitting["id"])

    async def withdraw_consent(self, device, link_token):
        """Withdraw on the phone, and give it again on the device once the withdrawal has arrived there."""
        while True:
            await asyncio.sleep(0.5)
            if device.state.saved.consent == Consent.STATISTICS:
                self._withdrawn = False
                device.state.adjust(consent=Consent.STREAMING)
                device.link.report()
            elif not self._withdrawn:
                wish = {"consent": Consent.STATISTICS}
                answer = await self.ask("POST", "/me/requests", wish, token=link_token, action="self.request")
                self._withdrawn = answer is not None

    async def check_consent(self, device):
        await eventually(lambda: not self._withdrawn or device.state.saved.consent == Consent.STATISTICS)

    async def check_records(self, wearer_ids):
        """Nothing acknowledged is missing, and nothing is there more often than it was asked for."""

        async def assessed_records():
            records = [await self.ask("GET", f"/wearers/{wearer_id}") for wearer_id in wearer_ids]
            return all(r and all(a["findings"] for a in r["audiograms"]) for r in records) and records

        records = await eventually(assessed_records, 90)
        audiograms = [(r["id"], a["day"], a["id"]) for r in records for a in r["audiograms"]]
        fittings = [fitting for record in records for fitting in record["fittings"]]
        assert self.audiograms and self.audiograms <= {key for *_, key in audiograms}
        assert len({(wearer_id, day) for wearer_id, day, _ in audiograms}) == len(audiograms)
        assert self.approvals and self.approvals <= {f["id"] for f in fittings if f["status"] == "approved"}
        assert max(Counter(fitting["audiogram_id"] for fitting in fittings).values()) == 1

        entries = []
        for wearer_id in wearer_ids:
            path = f"/audit?wearer_id={wearer_id}&limit=1000"
            entries += (await self.ask("GET", path))["items"]
        audited = Counter(entry["action"] for entry in entries)
        for action in ("audiogram.add", "fitting.approve", "self.request"):
            assert 0 < self.acknowledged[action] <= audited[action] <= self.tried[action], action
        approvals = Counter(entry["detail"] for entry in entries if entry["action"] == "fitting.approve")
        assert all(approvals[f"fitting {key}"] == 1 for key in self.approvals)
