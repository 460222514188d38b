import asyncio
import json
import os
from collections import Counter
from functools import partial

import numpy as np
import pytest
import soundfile

from otofleet.dsp.levels import float_to_pcm
from otofleet.errors import InputError, OtofleetError
from otofleet.sample_audio import sample_scene
from otofleet_cli.services import SERVICES
from otofleet_loadtest import html_report
from otofleet_loadtest.capacity import find_capacity
from otofleet_loadtest.console_client import Target
from otofleet_loadtest.fleet import connected_fleet
from otofleet_loadtest.plan import Plan
from otofleet_loadtest.tally import AudioCheck, Latencies
from otofleet_loadtest.tapes import make_tapes
from otofleet_loadtest.thresholds import failures, parse_threshold
from support import new_settings, otofleet, server

RECORDINGS = [partial(lambda place: sample_scene(place).noisy, place) for place in ("street", "cafe")]


async def run(tmp_path, plan, names=SERVICES):
    async with (
        server(new_settings(tmp_path), names) as stack,
        connected_fleet(plan, RECORDINGS, stack.target) as fleet,
    ):
        return await fleet.run()


async def test_a_bad_network_leaves_every_chunk_accounted_for(tmp_path):
    faults = {"jitter_ms": 60, "loss": 0.05, "duplicates": 0.1, "drift_ppm": 200, "reconnect_at_s": 1.5}
    report = await run(tmp_path, Plan(devices=6, seconds=5, processes=2, **faults))
    assert report.chunks_sent + report.chunks_unsent + report.chunks_withheld == 6 * 125
    assert report.chunks_withheld > 15 and report.chunks_returned > 100
    assert (report.reconnections, report.chunks_repeated, report.chunks_foreign) == (6, 0, 0)
    assert report.audio_matches and report.samples_compared < report.chunks_returned * 640
    assert report.presets_applied == 6


async def test_a_server_that_returns_nothing_is_still_sent_everything_and_fails(tmp_path):
    report = await run(
        tmp_path, Plan(devices=2, seconds=1), [name for name in SERVICES if name != "denoiser"]
    )
    assert report.chunks_sent == report.chunks_lost == 50 and not report.audio_matches
    failed = failures(report, [parse_threshold("p99_ms<100")])
    assert failed == ["no chunk came back", "p99_ms<100 was missed: it was not measured"]
    assert "&lt;script&gt;" in html_report.render(report, ["<script>"])


async def test_devices_that_send_statistics_only_stay_online_and_are_fitted(tmp_path):
    report = await run(tmp_path, Plan(devices=40, seconds=1, statistics_only=True))
    assert (report.devices_online, report.presets_applied, report.chunks_sent) == (40, 40, 0)
    assert failures(report, []) == []


async def test_the_command_against_a_url_reports_and_sets_the_exit_code(tmp_path):
    soundfile.write(tmp_path / "a.flac", np.tile(sample_scene("fan").noisy[:, None], 2), 22_050)
    async with server(new_settings(tmp_path / "data"), SERVICES) as stack:
        where = ["--url", stack.target.url, "--metrics-url", stack.target.metrics_urls[0]]
        limits = ["--threshold", " chunks_lost == 0", "--threshold", "p99_ms<0.01"]
        output = ["--json", "--report", tmp_path / "report.html"]
        env = os.environ | {"OTOFLEET_TOKEN": stack.target.token}
        result = await asyncio.to_thread(
            otofleet,
            "loadtest",
            tmp_path / "a.flac",
            "--devices=3",
            "--seconds=2",
            *where,
            *limits,
            *output,
            env=env,
        )
        with pytest.raises(OtofleetError, match="answered 401"):
            async with connected_fleet(
                Plan(devices=1, seconds=1), RECORDINGS, Target(stack.target.url, "wrong")
            ):
                pass
    report = json.loads(result.stdout)
    assert (result.returncode, len(report["failures"]), report["audio_seconds"]) == (1, 1, 6)
    assert list(report["stage_ms"]) == ["encoder", "denoiser", "return"] and report["server_cpu_seconds"] > 0
    page = (tmp_path / "report.html").read_text()
    assert "<svg" in page and "src=" not in page and 'href="http' not in page


async def test_a_server_that_dies_still_leaves_a_report_and_a_way_to_tidy_up(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr("otofleet_loadtest.presets._PATIENCE_S", 2)
    started, streaming = asyncio.Future(), asyncio.Event()

    async def serve():
        async with server(new_settings(tmp_path), SERVICES) as stack:
            started.set_result(stack.target)
            await streaming.wait()

    serving = asyncio.create_task(serve())
    async with connected_fleet(Plan(devices=2, seconds=6), RECORDINGS, await started) as fleet:
        report = await fleet.run(lambda _, counts: counts["returned"] and streaming.set())
    await serving
    assert report.chunks_returned and report.chunks_unsent
    assert failures(report, []) == ["the console no longer answered at the end"]
    assert f"DELETE {fleet.console.run_url}" in caplog.text


def test_a_search_that_reaches_its_cap_says_that_it_found_no_limit(tmp_path):
    soundfile.write(tmp_path / "a.wav", sample_scene("fan").noisy, 16_000)
    search = ["--find-capacity", "--devices=2", "--max-devices=3", "--threshold=chunks_lost==0"]
    result = otofleet("loadtest", "a.wav", "--seconds=1", *search, "--json", "--report=r.html", cwd=tmp_path)
    report = json.loads(result.stdout)
    assert (result.returncode, report["capacity"], report["limit_found"]) == (0, 3, False)
    assert [trial["devices"] for trial in report["trials"]] == [2, 3]
    assert "at least 3 devices" in (tmp_path / "r.html").read_text()


def test_the_audio_check_catches_wrong_and_foreign_sound(tmp_path, network):
    tapes = make_tapes(RECORDINGS, Plan(devices=2, seconds=3), network, tmp_path)
    right, other = (tapes.expected()[tape, 640 * 25 : 640 * 26] for tape in (0, 1))

    def verdict(pcm, *, unbroken):
        check = AudioCheck(tapes, events := Counter())
        check.add(0, 25, unbroken, pcm.tobytes())
        check.flush()
        return +events

    assert verdict(right + 1, unbroken=True) == {"compared": 1}
    assert verdict(float_to_pcm(right * (1.01 / 32768)), unbroken=True) == {"compared": 1, "mismatched": 1}
    assert verdict(right // 2, unbroken=False) == {}
    assert verdict(other, unbroken=False) == {"foreign": 1}


def test_percentiles_are_right_to_one_percent():
    values_ms, latencies = np.random.default_rng(0).lognormal(3, 1, 5000), Latencies()
    for value_ms in values_ms:
        latencies.add(value_ms)
    for percent in (50, 99, 100):
        exact_ms = np.percentile(values_ms, percent, method="inverted_cdf")
        assert exact_ms <= latencies.percentile_ms(percent) <= 1.011 * exact_ms


@pytest.mark.parametrize(
    ("shape", "streaming"),
    [("steady", [8, 8, 8]), ("ramp", [2, 6, 8]), ("spike", [2, 8, 2]), ("soak", [8, 8, 8])],
)
def test_shapes(shape, streaming):
    windows = [Plan(devices=8, seconds=60, shape=shape).window_s(device) for device in range(8)]
    assert [sum(start <= at_s < stop for start, stop in windows) for at_s in (10, 30, 50)] == streaming


@pytest.mark.parametrize("text", ["p99_ms", "p99 _ms<100", "p99_ms<fast", "latency<100", "p99_ms<nan", ""])
def test_a_threshold_that_could_apply_to_nothing_is_refused(text):
    with pytest.raises(InputError, match="threshold"):
        parse_threshold(text)


@pytest.mark.parametrize("limit", [0, 1, 7, 333, 1000, 5000])
async def test_the_search_finds_capacity_within_a_tenth(limit):
    async def passes(devices):
        return devices <= limit

    assert min(limit, 1000) / 1.1 <= await find_capacity(passes, first=10, most=1000) <= limit
