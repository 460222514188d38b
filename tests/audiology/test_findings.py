from datetime import date, timedelta

import numpy as np
import pytest

from audiology.ears import ear, left, survey
from otofleet.audiology.audiogram import Audiogram
from otofleet.audiology.criteria import NORMAL, interpolated_types
from otofleet.audiology.curves import Ears
from otofleet.audiology.standard import standard_audiogram
from otofleet.classifying import Classifier
from otofleet.errors import InputError
from otofleet_trainer.classifier import simulation


@pytest.fixture(scope="module")
def classifier():
    return Classifier()


@pytest.fixture(scope="module")
def find(classifier):
    return lambda audiogram, previous=None, **more: classifier.classify([audiogram], [previous], **more)[0][0]


@pytest.fixture(scope="module")
def clinic():
    curves = Ears.of(survey(500)).curves
    return simulation.with_bone_conduction(curves[np.tile(np.arange(1000), 4)], np.random.default_rng(1))


@pytest.mark.parametrize(
    ("air", "bone", "default", "paper"),
    [
        ("20 20 20 15", "0 0 0 0", "normal", "normal"),
        ("20 20 20 20", "20 20 20 20", "sensorineural", "sensorineural"),
        ("20 20 20 20", "15 15 15 15", "sensorineural", "undetermined"),
        ("40 40 40 40", "10 10 10 10", "conductive", "conductive"),
        ("60 60 60 60", "30 30 30 30", "mixed", "mixed"),
        ("50 50 50 50", "50 50 50 25", "sensorineural", "mixed"),
        ("50 50 50 50", "35 50 50 50", "mixed", "mixed"),
        ("50 50 50 50", "40 40 40 50", "mixed", "mixed"),
        ("50 50 50 50", "40 40 50 50", "sensorineural", "sensorineural"),
        ("95 95 100 NR", "60NR 70NR 70NR NR", "sensorineural", "sensorineural"),
        ("50 50 50 50", "", "undetermined", "undetermined"),
        ("10 10 10 10", "", "normal", "normal"),
        ("5 5 5 -", "5 5 5 5", "undetermined", "undetermined"),
        ("0 0 0 25NR", "", "undetermined", "undetermined"),
    ],
)
def test_types_follow_the_written_criteria(find, air, bone, default, paper):
    assert (find(left(air, bone)).type, find(left(air, bone), criteria="paper").type) == (default, paper)


def test_the_network_decides_when_thresholds_are_missing_and_says_so(find):
    finding = find(left("45 45 40 40", "5 5 - -"))
    assert finding.type == "conductive"
    assert "network's estimate" in finding.reason


def test_confidence_falls_near_a_boundary(find):
    assert find(left("20 20 20 20", "20 20 20 20")).confidence < 0.8
    assert find(left("50 50 50 50", "50 50 50 50")).confidence > 0.95


def test_no_impaired_ear_is_called_normal_whatever_the_network_says(clinic):
    class Careless(Classifier):
        def probabilities(self, curves, *, noisy):
            return np.tile(np.float32([1, 0, 0, 0]), (len(curves), 1))

    impaired = simulation.labels(clinic) != NORMAL
    for seen in (clinic, simulation.with_thresholds_missing(clinic, np.random.default_rng(2))):
        assert (Careless().types(seen)[0][impaired] != NORMAL).all()


def test_the_shipped_network_imitates_the_criteria_and_beats_them_on_imperfect_audiograms(classifier, clinic):
    labels, random = simulation.labels(clinic), np.random.default_rng(3)
    assert (classifier.probabilities(clinic, noisy=False).argmax(axis=1) == labels).mean() > 0.9933
    for damage, noisy in ((simulation.with_thresholds_missing, False), (simulation.with_retest_error, True)):
        seen = damage(clinic, random)
        probabilities = classifier.probabilities(seen, noisy=noisy)
        accuracy = (probabilities.argmax(axis=1) == labels).mean()
        assert accuracy > (interpolated_types(seen) == labels).mean()
        assert probabilities.max(axis=1).mean() == pytest.approx(accuracy, abs=0.02)


def test_grades_change_at_the_who_limits(find):
    levels = (19.9, 20, 34.9, 35, 50, 65, 80, 95)
    assert [find(left(f"{level} " * 4)).grade for level in levels] == [
        *("normal", "mild", "mild", "moderate"),
        *("moderately severe", "severe", "profound", "complete"),
    ]


@pytest.mark.parametrize(
    ("air", "shape"),
    [
        ("40 45 40 45 50 55", "flat"),
        ("10 10 20 40 60 70", "sloping"),
        ("60 55 40 30 20 20", "rising"),
        ("15 35 55 50 30 15", "trough"),
        ("60 45 25 20 45 60", "peaked"),
    ],
)
def test_shapes(find, air, shape):
    assert find(left(air)).shape == shape


def test_a_local_loss_is_flagged_although_the_average_is_normal(find):
    assert find(standard_audiogram("N1")).flags == ("high_frequency_loss",)
    assert find(left("45 30 10 5 5 5")).flags == ("low_frequency_loss",)
    assert find(left("10 10 10 10 10 10")).flags == ()


def test_the_worse_of_two_unlike_ears_is_referred(classifier):
    [(better, worse)] = classifier.classify([Audiogram(left=ear("10 10 10 10"), right=ear("40 40 50 50"))])
    assert (worse.flags, worse.asymmetry_db, worse.needs_referral) == (
        ("asymmetry", "unilateral_loss"),
        35,
        True,
    )
    assert (better.flags, better.needs_referral) == ((), False)


def test_different_people_are_not_compared_as_two_ears(classifier):
    results = classifier.classify([left("10 10 10 10"), Audiogram(right=ear("60 60 60 60"))])
    assert [(finding.flags, finding.asymmetry_db) for (finding,) in results] == [((), None)] * 2


@pytest.mark.parametrize(
    ("air", "days", "flags", "referred"),
    [
        ("50 50 50 20", 2, ("sudden_change",), True),
        ("50 50 50 20", 800, ("large_change",), True),
        ("35 35 20 20", 30, ("rapid_change",), True),
        ("35 35 20 20", 800, ("worsened",), False),
        ("25 25 25 25", 30, (), False),
        ("50 50 50 20", -30, (), False),
    ],
)
def test_change_since_the_last_test(find, air, days, flags, referred):
    then = date(2024, 1, 1)
    finding = find(left(air, tested_on=then + timedelta(days)), left("20 20 20 20", tested_on=then))
    assert (finding.flags, finding.needs_referral) == (flags, referred)


def test_another_file_is_refused_as_a_model():
    with pytest.raises(InputError, match="not a classifier model"):
        Classifier(b"weights")
