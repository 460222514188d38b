"""The whole agent, with its sound and steering processes, hearing a recording."""

import asyncio
import io
import multiprocessing
import os
import signal
import socket
import time

import httpx
import pytest
import soundfile
import soxr

from agent.stand_ins import CALIBRATION, ScriptedServer, denoiser_named
from otofleet.errors import InputError
from otofleet.messages.device import Consent, Request
from otofleet.runner import running
from otofleet.sample_audio import sample_scene
from otofleet.settings import Settings
from otofleet_agent import console, control
from otofleet_agent.agent import Agent
from otofleet_agent.control import Command
from otofleet_agent.sound import Recording
from otofleet_classifier import service as classifier
from otofleet_console import service as console_service
from otofleet_console.accounts import create_account
from otofleet_denoiser import service as denoiser
from otofleet_encoder import service as encoder
from otofleet_ingest import service as ingest
from otofleet_recommender import service as recommender
from support import eventually


@pytest.fixture
def start(folder, background):
    def start(calibration=CALIBRATION):
        agent = Agent(
            folder, calibration, Recording(soxr.resample(sample_scene("fan").noisy, 1, 3), loop=True)
        )
        background(agent.run())
        return agent

    with folder.locked():
        yield start


def child(name):
    return next((process for process in multiprocessing.active_children() if process.name == name), None)


async def keeps_steering(agent):
    count = agent.shared.count
    await eventually(lambda: agent.shared.exchange["steered_count"][0] > count)


@pytest.fixture
def settings(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = {"console_port": 0, "metrics_port": 0, "database_url": None, "kafka": None}
    return Settings(data_dir=tmp_path / "server", gateway_port=port, **options)


async def test_a_wearers_first_day_with_the_real_server(folder, start, settings):
    services = {
        "console": console_service,
        **{module.__name__: module for module in (ingest, encoder, denoiser, classifier, recommender)},
    }
    async with running({name: module.build for name, module in services.items()}, settings) as contexts:
        url = console_service.console_url(contexts["console"])
        tokens = {role: create_account(settings, role, role) for role in ("operator", "clinician")}

        async def call(role, method, path, body=None):
            async with httpx.AsyncClient(
                headers={"Authorization": f"Bearer {tokens[role]}"}, timeout=60
            ) as client:
                response = (await client.request(method, f"{url}/api{path}", json=body)).raise_for_status()
            return response.json() if response.content else None

        async def give(**fields):
            return await asyncio.to_thread(control.give, folder, Command(**fields))

        agent = start()
        await keeps_steering(agent)
        assert (await give()).device_id is None

        [enrolled] = await call("operator", "POST", "/devices", {"labels": ["Pi"]})
        await give(identity=await console.pair(url, enrolled["code"], None))
        with pytest.raises(InputError, match="wrong, used or expired"):
            await console.pair(url, enrolled["code"], None)
        await eventually(lambda: agent.status().connected)

        sloping = {"air": {250: "35", 500: "35", 1000: "40", 2000: "50", 4000: "60", 8000: "65"}}
        wearer = f"/wearers/{(await call('clinician', 'POST', '/wearers', {'name': 'Example'}))['id']}"
        await call("clinician", "PUT", f"{wearer}/device", {"device_id": enrolled["id"]})
        await call("clinician", "POST", f"{wearer}/audiograms", {"left": sloping, "right": sloping})
        while not (fittings := (await call("clinician", "GET", wearer))["fittings"]):
            await asyncio.sleep(0.1)
        unfitted = agent.shared.settings.copy()
        await call("clinician", "POST", f"/fittings/{fittings[0]['id']}/approval")
        await eventually(lambda: folder.read_saved().worn_preset.id == fittings[0]["id"])
        added_db = agent.shared.settings["compressor"]["gain_db"] - unfitted["compressor"]["gain_db"]
        assert added_db.max() > 20

        tokens["phone"] = (await call("clinician", "POST", f"{wearer}/link"))["url"].partition("#")[2]
        await call("phone", "POST", "/me/requests", {"volume_db": -3, "consent": Consent.STREAMING})
        await eventually(lambda: agent.state.saved.volume_db == -3)
        assert not agent.status().audio_is_leaving
        with pytest.raises(InputError, match="needs consent to streaming"):
            await give(play_returned=True)
        await give(action="confirm_consent", play_returned=True)
        await eventually(lambda: agent.status().sound.playing_returned)

        await call("phone", "POST", "/me/feedback", {"wants_help": True, "with_clip": True})
        while not (await call("clinician", "GET", wearer))["feedback"][0]["clip_id"]:
            await asyncio.sleep(0.1)
        await call("operator", "PUT", "/fleet/bypass", {"bypassed": True})
        await eventually(lambda: not agent.shared.settings["noise_reduction_db"].any())
        await call("phone", "POST", "/me/requests", {"consent": Consent.NOTHING, "undo": True})
        await eventually(lambda: not agent.status().audio_is_leaving)
        assert agent.state.reported().undone

    await eventually(lambda: not agent.status().connected)
    await keeps_steering(agent)
    assert (await give(action="redo")).device.fitting_id == fittings[0]["id"]


async def test_models_are_verified_tested_and_reverted_while_the_sound_goes_on(folder, start):
    async with ScriptedServer() as server:
        folder.write_identity(server.identity)
        agent = start()
        await keeps_steering(agent)
        sound = child("sound")

        async def refusal_of(content, **options):
            sha256 = await server.want_model(content, **options)
            await eventually(lambda: server.reports[-1].model_refused == sha256)
            assert server.reports[-1].model is None
            return server.reports[-1].refusal

        assert "does not match its SHA-256" in await refusal_of(
            denoiser_named("a"), serving=denoiser_named("b")
        )
        assert "not a denoiser" in await refusal_of(b"garbage")

        shipped = child("steering")
        good = await server.want_model(denoiser_named("good"))
        await eventually(lambda: server.reports[-1].model == good or server.reports[-1].model_refused == good)
        assert server.reports[-1].refusal is None
        await eventually(lambda: not shipped.is_alive())
        await keeps_steering(agent)
        assert [file.name for file in (folder.path / "models").iterdir()] == [good]

        os.kill(child("steering").pid, signal.SIGKILL)
        await eventually(lambda: server.reports[-1].model_refused == good)
        assert (server.reports[-1].model, "crashed" in server.reports[-1].refusal) == (None, True)
        await keeps_steering(agent)
        assert child("sound") is sound


async def test_clips_faults_and_a_jumping_date_on_a_right_ear_alone(folder, start, monkeypatch):
    async with ScriptedServer() as server:
        folder.write_identity(server.identity)
        monkeypatch.setattr(time, "time", lambda: 0.0)
        agent = start(CALIBRATION.model_copy(update={"left": None}))
        await eventually(lambda: agent.status().connected and agent.shared.count > 8000)
        await server.want(requests=(Request(number=1, clip=True),))
        await eventually(lambda: server.reports[-1].version == 2)
        assert not any(report.usage or report.scene for report in server.reports)

        consented_at = agent.shared.count
        agent.obey(Command(consent=Consent.CLIPS))
        monkeypatch.undo()
        await eventually(lambda: agent.shared.count > consented_at + 32_000)
        await server.want(requests=(Request(number=2, clip=True),))
        [(query, wav)] = await eventually(lambda: server.clips)
        clip = soundfile.info(io.BytesIO(wav))
        assert (query, clip.samplerate, clip.subtype) == ({}, 16_000, "PCM_16")
        assert 0 < clip.frames <= agent.shared.count - consented_at
        assert 0 < agent.state.usage.worn_s <= (agent.shared.count - consented_at) / 16_000
        assert not server.frames
        assert (await eventually(lambda: agent.state.scene)).noise_db_spl > 50

        (folder.path / "state.json").unlink()
        (folder.path / "state.json").mkdir()  # no file can take its place, as on a full disk
        agent.obey(Command(muted=True))
        assert agent.shared.settings["muted"].all()
        assert "cannot be saved" in await eventually(lambda: server.reports[-1].fault)
        (folder.path / "state.json").rmdir()
        await eventually(lambda: not server.reports[-1].fault)
        assert folder.read_saved().muted
