"""`/metrics`, `/healthz` and `/readyz` for the services of one process."""

import logging
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from functools import partial

from aiohttp import web
from prometheus_client import Gauge
from prometheus_client.aiohttp import make_aiohttp_handler

from otofleet.service import Context
from otofleet.settings import Settings

_log = logging.getLogger(__name__)
_HEALTHY = Gauge("otofleet_healthy", "1 while /healthz finds nothing wrong with the service", ["service"])


def _verdict(problems: Mapping[str, str | None]) -> web.Response:
    body = {name: problem or "ok" for name, problem in problems.items()}
    return web.json_response(body, status=503 if any(problems.values()) else 200)


def _is_healthy(context: Context) -> bool:
    return context.problem() is None


@asynccontextmanager
async def monitoring_server(contexts: Mapping[str, Context], settings: Settings) -> AsyncIterator[None]:
    async def health(_: web.Request) -> web.Response:
        return _verdict({name: context.problem() for name, context in contexts.items()})

    async def readiness(_: web.Request) -> web.Response:
        return _verdict(
            {
                name: context.problem() if context.started and context.ready.is_set() else "starting"
                for name, context in contexts.items()
            }
        )

    for name, context in contexts.items():
        _HEALTHY.labels(name).set_function(partial(_is_healthy, context))
    app = web.Application()
    app.add_routes(
        [
            web.get("/metrics", make_aiohttp_handler()),
            web.get("/healthz", health),
            web.get("/readyz", readiness),
        ]
    )
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        await web.TCPSite(runner, settings.metrics_host, settings.metrics_port).start()
        _log.info("metrics on http://%s:%d/metrics", *runner.addresses[0][:2])
        yield
    finally:
        await runner.cleanup()
