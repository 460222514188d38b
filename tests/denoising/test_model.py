"""The transform, and what makes the shipped model safe to wear."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from otofleet.denoising.network import Network
from otofleet.denoising.offline import Denoiser, denoise_samples
from otofleet.denoising.safety import safety_problems
from otofleet.dsp import melphase
from otofleet.dsp.levels import float_to_pcm, level_dbfs
from otofleet.errors import InputError
from otofleet.sample_audio import PLACES, sample_scene, speech_clips
from otofleet.speech_scores import mean_scores, si_sdr_db, wideband_pesq

CLEAN, NOISY = sample_scene("street")


def test_the_transform_restores_the_signal():
    samples, _ = melphase.synthesise(melphase.whole_spectrum(NOISY), np.zeros(160, np.float32))
    np.testing.assert_allclose(samples[160:][: len(NOISY)], NOISY, atol=1e-6)


@pytest.mark.parametrize("frequency_hz", [300, 1000, 6000])
def test_a_full_scale_sine_is_0_dbfs_in_its_own_band(frequency_hz):
    sine = np.sin(2 * np.pi * frequency_hz * np.arange(1600) / 16000).astype(np.float32)
    power = melphase.mel_power(melphase.analyse(sine)).mean(axis=0)
    assert power.sum() == pytest.approx(1, abs=0.01)
    assert melphase.BAND_CENTRES_HZ[power.argmax()] == pytest.approx(frequency_hz, rel=0.03)


def test_overshoot_saturates():
    assert float_to_pcm(np.array([1.5, 1, -1, -40], np.float32)).tolist() == [32767, 32767, -32768, -32768]


@settings(derandomize=True, database=None, deadline=None, max_examples=12)
@given(st.lists(st.sampled_from([1, 159, 320, 801]) | st.integers(0, 5000), max_size=30))
def test_any_pieces_beside_any_stream_give_the_whole_file_result(network, sizes):
    own = NOISY[:32_001].copy()
    own[9000:11_000] = 0
    neighbour = np.random.default_rng(len(sizes)).uniform(-1, 1, len(own)).astype(np.float32)
    neighbour[5000:9500] = np.nan
    denoiser = Denoiser(network, 2)
    *pieces, last = np.split(np.stack([own, neighbour]), np.cumsum(sizes, dtype=int), axis=1)
    output = np.hstack([*map(denoiser.process, pieces), denoiser.process(last, last=True)])
    np.testing.assert_allclose(output[0], denoise_samples(network, own), atol=2e-6)


def test_the_delay_is_20_ms(network):
    changed = NOISY.copy()
    changed[16_159:] = 0.3
    difference = denoise_samples(network, changed) - denoise_samples(network, NOISY)
    assert np.flatnonzero(difference)[0] == 16_159 - 319


@pytest.mark.parametrize("bound_db", [0, 6, 12])
def test_attenuation_stays_within_its_bound(network, bound_db):
    noise = NOISY - CLEAN
    loss_db = level_dbfs(noise) - level_dbfs(denoise_samples(network, noise, bound_db))
    assert bound_db - 2 <= loss_db <= bound_db + 0.01


@pytest.mark.parametrize("value", [0, np.nan, np.inf, 1, -1])
def test_silence_nan_and_full_scale_leave_no_trace(network, value):
    _, state = network.gains(
        melphase.mel_power(melphase.whole_spectrum(NOISY))[:, None], network.initial_state(1)
    )
    harsh = np.full(16_000, value, np.float32)
    with np.errstate(invalid="ignore"):
        gains, after = network.gains(melphase.mel_power(melphase.analyse(harsh))[:, None], state)
    np.testing.assert_array_equal(after, state)
    output = denoise_samples(network, np.concatenate([harsh, NOISY]))
    assert np.isfinite(gains).all() and np.isfinite(output).all()
    assert si_sdr_db(CLEAN[16_000:], output[32_000:]) > si_sdr_db(CLEAN[16_000:], NOISY[16_000:]) + 5


def test_the_benefit_holds_over_50_db_of_level(network):
    benefits_db = [
        si_sdr_db(CLEAN, denoise_samples(network, NOISY * s)) - si_sdr_db(CLEAN, NOISY) for s in (0.01, 3.2)
    ]
    assert min(benefits_db) > 6 and np.ptp(benefits_db) < 0.1


def test_speech_in_noise_improves_on_every_score(network):
    clean, noisy = zip(*map(sample_scene, PLACES[:3]), strict=True)
    before, after = (
        mean_scores(clean, noisy),
        mean_scores(clean, [denoise_samples(network, n) for n in noisy]),
    )
    assert after["pesq"] > before["pesq"] + 0.3
    assert after["stoi"] > before["stoi"]
    assert after["si_sdr_db"] > before["si_sdr_db"] + 4


def test_clean_speech_passes_nearly_untouched(network):
    assert min(wideband_pesq(clip, denoise_samples(network, clip)) for clip in speech_clips()) >= 4


def test_the_shipped_model_passes_the_safety_checks(network):
    assert safety_problems(network) == []


def test_the_safety_checks_catch_a_model_that_mutes_everything():
    class Muting(Network):
        def gains(self, mel_power, state):
            return np.zeros_like(mel_power), state

    problems = " ".join(safety_problems(Muting()))
    assert "distorts clean speech" in problems and "off a smoke alarm" in problems


def test_scores_fall_with_the_signal_to_noise_ratio():
    scores = [mean_scores([CLEAN], [CLEAN + (NOISY - CLEAN) * scale]) for scale in (0.1, 1, 8)]
    assert all(scores[0][name] > scores[1][name] > scores[2][name] for name in ("stoi", "si_sdr_db"))
    assert mean_scores([0 * CLEAN], [0 * CLEAN]) == {}


def test_another_file_is_not_taken_for_a_model():
    with pytest.raises(InputError, match="not a denoiser model"):
        Network(b"weights")


def test_a_clear_tone_is_kept_even_if_the_network_would_remove_it():
    class Muting(Network):
        def _run(self, features, state):
            gains, memory = super()._run(features, state)
            return 0 * gains, memory

    muting, noise = Muting(), 0.1 * (NOISY - CLEAN)
    for pitch_hz in (450, 1234, 3100):
        tone = (0.1 * np.sin(2 * np.pi * pitch_hz * np.arange(len(noise)) / 16000)).astype(np.float32)
        assert level_dbfs(denoise_samples(muting, tone + noise)) == pytest.approx(-20, abs=1)
    assert level_dbfs(denoise_samples(muting, noise)) < level_dbfs(noise) - 35
