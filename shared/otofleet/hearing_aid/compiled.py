"""What the stages' per-sample loops share.

A stage keeps its state in a NumPy record of fixed size, so that running it allocates nothing.
"""

from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar, cast

import numba
import numpy as np

from otofleet.arrays import Floats

Record: TypeAlias = Any
Number: TypeAlias = float | np.float32
_Function = TypeVar("_Function", bound=Callable[..., Any])

STEP_SAMPLES = 16
"""Gains are decided once per step, which is 1 ms at 16 kHz."""

# Sums may be reordered, which vectorises them. NaN and infinity keep their meaning, as the guards need.
OPTIONS: dict[str, Any] = {
    "fastmath": {"reassoc", "contract", "arcp", "nsz"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "_nrt": False,  # no reference counts, and allocating an array fails to compile
}
_INNER: dict[str, Any] = OPTIONS | {"no_cpython_wrapper": True}


def stage(function: _Function) -> _Function:
    """Compile a function that only other compiled functions call."""
    return cast(_Function, numba.njit(function, **_INNER))


def record(**fields: Any) -> np.dtype[np.void]:
    """A record type. A field is a type, or the shape of an array of float32."""
    formats = [("f4", kind) if isinstance(kind, int | tuple) else kind for kind in fields.values()]
    return np.dtype({"names": list(fields), "formats": formats}, align=True)


@stage
def dot(taps: Floats, history: Floats, start: int) -> np.float32:
    """The product of `taps` with as much of `history`, from `start` on."""
    total = np.float32(0)
    for index in range(len(taps)):
        total += taps[index] * history[np.uint64(start + index)]
    return total


@stage
def push(history: Floats, count: int, sample: Number) -> int:
    """Store sample number `count`. From the returned index on, the history reads newest first.

    The array holds its content twice, so that no reader wraps around. Its length is a power of two.
    """
    length = len(history) // 2
    newest = ~count & (length - 1)
    history[newest] = history[newest + length] = sample
    return newest


@stage
def towards(value: float, target: float, step: Number) -> float:
    return float(min(max(target, value - step), value + step))


@stage
def flushed(value: Number) -> Number:
    """Zero in place of a vanishing value, because processors are very slow on subnormal numbers."""
    return 0.0 if -1e-15 < value < 1e-15 else value
