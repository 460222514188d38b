"""What a wearer can do with their link."""

from console.rig import wav
from otofleet.bus import topics
from otofleet.dsp.scene import Scene
from otofleet.messages.clinical import Scenes
from otofleet.messages.device import Consent
from otofleet_console.store.schema import clips, wearers


def test_controls_and_undo_reach_the_device_until_the_link_is_revoked(site):
    patient = site.patient()
    first, phone = patient.worn, patient.phone()
    patient.aid.disconnect()
    for volume_db in range(-20, 0):
        phone.ok("POST", "/me/requests", {"volume_db": volume_db, "program": "noise"})
    assert phone.read("/me")["device"]["volume_db"] == -1
    assert phone.post("/me/requests", json={"volume_db": 7}).status_code == 422
    saved = patient.aid.connect().state.saved
    assert (saved.volume_db, saved.program) == (-1, "noise")

    patient.revise(adjustment={"noise_reduction_db": {"quiet": 3}})
    patient.approve()
    phone.ok("POST", "/me/requests", {"undo": True})
    site.settle()
    assert patient.aid.state.saved.preset_undone and patient.worn == first
    assert patient.causes() == ["undone"]

    newer = patient.phone()
    assert (phone.get("/me").status_code, newer.get("/me").status_code) == (401, 200)
    patient.clinician.ok("DELETE", f"{patient.path}/link")
    assert newer.get("/me").status_code == 401


def test_consent_falls_at_once_and_rises_only_on_the_device(site):
    patient = site.patient(consent=Consent.TRAINING)
    aid, phone = patient.aid, patient.phone()
    device = site.client(aid.pairing.token)
    device.ok("POST", "/device/clips?training=true", content=wav())
    aid.disconnect()
    phone.ok("POST", "/me/requests", {"consent": Consent.STATISTICS})
    assert site.count(clips) == 0
    phone.ok("POST", "/me/requests", {"consent": Consent.TRAINING})
    assert device.post("/device/clips?training=true", content=wav()).status_code == 403

    aid.connect()
    shown = phone.read("/me")["device"]
    assert (shown["consent"], shown["asked_consent"]) == (Consent.STATISTICS, Consent.TRAINING)
    for consent, status, kept in ((Consent.TRAINING, 204, 1), (Consent.STREAMING, 403, 0)):
        aid.state.adjust(consent=consent)
        aid.report()
        site.settle()
        assert device.post("/device/clips?training=true", content=wav()).status_code == status
        assert site.count(clips) == kept


def test_a_request_for_help_brings_its_moment_and_a_clip_that_expires(site):
    patient, other = site.patient(consent=Consent.CLIPS), site.patient("Other")
    phone, device = patient.phone(), site.client(patient.aid.pairing.token)
    assert other.phone().post("/me/feedback", json={"rating": 3, "with_clip": True}).status_code == 403
    assert device.post("/device/clips", content=wav()).status_code == 403
    scene = Scene(seconds=2, speech_db_spl=70, noise_db_spl=74, noise_octaves_db_spl=[65] * 7)
    site.send(topics.SCENES, Scenes(scenes={patient.aid.id: scene}))
    site.settle()
    phone.ok("POST", "/me/feedback", {"wants_help": True, "text": "Restaurants", "with_clip": True})
    site.settle()
    assert any(request.clip for desired in patient.aid.received for request in desired.requests)
    for bad, status in ((b"RIFF", 422), (wav(1, 44100), 422), (wav(11), 422), (wav(20), 413)):
        assert device.post("/device/clips", content=bad).status_code == status
    device.ok("POST", "/device/clips", content=wav())
    assert device.post("/device/clips", content=wav()).status_code == 403

    record = patient.record()
    [entry] = record["feedback"]
    assert (patient.causes(), entry["moment"]["scene"]["noise_db_spl"]) == (["help"], 74)

    def listen(fitting_id):
        query = {"ear": "left", "clip_id": entry["clip_id"]}
        return patient.clinician.get(f"/fittings/{fitting_id}/sound", params=query).status_code

    assert (listen(record["fitting_id"]), listen(other.record()["fitting_id"])) == (200, 404)
    for days, status in ((29, 200), (31, 404)):
        with site.records() as tx:
            tx.update(clips, entry["clip_id"], created_at=tx.now - days * 24 * 3600)
        site.tidy()
        assert listen(record["fitting_id"]) == status


def test_a_preset_is_chosen_by_ear_with_permission_and_then_needs_approval(site):
    patient = site.patient()
    phone, approved = patient.phone(), patient.worn
    healthy = {"age_years": 70, "symptoms": []}
    assert phone.post("/me/self-fitting", json=healthy).status_code == 403
    patient.clinician.ok("PUT", f"{patient.path}/self-fitting", {"allowed": True})
    assert phone.post("/me/self-fitting/play", json={"comparison": 1, "sound": "a"}).status_code == 409
    assert phone.ok("POST", "/me/self-fitting", healthy | {"symptoms": ["pain"]})["blockers"]
    assert patient.causes() == ["self_fitting"]
    assert phone.post("/me/self-fitting", json=healthy).status_code == 403

    patient.clinician.ok("PUT", f"{patient.path}/self-fitting", {"allowed": True})
    assert not phone.ok("POST", "/me/self-fitting", healthy)["blockers"]

    def play(comparison, sound):
        phone.ok("POST", "/me/self-fitting/play", {"comparison": comparison, "sound": sound})
        site.settle()
        return patient.worn

    assert play(1, "a") not in (approved, play(1, "b"))
    with site.records() as tx:
        tx.update(wearers, patient.id, trial_until=tx.now - 1)
    site.tidy()
    patient.aid.report()
    site.settle()
    assert patient.worn == approved

    while state := phone.read("/me")["self_fitting"]:
        pick = {"comparison": state["comparison"], "sound": "b"}
        preferred = play(**pick)
        phone.ok("POST", "/me/self-fitting/prefer", pick)
        assert phone.post("/me/self-fitting/prefer", json=pick).status_code in (403, 409)
    site.settle()
    assert patient.worn == approved
    patient.approve()
    assert patient.worn == preferred
