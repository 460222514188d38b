import struct
import tracemalloc

import numpy as np
import pytest
import soundfile
import soxr

from otofleet.audio_files import read_mono
from otofleet.denoising.files import denoise_files, plan_files
from otofleet.denoising.offline import denoise_samples
from otofleet.dsp.levels import level_dbfs
from otofleet.errors import InputError
from otofleet.sample_audio import sample_scene
from otofleet.speech_scores import sdr_db

CLEAN, NOISY = sample_scene("fan")


@pytest.fixture
def denoise(network):
    def run(source, target, bound_db=40):
        jobs, problems = plan_files(source, target)
        return problems + denoise_files(jobs, network, bound_db, lambda seconds: None)[1]

    return run


@pytest.mark.parametrize(
    ("name", "rate_hz", "channels", "subtype"),
    [
        ("a.wav", 8000, 1, "PCM_U8"),
        ("a.WAV", 44_100, 2, "PCM_24"),
        ("a.wav", 96_000, 3, "FLOAT"),
        ("a.wav", 11_025, 1, "ULAW"),
        ("a.flac", 22_050, 1, "PCM_16"),
        ("a.ogg", 48_000, 2, "VORBIS"),
        ("a.mp3", 44_100, 2, "MPEG_LAYER_III"),
    ],
)
def test_any_common_file_comes_out_cleaner_and_aligned(denoise, tmp_path, name, rate_hz, channels, subtype):
    source = tmp_path / name
    soundfile.write(
        source, np.tile(soxr.resample(NOISY, 16000, rate_hz)[:, None], channels), rate_hz, subtype
    )
    assert denoise(source, tmp_path / "out") == []
    (output,) = (tmp_path / "out").iterdir()
    info = soundfile.info(output)
    assert (output.stem, info.samplerate, info.channels) == ("a", rate_hz, channels)
    assert info.frames == len(soundfile.read(source)[0])
    before_db, after_db = (sdr_db(CLEAN[:100_000], read_mono(path)[:100_000]) for path in (source, output))
    assert after_db > before_db + 4


def test_an_extensible_wav_with_an_odd_chunk_keeps_its_duration_and_pitch(tmp_path):
    tone = 0.5 * np.sin(2 * np.pi * 440 * np.arange(96_000) / 96_000)
    soundfile.write(tmp_path / "a.wav", np.tile(tone[:, None], 3), 96_000, "PCM_24", format="WAVEX")
    head, _, data = (tmp_path / "a.wav").read_bytes()[8:].partition(b"data")
    body = head + b"note" + struct.pack("<I", 3) + b"odd\0" + b"data" + data
    (tmp_path / "a.wav").write_bytes(b"RIFF" + struct.pack("<I", len(body)) + body)
    samples = read_mono(tmp_path / "a.wav")
    assert (len(samples), np.abs(np.fft.rfft(samples)).argmax()) == (16_000, 440)


def test_sound_above_8_khz_is_kept_with_the_speech_and_removed_with_the_noise(denoise, tmp_path):
    hiss = np.random.default_rng(0).normal(0, 0.02, 144_001).astype(np.float32)
    soundfile.write(tmp_path / "in.wav", hiss, 48_000, "FLOAT")
    denoise(tmp_path / "in.wav", tmp_path / "same.wav", bound_db=0)
    denoise(tmp_path / "in.wav", tmp_path / "less.wav")
    assert sdr_db(hiss, soundfile.read(tmp_path / "same.wav")[0]) > 60
    assert level_dbfs(soundfile.read(tmp_path / "less.wav")[0]) < level_dbfs(hiss) - 15


def test_a_folder_gives_each_file_its_own_result_despite_bad_ones(denoise, network, tmp_path):
    (tmp_path / "in" / "sub").mkdir(parents=True)
    lengths = {"empty": 0, "one": 1, "short": 161, "a": 50_000, "sub/b": 60_001}
    for stem, length in lengths.items():
        soundfile.write(tmp_path / "in" / f"{stem}.wav", NOISY[:length], 16000, "FLOAT")
    (tmp_path / "in" / "text.wav").write_text("not sound")
    soundfile.write(cut := tmp_path / "in" / "cut.flac", NOISY[:55_000], 16000)
    cut.write_bytes(cut.read_bytes()[:30_000])
    problems = denoise(tmp_path / "in", tmp_path / "out")
    assert [problem.split(": ")[0] for problem in problems] == [str(tmp_path / "in" / "text.wav"), str(cut)]
    assert len([path for path in (tmp_path / "out").rglob("*") if path.is_file()]) == len(lengths)
    for stem, length in lengths.items():
        output = soundfile.read(tmp_path / "out" / f"{stem}.wav")[0]
        np.testing.assert_allclose(output, denoise_samples(network, NOISY[:length]), atol=2e-6)


def test_no_input_is_overwritten(denoise, tmp_path):
    for name in ("a.ogg", "a.wav"):
        soundfile.write(tmp_path / name, NOISY[:8000], 16000)
    original = (tmp_path / "a.wav").read_bytes()
    with pytest.raises(InputError, match="would replace the input"):
        denoise(tmp_path, tmp_path)
    assert "would replace" in denoise(tmp_path / "a.wav", tmp_path)[0]
    assert "a.ogg" in denoise(tmp_path, tmp_path / "out")[0]
    assert (tmp_path / "a.wav").read_bytes() == original


def test_memory_does_not_follow_length(denoise, tmp_path):
    peaks_bytes = []
    for seconds in (40, 200):
        soundfile.write(tmp_path / "in.wav", np.resize(NOISY, seconds * 22_050), 22_050)
        tracemalloc.start()
        denoise(tmp_path / "in.wav", tmp_path / "out.wav")
        peaks_bytes.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks_bytes[1] < 1.5 * peaks_bytes[0]
