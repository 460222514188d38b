import asyncio

import pytest

from agent.sound_server import SoundServer
from otofleet_agent.folder import Folder
from support import program


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path / ("a folder with a name too long for the address of a socket " * 2))


@pytest.fixture
async def background():
    """Runs coroutines until the test ends, and fails it if one of them did."""
    tasks = []

    def start(coroutine):
        tasks.append(asyncio.create_task(coroutine))
        return tasks[-1]

    yield start
    for task in tasks:
        task.cancel()
    outcomes = await asyncio.gather(*tasks, return_exceptions=True)
    assert not [outcome for outcome in outcomes if isinstance(outcome, Exception)]


@pytest.fixture
def sound_server():
    program("pulseaudio")
    server = SoundServer()
    yield server
    server.close()
