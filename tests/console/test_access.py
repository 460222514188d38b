"""Who may call what, and the guards around signing in."""

import logging
import re

import pytest

from console.rig import PASSWORD, SLOPING
from otofleet.errors import InputError, OtofleetError
from otofleet_console.store.schema import tokens

STAFF = {"admin", "clinician", "operator"}
EVERYONE = STAFF | {"wearer", "device", "stranger"}

# The first pattern that matches a route names all who may call it.
ALLOWED = [
    (r"POST /(session|device/pair)", EVERYONE),
    (r"\w+ /(session|tokens)(/.*)?", STAFF),
    (r"\w+ /(users|audit).*|POST /models/.*|(POST|DELETE) /jobs.*", {"admin"}),
    (r"\w+ /(triage|wearers|audiograms|fittings).*", {"admin", "clinician"}),
    (r"GET /devices.*", STAFF),
    (r"\w+ /(fleet|devices|alarms|rollouts|models|jobs|simulations).*", {"admin", "operator"}),
    (r"\w+ /me(/.*)?", {"wearer"}),
    (r"\w+ /device/.*", {"device"}),
]


def sign_in(browser, name="clinician", password=PASSWORD, **options):
    return browser.post("/session", json={"name": name, "password": password}, **options)


def test_every_route_against_every_role(site):
    site.checks_audit = False
    patient = site.patient(fitted=False)
    callers = {role: site.staff(role) for role in STAFF}
    callers |= {
        "wearer": patient.phone(),
        "device": site.client(patient.aid.pairing.token),
        "stranger": site.client(),
    }
    paths = callers["stranger"].read("/openapi.json")["paths"]
    routes = [(method.upper(), path.removeprefix("/api")) for path in paths for method in paths[path]]
    assert len(routes) > 60
    for method, path in routes:
        allowed = next(names for pattern, names in ALLOWED if re.fullmatch(pattern, f"{method} {path}"))
        for name, client in callers.items():
            status = client.request(method, re.sub("{.*?}", "999", path), json={}).status_code
            assert status < 500 and (status in (401, 403)) == (name not in allowed), (
                name,
                method,
                path,
                status,
            )


def test_an_operator_learns_nothing_of_a_wearer(site, caplog):
    caplog.set_level(logging.INFO)
    patient, operator = site.patient("Wilhelmina"), site.staff("operator")
    patient.clinician.read("/wearers", q="Wilhelmina")
    shown = " ".join(operator.get(path).text for path in ("/devices", "/fleet", "/alarms", "/simulations/x"))
    assert not re.search("Wilhelmina|gain|level_db|wearer", shown)
    assert operator.get(f"/simulations/x/devices/{patient.aid.id}").status_code == 404
    assert operator.post(f"/devices/{patient.aid.id}/code").status_code == 409
    patient.revise(adjustment={"noise_reduction_db": {"quiet": 3}})
    assert (
        operator.ok("POST", "/simulations/x/approvals", {"device_ids": [patient.aid.id]})["fitting_ids"] == {}
    )

    trail = site.staff("admin").read("/audit", wearer_id=patient.id, limit=1000)["items"]
    assert {"wearer.add", "wearer.read", "audiogram.add", "fitting.approve"} <= {e["action"] for e in trail}
    logged = [record.getMessage() for record in caplog.records if not record.name.startswith("http")]
    assert "Wilhelmina" not in str([trail, logged, site.heard])


def test_a_browser_needs_its_cookie_and_its_csrf_token(bare_site):
    browser = bare_site.client()
    assert sign_in(browser, "admin", "admin").status_code == 401
    bare_site.staff("clinician", PASSWORD)
    assert sign_in(browser, headers={"Sec-Fetch-Site": "cross-site"}).status_code == 403
    response = sign_in(browser, " Clinician ")
    assert {"httponly", "samesite=strict"} <= set(response.headers["set-cookie"].lower().split("; "))
    assert response.headers["cache-control"] == "no-store"
    for proof, status in (("", 403), ("0" * 64, 403), (response.json()["csrf_token"], 201)):
        browser.headers["X-CSRF-Token"] = proof
        assert browser.post("/wearers", json={"name": "A"}).status_code == status
    assert bare_site.client(browser.cookies["otofleet_session"]).get("/wearers").status_code == 401

    elsewhere = bare_site.client()
    sign_in(elsewhere)
    assert browser.put("/session/password", json={"current": "wrong", "new": PASSWORD * 2}).status_code == 422
    assert browser.put("/session/password", json={"current": PASSWORD, "new": "short"}).status_code == 422
    browser.ok("PUT", "/session/password", {"current": PASSWORD, "new": PASSWORD * 2})
    assert (elsewhere.get("/wearers").status_code, sign_in(elsewhere).status_code) == (401, 401)
    assert sign_in(elsewhere, password=PASSWORD * 2).is_success
    with bare_site.records() as tx:
        tx.run(tokens.update().where(tokens.c.for_browser).values(expires_at=tx.now - 1))
    assert elsewhere.get("/wearers").status_code == 401


def test_tokens_end_when_revoked_or_with_their_user(bare_site):
    admin, clinician = bare_site.staff("admin"), bare_site.staff("clinician")
    script = bare_site.client(clinician.ok("POST", "/tokens", {"label": "script"})["token"])
    token_id = script.read("/tokens")[-1]["id"]
    assert admin.delete(f"/tokens/{token_id}").status_code == 404
    clinician.ok("DELETE", f"/tokens/{token_id}")
    assert script.get("/wearers").status_code == 401

    ids = {user["name"]: user["id"] for user in admin.read("/users")}
    assert admin.put(f"/users/{ids['admin']}", json={"role": "operator"}).status_code == 409
    admin.ok("PUT", f"/users/{ids['clinician']}", {"role": "operator"})
    assert clinician.get("/wearers").status_code == 403
    for disabled in (True, False):
        admin.ok("PUT", f"/users/{ids['clinician']}", {"role": "clinician", "disabled": disabled})
        assert clinician.get("/wearers").status_code == 401
    admin.ok("POST", "/users", {"name": "Bo", "role": "operator", "password": PASSWORD})
    assert sign_in(bare_site.client(), "bo").json()["role"] == "operator"


def test_guessing_is_slowed_and_success_is_not(sqlite_settings, start):
    site = start(sqlite_settings, {})
    anyone = site.client()
    site.staff("clinician", PASSWORD), site.staff("admin", PASSWORD)
    assert [sign_in(anyone, password="wrong").status_code for _ in range(11)] == [401] * 10 + [429]
    assert (sign_in(anyone).status_code, sign_in(anyone, "admin").status_code) == (429, 200)
    assert len(site.enrol(55)) == 55
    guesses = [
        anyone.post("/device/pair", json={"code": "AAAA"}, headers={"X-Forwarded-For": f"192.0.2.{number}"})
        for number in range(51)
    ]
    assert [response.status_code for response in guesses] == [401] * 50 + [429]


def test_bad_and_oversized_bodies_get_one_line(bare_site):
    admin = bare_site.staff("admin")
    as_json = {"Content-Type": "application/json"}
    for content in (
        b"{",
        b'{"name": "a\\u0000"}',
        b'{"name": "\\ud800"}',
        b'{"name": " "}',
        b'{"name": "a", "\\ud800": 1}',
    ):
        response = admin.post("/wearers", content=content, headers=as_json)
        assert response.status_code == 422 and "\n" not in response.json()["detail"]
    assert admin.post("/wearers", content=b" " * 300_000, headers=as_json).status_code == 413
    assert admin.post("/wearers", content=iter([b" " * 100_000] * 3), headers=as_json).status_code == 413
    assert admin.get(f"/wearers/{2**70}").status_code == 422
    assert admin.get("/wearers", params={"q": "\0"}).status_code == 422
    assert admin.post("/wearers/999/audiograms", json=SLOPING).status_code == 404
    assert admin.post("/models/denoiser", content=b"not a model").status_code == 422


def test_the_console_refuses_to_start_in_the_clear_or_twice(sqlite_settings, start):
    with pytest.raises(InputError, match="TLS"):
        start(sqlite_settings, {}, host="127.0.0.2")
    start(sqlite_settings, {})
    with pytest.raises(OtofleetError, match="a console is running"):
        start(sqlite_settings, {})


def test_a_declared_proxy_is_believed_about_tls(sqlite_settings, start):
    site = start(sqlite_settings, {}, behind_proxy=True)
    site.staff("clinician", PASSWORD)
    assert "Secure" in sign_in(site.client(), headers={"X-Forwarded-Proto": "https"}).headers["set-cookie"]
