"""`otofleet classify`, `recommend` and `convert`."""

import gc
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Literal

import typer

from otofleet.errors import InputError
from otofleet_cli.options import Plot
from otofleet_cli.output import JsonFlag, print_json, stdout

_File = Annotated[
    Path, typer.Argument(help="CSV, xlsx, JSON, FHIR, Noah, Equinox, Apple Health or NHANES XPT.")
]
_Ids = Annotated[list[str] | None, typer.Option("--id", help="Only this person. May be repeated.")]
_Previous = Annotated[Path | None, typer.Option(help="Earlier tests, to flag a change.")]
_Model = Annotated[
    Path | None, typer.Option(help="A model from `otofleet train`, in place of the shipped one.")
]


@contextmanager
def _without_collection() -> Iterator[None]:
    """A large file becomes a million objects without cycles, which the collector would scan in vain."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


@_without_collection()
def classify(
    file: _File,
    criteria: Annotated[
        Literal["default", "paper"], typer.Option(help="The paper's criteria count a gap at 4000 Hz alone.")
    ] = "default",
    ids: _Ids = None,
    previous: _Previous = None,
    plot: Plot = None,
    model: _Model = None,
    as_json: JsonFlag = False,
) -> None:
    """Give each ear its type of loss, grade, shape and referral flags."""
    from otofleet.audiology.curves import Ears
    from otofleet.classifying import Classifier
    from otofleet_cli.audiology import reports, selection

    ears = Ears.of(selection.selected(file, ids))
    classifier = Classifier(model.read_bytes() if model else None)
    findings = classifier.describe(ears, selection.previous_tests(ears.audiograms, previous), criteria)
    if plot:
        from otofleet_cli.audiology.figure import save_figure

        save_figure(plot, ears)
    if as_json:
        reports.write_json(reports.identified(ears, findings))
    else:
        reports.write_findings(list(reports.identified(ears, findings)))


@_without_collection()
def recommend(
    file: _File,
    formula: Annotated[str, typer.Option(help="open, nal-r, nal-rp, fig6, pogo-ii or cambridge.")] = "open",
    confirm_gap: Annotated[
        bool, typer.Option("--confirm-gap", help="As a clinician, give gain for unmasked air-bone gaps.")
    ] = False,
    ids: _Ids = None,
    previous: _Previous = None,
    plot: Plot = None,
    model: _Model = None,
    as_json: JsonFlag = False,
) -> None:
    """Prescribe each ear's gains and maximum output, and name its fitting cluster."""
    from otofleet.audiology.curves import Ears
    from otofleet.audiology.prescription import formula_named
    from otofleet.recommending import Recommender
    from otofleet_cli.audiology import reports, selection

    formula = formula_named(formula)
    ears = Ears.of(selection.selected(file, ids))
    earlier = selection.previous_tests(ears.audiograms, previous)
    fitted = Recommender(model.read_bytes() if model else None).fit(ears, formula, confirm_gap)
    if plot:
        from otofleet_cli.audiology.figure import save_figure

        save_figure(plot, ears, fitted[0].gain_db)
    records = reports.identified(ears, reports.fitting_records(ears, earlier, fitted, formula, confirm_gap))
    (reports.write_json if as_json else reports.write_fittings)(records)


@_without_collection()
def convert(
    file: _File,
    out: Annotated[Path, typer.Argument(help="A .csv file, or a .json file for a FHIR Bundle.")],
    ids: _Ids = None,
    as_json: JsonFlag = False,
) -> None:
    """Write audiograms as the plain CSV or as FHIR."""
    from otofleet.audiogram_files.export import to_csv, to_fhir
    from otofleet.files import write_atomically
    from otofleet_cli.audiology.selection import selected

    if out.suffix.lower() not in (".csv", ".json"):
        raise InputError(f"{out}: the name must end in .csv, or in .json for FHIR")
    if out.exists() and out.samefile(file):
        raise InputError(f"{out}: this would replace the original, and lose its other columns")
    audiograms = selected(file, ids)
    text = to_csv(audiograms) if out.suffix.lower() == ".csv" else json.dumps(to_fhir(audiograms))
    write_atomically(out, text.encode())
    if as_json:
        print_json({"audiograms": len(audiograms)})
    else:
        stdout.print(f"Audiograms written to {out}: {len(audiograms)}")
