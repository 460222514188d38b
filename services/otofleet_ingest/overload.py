"""Deciding how many streams to serve when the pipeline cannot serve them all."""

import math


class Overload:
    """Sheds whole streams at the door, so that the others stay unbroken and no work is wasted.

    A queue is standing, and not a passing burst, when even the quickest chunk of a period was slow.
    """

    PERIOD_S = 0.2

    def __init__(self, deadline_ms: float) -> None:
        self.share = 1.0
        self._slow_ms = deadline_ms / 3
        self._quickest_ms = math.inf
        self._slow_periods = 0

    def observe(self, latency_ms: float) -> None:
        self._quickest_ms = min(self._quickest_ms, latency_ms)

    def end_period(self) -> None:
        quickest_ms, self._quickest_ms = self._quickest_ms, math.inf
        self._slow_periods = self._slow_periods + 1 if self._slow_ms < quickest_ms < math.inf else 0
        if self._slow_periods >= 3:
            self.share = max(0.85 * self.share, 0.05)
        elif not self._slow_periods:
            self.share = min(self.share + 0.05, 1.0)
