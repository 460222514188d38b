"""Commands given on the device itself. A running agent takes them on a socket that only its user can open."""

import asyncio
import socket
from collections.abc import Callable
from contextlib import chdir
from typing import Any, Literal

from pydantic import ValidationError

from otofleet.audiology.fitting import ProgramName
from otofleet.errors import InputError, OtofleetError
from otofleet.messages.device import Consent, Reported, VolumeDb
from otofleet.values import Value, first_problem
from otofleet_agent.folder import AlreadyRunning, Folder, Identity
from otofleet_agent.state import DeviceState

_SOCKET = "control.sock"
_PATIENCE_S = 20
_MAX_COMMAND_BYTES = 1_000_000


class Command(Value):
    """With nothing set, it only asks for the status."""

    volume_db: VolumeDb | None = None
    muted: bool | None = None
    program: ProgramName | Literal["auto"] | None = None
    play_returned: bool | None = None
    consent: Consent | None = None
    action: Literal["undo", "redo", "confirm_consent"] | None = None
    identity: Identity | None = None


class Sound(Value):
    sample_rate_hz: int
    block_samples: int
    seconds: float
    dropouts: int
    mean_callback_ms: float
    worst_callback_ms: float
    real_time_priority: bool
    clock_drift_ppm: float
    playing_returned: bool


class Status(Value):
    """Unlike a report to the server, `device` is whole whatever the consent. `sound` is None when stopped."""

    device: Reported
    device_id: int | None
    calibrated: bool
    denoiser_bypassed: bool
    connected: bool = False
    connection_problem: str | None = None
    audio_is_leaving: bool = False
    sound: Sound | None = None


class _Answer(Value):
    status: Status | None = None
    problem: str = ""


def carry_out(command: Command, state: DeviceState, folder: Folder) -> None:
    if command.identity:
        state.forget_server()
        folder.write_identity(command.identity)
    if command.action == "undo" and not state.undo():
        raise InputError("there is no change to undo")
    if command.action == "redo" and not state.redo():
        raise InputError("nothing has been undone")
    if command.action == "confirm_consent":
        if state.saved.asked_consent is None:
            raise InputError("no request to share more is waiting")
        state.adjust(consent=state.saved.asked_consent)
    if command.play_returned and state.saved.consent < Consent.STREAMING:
        raise InputError("the returned stream needs consent to streaming: otofleet agent consent streaming")
    state.adjust(**command.model_dump(exclude={"action", "identity"}, exclude_none=True))


async def serve(folder: Folder, obey: Callable[[Command], Status]) -> asyncio.Server:
    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            reply = _Answer(status=obey(Command.model_validate_json(await reader.readline())))
        except ValidationError as error:
            reply = _Answer(problem=first_problem(error))
        except (ValueError, OSError) as error:
            reply = _Answer(problem=str(error))
        writer.write(reply.model_dump_json().encode())
        writer.close()

    path, listener = folder.path / _SOCKET, socket.socket(socket.AF_UNIX)
    path.unlink(missing_ok=True)
    with chdir(folder.path):  # a socket's address may have only 107 bytes
        listener.bind(_SOCKET)
    path.chmod(0o600)
    return await asyncio.start_unix_server(answer, sock=listener, limit=_MAX_COMMAND_BYTES)


def give(folder: Folder, command: Command) -> Status:
    """To the running agent, or else straight to its files."""
    try:
        with folder.locked():
            state = DeviceState(folder.read_saved(), check=_no_fittings, on_change=folder.write_saved)
            carry_out(command, state, folder)
            identity, calibration = folder.read_identity(), folder.read_calibration()
            return Status(
                device=state.reported(),
                device_id=identity.pairing.device_id if identity else None,
                calibrated=bool(calibration and (calibration.left or calibration.right)),
                denoiser_bypassed=state.saved.bypass_denoiser,
            )
    except AlreadyRunning:
        return _ask(folder, command)


def _no_fittings(fitting: Any) -> str:
    return "only a running agent takes fittings"


def _ask(folder: Folder, command: Command) -> Status:
    try:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(_PATIENCE_S)
            with chdir(folder.path):
                connection.connect(_SOCKET)
            connection.sendall(command.model_dump_json().encode() + b"\n")
            answer = _Answer.model_validate_json(connection.makefile("rb").read())
    except (OSError, ValidationError) as error:
        raise OtofleetError("the agent is starting, stopping or being checked. Try again shortly") from error
    if answer.status is None:
        raise InputError(answer.problem)
    return answer.status
