"""The search for the largest fleet that passes."""

from collections.abc import Awaitable, Callable

from otofleet.values import Value
from otofleet_loadtest.plan import Plan
from otofleet_loadtest.thresholds import Threshold, parse_threshold

_STREAMING = ("p99_ms<100", "chunks_shed==0", "chunks_lost==0")
_STATISTICS_ONLY = ("reconnections==0", "preset_p99_ms<250")
_PRECISION = 0.1


class Trial(Value):
    devices: int
    failures: tuple[str, ...]


class Search(Value):
    """The runs of a search, in their order."""

    trials: tuple[Trial, ...]

    @property
    def capacity(self) -> int:
        return max((trial.devices for trial in self.trials if not trial.failures), default=0)

    @property
    def limit_found(self) -> bool:
        return any(trial.failures for trial in self.trials)

    def __str__(self) -> str:
        return (
            f"{self.capacity} devices"
            if self.limit_found
            else f"at least {self.capacity} devices; no run failed"
        )


def default_thresholds(plan: Plan) -> list[Threshold]:
    return [parse_threshold(text) for text in (_STATISTICS_ONLY if plan.statistics_only else _STREAMING)]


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
