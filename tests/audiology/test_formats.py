import csv
import io
import json
import random
import zipfile
from datetime import date

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from audiology import samples
from audiology.ears import ear, left
from audiology.samples import PERSON, bundle, noah, noah_curve, observation, transport_file, workbook
from otofleet.audiogram_files import MAX_FILE_BYTES, read_audiogram_file, read_audiograms
from otofleet.audiogram_files.export import to_csv, to_fhir
from otofleet.audiogram_files.targets import read_targets
from otofleet.audiology.audiogram import Audiogram, Ear, Threshold
from otofleet.audiology.prescription import prescribe
from otofleet.classifying import Classifier
from otofleet.errors import InputError


def read(content):
    return read_audiograms(content.encode() if isinstance(content, str) else content, "file")


@pytest.mark.parametrize("name", ["NOAH", "NOAH_EXPORT", "EQUINOX", "FHIR"])
def test_each_format_keeps_masked_unheard_and_untested_points_apart(name):
    [audiogram] = read(getattr(samples, name))
    assert (audiogram.left, audiogram.right) == (PERSON.left, None)


def test_a_noah_export_gives_the_age_at_the_test():
    [found] = read(samples.NOAH_EXPORT)
    assert (found.id, found.age_years, found.sex, found.tested_on) == ("007", 67, "female", PERSON.tested_on)


def test_an_apple_health_level_at_the_top_of_the_range_is_no_response():
    [found] = read(samples.APPLE_HEALTH)
    assert (found.left, found.sex, found.tested_on) == (ear("20.25M 85NR"), "female", PERSON.tested_on)


def test_an_apple_health_export_past_the_usual_limit_is_streamed(tmp_path):
    filler = f'<Record value="{"1" * 1000}"/>' * (MAX_FILE_BYTES // 1000)
    (path := tmp_path / "export.xml").write_text(samples.APPLE_HEALTH.replace("<Me ", filler + "<Me "))
    assert read_audiogram_file(path)[0].left == ear("20.25M 85NR")


def test_nhanes_codes_are_not_levels_and_demographics_are_joined(tmp_path):
    (tmp_path / "AUX_J.XPT").write_bytes(samples.XPT)
    (tmp_path / "DEMO_J.XPT").write_bytes(transport_file(SEQN=(9, 1), RIAGENDR=(1, 2), RIDAGEYR=(30, 72)))
    assert read_audiogram_file(tmp_path / "AUX_J.XPT") == [
        left("-5 0 - NR", id="1", age_years=72, sex="female")
    ]


def test_fhir_keeps_patients_and_days_apart():
    found = read(
        bundle(
            observation("a", "89024-4", 10, effectiveDateTime="2024-01-01T10:00:00Z"),
            observation("b", "89024-4", 20, effectiveDateTime="2024-02-01"),
            observation("c", "89024-4", 30, subject={"reference": "Patient/p2"}),
        )
    )
    assert [(each.id, each.left.air[500].level_db_hl) for each in found] == [
        ("p1", 10),
        ("p1", 20),
        ("p2", 30),
    ]


def zipped(size_bytes):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("xl/sheet.xml", bytes(size_bytes))
    return content.getvalue()


_SPL = "<StimulusdBWeighting>SPL</StimulusdBWeighting>"
REFUSED = {
    "not dB HL": lambda: noah(noah_curve("AirConductorLeft", (500, 40, "Normal"), conditions=_SPL)),
    "500 Hz: the status 'User1'": lambda: noah(noah_curve("AirConductorLeft", (500, 40, "User1"))),
    "uses entities": lambda: '<!DOCTYPE SaData [<!ENTITY a "40">]><SaData>&a;</SaData>',
    "XML is damaged": lambda: samples.NOAH[:-9],
    "not from Noah": lambda: "<html></html>",
    "XML is nested more than 64": lambda: "<a>" * 100_000,
    "JSON is nested more than 64": lambda: "[" * 100_000,
    "nested more than 64 deep": lambda: '{"a":' * 70 + "1" + "}" * 70,
    "'dB SPL', not dB HL": lambda: bundle(
        observation("a", "89024-4", valueQuantity={"value": 4, "unit": "dB SPL"})
    ),
    "two air levels": lambda: bundle(observation("a", "89024-4", 10), observation("b", "89024-4", 40)),
    "cut short": lambda: samples.XPT[:-30],
    "larger than 32 MB": lambda: bytes(MAX_FILE_BYTES + 1),
    "unpacks to more than 128 MB": lambda: zipped(129 << 20),
    "not a readable .xlsx": lambda: zipped(10),
    "more than 1000 columns": lambda: "a," * 2000,
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_file_that_is_doubtful_or_past_a_limit_is_refused(message):
    with pytest.raises(InputError, match=message):
        read(REFUSED[message]())


_LEVELS = st.integers(-80, 520).map(lambda quarters: quarters / 4)
_THRESHOLDS = st.builds(Threshold, level_db_hl=_LEVELS, no_response=st.booleans(), masked=st.booleans())
_THRESHOLDS |= st.builds(Threshold, no_response=st.just(True), masked=st.booleans())
_HZ = st.sampled_from((125, 250, 500, 1000, 1250, 4000, 8000))
_EARS = st.builds(
    Ear,
    air=st.dictionaries(_HZ, _THRESHOLDS, min_size=1),
    bone=st.dictionaries(_HZ, _THRESHOLDS),
    uncomfortable_db_hl=st.dictionaries(_HZ, st.integers(30, 130)),
)
_AUDIOGRAMS = st.builds(
    Audiogram,
    id=st.text("aZ0é=+-@'\",;\t #", min_size=1, max_size=30).map(str.strip).filter(bool),
    left=_EARS,
    right=st.none() | _EARS,
    tested_on=st.none() | st.dates(date(1950, 1, 1), date(2040, 1, 1)),
    age_years=st.none() | st.integers(0, 1000).map(lambda tenths: tenths / 10),
    sex=st.sampled_from((None, "female", "male")),
    experienced=st.none() | st.booleans(),
    tonal_language=st.none() | st.booleans(),
)


@settings(derandomize=True, database=None, deadline=None, max_examples=80)
@given(st.lists(_AUDIOGRAMS, min_size=1, max_size=2, unique_by=lambda each: each.id))
def test_exports_read_back_unchanged(audiograms):
    assert read(to_csv(audiograms)) == audiograms
    assert read(json.dumps(to_fhir(audiograms))) == audiograms


def test_an_exported_id_cannot_run_as_a_formula():
    [row] = csv.DictReader(to_csv([left("40", id="=1+1")]).splitlines())
    assert row["id"] == "'=1+1"


def test_two_tests_that_a_table_could_not_tell_apart_are_numbered():
    found = read(to_csv([left("40", id="a"), left("50", id="a")]))
    assert [(each.id, each.left) for each in found] == [("a", ear("40")), ("a (2)", ear("50"))]


def damaged(content, chance):
    pieces = (
        b"",
        b"\0",
        b"\xff",
        b"-",
        b"9" * 400,
        b"1e99",
        b'"',
        b",",
        b"\n",
        b"null",
        b"[]",
        b"{}",
        b"<",
        b"NR",
        b"7",
    )
    for _ in range(chance.randint(1, 3)):
        start = chance.randrange(len(content))
        piece = chance.choice((*pieces, content[chance.randrange(len(content)) :][:20]))
        content = content[:start] + piece + content[start + chance.choice((0, 1, len(piece), 8)) :]
    return content


def reshaped(value, chance):
    """JSON that is still well formed, with values of other types here and there."""
    if chance.random() < 0.015:
        return chance.choice((None, True, -1, 1e300, "", "x", [], [[]], [1], {}, {"a": {}}))
    if isinstance(value, dict):
        return {key: reshaped(item, chance) for key, item in value.items()}
    return [reshaped(item, chance) for item in value] if isinstance(value, list) else value


_TARGETS = b"ear,level,250,1000,4000\nleft,50,5,20,30\nleft,80,0,10,15\n"
FUZZED = {
    **{
        name: getattr(samples, name).encode()
        for name in ("CSV", "NOAH_EXPORT", "EQUINOX", "APPLE_HEALTH", "FHIR")
    },
    "XPT": samples.XPT,
    "JSON": PERSON.model_dump_json().encode(),
    "FHIR panels": json.dumps(to_fhir([PERSON])).encode(),
    "workbook": workbook(csv.reader(samples.CSV.splitlines())),
    "targets": _TARGETS,
}


@pytest.mark.parametrize("name", FUZZED)
def test_a_damaged_file_is_refused_in_one_line_or_can_be_fitted(name):
    chance, classifier, base, refused = random.Random(name), Classifier(), prescribe(PERSON), 0
    for turn in range(300):
        content = damaged(FUZZED[name], chance)
        if turn % 2 and FUZZED[name].startswith(b"{"):
            content = json.dumps(reshaped(json.loads(FUZZED[name]), chance)).encode()
        try:
            audiograms = [] if name == "targets" and read_targets(content, "file", base) else read(content)
        except InputError as error:
            assert str(error).startswith("file: ") and str(error).isprintable() and len(str(error)) < 400
            refused += 1
            continue
        assert all(classifier.classify(audiograms)) and all(map(prescribe, audiograms))
    assert 0 < refused < 300
