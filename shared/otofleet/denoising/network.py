"""The denoising network in ONNX Runtime: mel band powers in, one gain per band out."""

from itertools import pairwise

import numpy as np

from otofleet.arrays import Floats
from otofleet.dsp.features import AVERAGES, FEATURES_PER_BAND, band_features
from otofleet.dsp.melphase import BANDS
from otofleet.dsp.tones import tone_gains
from otofleet.errors import InputError
from otofleet.inference import open_session
from otofleet.model_store import shipped_model

_SILENCE_POWER = 1e-13
_OVERLOAD_POWER = 0.8


class Network:
    """Holds no stream's state, so one instance serves any number of streams."""

    def __init__(self, model: bytes | None = None) -> None:
        """Load the content of an ONNX file from `otofleet train denoiser`, or else the shipped model."""
        content = shipped_model("denoiser.onnx") if model is None else model
        try:
            self._session = open_session(content)
            self._parts, _, self._units = self._session.get_inputs()[1].shape
            trial, _ = self._run(
                np.zeros((2, 3, FEATURES_PER_BAND, BANDS), np.float32), self.initial_state(3)
            )
        except Exception as error:  # ONNX Runtime's exceptions have no base class of their own
            raise InputError("not a denoiser model from `otofleet train denoiser`") from error
        if trial.shape != (2, 3, BANDS) or not np.isfinite(trial).all():
            raise InputError(f"the denoiser model does not give {BANDS} finite gains per frame")

    def initial_state(self, streams: int) -> Floats:
        """One row per stream."""
        return np.zeros((streams, AVERAGES + self._parts * self._units), np.float32)

    def gains(self, mel_power: Floats, state: Floats) -> tuple[Floats, Floats]:
        """Map (frames, streams, BANDS) powers to linear gains from 0 to 1, and give the next state.

        A frame of digital silence, NaN or overload says nothing about the scene. It gets a gain of 1 and
        leaves its stream's state as it was. A clear tone is kept whatever the network says.
        """
        frame_power = mel_power.sum(axis=-1)
        usable = (frame_power > _SILENCE_POWER) & (frame_power < _OVERLOAD_POWER)
        if usable.all():
            return self._advance(mel_power, state)
        gains, state = np.ones_like(mel_power), state.copy()
        changes = np.flatnonzero((usable[1:] != usable[:-1]).any(axis=1)) + 1
        for start, stop in pairwise([0, *changes, len(usable)]):
            if (rows := usable[start]).any():
                gains[start:stop, rows], state[rows] = self._advance(mel_power[start:stop, rows], state[rows])
        return gains, state

    def _advance(self, mel_power: Floats, state: Floats) -> tuple[Floats, Floats]:
        features, averages = band_features(mel_power, state[:, :AVERAGES])
        gains, memory = self._run(features, state)
        return np.maximum(gains, tone_gains(mel_power)), np.concatenate([averages, *memory], axis=1)

    def _run(self, features: Floats, state: Floats) -> tuple[Floats, Floats]:
        memory = state[:, AVERAGES:].reshape(-1, self._parts, self._units).transpose(1, 0, 2)
        gains, memory = self._session.run(None, {"features": features, "state": np.ascontiguousarray(memory)})
        return gains, memory
