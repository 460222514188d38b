import errno
from itertools import count

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from otofleet.audiology.fitting import Program, Tuning
from otofleet.hearing_aid.ear_settings import flat_fitting
from otofleet.messages.device import Consent, Desired, Request, Usage
from otofleet_agent import folder as folder_module
from otofleet_agent.state import DeviceState, Saved

SOFT, LOUD, UNSAFE = flat_fitting(10), flat_fitting(20), flat_fitting(70)
TUNING = Tuning(speech_in_noise=Program(noise_reduction_db=9), noise=Program(noise_reduction_db=9))
MODEL, NEXT_MODEL = "a" * 64, "b" * 64


class Device(DeviceState):
    def __init__(self, **saved):
        super().__init__(Saved(**saved), check=lambda fitting: "too loud" if fitting == UNSAFE else None)
        self._versions, self._wanted = count(1), {"epoch": 1}

    def told(self, requests=(), **changes):
        self._wanted |= changes
        return self.apply(Desired(version=next(self._versions), requests=requests, **self._wanted))

    @property
    def worn(self):
        return self.saved.worn_preset.fitting


def test_only_a_rising_epoch_and_version_is_followed():
    device = Device()
    for epoch, version, fitting, worn in ((1, 5, SOFT, SOFT), (1, 4, LOUD, SOFT), (2, 1, LOUD, LOUD)):
        device.apply(Desired(epoch=epoch, version=version, fitting_id=1, fitting=fitting))
        assert device.worn == worn


def test_a_refused_fitting_leaves_the_old_one_but_the_rest_is_followed():
    device = Device(consent=Consent.STREAMING)
    device.told(fitting_id=1, fitting=SOFT)
    device.told(
        [Request(number=1, consent=Consent.NOTHING)], fitting_id=2, fitting=UNSAFE, bypass_denoiser=True
    )
    reported = device.reported()
    assert (reported.version, reported.fitting_id, reported.refusal) == (2, 1, "too loud")
    assert (reported.consent, device.saved.bypass_denoiser) == (Consent.NOTHING, True)
    device.told(fitting_id=3, fitting=LOUD)
    assert device.reported().refusal is None


def test_an_undo_holds_through_tuning_until_a_new_fitting():
    device = Device()
    device.told(fitting_id=1, fitting=SOFT)
    device.told(fitting_id=2, fitting=LOUD)
    assert device.undo()
    assert not device.undo()
    device.told(fitting=LOUD.tuned(TUNING))
    assert (device.worn, device.reported().fitting_id, device.reported().undone) == (SOFT, 1, True)
    assert device.redo()
    assert device.worn == LOUD.tuned(TUNING)
    device.undo()
    device.told(fitting_id=3, fitting=flat_fitting(15))
    assert (device.worn, device.reported().undone) == (flat_fitting(15), False)
    device.undo()
    assert device.worn == SOFT


def test_no_undo_leads_back_to_another_wearers_fitting():
    device = Device()
    device.told(fitting_id=1, fitting=LOUD)
    device.told(fitting_id=None, fitting=None)
    assert not device.undo()
    device.told(fitting_id=2, fitting=SOFT)
    device.undo()
    assert device.worn is None


def test_extra_volume_does_not_pile_up_on_a_new_fitting():
    device = Device(volume_db=6)
    device.told(fitting_id=1, fitting=LOUD)
    assert device.saved.volume_db == 0


def test_each_request_is_acted_on_once():
    device, request = (
        Device(consent=Consent.CLIPS),
        Request(number=9, volume_db=-4, program="noise", clip=True),
    )
    assert device.told([request])
    assert (device.reported().volume_db, device.reported().program) == (-4, "noise")
    device.adjust(volume_db=-1)
    assert not device.told([request])
    assert device.saved.volume_db == -1


def test_more_consent_waits_for_the_device():
    device = Device()
    assert not device.told([Request(number=1, consent=Consent.TRAINING, clip=True)])
    assert (device.reported().consent, device.reported().asked_consent) == (Consent.NOTHING, Consent.TRAINING)
    device.told([Request(number=2, consent=Consent.NOTHING)])
    assert device.saved.asked_consent is None


@settings(derandomize=True, deadline=None)
@given(
    st.sampled_from(Consent),
    st.lists(st.builds(Request, number=st.integers(0, 9), consent=st.sampled_from(Consent)), max_size=8),
)
def test_no_message_raises_consent(consent, requests):
    device = Device(consent=consent)
    device.told(requests)
    assert device.saved.consent <= consent


def test_without_consent_a_report_tells_nothing_of_the_day():
    device = Device()
    device.usage, device.scene_program = Usage(worn_s=5), "noise"
    assert (device.reported().usage, device.reported().program) == (None, "quiet")
    device.adjust(consent=Consent.STATISTICS)
    assert (device.reported().usage.worn_s, device.reported().program) == (5, "noise")


def test_models_go_back_one_by_one_and_a_failed_one_is_not_retried():
    device = Device()
    for model in (MODEL, NEXT_MODEL):
        device.told(model=model)
        device.accept_model()
    device.revert_model("it crashed")
    device.told()
    assert (device.reported().model, device.reported().model_refused) == (MODEL, NEXT_MODEL)
    assert not device.saved.model_is_due
    device.revert_model("it crashed")
    assert device.reported().model is None


def test_undo_takes_back_a_model_that_came_after_the_fitting():
    device = Device()
    device.told(fitting_id=1, fitting=SOFT, model=MODEL)
    device.accept_model()
    device.undo()
    assert (device.worn, device.reported().model, device.reported().model_undone) == (SOFT, None, True)


def test_undo_never_brings_back_a_model_that_was_rolled_back():
    device = Device()
    for model in (MODEL, NEXT_MODEL, MODEL):
        device.told(model=model)
        device.accept_model()
    device.undo()
    assert device.reported().model == MODEL


def test_a_new_pairing_forgets_the_wearer():
    device = Device(consent=Consent.TRAINING, volume_db=-9)
    device.told(fitting_id=1, fitting=LOUD)
    device.forget_server()
    assert device.saved == Saved(volume_db=-9)


def test_a_half_written_file_means_no_gain_and_no_consent(folder):
    device = Device(consent=Consent.STREAMING)
    device.told(fitting_id=1, fitting=LOUD)
    folder.write_saved(device.saved)
    assert folder.read_saved() == device.saved
    file = folder.path / "state.json"
    assert file.stat().st_mode & 0o077 == 0
    file.write_bytes(file.read_bytes()[:500])
    assert folder.read_saved() == Saved()


def test_a_withdrawal_outlasts_a_restart_on_a_full_disk(folder, monkeypatch):
    def full(path, content):
        raise OSError(errno.ENOSPC, "No space left on device")

    folder.write_saved(Saved(consent=Consent.STREAMING, volume_db=-5))
    monkeypatch.setattr(folder_module, "write_atomically", full)
    with pytest.raises(OSError, match="No space"):
        folder.write_saved(Saved(consent=Consent.STATISTICS))
    assert folder.read_saved() == Saved(volume_db=-5)


def test_the_first_format_of_each_file_still_opens(folder):
    ear = '{"microphone_full_scale_db_spl": 110, "receiver_full_scale_db_spl": 118}'
    pairing = '{"v": 1, "device_id": 3, "token": "t", "gateway_url": "wss://clinic.example"}'
    files = {
        "calibration.json": f'{{"v": 1, "card": {{"input": "a", "output": "a"}}, "left": {ear}}}',
        "identity.json": f'{{"v": 1, "console_url": "https://clinic.example", "pairing": {pairing}}}',
        "state.json": f'{{"v": 1, "version": 4, "preset": {{"id": 2, "fitting": {SOFT.model_dump_json()}}}}}',
    }
    for name, content in files.items():
        (folder.path / name).write_text(content)
    assert folder.read_calibration().left.receiver_full_scale_db_spl == 118
    assert folder.read_identity().pairing.device_id == 3
    assert folder.read_saved().worn_preset.fitting == SOFT
