"""A server that does as a test tells it, for the failures that the real one does not make."""

import asyncio
import hashlib
import time

from aiohttp import WSMsgType, web
from aiohttp.test_utils import TestServer

from otofleet.hearing_aid.calibration import EarCalibration
from otofleet.messages.device import DEVICE_PATH, Desired, Hello, Pairing, Reported
from otofleet.model_store import shipped_model
from otofleet_agent.folder import Calibration, Card, Identity

EAR = EarCalibration(microphone_full_scale_db_spl=100, receiver_full_scale_db_spl=120)
CALIBRATION = Calibration(card=Card(), left=EAR, right=EAR)


def denoiser_named(name):
    """The shipped model under another hash. Field 6 of an ONNX file is its documentation."""
    return shipped_model("denoiser.onnx") + bytes([6 << 3 | 2, len(name)]) + name.encode()


class ScriptedServer:
    def __init__(self, *, admits=True):
        self.admits, self.desired = admits, Desired(epoch=1, version=1)
        self.sockets, self.hello_times_s, self.heard, self.models, self.clips = [], [], [], {}, []
        app = web.Application()
        app.router.add_get(DEVICE_PATH, self._converse)
        app.router.add_get("/api/device/models/{sha256}", self._model)
        app.router.add_post("/api/device/clips", self._clip)
        self._server = TestServer(app)

    async def __aenter__(self):
        await self._server.start_server()
        url = str(self._server.make_url(""))
        self.pairing = Pairing(device_id=7, token="secret", gateway_url=url.replace("http", "ws"))
        self.identity = Identity(console_url=url, pairing=self.pairing)
        return self

    async def __aexit__(self, *_):
        self.admits = False
        await self.hang_up()
        await self._server.close()

    async def hang_up(self, code=1001):
        await asyncio.gather(*(socket.close(code=code) for socket in list(self.sockets)))

    async def want(self, **changes):
        self.desired = self.desired.model_copy(update={"version": self.desired.version + 1} | changes)
        for socket in self.sockets:
            await socket.send_str(self.desired.model_dump_json())

    async def want_model(self, content, *, serving=None):
        sha256 = hashlib.sha256(content).hexdigest()
        self.models[sha256] = serving or content
        await self.want(model=sha256)
        return sha256

    @property
    def reports(self):
        return [message for message in self.heard if isinstance(message, Reported)]

    @property
    def frames(self):
        return [message for message in self.heard if isinstance(message, bytes)]

    async def _converse(self, request):
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        self.sockets.append(socket)
        try:
            self.heard.append(Hello.model_validate_json(await socket.receive_str()).reported)
            self.hello_times_s.append(time.monotonic())
            if self.admits:
                await socket.send_str(self.desired.model_dump_json())
            async for message in socket:
                binary = message.type is WSMsgType.BINARY
                self.heard.append(message.data if binary else Reported.model_validate_json(message.data))
        finally:
            self.sockets.remove(socket)
        return socket

    async def _model(self, request):
        assert request.headers["Authorization"] == "Bearer secret"
        content = self.models.get(request.match_info["sha256"])
        return web.Response(body=content, status=200 if content else 503)

    async def _clip(self, request):
        self.clips.append((dict(request.query), await request.read()))
        return web.Response(status=204)
