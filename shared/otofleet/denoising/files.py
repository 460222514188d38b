"""Denoising files: many at once for speed, and a block at a time so that memory does not follow length."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile

from otofleet.arrays import Floats
from otofleet.audio_files import decoding, find_recordings, open_recording
from otofleet.denoising.network import Network
from otofleet.denoising.offline import Denoiser, finite
from otofleet.denoising.rates import RateBridge, SampleQueue
from otofleet.dsp.levels import float_to_pcm
from otofleet.dsp.melphase import SAMPLE_RATE_HZ
from otofleet.errors import InputError
from otofleet.files import replacing

_STREAMS_AT_ONCE = 32
_BLOCK_SAMPLES = 16 * SAMPLE_RATE_HZ  # of all streams together
_MIN_BLOCK_SAMPLES = SAMPLE_RATE_HZ // 4
_FORMATS = {".wav": "WAV", ".flac": "FLAC", ".aif": "AIFF", ".aiff": "AIFF", ".ogg": "OGG", ".mp3": "MP3"}
_LOSSLESS = ("WAV", "FLAC", "AIFF")
_DEEP_SUBTYPES = ("PCM_24", "PCM_32", "FLOAT", "DOUBLE")
_WAV_LIMIT_BYTES = 2**32 - 2**20


class FileJob(NamedTuple):
    source: Path
    target: Path
    seconds: float
    channels: int


def plan_files(source: Path, target: Path) -> tuple[list[FileJob], list[str]]:
    """What to write where, and what is wrong with the recordings that cannot be read.

    Into a folder, lossless files keep their format and the others become WAV, which loses nothing more.
    """
    if source.resolve() == target.resolve():
        raise InputError(f"{target}: the output would replace the input")
    paths = find_recordings(source)
    if source.is_file() and target.suffix and not target.is_dir():
        if target.suffix.lower() not in _FORMATS:
            raise InputError(f"{target}: the name must end in one of {', '.join(_FORMATS)}")
        targets = {source: target}
    else:
        root = source if source.is_dir() else source.parent
        earlier = target.resolve() if target.resolve().is_relative_to(source.resolve()) else None
        targets = {
            path: target / path.relative_to(root).with_suffix(_lossless_suffix(path))
            for path in paths
            if earlier is None or not path.resolve().is_relative_to(earlier)
        }
    taken = {path.resolve(): path for path in targets}
    jobs, problems = [], []
    for path, output in targets.items():
        try:
            if (other := taken.get(output.resolve())) is not None:
                raise InputError(f"{path}: its output {output} would replace {other} or the result of it")
            with open_recording(path) as file:
                jobs.append(FileJob(path, output, file.frames / file.samplerate, file.channels))
            taken[output.resolve()] = path
        except InputError as error:
            problems.append(str(error))
    return jobs, problems


def _lossless_suffix(path: Path) -> str:
    return path.suffix if _FORMATS.get(path.suffix.lower()) in _LOSSLESS else ".wav"


def denoise_files(
    jobs: list[FileJob], network: Network, max_attenuation_db: float, show: Callable[[float], None]
) -> tuple[list[FileJob], list[str]]:
    """Return the jobs that were done and the problems of the rest. `show` is given the seconds done."""
    done: list[FileJob] = []
    problems = []
    groups = list(_groups(jobs))
    while groups:
        group, done_s = groups.pop(), sum(job.seconds for job in done)
        try:
            for seconds in _denoise_group(group, network, max_attenuation_db):
                show(done_s + seconds)
            done += group
        except InputError as error:  # one damaged file must not cost the others their result
            if len(group) > 1:
                groups += [[job] for job in group]
            else:
                problems.append(str(error))
    return done, problems


def _groups(jobs: list[FileJob]) -> Iterator[list[FileJob]]:
    """Recordings of like length, since a group runs for as long as its longest."""
    group: list[FileJob] = []
    for job in sorted(jobs, key=lambda job: job.seconds):
        full = sum(other.channels for other in group) >= _STREAMS_AT_ONCE
        if group and (full or job.seconds > 1.5 * group[0].seconds + 1):
            yield group
            group = []
        group.append(job)
    if group:
        yield group


def _denoise_group(group: list[FileJob], network: Network, max_attenuation_db: float) -> Iterator[float]:
    edges = np.cumsum([job.channels for job in group])
    denoiser = Denoiser(network, edges[-1], max_attenuation_db)
    needed_samples = int(group[-1].seconds * SAMPLE_RATE_HZ) + _MIN_BLOCK_SAMPLES // 4
    blocks = -(-needed_samples * edges[-1] // _BLOCK_SAMPLES)
    block_samples = max(-(-needed_samples // blocks), _MIN_BLOCK_SAMPLES)
    with ExitStack() as stack:
        tracks = [stack.enter_context(_track(job)) for job in group]
        while not all(track.finished for track in tracks):
            denoised = denoiser.process(np.vstack([track.pull(block_samples).T for track in tracks]))
            for track, streams in zip(tracks, np.split(denoised, edges[:-1]), strict=True):
                track.push(streams.T)
            yield sum(track.written_s for track in tracks)


class _Track:
    """One recording's way in and out. Past its end it supplies silence, which flushes the pipeline."""

    def __init__(self, path: Path, source: soundfile.SoundFile, target: soundfile.SoundFile) -> None:
        self._path, self._source, self._target = path, source, target
        self._bridge = RateBridge(source.samplerate, source.channels)
        self._ready = SampleQueue(source.channels)
        self._unwritten_samples = 0
        self._ended = False
        self.written_s = 0.0

    @property
    def finished(self) -> bool:
        return self._ended and not self._unwritten_samples

    def pull(self, samples: int) -> Floats:
        while len(self._ready) < samples:
            block = np.zeros(
                (samples * self._source.samplerate // SAMPLE_RATE_HZ, self._source.channels), "f4"
            )
            if not self._ended:
                with decoding(self._path):
                    read_samples = len(self._source.read(out=block))
                self._unwritten_samples += read_samples
                self._ended = read_samples < len(block)
            self._ready.put(self._bridge.inward(finite(block)))
        return self._ready.take(samples)

    def push(self, denoised: Floats) -> None:
        output = self._bridge.outward(denoised)[: self._unwritten_samples]
        self._unwritten_samples -= len(output)
        self.written_s += len(output) / self._source.samplerate
        self._target.write(float_to_pcm(output) if self._target.subtype == "PCM_16" else output)


@contextmanager
def _track(job: FileJob) -> Iterator[_Track]:
    with open_recording(job.source) as source, replacing(job.target, mode=0o666, durable=False) as scratch:
        kind, subtype = _FORMATS[job.target.suffix.lower()], None
        if kind in _LOSSLESS and source.subtype in _DEEP_SUBTYPES:
            subtype = source.subtype if soundfile.check_format(kind, source.subtype) else "PCM_24"
        sample_bytes = {None: 2, "PCM_24": 3, "DOUBLE": 8}.get(subtype, 4)
        if kind == "WAV" and source.frames * source.channels * sample_bytes > _WAV_LIMIT_BYTES:
            kind = "RF64"
        try:
            with soundfile.SoundFile(
                scratch, "w", source.samplerate, source.channels, subtype, format=kind
            ) as target:
                yield _Track(job.source, source, target)
        except soundfile.LibsndfileError as error:
            raise InputError(f"{job.target}: cannot be written: {error.error_string}") from error
