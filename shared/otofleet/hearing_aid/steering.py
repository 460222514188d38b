"""The slow work beside the sound path: running the denoiser on what was heard, and judging the scene."""

import numpy as np
from scipy import fft

from otofleet.audiology.fitting import ProgramName
from otofleet.denoising.network import Network
from otofleet.dsp.melphase import HOP_SAMPLES, WINDOW_SAMPLES, mel_power
from otofleet.dsp.scene import SCENE_FRAMES, SCENE_SUMS, Scene, describe_scene, scene_sums
from otofleet.errors import InputError
from otofleet.hearing_aid.compiled import Record
from otofleet.hearing_aid.exchange import read_heard
from otofleet.hearing_aid.noise_reduction import STEERING_WINDOW

_WINDOW = (STEERING_WINDOW * np.sqrt(8) / WINDOW_SAMPLES).astype(np.float32)  # scaled as in melphase
_MOST_HOPS_BEHIND = 20
_NOISY_DB_SPL = 55.0
_CLEAR_SPEECH_DB, _NO_SPEECH_DB = 20.0, -10.0
_HYSTERESIS_DB = 3.0


class Steering:
    """Call `catch_up` whenever a hop has passed. The scene is the first ear's."""

    def __init__(self, network: Network, exchange: Record, full_scale_db_spl: float) -> None:
        self._network = network
        self._exchange = exchange
        self._full_scale_db_spl = full_scale_db_spl
        self._state = network.initial_state(len(exchange))
        self._count = 0
        self._sums, self._frames = np.zeros(SCENE_SUMS, np.float32), 0

    def catch_up(self) -> Scene | None:
        """Publish gains for the newest whole hop. Returns a scene every SCENE_FRAMES hops."""
        stop = int(self._exchange["count"].min()) // HOP_SAMPLES * HOP_SAMPLES
        start = max(self._count, stop - _MOST_HOPS_BEHIND * HOP_SAMPLES)
        if start >= stop:
            return None
        heard = read_heard(self._exchange, start - HOP_SAMPLES, stop)
        hops = heard.reshape(len(heard), -1, HOP_SAMPLES).swapaxes(0, 1)
        power = mel_power(fft.rfft(np.concatenate([hops[:-1], hops[1:]], axis=-1) * _WINDOW))
        gains, self._state = self._network.gains(power, self._state)
        if not np.isfinite(gains).all():
            raise InputError("the denoiser model gave gains that are not finite")
        self._exchange["gains"] = gains[-1]
        self._exchange["steered_count"] = self._count = stop

        self._sums += scene_sums(power[:, 0], gains[:, 0])
        self._frames += len(power)
        if self._frames < SCENE_FRAMES:
            return None
        scene = describe_scene(self._sums, self._frames, self._full_scale_db_spl)
        self._sums[:], self._frames = 0, 0
        return scene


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
