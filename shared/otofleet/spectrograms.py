"""Drawing sound."""

import numpy as np
from matplotlib.axes import Axes

from otofleet.arrays import Floats
from otofleet.dsp import melphase
from otofleet.dsp.melphase import SAMPLE_RATE_HZ


def draw_spectrogram(axes: Axes, samples: Floats, title: str) -> None:
    """Colours run from -90 to -25 dBFS in every plot, so that plots can be compared."""
    level_dbfs = 20 * np.log10(np.abs(melphase.whole_spectrum(samples)).T + 1e-9)
    extent = (0, len(samples) / SAMPLE_RATE_HZ, 0, SAMPLE_RATE_HZ / 2000)
    axes.imshow(level_dbfs, cmap="magma", vmin=-90, vmax=-25, origin="lower", aspect="auto", extent=extent)
    axes.set(title=title, xlabel="seconds", ylabel="kHz")
