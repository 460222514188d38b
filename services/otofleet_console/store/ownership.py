"""One program at a time owns the records: a console, or a restore."""

import fcntl
from pathlib import Path
from typing import BinaryIO

from otofleet.errors import OtofleetError


def claim(data_dir: Path) -> BinaryIO:
    """Hold the folder until the file is closed or the process dies."""
    data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    file = (data_dir / "console.lock").open("ab")
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError as error:
        file.close()
        raise OtofleetError(f"{data_dir}: a console is running on this folder; stop it first") from error
    return file
