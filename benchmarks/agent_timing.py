"""The callback's worst time, the dropouts and the CPU of a whole agent, calm and under stress.

    python benchmarks/agent_timing.py [--seconds 30] [--block-samples 1024]

The card is a private PulseAudio server. Behind one, the agent takes no real-time priority.
"""

import argparse
import asyncio
import multiprocessing
import os
import sys
import tempfile
import time
from contextlib import closing, suppress
from itertools import count
from pathlib import Path

import numpy as np
import soxr

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from agent.sound_server import SoundServer
from agent.stand_ins import CALIBRATION, ScriptedServer, denoiser_named
from otofleet.hearing_aid.ear_settings import flat_fitting
from otofleet.messages.device import Consent
from otofleet.sample_audio import sample_scene
from otofleet_agent.agent import Agent
from otofleet_agent.folder import Card, Folder
from otofleet_agent.state import Saved
from support import eventually


def cpu_s():
    """Of this process, which also holds the stand-in server, and of each child that is running."""
    seconds = {"agent": time.process_time()}
    for child in multiprocessing.active_children():
        with suppress(OSError):
            ticks = Path(f"/proc/{child.pid}/stat").read_text().split()[13:15]
            seconds[child.name] = sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")
    return seconds


async def measure(folder, card, seconds):
    async def calm(number):
        await asyncio.sleep(seconds)

    async def reconnection_and_fitting(number):
        await server.hang_up()
        await server.want(fitting_id=number, fitting=flat_fitting(10 + number % 20))
        await eventually(lambda: agent.status().connected and agent.state.reported().fitting_id == number)
        await asyncio.sleep(1)

    async def model_swap(number):
        old = next(child for child in multiprocessing.active_children() if child.name == "steering")
        sha256 = await server.want_model(denoiser_named(str(number)))
        await eventually(lambda: agent.state.reported().model == sha256 and not old.is_alive())

    async with ScriptedServer() as server:
        folder.write_identity(server.identity)
        folder.write_saved(Saved(consent=Consent.STREAMING))
        agent = Agent(folder, CALIBRATION.model_copy(update={"card": card}))
        running, vitals = asyncio.create_task(agent.run()), agent.shared.vitals
        await eventually(lambda: agent.state.scene and agent.status().connected)
        print(f"Blocks of {vitals.block_samples}")
        for event in (calm, reconnection_and_fitting, model_swap):
            vitals.worst_callback_s = 0
            before = vitals.callbacks, vitals.total_callback_s, vitals.dropouts
            started_s, started_cpu_s = time.monotonic(), cpu_s()
            for number in count(1):
                await event(number)
                if (took_s := time.monotonic() - started_s) >= seconds:
                    break
            callbacks, total_s, dropouts = np.subtract(
                (vitals.callbacks, vitals.total_callback_s, vitals.dropouts), before
            )
            print(
                f"{event.__name__} x {number}: mean {1000 * total_s / callbacks:.3f} ms, "
                f"worst {1000 * vitals.worst_callback_s:.3f} ms, {dropouts:.0f} dropouts"
            )
            if event is calm:
                print(
                    {name: f"{(used - started_cpu_s[name]) / took_s:.1%}" for name, used in cpu_s().items()}
                )
        running.cancel()
        await asyncio.wait([running])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seconds", type=int, default=30)
    parser.add_argument("--block-samples", type=int, default=1024)
    options = parser.parse_args()
    cafe = np.resize(soxr.resample(sample_scene("cafe").noisy, 1, 3), 48_000 * (4 * options.seconds + 60))
    with closing(SoundServer()) as sound, sound.room_sound(cafe), tempfile.TemporaryDirectory() as state:
        os.environ |= sound.environment
        card = Card(input="aid", output="aid", block_samples=options.block_samples)
        asyncio.run(measure(Folder(Path(state)), card, options.seconds))


if __name__ == "__main__":
    main()
