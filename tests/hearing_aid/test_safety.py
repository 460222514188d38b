"""Nothing makes the output too loud, and nothing makes it jump."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import signal

from hearing_aid.meters import (
    RATE_HZ,
    db_spl,
    envelope_db,
    loudest_10_ms_db_spl,
    path_for,
    play,
    settings_for,
    sine,
    speech_shaped,
)
from otofleet.audiology.fitting import EarFitting, Fitting, Program, Programs
from otofleet.hearing_aid.calibration import EarCalibration
from otofleet.hearing_aid.ear_settings import flat_fitting
from otofleet.hearing_aid.resampler import CARD_RATES_HZ


def tables(shape, low, high):
    values = st.sampled_from([low, high]) | st.floats(low, high)
    return arrays(float, shape, elements=values).map(np.ndarray.tolist)


fittings = st.builds(
    Fitting,
    left=st.builds(
        EarFitting,
        gain_db=tables((7, 19), -20, 80),
        max_output_db_spl=tables(19, 60, 140),
        ceiling_db_spl=st.floats(60, 111),
    ),
    programs=st.builds(
        Programs, quiet=st.builds(Program, offset_db=tables(19, -20, 10), noise_reduction_db=st.floats(0, 30))
    ),
    attack_ms=st.floats(2, 100),
    release_ms=st.floats(20, 3000),
)


@st.composite
def hostile_sounds(draw):
    rng, parts = np.random.default_rng(draw(st.integers(0, 2**32))), []
    for _ in range(draw(st.integers(1, 6))):
        count = np.arange(draw(st.integers(1, 5000)))
        wave = np.sin(count * draw(st.floats(0.001, np.pi)))
        shapes = [wave, np.sign(wave), rng.normal(size=len(count)), count == 0, np.ones(len(count))]
        size = draw(st.sampled_from([0, 1e-40, 1e-3, 1, -1, 99, 1e30, np.inf, np.nan]))
        with np.errstate(invalid="ignore"):
            parts.append(draw(st.sampled_from(shapes)) * size)
    return np.concatenate([*parts, np.zeros(1000)])


@settings(max_examples=150, deadline=None, derandomize=True)
@given(
    fittings,
    hostile_sounds(),
    st.sampled_from(CARD_RATES_HZ),
    st.floats(60, 160),
    st.floats(60, 160),
    st.floats(width=32),
)
def test_nothing_passes_the_ceiling(fitting, sound, rate_hz, microphone_db_spl, receiver_db_spl, model_gain):
    calibration = EarCalibration(
        microphone_full_scale_db_spl=microphone_db_spl, receiver_full_scale_db_spl=receiver_db_spl
    )
    path = path_for(fitting, calibration, rate_hz, volume_db=6)
    path.exchange["gains"], path.exchange["steered_count"] = model_gain, 160
    output = play(path, sound)
    assert np.abs(output).max() <= 1
    assert loudest_10_ms_db_spl(output, rate_hz) - 120 + receiver_db_spl <= fitting.left.ceiling_db_spl
    assert play(path, sine(1000, 80, 0.2, rate_hz))[-100:].any()


def test_a_fitting_that_skipped_validation_cannot_raise_the_device_ceiling():
    ear = flat_fitting(60).left.model_copy(update={"ceiling_db_spl": 150, "max_output_db_spl": (150,) * 19})
    output = play(path_for(Fitting.model_construct(left=ear)), sine(1000, 100, 0.5))
    assert 108 < loudest_10_ms_db_spl(output) <= 111


def test_an_overdriven_square_wave_keeps_its_shape():
    square = np.sign(sine(200, 120, 1))
    output = play(path_for(flat_fitting(30, 100)), square)
    assert loudest_10_ms_db_spl(output) <= 100
    period = RATE_HZ // 200
    assert np.corrcoef(output[-9600:], output[-9600 - period : -period])[0, 1] > 0.99


def test_a_tone_held_at_the_maximum_output_stays_clean():
    ear = flat_fitting(40).left.model_copy(update={"max_output_db_spl": (95,) * 19})
    output = play(path_for(Fitting(left=ear)), sine(1000, 80, 1.6))[-RATE_HZ:]
    power = np.abs(np.fft.rfft(output)) ** 2
    assert db_spl(output) == pytest.approx(95, abs=1)
    assert np.delete(power, 1000).sum() < 1e-4 * power.sum()


def test_silence_and_a_nan_leave_no_trace():
    speech = speech_shaped(65, 1)
    after_nan = play(path_for(flat_fitting(20)), np.concatenate([np.zeros(4799), [np.nan], speech]))
    np.testing.assert_array_equal(after_nan, play(path_for(flat_fitting(20)), np.pad(speech, (4800, 0))))


@pytest.mark.parametrize("fitting", [None, flat_fitting(60)])
def test_an_uncalibrated_ear_adds_no_gain_and_stays_under_minus_20_dbfs(fitting):
    soft = play(path_for(fitting, None, volume_db=6), sine(1000, 60, 0.5))
    assert db_spl(soft[-4800:]) == pytest.approx(60, abs=0.1)
    loud = play(path_for(fitting, None, volume_db=6), speech_shaped(125, 1))
    assert np.abs(loud).max() <= 0.1
    assert loudest_10_ms_db_spl(loud) <= 100


def test_sound_starts_from_silence_and_rises_to_the_saved_volume():
    output = play(path_for(flat_fitting(30), faded_in=False, volume_db=-30), sine(1000, 90, 1.5))
    assert loudest_10_ms_db_spl(output[:2400]) < 40
    assert 89.5 < loudest_10_ms_db_spl(output) < 90.5


def change_during_a_tone(new_settings):
    path, tone = path_for(flat_fitting(20)), sine(1000, 60, 2)
    before = play(path, tone[:RATE_HZ])
    path.settings = new_settings
    return np.concatenate([before, play(path, tone[RATE_HZ:])])


def test_sending_the_same_fitting_again_changes_nothing():
    resent = change_during_a_tone(settings_for(flat_fitting(20)))
    np.testing.assert_array_equal(resent, play(path_for(flat_fitting(20)), sine(1000, 60, 2)))


@pytest.mark.parametrize(
    ("fitting", "controls", "final_db_spl"),
    [
        (flat_fitting(30), {}, 90),
        (flat_fitting(20), {"volume_db": -30}, 50),
        (flat_fitting(20), {"muted": True}, -180),
        (flat_fitting(20, 70), {}, 68.5),
        (flat_fitting(20).model_copy(update={"attack_ms": 100, "release_ms": 20}), {}, 80),
    ],
)
def test_a_change_makes_no_click(fitting, controls, final_db_spl):
    output = change_during_a_tone(settings_for(fitting, **controls))
    assert db_spl(output[-4800:]) == pytest.approx(final_db_spl, abs=0.5)
    above_the_tone = signal.sosfilt(signal.butter(8, 2500, "high", fs=RATE_HZ, output="sos"), output)
    assert loudest_10_ms_db_spl(above_the_tone[-RATE_HZ - 480 :]) < 30


def test_a_louder_fitting_ramps_up():
    level_db = envelope_db(change_during_a_tone(settings_for(flat_fitting(30))))[43_200:91_200:480]
    assert np.diff(level_db).min() > -0.01
    assert np.diff(level_db).max() < 0.5
