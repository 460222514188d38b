"""What comes from beside the path: the denoiser's gains, the choice of program and the returned stream."""

import numpy as np
import pytest
import soxr

from hearing_aid.meters import RATE_HZ, db_spl, path_for, play, sine, speech_shaped
from otofleet.denoising.safety import alarm_patterns
from otofleet.dsp.levels import level_dbfs
from otofleet.dsp.scene import Scene
from otofleet.hearing_aid.ear_settings import flat_fitting
from otofleet.hearing_aid.exchange import write_returned
from otofleet.hearing_aid.offline import SimulatedAid, hear
from otofleet.hearing_aid.path_measures import denoised_at_ear
from otofleet.hearing_aid.steering import ProgramChooser
from otofleet.sample_audio import FULL_SCALE_DB_SPL, sample_scene
from otofleet.speech_scores import mean_scores


def test_noise_reduction_improves_quality_and_keeps_intelligibility():
    clean, noisy = zip(*map(sample_scene, ("street", "cafe", "fan")), strict=True)
    before, after = mean_scores(clean, noisy), mean_scores(clean, denoised_at_ear(noisy))
    assert after["pesq"] > before["pesq"] + 0.1
    assert after["stoi"] >= before["stoi"]


@pytest.mark.parametrize(("program", "bound_db"), [("quiet", 6), ("noise", 12)])
def test_noise_is_cut_but_no_further_than_the_program_allows(program, bound_db):
    noise = speech_shaped(65, 3)
    cut_db = 65 - db_spl(hear(noise, RATE_HZ, flat_fitting(0), program=program)[RATE_HZ:])
    assert bound_db / 2 < cut_db < bound_db + 0.3


def test_alarms_get_through():
    clean, noisy = sample_scene("street")
    for name, alarm in alarm_patterns(len(noisy) // 2).items():
        noise = (noisy - clean)[: 2 * len(alarm)]
        [output] = denoised_at_ear([noise + np.pad(alarm, (len(alarm), 0))])
        assert level_dbfs(output[len(alarm) :]) > level_dbfs(alarm) - 4, name


def test_gains_that_stop_coming_are_dropped():
    path, levels_db_spl = path_for(flat_fitting(0), program="noise"), []
    for hop, part in enumerate(sine(500, 60, 1).reshape(-1, 480)):
        levels_db_spl.append(db_spl(play(path, part)))
        if hop < 50:
            path.exchange["gains"], path.exchange["steered_count"] = 0, path.exchange["count"]
    assert levels_db_spl[49] == pytest.approx(48, abs=0.3)
    assert levels_db_spl[70] == pytest.approx(60, abs=0.1)


def test_the_program_follows_the_place():
    aid = SimulatedAid(flat_fitting(0), program="auto", full_scale_db_spl=FULL_SCALE_DB_SPL)
    street, room = sample_scene("fan"), sample_scene("quiet room")
    places = {"speech_in_noise": street.noisy, "noise": street.noisy - street.clean, "quiet": room.noisy}
    for program, sound in places.items():
        aid.process(soxr.resample(np.resize(sound, 8 * 16_000), 16_000, RATE_HZ))
        assert aid.controls.program == program


def test_a_borderline_scene_does_not_flip_the_program():
    def scene(noise_db_spl):
        return Scene(seconds=2, speech_db_spl=60, noise_db_spl=noise_db_spl, noise_octaves_db_spl=[40] * 7)

    chooser = ProgramChooser()
    assert {chooser.hear(scene(level)) for level in (40, 70, 40, 54, 54, 54)} == {"quiet"}
    assert [chooser.hear(scene(level)) for level in (57, 57, 54, 54, 54)][1:] == ["speech_in_noise"] * 4


def test_the_returned_stream_plays_until_it_is_late():
    path = path_for(flat_fitting(0), returned_delay_ms=250)
    room, returned = sine(300, 60, 4).reshape(-1, 1920), sine(500, 70, 4, 16_000).reshape(-1, 640)
    output = []
    for chunk, part in enumerate(room):
        output.append(play(path, part))
        if 2 <= chunk < 70:
            write_returned(path.exchange, 640 * (chunk - 2), returned[chunk - 2])
    levels_db_spl = [db_spl(part) for part in output[1:]]
    assert [levels_db_spl[10], levels_db_spl[90]] == pytest.approx([60, 60], abs=0.1)
    assert levels_db_spl[60] == pytest.approx(70, abs=0.1)
    assert min(levels_db_spl) > 59
    assert np.abs(np.diff(np.concatenate(output[1:]))).max() < 1.2 * np.abs(np.diff(output[60])).max()
