import json

import numpy as np
import pytest
import soundfile
from typer.testing import CliRunner

from hearing_aid.meters import db_spl, sine
from otofleet.errors import InputError
from otofleet.sample_audio import sample_scene
from otofleet_cli.main import build_app

HEADER = "id,ear,age,air_250,air_500,air_1000,air_2000,air_4000,air_8000\n"
LEFT = "a1,left,67,30,35,40,50,60,65\n"


def otofleet(*arguments):
    return CliRunner().invoke(build_app(), [str(word) for word in arguments], catch_exceptions=False)


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "one.csv").write_text(HEADER + LEFT)
    (tmp_path / "two.csv").write_text(HEADER + LEFT + "b2,right,50,20,20,30,40,50,60\n")
    (tmp_path / "text.wav").write_text("not sound")
    soundfile.write("in.wav", sine(1000, 50, 1, 16_000), 16_000, "FLOAT")
    soundfile.write("empty.wav", np.zeros(0), 16_000)


def test_listen_reports_the_delay_that_its_output_has():
    click = np.zeros(48_000)
    click[24_000] = 1e-3
    soundfile.write("click.wav", click, 48_000, "FLOAT")
    result = json.loads(otofleet("listen", "one.csv", "click.wav", "out.wav", "--json").stdout)
    output, _ = soundfile.read("out.wav")
    assert soundfile.info("out.wav").subtype == "FLOAT"
    assert (np.abs(output).argmax() - 24_000) / 48 == pytest.approx(result["delay_ms"], abs=0.2)


@pytest.mark.parametrize(("channels", "form"), [(1, "FLAC"), (2, "WAV"), (3, "WAVEX")])
def test_listen_gives_the_same_sound_from_any_file(channels, form):
    tone = np.tile(sine(1000, 50, 1, 96_000)[:, None], channels)
    if channels == 2:
        tone[:, 1] = 0
    soundfile.write("deep.snd", tone, 96_000, "PCM_24", format=form)
    for name in ("in.wav", "deep.snd"):
        otofleet("listen", "one.csv", name, f"{name}.wav", "--no-denoise")
    (plain, _), (deep, rate_hz) = soundfile.read("in.wav.wav"), soundfile.read("deep.snd.wav")
    assert (rate_hz, deep.shape) == (96_000, (96_000,))
    assert db_spl(deep) == pytest.approx(db_spl(plain), abs=0.2)
    assert db_spl(plain) > 60


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("two.csv in.wav out.wav", "two.csv: it has 2 audiograms"),
        ("one.csv in.wav out.wav --ear right", "one.csv: it has no right ear"),
        ("one.csv text.wav out.wav", "text.wav: not readable"),
        ("one.csv empty.wav out.wav", "empty.wav: the recording is empty"),
        ("one.csv in.wav in.wav", "would replace the input"),
        ("one.csv in.wav out.mp3", "must be a .wav"),
        ("one.csv in.wav out.wav --full-scale-db-spl nan", "outside 60 to 160"),
    ],
)
def test_listen_refuses_bad_input_and_writes_nothing(arguments, cause, tmp_path):
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    with pytest.raises(InputError, match=cause):
        otofleet("listen", *arguments.split())
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before


def test_testbox_reports_every_measure_of_every_person():
    result = otofleet("testbox", "two.csv", "--json")
    report = json.loads(result.stdout)
    assert (result.exit_code, report["passed"]) == (0, True)
    assert [fitting["id"] for fitting in report["fittings"]] == ["a1", "b2"]
    assert report["delay_ms"] < 5
    assert report["gain_error_db"] < 3
    assert report["added_stable_gain_db"] >= 20


def test_testbox_draws_and_fails_when_noise_reduction_gains_nothing(tmp_path):
    for folder in ("clean", "noisy"):
        (tmp_path / folder).mkdir()
        soundfile.write(f"{folder}/same.wav", sample_scene("fan").clean, 16_000)
    result = otofleet("testbox", "one.csv", "--plot", "curves.svg", "--speech", ".")
    assert result.exit_code == 1
    assert "FAILED" in next(line for line in result.stdout.splitlines() if "PESQ" in line)
    assert "65  65" in result.stdout
    assert "80 dB SPL" in (tmp_path / "curves.svg").read_text()
