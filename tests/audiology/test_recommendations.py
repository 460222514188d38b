from itertools import product

import numpy as np
import pytest

from audiology.ears import left, survey
from otofleet.audiology.clusters import GAINS
from otofleet.audiology.curves import Ears
from otofleet.audiology.prescription import prescribe, prescribe_ears
from otofleet.audiology.self_fitting import Choice, blockers, next_step
from otofleet.audiology.standard import BISGAARD, standard_audiogram
from otofleet.errors import InputError
from otofleet.recommending import Recommender
from otofleet_trainer.clusters.coverage import SCORED, is_candidate


@pytest.fixture(scope="module")
def recommender():
    return Recommender()


def speech_gains(fitting):
    return np.ravel(fitting.left.gain_db)[SCORED]


def test_standard_audiograms_have_a_cluster_that_rises_with_the_loss(recommender):
    clusters = [recommender.recommend(standard_audiogram(name)).left.cluster for name in BISGAARD]
    assert None not in clusters
    assert clusters[:7] == sorted(clusters[:7]) and clusters[0] < clusters[3] < clusters[6]


def test_a_rare_shape_has_no_good_match_and_still_gets_its_own_prescription(recommender):
    reverse_slope = left("85 80 60 20 5 5", experienced=True)
    recommendation = recommender.recommend(reverse_slope)
    assert recommendation.left.cluster is None
    assert recommendation.fitting == prescribe(reverse_slope)


@pytest.mark.parametrize(
    ("audiogram", "words"),
    [
        (left("30 30 40 40", age_years=17.9), "under 18"),
        (left("30 40 60 NR", age_years=70), "no response"),
        (left("50 50 50 50", "20M 20M 20M 20M", age_years=70), "air-bone gap averages"),
        (left("50 50 50 50", "35 50 50 50", age_years=70), "until a clinician confirms"),
    ],
)
def test_who_needs_a_clinician_may_not_fit_themselves(recommender, audiogram, words):
    assert words in " ".join(recommender.recommend(audiogram).cautions)
    assert words in " ".join(blockers(None, audiogram))


def test_an_ordinary_adult_needs_no_clinician_unless_they_report_a_symptom(recommender):
    assert recommender.recommend(standard_audiogram("N3")).cautions == () == blockers(65)
    assert "dizziness" in blockers(65, symptoms=["dizziness"])[0]
    assert "age is unknown" in blockers(None)[0]


def test_every_way_of_answering_ends_within_six_and_never_jumps_in_loudness(recommender):
    for answers in product("ab", repeat=6):
        loudest_db = 15
        for count, answer in enumerate(answers):
            step = next_step(recommender.clusters, answers[:count])
            assert speech_gains(step.a).mean() <= speech_gains(step.b).mean() <= loudest_db
            assert step.b.left.ceiling_db_spl <= 91
            loudest_db = speech_gains(getattr(step, answer)).mean() + 6
        assert next_step(recommender.clusters, answers).fitting == getattr(step, answer)


def test_a_wearer_who_prefers_the_nearer_preset_ends_near_their_prescription(recommender):
    ears, errors_db = Ears.of(survey(60)), []
    for target_db in prescribe_ears(ears).gain_db.reshape(-1, GAINS)[is_candidate(ears)][:, SCORED]:
        answers = []
        while not isinstance(step := next_step(recommender.clusters, answers), Choice):
            answers.append(
                min("ab", key=lambda x: np.linalg.norm(speech_gains(getattr(step, x)) - target_db))
            )
        errors_db.append(np.abs(speech_gains(step.fitting) - target_db).max())
    assert np.mean(np.array(errors_db) <= 5) > 0.85


@pytest.mark.parametrize("answers", ["a" * 7, "ac"])
def test_answers_that_cannot_have_been_given_are_refused(recommender, answers):
    with pytest.raises(InputError, match="start again"):
        next_step(recommender.clusters, answers)


def test_a_model_with_a_loud_preset_is_refused(recommender):
    loud = recommender.clusters.model_copy(update={"presets": ((60.0,) * GAINS,) * 64})
    with pytest.raises(InputError, match="more than 40 dB"):
        Recommender(loud.model_dump_json().encode())
