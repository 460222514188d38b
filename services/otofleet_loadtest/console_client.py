"""The console's routes for simulated fleets."""

import secrets
import ssl
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import aiohttp
from pydantic import TypeAdapter, ValidationError

from otofleet.audiology.audiogram import Audiogram
from otofleet.errors import OtofleetError
from otofleet.messages.device import Pairing
from otofleet.messages.simulation import (
    MAX_ENROLMENT,
    Approvals,
    Enrolment,
    SimulatedDetail,
    SimulatedDevice,
)
from otofleet.service import in_groups
from otofleet.values import Value

_DEVICES = TypeAdapter(list[SimulatedDevice])


class _Failure(Value):
    detail: str


@dataclass(frozen=True)
class Target:
    """A server under test. `metrics_urls` has one address for each of its processes that should be counted."""

    url: str
    token: str = field(repr=False)
    metrics_urls: tuple[str, ...] = ()
    ca_file: str | None = None


def connector(ca_file: str | None) -> aiohttp.TCPConnector:
    return aiohttp.TCPConnector(limit=0, ssl=ssl.create_default_context(cafile=ca_file) if ca_file else True)


class ConsoleClient:
    """The devices that it enrols belong to one run, and are removed together."""

    def __init__(self, session: aiohttp.ClientSession, target: Target) -> None:
        self._session = session
        self._target = target
        self.run_url = f"{target.url.rstrip('/')}/api/simulations/load-{secrets.token_hex(4)}"

    async def enrol(self, audiograms: Sequence[Audiogram]) -> list[Pairing]:
        pairings = []
        for group in in_groups(audiograms, MAX_ENROLMENT):
            answer = await self._ask("POST", "/devices", Enrolment(audiograms=tuple(group)))
            pairings += TypeAdapter(list[Pairing]).validate_json(answer)
        return pairings

    async def devices(self, *, only: int | None = None) -> list[SimulatedDevice]:
        return _DEVICES.validate_json(await self._ask("GET", "" if only is None else f"?device_id={only}"))

    async def detail(self, device_id: int) -> SimulatedDetail:
        return SimulatedDetail.model_validate_json(await self._ask("GET", f"/devices/{device_id}"))

    async def approve(self, device_ids: Sequence[int]) -> None:
        for group in in_groups(device_ids, MAX_ENROLMENT):
            await self._ask("POST", "/approvals", Approvals(device_ids=tuple(group)))

    async def remove(self) -> None:
        await self._ask("DELETE", "")

    async def _ask(self, method: str, path: str, body: Value | None = None) -> bytes:
        headers = {"Authorization": f"Bearer {self._target.token}", "Content-Type": "application/json"}
        data = None if body is None else body.model_dump_json()
        try:
            async with self._session.request(
                method, self.run_url + path, data=data, headers=headers
            ) as answer:
                content = await answer.read()
        except (aiohttp.ClientError, TimeoutError) as error:
            raise OtofleetError(f"{self._target.url}: no answer from the console ({error})") from error
        if not answer.ok:
            cause = answer.reason
            with suppress(ValidationError):
                cause = _Failure.model_validate_json(content).detail
            raise OtofleetError(f"{self._target.url}: the console answered {answer.status}: {cause!r}")
        return content
