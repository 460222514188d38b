"""The main job through the load tester's routes, with the test standing where the recommender would."""

from console.rig import Aid
from otofleet.audiology.fitting import EarFitting, EarMatch, Fitting, Program, Recommendation, Tuning
from otofleet.bus import topics
from otofleet.messages.clinical import Proposal, Tunings
from otofleet.messages.device import CloseCode
from otofleet.messages.simulation import MAX_ENROLMENT
from support import until

AUDIOGRAM = {"id": "Ada", "left": {"air": {"1000": {"level_db_hl": 40}}}}
EAR = EarFitting(gain_db=[[10 / 3] * 19] * 7, max_output_db_spl=[290 / 3] * 19, ceiling_db_spl=100)
MATCH = EarMatch(cluster=3, distance_db=2)
RECOMMENDATION = Recommendation(fitting=Fitting(left=EAR, right=EAR), formula="open", left=MATCH)


def enrol(site, count):
    operator = site.staff("operator")
    pairings = operator.ok("POST", "/simulations/run/devices", {"audiograms": [AUDIOGRAM] * count})
    return operator, [Aid(site, pairing) for pairing in pairings]


def answer(site, count):
    until(lambda: len(site.heard["audiograms"]) >= count)
    for asked in list(site.heard["audiograms"]):
        site.send(
            topics.PROPOSALS,
            Proposal(audiogram_id=asked.audiogram_id, findings=(), recommendation=RECOMMENDATION),
        )


def states(operator):
    return operator.read("/simulations/run")


def test_a_fitting_reaches_its_device_only_after_approval_and_is_then_tuned(bare_site):
    operator, (first, second) = enrol(bare_site, 2)
    first.connect(), second.connect()
    answer(bare_site, 2)
    until(lambda: all(state["proposal_id"] for state in states(operator)))
    assert first.state.saved.preset.fitting is None
    assert bare_site.heard["audiograms"][0].audiogram.id == ""

    approved = operator.ok("POST", "/simulations/run/approvals", {"device_ids": [first.id]})
    bare_site.settle()
    one, other = states(operator)
    assert first.state.saved.preset.fitting == RECOMMENDATION.fitting
    assert approved["fitting_ids"] == {str(first.id): one["running_fitting_id"]}
    assert (one["confirmed"], one["online"], one["left"]["cluster"]) == (True, True, 3)
    assert other["wanted_fitting_id"] is None

    cut = Program(offset_db=[-20] * 19, noise_reduction_db=30)
    bare_site.send(topics.TUNINGS, Tunings(tunings={first.id: Tuning(speech_in_noise=cut, noise=cut)}))
    until(lambda: first.state.saved.preset.fitting.programs.noise.offset_db[0] == -6)
    assert first.state.saved.preset.id == one["running_fitting_id"]


def test_repeated_answers_and_approvals_change_nothing(bare_site):
    operator, (aid,) = enrol(bare_site, 1)
    aid.connect()
    answer(bare_site, 1)
    until(lambda: states(operator)[0]["proposal_id"])
    approved = operator.ok("POST", "/simulations/run/approvals", {})
    bare_site.settle()
    before = states(operator)
    answer(bare_site, 1)
    assert operator.ok("POST", "/simulations/run/approvals", {}) == approved
    bare_site.settle()
    assert states(operator) == before


def test_an_unanswered_audiogram_is_sent_again_after_a_restart(bare_site):
    enrol(bare_site, 1)
    asked = until(lambda: bare_site.heard["audiograms"])
    bare_site.stop()
    first = asked[0]
    asked.clear()
    bare_site.start()
    assert until(lambda: asked)[0] == first


def test_a_large_fleet_fits_the_bus_and_is_removed_whole(bare_site):
    operator, aids = enrol(bare_site, 300)
    for aid in aids:
        aid.knock()
    answer(bare_site, 300)
    until(lambda: all(state["proposal_id"] for state in states(operator)))
    assert len(operator.ok("POST", "/simulations/run/approvals", {})["fitting_ids"]) == 300
    until(lambda: all(state["confirmed"] and state["running_fitting_id"] for state in states(operator)))

    operator.ok("DELETE", "/simulations/run")
    until(lambda: all(aid.closed == CloseCode.UNAUTHORISED for aid in aids))
    assert states(operator) == []
    too_many = operator.post(
        "/simulations/run/devices", json={"audiograms": [AUDIOGRAM] * (MAX_ENROLMENT + 1)}
    )
    assert too_many.status_code == 422


def test_a_whole_fleet_is_tuned_at_once_and_a_repeat_changes_nothing(bare_site):
    operator, aids = enrol(bare_site, 130)
    for aid in aids:
        aid.knock()
    until(lambda: all(aid.admitted for aid in aids))
    cut = Program(offset_db=[-2] * 19, noise_reduction_db=10)
    tunings = Tunings(tunings=dict.fromkeys((aid.id for aid in aids), Tuning(speech_in_noise=cut, noise=cut)))
    bare_site.send(topics.TUNINGS, tunings)
    bare_site.send(topics.TUNINGS, tunings)
    until(lambda: all(state["tuned"] and state["confirmed"] for state in states(operator)))
    assert {state["wanted_version"] for state in states(operator)} == {2}
    assert [state["device_id"] for state in operator.read("/simulations/run", device_id=aids[7].id)] == [
        aids[7].id
    ]
    assert operator.read("/simulations/other", device_id=aids[7].id) == []
