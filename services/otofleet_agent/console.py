"""What a device asks of the console over HTTP: pairing, models and the upload of clips."""

import hashlib
import io
import ipaddress
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from http import HTTPStatus
from typing import Any
from urllib.parse import urlsplit

import aiohttp
import soundfile
from pydantic import ValidationError

from otofleet.arrays import Pcm
from otofleet.dsp.melphase import SAMPLE_RATE_HZ
from otofleet.errors import InputError, OtofleetError
from otofleet.messages.device import MAX_MODEL_BYTES, Pairing, PairingRequest
from otofleet.values import checked
from otofleet_agent.folder import Identity

_TIMEOUT = aiohttp.ClientTimeout(total=600, sock_connect=10, sock_read=30)


class Unreachable(OtofleetError):
    """The console gave no answer, or one that a later try may change."""


def open_session(authority: str | None) -> aiohttp.ClientSession:
    try:
        context = ssl.create_default_context(cadata=authority)
    except (ssl.SSLError, TypeError, ValueError) as error:
        raise InputError("the certificate authority's file holds no PEM certificate") from error
    return aiohttp.ClientSession(connector=aiohttp.TCPConnector(ssl=context), timeout=_TIMEOUT)


def require_private(url: str, *, plain: str, secure: str) -> None:
    """The token and the wearer's audio travel unencrypted only within this machine."""
    try:
        parts = urlsplit(url)
        host, _ = parts.hostname, parts.port
    except ValueError as error:
        raise InputError(f"{url}: {error}") from error
    if not host or parts.scheme not in (plain, secure):
        raise InputError(f"{url}: give an address that starts with {secure}://")
    loopback = host == "localhost"
    with suppress(ValueError):
        loopback = ipaddress.ip_address(host).is_loopback
    if parts.scheme == plain and not loopback:
        raise InputError(f"{url}: a server on another machine must be reached by {secure}://")


@asynccontextmanager
async def _request(
    session: aiohttp.ClientSession, method: str, url: str, **options: Any
) -> AsyncIterator[aiohttp.ClientResponse]:
    try:
        async with session.request(method, url, allow_redirects=False, **options) as response:
            yield response
    except aiohttp.ClientConnectorCertificateError as error:
        raise Unreachable(f"{error}. Check this device's date, and --ca if the clinic has its own") from error
    except (aiohttp.ClientError, TimeoutError) as error:
        raise Unreachable(f"{url}: {str(error) or 'no answer in time'}") from error


def _require_success(response: aiohttp.ClientResponse) -> None:
    if response.status >= HTTPStatus.MULTIPLE_CHOICES:
        raise Unreachable(f"{response.url} answered {response.status} {response.reason}")


async def pair(console_url: str, code: str, authority: str | None) -> Identity:
    console_url = console_url.strip().rstrip("/")
    require_private(console_url, plain="http", secure="https")
    body = checked(PairingRequest, code=code).model_dump()
    async with (
        open_session(authority) as session,
        _request(session, "POST", f"{console_url}/api/device/pair", json=body) as response,
    ):
        if response.status == HTTPStatus.UNAUTHORIZED:
            raise InputError("the code is wrong, used or expired. Get a new one from the console")
        _require_success(response)
        try:
            pairing = Pairing.model_validate_json(await response.read())
        except ValidationError as error:
            raise InputError(f"{console_url}: this is not an Otofleet console") from error
    require_private(pairing.gateway_url, plain="ws", secure="wss")
    return Identity(console_url=console_url, pairing=pairing, authority=authority)


class Console:
    def __init__(self, session: aiohttp.ClientSession, identity: Identity) -> None:
        self._session = session
        self._url = f"{identity.console_url}/api/device"
        self._headers = {"Authorization": f"Bearer {identity.pairing.token}"}

    async def fetch_model(self, sha256: str) -> bytes:
        content = bytearray()
        async with _request(
            self._session, "GET", f"{self._url}/models/{sha256}", headers=self._headers
        ) as response:
            _require_success(response)
            async for part in response.content.iter_any():
                content += part
                if len(content) > MAX_MODEL_BYTES:
                    raise InputError(f"it is larger than {MAX_MODEL_BYTES // 10**6} MB")
        if hashlib.sha256(content).hexdigest() != sha256:
            raise InputError("its content does not match its SHA-256")
        return bytes(content)

    async def send_clip(self, pcm: Pcm, *, training: bool) -> None:
        wav = io.BytesIO()
        soundfile.write(wav, pcm, SAMPLE_RATE_HZ, "PCM_16", format="WAV")
        async with _request(
            self._session,
            "POST",
            f"{self._url}/clips",
            params={"training": "true"} if training else None,
            data=wav.getvalue(),
            headers=self._headers | {"Content-Type": "audio/wav"},
        ) as response:
            _require_success(response)
