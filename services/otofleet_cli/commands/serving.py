"""`otofleet up` and `otofleet serve`."""

from typing import Annotated

import typer

from otofleet.errors import InputError
from otofleet_cli.options import DataDir, Kafka, load_settings

_ALIASES = {"audio-ingest": "ingest", "model-trainer": "trainer"}

Host = Annotated[str | None, typer.Option(help="Address to serve on.", show_default="127.0.0.1")]
ConsolePort = Annotated[int | None, typer.Option(help="Web console and API.", show_default="8700")]
GatewayPort = Annotated[int | None, typer.Option(help="Devices' WebSockets.", show_default="8701")]
MetricsPort = Annotated[int | None, typer.Option(help="/metrics, /healthz and /readyz.", show_default="8710")]


def up(
    context: typer.Context,
    kafka: Kafka = None,
    data_dir: DataDir = None,
    host: Host = None,
    console_port: ConsolePort = None,
    gateway_port: GatewayPort = None,
    metrics_port: MetricsPort = None,
) -> None:
    """Run all services on this machine until Ctrl-C, keeping their data."""
    from otofleet.logs import log_to_stderr
    from otofleet_cli.services import SERVICES, run_until_signalled, serve_here, supervise

    settings = load_settings(**context.params)
    log_to_stderr()
    run_until_signalled(
        supervise(context.params, settings) if settings.kafka else serve_here(SERVICES, settings)
    )


def serve(
    context: typer.Context,
    name: Annotated[
        str, typer.Argument(help="ingest, encoder, denoiser, classifier, recommender, trainer or console")
    ],
    kafka: Annotated[str | None, typer.Option(metavar="HOST:PORT", help="The broker.")] = None,
    data_dir: DataDir = None,
    host: Host = None,
    console_port: ConsolePort = None,
    gateway_port: GatewayPort = None,
    metrics_port: MetricsPort = None,
) -> None:
    """Run one service, on Kafka."""
    from otofleet.logs import log_to_stderr
    from otofleet_cli.services import SERVICES, run_until_signalled, serve_here

    name = _ALIASES.get(name, name)
    if name not in SERVICES:
        raise InputError(f"there is no service named {name}; choose from {', '.join(SERVICES)}")
    settings = load_settings(**context.params | {"name": None})
    if settings.kafka is None:
        raise InputError("one service needs Kafka to reach the others: give --kafka, or run `otofleet up`")
    log_to_stderr()
    run_until_signalled(serve_here((name,), settings))
