"""Options that several commands share, and turning flags into checked values."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from otofleet.values import checked
from otofleet_cli.plots import checked_plot_path

if TYPE_CHECKING:
    from otofleet.settings import Settings


DataDir = Annotated[Path | None, typer.Option(help="The server's folder.", show_default="otofleet-data")]
Kafka = Annotated[
    str | None, typer.Option(metavar="HOST:PORT", help="Use this broker, with a process per service.")
]
Plot = Annotated[
    Path | None, typer.Option(help="Also draw to this .png, .svg or .pdf file.", callback=checked_plot_path)
]
FullScale = Annotated[float, typer.Option(help="The sound level of a full-scale sine in the recordings.")]


def load_settings(**flags: Any) -> "Settings":
    """Flags first, then the environment, then the defaults."""
    from otofleet.settings import Settings

    return checked(Settings, **{name: value for name, value in flags.items() if value is not None})
