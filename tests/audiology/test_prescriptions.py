import numpy as np
import pytest

from audiology.ears import ear, left, survey
from otofleet.audiology.audiogram import Audiogram
from otofleet.audiology.curves import Ears
from otofleet.audiology.fitting import FREQUENCIES_HZ, LEVELS_DB_SPL
from otofleet.audiology.formulas import fig6
from otofleet.audiology.prescription import FORMULAS, formula_named, prescribe, prescribe_ears
from otofleet.audiology.standard import BISGAARD, standard_audiogram
from otofleet.errors import InputError

OCTAVES = [FREQUENCIES_HZ.index(hz) for hz in (250, 500, 1000, 2000, 4000)]


def gains(audiogram, formula=None, level=65, **options):
    return np.array(prescribe(audiogram, formula, **options).left.gain_db[LEVELS_DB_SPL.index(level)])[
        OCTAVES
    ]


@pytest.mark.parametrize(
    ("formula", "name", "expected_db"),
    [
        ("nal-r", "N2", (0, 2.2, 12.75, 13.85, 15.95)),
        ("nal-r", "N4", (8.8, 17.8, 26.8, 27.9, 30)),
        ("nal-rp", "N4", (8.8, 17.8, 26.8, 27.9, 30)),
        ("nal-rp", "N6", (24, 34.55, 45.1, 44.65, 46.75)),
        ("nal-rp", "N7", (42.48, 50.03, 57.13, 50.13, 49.13)),
        ("fig6", "N4", (21, 21, 21, 29, 37)),
        ("pogo-ii", "N5", (22.5, 32.5, 42.5, 47.5, 47.5)),
        ("cambridge", "N3", (6.8, 8.8, 19.2, 25, 28.8)),
    ],
)
def test_named_formulas_give_their_published_gains(formula, name, expected_db):
    assert gains(standard_audiogram(name), formula) == pytest.approx(expected_db, abs=0.011)


@pytest.mark.parametrize(
    ("level", "expected_db"), [(40, (0, 20, 40, 50)), (65, (0, 12, 24, 41)), (95, (0, 0, 6.63, 17.49))]
)
def test_fig6_at_its_three_published_levels(level, expected_db):
    assert fig6(np.array([[15.0, 40, 60, 80]]), level)[0] == pytest.approx(expected_db, abs=0.01)


@pytest.mark.parametrize("formula", ["open", "fig6", "cambridge", "pogo-ii"])
def test_perfect_hearing_gets_no_gain(formula):
    assert np.max(prescribe(left("0 0 0 0"), formula).left.gain_db) == 0


def test_the_published_adjustments_have_their_published_sizes():
    def change(level=65, **details):
        usual = left("70 70 70 70", experienced=True)
        return (gains(usual.model_copy(update=details), level=level) - gains(usual, level=level))[1:]

    assert change(sex="male") == pytest.approx(1)
    assert change(sex="female") == pytest.approx(-1)
    assert change(experienced=False) == pytest.approx(-10) == change(experienced=None)
    assert change(right=ear("70 70 70 70")) == pytest.approx(-3.5)
    assert change(right=ear("10 10 10 10")) == pytest.approx(0)
    assert min(change(age_years=10)) > 0
    assert change(tonal_language=True)[0] > 0 > change(tonal_language=True)[-1]


def test_two_aids_cost_2_db_for_soft_speech_and_6_db_for_loud():
    one = left("35 35 35 35")
    two = one.model_copy(update={"right": one.left})
    assert gains(one, level=50)[2] - gains(two, level=50)[2] == pytest.approx(2)
    assert gains(one, level=90)[2] - gains(two, level=90)[2] == pytest.approx(6)


def test_a_masked_gap_adds_three_quarters_of_itself_to_the_gain_for_the_bone_thresholds():
    assert gains(left("70 70 70 70", "30M 30M 30M 30M")) == pytest.approx(gains(left("30 30 30 30")) + 30)


def test_an_unmasked_gap_gets_no_gain_until_it_is_confirmed():
    unmasked = left("70 70 70 70", "30 30 30 30")
    assert gains(unmasked) == pytest.approx(gains(left("70 70 70 70")))
    assert gains(unmasked, gap_confirmed=True) == pytest.approx(gains(left("70 70 70 70", "30M 30M 30M 30M")))


@pytest.mark.parametrize("bone", ["50M 50M 50M 25M", "40NRM 40NRM 40NRM 40NRM", "NRM NRM NRM NRM"])
def test_neither_the_artefact_nor_an_unheard_vibrator_raises_the_gain(bone):
    assert prescribe(left("50 50 50 50", bone), gap_confirmed=True) == prescribe(left("50 50 50 50"))


def test_louder_speech_never_gets_more_gain_and_is_compressed_by_3_at_most():
    ears = Ears.of(
        [*survey(300), *map(standard_audiogram, BISGAARD), left("NR NR NR NR"), left("-10 0 120 120")]
    )
    slopes = np.diff(prescribe_ears(ears).gain_db, axis=1) / np.diff(LEVELS_DB_SPL)[:, None]
    assert slopes.max() <= 1e-9
    assert slopes.min() >= -2 / 3 - 1e-9


@pytest.mark.parametrize("formula", FORMULAS)
def test_a_batch_gives_each_ear_what_it_would_get_alone(formula):
    people = [*survey(5), left("NR 130 NR NR"), left("45")]
    ears = Ears.of(people)
    together = prescribe_ears(ears, formula)
    for row, (owner, side) in enumerate(zip(ears.owner, ears.sides, strict=True)):
        assert together.ear_fitting(row) == getattr(prescribe(people[owner], formula), side)


def test_measured_discomfort_limits_the_output_even_beyond_the_frequencies_measured():
    def limits(**more):
        fitted = prescribe(Audiogram(left=ear("50 50 50 50", **more))).left
        return np.array(fitted.max_output_db_spl), fitted.ceiling_db_spl

    predicted, tender = limits(), limits(uncomfortable_db_hl={1000: 70, 2000: 70})
    tolerant, _ = limits(uncomfortable_db_hl={1000: 110, 2000: 110})
    assert tender[0].max() <= 73 and tender[1] <= 73 < predicted[1] <= 100
    assert tolerant[OCTAVES[2]] > predicted[0][OCTAVES[2]]
    assert tolerant[OCTAVES[4]] == predicted[0][OCTAVES[4]]


def test_formula_names_are_forgiving_and_unknown_ones_list_the_choices():
    assert [formula_named(name) for name in ("NAL_RP", "POGO II", "pogo2", None)] == [
        "nal-rp",
        "pogo-ii",
        "pogo-ii",
        "open",
    ]
    with pytest.raises(InputError, match="choose from open, nal-r"):
        formula_named("best")
