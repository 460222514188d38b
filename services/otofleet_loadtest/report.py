"""The result of a load test. `docs/load-testing.md` defines each figure."""

from itertools import pairwise
from typing import NamedTuple

from otofleet.messages.frames import CHUNK_S, CHUNK_SAMPLES
from otofleet.messages.simulation import SimulatedDevice
from otofleet.values import Value
from otofleet_loadtest.plan import Plan
from otofleet_loadtest.presets import wears_approved_fitting
from otofleet_loadtest.server_metrics import Reading
from otofleet_loadtest.tally import Latencies, Tally

_BUSY_CPU_SHARE = 0.9
_LATE_MS = 50


class Second(Value):
    """The chunks that were due in one second of the run."""

    second: int
    sent: int
    returned: int
    shed: int
    p50_ms: float | None
    p99_ms: float | None


class Figures(Value):
    """Everything that a threshold may name. None is a figure that this run could not measure."""

    devices: int
    devices_online: int
    reconnections: int
    chunks_sent: int
    chunks_returned: int
    chunks_shed: int
    chunks_lost: int
    chunks_unsent: int
    chunks_withheld: int
    chunks_repeated: int
    chunks_foreign: int
    p50_ms: float | None
    p95_ms: float | None
    p99_ms: float | None
    max_ms: float | None
    longest_silence_s: float
    audio_matches: bool | None
    samples_compared: int
    audio_seconds: float
    presets_applied: int
    noise_programs_applied: int
    preset_p50_ms: float | None
    preset_p99_ms: float | None
    server_cpu_seconds: float | None
    devices_per_core: float | None
    server_memory_mb: float | None
    memory_per_device_kb: float | None
    generator_cpu_share: float
    generator_late_p99_ms: float | None
    generator_limited: bool


class Report(Figures):
    plan: Plan
    console_answered: bool
    stage_ms: dict[str, float]
    timeline: tuple[Second, ...]
    memory_mb: tuple[tuple[float, float], ...]


class Observations(NamedTuple):
    plan: Plan
    started_s: float
    tally: Tally
    preset_latencies: Latencies
    devices: list[SimulatedDevice] | None
    idle: Reading | None
    readings: list[Reading | None]


def summarise(seen: Observations) -> Report:
    tally, events, devices = seen.tally, seen.tally.events, seen.devices or []
    latencies = Latencies()
    for second in tally.latencies.values():
        latencies.update(second)
    audio_seconds = round(latencies.total() * CHUNK_S, 2)
    late_ms = tally.lateness.percentile_ms(99)

    readings = [reading for reading in seen.readings if reading is not None]
    whole = None not in seen.readings and all(a.cpu_s <= b.cpu_s for a, b in pairwise(readings))  # no restart
    cpu_s = round(readings[-1].cpu_s - readings[0].cpu_s, 2) if whole else None
    peak_bytes = max((reading.memory_bytes for reading in readings), default=None)
    grown_bytes = peak_bytes - seen.idle.memory_bytes if peak_bytes and seen.idle else None
    return Report(
        plan=seen.plan,
        console_answered=seen.devices is not None,
        devices=seen.plan.devices,
        devices_online=sum(device.online for device in devices),
        reconnections=events["reconnections"],
        chunks_sent=tally.sent.total(),
        chunks_returned=latencies.total(),
        chunks_shed=tally.shed.total(),
        chunks_lost=tally.sent.total() - latencies.total() - tally.shed.total(),
        chunks_unsent=events["unsent"],
        chunks_withheld=events["withheld"],
        chunks_repeated=events["repeated"],
        chunks_foreign=events["foreign"],
        p50_ms=latencies.percentile_ms(50),
        p95_ms=latencies.percentile_ms(95),
        p99_ms=latencies.percentile_ms(99),
        max_ms=latencies.percentile_ms(100),
        longest_silence_s=round(tally.longest_silence_s, 2),
        audio_matches=None
        if seen.plan.statistics_only
        else events["compared"] > 0 and not events["mismatched"],
        samples_compared=events["compared"] * CHUNK_SAMPLES,
        audio_seconds=audio_seconds,
        presets_applied=sum(map(wears_approved_fitting, devices)),
        noise_programs_applied=sum(device.tuned and device.confirmed for device in devices),
        preset_p50_ms=seen.preset_latencies.percentile_ms(50),
        preset_p99_ms=seen.preset_latencies.percentile_ms(99),
        server_cpu_seconds=cpu_s,
        devices_per_core=round(audio_seconds / cpu_s, 1) if cpu_s else None,
        server_memory_mb=None if peak_bytes is None else round(peak_bytes / 1e6, 1),
        memory_per_device_kb=None if grown_bytes is None else round(grown_bytes / 1e3 / seen.plan.devices, 1),
        generator_cpu_share=round(tally.busiest_cpu_share, 2),
        generator_late_p99_ms=late_ms,
        generator_limited=tally.busiest_cpu_share > _BUSY_CPU_SHARE or (late_ms or 0) > _LATE_MS,
        stage_ms=_stage_ms(readings[0], readings[-1]) if whole else {},
        timeline=tuple(_second(tally, second) for second in sorted(tally.sent)),
        memory_mb=tuple(
            (round(r.at_s - seen.started_s, 1), round(r.memory_bytes / 1e6, 1)) for r in readings
        ),
    )


def _stage_ms(first: Reading, last: Reading) -> dict[str, float]:
    chunks = last.returned_chunks - first.returned_chunks
    spent_s = {stage: total_s - first.stage_s.get(stage, 0) for stage, total_s in last.stage_s.items()}
    return {stage: round(1000 * seconds / chunks, 2) for stage, seconds in spent_s.items() if chunks}


def _second(tally: Tally, second: int) -> Second:
    latencies = tally.latencies[second]
    return Second(
        second=second,
        sent=tally.sent[second],
        returned=latencies.total(),
        shed=tally.shed[second],
        p50_ms=latencies.percentile_ms(50),
        p99_ms=latencies.percentile_ms(99),
    )
