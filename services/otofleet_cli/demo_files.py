"""What the demo leaves to look at and listen to, for one device."""

from pathlib import Path

import numpy as np
import soundfile
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from otofleet.arrays import Floats
from otofleet.audiogram_plots import draw_audiogram, draw_gains
from otofleet.audiology.fitting import FREQUENCIES_HZ, LEVELS_DB_SPL
from otofleet.denoising.streams import LAG_SAMPLES
from otofleet.dsp.levels import float_to_pcm, pcm_to_float
from otofleet.dsp.melphase import SAMPLE_RATE_HZ
from otofleet.messages.simulation import SimulatedDetail
from otofleet.spectrograms import draw_spectrogram


def write(stem: Path, before: Floats, returned_pcm: bytes, detail: SimulatedDetail | None) -> None:
    """Write the recording as sent and as it came back, aligned. With `detail`, plot them and the fitting."""
    after = np.frombuffer(returned_pcm, "<i2")[LAG_SAMPLES:][: len(before)]
    before = before[: len(after)]
    soundfile.write(f"{stem}-before.wav", float_to_pcm(before), SAMPLE_RATE_HZ)
    soundfile.write(f"{stem}-after.wav", after, SAMPLE_RATE_HZ)
    if detail is None or not len(after):
        return
    figure = Figure(figsize=(12, 6.5), layout="constrained")
    (sent, hearing), (returned, gains) = figure.subplots(2, 2, width_ratios=(2, 1))
    draw_spectrogram(sent, before, "What the microphone heard")
    draw_spectrogram(returned, pcm_to_float(after), "What came back")
    _draw_fitting(hearing, gains, detail)
    figure.savefig(f"{stem}.png")


def _draw_fitting(hearing: Axes, gains: Axes, detail: SimulatedDetail) -> None:
    fitting = detail.fitting
    draw_audiogram(hearing, detail.audiogram)
    if fitting is None or fitting.left is None:
        return
    draw_gains(gains, fitting.left.gain_db, "The fitting that the device confirmed")
    in_noise_db = np.add(fitting.left.gain_db[LEVELS_DB_SPL.index(65)], fitting.programs.noise.offset_db)
    gains.plot(
        np.log2(FREQUENCIES_HZ),
        in_noise_db,
        color="tab:orange",
        linewidth=1,
        label="65 dB SPL, noise program",
    )
    gains.set_ylim(bottom=min(0, in_noise_db.min()) - 1)
    gains.legend(loc="upper left", fontsize="x-small")
