"""The services by name, and running them in this process or in one each."""

import asyncio
import importlib
import logging
import os
import signal
import sys
import time
from collections.abc import AsyncIterator, Coroutine, Mapping
from contextlib import asynccontextmanager, suppress
from typing import Any, TypeVar

import uvloop

from otofleet.errors import OtofleetError
from otofleet.settings import Settings

SERVICES = ("ingest", "encoder", "denoiser", "classifier", "recommender", "trainer", "console")
T = TypeVar("T")

_PARENT = "OTOFLEET_PARENT_PID"
_STOP_TIMEOUT_S = 20
_STARTED_AFTER_S = 60
_log = logging.getLogger("otofleet.up")


def run_until_signalled(work: Coroutine[Any, Any, T]) -> T | None:
    """Ctrl-C or SIGTERM cancels `work`, which gets to clean up. The result is then None.

    So does the death of the parent, in a process that `child` started: a killed demo leaves no server behind.
    """

    async def run() -> T | None:
        task = asyncio.create_task(work)
        for signal_number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(
                signal_number, lambda: task.cancelling() or task.cancel()
            )
        parent = os.environ.get(_PARENT)
        while not task.done():
            await asyncio.wait([task], timeout=1)
            if parent not in (None, str(os.getppid())) and not task.cancelling():
                task.cancel()
        return None if task.cancelled() else task.result()

    return uvloop.run(run())


async def serve_here(names: tuple[str, ...], settings: Settings) -> None:
    from otofleet.processes import tune_process
    from otofleet.runner import running

    builds = {name: importlib.import_module(f"otofleet_{name}.service").build for name in names}
    async with running(builds, settings):
        tune_process()
        _log.info("ready: %s", ", ".join(names))
        await asyncio.Future()


def environment(values: Mapping[str, object]) -> dict[str, str]:
    """Settings by field name, as the variables that a child process reads them from."""
    return {f"OTOFLEET_{name.upper()}": str(value) for name, value in values.items() if value is not None}


@asynccontextmanager
async def child(arguments: list[str], env: Mapping[str, str], **options: Any) -> AsyncIterator[Any]:
    """An `otofleet` command that is asked to stop when the block ends, and killed if it does not."""
    env = {**env, _PARENT: str(os.getpid())}
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-m", "otofleet_cli", *arguments, env=env, start_new_session=True, **options
    )
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            process.terminate()
        try:
            await asyncio.wait_for(process.wait(), _STOP_TIMEOUT_S)
        except TimeoutError:
            os.killpg(process.pid, signal.SIGKILL)
            await process.wait()


async def supervise(flags: Mapping[str, object], settings: Settings) -> None:
    """Run each service in its own process, with metrics ports counting up from `settings.metrics_port`.

    One that ends is started again, unless it ends soon after the first start, which means a wrong setting.
    """
    from otofleet.bus.kafka_cluster import ensure_topics

    await ensure_topics(settings)
    first_started_s = time.monotonic()

    async def keep_running(index: int, name: str) -> None:
        own = {**flags, "metrics_port": settings.metrics_port and settings.metrics_port + index}
        while True:
            async with child(["serve", name], os.environ | environment(own)) as process:
                status = await process.wait()
            if status > 0 and time.monotonic() - first_started_s < _STARTED_AFTER_S:
                raise OtofleetError(f"{name} could not start; its message is above")
            _log.warning("%s ended with status %d and is starting again", name, status)
            await asyncio.sleep(1)

    try:
        async with asyncio.TaskGroup() as group:
            for index, name in enumerate(SERVICES):
                group.create_task(keep_running(index, name))
    except* OtofleetError as failures:
        raise failures.exceptions[0] from None
