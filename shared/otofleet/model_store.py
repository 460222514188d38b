"""Where model files live: those that ship with the package, and later ones under their SHA-256."""

import hashlib
from pathlib import Path

from otofleet.errors import InputError
from otofleet.files import write_atomically

_SHIPPED = Path(__file__).parent / "models"


def shipped_model(name: str) -> bytes:
    return (_SHIPPED / name).read_bytes()


class ModelStore:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def add(self, content: bytes) -> str:
        sha256 = hashlib.sha256(content).hexdigest()
        write_atomically(self._folder / sha256, content)
        return sha256

    def read(self, sha256: str) -> bytes:
        try:
            content = (self._folder / sha256).read_bytes()
        except OSError as error:
            raise InputError(f"model {sha256[:12]} is not in the model store: {error.strerror}") from error
        if hashlib.sha256(content).hexdigest() != sha256:
            raise InputError(f"model {sha256[:12]} is damaged: its content does not match its name")
        return content
