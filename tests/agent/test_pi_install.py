"""The agent runs on the packages of `deploy/pi/requirements.txt` alone."""

import json
import os
import subprocess
import sys
import sysconfig
import tomllib
from importlib import metadata
from pathlib import Path

import numpy as np
import soundfile
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from hearing_aid.meters import sine

ROOT = Path(__file__).parents[2]
LINES = (ROOT / "deploy/pi/requirements.txt").read_text().splitlines()
WANTED = [Requirement(line) for line in LINES if not line.startswith("#")]


def with_dependencies(requirements):
    found = set()
    for requirement in requirements:
        if not requirement.marker or requirement.marker.evaluate({"extra": ""}):
            further = map(Requirement, metadata.requires(requirement.name) or ())
            found |= {canonicalize_name(requirement.name)} | with_dependencies(further)
    return found


def test_the_light_install_is_a_light_part_of_the_full_one():
    full = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    assert set(WANTED) <= set(map(Requirement, full))
    heavy = {"torch", "faust-streaming", "librosa", "scikit-learn", "pandas", "matplotlib", "sqlalchemy"}
    assert not heavy & with_dependencies(WANTED)


def test_the_agent_runs_with_nothing_else_installed(tmp_path):
    site = tmp_path / "site"
    site.mkdir()
    for name in with_dependencies(WANTED) | {"otofleet"}:
        for top in {file.parts[0] for file in metadata.files(name)} - {"..", "__pycache__"}:
            if not (site / top).exists():
                (site / top).symlink_to(Path(sysconfig.get_path("purelib")) / top)
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join(map(str, (ROOT / "shared", ROOT / "services", site))),
        "OTOFLEET_AGENT_DIR": str(tmp_path / "state"),
    }

    def python(*arguments):
        command = [sys.executable, "-S", *arguments]
        return subprocess.run(command, env=environment, cwd=tmp_path, capture_output=True, text=True)

    assert "No module named 'faust'" in python("-c", "import faust").stderr
    everything = "import otofleet.denoising.safety, otofleet_agent.check, otofleet_agent.calibrate"
    assert python("-c", everything).stderr == ""

    (tmp_path / "ears.csv").write_text("id,ear,air_500,air_1000,air_2000,air_4000\na,left,30,40,50,60\n")
    soundfile.write(tmp_path / "short.wav", sine(1000, 60, 0.2), 48_000)
    assert python("-m", "otofleet_cli", "listen", "ears.csv", "short.wav", "aided.wav").returncode == 0
    assert python("-m", "otofleet_cli", "up").stderr.startswith("otofleet: this command needs")

    soundfile.write(tmp_path / "in.wav", sine(1000, 118, 2), 48_000)
    result = python("-m", "otofleet_cli", "agent", "run", "--wav", "in.wav", "--out", "out.wav", "--json")
    assert (result.returncode, "Traceback" in result.stderr) == (0, False), result.stderr
    assert round(json.loads(result.stdout)["sound"]["seconds"], 2) == 2
    output, _ = soundfile.read(tmp_path / "out.wav")
    assert output.shape == (96_000, 2)
    assert np.abs(output[:64]).max() < 1e-6 < 0.02 < np.abs(output).max() <= 0.1
