"""Pass or fail."""

import difflib
import operator
import re
from collections.abc import Sequence
from typing import NamedTuple

from otofleet.errors import InputError
from otofleet_loadtest.report import Figures, Report

_COMPARISONS = {
    "<=": operator.le,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    ">": operator.gt,
    "=": operator.eq,
}
_PATTERN = re.compile(
    rf"\s*(\w+)\s*({'|'.join(_COMPARISONS)})\s*(-?\d+(?:\.\d+)?|true|false)\s*", re.IGNORECASE
)


class Threshold(NamedTuple):
    metric: str
    comparison: str
    limit: float

    def __str__(self) -> str:
        return f"{self.metric}{self.comparison}{self.limit:g}"


def parse_threshold(text: str) -> Threshold:
    match = _PATTERN.fullmatch(text)
    if match is None:
        raise InputError(
            f"threshold {text!r}: expected a metric, a comparison and a number, as in 'p99_ms<100'"
        )
    metric, comparison, limit = (part.lower() for part in match.groups())
    if metric not in Figures.model_fields:
        known = difflib.get_close_matches(metric, Figures.model_fields) or list(Figures.model_fields)
        raise InputError(f"threshold {text!r}: unknown metric {metric}; try {', '.join(known)}")
    return Threshold(metric, comparison, float({"true": "1", "false": "0"}.get(limit, limit)))


def failures(report: Report, thresholds: Sequence[Threshold]) -> list[str]:
    """Why the run failed. Returning nothing, or the wrong sound, fails whatever the thresholds say."""
    found = [] if report.console_answered else ["the console no longer answered at the end"]
    if report.plan.statistics_only:
        if report.devices_online < report.devices:
            found.append(f"only {report.devices_online} of {report.devices} devices stayed online")
    elif not report.chunks_returned:
        found.append("no chunk came back")
    if report.samples_compared and not report.audio_matches:
        found.append("the returned audio differs from an offline run")
    for threshold in thresholds:
        value = getattr(report, threshold.metric)
        if value is None or not _COMPARISONS[threshold.comparison](value, threshold.limit):
            found.append(f"{threshold} was missed: it was {'not measured' if value is None else value}")
    return found
