"""The clinical audiogram, with the symbols of ASHA (1990), and gain curves."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.path import Path
from numpy.typing import ArrayLike

from otofleet.audiology.audiogram import Audiogram, Side, Threshold
from otofleet.audiology.fitting import FREQUENCIES_HZ, LEVELS_DB_SPL

COLOURS: dict[Side, str] = {"left": "#1f4fd1", "right": "#d11f1f"}

_OCTAVES_HZ = (125, 250, 500, 1000, 2000, 4000, 8000)
_BOTTOM_DB_HL = 130
_CHEVRON = np.array([(0.4, 0.7), (1.2, 0), (0.4, -0.7)])
_BRACKET = np.array([(0.6, 0.7), (1.1, 0.7), (1.1, -0.7), (0.6, -0.7)])
_MIRROR = (-1, 1)
_SYMBOLS: dict[tuple[Side, str, bool], str | Path] = {
    ("right", "air", False): "o",
    ("right", "air", True): "^",
    ("right", "bone", False): Path(_CHEVRON * _MIRROR),
    ("right", "bone", True): Path(_BRACKET * _MIRROR),
    ("left", "air", False): "x",
    ("left", "air", True): "s",
    ("left", "bone", False): Path(_CHEVRON),
    ("left", "bone", True): Path(_BRACKET),
}


def draw_audiogram(axes: Axes, audiogram: Audiogram) -> None:
    """Loss grows downwards, and an octave is as long as 20 dB. An arrow marks no response."""
    legend: dict[str, Line2D] = {}
    for side, ear in audiogram.ears().items():
        legend |= _draw_curve(axes, side, "air", ear.air) | _draw_curve(axes, side, "bone", ear.bone)
        for hz, level_db_hl in ear.uncomfortable_db_hl.items():
            axes.text(
                np.log2(hz), level_db_hl, "U", color=COLOURS[side], ha="center", va="center", clip_on=True
            )
    _frequency_axis(axes)
    axes.axhspan(-20, 20, color="0.94", zorder=0)
    axes.set(ylim=(_BOTTOM_DB_HL + 5, -20), yticks=range(-10, _BOTTOM_DB_HL + 1, 10), aspect=1 / 20)
    axes.set_ylabel("Hearing level (dB HL)")
    axes.set_title(f"{audiogram.id[:40]} {audiogram.tested_on or ''}".strip(), parse_math=False)
    axes.legend(legend.values(), legend.keys(), loc="lower left", fontsize="x-small", labelspacing=0.9)


def draw_gains(axes: Axes, gain_db: ArrayLike, title: str, colour: str = "black") -> None:
    """Soft, ordinary and loud speech, from (LEVELS_DB_SPL, FREQUENCIES_HZ) gains."""
    gains_db = np.reshape(gain_db, (len(LEVELS_DB_SPL), -1))
    for level_db_spl, style in ((50, "--"), (65, "-"), (80, ":")):
        row = gains_db[LEVELS_DB_SPL.index(level_db_spl)]
        axes.plot(np.log2(FREQUENCIES_HZ), row, style, color=colour, label=f"{level_db_spl} dB SPL speech")
    _frequency_axis(axes)
    axes.set(ylabel="Insertion gain (dB)", ylim=(-2, max(60, gains_db.max() + 5)))
    axes.set_title(title, parse_math=False)
    axes.legend(loc="upper left", fontsize="x-small")


def _draw_curve(axes: Axes, side: Side, curve: str, thresholds: Mapping[int, Threshold]) -> dict[str, Line2D]:
    colour, symbols = COLOURS[side], {}
    points = sorted(item for item in thresholds.items() if item[0] <= _OCTAVES_HZ[-1])
    if curve == "air":
        heard = [np.nan if point.no_response else point.level_db_hl for _, point in points]
        axes.plot(np.log2([hz for hz, _ in points]), np.array(heard), color=colour, linewidth=1.2)
    for hz, point in points:
        place = np.log2(hz), 120 if point.level_db_hl is None else point.level_db_hl
        marker, size = _SYMBOLS[side, curve, point.masked], 9 if curve == "air" else 20
        (line,) = axes.plot(*place, linestyle="", marker=marker, ms=size, mec=colour, mfc="none", mew=1.4)
        symbols[f"{side} {curve}{', masked' * point.masked}"] = line
        if point.no_response:
            tip = place[0] + (0.3 if side == "left" else -0.3), place[1] + 8
            axes.annotate("", tip, place, arrowprops={"arrowstyle": "->", "color": colour, "shrinkA": 5})
    return symbols


def _frequency_axis(axes: Axes) -> None:
    axes.set_xticks(np.log2(_OCTAVES_HZ), [str(hz) for hz in _OCTAVES_HZ])
    axes.set(xlim=(np.log2(125) - 0.5, np.log2(8000) + 0.5), xlabel="Frequency (Hz)")
    axes.grid(color="0.85", linewidth=0.6)
