"""`otofleet demo`."""

from pathlib import Path
from typing import Annotated

import typer

from otofleet.values import checked
from otofleet_cli.options import FullScale, Kafka
from otofleet_cli.output import JsonFlag
from otofleet_loadtest.plan import Plan


def demo(
    devices: int = 8,
    seconds: Annotated[float, typer.Option(help="How long each device streams.")] = 10,
    wav: Annotated[Path | None, typer.Option(help="Stream this recording, or those in this folder.")] = None,
    full_scale_db_spl: FullScale = 94,
    kafka: Kafka = None,
    out: Annotated[Path, typer.Option(help="Folder for the recordings and plots.")] = Path("otofleet-demo"),
    keep: Annotated[bool, typer.Option("--keep", help="Leave the console running until Ctrl-C.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Run every service with a simulated fleet, and say what happened."""
    from otofleet_cli import demo_run

    plan = checked(Plan, devices=devices, seconds=seconds, full_scale_db_spl=full_scale_db_spl)
    demo_run.run(plan, wav, kafka, out, keep=keep, as_json=as_json)
