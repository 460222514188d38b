import numpy as np
import pytest
import soxr

from hearing_aid.meters import RATE_HZ, path_for, play, scaled, sine
from otofleet.hearing_aid.closed_loop import (
    added_stable_gain_db,
    leak,
    music,
    run_loop,
    whistling_gain_db,
)
from otofleet.hearing_aid.ear_settings import flat_fitting
from otofleet.sample_audio import speech_clips


@pytest.fixture(scope="module", params=["speech", "music"])
def sound(request):
    if request.param == "music":
        return music(12, seed=3)
    return soxr.resample(np.concatenate(speech_clips()[1:3]), 16_000, RATE_HZ)[: 12 * RATE_HZ]


def test_the_whistling_gain_of_a_plain_echo_is_its_loss():
    echo = np.zeros(100)
    echo[50] = 0.1
    assert whistling_gain_db(echo) == pytest.approx(20, abs=0.1)


def test_the_canceller_adds_20_db_with_a_leak_that_changes(sound):
    assert added_stable_gain_db([sound], [leak(11), leak(12, 1.5), leak(13)], [20]) == 20


def test_a_sudden_leak_whistles_for_under_half_a_second(sound):
    run = run_loop(flat_fitting(30), sound[: 6 * RATE_HZ], [0 * leak(4), leak(4)])
    assert np.abs(run.excess_db[:30]).max() < 1
    assert run.excess_db[30:33].max() > 6  # so there was a whistle to stop
    assert run.excess_db[35:].max() < 6


def test_a_leak_is_found_behind_a_card_with_unknown_delay(sound):
    run = run_loop(flat_fitting(25), sound, [leak(5, delay_ms=25)])
    assert np.mean(np.abs(run.excess_db[60:]) < 3) > 0.9


def test_gain_backs_off_from_a_leak_too_long_to_cancel(sound):
    two_paths = np.pad(leak(6, 10), (0, 960)) + leak(7, 30)
    run = run_loop(flat_fitting(25), sound, [two_paths])
    assert np.median(run.back_off_db) > 6
    assert np.mean(run.excess_db[40:] > 6) < 0.1


def assert_left_alone(samples):
    path = path_for(flat_fitting(20))
    for part in samples[: len(samples) // 4800 * 4800].reshape(-1, 4800):
        play(path, part)
        assert not path.state[0]["ear"]["canceller"]["cancelling"]
    assert path.exchange["meters"]["whistle_steps"] == 0


def test_without_a_leak_nothing_is_cancelled(sound):
    assert_left_alone(scaled(sound, 65))


@pytest.mark.parametrize("level_db_spl", [60, 100])
def test_an_alarm_is_not_taken_for_a_whistle(level_db_spl):
    assert_left_alone(sine(3100, level_db_spl, 6) * (np.arange(6 * RATE_HZ) % RATE_HZ < RATE_HZ // 2))
