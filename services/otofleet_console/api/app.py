"""The web application: the API's routes, the pages, and the rules that hold for every answer."""

from importlib.metadata import version
from pathlib import Path

from fastapi import APIRouter, Depends, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from otofleet.errors import InputError
from otofleet_console.api import (
    audiograms,
    device,
    devices,
    fittings,
    me,
    models,
    rollouts,
    simulations,
    users,
    wearers,
)
from otofleet_console.api.access import Anyone, Console
from otofleet_console.errors import RequestError, UnavailableError

MAX_BODY_BYTES = 256 * 1024

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; media-src 'self' blob:; base-uri 'none'; form-action 'self'; "
        "frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
}


def _with_headers(app: ASGIApp) -> ASGIApp:
    async def answer(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                caching = "no-store" if scope["path"].startswith("/api/") else "no-cache"
                MutableHeaders(scope=message).update(_HEADERS | {"Cache-Control": caching})
            await send(message)

        await app(scope, receive, send_with_headers)

    return answer


async def _report(_request: Request, error: Exception) -> JSONResponse:
    """Every failure is one line under `detail`. It never repeats a value, which may be health data."""
    status, detail = error.status if isinstance(error, RequestError) else 422, str(error)
    if isinstance(error, RequestValidationError):
        problem = error.errors()[0]
        detail = f"{'.'.join(map(str, problem['loc'][1:] or problem['loc']))}: {problem['msg']}"
    headers = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "300"}, 503: {"Retry-After": "2"}}
    return JSONResponse({"detail": detail.encode(errors="replace").decode()}, status, headers.get(status))


async def _check_open(console: Anyone) -> None:
    if not console.open:
        raise UnavailableError("the console is waiting for its database; try again shortly")


def create_app(console: Console) -> FastAPI:
    app = FastAPI(
        title="Otofleet",
        version=version("otofleet"),
        description="Send `Authorization: Bearer TOKEN`. A failure is one line under `detail`.",
        openapi_url="/api/openapi.json",
        docs_url=None,
        redoc_url=None,
        exception_handlers=dict.fromkeys((InputError, RequestError, RequestValidationError), _report),
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.console = console
    api = APIRouter(prefix="/api", dependencies=[Depends(_check_open)], max_body_size=MAX_BODY_BYTES)
    for module in (wearers, audiograms, fittings, devices, models, rollouts, users, simulations, me, device):
        api.include_router(module.router)
    app.include_router(api)
    app.mount("/", StaticFiles(directory=Path(__file__).parent.parent / "web", html=True))
    app.add_middleware(_with_headers)
    return app
