"""The device's own files. They lie outside the installation, so an upgrade keeps them."""

import fcntl
import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal, TypeVar

from pydantic import Field, ValidationError

from otofleet.errors import OtofleetError
from otofleet.files import write_atomically
from otofleet.hearing_aid.calibration import EarCalibration
from otofleet.messages.device import Consent, Pairing
from otofleet.model_store import ModelStore
from otofleet.values import Value, first_problem
from otofleet_agent.state import Saved

logger = logging.getLogger(__name__)

_Stored = TypeVar("_Stored", bound=Value)


class Identity(Value):
    """`authority` is the PEM certificate of a clinic's own certificate authority."""

    v: Literal[1] = 1
    console_url: str
    pairing: Pairing
    authority: str | None = None


class Card(Value):
    """Sound devices by name, since their numbers change when they are replugged. None is the default."""

    input: str | None = None
    output: str | None = None
    block_samples: int | None = Field(default=None, ge=16, le=4096)


class Calibration(Value):
    """It holds for this `card` only."""

    v: Literal[1] = 1
    card: Card
    left: EarCalibration | None = None
    right: EarCalibration | None = None
    round_trip_ms: float | None = Field(default=None, ge=0, le=1000)


class AlreadyRunning(OtofleetError):
    pass


class Folder:
    def __init__(self, path: Path) -> None:
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.path = path.resolve()
        self.models = ModelStore(self.path / "models")

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Hold the sole right to write here and to use the sound card."""
        with (self.path / "lock").open("a") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise AlreadyRunning(
                    f"{self.path} is in use by a running agent. Stop it first: "
                    "sudo systemctl stop otofleet-agent"
                ) from None
            yield

    def read_identity(self) -> Identity | None:
        return self._read("identity.json", Identity)

    def write_identity(self, identity: Identity) -> None:
        self._write("identity.json", identity)

    def read_calibration(self) -> Calibration | None:
        return self._read("calibration.json", Calibration)

    def write_calibration(self, calibration: Calibration) -> None:
        self._write("calibration.json", calibration)

    def read_saved(self) -> Saved:
        saved = self._read("state.json", Saved) or Saved()
        return saved if (self.path / "consent").exists() else saved.but(consent=Consent.NOTHING)

    def write_saved(self, saved: Saved) -> None:
        """Consent counts only beside a marker, so that deleting can withdraw it even on a full disk."""
        marker = self.path / "consent"
        try:
            self._write("state.json", saved)
            marker.touch()
        except OSError:
            if saved.consent < self.read_saved().consent:
                with suppress(OSError):
                    marker.unlink()
            raise

    def keep_models(self, *wanted: str | None) -> None:
        for file in (self.path / "models").glob("*"):
            if file.name not in wanted:
                file.unlink()

    def _write(self, name: str, value: Value) -> None:
        write_atomically(self.path / name, value.model_dump_json().encode())

    def _read(self, name: str, kind: type[_Stored]) -> _Stored | None:
        """A damaged file counts as absent, and each absence has a safe meaning."""
        file = self.path / name
        try:
            return kind.model_validate_json(file.read_bytes())
        except FileNotFoundError:
            return None
        except ValidationError as error:
            logger.warning("%s is damaged and is ignored: %s", file, first_problem(error))
            return None
