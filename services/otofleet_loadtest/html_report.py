"""One self-contained page for a load test."""

import io
from collections.abc import Iterable, Sequence
from html import escape

from matplotlib.figure import Figure

from otofleet_loadtest.capacity import Search
from otofleet_loadtest.report import Figures, Report

_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; max-width: 62rem; margin: 2rem auto; padding: 0 1rem; color: #1c2430 }
svg { width: 100%; height: auto } .passed { color: #17693a } .failed { color: #b3261e }
dl { columns: 18rem } dl div { display: flex; justify-content: space-between; border-bottom: 1px solid #dde2e8 }
dd { font-variant-numeric: tabular-nums; font-weight: 600 }
"""


def generator_warning(report: Report) -> str | None:
    if not report.generator_limited:
        return None
    return (
        f"The generator was a bottleneck: it used {report.generator_cpu_share:.0%} of a core, and its p99 for"
        f" sending late was {report.generator_late_p99_ms} ms. Add --processes, or give it its own machine."
    )


def _plots(report: Report) -> str:
    figure = Figure(figsize=(10, 6), layout="constrained")
    (latency, chunks), (stages, memory) = figure.subplots(2, 2)
    seconds = [second.second for second in report.timeline]
    for name in ("p50_ms", "p99_ms"):
        latency.plot(seconds, [getattr(second, name) for second in report.timeline], label=name[:3])
    latency.set(title="Latency, from when a chunk was due", xlabel="seconds", ylabel="ms", ylim=(0, None))
    latency.legend()
    fates = {
        "returned": [second.returned for second in report.timeline],
        "shed": [second.shed for second in report.timeline],
        "lost": [second.sent - second.returned - second.shed for second in report.timeline],
    }
    chunks.stackplot(seconds, *fates.values(), labels=fates, colors=["#5b9bd5", "#f0b429", "#b3261e"])
    chunks.set(title="Chunks", xlabel="seconds", ylabel="per second")
    chunks.legend(loc="lower right")
    stages.bar_label(stages.barh(list(report.stage_ms), list(report.stage_ms.values())), padding=3)
    stages.set(title="Mean time in each stage, waiting included", xlabel="ms", xmargin=0.15)
    stages.invert_yaxis()
    memory.plot([at_s for at_s, _ in report.memory_mb], [mb for _, mb in report.memory_mb])
    memory.set(
        title="Server memory", xlabel="seconds", ylabel="MB", ylim=(0, 1.2 * (report.server_memory_mb or 1))
    )
    file = io.StringIO()
    figure.savefig(file, format="svg", metadata={"Creator": None, "Type": None})
    return file.getvalue()[file.getvalue().index("<svg") :]


def _definitions(values: dict[str, object]) -> str:
    rows = (
        f"<div><dt>{escape(name)}</dt><dd>{escape('none' if value is None else str(value))}</dd></div>"
        for name, value in values.items()
    )
    return f"<dl>{''.join(rows)}</dl>"


def _search(search: Search) -> str:
    runs = (f"{trial.devices} devices: {'; '.join(trial.failures) or 'passed'}" for trial in search.trials)
    return f"<h2>Capacity: {search}</h2>{_items(runs)}"


def _items(texts: Iterable[str]) -> str:
    return f"<ul>{''.join(f'<li>{escape(text)}</li>' for text in texts)}</ul>"


def render(report: Report, failures: Sequence[str], search: Search | None = None) -> str:
    verdict = "failed" if failures else "passed"
    notes = [*failures, *filter(None, [generator_warning(report)])]
    return f"""<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<title>Otofleet load test</title><style>{_STYLE}</style>
<h1>{report.devices} devices for {report.plan.seconds:g} s: <span class="{verdict}">{verdict}</span></h1>
{_items(notes)}
{_search(search) if search else ""}
{_plots(report)}
<h2>Figures</h2>{_definitions(report.model_dump(include=set(Figures.model_fields)))}
<h2>Plan</h2>{_definitions(report.plan.model_dump())}
</html>"""
