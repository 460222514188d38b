"""One invented hearing test, written in each format."""

import io
import json
import math
import struct
from datetime import date

import openpyxl

from audiology.ears import ear
from otofleet.audiology.audiogram import Audiogram

PERSON = Audiogram(
    id="Zoë 7",
    left=ear("-5 22.5 - 105NR", "0 15M - -"),
    right=ear("30 35 40 NR"),
    tested_on=date(2024, 3, 25),
    age_years=67,
    sex="female",
)

CSV = """\
id,ear,tested_on,age,sex,air_500,air_1000,air_2000,air_4000,bone_500,bone_1000
Zoë 7,left,2024-03-25,67,female,-5,22.5,,105NR,0,15M
Zoë 7,right,2024-03-25,67,female,30,35,40,NR,,
"""


def workbook(*sheets, title=None):
    book = openpyxl.Workbook()
    for rows in sheets:
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(content := io.BytesIO())
    return content.getvalue()


def noah_curve(output, *points, tag="ToneThresholdAudiogram", conditions=""):
    body = "".join(
        f"<TonePoints><StimulusFrequency>{hz}</StimulusFrequency><StimulusLevel>{level}</StimulusLevel>"
        f"<TonePointStatus>{status}</TonePointStatus>{''.join(more)}</TonePoints>"
        for hz, level, status, *more in points
    )
    output = f"<StimulusSignalOutput>{output}</StimulusSignalOutput>"
    return f"<{tag}><AudMeasurementConditions>{output}{conditions}</AudMeasurementConditions>{body}</{tag}>"


def noah(*curves):
    namespace = "http://www.himsa.com/Measurement/Audiogram/502"
    return f'<HIMSAAudiometricStandard xmlns="{namespace}">{"".join(curves)}</HIMSAAudiometricStandard>'


_MASKED_LATER = (
    "<AdditionalMaskingPoint><AdditionalStimulusLevel>15</AdditionalStimulusLevel>"
    "<AdditionalMaskingLevel>50</AdditionalMaskingLevel></AdditionalMaskingPoint>"
)
NOAH = noah(
    noah_curve(
        "InsertPhoneLeft",
        (4000, 105, "NoResponse"),
        (500, -5, "Normal"),
        (1000, 22.5, "Normal"),
        (2000, 0, "DidNotTest"),
    ),
    noah_curve("BoneConductorLeft", (500, 0, "Normal"), (1000, 5, "Normal", _MASKED_LATER)),
    noah_curve("AirConductorLeft", (500, 60, "Normal"), tag="MostComfortableLevel"),
    noah_curve("FreeFieldLeft", (500, 10, "Normal")),
    noah_curve(
        "AirConductorLeft",
        (500, 10, "Normal"),
        conditions="<HearingInstrument_1_Condition>Aided1</HearingInstrument_1_Condition>",
    ),
)
NOAH_EXPORT = f"""<p:NOAH_Patients_Export xmlns:p="http://www.himsa.com/Measurement/PatientExport.xsd">
<p:Patient><p:Patient><p:NOAHPatientNumber>007</p:NOAHPatientNumber><p:Gender>Female</p:Gender>
<p:DateofBirth>1957-03-01</p:DateofBirth><p:Actions><p:Action><p:ActionDate>2024-03-25T09:30:00</p:ActionDate>
<p:PublicData>{NOAH}</p:PublicData></p:Action></p:Actions></p:Patient><p:Patient/></p:Patient>
</p:NOAH_Patients_Export>"""


def _equinox_curve(conduction, *points):
    body = "".join(
        f"<TonePoint><Frequency>{hz}</Frequency><IntensityUT>{level}</IntensityUT><StatusUT>{status}</StatusUT>"
        f"<IntensityMT>{masked or -(2**31)}</IntensityMT>"
        f"<StatusMT>{'Heard' if masked else 'Undefined'}</StatusMT></TonePoint>"
        for hz, level, status, masked in points
    )
    kind = f"<ConductionTypes>{conduction}</ConductionTypes><Measurementtype>HL</Measurementtype>"
    return f"<Measured><Tone><Earside>Left</Earside>{kind}{body}</Tone></Measured>"


EQUINOX = (
    '\ufeff<?xml version="1.0"?><SaData xmlns="uuid:ee2fbfd9-47a5-4dc8-a9eb-42d9995802ab"><Session>'
    "<Settings><Frequency>3</Frequency></Settings><Test><Data><RecordedData>"
    + _equinox_curve(
        "IP",
        (500, -5, "Heard", None),
        (1000, 22.5, "Heard", None),
        (2000, -(2**31), "Undefined", None),
        (4000, 105, "NotHeard", None),
    )
    + _equinox_curve("BC", (500, 0, "Heard", None), (1000, 5, "Heard", 15))
    + "</RecordedData></Data></Test></Session></SaData>"
)

APPLE_HEALTH = """<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE HealthData [<!ELEMENT SensitivityPoint EMPTY>]>
<HealthData><Me HKCharacteristicTypeIdentifierBiologicalSex="HKBiologicalSexFemale"/>
<Record type="steps"><MetadataEntry key="k"/></Record>
<Audiogram startDate="2024-03-25 20:30:50 -0800">
<SensitivityPoint frequencyValue="500" frequencyUnit="Hz" leftEarValue="20.25" leftEarMasked="YES"/>
<SensitivityPoint frequencyValue="1000" leftEarValue="85" leftEarClampingRangeUpperBound="85"/>
</Audiogram></HealthData>"""


def observation(name, code, level=None, **more):
    value = {} if level is None else {"valueQuantity": {"value": level, "unit": "dB"}}
    coded = {"coding": [{"system": "http://loinc.org", "code": code}]}
    subject = {"reference": "Patient/p1"}
    return {"resourceType": "Observation", "id": name, "code": coded, "subject": subject} | value | more


def bundle(*resources):
    return json.dumps({"resourceType": "Bundle", "entry": [{"resource": each} for each in resources]})


FHIR = bundle(
    observation("a", "89024-4", -5),
    observation("b", "89016-0", 22.5),
    observation("c", "89018-6", dataAbsentReason={"coding": [{"code": "not-performed"}]}),
    observation("d", "89022-8", valueQuantity={"value": 105, "comparator": ">", "code": "dB"}),
    observation("e", "89024-4", 0),
    observation("f", "89016-0", 15, method={"text": "Masked bone conduction"}),
    observation("g", "89016-0", 90, status="entered-in-error"),
    observation("panel", "100652-7", hasMember=[{"reference": "Observation/e"}]),
    observation("pulse", "8867-4", 60),
)


def _ibm_float(value):
    if not value:
        return (b"." if value is None else b"").ljust(8, b"\0")
    exponent = math.floor(math.log(abs(value), 16)) + 1
    return bytes([64 + exponent + 128 * (value < 0)]) + int(abs(value) / 16**exponent * 2**56).to_bytes(7)


def transport_file(**columns):
    def cards(content):
        return content + b" " * (-len(content) % 80)

    def header(kind, numbers=""):
        return cards(f"HEADER RECORD*******{kind:8}HEADER RECORD!!!!!!!{numbers:0<30}".encode())

    names = b"".join(
        struct.pack(">4h8s68xi52x", 1, 0, 8, at + 1, name.encode().ljust(8), 8 * at)
        for at, name in enumerate(columns)
    )
    rows = b"".join(_ibm_float(value) for row in zip(*columns.values(), strict=True) for value in row)
    return (
        header("LIBRARY")
        + b" " * 480
        + header("NAMESTR", f"{len(columns):010}")
        + cards(names)
        + header("OBS")
        + cards(rows)
    )


XPT = transport_file(
    SEQN=(1, 2),
    AUXU500L=(-5, None),
    AUXU1K1L=(0, None),
    AUXU1K2L=(10, None),
    AUXU2KL=(888, 888),
    AUXU4KL=(666, None),
)
