import json
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from audiology.ears import survey
from audiology.samples import CSV, PERSON
from otofleet.audiogram_files import read_audiogram_file
from otofleet.audiogram_files.export import to_csv
from otofleet.audiology.prescription import prescribe
from otofleet_cli.main import build_app


@pytest.fixture
def file(tmp_path):
    (path := tmp_path / "clinic.csv").write_text(CSV, "utf-8")
    return path


@pytest.fixture
def data(tmp_path):
    (tmp_path / "nhanes_audiometry.csv").write_text(to_csv(survey(70)))
    return tmp_path


def run(*arguments):
    result = CliRunner().invoke(build_app(), list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout) if "--json" in arguments else result.stdout


def test_classify_lists_each_ear(file):
    left, right = run("classify", file, "--json")
    assert {"id", "ear", "type", "grade", "shape", "confidence", "flags"} <= left.keys()
    assert (right["id"], right["ear"], right["type"]) == ("Zoë 7", "right", "undetermined")
    assert "without bone conduction" in run("classify", file)


def test_recommend_prints_the_prescription(file):
    left, _ = run("recommend", file, "--formula", "NAL-RP", "--json")
    assert left["gain_db"] == [list(row) for row in prescribe(PERSON, "nal-rp").left.gain_db]
    assert (len(left["levels_db_spl"]), len(left["frequencies_hz"])) == (7, 19) and "cluster" in left
    assert "Caution: Right ear: there was no response" in run("recommend", file)


def test_a_change_is_found_within_a_file_or_against_an_earlier_one(tmp_path):
    header, before, after = (
        "id,date,L500,L1k,L2k,L4k\n",
        "a,2024-01-01,10,10,10,10\n",
        "a,2024-01-03,50,50,50,50\n",
    )
    for name, rows in (("both", after + before), ("before", before), ("after", after)):
        (tmp_path / name).write_text(header + rows)
    assert [row["flags"] for row in run("classify", tmp_path / "both", "--json")] == [["sudden_change"], []]
    assert "urgent" in run("recommend", tmp_path / "after", "--previous", tmp_path / "before")


def test_an_id_stays_text_in_the_terminal_and_in_a_plot(tmp_path):
    (path := tmp_path / "odd.csv").write_text("id,L500\n\x1b[2J%s,40\n$\\bad$,40\n")
    assert "\\x1b[2J%s" in run("classify", path) + run("recommend", path)
    run("recommend", path, "--id", "$\\bad$", "--plot", tmp_path / "plot.svg")
    assert "Insertion gain" in (tmp_path / "plot.svg").read_text()


@pytest.mark.parametrize("name", ["out.csv", "out.json"])
def test_convert_loses_nothing(file, name):
    run("convert", file, file.with_name(name))
    assert read_audiogram_file(file.with_name(name)) == [PERSON]


def test_bad_input_exits_2_with_one_line_and_no_training_library_is_needed(file):
    file.write_text(CSV.replace("22.5", "500"), "utf-8")
    blocked = "import sys; sys.modules.update(dict.fromkeys(('torch', 'pandas', 'sklearn')))"
    program = f"{blocked}; from otofleet_cli.main import main; main()"
    done = subprocess.run([sys.executable, "-c", program, "classify", file], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr == f"otofleet: {file}: row 2: column 'air_1000': 500 is outside -20 to 130 dB HL\n"


def test_a_trained_classifier_has_learnt_and_can_be_used(data, file):
    scores = run("train", "classifier", "--data", data, "--out", data, "--steps", 100, "--json")
    assert scores["held_out"]["exact"]["accuracy"] > 0.8
    assert len(run("classify", file, "--model", data / "classifier.onnx", "--json")) == 2


def test_evaluate_classifier_compares_three_models_and_says_where_its_labels_come_from(data):
    scores = run(
        "evaluate", "classifier", "--data", data, "--out", data, "--folds", 2, "--steps", 20, "--json"
    )
    results = scores["cross_validation"]
    for name in ("bi_lstm", "lstm", "decision_tree"):
        assert sum(map(sum, results[name]["confusion_matrix"])) == results["ears"]
    assert "not given by clinicians" in scores["note"]
    assert {"roc.png", "confusion.png"} <= {path.name for path in data.iterdir()}


def test_evaluate_clusters_scores_a_trained_model_on_the_people_that_it_held_out(data):
    trained = run("train", "clusters", "--data", data / "nhanes_audiometry.csv", "--out", data, "--json")
    scores = run(
        "evaluate", "clusters", "--data", data, "--out", data, "--model", data / "clusters.json", "--json"
    )
    assert scores["self_fitting"]["coverage"] == trained["coverage"] > 0.8
    assert (len(scores["classes"]), len(scores["covariates"]["combinations"])) == (6, 64)
    assert scores["silhouette"]["k"] == list(range(4, 31))
    assert len(list(data.glob("*.png"))) == 4
