"""The commands, through PortAudio and ALSA, on a virtual card."""

import json
import os
import signal
import subprocess
import sys

import numpy as np
import pytest

from hearing_aid.meters import db_spl, sine
from otofleet.hearing_aid.ear_settings import flat_fitting
from otofleet_agent import control
from otofleet_agent.control import Command
from otofleet_agent.state import Preset, Saved
from support import until

BLOCK = ("--block-samples", "2048")  # a sound server on a busy machine needs this much


@pytest.fixture
def agent(folder, sound_server):
    processes = []

    def agent(*arguments):
        command = [sys.executable, "-m", "otofleet_cli", "agent", *arguments, "--json"]
        environment = os.environ | sound_server.environment | {"OTOFLEET_AGENT_DIR": str(folder.path)}
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        processes.append(subprocess.Popen(command, env=environment, text=True, **pipes))
        return processes[-1]

    yield agent
    for process in processes:
        process.kill()
        process.communicate()


def checks(process):
    report = json.loads(process.communicate()[0])
    assert process.returncode == (0 if report["passed"] else 1)
    assert all(check["passed"] != bool(check["remedy"]) for check in report["checks"])
    return {check["name"]: check for check in report["checks"]}


def test_check_finds_each_problem_and_its_remedy(agent):
    found = checks(agent("check", "--input", "loop", "--output", "loop", "--seconds", "0.5", *BLOCK))
    assert found["card"]["found"] == "loop to loop at 48000 Hz"
    assert "unmute" in found["levels"]["remedy"]
    assert float(found["round_trip"]["found"].split()[0]) > 2048 / 48
    assert "smaller --block-samples" in found["round_trip"]["remedy"]
    assert "agent calibrate" in found["calibration"]["remedy"]
    assert "agent pair" in found["server"]["remedy"]
    assert "'loop'" in checks(agent("check", "--input", "absent"))["card"]["remedy"]


def test_calibrate_turns_meter_readings_into_full_scales(agent, sound_server, folder):
    process = agent("calibrate", "--ear", "right", "--input", "aid", "--output", "aid", *BLOCK)

    def prompted(words):
        text = ""
        while not (words in text and text.endswith(":")):
            text += process.stderr.read(1) or pytest.fail(text)

    def answer(line=""):
        print(line, file=process.stdin, flush=True)

    prompted("quiet")
    answer()
    prompted("steady 1 kHz")
    with sound_server.room_sound(sine(1000, 120 - 20, 60)):
        answer()
        prompted("The tone")
    answer(94)
    prompted("coupler")
    answer()
    prompted("250 Hz")
    until(lambda: db_spl(sound_server.at_the_ears(0.2)[:, 1]) == pytest.approx(120 - 40, abs=0.2))
    assert not sound_server.at_the_ears(0.1)[:, 0].any()
    process.communicate("70\n75\n75\n78\n81\n78\n75\n72\n")
    stored = folder.read_calibration()
    assert (stored.card.output, stored.left) == ("aid", None)
    assert stored.right.microphone_full_scale_db_spl == pytest.approx(114, abs=0.3)
    assert stored.right.receiver_full_scale_db_spl == 121
    assert stored.right.receiver_shortfall_db[3] == 11


def test_calibrate_refuses_a_tone_that_the_microphone_missed(agent, folder):
    process = agent("calibrate", "--input", "aid", "--output", "aid")
    assert "hardly heard the tone" in process.communicate("\n\n94\n")[1]
    assert (process.returncode, folder.read_calibration()) == (2, None)


def test_a_fitted_aid_on_a_card_that_is_replugged(agent, sound_server, folder):
    scales = ("--microphone-full-scale-db-spl", "120", "--receiver-full-scale-db-spl", "120")
    agent("calibrate", "--input", "aid", "--output", "aid", *scales, *BLOCK).communicate()
    folder.write_saved(Saved(preset=Preset(id=1, fitting=flat_fitting(20)), bypass_denoiser=True))
    process = agent("run")

    def ears_get(level_db_spl):
        with sound_server.room_sound(sine(500, 60, 100)):
            until(
                lambda: np.allclose([*map(db_spl, sound_server.at_the_ears(0.2).T)], level_db_spl, atol=0.3)
            )

    def fault():
        return control.give(folder, Command()).device.fault or ""

    ears_get(80)
    assert json.loads(agent("volume", "-10").communicate()[0])["device"]["volume_db"] == -10
    ears_get(70)
    assert "in use by a running agent" in agent("run").communicate()[1]
    sound_server.unplug()
    until(lambda: "Plug" in fault() or "restarted" in fault())
    sound_server.plug_in()
    ears_get(70)
    process.send_signal(signal.SIGTERM)
    status = json.loads(process.communicate()[0])
    assert (process.returncode, status["sound"]["sample_rate_hz"]) == (0, 48_000)
    assert status["sound"]["dropouts"] > 0
