"""The audiogram files that training and evaluation read."""

from pathlib import Path

from otofleet.audiogram_files import read_audiogram_file
from otofleet.audiology.curves import Ears

POPULATION_FILE = "nhanes_audiometry.csv"


def population(data: Path) -> Ears:
    """The ears of any audiogram file, or of the NHANES table in a folder."""
    return Ears.of(read_audiogram_file(data / POPULATION_FILE if data.is_dir() else data))


def yardstick(data: Path, name: str) -> Path | None:
    """A file for testing only, if it lies with the population's."""
    path = (data if data.is_dir() else data.parent) / name
    return path if path.is_file() else None
