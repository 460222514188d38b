"""`otofleet agent ...`. These commands must start with only the packages of `deploy/pi/requirements.txt`."""

import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from otofleet.errors import InputError
from otofleet.values import checked
from otofleet_cli.output import JsonFlag, print_json, stdout

if TYPE_CHECKING:
    from otofleet_agent.control import Status
    from otofleet_agent.folder import Calibration, Folder

app = typer.Typer(help="Run, pair, check, calibrate or control this device.", no_args_is_help=True)

_DEFAULT_DIR = Path("~/.local/state/otofleet-agent")
_Dir = Annotated[
    Path, typer.Option("--state-dir", envvar="OTOFLEET_AGENT_DIR", help="Pairing, calibration and fitting.")
]
_Input = Annotated[str | None, typer.Option("--input", help="Part of the microphone card's name.")]
_Output = Annotated[str | None, typer.Option("--output", help="Part of the receiver card's name.")]
_Block = Annotated[
    int | None, typer.Option(help="Samples per callback. Else 64, doubled while sound drops out.")
]


def _folder(path: Path) -> "Folder":
    from otofleet_agent.folder import Folder

    return Folder(path.expanduser())


def _hardware(
    folder: "Folder", microphone: str | None, receiver: str | None, block: int | None
) -> "Calibration":
    """The stored card with these changes. Its calibration stays only if it is still the same card."""
    from otofleet_agent.cards import whole_name
    from otofleet_agent.folder import Calibration, Card

    stored = folder.read_calibration() or Calibration(card=Card())
    card = checked(
        Card,
        input=whole_name(microphone, stored.card.input, "input"),
        output=whole_name(receiver, stored.card.output, "output"),
        block_samples=stored.card.block_samples if block is None else block,
    )
    if (card.input, card.output) != (stored.card.input, stored.card.output):
        return Calibration(card=card)
    return stored if card == stored.card else Calibration(card=card, left=stored.left, right=stored.right)


@app.command()
def run(
    wav: Annotated[Path | None, typer.Option(help="Hear this recording in place of a microphone.")] = None,
    out: Annotated[Path | None, typer.Option(help="With --wav: write what both ears would hear.")] = None,
    loop: Annotated[bool, typer.Option("--loop", help="With --wav: repeat it.")] = False,
    full_scale_db_spl: Annotated[float | None, typer.Option(help="With --wav: its calibration.")] = None,
    seconds: Annotated[float | None, typer.Option(min=0, help="Stop after this much sound.")] = None,
    microphone: _Input = None,
    receiver: _Output = None,
    block_samples: _Block = None,
    state_dir: _Dir = _DEFAULT_DIR,
    as_json: JsonFlag = False,
) -> None:
    """Be a hearing aid until stopped. It works with no network."""
    import asyncio

    from otofleet.logs import log_to_stderr
    from otofleet_agent.launch import from_recording, run_agent

    if wav is None and (out or loop or full_scale_db_spl is not None):
        raise InputError("--out, --loop and --full-scale-db-spl need --wav. A card needs `agent calibrate`")
    folder = _folder(state_dir)
    log_to_stderr()
    with folder.locked():
        calibration, recording = (
            from_recording(wav, out, loop=loop, full_scale_db_spl=full_scale_db_spl)
            if wav
            else (_hardware(folder, microphone, receiver, block_samples), None)
        )
        _show(asyncio.run(run_agent(folder, calibration, recording, seconds)), as_json)


@app.command()
def pair(
    url: Annotated[str, typer.Argument(help="The console's address.")],
    code: Annotated[list[str], typer.Argument(help="The one-time code from the console.")],
    ca: Annotated[Path | None, typer.Option(help="The clinic's own certificate authority, as PEM.")] = None,
    state_dir: _Dir = _DEFAULT_DIR,
    as_json: JsonFlag = False,
) -> None:
    """Join a fleet. Any earlier fitting and consent are dropped, and the calibration is kept."""
    import asyncio

    from otofleet_agent import console

    _give(state_dir)  # the code works once, so first make sure that the answer can be kept
    authority = ca.read_text(errors="replace") if ca else None
    _show(_give(state_dir, identity=asyncio.run(console.pair(url, "".join(code), authority))), as_json)


@app.command()
def check(
    microphone: _Input = None,
    receiver: _Output = None,
    block_samples: _Block = None,
    seconds: Annotated[float, typer.Option(min=0.5, max=600, help="How long to listen for dropouts.")] = 5,
    state_dir: _Dir = _DEFAULT_DIR,
    as_json: JsonFlag = False,
) -> None:
    """Test the card, levels, dropouts, round trip and server. Take the aid off: it plays a soft noise."""
    from contextlib import suppress
    from dataclasses import asdict

    from otofleet_agent.cards import CardError, list_devices
    from otofleet_agent.check import run_checks

    folder, devices, results = _folder(state_dir), [], []
    say = partial(print, file=sys.stderr if as_json else sys.stdout, flush=True)
    with folder.locked():
        with suppress(CardError):  # the first check reports it
            devices = list_devices()
        for device in devices:
            say(f"Found {device.name}: {device.inputs} in, {device.outputs} out, {device.native_rate_hz} Hz")
        for result in run_checks(folder, _hardware(folder, microphone, receiver, block_samples), seconds):
            results.append(result)
            say(f"{'ok    ' if result.passed else 'FAILED'} {result.name.replace('_', ' ')}: {result.found}")
            if result.remedy:
                say(f"       {result.remedy}")
    passed = all(result.passed for result in results)
    if as_json:
        checks = [result.model_dump() for result in results]
        print_json({"passed": passed, "cards": [asdict(device) for device in devices], "checks": checks})
    raise typer.Exit(0 if passed else 1)


@app.command()
def calibrate(
    ear: Annotated[Literal["both", "left", "right"], typer.Option()] = "both",
    microphone_full_scale_db_spl: Annotated[float | None, typer.Option(help="If already known.")] = None,
    receiver_full_scale_db_spl: Annotated[
        float | None, typer.Option(help="If already known: at the receiver's loudest frequency.")
    ] = None,
    microphone: _Input = None,
    receiver: _Output = None,
    block_samples: _Block = None,
    state_dir: _Dir = _DEFAULT_DIR,
    as_json: JsonFlag = False,
) -> None:
    """Choose the card, and tie its levels to a sound level meter's. Until then the aid adds no gain."""
    from otofleet.audiology.audiogram import SIDES
    from otofleet.hearing_aid.calibration import EarCalibration
    from otofleet_agent.calibrate import calibrated, measure_ear
    from otofleet_agent.folder import Card

    known = None
    if microphone_full_scale_db_spl is not None or receiver_full_scale_db_spl is not None:
        known = checked(
            EarCalibration,
            microphone_full_scale_db_spl=microphone_full_scale_db_spl,
            receiver_full_scale_db_spl=receiver_full_scale_db_spl,
        )

    def measure(card: Card, side: Literal["left", "right"]) -> EarCalibration:
        return known or measure_ear(
            card,
            side,
            wait_for=lambda step: typer.prompt(f"{step}, then press Enter", "", show_default=False, err=True),
            ask_level=lambda sound: typer.prompt(
                f"{sound}: the meter's unweighted dB SPL", type=float, err=True
            ),
        )

    folder = _folder(state_dir)
    with folder.locked():
        sides = [side for side in SIDES if ear in (side, "both")]
        result = calibrated(_hardware(folder, microphone, receiver, block_samples), sides, measure)
        folder.write_calibration(result)
    if as_json:
        print_json(result.model_dump())
    else:
        stdout.print(
            f"Calibrated {result.card.input} to {result.card.output}. Keep its mixer: sudo alsactl store"
        )


def _give(state_dir: Path, **fields: object) -> "Status":
    from otofleet_agent.control import Command, give

    return give(_folder(state_dir), checked(Command, **fields))


def _show(status: "Status", as_json: bool) -> None:
    from otofleet_cli.agent_status import describe

    if as_json:
        print_json(status.model_dump(mode="json"))
    else:
        stdout.print("\n".join(describe(status)), soft_wrap=True)


@app.command()
def status(state_dir: _Dir = _DEFAULT_DIR, as_json: JsonFlag = False) -> None:
    """Show what the aid is doing, and whether audio is leaving it. Exits 1 on a fault."""
    found = _give(state_dir)
    _show(found, as_json)
    raise typer.Exit(1 if found.device.fault else 0)


@app.command(context_settings={"ignore_unknown_options": True})  # so that -6 is a number
def volume(db: float, state_dir: _Dir = _DEFAULT_DIR, as_json: JsonFlag = False) -> None:
    """Set the volume, from -30 to 6 dB against the fitting."""
    _show(_give(state_dir, volume_db=db), as_json)


@app.command()
def mute(state_dir: _Dir = _DEFAULT_DIR, as_json: JsonFlag = False) -> None:
    """Silence both ears. This does not stop what is shared: see `consent`."""
    _show(_give(state_dir, muted=True), as_json)


@app.command()
def unmute(state_dir: _Dir = _DEFAULT_DIR, as_json: JsonFlag = False) -> None:
    """Bring the sound back over one second."""
    _show(_give(state_dir, muted=False), as_json)


@app.command()
def program(
    name: Literal["auto", "quiet", "speech_in_noise", "noise"],
    state_dir: _Dir = _DEFAULT_DIR,
    as_json: JsonFlag = False,
) -> None:
    """Hold one program, or let the scene choose."""
    _show(_give(state_dir, program=name), as_json)


@app.command()
def source(
    name: Literal["local", "returned"], state_dir: _Dir = _DEFAULT_DIR, as_json: JsonFlag = False
) -> None:
    """Hear the server's denoised stream, 250 ms late, for a lecture or television. Or go back to local."""
    _show(_give(state_dir, play_returned=name == "returned"), as_json)


@app.command()
def undo(state_dir: _Dir = _DEFAULT_DIR, as_json: JsonFlag = False) -> None:
    """Go back from the last new fitting or model."""
    _show(_give(state_dir, action="undo"), as_json)


@app.command()
def redo(state_dir: _Dir = _DEFAULT_DIR, as_json: JsonFlag = False) -> None:
    """Take back an undo."""
    _show(_give(state_dir, action="redo"), as_json)


@app.command()
def consent(
    level: Annotated[
        Literal["nothing", "statistics", "clips", "streaming", "training"] | None, typer.Argument()
    ] = None,
    confirm: Annotated[
        bool, typer.Option("--confirm", help="Grant what was asked for on the phone.")
    ] = False,
    state_dir: _Dir = _DEFAULT_DIR,
    as_json: JsonFlag = False,
) -> None:
    """Choose what may leave the device. Each level includes those before it."""
    from otofleet.messages.device import Consent

    action = "confirm_consent" if confirm and not level else None
    _show(_give(state_dir, consent=Consent[level.upper()] if level else None, action=action), as_json)
