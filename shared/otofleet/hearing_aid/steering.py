"""The slow work beside the sound path: running the denoiser on what was heard, and judging the scene."""

import numpy as np

from otofleet.audiology.fitting import ProgramName
from otofleet.denoising.network import Network
from otofleet.dsp.melphase import HOP_SAMPLES, WINDOW_SAMPLES, analysis_window, mel_power, transform
from otofleet.dsp.scene import SCENE_FRAMES, SCENE_SUMS, Scene, describe_scene, scene_sums
from otofleet.errors import InputError
from otofleet.hearing_aid.compiled import Record
from otofleet.hearing_aid.exchange import read_heard
from otofleet.hearing_aid.noise_reduction import STEERING_WINDOW

_WINDOW = analysis_window(STEERING_WINDOW)
_TURNS = 2
STRIDE_SAMPLES = HOP_SAMPLES // _TURNS
_MOST_STRIDES_BEHIND = 10
_NOISY_DB_SPL = 55.0
_CLEAR_SPEECH_DB, _NO_SPEECH_DB = 20.0, -10.0
_HYSTERESIS_DB = 3.0


class Steering:
    """Call `catch_up` whenever a stride has passed. The scene is the first ear's.

    Every millisecond of age in the gains costs intelligibility. So two runs of the model take turns, half a
    hop apart.
    """

    def __init__(self, network: Network, exchange: Record, full_scale_db_spl: float) -> None:
        self._network = network
        self._exchange = exchange
        self._full_scale_db_spl = full_scale_db_spl
        self._states = [network.initial_state(len(exchange)) for _ in range(_TURNS)]
        self._stride = 0
        self._sums, self._frames = np.zeros(SCENE_SUMS, np.float32), 0

    def catch_up(self) -> Scene | None:
        """Publish gains for the newest whole stride. Returns a scene every SCENE_FRAMES hops."""
        newest = int(min(self._exchange["count"].tolist())) // STRIDE_SAMPLES
        for stride in range(max(self._stride, newest - _MOST_STRIDES_BEHIND) + 1, newest + 1):
            self._steer(stride * STRIDE_SAMPLES, stride % _TURNS)
        self._stride = newest
        if self._frames < SCENE_FRAMES:
            return None
        scene = describe_scene(self._sums, self._frames, self._full_scale_db_spl)
        self._sums[:], self._frames = 0, 0
        return scene

    def _steer(self, count: int, turn: int) -> None:
        power = mel_power(
            transform(read_heard(self._exchange, count - WINDOW_SAMPLES, count)[None] * _WINDOW)
        )
        gains, self._states[turn] = self._network.gains(power, self._states[turn])
        if not np.isfinite(gains).all():
            raise InputError("the denoiser model gave gains that are not finite")
        self._exchange["gains"] = gains[0]
        self._exchange["steered_count"] = count
        if turn == 0:
            self._sums += scene_sums(power[:, 0], gains[:, 0])
            self._frames += 1


class ProgramChooser:
    """Changes program when two scenes in a row call for the same other one."""

    def __init__(self) -> None:
        self.program: ProgramName = "quiet"
        self._suggested: ProgramName = "quiet"

    def hear(self, scene: Scene) -> ProgramName:
        suggested = self._suggest(scene)
        if suggested == self._suggested:
            self.program = suggested
        self._suggested = suggested
        return self.program

    def _suggest(self, scene: Scene) -> ProgramName:
        def favour_db(program: ProgramName) -> float:
            return _HYSTERESIS_DB * (self.program == program)

        snr_db = scene.speech_db_spl - scene.noise_db_spl
        if scene.noise_db_spl < _NOISY_DB_SPL + favour_db("quiet") - _HYSTERESIS_DB:
            return "quiet"
        if snr_db > _CLEAR_SPEECH_DB - favour_db("quiet"):
            return "quiet"
        return "noise" if snr_db < _NO_SPEECH_DB + favour_db("noise") else "speech_in_noise"
