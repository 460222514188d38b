"""The denoiser beside its peers: `python benchmarks/denoiser.py [PAIRS]`.

Speed is audio seconds per CPU second, the median of interleaved rounds. PAIRS is a folder with `clean/` and
`noisy/`, on which quality is scored too.
"""

import os
import sys
import time
from functools import partial
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import noisereduce
import numpy as np
import peers

from otofleet.audio_files import find_recordings
from otofleet.denoising.network import Network
from otofleet.denoising.offline import Denoiser, denoise_samples
from otofleet.messages.frames import CHUNK_SAMPLES
from otofleet.sample_audio import sample_scene
from otofleet.speech_scores import mean_scores
from otofleet_trainer.denoiser.examples import read_pairs

NETWORK = Network()
STREAMS = 128


def timed(process, samples):
    started_s = time.process_time()
    return process(samples), time.process_time() - started_s


def live(streams, samples):
    """Streams that each deliver 40 ms at a time, from samples in to samples out."""
    denoiser, together = (
        Denoiser(NETWORK, streams),
        np.stack([np.roll(samples, 800 * n) for n in range(streams)]),
    )
    chunks = np.array_split(together, len(samples) // CHUNK_SAMPLES, axis=1)
    return None, timed(lambda _: [denoiser.process(chunk) for chunk in chunks], None)[1] / streams


SYSTEMS = {
    "noisereduce": partial(timed, partial(noisereduce.reduce_noise, sr=16_000)),
    "RNNoise": peers.rnnoise,
    "DeepFilterNet3": peers.deepfilternet,
    "Otofleet": partial(timed, partial(denoise_samples, NETWORK)),
}


def speed():
    samples = sample_scene("cafe").noisy[: 150 * CHUNK_SAMPLES]
    systems = SYSTEMS | {f"Otofleet, {streams} live": partial(live, streams) for streams in (1, STREAMS)}
    rounds = [[len(samples) / 16_000 / system(samples)[1] for system in systems.values()] for _ in range(7)]
    medians = dict(zip(systems, np.median(rounds, axis=0), strict=True))
    for name, streams in medians.items():
        print(f"{name:<22}{streams:7.0f} streams per core {streams / medians['RNNoise']:6.1f} R")


def quality(folder):
    clean, noisy = zip(*read_pairs(folder, find_recordings(folder / "clean")), strict=True)
    for name, system in ({"unprocessed": lambda samples: (samples, 0)} | SYSTEMS).items():
        scores = mean_scores(clean, [system(samples)[0] for samples in noisy])
        print(f"{name:<22}" + "  ".join(f"{metric} {value:.3f}" for metric, value in scores.items()))


if __name__ == "__main__":
    speed()
    if sys.argv[1:]:
        quality(Path(sys.argv[1]))
