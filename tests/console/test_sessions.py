"""Who is admitted, and what is kept of what devices report."""

import pytest

from console.rig import Aid
from otofleet.bus import topics
from otofleet.messages.device import CloseCode, Usage
from otofleet.messages.sessions import Presence
from otofleet_console.fleet import reports, sessions
from otofleet_console.store.schema import devices
from support import until


def state_of(site, aid):
    return site.staff("operator").read(f"/devices/{aid.id}")["state"]


def test_only_a_live_token_is_admitted_and_a_code_works_once(bare_site):
    operator, anyone = bare_site.staff("operator"), bare_site.client()
    enrolled, late = operator.ok("POST", "/devices", {"labels": ["One", "Two"]})
    as_typed = f" {enrolled['code'].lower().replace('-', ' ').replace('0', 'o').replace('1', 'l')}\n"
    pairing = anyone.ok("POST", "/device/pair", {"code": as_typed})
    assert pairing["gateway_url"] == "ws://127.0.0.1:8701/v1/device"
    assert anyone.post("/device/pair", json={"code": enrolled["code"]}).status_code == 401
    with bare_site.records() as tx:
        tx.update(devices, late["id"], code_expires_at=tx.now - 1)
        stored = str(tx.rows(devices.select()))
    assert pairing["token"] not in stored and late["code"] not in stored
    assert anyone.post("/device/pair", json={"code": late["code"]}).status_code == 401

    aid = Aid(bare_site, pairing).connect()
    for wrong in ({"token": "guess"}, {"device_id": late["id"]}, {"device_id": 999}):
        assert Aid(bare_site, pairing | wrong).connect().closed == CloseCode.UNAUTHORISED
    assert (aid.closed, state_of(bare_site, aid)) == (None, "online")

    operator.ok("POST", "/devices/revocation", {"device_ids": [aid.id]})
    assert until(lambda: aid.closed) == CloseCode.UNAUTHORISED
    assert aid.connect().closed == CloseCode.UNAUTHORISED
    assert state_of(bare_site, aid) == "revoked"
    code = operator.ok("POST", f"/devices/{aid.id}/code")["code"]
    assert Aid(bare_site, anyone.ok("POST", "/device/pair", {"code": code})).connect().admitted


def test_a_reboot_is_no_alarm_and_a_cloned_card_is_one(bare_site):
    operator, [first] = bare_site.staff("operator"), bare_site.enrol()
    old_hello = first.connect().session(admitted=False)
    second = Aid(bare_site, first.pairing).connect()
    bare_site.send(topics.REPORTED, Presence(sessions=[old_hello]))
    bare_site.settle()
    assert (first.closed, second.closed) == (CloseCode.REPLACED, None)
    assert operator.read("/alarms")["total"] == 0

    for _ in range(3):
        assert first.connect().closed == CloseCode.REPLACED
    assert second.closed is None
    [alarm] = operator.read("/alarms")["items"]
    assert (alarm["device_id"], alarm["cause"]) == (first.id, "cloned")
    operator.ok("POST", f"/alarms/{first.id}/cloned/acknowledgement")
    assert operator.read("/alarms")["items"][0]["acknowledged_by"] == "operator"
    operator.ok("DELETE", f"/alarms/{first.id}/cloned")
    assert operator.read("/fleet")["alarms"] == 0


def test_wear_time_is_counted_once_across_repeats_reboots_and_restarts(site, monkeypatch):
    monkeypatch.setattr(reports, "USAGE_INTERVAL_S", 0)
    patient = site.patient()
    aid = patient.aid
    for worn_s in (100, 100, 40, 250):
        aid.state.usage = Usage(worn_s=worn_s)
        aid.report()
    site.settle()
    site.stop(), site.start()
    aid.report()
    rebooted = Aid(site, aid.pairing)
    rebooted.state.usage = Usage(worn_s=30)
    rebooted.connect()
    assert sum(day["worn_s"] for day in site.staff("clinician").read(patient.path)["usage"]) == 280


def test_a_lost_direction_is_sent_again_and_a_silent_device_goes_offline(bare_site, monkeypatch):
    operator, [aid] = bare_site.staff("operator"), bare_site.enrol()
    aid.connect()
    del bare_site.aids[aid.session_id]
    operator.ok("PUT", "/fleet/bypass", {"bypassed": True})
    bare_site.settle()
    assert operator.read("/devices", state="behind")["total"] == 1
    bare_site.aids[aid.session_id] = aid
    aid.report()
    bare_site.settle()
    assert aid.state.saved.bypass_denoiser
    assert bare_site.heard["models.active"][-1].bypass_denoiser
    assert operator.read("/devices", state="behind")["total"] == 0

    told = len(aid.received)
    aid.report()
    bare_site.settle()
    assert len(aid.received) == told

    with monkeypatch.context() as patch:
        patch.setattr(sessions, "SILENT_AFTER_S", 0)
        until(lambda: state_of(bare_site, aid) == "offline")
    until(lambda: aid.report() or state_of(bare_site, aid) == "online")


@pytest.mark.parametrize("ahead", [{"epoch": 1, "version": 50}, {"epoch": 70, "version": 1}])
def test_a_device_that_is_ahead_of_the_records_still_follows(sqlite_settings, start, ahead):
    site = start(sqlite_settings, {})
    [aid] = site.enrol()
    aid.state.saved = aid.state.saved.but(bypass_denoiser=True, **ahead)
    assert not aid.connect().state.saved.bypass_denoiser


def test_devices_are_searched_grouped_and_deleted(bare_site):
    operator = bare_site.staff("operator")
    ids = [e["id"] for e in operator.ok("POST", "/devices", {"labels": ["Süd 100%", "Süd 1000", "Nord_1"]})]

    def found(**query):
        return [device["id"] for device in operator.read("/devices", **query)["items"]]

    assert (found(q="SUD"), found(q="100%"), found(q="d_1")) == (ids[:2], ids[:1], ids[2:])
    operator.ok("POST", "/devices/grouping", {"device_ids": ids[1:], "group": "Ward B"})
    operator.ok("PUT", f"/devices/{ids[2]}", {"label": "West"})
    assert (found(group="Ward B"), found(q="west ward"), found(offset=1, limit=1)) == (
        ids[1:],
        ids[2:],
        ids[1:2],
    )
    assert operator.post("/devices/revocation", json={"device_ids": [ids[0], 999]}).status_code == 404
    operator.ok("DELETE", f"/devices/{ids[1]}")
    fleet = operator.read("/fleet")
    assert (fleet["groups"], fleet["states"]["unpaired"]) == ({"": 1, "Ward B": 1}, 2)
