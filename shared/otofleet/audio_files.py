"""Finding and reading the recordings that people have."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import soundfile
import soxr

from otofleet.arrays import Floats
from otofleet.dsp.melphase import SAMPLE_RATE_HZ
from otofleet.errors import InputError

SUFFIXES = frozenset({".wav", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".aif", ".aiff"})
RATES_HZ = range(4_000, 384_001)


def find_recordings(path: Path) -> list[Path]:
    """The file itself, or the audio files anywhere below a folder, sorted and without hidden ones."""
    if path.is_file():
        return [path]
    if not path.is_dir():
        raise InputError(f"{path}: no such file or folder")
    found = sorted(
        file
        for file in path.rglob("*")
        if file.suffix.lower() in SUFFIXES
        and file.is_file()
        and not any(part.startswith(".") for part in file.relative_to(path).parts)
    )
    if not found:
        raise InputError(f"{path}: the folder has no audio files ({', '.join(sorted(SUFFIXES))})")
    return found


@contextmanager
def decoding(path: Path) -> Iterator[None]:
    """Report a decoder's failure as bad input in `path`."""
    try:
        yield
    except soundfile.LibsndfileError as error:
        raise InputError(f"{path}: not readable as audio: {error.error_string}") from error


def open_recording(path: Path) -> soundfile.SoundFile:
    with decoding(path):
        file = soundfile.SoundFile(path)
    if file.samplerate not in RATES_HZ:
        file.close()
        raise InputError(f"{path}: a sample rate of {file.samplerate} Hz is outside 4 to 384 kHz")
    return file


def read_mono(path: Path, *, sample_rate_hz: int = SAMPLE_RATE_HZ, limit_s: float | None = None) -> Floats:
    """The mean of a recording's channels at the given rate, up to `limit_s`. NaN and infinity read as 0."""
    with open_recording(path) as file, decoding(path):
        frames = -1 if limit_s is None else round(limit_s * file.samplerate)
        channels = file.read(frames, dtype="float32", always_2d=True)
    if not len(channels):
        raise InputError(f"{path}: the recording is empty")
    mono = np.nan_to_num(channels, posinf=0, neginf=0).mean(axis=1)
    samples: Floats = (
        mono if file.samplerate == sample_rate_hz else soxr.resample(mono, file.samplerate, sample_rate_hz)
    )
    return samples
