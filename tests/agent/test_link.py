import asyncio

import aiohttp
import numpy as np
import pytest

from agent.stand_ins import ScriptedServer
from otofleet.errors import InputError
from otofleet.messages.device import CloseCode, Consent, Reported
from otofleet_agent.console import require_private
from otofleet_agent.link import Link, Timing
from otofleet_agent.state import DeviceState, Saved
from support import eventually

QUICK = Timing(first_retry_s=0.02, last_retry_s=0.05)


@pytest.fixture
async def server():
    async with ScriptedServer() as server:
        yield server


@pytest.fixture
async def session():
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        yield session


@pytest.fixture
def connect(server, session, background):
    def connect(timing=QUICK, consent=Consent.NOTHING):
        async def follow(desired):
            state.apply(desired)

        state = DeviceState(Saved(consent=consent), check=lambda _: None, on_change=lambda _: link.report())
        link = Link(session, server.pairing, reported=state.reported, on_desired=follow, timing=timing)
        background(link.run())
        return link, state

    return connect


async def test_audio_goes_only_between_the_report_of_consent_and_its_withdrawal(server, connect):
    link, state = connect()
    await link.admitted.wait()
    assert not await link.send_audio(b"before")
    state.adjust(consent=Consent.STREAMING)
    await eventually(lambda: link.streaming)
    assert await link.send_audio(b"during")
    state.adjust(consent=Consent.CLIPS)
    assert not await link.send_audio(b"after")
    await eventually(lambda: server.reports[-1].consent == Consent.CLIPS)
    assert server.frames == [b"during"]
    assert server.heard[server.heard.index(b"during") - 1].consent == Consent.STREAMING


async def test_a_mute_server_is_left_tried_again_and_logged_once(server, connect, caplog):
    server.admits = False
    link, _ = connect(QUICK.model_copy(update={"admission_s": 0.1}))
    await eventually(lambda: len(server.hello_times_s) >= 4)
    assert [record.message for record in caplog.records if record.name.startswith("otofleet")] == [
        "no connection to the gateway: it did not answer in time"
    ]
    server.admits = True
    await eventually(link.admitted.is_set)


async def test_a_fleet_spreads_out_its_return(server, connect):
    links = [connect(Timing())[0] for _ in range(200)]
    await eventually(lambda: all(link.admissions == 1 for link in links))
    await server.hang_up()
    await eventually(lambda: all(link.admissions == 2 for link in links))
    assert np.ptp(np.percentile(server.hello_times_s[200:], [10, 90])) > 0.4


async def test_a_dropped_link_returns_with_its_state(server, connect):
    link, _ = connect()
    await server.want()
    await link.admitted.wait()
    link.drop()
    await eventually(lambda: link.admissions == 2)
    assert server.reports[-1].version == 2


async def test_a_displaced_device_does_not_fight_its_clone(server, connect):
    link, _ = connect()
    await link.admitted.wait()
    await server.hang_up(CloseCode.REPLACED)
    await asyncio.sleep(0.3)
    assert len(server.hello_times_s) == 1
    assert "4409" in await eventually(lambda: link.problem)


async def test_an_unreadable_message_changes_nothing_and_is_survived(server, connect):
    link, state = connect()
    await link.admitted.wait()
    await server.sockets[0].send_str('{"epoch": 1, "version": 9, "ceiling_db_spl": 140}')
    await eventually(lambda: link.admissions == 2)
    assert state.saved.version == 1


async def test_a_burst_of_changes_makes_few_reports(server, connect):
    link, state = connect()
    await link.admitted.wait()
    for volume_db in range(-30, 1):
        state.adjust(volume_db=volume_db)
        await asyncio.sleep(0)
    state.adjust(muted=True)
    await eventually(lambda: isinstance(server.heard[-1], Reported) and server.heard[-1].muted)
    assert len(server.reports) < 10


@pytest.mark.parametrize(
    "url", ["http://clinic.example", "clinic.example", "https://", "https://a:b", "ftp://a"]
)
def test_a_token_never_travels_in_the_clear(url):
    with pytest.raises(InputError):
        require_private(url, plain="http", secure="https")
