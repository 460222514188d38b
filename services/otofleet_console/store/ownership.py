"""One program at a time owns the records, a console or a restore, and one of its threads changes them."""

import fcntl
import threading
from collections.abc import Iterator
from contextlib import contextmanager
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


class Turns:
    """A lock that a busy thread cannot take again past one that waits, as it can a plain lock."""

    def __init__(self) -> None:
        self._next, self._current = threading.Lock(), threading.Lock()

    @contextmanager
    def take(self, timeout_s: float) -> Iterator[None]:
        if taken := self._next.acquire(timeout=timeout_s):
            taken = self._current.acquire(timeout=timeout_s)
            self._next.release()
        if not taken:
            raise TimeoutError("an earlier change has not finished")
        try:
            yield
        finally:
            self._current.release()
