"""Serving the web application inside another program's event loop."""

import asyncio
import socket
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn
from starlette.types import ASGIApp

from otofleet.errors import OtofleetError
from otofleet.settings import Settings
from otofleet.tls import server_tls

# A declared proxy is on this machine or a private network. Only such a peer is believed about the client.
_PROXY_NETWORKS = ["127.0.0.0/8", "::1", "10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "fc00::/7"]


class WebServer(uvicorn.Server):
    """Listens from the moment it is made, so that a taken port fails the start and port 0 has its number."""

    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        tls = server_tls(settings)
        config = uvicorn.Config(
            app,
            proxy_headers=settings.behind_proxy,
            forwarded_allow_ips=_PROXY_NETWORKS,
            ws="none",
            lifespan="off",
            log_config=None,
            log_level="warning",
            access_log=False,  # a search's address holds a name
            server_header=False,
            timeout_graceful_shutdown=3,
        )
        config.load()
        config.ssl = tls
        super().__init__(config)
        self._socket = _listen(settings)
        host = f"[{settings.host}]" if ":" in settings.host else settings.host
        self.url = f"{'https' if tls else 'http'}://{host}:{self._socket.getsockname()[1]}"

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Signals belong to whoever runs the services."""
        yield

    async def serve_until_cancelled(self) -> None:
        serving = asyncio.create_task(self.serve([self._socket]))
        try:
            await asyncio.shield(serving)
        finally:
            self.should_exit = True
            await serving
            self._socket.close()


def _listen(settings: Settings) -> socket.socket:
    try:
        family, *_, address = socket.getaddrinfo(
            settings.host, settings.console_port, type=socket.SOCK_STREAM
        )[0]
        listener = socket.create_server(address, family=family, backlog=2048)
    except OSError as error:
        place = f"{settings.host}:{settings.console_port}"
        raise OtofleetError(f"the console cannot listen on {place}: {error.strerror}") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
