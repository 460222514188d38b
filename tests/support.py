"""What tests of several areas need."""

import asyncio
import importlib
import inspect
import os
import secrets
import shutil
import subprocess
import sys
import time
from contextlib import asynccontextmanager
from pathlib import Path
from types import SimpleNamespace

import aiohttp
import pytest

from otofleet.runner import running
from otofleet.settings import Settings
from otofleet_cli.scratch_server import free_ports
from otofleet_console.accounts import create_account
from otofleet_loadtest.console_client import ConsoleClient, Target, connector

CHECKOUT = Path(__file__).parents[1]
OTOFLEET = [sys.executable, "-m", "otofleet_cli"]


def unavailable(reason):
    """Skip on a developer's machine. CI installs everything, so there it is a failure."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def program(name):
    return shutil.which(name) or unavailable(f"{name} is not installed")


def otofleet(*arguments, **options):
    return subprocess.run(
        [*OTOFLEET, *map(str, arguments)], capture_output=True, text=True, timeout=300, **options
    )


def make_certificate(folder, address="127.0.0.1"):
    """A self-signed certificate for this machine, which is also its own authority."""
    paths = SimpleNamespace(key=folder / "key.pem", cert=folder / "cert.pem", both=folder / "both.pem")
    request = ["req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "2", "-subj", "/CN=test"]
    names = ["-addext", f"subjectAltName=IP:{address}"]
    command = [program("openssl"), *request, *names, "-keyout", paths.key, "-out", paths.cert]
    subprocess.run(command, check=True, capture_output=True)
    paths.both.write_text(paths.key.read_text() + paths.cert.read_text())
    return paths


def new_settings(folder, **changes):
    console_port, gateway_port, metrics_port = free_ports(3)
    defaults = {
        "data_dir": folder,
        "console_port": console_port,
        "gateway_port": gateway_port,
        "metrics_port": metrics_port,
        "topic_prefix": f"test-{secrets.token_hex(4)}.",
        "audio_deadline_ms": 20_000,  # no test depends on this machine's speed
        "kafka_wait_s": 60,
    }
    return Settings(**defaults | changes)


async def eventually(condition, timeout_s=120):
    """The first true result of `condition`, which may be async."""
    deadline_s = time.monotonic() + timeout_s
    while True:
        result = condition()
        if result := await result if inspect.isawaitable(result) else result:
            return result
        assert time.monotonic() < deadline_s, f"still false after {timeout_s} s"
        await asyncio.sleep(0.02)


def until(probe, timeout_s=90):
    """The first true value of `probe()`."""
    deadline = time.monotonic() + timeout_s
    while not (value := probe()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
    return value


async def status_of(session, url):
    try:
        async with session.get(url, timeout=aiohttp.ClientTimeout(total=5)) as answer:
            return answer.status
    except (aiohttp.ClientError, TimeoutError):
        return None


@asynccontextmanager
async def server(settings, names=("ingest", "encoder", "denoiser", "console"), ca_file=None):
    """The real services on this event loop, with a client for their console."""
    builds = {name: importlib.import_module(f"otofleet_{name}.service").build for name in names}
    async with (
        running(builds, settings) as contexts,
        aiohttp.ClientSession(connector=connector(ca_file)) as session,
    ):
        token = create_account(settings, f"admin-{secrets.token_hex(3)}", "admin")
        url = f"{'https' if ca_file else 'http'}://127.0.0.1:{settings.console_port}"
        metrics_url = f"http://127.0.0.1:{settings.metrics_port}"
        target = Target(url, token, (f"{metrics_url}/metrics",), ca_file)
        yield SimpleNamespace(
            contexts=contexts,
            session=session,
            target=target,
            console=ConsoleClient(session, target),
            settings=settings,
            metrics_url=metrics_url,
        )
