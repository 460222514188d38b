"""The picture that `--plot` asks for: a row for each audiogram."""

from pathlib import Path

from matplotlib.figure import Figure

from otofleet.audiogram_plots import COLOURS, draw_audiogram, draw_gains
from otofleet.audiology.audiogram import SIDES
from otofleet.audiology.curves import Decibels, Ears
from otofleet.errors import InputError
from otofleet_cli.plots import save_plot

MAX_AUDIOGRAMS = 25


def save_figure(path: Path, ears: Ears, gain_db: Decibels | None = None) -> None:
    rows, columns = len(ears.audiograms), 1 if gain_db is None else 3
    if rows > MAX_AUDIOGRAMS:
        raise InputError(
            f"{path}: a plot holds {MAX_AUDIOGRAMS} audiograms, not {rows}: choose some with --id"
        )
    figure = Figure(figsize=(5.2 * columns, 5.4 * rows), layout="constrained")
    grid = figure.add_gridspec(rows, columns)
    for row, audiogram in enumerate(ears.audiograms):
        draw_audiogram(figure.add_subplot(grid[row, 0]), audiogram)
    for owner, side, gains_db in zip(
        ears.owner, ears.sides, () if gain_db is None else gain_db, strict=False
    ):
        # The right ear is on the left, as a clinician faces the wearer.
        axes = figure.add_subplot(grid[owner, 2 - SIDES.index(side)])
        draw_gains(axes, gains_db, f"{side.title()} ear", COLOURS[side])
    save_plot(figure, path)
