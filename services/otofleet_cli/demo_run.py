"""Carrying out `otofleet demo`, and telling a newcomer what happened."""

import asyncio
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import typer
from rich.table import Table

from otofleet.arrays import Floats
from otofleet.messages.simulation import SimulatedDetail
from otofleet.sample_audio import PLACES, sample_scene
from otofleet_cli import demo_files
from otofleet_cli.load_run import INTERRUPTED, readers, run_showing_progress
from otofleet_cli.output import print_json, stderr, stdout
from otofleet_cli.scratch_server import scratch_server
from otofleet_cli.services import run_until_signalled
from otofleet_loadtest import html_report
from otofleet_loadtest.fleet import connected_fleet
from otofleet_loadtest.plan import Plan
from otofleet_loadtest.report import Report
from otofleet_loadtest.thresholds import Threshold, failures

_SAVED_DEVICES = 100
_SHOWN_DEVICES = 8
_PLOTTED_DEVICES = 4
# The demo shows function, perhaps on a busy laptop, so it lets audio be late where a real server would shed it.
_AUDIO_DEADLINE_MS = 5000

Sources = list[tuple[str, Callable[[], Floats]]]


def _sample(place: str) -> Floats:
    return sample_scene(place).noisy


def run(plan: Plan, wav: Path | None, kafka: str | None, out: Path, *, keep: bool, as_json: bool) -> None:
    sources: Sources = (
        [(place, partial(_sample, place)) for place in PLACES]
        if wav is None
        else [(path.stem, read) for path, read in readers(wav, plan.seconds).items()]
    )
    out.mkdir(parents=True, exist_ok=True)
    required = [Threshold(f"chunks_{fate}", "==", 0) for fate in ("lost", "shed", "unsent")]
    required.append(Threshold("presets_applied", "==", plan.devices))
    status = INTERRUPTED

    async def demonstrate() -> None:
        nonlocal status
        stderr.print(f"Starting the services {f'on Kafka at {kafka}' if kafka else 'in one process'}")
        async with scratch_server(kafka, demo=True, audio_deadline_ms=_AUDIO_DEADLINE_MS) as server:
            stderr.print(
                f"Enrolling {plan.devices} simulated hearing aids, which then stream for {plan.seconds:g} s"
            )
            recordings, saved = [read for _, read in sources], min(len(sources), _SAVED_DEVICES)
            async with connected_fleet(plan, recordings, server.target, keep_audio=saved) as fleet:
                report = await run_showing_progress(fleet, plan)
                failed = failures(report, required)
                details = [
                    await fleet.console.detail(device_id) for device_id in fleet.device_ids[:_SHOWN_DEVICES]
                ]
                for number, pcm in sorted(fleet.returned_pcm.items()):
                    name, read = sources[number]
                    detail = details[number] if number < _PLOTTED_DEVICES else None
                    stem = out / f"{number + 1:02}-{name.replace(' ', '-')}"
                    await asyncio.to_thread(demo_files.write, stem, read(), pcm, detail)
                (out / "report.html").write_text(html_report.render(report, failed), encoding="utf-8")
                if as_json:
                    extra = {"passed": not failed, "failures": failed, "folder": str(out)}
                    print_json(report.model_dump(mode="json") | extra)
                else:
                    _tell(report, failed, details, [name for name, _ in sources], out)
                sys.stdout.flush()
                status = 1 if failed else 0
                if keep:
                    stderr.print(f"\nThe console is at {server.target.url}")
                    stderr.print(f"Sign in as {server.user} with the password {server.password}")
                    stderr.print("Ctrl-C stops it and removes its records.")
                    await asyncio.Future()

    run_until_signalled(demonstrate())
    raise typer.Exit(status)


def _wearers(details: list[SimulatedDetail], places: list[str]) -> Table:
    table = Table("Aid", "Sound", "Hearing", "Cluster", "Fitting", "Noise program", box=None, pad_edge=False)
    for number, detail in enumerate(details):
        device = detail.device
        finding = device.findings[0] if device.findings else None
        table.add_row(
            str(number + 1),
            places[number % len(places)],
            "not assessed" if finding is None else ", ".join(dict.fromkeys([finding.grade, finding.type])),
            "none" if device.left is None or device.left.cluster is None else str(device.left.cluster),
            "confirmed" if device.confirmed and device.running_fitting_id else "missing",
            "tuned" if device.tuned else "standard",
        )
    return table


def _tell(
    report: Report, failed: list[str], details: list[SimulatedDetail], places: list[str], out: Path
) -> None:
    stdout.print(f"\n{report.devices} simulated hearing aids streamed sound to the server and were fitted.\n")
    stdout.print(_wearers(details, places))
    if report.devices > len(details):
        stdout.print(f"and {report.devices - len(details)} more")
    equal = "the same as" if report.audio_matches else "NOT the same as"
    stdout.print(
        f"\nSound     {report.chunks_returned} of {report.chunks_sent} pieces, 40 ms each, came back denoised."
        f"\n          Half took under {report.p50_ms or 0:.0f} ms and 99% under {report.p99_ms or 0:.0f} ms."
        f"\n          The result is {equal} denoising the recordings offline."
        f"\nFittings  {report.presets_applied} of {report.devices} aids checked, applied and confirmed theirs."
        f"\n          {report.noise_programs_applied} were in noise and got a program tuned to it."
        f"\nListen    {out}/ has before-and-after WAVs, plots and report.html.",
        soft_wrap=True,
    )
    for failure in failed:
        stdout.print(f"FAILED    {failure}")
