"""`otofleet evaluate denoiser`: scores on recorded pairs, and the mel-phase paper's comparison."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import librosa
import noisereduce
import numpy as np
from matplotlib.figure import Figure

from otofleet.arrays import Floats
from otofleet.audio_files import find_recordings
from otofleet.denoising.network import Network
from otofleet.denoising.offline import denoise_samples
from otofleet.denoising.safety import alarm_losses_db
from otofleet.dsp import melphase
from otofleet.dsp.levels import at_level, power_to_db
from otofleet.dsp.melphase import HOP_SAMPLES, SAMPLE_RATE_HZ, WINDOW_SAMPLES
from otofleet.spectrograms import draw_spectrogram
from otofleet.speech_scores import mean_scores, sdr_db
from otofleet_trainer.denoiser.corpus import Corpus, split_files
from otofleet_trainer.denoiser.examples import load_examples, read_pairs
from otofleet_trainer.denoiser.mixing import SPEECH_LEVEL_DBFS
from otofleet_trainer.denoiser.paper import invert_with_phase, mel_to_magnitude
from otofleet_trainer.denoiser.plan import Architecture, Plan
from otofleet_trainer.denoiser.training import Run

Method: TypeAlias = Callable[[Floats], Floats]

PLACES = ("restaurant", "office", "classroom")
_CLIP_SAMPLES = 6 * SAMPLE_RATE_HZ
_SNRS_DB = (0, 5, 10)
_BASELINES: dict[str, Architecture] = {"autoencoder": "autoencoder", "paper's GAN": "paper"}


def _scores(clean: list[Floats], processed: list[Floats]) -> dict[str, float]:
    """The paper does not define its PSNR and MSE. These are of the waveform, whose peak is the clean one's."""
    pairs = list(zip(clean, processed, strict=True))
    errors = [float(np.mean((output - reference) ** 2)) for reference, output in pairs]
    peaks_db = [power_to_db(float(np.max(reference**2))) for reference in clean]
    return {
        **mean_scores(clean, processed),
        "sdr_db": float(np.mean([sdr_db(*pair) for pair in pairs])),
        "psnr_db": float(np.mean(peaks_db) - np.mean([power_to_db(error) for error in errors])),
        "mse": float(np.mean(errors)),
    }


def score_pairs(data: Path, network: Network) -> dict[str, Any]:
    pairs = read_pairs(data, find_recordings(data / "clean"))
    clean, noisy = ([pair[side] for pair in pairs] for side in (0, 1))

    def denoised(recordings: list[Floats], scale: float = 1) -> dict[str, float]:
        return _scores(clean, [denoise_samples(network, samples * scale) / scale for samples in recordings])

    rows = {
        "unprocessed": _scores(clean, noisy),
        "denoised": denoised(noisy),
        "denoised, input 40 dB down": denoised(noisy, 0.01),
        "clean speech, denoised": denoised(clean),
    }
    alarms = {name: {"loss_db": loss_db} for name, loss_db in alarm_losses_db(network).items()}
    return rows["denoised"] | {"tables": {"recordings": rows, "alarms": alarms}}


def compare_methods(
    data: Path, out: Path, network: Network, *, steps: int, clips: int, on_step: Callable[[int], None]
) -> dict[str, Any]:
    """Train the paper's networks on the training part of `data`, and score all methods on the held-out part."""
    methods: dict[str, Method] = {
        "unprocessed": lambda noisy: noisy,
        "spectral gating": partial(noisereduce.reduce_noise, sr=SAMPLE_RATE_HZ),
    }
    examples, held_out = (load_examples(data, held_out=side) for side in (False, True))
    for number, (name, architecture) in enumerate(_BASELINES.items()):
        plan = Plan(architecture=architecture, steps=steps, validate_every=500, validation_examples=clips)
        run = Run(out / architecture, plan)
        for step in run.train(examples, held_out):
            on_step(number * steps + step)
        methods[name] = run.recipe.enhance
    methods["Otofleet"] = partial(denoise_samples, network)

    tables = {}
    for place, clean, noisy in _held_out_places(data, clips):
        outputs = {name: [method(samples) for samples in noisy] for name, method in methods.items()}
        tables[place] = {name: _scores(clean, processed) for name, processed in outputs.items()}
        _draw(
            out / f"{place}.png", {"clean": clean[0]} | {name: first for name, (first, *_) in outputs.items()}
        )
    inversions = {"stored phase": _with_stored_phase, "Griffin-Lim": _with_griffin_lim}
    tables["inverting clean mel frames"] = {
        name: _scores(clean, [invert(samples) for samples in clean]) for name, invert in inversions.items()
    }
    return {"tables": tables}


def _held_out_places(data: Path, clips: int) -> Iterator[tuple[str, list[Floats], list[Floats]]]:
    """Mixtures for each noise subfolder that is named after one of PLACES, or else for all the noise."""
    speech, noises = (
        Corpus(split_files(data / "speech", held_out=True)),
        split_files(data / "noise", held_out=True),
    )
    by_place = {place: paths for place in PLACES if (paths := [p for p in noises if place in p.parent.name])}
    rng = np.random.default_rng(0)
    for place, paths in (by_place or {"noise": noises}).items():
        noise = Corpus(paths)
        clean = [at_level(speech.excerpt(_CLIP_SAMPLES, rng), SPEECH_LEVEL_DBFS) for _ in range(clips)]
        levels_dbfs = SPEECH_LEVEL_DBFS - np.resize(_SNRS_DB, clips)
        noisy = [
            c + at_level(noise.excerpt(_CLIP_SAMPLES, rng), n)
            for c, n in zip(clean, levels_dbfs, strict=True)
        ]
        yield place, clean, noisy


def _with_stored_phase(samples: Floats) -> Floats:
    return invert_with_phase(melphase.mel_power(melphase.whole_spectrum(samples)), samples)


def _with_griffin_lim(samples: Floats) -> Floats:
    magnitude = mel_to_magnitude(melphase.mel_power(melphase.whole_spectrum(samples))).T * melphase.FULL_SCALE
    return librosa.griffinlim(
        magnitude,
        hop_length=HOP_SAMPLES,
        n_fft=WINDOW_SAMPLES,
        window="cosine",
        length=len(samples),
        random_state=0,
    )


def _draw(path: Path, versions: dict[str, Floats]) -> None:
    figure = Figure(figsize=(13, 8), layout="constrained")
    for axes, (name, samples) in zip(figure.subplots(3, 2).flat, versions.items(), strict=True):
        draw_spectrogram(axes, samples, name)
    figure.savefig(path)
