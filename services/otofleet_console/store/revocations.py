"""The list of what must never come back, kept outside the database so that a restore does not rewind it."""

import os
import re
import secrets
from collections.abc import Sequence
from pathlib import Path


class RevocationLog:
    """Each line is the SHA-256 of a dead secret, or the random id of a wearer or an assignment."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def begin(self) -> None:
        """A log starts with a random line, by which a backup recognises its own."""
        if not self.read():
            self.append([secrets.token_hex(32)])

    def append(self, digests: Sequence[str]) -> None:
        if digests:
            with self.path.open("a", encoding="ascii") as file:
                # The first newline ends any line that a full disk or a crash cut short.
                file.write("\n" + "\n".join(digests))
                file.flush()
                os.fsync(file.fileno())

    def read(self) -> set[str]:
        content = self.path.read_bytes() if self.path.exists() else b""
        return {digest.decode() for digest in re.findall(rb"[0-9a-f]{64}", content)}
