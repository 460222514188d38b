"""What the demo leaves to look at and listen to, for one device."""

from pathlib import Path

import numpy as np
import soundfile
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from otofleet.arrays import Floats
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
    ear, fitting = detail.audiogram.left, detail.fitting
    if ear is None or fitting is None or fitting.left is None:
        return
    frequencies_hz = sorted(ear.air)
    hearing.plot(frequencies_hz, [ear.air[hz].level_db_hl or 0 for hz in frequencies_hz], "bx-")
    hearing.set(title="The wearer's left ear", ylabel="threshold, dB HL", ylim=(120, -10))
    curves = dict(zip(LEVELS_DB_SPL, np.array(fitting.left.gain_db), strict=True))
    for level_db_spl, name in ((50, "soft speech"), (65, "normal speech"), (80, "loud speech")):
        gains.plot(FREQUENCIES_HZ, curves[level_db_spl], label=name)
    gains.plot(
        FREQUENCIES_HZ, curves[65] + fitting.programs.noise.offset_db, "k:", label="normal, noise program"
    )
    gains.set(title="The fitting that the device confirmed", ylabel="gain, dB")
    gains.legend()
    for axes in (hearing, gains):
        axes.set(xscale="log", xlabel="Hz", xlim=(180, 8500))
        axes.set_xticks([250, 500, 1000, 2000, 4000, 8000], ["250", "500", "1k", "2k", "4k", "8k"])
        axes.minorticks_off()
        axes.grid(alpha=0.3)
