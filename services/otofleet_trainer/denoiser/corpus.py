"""Training recordings, split by file into a training part and a held-out part."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from otofleet.arrays import Floats
from otofleet.audio_files import find_recordings, read_mono
from otofleet.errors import InputError


def _by_folder(paths: Sequence[Path]) -> list[list[Path]]:
    folders = defaultdict(list)
    for path in paths:
        folders[path.parent].append(path)
    return list(folders.values())


def split_files(folder: Path, *, held_out: bool) -> list[Path]:
    """One side of the split: every tenth file of each subfolder, starting at the fifth, is held out.

    With one speaker or noise to a file, held-out scores are then scores on strangers.
    """
    paths = find_recordings(folder)
    if len(paths) < 2:
        raise InputError(f"{folder}: needs at least two recordings, so that one can be held out")
    held = {path for files in _by_folder(paths) for path in files[4::10]} or {paths[-1]}
    return [path for path in paths if (path in held) == held_out]


def excerpt(recording: Floats, samples: int, rng: np.random.Generator) -> Floats:
    """A random stretch along the last axis. A recording that is too short is looped."""
    length = recording.shape[-1]
    if length <= samples:
        return recording.take(np.arange(samples) + rng.integers(length), axis=-1, mode="wrap")
    start = rng.integers(length - samples)
    return recording[..., start : start + samples]


class Corpus:
    """Recordings in memory. A subfolder is drawn by the root of its duration, so small ones are heard."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self._recordings: list[Floats] = []
        weights = []
        for files in _by_folder(paths):
            recordings = [read_mono(path) for path in files]
            lengths = np.array([len(recording) for recording in recordings])
            self._recordings += recordings
            weights.append(lengths / np.sqrt(lengths.sum()))
        self._cumulative = np.cumsum(np.concatenate(weights))

    def pick(self, rng: np.random.Generator) -> Floats:
        return self._recordings[int(np.searchsorted(self._cumulative, rng.random() * self._cumulative[-1]))]

    def excerpt(self, samples: int, rng: np.random.Generator) -> Floats:
        return excerpt(self.pick(rng), samples, rng)
