"""What `otofleet testbox` prints and draws."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from rich.table import Table

from otofleet.audiology.audiogram import SIDES
from otofleet.hearing_aid.path_measures import LEAST
from otofleet.hearing_aid.testbox import Curve, Report
from otofleet_cli.output import stdout
from otofleet_cli.plots import save_plot

_KEYS = {
    "delay": "delay_ms",
    "gain_error": "gain_error_db",
    "max_output": "max_output_db_spl",
    "distortion": "distortion_percent",
    "attack": "attack_ms",
    "release": "release_ms",
}
_TITLES = {
    "pesq_change": "PESQ against unprocessed",
    "stoi_change": "STOI against unprocessed",
    "added_stable_gain_db": "stable gain added, dB",
    "cpu_percent": "two ears, % of a core here",
}
_CHART_ROWS = 12
_COLUMN = 4


def document(reports: Sequence[tuple[str, Report]]) -> dict[str, Any]:
    """Each measure's highest value over all ears, and then the whole of each report."""
    measures = [measure for _, report in reports for measure in report.measures if measure.value is not None]
    highest = {
        key: max((measure.value or 0 for measure in measures if measure.name == name), default=None)
        for name, key in _KEYS.items()
    }
    return highest | {"fittings": [{"id": name} | report.model_dump() for name, report in reports]}


def write(name: str, report: Report) -> None:
    for side in SIDES:
        if curves := [curve for curve in report.curves if curve.ear == side]:
            table = Table("Measure", "Found", "Must be", "", title=f"{name} {side} ear".strip(), box=None)
            for measure in (measure for measure in report.measures if measure.ear == side):
                found = "" if measure.value is None else f"{measure.value:g} {measure.unit} "
                verdict = "ok" if measure.passed else "FAILED"
                table.add_row(measure.name.replace("_", " "), found + measure.note, measure.limit, verdict)
            stdout.print(table, *_chart(curves), "", sep="\n")


def write_path(measures: dict[str, float]) -> None:
    table = Table("Measure", "Found", "Must be", "", title="The sound path, with any fitting", box=None)
    for name, value in measures.items():
        least = LEAST.get(name)
        judged = () if least is None else (f"at least {least:g}", "ok" if value >= least else "FAILED")
        table.add_row(_TITLES[name], f"{value:g}", *judged)
    stdout.print(table)


def _chart(curves: Sequence[Curve]) -> list[str]:
    """Each curve is drawn with its input level, and its target with dots where that lies in another row."""
    gains_db = np.array([(curve.target_db, curve.measured_db) for curve in curves])
    step_db = max(1, int(np.ceil(np.ptp(gains_db) / _CHART_ROWS)))
    rows = np.rint(gains_db / step_db).astype(int)
    lines = ["Gain in dB for speech-shaped noise at 50, 65 and 80 dB SPL; . marks a target that differs"]
    for row in range(rows.max(), rows.min() - 1, -1):
        cells = ["." if targeted else "" for targeted in (rows[:, 0] == row).any(axis=0)]
        for number, column in np.argwhere(rows[:, 1] == row):
            cells[column] = str(curves[number].input_db_spl)
        lines.append(f"{row * step_db:4} |" + "".join(cell.rjust(_COLUMN) for cell in cells))
    labels = (str(hz) if hz < 1000 else f"{hz / 1000:.2g}" for hz in curves[0].frequencies_hz)
    return [*lines, " " * 6 + "".join(label.rjust(_COLUMN) for label in labels) + " kHz"]


def save_figure(path: Path, report: Report) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 4.5), layout="constrained")
    for side, axes in zip(SIDES, figure.subplots(1, len(SIDES), sharey=True), strict=True):
        for number, curve in enumerate(curve for curve in report.curves if curve.ear == side):
            colour, hz = f"C{number}", np.array(curve.frequencies_hz)
            axes.semilogx(hz, curve.measured_db, colour, label=f"{curve.input_db_spl} dB SPL")
            axes.semilogx(hz, curve.target_db, colour, linestyle="", marker="+")
            limited = np.array(curve.limited)
            axes.semilogx(hz[limited], np.array(curve.measured_db)[limited], "kx")
            axes.legend(title="+ target   x limiter at work")
        ticks_hz = (250, 500, 1000, 2000, 4000, 6300)
        axes.set_xticks(ticks_hz, map(str, ticks_hz))
        axes.minorticks_off()
        axes.grid(alpha=0.3)
        axes.set(title=f"{side.title()} ear", xlabel="Frequency (Hz)", ylabel="Gain for speech (dB)")
    save_plot(figure, path)
