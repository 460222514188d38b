"""Wall time and peak memory of whole commands, start-up included: `python benchmarks/commands.py`."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import soundfile
import soxr

from otofleet.sample_audio import sample_scene


def write_inputs(folder):
    noisy = sample_scene("street").noisy
    soundfile.write(folder / "short.wav", noisy[:48_000], 16_000)
    wide = np.tile(soxr.resample(noisy, 16_000, 48_000)[:, None], 2)
    for name, samples, rate_hz, seconds in (
        ("hour.wav", noisy, 16_000, 3600),
        ("stereo.wav", wide, 48_000, 600),
    ):
        with soundfile.SoundFile(folder / name, "w", rate_hz, samples.ndim) as file:
            for _ in range(round(seconds * rate_hz / len(samples))):
                file.write(samples)
    (folder / "many").mkdir()
    for number in range(1000):
        soundfile.write(folder / "many" / f"{number}.wav", noisy[: 16_000 + 80 * number], 16_000)
    (folder / "one.csv").write_text("id,ear,air_500,air_1000,air_2000,air_4000\na,left,30,40,50,60\n")


COMMANDS = (
    "--help",
    "denoise short.wav out.wav",
    "denoise hour.wav out.wav",
    "denoise stereo.wav out.wav",
    "denoise many out",
    "classify one.csv",
    "recommend one.csv",
    "testbox one.csv",
    "listen one.csv short.wav out.wav --ear left --full-scale-db-spl 120",
    "listen one.csv stereo.wav out.wav --ear left --full-scale-db-spl 120",
    "demo",
)

with tempfile.TemporaryDirectory() as scratch:
    write_inputs(Path(scratch))
    for command in COMMANDS:
        started_s, quiet = time.monotonic(), {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        process = subprocess.Popen(
            [sys.executable, "-m", "otofleet_cli", *command.split()], cwd=scratch, **quiet
        )
        _, status, usage = os.wait4(process.pid, 0)
        failed = "  FAILED" if status else ""
        print(
            f"{time.monotonic() - started_s:6.2f} s {usage.ru_maxrss / 1000:5.0f} MB  {command}{failed}",
            flush=True,
        )
