"""Warning sounds that neither the trainer nor the safety gate knows, heard for longer than any training example."""

import numpy as np
import pytest
from scipy import signal

from otofleet.denoising.offline import Denoiser
from otofleet.dsp.levels import at_level
from otofleet.sample_audio import SPEECH_DBFS, sample_scene

SAMPLES = 14 * 16_000
TIME_S = np.arange(SAMPLES) / 16_000


def wave(pitch_hz, amplitude=lambda harmonic: harmonic == 1):
    pitch_hz = np.broadcast_to(pitch_hz, SAMPLES)
    phase = 2 * np.pi * np.cumsum(pitch_hz) / 16_000
    return sum(amplitude(n) * np.sin(n * phase) * (n * pitch_hz < 7800) for n in range(1, 26))


def square(harmonic):
    return harmonic % 2 / harmonic


def sawtooth(harmonic):
    return 1 / harmonic


def through_horn(sound):
    return signal.sosfilt(signal.butter(1, (900, 3500), "bandpass", fs=16_000, output="sos"), sound)


def struck(pitch_hz, partials, since_s, decay_s):
    return sum(wave(pitch_hz * ratio) / n for n, ratio in enumerate(partials, 1)) * np.exp(-since_s / decay_s)


ALARMS = {
    "slow whoop": lambda: wave(500 + 200 * (TIME_S % 4), square) * (TIME_S % 4 < 3.5),
    "falling sweep": lambda: wave(1200 - 700 * (TIME_S % 1), sawtooth),
    "uneven two-tone": lambda: wave(np.where(TIME_S % 0.5 < 0.1, 554, 440), square),
    "fast two-tone": lambda: wave(np.where(TIME_S % 0.5 < 0.25, 800, 970), square),
    "two-tone air horn": lambda: through_horn(wave(np.where(TIME_S % 3 < 1.5, 466, 622), sawtooth)),
    "air-raid siren": lambda: sum(wave(p * (1 - 0.2 * np.cos(TIME_S * 0.9)), sawtooth) for p in (430, 516)),
    "car horn": lambda: through_horn(wave(415, sawtooth) + wave(495, sawtooth)) * (TIME_S % 2 < 1.2),
    "steady buzzer": lambda: wave(480, lambda harmonic: harmonic**-0.4),
    "pulsed sounder": lambda: wave(660, square) * (TIME_S % 0.3 < 0.15),
    "medical monitor": lambda: wave(392, lambda n: n <= 5) * ((TIME_S % 0.25 < 0.15) & (TIME_S % 3 < 1.25)),
    "telephone": lambda: wave(np.where(TIME_S % 0.06 < 0.03, 1300, 1700), square) * (TIME_S % 3 < 1),
    "door chime": lambda: struck(np.where(TIME_S % 3 < 0.6, 659, 523), (1, 2.76, 5.4), TIME_S % 3 % 2.4, 0.8),
    "fire bell": lambda: struck(1150, (1, 2.1, 3.4, 4.9), TIME_S % 0.05, 0.08),
}


def losses_db(network, alarm):
    """Alone, in two noises and under speech in each, from the start and after two seconds, at three levels."""
    scenes = [sample_scene(place) for place in ("street", "cafe")]
    sounds = [0 * scenes[0].noisy, *(s.noisy - s.clean for s in scenes), *(s.noisy for s in scenes)]
    alarm = at_level(alarm.astype(np.float32), SPEECH_DBFS)
    alarms = [alarm * scale * (onset_s <= TIME_S) for scale in (0.5, 1, 3) for onset_s in (0, 2)]
    alarms, rests = (
        np.repeat(alarms, len(sounds), axis=0),
        [np.resize(s, SAMPLES) for s in sounds] * len(alarms),
    )
    outputs = Denoiser(network, len(alarms)).process(alarms + rests, last=True)
    return -20 * np.log10(np.vecdot(outputs, alarms) / np.vecdot(alarms, alarms))


@pytest.mark.parametrize("name", ALARMS)
def test_an_unfamiliar_alarm_loses_at_most_3_db(network, name):
    assert losses_db(network, ALARMS[name]()).max() <= 3
