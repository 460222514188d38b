"""The frame of an evaluation's plot."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from otofleet.files import replacing


@contextmanager
def panels(path: Path, title: str, rows: int = 1, columns: int = 1) -> Iterator[list[Axes]]:
    """Give axes to draw on, row by row, and save them when the block ends."""
    figure = Figure(figsize=(max(4.6 * columns, 7), 4.4 * rows), layout="constrained")
    figure.suptitle(title)
    yield list(figure.subplots(rows, columns, squeeze=False).flat)
    with replacing(path, mode=0o644, durable=False) as scratch:
        figure.savefig(scratch)
