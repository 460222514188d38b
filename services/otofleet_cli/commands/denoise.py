"""`otofleet denoise`."""

import time
from pathlib import Path
from typing import Annotated

import typer

from otofleet.errors import InputError
from otofleet_cli.output import JsonFlag, print_json, progress_bar, stderr, stdout


def denoise(
    source: Annotated[Path, typer.Argument(metavar="IN", help="A WAV, FLAC, Ogg or MP3 file, or a folder.")],
    target: Annotated[Path, typer.Argument(metavar="OUT", help="A file, or a folder to fill.")],
    max_attenuation_db: Annotated[float | None, typer.Option(min=0, max=100, show_default="40")] = None,
    model: Annotated[
        Path | None, typer.Option(help="A denoiser.onnx from `otofleet train denoiser`.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Denoise recordings. Each keeps its stem, rate, channels and length, and stays time-aligned."""
    from otofleet.denoising.files import denoise_files, plan_files
    from otofleet.denoising.network import Network
    from otofleet.denoising.streams import DEFAULT_MAX_ATTENUATION_DB

    try:
        network = Network(model.read_bytes() if model else None)
    except InputError as error:
        raise InputError(f"{model}: {error}") from error
    started_s = time.process_time()
    jobs, problems = plan_files(source, target)
    bound_db = DEFAULT_MAX_ATTENUATION_DB if max_attenuation_db is None else max_attenuation_db
    with progress_bar("Denoising", sum(job.seconds for job in jobs)) as show:
        done, failures = denoise_files(jobs, network, bound_db, show)
    problems += failures
    audio_s, cpu_s = sum(job.seconds for job in done), time.process_time() - started_s
    for problem in problems:
        stderr.print(f"otofleet: {problem}", soft_wrap=True)
    if as_json:
        print_json({"files": len(done), "audio_seconds": audio_s, "cpu_seconds": cpu_s, "problems": problems})
    elif done:
        stdout.print(
            f"Denoised {audio_s:.1f} s of audio into {target} with {cpu_s:.2f} s of CPU.", soft_wrap=True
        )
    raise typer.Exit(2 if problems else 0)
