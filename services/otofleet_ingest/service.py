"""The WebSocket server that devices connect to."""

import asyncio
import logging
from contextlib import suppress
from socket import SO_SNDBUF, SOL_SOCKET

from aiohttp import WSCloseCode, WSMsgType, web
from pydantic import ValidationError

from otofleet.errors import InputError
from otofleet.messages.device import DEVICE_PATH, MAX_DEVICE_MESSAGE_BYTES, CloseCode, Hello, Reported
from otofleet.service import Context
from otofleet.tls import server_tls
from otofleet.values import first_problem
from otofleet_ingest.audio import AudioPath
from otofleet_ingest.connection import Connection, Refusal
from otofleet_ingest.roster import REFUSALS, Roster

_HELLO_TIMEOUT_S = 10
_CLOSE_TIMEOUT_S = 2
_TEXT_COST_MESSAGES = 5
# Left alone, the system would hold megabytes of stale audio for a device that stalls, ahead of its next fitting.
_SEND_BUFFER_BYTES = 32 * 1024

_log = logging.getLogger("otofleet.ingest")


def _bad_message(error: InputError | ValidationError) -> Refusal:
    reason = first_problem(error) if isinstance(error, ValidationError) else str(error)
    return Refusal(CloseCode.BAD_MESSAGE, reason)


async def _read_hello(socket: web.WebSocketResponse) -> Hello:
    try:
        return Hello.model_validate_json(await socket.receive_str(timeout=_HELLO_TIMEOUT_S))
    except ValidationError as error:
        raise _bad_message(error) from error
    except (TimeoutError, TypeError) as error:
        reason = f"the first message must be a Hello, as text, within {_HELLO_TIMEOUT_S} s"
        raise Refusal(CloseCode.BAD_MESSAGE, reason) from error


class _Gateway:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._tls = server_tls(context.settings)
        self._roster = Roster(context)
        self._audio = AudioPath(context, self._roster.connections)

    async def serve(self) -> None:
        settings = self._context.settings
        app = web.Application()
        app.add_routes([web.get(DEVICE_PATH, self._converse)])
        app.on_shutdown.append(self._say_goodbye)
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=1, keepalive_timeout=_HELLO_TIMEOUT_S)
        await runner.setup()
        try:
            await web.TCPSite(
                runner, settings.host, settings.gateway_port, ssl_context=self._tls, backlog=4096
            ).start()
            _log.info("devices connect to %s port %d", *runner.addresses[0][:2])
            self._context.ready.set()
            await asyncio.Future()
        finally:
            await runner.cleanup()

    async def _say_goodbye(self, _: web.Application) -> None:
        connections = list(self._roster.connections.values())
        goodbyes = [c.socket.close(code=WSCloseCode.GOING_AWAY, drain=False) for c in connections]
        with suppress(TimeoutError):
            await asyncio.wait_for(asyncio.gather(*goodbyes), _CLOSE_TIMEOUT_S)

    async def _converse(self, request: web.Request) -> web.WebSocketResponse:
        socket = web.WebSocketResponse(
            compress=False, max_msg_size=MAX_DEVICE_MESSAGE_BYTES, timeout=_CLOSE_TIMEOUT_S, autoping=False
        )
        await socket.prepare(request)
        transport, connection = request.transport, None
        try:
            hello = await _read_hello(socket)
            if len(self._roster.connections) >= self._context.settings.max_connections or transport is None:
                raise Refusal(CloseCode.TRY_LATER, "this gateway is full")
            transport.get_extra_info("socket").setsockopt(SOL_SOCKET, SO_SNDBUF, _SEND_BUFFER_BYTES)
            connection = Connection(socket, transport, hello)
            self._roster.join(connection)
            await self._listen(connection)
        except Refusal as refusal:
            REFUSALS.labels(refusal.code.name.lower()).inc()
            await refusal.tell(socket)
        return socket

    async def _listen(self, connection: Connection) -> None:
        try:
            async for message in connection.socket:
                if message.type is WSMsgType.BINARY:
                    connection.spend(1)
                    if not connection.may_stream:
                        code = CloseCode.NO_CONSENT if connection.admitted else CloseCode.UNAUTHORISED
                        raise Refusal(code, "audio needs admission and the wearer's consent to streaming")
                    await self._audio.accept(connection, message.data)
                    continue
                connection.spend(_TEXT_COST_MESSAGES)
                if message.type is WSMsgType.TEXT and connection.session_id in self._roster.connections:
                    self._roster.update(connection, Reported.model_validate_json(message.data))
                elif message.type is WSMsgType.PING:
                    await connection.socket.pong(message.data)
        except (InputError, ValidationError) as error:
            raise _bad_message(error) from error
        except ConnectionError:
            return
        finally:
            self._roster.leave(connection)


def build(context: Context) -> None:
    context.loops.append(_Gateway(context).serve)
