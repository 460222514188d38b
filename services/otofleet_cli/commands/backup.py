"""`otofleet backup` and `otofleet restore`."""

from pathlib import Path
from typing import Annotated

import typer

from otofleet_cli.options import DataDir, load_settings
from otofleet_cli.output import JsonFlag, print_json, stdout


def _show(verb: str, rows: dict[str, int], as_json: bool) -> None:
    if as_json:
        print_json({"rows": rows})
    else:
        kinds = ("wearers", "audiograms", "fittings", "devices", "models")
        stdout.print(f"{verb} {', '.join(f'{kind}: {rows[kind]}' for kind in kinds)}")


def backup(file: Path, data_dir: DataDir = None, as_json: JsonFlag = False) -> None:
    """Write the records and models to one file, while the server runs or not. It holds health data."""
    from otofleet_console.backup import back_up

    _show("Backed up", back_up(load_settings(data_dir=data_dir), file), as_json)


def restore(
    file: Path,
    replace: Annotated[bool, typer.Option("--replace", help="Overwrite records that are there.")] = False,
    without_revocations: Annotated[
        bool, typer.Option("--without-revocations", help="Go on although the revocation log is lost.")
    ] = False,
    data_dir: DataDir = None,
    as_json: JsonFlag = False,
) -> None:
    """Bring back a backup, less whatever was revoked or erased since. Stop the console first."""
    from otofleet_console import backup

    rows = backup.restore(
        load_settings(data_dir=data_dir), file, replace=replace, without_revocations=without_revocations
    )
    _show("Restored, less whatever was erased or revoked since, from a backup with", rows, as_json)
