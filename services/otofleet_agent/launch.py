"""Starting an agent from the command line, and stopping it in order."""

import asyncio
import signal
from contextlib import suppress
from pathlib import Path

from otofleet.audio_files import read_mono
from otofleet.dsp.melphase import SAMPLE_RATE_HZ
from otofleet.errors import InputError
from otofleet.hearing_aid.calibration import EarCalibration
from otofleet.values import checked
from otofleet_agent.agent import Agent
from otofleet_agent.control import Status
from otofleet_agent.folder import Calibration, Card, Folder
from otofleet_agent.sound import RECORDING_RATE_HZ, Recording


def from_recording(
    wav: Path, output: Path | None, *, loop: bool, full_scale_db_spl: float | None
) -> tuple[Calibration, Recording]:
    """Without `full_scale_db_spl`, a recording counts as an uncalibrated card."""
    ear = None
    if full_scale_db_spl is not None:
        ear = checked(
            EarCalibration,
            microphone_full_scale_db_spl=full_scale_db_spl,
            receiver_full_scale_db_spl=full_scale_db_spl,
        )
    samples = read_mono(wav, sample_rate_hz=RECORDING_RATE_HZ)
    if output:
        if output.exists() and output.samefile(wav):
            raise InputError(f"{output}: the output would replace the input")
        output.open("ab").close()  # fail here, rather than in the sound process
    return Calibration(card=Card(), left=ear, right=ear), Recording(samples, output, loop)


async def run_agent(
    folder: Folder, calibration: Calibration, recording: Recording | None, seconds: float | None
) -> Status:
    """Run until a signal, the recording's end or `seconds` of sound, and give the last status."""
    agent = Agent(folder, calibration, recording)
    running = asyncio.create_task(agent.run())
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, running.cancel)
    while seconds is not None and not running.done():
        await asyncio.wait([running], timeout=0.05)
        if agent.shared.count >= seconds * SAMPLE_RATE_HZ:
            running.cancel()
            break
    with suppress(asyncio.CancelledError):
        await running
    return agent.status()
