"""A clinician's work, through the API, with the real classifier, recommender and test box."""

import io
import json
import subprocess
import zipfile

import numpy as np
import pytest
import soundfile

from console.rig import SLOPING, typed
from otofleet.audiogram_files import read_audiograms
from otofleet.audiology.fitting import FREQUENCIES_HZ, LEVELS_DB_SPL
from otofleet.messages.device import Consent, Usage
from otofleet_console.clinic.usage import today
from otofleet_console.store import schema
from support import until


def gain_db(fitting, hz=2000, level=65, side="left"):
    return getattr(fitting, side).gain_db[LEVELS_DB_SPL.index(level)][FREQUENCIES_HZ.index(hz)]


def change(change_db, hz=2000, levels=(50, 65, 80)):
    return {
        "gains": [
            {"ear": "left", "level_db_spl": n, "frequency_hz": hz, "change_db": change_db} for n in levels
        ]
    }


def test_a_fitting_is_proposed_adjusted_approved_confirmed_and_restored(site):
    patient = site.patient(fitted=False)
    record = patient.record()
    assert [finding["type"] for finding in record["audiograms"][0]["findings"]] == ["sensorineural"] * 2
    assert (patient.causes(), patient.worn) == (["review"], None)
    first_id, first = patient.approve(), patient.worn
    review = patient.clinician.read(f"/fittings/{first_id}")
    assert review["fitting"] == review["target"] == first.model_dump(mode="json")
    assert review["confirmed_at"] and review["approved_by"] == "clinician"
    assert patient.clinician.read(f"/fittings/{first_id}/test-box")["passed"]
    assert patient.causes() == []

    second_id = patient.revise(adjustment=change(-4), note="Too sharp")
    site.settle()
    assert patient.worn == first
    patient.approve()
    changes_db = [gain_db(patient.worn, hz) - gain_db(first, hz) for hz in (1000, 1600, 2000, 4000)]
    assert changes_db == pytest.approx([0, -2.71, -4, 0], abs=0.02)
    assert patient.worn.right == first.right
    differences = patient.clinician.read(f"/fittings/{second_id}/differences/{first_id}")
    assert [(d["setting"], round(d["after"] - d["before"])) for d in differences] == [
        (f"Left gain at 2000 Hz for {level} dB SPL (dB)", -4) for level in (50, 65, 80)
    ]

    patient.revise(first_id)
    patient.approve()
    assert patient.worn == first
    assert [fitting["origin"] for fitting in patient.record()["fittings"]] == [
        "restored",
        "clinician",
        "recommender",
    ]


def test_two_editors_cannot_overwrite_each_other_and_nothing_unsafe_is_approved(site):
    patient, colleague = site.patient(fitted=False), site.staff("admin")
    seen = colleague.read(patient.path)
    proposal = f"/fittings/{seen['fittings'][0]['id']}"
    patient.revise(adjustment=change(2))
    stale = {"revision": seen["revision"]}
    assert colleague.post(f"{proposal}/revisions", json=stale | {"adjustment": change(-2)}).status_code == 409
    assert colleague.post(f"{proposal}/approval").status_code == 409
    assert colleague.put(patient.path, json=stale | {"name": "Other"}).status_code == 409

    fresh = {"revision": patient.record()["revision"]}
    too_loud = colleague.post(
        f"{proposal}/revisions", json=fresh | {"adjustment": {"ceiling_db_spl": {"left": 120}}}
    )
    assert too_loud.status_code == 422 and "111" in too_loud.text
    jagged = colleague.read(proposal)["fitting"]
    jagged["left"]["gain_db"] = [[25 * (band % 2) - 10 for band in range(19)]] * 7
    refused = colleague.post(f"/fittings/{patient.revise(fitting=jagged)}/approval")
    assert refused.status_code == 409 and "test box" in refused.text
    assert patient.worn is None


def test_another_formula_and_imported_targets_make_proposals(site):
    patient = site.patient(fitted=False)
    clinician, body = patient.clinician, {"revision": patient.record()["revision"]}
    assert "licensed" in clinician.post(f"{patient.path}/proposals", json=body | {"formula": "NAL-NL2"}).text
    clinician.ok("POST", f"{patient.path}/proposals", body | {"formula": "NAL-R"})
    record = patient.assessed()
    assert [(f["basis"]["formula"], f["status"]) for f in record["fittings"]] == [
        ("nal-r", "proposed"),
        ("open", "superseded"),
    ]
    patient.approve()
    assert gain_db(patient.worn, 1000) == pytest.approx(0.05 * (30 + 35 + 45) + 0.31 * 35 + 1, abs=0.05)

    rows = [
        f"{ear},{level},5,8,{gain},14,16"
        for ear in ("left", "right")
        for level, gain in ((50, 14), (65, 12), (80, 9))
    ]
    sheet = "\n".join(["ear,level,250,500,1000,2000,4000", *rows])
    query = {"revision": patient.record()["revision"], "name": "targets.csv"}
    clinician.ok("POST", f"/fittings/{record['fittings'][0]['id']}/targets", content=sheet, params=query)
    patient.approve()
    assert gain_db(patient.worn, 1000) == 12


def test_before_and_after_are_on_one_scale(sqlite_settings, start):
    patient = start(sqlite_settings).patient()
    before_id = patient.record()["fitting_id"]
    everywhere = [each for hz in (250, 500, 1000, 2000, 4000, 6300) for each in change(-6, hz)["gains"]]
    after_id = patient.revise(adjustment={"gains": everywhere})

    def level_db_spl(fitting_id, **query):
        response = patient.clinician.read(
            f"/fittings/{fitting_id}/sound", ear="left", scene="quiet room", **query
        )
        return 120 + 10 * np.log10(2 * np.mean(soundfile.read(io.BytesIO(response.content))[0] ** 2))

    unaided = level_db_spl(before_id, aided=False)
    assert unaided == pytest.approx(68, abs=0.5)
    assert level_db_spl(before_id) > unaided + 2
    assert level_db_spl(before_id) - level_db_spl(after_id) == pytest.approx(6, abs=1)


def test_only_the_newest_audiogram_leads_to_a_fitting_and_mistakes_can_be_removed(site):
    patient = site.patient()
    clinician, newest_id = patient.clinician, patient.record()["audiogram_id"]
    assert clinician.ok("POST", f"{patient.path}/audiograms", SLOPING)["audiogram_ids"] == []
    record = patient.test(typed(0, 0, 0, 5, 10, 15, tested_on="2024-02-28"))
    assert (record["audiogram_id"], len(record["fittings"])) == (newest_id, 1)
    until(lambda: patient.causes() == ["referral"])  # the older test shows that the loss was sudden

    clinician.ok("DELETE", f"/audiograms/{record['audiograms'][1]['id']}")
    assert patient.causes() == []
    assert clinician.delete(f"/audiograms/{newest_id}").status_code == 409
    for bad, why in [
        (typed(25, 30, 35, 45, 55, "loud"), "left air at 8000 Hz"),
        (typed(25, 30, 35, 45, 55, 400), "outside"),
        (SLOPING | {"tested_on": "2999-01-01"}, "future"),
        ({}, "no thresholds"),
    ]:
        response = clinician.post(f"{patient.path}/audiograms", json=bad)
        assert response.status_code == 422 and why in response.json()["detail"]


def test_tests_of_one_day_are_compared_and_removing_the_newest_brings_back_a_proposal(site):
    patient = site.patient(fitted=False)
    first_id = patient.record()["audiogram_id"]
    record = patient.test(typed(70, 70, 75, 80, 90, 95))
    assert "sudden_change" in record["audiograms"][0]["findings"][0]["flags"]
    patient.clinician.ok("DELETE", f"/audiograms/{record['audiogram_id']}")
    proposal = patient.assessed()["fittings"][0]
    assert (proposal["status"], proposal["audiogram_id"], patient.causes()) == (
        "proposed",
        first_id,
        ["review"],
    )


def test_files_of_many_people_never_land_in_one_record(site):
    clinician = site.staff("clinician")
    known = clinician.ok("POST", "/wearers", {"name": "Zoë Müller", "reference": "a1"})["id"]
    assert clinician.post("/wearers", json={"name": "Twin", "reference": "a1"}).status_code == 409
    header = "ear,air_500,air_1000,air_2000,air_4000\n"
    many = f"id,{header}a1,left,30,35,40,50\nb2,left,40,45,50,60\n"

    def post(path, content):
        return clinician.post(path, content=content, params={"name": "booth.csv"})

    assert "2 people" in post(f"/wearers/{known}/audiograms/import", many).json()["detail"]
    assert "whose" in post("/wearers/import", f"{header}left,30,35,40,50\n").json()["detail"]
    assert post("/wearers/import", b"\0\1\2").json()["detail"].startswith("booth.csv")
    assert post("/wearers/import", many).json()["new_wearers"] == 1
    assert post("/wearers/import", many).json() == {"audiogram_ids": [], "new_wearers": 0, "undated": 2}
    assert "whose" in post("/wearers/import", "L500,R500\n20,25\n30,35").json()["detail"]
    misfiled = post(f"/wearers/{known}/audiograms/import", f"id,{header}b2,left,70,70,70,70\n")
    assert "another wearer" in misfiled.json()["detail"]
    assert post(f"/wearers/{known}/audiograms/import", f"{header}right,20,25,30,40\n").is_success
    assert len(clinician.read(f"/wearers/{known}")["audiograms"]) == 2
    assert [wearer["id"] for wearer in clinician.read("/wearers", q="muller ZOE")["items"]] == [known]


def test_triage_ranks_its_reasons(site):
    fading, whistling, waiting, referred, content = (site.patient(name) for name in "ABCDE")
    referred.test(typed(50, 50, 50, 50, 50, 50, gap_db=40, tested_on="2025-01-01"))
    whistling.aid.state.usage = Usage(worn_s=900, whistle_s=120)
    whistling.aid.report()
    waiting.aid.disconnect()
    waiting.revise(adjustment=change(2))
    unapplied_id = waiting.approve()
    with site.records() as tx:
        tx.update(schema.fittings, unapplied_id, approved_at=tx.now - 25 * 3600)
        for patient, hours in ((fading, 2), (content, 9)):
            days = [
                {"day": today(tx) - ago, "worn_s": 3600 * (hours if ago <= 7 else 10)} for ago in range(1, 15)
            ]
            rest = {"wearer_id": patient.id, "limiter_s": 0, "whistle_s": 0, "dose_pa2h": 0}
            tx.run_each(schema.usage_days.insert().values(rest), days)
    site.tidy()

    def listed():
        return [
            (wearer["name"], wearer["reasons"][0]["cause"])
            for wearer in content.clinician.read("/triage")["items"]
        ]

    assert listed() == [("D", "referral"), ("B", "whistling"), ("C", "not_applied"), ("A", "falling_wear")]
    assert "2.0 h a day, down from 10.0" in fading.record()["reasons"][0]["detail"]
    fading.clinician.ok("DELETE", f"{fading.path}/reasons/falling_wear")
    waiting.aid.connect()
    site.tidy()
    assert [name for name, _ in listed()] == ["D", "B"]


@pytest.mark.parametrize("demo", [False, True])
def test_simulated_wearers_are_listed_and_learned_from_only_in_the_demo(sqlite_settings, start, demo):
    admin = start(sqlite_settings, demo=demo).staff("admin")
    audiogram = {"left": {"air": {hz: {"level_db_hl": 40} for hz in (500, 1000, 2000, 4000)}}}
    admin.ok("POST", "/simulations/run/devices", {"audiograms": [audiogram]})
    until(lambda: admin.read("/simulations/run")[0]["proposal_id"])
    assert admin.read("/wearers")["total"] == admin.read("/triage")["total"] == demo
    assert admin.ok("POST", "/jobs", {"kind": "clusters"})["examples"] == demo


def test_a_wearer_is_exported_whole_and_erased_without_trace(site):
    patient, other = site.patient("=Quentin Zzyzx", consent=Consent.CLIPS), site.patient("Stays")
    phone = patient.phone()
    phone.ok("POST", "/me/feedback", {"wants_help": True, "text": "Marmalade crackles"})
    archive = zipfile.ZipFile(io.BytesIO(patient.clinician.read(f"{patient.path}/export").content))
    text = archive.read("record.json").decode()
    assert json.loads(text)["feedback"][0]["text"] == "Marmalade crackles"
    assert "Stays" not in text and "hash" not in text
    assert archive.read("audiograms.csv").splitlines()[1].startswith(b"'=Quentin")
    for name in ("audiograms.csv", "audiograms.fhir.json"):
        assert read_audiograms(archive.read(name), name)[0].left.air[4000].level_db_hl == 55

    patient.aid.disconnect()
    patient.clinician.ok("DELETE", patient.path)
    assert (patient.clinician.get(patient.path).status_code, phone.get("/me").status_code) == (404, 401)
    with site.records() as tx:
        owned = [table for table in schema.metadata.sorted_tables if "wearer_id" in table.c]
        assert [table.name for table in owned if tx.count(table, table.c.wearer_id == patient.id)] == [
            "audit"
        ]
    # Read by another process, since closing a database's file here would drop SQLite's locks on it.
    files = [path for path in site.settings.data_dir.iterdir() if path.is_file()]
    on_disk = subprocess.run(["cat", *files], capture_output=True, check=True).stdout
    assert not any(word in on_disk.lower() for word in (b"zzyzx", b"marmalade"))

    handed_on = {"device_id": patient.aid.id}
    assert "still holds" in other.clinician.put(f"{other.path}/device", json=handed_on).text
    patient.aid.connect()
    assert (patient.worn, patient.aid.state.saved.consent) == (None, Consent.NOTHING)
    other.clinician.ok("PUT", f"{other.path}/device", handed_on)
    site.settle()
    assert patient.worn is not None and other.worn is None
