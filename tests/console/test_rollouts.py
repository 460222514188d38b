"""A denoiser's way to the fleet, and every way that it is stopped."""

from otofleet.bus import topics
from otofleet.messages.device import Usage
from otofleet.messages.models import ShadowReport
from otofleet_console.fleet import models
from otofleet_console.store.schema import devices, rollouts
from support import until


class Rollout:
    def __init__(self, site, content=b"candidate", **plan):
        self.site, self.operator = site, site.staff("operator")
        self.model = site.settings.model_store.add(content)
        with site.records() as tx:
            models.offer(tx, "denoiser", self.model, "upload")
        self.id = self.operator.ok("POST", "/rollouts", {"model": self.model, "shadow_audio_s": 20, **plan})[
            "id"
        ]

    def shadow(self, **values):
        good = {"audio_seconds": 20, "invalid_chunks": 0, "level_change_db": 0.3, "cpu_seconds": 0.1}
        self.site.send(topics.SHADOW_REPORTS, ShadowReport(model=self.model, **good | values))
        return self

    def reaches(self, status, stage=None):
        def reached():
            view = self.operator.read(f"/rollouts/{self.id}")
            return view["status"] == status and stage in (None, view["stage"]) and view

        view = until(reached)
        self.site.settle()
        return view

    def steer(self, action):
        response = self.operator.post(f"/rollouts/{self.id}/{action}")
        self.site.settle()
        return response

    def begin(self):
        self.shadow().reaches("ready")
        assert self.steer("start").is_success
        return self

    def soak(self):
        with self.site.records() as tx:
            tx.update(rollouts, self.id, changed_at=rollouts.c.changed_at - 5 * 3600)

    def wearing(self, aids):
        return [aid for aid in aids if aid.state.saved.worn_model == self.model]


def fleet(site, count, **options):
    aids = site.enrol(count, **options)
    for aid in aids:
        aid.knock()
    site.settle()
    return aids


def test_a_model_goes_through_shadow_and_stages_and_one_action_takes_it_back(bare_site):
    aids, [away] = fleet(bare_site, 19), bare_site.enrol()
    rollout = Rollout(bare_site)
    until(lambda: bare_site.heard["models.active"][-1].shadow_denoiser == rollout.model)
    assert rollout.steer("start").status_code == 409
    assert rollout.operator.post("/rollouts", json={"model": rollout.model}).status_code == 409
    rollout.shadow(audio_seconds=10).shadow(audio_seconds=10).reaches("ready")
    assert rollout.wearing(aids) == []
    rollout.steer("start")
    for stage, count in enumerate((1, 5, 19), start=1):
        rollout.reaches("rolling", stage)
        assert len(rollout.wearing(aids)) == count
        assert bare_site.heard["models.active"][-1].denoiser is None
        rollout.soak()
    rollout.reaches("complete")
    assert bare_site.heard["models.active"][-1].denoiser == rollout.model
    aids += [away.connect(), *fleet(bare_site, 1)]
    assert rollout.wearing(aids) == aids
    assert (
        bare_site.client(away.pairing.token).read(f"/device/models/{rollout.model}").content == b"candidate"
    )

    later = Rollout(bare_site, b"later", stages_percent=[100]).begin()
    assert rollout.steer("rollback").status_code == 409
    later.steer("rollback")
    assert rollout.wearing(aids) == aids
    rollout.steer("rollback")
    assert {aid.state.saved.worn_model for aid in aids} == {None}
    assert bare_site.heard["models.active"][-1].denoiser is None


def test_a_bad_shadow_trial_ends_a_rollout(bare_site):
    for fault, reason in [
        ({"invalid_chunks": 2}, "2 invalid chunks"),
        ({"level_change_db": -8}, "-8.0 dB"),
        ({"cpu_seconds": 18}, "90% of a core"),
        ({"problem": "damaged", "audio_seconds": 0}, "damaged"),
    ]:
        rollout = Rollout(bare_site).shadow(**fault)
        assert reason in rollout.reaches("rejected")["reason"]
        assert rollout.steer("start").status_code == 409


def test_quiet_and_deleted_devices_halt_it_and_so_does_an_empty_group(bare_site):
    aids, bystanders = fleet(bare_site, 5, group="first"), fleet(bare_site, 1)
    rollout = Rollout(bare_site, group="first", stages_percent=[100], max_failed_percent=50).begin()
    assert rollout.wearing(aids + bystanders) == aids
    aids[0].disconnect(), aids[1].disconnect()
    rollout.operator.ok("DELETE", f"/devices/{aids[2].id}")
    rollout.soak()
    with bare_site.records() as tx:
        tx.run(devices.update().values(seen_at=tx.now - 1000))
    assert (
        rollout.reaches("halted")["reason"]
        == "3 of 5 devices failed: 1 was revoked or deleted, 2 went quiet."
    )
    exposed = rollout.operator.read(f"/rollouts/{rollout.id}/devices")["items"]
    assert [bool(row["ended_at"]) for row in exposed] == [True, True, True, False, False]
    rollout.steer("rollback")
    assert "No device is online" in Rollout(bare_site, group="nobody").begin().reaches("halted")["reason"]


def harm(usage=None, action=None):
    def apply(state):
        state.usage = Usage(worn_s=4200, **{"limiter_s": 360} | (usage or {}))
        if action:
            action(state)

    return apply


def test_each_kind_of_harm_halts_it_and_spares_the_device(bare_site):
    harms = {
        "whistled more": harm({"whistle_s": 20}),
        "limited its output more": harm({"limiter_s": 600}),
        "had it undone by the wearer": harm(action=lambda state: state.undo()),
        "refused the model or reverted": harm(action=lambda state: state.revert_model("too slow")),
        "reported a fault": harm(action=lambda state: setattr(state, "fault", "no sound card")),
    }
    aids = bare_site.enrol(len(harms) + 1)
    for aid in aids:
        aid.state.usage = Usage(worn_s=3600, limiter_s=360)
        aid.connect()
    rollout = Rollout(bare_site, stages_percent=[100]).begin()
    usual = aids[-1]
    usual.state.usage = Usage(worn_s=4200, limiter_s=430)  # as much limiting as this wearer always had
    usual.report()
    for aid, (cause, apply) in zip(aids, harms.items(), strict=False):
        apply(aid.state)
        aid.report()
        assert rollout.reaches("halted")["reason"].endswith(f"failed: 1 {cause}.")
        assert aid.state.saved.wanted_model is None
        rollout.steer("start")
    assert rollout.wearing(aids) == [usual]
    assert rollout.steer("halt").json()["status"] == "halted"
