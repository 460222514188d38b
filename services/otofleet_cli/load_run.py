"""Carrying out `otofleet loadtest`, and telling its result."""

from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import aiohttp
import typer

from otofleet.arrays import Floats
from otofleet.audio_files import find_recordings, open_recording, read_mono
from otofleet.errors import InputError, OtofleetError
from otofleet_cli.output import print_json, progress_bar, stderr, stdout
from otofleet_cli.scratch_server import scratch_server
from otofleet_cli.services import run_until_signalled
from otofleet_loadtest import capacity, html_report
from otofleet_loadtest.console_client import Target
from otofleet_loadtest.fleet import Fleet, Recordings, connected_fleet
from otofleet_loadtest.plan import Plan
from otofleet_loadtest.report import Report
from otofleet_loadtest.server_metrics import read_server
from otofleet_loadtest.thresholds import Threshold, failures

INTERRUPTED = 130


@dataclass(frozen=True)
class Job:
    plan: Plan
    recordings: Recordings
    thresholds: list[Threshold]
    target: Target | None
    kafka: str | None
    model: bytes | None
    search_up_to: int | None


def readers(path: Path, seconds: float) -> dict[Path, Callable[[], Floats]]:
    """A reader for each recording. All are opened now, so that a bad one is named before anything starts."""
    paths = find_recordings(path)
    for recording in paths:
        with open_recording(recording) as file:
            if not file.frames:
                raise InputError(f"{recording}: the recording is empty")
    return {recording: partial(read_mono, recording, limit_s=seconds + 1) for recording in paths}


async def run_showing_progress(fleet: Fleet, plan: Plan) -> Report:
    with progress_bar(f"Streaming from {plan.devices} devices", plan.seconds) as show:
        return await fleet.run(
            lambda seconds, counts: show(
                min(seconds, plan.seconds), ", ".join(f"{n} {k}" for k, n in counts.items())
            )
        )


def run(job: Job, report_path: Path | None, *, as_json: bool) -> None:
    thresholds = job.thresholds or (capacity.default_thresholds(job.plan) if job.search_up_to else [])
    if report_path is not None:  # a wrong path should not surface after an hour's run
        existed = report_path.exists()
        report_path.open("a").close()
        if not existed:
            report_path.unlink()
    trials = run_until_signalled(_trials(job, thresholds))
    if trials is None:
        stderr.print("Stopped, with no result.")
        raise typer.Exit(INTERRUPTED)
    passing = [trial for trial in trials if not failures(trial, thresholds)]
    report = max(passing, key=lambda trial: trial.devices, default=trials[-1])
    failed = failures(report, thresholds)
    search = None
    if job.search_up_to:
        runs = (capacity.Trial(devices=t.devices, failures=tuple(failures(t, thresholds))) for t in trials)
        search = capacity.Search(trials=tuple(runs))
    if report_path is not None:
        report_path.write_text(html_report.render(report, failed, search), encoding="utf-8")
    for trial in trials:
        if warning := html_report.generator_warning(trial):
            stderr.print(f"At {trial.devices} devices: {warning}")
    document = report.model_dump(mode="json") | {"passed": not failed, "failures": failed}
    if search:
        document |= search.model_dump() | {"capacity": search.capacity, "limit_found": search.limit_found}
    if as_json:
        print_json(document)
    else:
        _print_summary(report, failed, search)
    raise typer.Exit(1 if failed else 0)


async def _check_metrics(urls: Sequence[str]) -> None:
    async with aiohttp.ClientSession() as session:
        for url in urls:
            if await read_server(session, [url]) is None:
                raise InputError(
                    f"{url}: no metrics there; --metrics-url looks like http://127.0.0.1:8710/metrics"
                )


async def _trials(job: Job, thresholds: list[Threshold]) -> list[Report]:
    trials = []
    if job.target:
        await _check_metrics(job.target.metrics_urls)
    async with AsyncExitStack() as stack:
        target = job.target or (await stack.enter_async_context(scratch_server(job.kafka))).target

        async def passes(devices: int) -> bool:
            plan = job.plan.model_copy(update={"devices": devices})
            stderr.print(f"Enrolling and connecting {devices} devices")
            async with connected_fleet(plan, job.recordings, target, model=job.model) as fleet:
                trials.append(await run_showing_progress(fleet, plan))
            failed = failures(trials[-1], thresholds)
            if job.search_up_to:
                stderr.print(f"{devices} devices: {'; '.join(failed) or 'passed'}")
            return not failed

        if job.search_up_to:
            try:
                await capacity.find_capacity(passes, first=job.plan.devices, most=job.search_up_to)
            except OtofleetError as error:
                if not trials:
                    raise
                stderr.print(f"The search ended early: {error}")
        else:
            await passes(job.plan.devices)
    return trials


def _print_summary(report: Report, failed: list[str], search: capacity.Search | None) -> None:
    r = report
    lines = {"Devices": f"{r.devices}, {r.devices_online} online at the end, {r.reconnections} reconnections"}
    if r.chunks_sent:
        lines["Chunks"] = (
            f"{r.chunks_sent} sent: {r.chunks_returned} returned, {r.chunks_shed} shed, {r.chunks_lost} lost"
        )
    if r.chunks_unsent or r.chunks_withheld:
        lines["Not sent"] = f"{r.chunks_unsent} while disconnected, {r.chunks_withheld} withheld by --loss"
    if r.chunks_returned:
        lines["Latency"] = f"p50 {r.p50_ms} ms, p99 {r.p99_ms} ms, worst {r.max_ms} ms"
        lines["Audio"] = (
            f"{'equals' if r.audio_matches else 'not shown to equal'} an offline run over {r.samples_compared} samples"
        )
    if r.stage_ms:
        lines["Stages"] = ", ".join(f"{stage} {ms} ms" for stage, ms in r.stage_ms.items())
    lines["Presets"] = f"{r.presets_applied} applied, p99 {r.preset_p99_ms} ms from approval to confirmation"
    if r.server_cpu_seconds is not None:
        per_core = f", {r.devices_per_core} devices per core" if r.chunks_returned else ""
        lines["Server"] = f"{r.server_cpu_seconds} s of CPU{per_core}, {r.server_memory_mb} MB"
    if search:
        lines["Capacity"] = str(search)
    lines["Result"] = f"FAILED: {'; '.join(failed)}" if failed else "passed"
    for title, text in lines.items():
        stdout.print(f"{title:<9}{text}", soft_wrap=True)
