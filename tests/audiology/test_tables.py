import csv
import json
from datetime import date, datetime

import pytest

from audiology.ears import curve, ear, left
from audiology.samples import CSV, PERSON, workbook
from otofleet.audiogram_files import read_audiograms
from otofleet.audiogram_files.targets import read_targets
from otofleet.audiology.fitting import FREQUENCIES_HZ
from otofleet.audiology.prescription import prescribe
from otofleet.errors import InputError

HEADER, LEFT, RIGHT = CSV.splitlines()
DETAILS = "Zoë 7,2024-03-25,67,F"


def read(content):
    return read_audiograms(content.encode() if isinstance(content, str) else content, "clinic.csv")


SAME = {
    "clean": CSV,
    "Excel in Europe": CSV.replace(",", ";")
    .replace("22.5", "22,5")
    .replace("2024-03-25", "25.03.2024")
    .encode("cp1252"),
    "Excel's Unicode text": CSV.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "byte-order mark and sep line": ("sep=|\n" + CSV.replace(",", "|")).encode("utf-8-sig"),
    "title and repeats": f"Audiograms 2000, room 4\n\n{HEADER}\n{LEFT}\n,,,\n{HEADER}\n{RIGHT}",
    "thousands set apart": CSV.replace("_1000", " 1\N{NO-BREAK SPACE}000"),
    "typed": CSV.replace("-5", "\N{MINUS SIGN}5 dB")
    .replace("105NR", " >105")
    .replace(",left", ", L ")
    .replace(",,1", ",DNT,1"),
    "other names": "Patient ID,Side,Test date,Age (years),Gender,"
    f"AC 500 Hz,1k,AC2kHz,4000 (dB HL),BC .5k,Bone 1.0 kHz\n{LEFT}\n{RIGHT}",
    "a row per person": "id,date,age,sex,L500,left_1k,LAC4000,BC L 500,bone_left_1000_masked,"
    f"R 500,R 1k,R 2k,RightAir4000\n{DETAILS},-5,22.5,105NR,0,15,30,35,40,NR",
    "merged headers": ",,,,Left ear,,,,,Right ear,,,\n,,,,Air,,,Bone,,Air,,,\n"
    f"id,date,age,sex,500,1000,4000,500,1000,500,1000,2000,4000\n{DETAILS},-5,22.5,105NR,0,15M,30,35,40,NR",
    "a row per point": "id,date,age,sex,ear,conduction,frequency,threshold\n"
    + "\n".join(
        f"{DETAILS},{point}"
        for points in (
            "L,AC,500,-5 L,AC,1k,22.5 L,AC,4000,105NR L,BC,500,0 L,BC,1000,5 L,BC,1000,15M",
            "R,AC,500,30 R,AC,1000,35 R,AC,2000,40 R,AC,4000,NR",
        )
        for point in points.split()
    ),
    "a row per frequency": "Name,date,age,sex,Frequency (Hz),Left AC,Left BC,Right AC\n"
    + "\n".join(
        f"{DETAILS},{row}" for row in ("500,-5,0,30", "1k,22.5,15M,35", "2000,,,40", "4000,105NR,,NR")
    ),
    "a record number beside a name": f"Name,{HEADER.replace('id', 'Hospital No')}\nZ,{LEFT}\nZ,{RIGHT}",
    "no response in its own column": f"{HEADER},no_response\n{LEFT.replace('NR', '')},air_4000\n{RIGHT},",
    "JSON records": json.dumps(list(csv.DictReader(CSV.splitlines()))),
    "JSON as the API has it": PERSON.model_dump_json(),
    "workbook": workbook(
        [["Read me"]],
        [
            ["Clinic list"],
            HEADER.split(","),
            ["Zoë 7", "left", datetime(2024, 3, 25), 67, "female", -5, 22.5, None, "105NR", 0, "15M"],
            ["Zoë 7", "right", date(2024, 3, 25), 67.0, "female", 30, 35, 40, "NR"],
        ],
    ),
}


@pytest.mark.parametrize("form", SAME)
def test_every_way_of_saving_a_table_gives_the_same_audiogram(form):
    assert read(SAME[form]) == [PERSON]


def test_nested_json_names_its_columns_by_their_path():
    [audiogram] = read(
        '{"audiograms": [{"id": 7, "left": {"air": {"500": 30, "1000": "NR", "2000": null}}}]}'
    )
    assert (audiogram.id, audiogram.left) == ("7", ear("30 NR"))


@pytest.mark.parametrize(
    "above", ["DOB: 14/03/2015\nDate:,04/11/2024", "Date of birth,2015-03-14\nAge:,Date tested:,4 Nov 2024"]
)
def test_details_above_the_header_are_one_persons(above):
    [audiogram] = read(f"Hearing clinic\n{above}\near,500,1000\nL,20,25\nR,30,35")
    assert (audiogram.id, audiogram.tested_on, audiogram.age_years) == ("clinic", date(2024, 11, 4), 9.6)
    assert read(f"{above}\nid,ear,500,1000\na,L,20,25")[0].tested_on is None


def test_people_without_ids_cannot_be_taken_for_those_of_another_file():
    assert [audiogram.id for audiogram in read("L500,R500\n20,25\n30,35")] == ["clinic #1", "clinic #2"]


def test_one_clear_date_settles_the_order_of_the_others():
    for rows, expected in (("25/03/2024", date(2024, 11, 4)), ("03/25/2024", date(2024, 4, 11))):
        assert read(f"id,date,L500\na,04/11/2024,20\na,{rows},30")[0].tested_on == expected


def test_99_is_a_level_where_it_cannot_be_a_code():
    assert read("ear,500,1000\nL,99,87\nR,99 dB,85")[0].right.air == curve("99 85")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CSV.replace("22.5", "666"), "row 2: column 'air_1000': 666 is outside -20 to 130 dB HL"),
        (CSV.replace("40", "4O"), "row 3: column 'air_2000': '4O' is not a threshold"),
        (CSV.replace("40", "99"), "row 3: 99 among steps of 5 dB may mean not tested"),
        (CSV.replace("22.5", "22,5"), "row 2: it has 12 cells where the header has 11"),
        (CSV[:-8], "row 3: it has 8 cells"),
        (CSV.replace("right", "left"), "row 3: column 'air_500': the left ear has two air levels at 500 Hz"),
        (CSV.replace("right", "both"), "row 3: the ear is 'both'"),
        (CSV.replace("female,30", "male,30"), "row 3: sex is both"),
        (CSV.replace("female", "2"), "row 2: the sex is '2'"),
        (CSV.replace(",67", ",-1"), "row 2: -1 is outside 0 to 125 years"),
        (CSV.replace("2024-03-25", "03/04/2024"), "row 2: the date '03/04/2024' could be day or month first"),
        (CSV.replace("bone_500", "500"), "row 2: column '500': the left ear has two air levels"),
        (CSV.replace("bone_500", "AC 500"), "row 1: column 'air_500' repeats another"),
        (CSV.replace("air_500", "air_500_spl"), "row 1: column 'air_500_spl' is not understood"),
        (CSV.replace("air_1000", "air_1"), "row 1: column 'air_1' names 1 Hz"),
        ("id,ear,500,1000\na,L,40,40\nb,L,,", "row 3: there is no threshold for this person"),
        ("Surname,ear,500\nA,L,40\nB,R,40", "row 3: column 'Surname' has 'A' and 'B'"),
        ("Name,Chart ref,ear,500\nA,7,L,40\nA,8,R,40", "row 3: column 'Chart ref' has '7' and '8'"),
        ("id,500,1000\na,40,40", "row 2: column '500': nothing says which ear"),
        ("id,ear,bone_500\na,L,40", "row 2: the left ear has no air-conduction threshold"),
        ('id,ear,500,note\na,L,40,"open\nb,L,50,\n', "row 3: unexpected end of data"),
        ('{"ear": "L", "air_500": 40, "air_500": 50}', "the key 'air_500' has two values"),
        ('{"ear": "L", "air_500": true}', "record 1: column 'air_500': 'True' is not a threshold"),
        ("name,phone\nA,1", "no header names any thresholds"),
        (HEADER, "it holds no pure-tone thresholds"),
        (" \n", "it is empty"),
    ],
)
def test_a_doubtful_value_is_refused_with_its_place_and_cause(content, message):
    with pytest.raises(InputError) as caught:
        read(content)
    assert str(caught.value).startswith(f"clinic.csv: {message}")


def test_a_formula_that_was_never_calculated_is_not_taken_for_an_untested_point():
    with pytest.raises(InputError, match="formula"):
        read(workbook([["ear", 500, 1000], ["L", 40, "=B2+5"]]))


def test_a_sheet_of_bone_conduction_is_not_taken_for_air():
    with pytest.raises(InputError, match=r"sheet 'Bone': row 2: the left ear has no air-conduction"):
        read(workbook([["ear", 500, 1000], ["L", 40, 45]], title="Bone"))


def test_imported_targets_replace_the_gains_and_leave_the_limits():
    base = prescribe(left("40 40 50 60"))
    content = b"Targets\nEar;Input level;REIG 500 Hz;1k;4000\nleft;50;10;20;30\nleft;80;4;8;12\n"
    fitted = read_targets(content, "t.csv", base).left
    assert [fitted.gain_db[3][FREQUENCIES_HZ.index(hz)] for hz in (125, 1000, 2000, 8000)] == [
        7,
        14,
        17.5,
        21,
    ]
    assert fitted.gain_db[-1] == fitted.gain_db[-2]
    assert fitted.max_output_db_spl == base.left.max_output_db_spl


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("ear,level,rear_500,rear_4000\nleft,65,66,78", "export insertion gain"),
        ("ear,level,500,4000\nleft,65,66,78", "output levels"),
        ("ear,level,500,1000\nleft,65,10,20", "row 2: its gains must reach"),
        ("ear,level,500,4000\nright,65,10,20", "the right ear has no fitting"),
        ("ear,level,note\nleft,65,x", "row 2: its gains must reach"),
    ],
)
def test_doubtful_targets_are_refused(content, message):
    with pytest.raises(InputError, match=message):
        read_targets(content.encode(), "t.csv", prescribe(left("40 40 50 60")))
