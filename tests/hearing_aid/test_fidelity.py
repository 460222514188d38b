"""The path does what the fitting says."""

from itertools import cycle

import numpy as np
import pytest
from scipy import signal

from hearing_aid.meters import (
    RATE_HZ,
    db_spl,
    envelope_db,
    path_for,
    play,
    settings_for,
    sine,
    speech_shaped,
    third_octaves_db,
)
from otofleet.audiology.fitting import FREQUENCIES_HZ, LEVELS_DB_SPL, Fitting, Program, Programs
from otofleet.audiology.prescription import FORMULAS, prescribe
from otofleet.audiology.standard import BISGAARD, standard_audiogram
from otofleet.hearing_aid.calibration import EarCalibration
from otofleet.hearing_aid.ear_settings import flat_fitting
from otofleet.hearing_aid.offline import SimulatedAid, hear
from otofleet.hearing_aid.path import SoundPath
from otofleet.hearing_aid.resampler import CARD_RATES_HZ
from otofleet.hearing_aid.testbox import refusal, run_testbox

AUDIOGRAMS = ["N1", "N2", "N3", "N4", "N5", "S1", "S2", "S3"]
JUDGED = slice(FREQUENCIES_HZ.index(250), FREQUENCIES_HZ.index(6300) + 1)


def fitted(name, **changes):
    return prescribe(standard_audiogram(name)).model_copy(update=changes)


@pytest.mark.parametrize("level_db_spl", [50, 65, 80])
@pytest.mark.parametrize("name", AUDIOGRAMS)
def test_gain_is_within_3_db_of_the_fitting(name, level_db_spl):
    fitting, noise = fitted(name), speech_shaped(level_db_spl, 3)
    output = hear(noise, RATE_HZ, fitting, denoise=False)
    gain_db = third_octaves_db(output[RATE_HZ:]) - third_octaves_db(noise[RATE_HZ:])
    target_db = fitting.left.gain_db[LEVELS_DB_SPL.index(level_db_spl)]
    assert np.abs(gain_db - target_db)[JUDGED].max() < 3


@pytest.mark.parametrize("name", AUDIOGRAMS)
def test_a_click_peaks_within_5_ms_with_noise_reduction_on(name):
    click = np.zeros(RATE_HZ // 2, np.float32)
    click[RATE_HZ // 4] = 1e-3
    delay_ms = 1000 * (np.abs(hear(click, RATE_HZ, fitted(name))).argmax() - RATE_HZ // 4) / RATE_HZ
    assert 1000 * 2 * 64 / RATE_HZ < delay_ms < 5


@pytest.mark.parametrize("frequency_hz", [500, 800, 1600])
@pytest.mark.parametrize("name", ["N3", "N5", "S2"])
def test_distortion_and_noise_stay_under_1_percent(name, frequency_hz):
    output = hear(sine(frequency_hz, 70, 1.6), RATE_HZ, fitted(name), denoise=False)[-RATE_HZ:]
    power = np.abs(np.fft.rfft(output)) ** 2
    assert np.sqrt(np.delete(power, frequency_hz).sum() / power[frequency_hz]) < 0.01


@pytest.mark.parametrize(("attack_ms", "release_ms"), [(5, 50), (10, 150), (40, 800)])
@pytest.mark.parametrize("name", ["N3", "N5", "S3"])
def test_ansi_attack_and_release_follow_the_settings(name, attack_ms, release_ms):
    path = path_for(fitted(name, attack_ms=attack_ms, release_ms=release_ms), volume_db=-30)
    steps = np.concatenate([sine(2000, 55, 1), sine(2000, 90, 1), sine(2000, 55, 4)])
    level_db = envelope_db(play(path, steps))[round(0.0018 * RATE_HZ) :]
    loud, soft = level_db[RATE_HZ : round(1.9 * RATE_HZ)], level_db[2 * RATE_HZ : 5 * RATE_HZ]
    assert np.flatnonzero(loud > loud[-1] + 3)[-1] / 48 == pytest.approx(attack_ms, rel=0.2)
    assert np.flatnonzero(soft < soft[-1] - 4)[-1] / 48 == pytest.approx(release_ms, rel=0.2)


@pytest.mark.parametrize("rate_hz", CARD_RATES_HZ)
def test_every_card_rate_is_flat_and_free_of_images(rate_hz):
    for frequency_hz in (200, 1000, 6500):
        tone = sine(frequency_hz, 60, 1.5, rate_hz)
        output = play(path_for(flat_fitting(20), rate_hz=rate_hz), tone)[-rate_hz:]
        power = np.abs(np.fft.rfft(output)) ** 2
        assert db_spl(output) == pytest.approx(80, abs=0.2)
        assert np.delete(power, frequency_hz).sum() < 1e-6 * power.sum()


def test_calibration_turns_digital_levels_into_the_prescribed_pressure():
    shortfall_db = [6.0 * (hz < 2000) for hz in FREQUENCIES_HZ]
    calibration = EarCalibration(
        microphone_full_scale_db_spl=110, receiver_full_scale_db_spl=125, receiver_shortfall_db=shortfall_db
    )
    for frequency_hz, receiver_db_spl in ((500, 119), (4000, 125)):
        output = play(path_for(flat_fitting(20), calibration), sine(frequency_hz, 60 + 120 - 110, 0.5))
        assert db_spl(output[-4800:]) - 120 + receiver_db_spl == pytest.approx(80, abs=0.3)


def test_a_program_and_the_volume_add_to_the_gain():
    noise = Program(offset_db=[-6] * len(FREQUENCIES_HZ), noise_reduction_db=0)
    fitting = flat_fitting(20).model_copy(update={"programs": Programs(noise=noise)})
    output = play(path_for(fitting, program="noise", volume_db=2), sine(1000, 60, 0.5))
    assert db_spl(output[-4800:]) == pytest.approx(76, abs=0.2)


def test_pieces_of_any_size_give_the_same_sound():
    noise, fitting = speech_shaped(65, 1), fitted("N3")
    aid, pieces, start = SimulatedAid(fitting), [], 0
    for size in cycle((1, 159, 320, 801)):
        pieces.append(aid.process(noise[start : start + size]))
        if (start := start + size) >= len(noise):
            break
    np.testing.assert_array_equal(np.concatenate(pieces), hear(noise, RATE_HZ, fitting))


def test_the_ears_are_independent():
    settings = np.concatenate([settings_for(fitted("N5")), settings_for(fitted("S1"))])
    noise = speech_shaped(65, 1)
    microphones = np.stack([sine(700, 100, 1), noise], axis=1)
    receivers = np.empty_like(microphones)
    SoundPath(RATE_HZ, settings, faded_in=True).process(microphones, receivers)
    np.testing.assert_array_equal(receivers[:, 1], play(path_for(fitted("S1")), noise))


@pytest.mark.parametrize("rate_hz", [8000, 16_000, 22_050, 44_100, 96_000])
def test_a_recording_keeps_its_rate_and_length_and_gains_the_delay(rate_hz):
    noise = np.random.default_rng(0).normal(0, 1e-3, rate_hz + 7).astype(np.float32)
    output = hear(noise, rate_hz, flat_fitting(0), denoise=False)
    assert len(output) == len(noise)
    lag = np.abs(signal.correlate(output, noise)).argmax() - len(noise) + 1
    assert 1000 * lag / rate_hz == pytest.approx(4.5, abs=0.25)


@pytest.mark.parametrize("formula", FORMULAS)
def test_every_standard_prescription_passes_the_test_box(formula):
    assert [refusal(prescribe(standard_audiogram(name), formula)) for name in BISGAARD] == [None] * 10


def test_the_test_box_names_what_the_path_cannot_realise():
    comb = [[50 * (band % 2) for band in range(len(FREQUENCIES_HZ))]] * len(LEVELS_DB_SPL)
    good = flat_fitting(10).left
    fitting = Fitting(left=good, right=good.model_dump() | {"gain_db": comb})
    report = run_testbox(fitting)
    assert not report.passed
    assert {measure.ear for measure in report.measures if not measure.passed} == {"right"}
    assert "right ear: gain error" in refusal(fitting)
    assert not run_testbox(Fitting()).passed
