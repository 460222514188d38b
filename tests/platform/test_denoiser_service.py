import numpy as np
import pytest

from otofleet.denoising.network import Network
from otofleet.dsp.levels import float_to_pcm, level_dbfs
from otofleet.messages.batches import HEADER, RAW, Batch
from otofleet.sample_audio import FULL_SCALE_DB_SPL, sample_scene
from otofleet_denoiser.shadow import ShadowTrial
from otofleet_denoiser.streams import LiveStreams
from otofleet_encoder.service import encode


def encoded(place, sequences, session_id=1, full_scale_db_spl=FULL_SCALE_DB_SPL):
    pcm = np.pad(float_to_pcm(sample_scene(place).noisy), (160, 0))
    headers = np.zeros(len(sequences), HEADER)
    headers["session_id"] = headers["device_id"] = session_id
    headers["sequence"], headers["full_scale_db_spl"] = sequences, full_scale_db_spl
    return encode(Batch(RAW, headers, np.stack([pcm[640 * n : 640 * n + 800] for n in sequences])))


def test_chunks_that_the_bus_repeats_are_denoised_once(network):
    once = LiveStreams(network).denoise(encoded("fan", [0, 1, 2, 3]))
    repeated = LiveStreams(network).denoise(encoded("fan", [0, 1, 2, 1, 2, 3]))
    assert repeated.headers["sequence"].tolist() == [0, 1, 2, 3]
    np.testing.assert_array_equal(repeated.rows, once.rows)


def test_a_reused_slot_holds_nothing_of_the_last_stream(network):
    streams = LiveStreams(network)
    streams.denoise(encoded("cafe", range(30)))
    for _ in range(2):
        streams.slots.forget_idle()
    assert len(streams.slots) == 0
    newcomer = encoded("fan", range(10), session_id=2)
    np.testing.assert_array_equal(streams.denoise(newcomer).rows, LiveStreams(network).denoise(newcomer).rows)


def test_bypass_returns_the_input_even_across_a_model_swap(network):
    streams = LiveStreams(network)
    streams.bypass = True
    first = streams.denoise(encoded("fan", range(20)))
    streams.swap(Network())
    output = np.concatenate([first.rows, streams.denoise(encoded("fan", range(20, 40))).rows]).ravel()[160:]
    np.testing.assert_array_equal(output, float_to_pcm(sample_scene("fan").noisy)[: len(output)])


def test_a_scene_has_the_calibrated_level_of_the_noise(network):
    streams = LiveStreams(network)
    streams.denoise(encoded("fan", range(100)))
    streams.denoise(encoded("fan", range(100), session_id=2, full_scale_db_spl=0))
    (device_id, scene), *uncalibrated = streams.take_scenes().items()
    clean, noisy = sample_scene("fan")
    assert (device_id, uncalibrated) == (1, [])
    assert scene.noise_db_spl == pytest.approx(level_dbfs(noisy - clean) + FULL_SCALE_DB_SPL, abs=3)


def test_a_shadow_trial_reports_without_changing_the_sound(network):
    streams = LiveStreams(network)
    streams.shadow = ShadowTrial("a" * 64, Network())
    batch = encoded("street", range(25))
    np.testing.assert_array_equal(streams.denoise(batch).rows, LiveStreams(network).denoise(batch).rows)
    report = streams.shadow.report()
    assert (report.audio_seconds, report.invalid_chunks) == (1, 0)
    assert report.level_change_db == pytest.approx(0, abs=0.01)
