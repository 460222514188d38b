"""Signals and meters written apart from the product's, so that the test box is not its own judge."""

import numpy as np
from scipy import signal

from otofleet.audiology.fitting import FREQUENCIES_HZ
from otofleet.audiology.standard import SPEECH_SPECTRUM_DB
from otofleet.hearing_aid.calibration import EarCalibration
from otofleet.hearing_aid.ear_settings import Controls, ear_settings
from otofleet.hearing_aid.path import SoundPath

RATE_HZ = 48_000
FULL_SCALE_DB_SPL = 120
CALIBRATION = EarCalibration(microphone_full_scale_db_spl=120, receiver_full_scale_db_spl=120)


def db_spl(samples):
    return 10 * np.log10(2 * np.mean(np.square(samples, dtype=float)) + 1e-30) + FULL_SCALE_DB_SPL


def scaled(samples, level_db_spl):
    return (samples * 10 ** ((level_db_spl - db_spl(samples)) / 20)).astype(np.float32)


def sine(frequency_hz, level_db_spl, seconds, rate_hz=RATE_HZ):
    time_s = np.arange(round(seconds * rate_hz)) / rate_hz
    return scaled(np.sin(2 * np.pi * frequency_hz * time_s), level_db_spl)


def speech_shaped(level_db_spl, seconds):
    density = 10 ** (np.array(SPEECH_SPECTRUM_DB) / 20) / np.sqrt(FREQUENCIES_HZ)
    taps = signal.firwin2(2047, [0, 80, *FREQUENCIES_HZ, 9000, 24000], [0, 0, *density, 0, 0], fs=RATE_HZ)
    noise = np.random.default_rng(1).normal(size=seconds * RATE_HZ)
    return scaled(signal.oaconvolve(noise, taps, "same"), level_db_spl)


def third_octaves_db(samples):
    hz, power = signal.welch(samples, RATE_HZ, nperseg=8192)
    return np.array([10 * np.log10(power[abs(np.log2((hz + 1) / f)) < 1 / 6].sum()) for f in FREQUENCIES_HZ])


def loudest_10_ms_db_spl(samples, rate_hz=RATE_HZ):
    window = np.ones(rate_hz // 100) / (rate_hz // 100)
    power = signal.oaconvolve(np.square(samples, dtype=float), window).max()
    return 10 * np.log10(2 * power + 1e-30) + FULL_SCALE_DB_SPL


def envelope_db(samples):
    return 20 * np.log10(np.abs(signal.hilbert(samples)) + 1e-15)


def settings_for(fitting, calibration=CALIBRATION, **controls):
    return ear_settings(fitting, "left", calibration, Controls(**controls))


def path_for(fitting, calibration=CALIBRATION, rate_hz=RATE_HZ, faded_in=True, **controls):
    return SoundPath(rate_hz, settings_for(fitting, calibration, **controls), faded_in=faded_in)


def play(path, samples):
    output = np.empty((len(samples), 1), np.float32)
    path.process(np.array(samples, np.float32)[:, None], output)
    return output[:, 0]
