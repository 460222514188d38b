import numpy as np

from otofleet.audiology.prescription import prescribe
from otofleet.audiology.standard import standard_audiogram
from otofleet.audiology.tuning import Tuner
from otofleet.bus.topics import MAX_RECORD_BYTES
from otofleet.dsp.scene import Scene
from otofleet.messages.clinical import Scenes
from otofleet_recommender.listeners import Listeners

RUMBLE = np.array([-2, -5, -12, -20, -28, -35, -40])
HISS = RUMBLE[::-1]


def scene(noise_db_spl, spectrum_db=RUMBLE, speech_db_spl=68):
    octaves = tuple(noise_db_spl + spectrum_db)
    return Scene(
        seconds=2, speech_db_spl=speech_db_spl, noise_db_spl=noise_db_spl, noise_octaves_db_spl=octaves
    )


def heard(scenes):
    tuner = Tuner()
    return [tuner.hear(each) for each in scenes]


def test_quiet_places_and_a_single_bang_tune_nothing():
    assert not any(heard([scene(44)] * 50 + [scene(85)] + [scene(44)] * 50))


def test_the_cut_is_where_the_noise_is():
    rumble, hiss = (heard([scene(68, spectrum)] * 2)[1] for spectrum in (RUMBLE, HISS))
    for program in ("speech_in_noise", "noise"):
        assert getattr(rumble, program).offset_db[0] < -2 and getattr(rumble, program).offset_db[-1] == 0
        assert getattr(hiss, program).offset_db[-1] < -2 and getattr(hiss, program).offset_db[0] == 0


def test_a_place_that_only_fluctuates_is_repeated_now_and_then_and_does_not_flap():
    levels = 65 + np.random.default_rng(0).uniform(-3, 3, 900)
    sent = list(filter(None, heard(map(scene, levels))))
    assert len(set(sent)) == 1
    assert len(sent) == 90


def test_a_new_place_takes_over_in_steps_a_minute_apart_or_more():
    sent = heard([scene(70)] * 30 + [scene(70, HISS)] * 600)
    first_sent_at = {tuning: at for at, tuning in reversed(list(enumerate(sent))) if tuning}
    assert np.diff(sorted(first_sent_at.values())).min() >= 30
    last = max(first_sent_at, key=first_sent_at.get)
    assert last.noise.offset_db[-1] < -5 and last.noise.offset_db[0] > -2


def test_each_program_follows_its_own_kind_of_place():
    *_, last = filter(None, heard([scene(66, HISS), scene(78, RUMBLE, speech_db_spl=40)] * 60))
    assert last.speech_in_noise.offset_db[0] == 0 > last.speech_in_noise.offset_db[-1]
    assert last.noise.offset_db[0] < 0 == last.noise.offset_db[-1]


def test_a_tuning_stays_within_what_the_clinician_approved():
    approved = prescribe(standard_audiogram("N3")).model_copy(
        update={"max_tuning_db": 3, "max_noise_reduction_db": 9}
    )
    program = approved.tuned(heard([scene(100)] * 2)[1]).programs.noise
    assert (min(program.offset_db), program.noise_reduction_db) == (-3, 9)


def test_the_device_unheard_for_longest_is_forgotten():
    listeners = Listeners(most=2)
    for device_id in (1, 2, 3):
        listeners.hear([Scenes(scenes={device_id: scene(65)})])
    assert listeners.hear([Scenes(scenes={3: scene(65)})])
    assert not listeners.hear([Scenes(scenes={1: scene(65)})])


def test_a_whole_fleet_tuned_at_once_fits_the_bus():
    scenes = Scenes(scenes=dict.fromkeys(range(1, 2501), scene(97.3)))
    records = [message for _, message in Listeners().hear([scenes, scenes])]
    assert sum(len(record.tunings) for record in records) == 2500
    assert max(len(record.model_dump_json()) for record in records) < MAX_RECORD_BYTES
