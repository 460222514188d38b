"""The journeys of each kind of user, in Chromium. Any script error or request to another host fails them."""

import csv
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from console.rig import PASSWORD, Aid
from otofleet.bus import topics
from otofleet.messages.device import CloseCode, Consent
from otofleet.messages.models import ShadowReport
from otofleet_console.fleet import models
from support import program, until

MARKUP = '<img src=x onerror="alert(1)"> & <b>Zoë</b>'
TABLET, PHONE = {"width": 820, "height": 1180}, {"width": 360, "height": 740}

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium-browser") or shutil.which("google-chrome") or program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def site(sqlite_settings, start):
    return start(sqlite_settings)


@pytest.fixture
def visit(browser, site):
    """Opens a page, signed in if a role is named."""
    faults, contexts = [], []

    def visit(role=None, url=None, viewport=None):
        contexts.append(browser.new_context(viewport=viewport))
        page = contexts[-1].new_page()
        page.set_default_timeout(60_000)
        page.on("pageerror", faults.append)
        page.on("dialog", faults.append)
        page.on(
            "console", lambda message: "Content Security Policy" in message.text and faults.append(message)
        )
        page.on("request", lambda request: site.url in request.url or faults.append(request.url))
        page.goto(url or site.url)
        if role:
            site.staff(role, PASSWORD)
            expect(page.get_by_label("Name")).to_be_focused()
            keys(page, f"{role}\t{PASSWORD}\n")
            expect(page.get_by_role("navigation")).to_be_visible()
        return page

    yield visit
    for context in contexts:
        context.close()
    assert faults == []


def keys(page, text):
    """Type where the focus is. A tab moves on, and a newline is Enter."""
    for number, part in enumerate(text.split("\t")):
        if number:
            page.keyboard.press("Tab")
        page.keyboard.type(part)


def press(page, name):
    """Work a button from the keyboard, in the open dialog if there is one."""
    scope = page.get_by_role("dialog").last if page.get_by_role("dialog").count() else page
    button = scope.get_by_role("button", name=name, exact=True)
    expect(button).to_be_enabled()
    button.press("Enter")


def submit(page, name):
    dialog = page.get_by_role("dialog").element_handle()
    press(page, name)
    dialog.wait_for_element_state("hidden")


def go(page, name):
    page.get_by_role("link", name=name, exact=True).press("Enter")


def shows(page, text):
    expect(page.get_by_text(text).first).to_be_visible()


def assert_fits_and_is_labelled(page):
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    unnamed = "controls => controls.filter(c => !(c.ariaLabel || c.labels.length || c.textContent)).length"
    assert page.locator("input, select, textarea, button").evaluate_all(unnamed) == 0


def test_a_clinician_fits_a_new_wearer_on_a_tablet(site, visit):
    [aid] = site.enrol()
    aid.connect()
    page = visit("clinician", viewport=TABLET)
    shows(page, "Nobody needs attention")
    expect(page.get_by_role("link", name="Devices")).to_have_count(0)
    go(page, "Wearers")
    press(page, "Add a wearer")
    keys(page, f"{MARKUP}\tR-17\n")
    expect(page.get_by_role("heading", level=1)).to_contain_text(MARKUP)

    press(page, "Type an audiogram")
    for side in ("Right", "Left"):
        page.get_by_label(f"{side} air 250 Hz").focus()
        keys(page, "25\t30\t\t35\t\t45\t\t55\t\tloud")
    page.get_by_label("Age", exact=True).fill("67")
    press(page, "Save")
    shows(page, "air at 8000 Hz: 'loud' is not a threshold")
    assert_fits_and_is_labelled(page)
    page.get_by_label("Right air 8000 Hz").fill("60")
    page.get_by_label("Left air 8000 Hz").fill("60")
    submit(page, "Save")
    shows(page, "Waits for approval")
    expect(page.get_by_role("img", name="Audiogram").locator(".symbol")).to_have_count(12)

    press(page, "Give a device")
    shows(page, "Aid 0")
    submit(page, "Give Aid 0")
    press(page, "Adjust")
    page.get_by_label("Left medium 2000 Hz").fill("15")
    page.get_by_label("Reason for the change").fill(MARKUP)
    submit(page, "Save as a proposal")
    for name in ("▶ Unaided", "▶ Proposed"):
        press(page, name)
        expect(page.get_by_role("button", name=name)).to_have_attribute("aria-pressed", "true")
    page.locator("summary").press("Enter")
    shows(page, "Gain error")
    assert aid.state.saved.preset.fitting is None
    press(page, "Approve and send")
    shows(page, "Confirmed by the device")
    assert aid.state.saved.preset.fitting.left.gain_db[3][12] == 15
    assert_fits_and_is_labelled(page)

    press(page, "Differences of fitting 2")
    shows(page, "Left gain at 2000 Hz for 65 dB SPL")
    submit(page, "Close")
    press(page, "Restore fitting 1")
    shows(page, "Same as fitting 1")
    with page.expect_download() as download:
        go(page, "Export")
    assert download.value.suggested_filename == "wearer-1.zip"
    go(page, "Report")
    shows(page, "Simulated test box: passed")
    assert page.pdf().startswith(b"%PDF")
    go(page, "Back")
    press(page, "Erase")
    keys(page, "ERASE\n")
    shows(page, "No wearers found")
    until(lambda: aid.state.saved.preset.fitting is None)


def test_a_second_editor_is_told_and_keeps_their_typing(site, visit, tmp_path):
    page, patient = visit("clinician"), site.patient(fitted=False)
    press(page, "Refresh")
    go(page, "Ada Example")
    press(page, "Adjust")
    page.get_by_label("Left soft 500 Hz").fill("9")
    patient.revise(adjustment={"noise_reduction_db": {"quiet": 3}})
    press(page, "Save as a proposal")
    shows(page, "This record changed after you opened it")
    expect(page.get_by_label("Left soft 500 Hz")).to_have_value("9")
    page.reload()

    (tmp_path / "booth.csv").write_text(
        "ear,age,air_500,air_1000,air_2000,air_4000\nleft,70,70,75,80,90\nright,70,20,20,25,30\n"
    )
    press(page, "Import")
    page.get_by_label("File").set_input_files(tmp_path / "booth.csv")
    submit(page, "Import")
    shows(page, "Referral.")
    press(page, "Approve and send")
    shows(page, "Approve despite the cautions")
    assert patient.worn is None


def test_after_an_undo_the_page_and_the_report_name_the_fitting_in_use(site, visit):
    page, patient = visit("clinician"), site.patient()
    patient.revise(adjustment={"noise_reduction_db": {"quiet": 3}})
    patient.approve()
    patient.aid.state.undo()
    patient.aid.report()
    site.settle()
    for path in (patient.path, f"{patient.path}/report"):
        page.goto(f"{site.url}/#{path}")
        page.reload()
        shows(page, "These gains are not being worn. The device runs fitting 1.")
        shows(page, "Still in use")


def test_a_wearer_uses_their_phone(site, visit):
    clinic, patient = visit("clinician"), site.patient(consent=Consent.CLIPS)
    state = patient.aid.state
    clinic.goto(f"{site.url}/#{patient.path}")
    clinic.get_by_label("Let them try presets").check()
    until(lambda: patient.record()["may_self_fit"])
    press(clinic, "Make a link")
    page = visit(url=clinic.get_by_role("textbox", name="Private link").input_value(), viewport=PHONE)

    press(page, "Quieter")
    press(page, "Noise")
    until(lambda: (state.saved.volume_db, state.saved.program) == (-2, "noise"))
    shows(page, "Connected")
    assert_fits_and_is_labelled(page)
    page.get_by_label("Your age").fill("70")
    press(page, "Begin")
    while patient.record()["may_self_fit"]:
        pair = page.get_by_text("of at most").inner_text()
        for name in ("Try A", "Try B", "A is better"):
            press(page, name)
        expect(page.get_by_text(pair)).to_have_count(0)
    assert patient.record()["fittings"][0]["origin"] == "wearer"

    page.get_by_label("What would you like").fill(MARKUP)
    page.get_by_label("I would like help").check()
    press(page, "Louder")
    shows(page, "Normal")
    press(page, "Send")
    shows(page, "Your clinic has it")
    page.get_by_label("Live sound and training").check()
    press(page, "Save my choice")
    shows(page, "confirm it on the hearing aid itself")
    assert state.saved.consent == Consent.CLIPS

    submit(clinic, "Close")
    press(clinic, "Revoke link")
    shows(clinic, "Make a link")
    go(clinic, "Triage")
    expect(clinic.get_by_role("row").last).to_contain_text(MARKUP)
    page.reload()
    shows(page, "This link no longer works")


def test_an_operator_enrols_rolls_out_rolls_back_and_revokes(site, visit):
    page = visit("operator")
    expect(page.get_by_role("link", name="Wearers")).to_have_count(0)
    press(page, "Enrol devices")
    keys(page, '=HYPERLINK("x")\t60\tWard B\n')
    shows(page, "Pairing codes")
    with page.expect_download() as download:
        press(page, "Download as CSV")
    rows = list(csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines()))
    assert (len(rows), rows[0]["label"]) == (60, '\'=HYPERLINK("x")-01')
    press(page, "Close")
    shows(page, "1 to 50 of 60")
    pairing = site.client().ok("POST", "/device/pair", {"code": rows[6]["code"]})
    first, aid = Aid(site, pairing).connect(), Aid(site, pairing).connect()
    first.connect()
    shows(page, "Cloned identity")
    expect(page.get_by_role("combobox").first).to_have_value("")
    assert_fits_and_is_labelled(page)

    model = site.settings.model_store.add(b"candidate")
    with site.records() as tx:
        models.offer(tx, "denoiser", model, "upload")
    go(page, "Rollouts")
    press(page, "New rollout")
    shows(page, "Minutes to watch each stage")
    submit(page, "Start the shadow trial")
    trial = ShadowReport(model=model, audio_seconds=600, invalid_chunks=0, level_change_db=0, cpu_seconds=1)
    site.send(topics.SHADOW_REPORTS, trial)
    press(page, "Start the stages")
    shows(page, "1 reached, 1 running it")
    aid.state.undo()
    aid.report()
    shows(page, "1 had it undone by the wearer")
    press(page, "Roll back")
    shows(page, "Rolled back")
    press(page, "Bypass the denoiser")
    until(lambda: aid.state.saved.bypass_denoiser)

    go(page, "Devices")
    page.get_by_label("Search").fill("-07")
    expect(page.get_by_role("checkbox")).to_have_count(1)
    page.get_by_role("checkbox").check()
    press(page, "Revoke")
    submit(page, "Revoke")
    assert until(lambda: aid.closed) == CloseCode.UNAUTHORISED


def test_an_admin_adds_a_user_orders_training_and_reads_the_trail(site, visit):
    page = visit("admin")
    go(page, "Users")
    press(page, "Add a user")
    keys(page, f"bo\t\t{PASSWORD}\n")
    shows(page, "Clinician")
    go(page, "Models")
    press(page, "Retrain")
    submit(page, "Start")
    shows(page, "Waiting for the trainer")
    press(page, "Cancel")
    shows(page, "Cancelled by admin")
    go(page, "API")
    shows(page, "/api/fittings/{fitting_id}/approval")
    go(page, "Account")
    press(page, "New token")
    keys(page, "script\n")
    assert (
        site.client(page.get_by_role("textbox", name="API token").input_value()).read("/users")[1]["name"]
        == "bo"
    )
    press(page, "Close")
    go(page, "Audit trail")
    shows(page, "bo as clinician")
    press(page, "Sign out")
    expect(page.get_by_label("Password")).to_be_visible()
    assert page.request.get(f"{site.url}/api/users").status == 401
