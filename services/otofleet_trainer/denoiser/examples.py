"""The (clean, noisy) examples that a data folder gives: mixed afresh, or cut from recorded pairs."""

from pathlib import Path
from typing import Protocol

import numpy as np

from otofleet.arrays import Floats
from otofleet.audio_files import find_recordings, read_mono
from otofleet.errors import InputError
from otofleet_trainer.denoiser.corpus import Corpus, excerpt, split_files
from otofleet_trainer.denoiser.mixing import Mixtures


class Examples(Protocol):
    def draw(self, samples: int, rng: np.random.Generator) -> Floats:
        """One example, (2, samples): the target, then what the microphone heard."""


def load_examples(data: Path, *, held_out: bool) -> Examples:
    """Read a folder that holds either `speech/` and `noise/` (and maybe `rir/`), or `clean/` and `noisy/`."""
    if (data / "speech").is_dir() and (data / "noise").is_dir():
        speech, noise = (Corpus(split_files(data / kind, held_out=held_out)) for kind in ("speech", "noise"))
        return Mixtures(speech, [noise], rooms=data / "rir")
    if (data / "clean").is_dir() and (data / "noisy").is_dir():
        return RecordedPairs(data, held_out=held_out)
    raise InputError(f"{data}: expected subfolders speech and noise, or clean and noisy")


def read_pairs(data: Path, clean_paths: list[Path]) -> list[Floats]:
    """Each clean file stacked on the file of the same stem and subfolder under `noisy/`."""
    noisy_paths = {p.relative_to(data / "noisy").with_suffix(""): p for p in find_recordings(data / "noisy")}
    pairs = []
    for path in clean_paths:
        partner = noisy_paths.get(path.relative_to(data / "clean").with_suffix(""))
        if partner is None:
            raise InputError(f"{path}: no recording of the same name in {data / 'noisy'}")
        clean, noisy = read_mono(path), read_mono(partner)
        if len(clean) != len(noisy):
            raise InputError(f"{partner}: not as long as {path}, so the two cannot be aligned")
        pairs.append(np.stack([clean, noisy]))
    return pairs


class RecordedPairs:
    def __init__(self, data: Path, *, held_out: bool) -> None:
        self._pairs = read_pairs(data, split_files(data / "clean", held_out=held_out))

    def draw(self, samples: int, rng: np.random.Generator) -> Floats:
        return excerpt(self._pairs[rng.integers(len(self._pairs))], samples, rng)
