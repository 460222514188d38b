"""A whole server in other processes, with records and topics of its own that are removed afterwards."""

import asyncio
import os
import random
import secrets
import socket
import tempfile
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import aiohttp

from otofleet.errors import OtofleetError
from otofleet_cli.options import load_settings
from otofleet_cli.services import SERVICES, child, environment
from otofleet_loadtest.console_client import Target

_START_TIMEOUT_S = 120
# A real server's settings may be in the environment. Only these may reach one made for simulated devices.
_INHERITED = ("OTOFLEET_KAFKA_", "OTOFLEET_AUDIO_", "OTOFLEET_TICK_MS", "OTOFLEET_MAX_")


@dataclass(frozen=True)
class ScratchServer:
    target: Target
    user: str
    password: str


def free_ports(count: int) -> range:
    """Consecutive loopback ports, below the range that outgoing connections take theirs from."""
    while True:
        ports = range(first := random.SystemRandom().randrange(10_000, 30_000), first + count)
        with suppress(OSError), ExitStack() as stack:
            for port in ports:
                stack.enter_context(socket.create_server(("127.0.0.1", port)))
            return ports


@asynccontextmanager
async def scratch_server(kafka: str | None, **settings_flags: Any) -> AsyncIterator[ScratchServer]:
    console_port, gateway_port, *metrics_ports = free_ports(2 + (len(SERVICES) if kafka else 1))
    async with AsyncExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="otofleet-server-")))
        flags = {
            "data_dir": folder,
            "kafka": kafka,
            "topic_prefix": f"scratch-{secrets.token_hex(4)}.",
            "console_port": console_port,
            "gateway_port": gateway_port,
            "metrics_port": metrics_ports[0],
            **settings_flags,
        }
        settings = load_settings(**flags).model_copy(update={"database_url": None, "revocation_log": None})
        if kafka:
            from otofleet.bus.kafka_cluster import delete_topics, ensure_topics

            await ensure_topics(settings)
            stack.push_async_callback(delete_topics, settings)
        env = {
            k: v
            for k, v in os.environ.items()
            if not k.upper().startswith("OTOFLEET_") or k.startswith(_INHERITED)
        }
        log = folder / "server.log"
        process = await stack.enter_async_context(
            child(
                ["up"],
                env | environment(flags),
                stdout=(file := stack.enter_context(log.open("wb"))),
                stderr=file,
            )
        )
        from otofleet_console.accounts import create_account  # imported while the server starts

        if not await _becomes_ready(process, metrics_ports):
            last_words = log.read_text(errors="replace").strip().splitlines()[-3:]
            raise OtofleetError(f"the server did not start: {' | '.join(last_words)}")
        password = secrets.token_urlsafe(12)
        token = create_account(settings, "demo", "admin", password=password)
        metrics_urls = tuple(f"http://127.0.0.1:{port}/metrics" for port in metrics_ports)
        yield ScratchServer(Target(f"http://127.0.0.1:{console_port}", token, metrics_urls), "demo", password)


async def _becomes_ready(process: Any, ports: list[int]) -> bool:
    deadline_s, waiting = time.monotonic() + _START_TIMEOUT_S, list(ports)
    async with aiohttp.ClientSession() as session:
        while waiting and process.returncode is None and time.monotonic() < deadline_s:
            with suppress(aiohttp.ClientError):
                async with session.get(f"http://127.0.0.1:{waiting[-1]}/readyz", raise_for_status=True):
                    waiting.pop()
                    continue
            await asyncio.sleep(0.1)
    return not waiting
