"""`otofleet listen` and `otofleet testbox`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from otofleet.errors import InputError
from otofleet_cli.options import Plot
from otofleet_cli.output import JsonFlag, print_json, progress_bar, stdout

if TYPE_CHECKING:
    from otofleet.audiology.fitting import Fitting

_File = Annotated[Path, typer.Argument(help="Audiograms, in any form that `classify` reads.")]
_Formula = Annotated[str, typer.Option(help="As for `recommend`.")]
_Id = Annotated[str | None, typer.Option("--id", help="Whose audiogram, if the file has several.")]
_ConfirmGap = Annotated[bool, typer.Option("--confirm-gap", help="As for `recommend`.")]

_BLOCK_S = 2


def _fittings(file: Path, person: str | None, formula: str, confirm_gap: bool) -> "list[tuple[str, Fitting]]":
    from otofleet.audiology.prescription import prescribe
    from otofleet_cli.audiology.selection import selected

    audiograms = selected(file, None if person is None else [person])
    return [(each.id, prescribe(each, formula, gap_confirmed=confirm_gap)) for each in audiograms]


def listen(
    file: _File,
    recording: Annotated[Path, typer.Argument(metavar="IN", help="Of two channels, the ear's own is used.")],
    output: Annotated[Path, typer.Argument(metavar="OUT", help="A WAV file of 32-bit floats.")],
    ear: Annotated[Literal["left", "right"], typer.Option()] = "left",
    full_scale_db_spl: Annotated[
        float, typer.Option(help="The level of a full-scale sine, in and out.")
    ] = 120,
    denoise: Annotated[bool, typer.Option(help="Reduce noise.")] = True,
    program: Annotated[
        Literal["auto", "quiet", "speech_in_noise", "noise"],
        typer.Option(help="With auto, the scene chooses, as on a device."),
    ] = "speech_in_noise",
    formula: _Formula = "open",
    person: _Id = None,
    confirm_gap: _ConfirmGap = False,
    as_json: JsonFlag = False,
) -> None:
    """Run the device's sound path over a recording, fitted to an audiogram. The delay is kept."""
    import time

    import soundfile

    from otofleet.audio_files import decoding, open_recording
    from otofleet.audiology.audiogram import SIDES
    from otofleet.files import replacing
    from otofleet.hearing_aid.measurements import delay_ms
    from otofleet.hearing_aid.offline import SimulatedAid

    fittings = _fittings(file, person, formula, confirm_gap)
    if len(fittings) > 1:
        raise InputError(
            f"{file}: it has {len(fittings)} audiograms. Choose one, as in --id {fittings[0][0]}"
        )
    fitting = fittings[0][1]
    if getattr(fitting, ear) is None:
        raise InputError(f"{file}: it has no {ear} ear. Choose the other with --ear")
    if output.suffix.lower() != ".wav" or output.is_dir():
        raise InputError(f"{output}: the output must be a .wav file, which can hold floats")
    if output.exists() and any(source.exists() and output.samefile(source) for source in (file, recording)):
        raise InputError(f"{output}: the output would replace the input")
    aid = SimulatedAid(
        fitting, ear=ear, program=program, full_scale_db_spl=full_scale_db_spl, denoise=denoise
    )

    started_s = time.process_time()
    with open_recording(recording) as source, decoding(recording), replacing(output, mode=0o666) as scratch:
        rate_hz, form = source.samplerate, "RF64" if source.frames > 10**9 else "WAV"
        blocks = (
            block[:, SIDES.index(ear)] if source.channels == len(SIDES) else block.mean(axis=1)
            for block in source.blocks(_BLOCK_S * rate_hz, dtype="float32", always_2d=True)
        )
        with (
            soundfile.SoundFile(scratch, "w", rate_hz, 1, "FLOAT", format=form) as sink,
            progress_bar("Seconds heard", source.frames / rate_hz) as show,
        ):
            for block in aid.stream(blocks, rate_hz):
                sink.write(block)
                show(sink.frames / rate_hz)
            audio_seconds = sink.frames / rate_hz
        if not audio_seconds:
            raise InputError(f"{recording}: the recording is empty")
    result = {
        "audio_seconds": audio_seconds,
        "cpu_seconds": round(time.process_time() - started_s, 3),
        "delay_ms": round(delay_ms(fitting, ear, denoise=denoise), 2),
        "program": aid.controls.program,
    }
    if as_json:
        print_json(result)
    else:
        stdout.print(
            f"Wrote {output}: {audio_seconds:.1f} s for the {ear} ear, {result['delay_ms']} ms late."
        )


def testbox(
    file: _File,
    formula: _Formula = "open",
    person: _Id = None,
    confirm_gap: _ConfirmGap = False,
    plot: Plot = None,
    speech: Annotated[
        Path | None, typer.Option(help="Also score noise reduction on the pairs in its clean/ and noisy/.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Measure the sound path with each audiogram's fitting, as a test box would. Exits 1 on a failure."""
    from otofleet.hearing_aid import path_measures
    from otofleet.hearing_aid.testbox import run_testbox
    from otofleet_cli import testbox_report

    fittings, reports = _fittings(file, person, formula, confirm_gap), []
    if plot and len(fittings) > 1:
        raise InputError(f"{file}: --plot draws one person. Choose one, as in --id {fittings[0][0]}")
    of_path = _noise_reduction_scores(speech) if speech else {}
    with progress_bar("Fittings measured", len(fittings)) as show:
        for name, fitting in fittings:
            reports.append((name, run_testbox(fitting, denoise=True)))
            show(len(reports))
    of_path["added_stable_gain_db"] = path_measures.added_stable_gain_db()
    of_path["cpu_percent"] = round(path_measures.core_percent(), 1)
    passed = all(report.passed for _, report in reports) and all(
        of_path[name] >= least for name, least in path_measures.LEAST.items() if name in of_path
    )
    if plot:
        testbox_report.save_figure(plot, reports[0][1])
    if as_json:
        print_json({"passed": passed} | of_path | testbox_report.document(reports))
    else:
        for name, report in reports:
            testbox_report.write(name, report)
        testbox_report.write_path(of_path)
        stdout.print("Passed." if passed else "FAILED.")
    raise typer.Exit(0 if passed else 1)


def _noise_reduction_scores(data: Path) -> dict[str, float]:
    from otofleet.audio_files import find_recordings
    from otofleet.hearing_aid.path_measures import denoised_at_ear
    from otofleet.speech_scores import mean_scores
    from otofleet_trainer.denoiser.examples import read_pairs

    pairs = read_pairs(data, find_recordings(data / "clean"))
    clean, noisy = ([pair[side] for pair in pairs] for side in (0, 1))
    before, after = mean_scores(clean, noisy), mean_scores(clean, denoised_at_ear(noisy))
    if not before or not after:
        raise InputError(f"{data}: no recording holds an utterance to score")
    return {f"{name}_change": round(after[name] - before[name], 4) for name in ("pesq", "stoi")}
