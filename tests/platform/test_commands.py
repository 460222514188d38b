"""The main job through the command line, embedded and on Kafka."""

import json
import os
import signal
import subprocess

import aiohttp
import numpy as np
import pytest
import soundfile

from otofleet.sample_audio import sample_scene
from otofleet_cli.scratch_server import free_ports
from support import OTOFLEET, eventually, otofleet, status_of


@pytest.mark.parametrize("bus", ["embedded", "kafka"])
def test_demo_returns_what_denoise_gives_and_fits_every_device(bus, request, tmp_path):
    (tmp_path / "in").mkdir()
    for place in ("fan", "quiet room"):
        soundfile.write(tmp_path / "in" / f"{place[:3]}.wav", sample_scene(place).noisy, 16000)
    kafka = ["--kafka", request.getfixturevalue("kafka").address] if bus == "kafka" else []
    real_records = {"OTOFLEET_DATABASE_URL": f"sqlite:///{tmp_path}/real.db"}
    demo = otofleet(
        "demo", "--wav", "in", "--devices", 6, "--json", *kafka, cwd=tmp_path, env=os.environ | real_records
    )
    assert demo.returncode == 0, demo.stdout + demo.stderr
    report = json.loads(demo.stdout)
    assert report["chunks_returned"] == report["chunks_sent"] == 6 * 250
    assert report["audio_matches"] and report["samples_compared"] == 6 * 160_000
    assert (report["presets_applied"], report["noise_programs_applied"]) == (6, 3)
    assert not (tmp_path / "real.db").exists()

    assert otofleet("denoise", "in", "out", cwd=tmp_path).returncode == 0
    offline, live = (
        soundfile.read(tmp_path / name, dtype="int16")[0]
        for name in ("out/fan.wav", "otofleet-demo/01-fan-after.wav")
    )
    assert np.abs(offline.astype(int) - live).max() <= 1
    assert (tmp_path / "otofleet-demo/01-fan.png").stat().st_size > 10_000


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
async def test_up_stops_cleanly(signal_number, tmp_path):
    console, gateway, metrics = free_ports(3)
    command = [*OTOFLEET, "up", f"--console-port={console}", f"--gateway-port={gateway}"]
    env = os.environ | {"OTOFLEET_METRICS_PORT": str(metrics)}
    with subprocess.Popen(command, cwd=tmp_path, env=env, stderr=subprocess.PIPE, text=True) as process:
        try:
            async with aiohttp.ClientSession() as session:

                async def ready():
                    return await status_of(session, f"http://127.0.0.1:{metrics}/readyz") == 200

                await eventually(ready)
            process.send_signal(signal_number)
            log = process.communicate(timeout=60)[1]
        finally:
            process.kill()
    assert process.returncode == 0 and "Traceback" not in log, log


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["demo", "--wav", "broken.wav"], "broken.wav: not readable as audio"),
        (["demo", "--devices", "0"], "devices"),
        (["denoise", "broken.wav", "out.wav"], "broken.wav: not readable as audio"),
        (["denoise", "absent", "out"], "absent: no such file"),
        (["loadtest", "broken.wav", "--shape", "square"], "'square' is not one of"),
        (["loadtest", "broken.wav", "--seconds=2", "--reconnect-at-s=9"], "before the run ends"),
        (["loadtest", "broken.wav", "--find-capacity", "--max-devices=4"], "--max-devices"),
        (["serve", "mixer"], "no service named mixer"),
        (["serve", "encoder"], "--kafka"),
        (["up", "--console-port", "70000"], "console_port"),
        (["loadtest", "broken.wav", "--threshold", "p99ms<100"], "unknown metric p99ms; try p99_ms"),
    ],
)
def test_bad_input_exits_2_with_one_line(arguments, cause, tmp_path):
    (tmp_path / "broken.wav").write_bytes(b"RIFF, but no more")
    result = otofleet(*arguments, cwd=tmp_path)
    assert (result.returncode, result.stdout, len(result.stderr.splitlines())) == (2, "", 1), result.stderr
    assert cause in result.stderr
