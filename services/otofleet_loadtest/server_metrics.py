"""Reading the server's own account of its CPU, memory and stages."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import aiohttp
from prometheus_client.parser import text_string_to_metric_families

_WANTED = ("process_cpu_seconds_total", "process_resident_memory_bytes", "otofleet_stage_seconds_total")
_RETURNED = 'otofleet_chunks_total{outcome="returned",service="ingest"}'


class Reading(NamedTuple):
    """Sums over the server's processes."""

    at_s: float
    cpu_s: float
    memory_bytes: float
    returned_chunks: float
    stage_s: dict[str, float]


async def read_server(session: aiohttp.ClientSession, urls: Sequence[str]) -> Reading | None:
    """None if there is nothing to read, or a process does not answer."""

    async def fetch(url: str) -> str:
        async with session.get(url, raise_for_status=True, timeout=aiohttp.ClientTimeout(total=5)) as answer:
            return await answer.text()

    try:
        pages = await asyncio.gather(*map(fetch, urls))
    except (aiohttp.ClientError, TimeoutError):
        return None
    sums: defaultdict[str, float] = defaultdict(float)
    stage_s: defaultdict[str, float] = defaultdict(float)
    lines = [line for page in pages for line in page.splitlines() if line.startswith((*_WANTED, _RETURNED))]
    for family in text_string_to_metric_families("\n".join(lines)):
        for sample in family.samples:
            if "stage" in sample.labels:
                stage_s[sample.labels["stage"]] += sample.value
            else:
                sums[sample.name] += sample.value
    if not sums[_WANTED[0]]:
        return None
    return Reading(
        time.monotonic(), sums[_WANTED[0]], sums[_WANTED[1]], sums["otofleet_chunks_total"], stage_s
    )
