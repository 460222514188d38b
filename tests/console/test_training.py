"""Jobs from the console, through the trainer service and its worker processes, to models in use."""

import json
import subprocess
import sys

import numpy as np
import pytest
import soundfile

from console.rig import CLINICAL_SERVICES, Aid, wav
from otofleet.audiology.standard import BISGAARD
from otofleet.bus import topics
from otofleet.messages.device import Consent
from otofleet.messages.training import JobReport, jobs_folder
from otofleet.model_store import shipped_model
from otofleet.sample_audio import speech_clips
from otofleet_console.store.schema import jobs
from otofleet_trainer import service as trainer
from support import until

WITH_TRAINER = CLINICAL_SERVICES | {"trainer": trainer.build}


def finished(admin, **order):
    path = f"/jobs/{admin.ok('POST', '/jobs', order)['id']}"
    until(lambda: admin.read(path)["status"] not in ("queued", "running"), timeout_s=400)
    return admin.read(path)


def simulate(site, run, count, seed):
    """Wearers near three standard audiograms, each with a proposal."""
    random, admin = np.random.default_rng(seed), site.staff("admin")

    def ear(name):
        return {
            "air": {
                hz: {"level_db_hl": t.level_db_hl + random.integers(-3, 4)}
                for hz, t in BISGAARD[name].air.items()
            }
        }

    audiograms = [{"left": ear(["N2", "N3", "S2"][number % 3]), "age_years": 70} for number in range(count)]
    pairings = admin.ok("POST", f"/simulations/{run}/devices", {"audiograms": audiograms})
    until(lambda: all(state["proposal_id"] for state in admin.read(f"/simulations/{run}")))
    return pairings, admin.read(f"/simulations/{run}")


def test_later_first_fittings_land_closer_to_a_hidden_preference(settings, start):
    """All like less treble and more bass than the formula gives, and each has a taste of their own too."""
    site = start(settings, WITH_TRAINER, demo=True)
    admin, random = site.staff("admin"), np.random.default_rng(0)
    shared_db = np.linspace(3, -5, 19)

    def proposals_and_preferences(states):
        for state in states:
            review = admin.read(f"/fittings/{state['proposal_id']}")
            preferred_db = np.add(review["target"]["left"]["gain_db"], shared_db + random.normal(0, 1))
            yield state, review["fitting"], preferred_db

    def distance_db(wearers):
        return np.sqrt(
            np.mean([(fitting["left"]["gain_db"] - preferred) ** 2 for _, fitting, preferred in wearers])
        )

    pairings, states = simulate(site, "early", 60, seed=1)
    early = list(proposals_and_preferences(states))
    for state, fitting, preferred_db in early:
        revision = admin.read(f"/wearers/{state['wearer_id']}")["revision"]
        kept = fitting | {"left": fitting["left"] | {"gain_db": preferred_db.tolist()}}
        admin.ok(
            "POST", f"/fittings/{state['proposal_id']}/revisions", {"revision": revision, "fitting": kept}
        )
    admin.ok("POST", "/simulations/early/approvals", {})
    for pairing in pairings:
        Aid(site, pairing).knock()
    site.settle()

    job = finished(admin, kind="offsets")
    assert (job["status"], job["examples"]) == ("offered", 60)
    until(lambda: not any(jobs_folder(site.settings.data_dir).iterdir()))
    admin.ok("PUT", "/models/clusters/active", {"sha256": job["model"]})
    announced = len(site.heard["models.active"])
    until(lambda: len(site.heard["models.active"]) > announced + 2)
    later = list(proposals_and_preferences(simulate(site, "later", 30, seed=2)[1]))
    print(f"RMS distance from the preference: {distance_db(early):.1f} dB, then {distance_db(later):.1f} dB")
    assert distance_db(later) < 0.7 * distance_db(early)
    assert finished(admin, kind="offsets")["status"] == "rejected"


def test_the_classifier_and_clusters_are_retrained_on_the_clinics_data(sqlite_settings, start):
    site = start(sqlite_settings, WITH_TRAINER, demo=True)
    admin = site.staff("admin")
    for state in simulate(site, "clinic", 36, seed=3)[1]:
        audiogram_id = admin.read(f"/wearers/{state['wearer_id']}")["audiogram_id"]
        admin.ok("PUT", f"/audiograms/{audiogram_id}/corrections/left?type=sensorineural")
    for kind in ("clusters", "classifier"):
        job = finished(admin, kind=kind, steps=3)
        assert (job["examples"], job["scores"]["held_out"]) == (36, 9), job["message"]
        assert (job["model"] is not None) == (job["status"] == "offered")


def test_the_denoiser_is_retrained_on_consented_noise(sqlite_settings, start, tmp_path):
    for folder in ("speech", "noise"):
        (tmp_path / folder).mkdir()
    for number, speech in enumerate(speech_clips()):
        soundfile.write(tmp_path / f"speech/{number}.wav", speech, 16000)
        (tmp_path / f"noise/{number}.wav").write_bytes(wav(5, seed=number))
    site = start(sqlite_settings, WITH_TRAINER, training_audio=tmp_path)
    device = site.client(site.patient(consent=Consent.TRAINING).aid.pairing.token)
    for number in range(12):
        device.ok("POST", "/device/clips?training=true", content=wav(5, seed=10 + number))
    job = finished(site.staff("admin"), kind="denoiser", steps=1)
    assert (job["examples"], job["progress"]) == (12, 1), job["message"]
    assert job["scores"]["current_score"] > 1


def test_a_jobs_data_has_no_names_and_goes_with_its_wearer(site):
    patient, admin = site.patient("Wilhelmina"), site.staff("admin")
    job = admin.ok("POST", "/jobs", {"kind": "clusters"})
    assert admin.post("/jobs", json={"kind": "clusters"}).status_code == 409
    [file] = jobs_folder(site.settings.data_dir).glob("*/*")
    [example] = json.loads(file.read_text())["examples"]
    assert (example["person"], example["audiogram"]["id"], example["audiogram"]["tested_on"]) == (0, "", None)
    admin.ok("DELETE", patient.path)
    until(lambda: not file.parent.exists() and admin.read(f"/jobs/{job['id']}")["status"] == "cancelled")


def test_a_candidate_that_fails_its_checks_is_not_offered(bare_site):
    admin = bare_site.staff("admin")
    job_id = admin.ok("POST", "/jobs", {"kind": "denoiser"})["id"]
    with bare_site.records() as tx:
        key = tx.get(jobs, job_id).key
    model = bare_site.settings.model_store.add(shipped_model("classifier.onnx"))
    bare_site.send(topics.TRAINING_REPORTS, JobReport(key=key, status="finished", model=model))
    until(lambda: admin.read(f"/jobs/{job_id}")["status"] == "rejected")
    assert admin.read("/models") == []
    assert admin.post("/rollouts", json={"model": model}).status_code == 404
    assert (
        admin.ok("POST", "/models/classifier", content=bare_site.settings.model_store.read(model))["sha256"]
        == model
    )


@pytest.mark.parametrize(
    ("torch", "message"),
    [
        ("raise ModuleNotFoundError(name='torch')", 'pip install ".[train]"'),
        ("import os; os._exit(9)", "code 9"),
    ],
)
def test_a_trainer_without_torch_or_that_crashes_says_so(
    sqlite_settings, start, tmp_path, monkeypatch, torch, message
):
    (tmp_path / "torch.py").write_text(torch)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    job = finished(start(sqlite_settings, {"trainer": trainer.build}).staff("admin"), kind="classifier")
    assert job["status"] == "failed" and message in job["message"]


def test_the_services_start_without_the_training_libraries():
    program = "import sys, otofleet_trainer.service, otofleet_console.service; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    ).stdout
    assert not {"torch", "sklearn", "pandas", "librosa", "onnx"} & set(loaded.split())
