"""`otofleet loadtest`."""

from pathlib import Path
from typing import Annotated

import typer

from otofleet.errors import InputError
from otofleet.values import checked
from otofleet_cli.options import FullScale, Kafka
from otofleet_cli.output import JsonFlag
from otofleet_loadtest.plan import Plan, Shape


def loadtest(
    context: typer.Context,
    wavs: Annotated[Path, typer.Argument(help="A recording, or a folder of them in any mix of formats.")],
    devices: Annotated[int, typer.Option(help="Fleet size, or where --find-capacity starts.")] = 10,
    seconds: Annotated[float | None, typer.Option(show_default="30, or 1200 for a soak")] = None,
    threshold: Annotated[list[str] | None, typer.Option(help="Such as 'p99_ms<100'. Repeatable.")] = None,
    url: Annotated[str | None, typer.Option(help="A server's console. Without it, one is started.")] = None,
    token: Annotated[
        str | None, typer.Option(envvar="OTOFLEET_TOKEN", help="An operator's API token.")
    ] = None,
    metrics_url: Annotated[list[str] | None, typer.Option(help="That server's /metrics. Repeatable.")] = None,
    ca_file: Annotated[
        Path | None, typer.Option(exists=True, help="Trust this certificate authority.")
    ] = None,
    model: Annotated[
        Path | None, typer.Option(help="That server's denoiser, if not the shipped one.")
    ] = None,
    kafka: Kafka = None,
    shape: Shape = "steady",
    seed: int = 0,
    jitter_ms: Annotated[float, typer.Option(help="Hold each chunk back by up to this long.")] = 0,
    loss: Annotated[float, typer.Option(help="Share of chunks to withhold, 0 to 1.")] = 0,
    duplicates: Annotated[float, typer.Option(help="Share of chunks to send twice, 0 to 1.")] = 0,
    drift_ppm: Annotated[float, typer.Option(help="Each device's clock is off by up to this much.")] = 0,
    reconnect_at_s: Annotated[float | None, typer.Option(help="Drop every connection at this time.")] = None,
    statistics_only: Annotated[
        bool, typer.Option("--statistics-only", help="Report, but send no audio.")
    ] = False,
    full_scale_db_spl: FullScale = 94,
    processes: Annotated[int, typer.Option(help="Processes that share the fleet.")] = 1,
    find_capacity: Annotated[
        bool, typer.Option("--find-capacity", help="Seek the largest fleet that passes.")
    ] = False,
    max_devices: Annotated[int, typer.Option(min=1, help="Where --find-capacity stops.")] = 20_000,
    report: Annotated[Path | None, typer.Option(help="Write an HTML report here.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Replay recordings as a fleet of devices, and account for every chunk. Exits 1 on a missed threshold."""
    from otofleet_cli import load_run
    from otofleet_loadtest.console_client import Target
    from otofleet_loadtest.thresholds import parse_threshold

    thresholds = [parse_threshold(text) for text in threshold or ()]
    flags = {name: context.params[name] for name in Plan.model_fields}
    plan = checked(
        Plan, **flags | {"seconds": (1200 if shape == "soak" else 30) if seconds is None else seconds}
    )
    if find_capacity and devices > max_devices:
        raise InputError(f"the search would start at --devices {devices}, above --max-devices {max_devices}")
    target = None
    if url is not None:
        if kafka is not None:
            raise InputError("--kafka is for a server that the test starts; leave it out with --url")
        if not url.startswith(("http://", "https://")):
            raise InputError(f"{url}: --url takes the console's address, such as http://127.0.0.1:8700")
        if token is None:
            raise InputError(
                "--url needs an API token in OTOFLEET_TOKEN; `otofleet user token NAME` prints one"
            )
        target = Target(url, token, tuple(metrics_url or ()), str(ca_file) if ca_file else None)
    job = load_run.Job(
        plan=plan,
        recordings=list(load_run.readers(wavs, plan.seconds).values()),
        thresholds=thresholds,
        target=target,
        kafka=kafka,
        model=model.read_bytes() if model else None,
        search_up_to=max_devices if find_capacity else None,
    )
    load_run.run(job, report, as_json=as_json)
