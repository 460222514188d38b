import numpy as np
import pytest

from audiology.ears import ear, left, survey
from otofleet.audiology.curves import Curves, Ears
from otofleet.audiology.prescription import prescribe
from otofleet.classifying import Classifier
from otofleet.errors import InputError
from otofleet.recommending import Recommender
from otofleet_trainer.classifier.cross_validation import cross_validate, simulated_clinic
from otofleet_trainer.classifier.retraining import Correction, retrain_classifier
from otofleet_trainer.classifier.scores import mcnemar
from otofleet_trainer.classifier.simulation import meets_inclusion_rules
from otofleet_trainer.clusters.coverage import choose_presets, coverage
from otofleet_trainer.clusters.kmeans import association_gains, farthest_points, k_means
from otofleet_trainer.clusters.retraining import AcceptedChange, learn_offsets, retrain_clusters


def test_the_inclusion_rules_take_rising_audiograms_and_drop_implausible_ones():
    cases = {
        ("60 50 40 30 20 10", ""): True,
        ("10 10 10 10 45 50", ""): False,
        ("95 95 95 95 95 95", ""): False,
        ("40 40 40 - 40 40", ""): False,
        ("70 70 70 70 70 70", "65 60 60 60"): False,
        ("70 70 70 70 70 70", "15 60 60 60"): False,
    }
    assert meets_inclusion_rules(Curves.of([ear(*case) for case in cases])).tolist() == list(cases.values())


def test_folds_keep_a_persons_ears_together():
    ears = Ears.of(survey(80))
    _, fold_of, _ = cross_validate(ears, folds=3, steps=1, seed=4, on_fold=lambda _: None)
    _, _, people = simulated_clinic(ears, np.random.default_rng(4))
    assert len(set(zip(people, fold_of, strict=True))) == len(set(people)) < len(people)


def test_mcnemars_test_is_the_exact_binomial():
    first = np.array([True] * 9 + [False] + [True] * 50)
    assert mcnemar(first, np.array([False] * 9 + [True] * 51))["p_value"] == pytest.approx(22 / 1024)


def test_the_classifier_learns_what_clinicians_keep_correcting():
    # These clinicians count a very large gap at 4000 Hz, which the default criteria never do.
    levels = np.random.default_rng(0).integers(8, 14, 60) * 5
    corrections = [
        Correction(wearer, ear(f"{db} {db} {db} {db + 10}", f"{db} {db} {db} {db - 35}"), "mixed")
        for wearer, db in enumerate(levels)
    ]
    candidate = retrain_classifier(corrections, steps=100)
    assert (candidate.current_score, candidate.score, candidate.better, candidate.held_out) == (
        0,
        1,
        True,
        15,
    )
    [(finding,)] = Classifier(candidate.model).classify([left("50 50 50 60", "50 50 50 15")])
    assert finding.type == "sensorineural" and "network_disagrees" in finding.flags


def test_seeding_takes_the_farthest_point_each_time():
    seeds = farthest_points(np.array([[0.0], [1], [2], [50], [100]]), 3, np.random.default_rng(0))
    assert {50, 100} < set(seeds[:, 0])


def test_presets_chosen_for_coverage_cover_more_than_cluster_centres():
    points, random = association_gains(Ears.of(survey(300))), np.random.default_rng(0)
    assert points.shape == (600, 137)
    assert coverage(choose_presets(points, 4, random), points) > coverage(
        k_means(points, 4, random, 5)[0], points
    )


def test_clusters_move_to_a_fleet_that_is_unlike_the_survey():
    levels = np.random.default_rng(0).integers(0, 30, (60, 4)) + np.array([70, 50, 20, 0])
    fleet = [left(" ".join(map(str, row)), experienced=True) for row in levels]
    candidate = retrain_clusters(fleet)
    assert candidate.better and candidate.score < candidate.current_score / 2
    assert Recommender(candidate.model).recommend(fleet[0]).left.distance_db < 4


def changes_of(shift_db):
    changes = []
    for wearer in range(40):
        audiogram = left(f"{45 + wearer % 3} 50 55 60", experienced=True)
        fitting = prescribe(audiogram)
        kept = fitting.left.model_copy(
            update={"gain_db": (np.array(fitting.left.gain_db) + shift_db).tolist()}
        )
        changes.append(AcceptedChange(wearer, audiogram, fitting.model_copy(update={"left": kept})))
    return changes


def test_accepted_changes_move_only_their_own_cluster_and_only_the_default_formula():
    changes = changes_of(-4)
    candidate = learn_offsets(changes)
    assert candidate.better and candidate.current_score == 4
    recommender, similar, unlike = Recommender(candidate.model), changes[0].audiogram, left("20 20 25 30")
    change_db = (
        recommender.recommend(similar).fitting.left.gain_db[3][12] - prescribe(similar).left.gain_db[3][12]
    )
    assert change_db == pytest.approx(-4, abs=0.7)
    assert recommender.recommend(unlike).fitting == prescribe(unlike)
    assert recommender.recommend(similar, formula="nal-r").fitting == prescribe(similar, "nal-r")
    assert not learn_offsets(changes, candidate.model).better


def test_no_amount_of_evidence_adds_more_than_6_db():
    clusters = Recommender(learn_offsets(changes_of(25)).model).clusters.clusters
    assert max(max(cluster.offset_db) for cluster in clusters) == 6


@pytest.mark.parametrize("retrain", [retrain_classifier, retrain_clusters, learn_offsets])
def test_too_little_data_is_refused_with_how_much_is_needed(retrain):
    with pytest.raises(InputError, match="people or more, and there are 0"):
        retrain([])
