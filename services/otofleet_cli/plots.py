"""Saving the picture that a command's `--plot` asks for."""

from pathlib import Path
from typing import TYPE_CHECKING

from otofleet.errors import InputError
from otofleet.files import replacing

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def checked_plot_path(path: Path | None) -> Path | None:
    """A callback for the option, so that a wrong name is refused before any work."""
    if path and path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError(f"{path}: a plot's name must end in .png, .svg or .pdf")
    return path


def save_plot(figure: "Figure", path: Path) -> None:
    """It shows someone's hearing, so only its owner may read it."""
    with replacing(path) as scratch:
        figure.savefig(scratch)
