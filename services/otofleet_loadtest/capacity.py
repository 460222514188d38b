"""The search for the largest fleet that passes."""

from collections.abc import Awaitable, Callable

from otofleet_loadtest.thresholds import parse_threshold

DEFAULT_THRESHOLDS = tuple(map(parse_threshold, ("p99_ms<100", "chunks_shed==0", "chunks_lost==0")))
_PRECISION = 0.1


async def find_capacity(passes: Callable[[int], Awaitable[bool]], *, first: int, most: int) -> int:
    """Double from `first` until a run fails, then bisect to within a tenth. 0 if even one device fails."""
    passed, failed, devices = 0, most + 1, first
    while failed - passed > max(1, _PRECISION * passed):
        if await passes(devices):
            passed = devices
        else:
            failed = devices
        devices = min(2 * passed, most) if failed > most else (passed + failed) // 2
    return passed
