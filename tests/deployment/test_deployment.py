"""The deployment files, checked by their own tools and run as local processes."""

import asyncio
import json
import os
import random
import re
import shutil
import subprocess
import sys
from contextlib import ExitStack, contextmanager

import aiohttp
import kubernetes_validate
import pytest
import yaml
from local_kafka import Cluster

from local_postgres import Postgres
from otofleet.sample_audio import sample_scene
from otofleet.settings import Settings
from otofleet_cli.services import SERVICES
from otofleet_loadtest.console_client import Target
from otofleet_loadtest.fleet import connected_fleet
from otofleet_loadtest.plan import Plan
from support import CHECKOUT, OTOFLEET, eventually, make_certificate, otofleet, program, unavailable

DEPLOY = CHECKOUT / "deploy"
SECRETS = {
    "POSTGRES_PASSWORD": "p@ss/word",
    "GRAFANA_PASSWORD": "g",
    "TLS_CERTIFICATE": "/c",
    "TLS_KEY": "/k",
}


def compose_config(variables):
    command = ["docker-compose"] if shutil.which("docker-compose") else [program("docker"), "compose"]
    if subprocess.run([*command, "version"], capture_output=True).returncode:
        unavailable("Docker Compose is not installed")
    arguments = ["--env-file", os.devnull, "config", "--format", "json"]
    env = {name: value for name, value in os.environ.items() if name not in SECRETS} | variables
    return subprocess.run([*command, *arguments], cwd=CHECKOUT, env=env, capture_output=True, text=True)


@pytest.fixture(scope="module")
def containers():
    result = compose_config(SECRETS)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)["services"]


def test_containers_are_pinned_unprivileged_checked_and_closed(containers):
    assert set(containers) == {*SERVICES, "kafka", "postgres", "prometheus", "grafana"}
    assert {name for name, container in containers.items() if "ports" in container} == {"ingest", "console"}
    for container in containers.values():
        assert container["user"] not in ("0", "root") and container["healthcheck"]["test"]
        assert "build" in container or re.search(r":v?\d+\.\d+", container["image"])


@pytest.mark.parametrize("secret", SECRETS)
def test_no_secret_has_a_default(secret):
    result = compose_config({name: value for name, value in SECRETS.items() if name != secret})
    assert result.returncode and secret in result.stderr


def test_promtool_accepts_the_configuration_and_the_rules():
    result = subprocess.run(
        [program("promtool"), "check", "config", DEPLOY / "prometheus/prometheus.yml"], capture_output=True
    )
    assert result.returncode == 0 and b"rules found" in result.stdout, result.stderr


def test_the_kubernetes_manifests_match_their_schemas_and_our_settings():
    manifests = [
        m for path in (DEPLOY / "kubernetes").iterdir() for m in yaml.safe_load_all(path.read_text())
    ]
    for manifest in manifests:
        kubernetes_validate.validate(manifest, "1.33", strict=True)
    pods = [m["spec"]["template"]["spec"] for m in manifests if "template" in m.get("spec", ())]
    assert sorted(pod["containers"][0]["args"] for pod in pods) == [
        ["serve", name] for name in sorted(SERVICES)
    ]
    (variables,) = (m["data"] for m in manifests if m["kind"] == "ConfigMap")
    settings = Settings(
        **{name.removeprefix("OTOFLEET_").lower(): value for name, value in variables.items()}
    )
    scalers = [m["spec"] for m in manifests if m["kind"] == "HorizontalPodAutoscaler"]
    assert max(scaler["maxReplicas"] for scaler in scalers) == settings.audio_partitions


class Host:
    """Stands in for the container engine: a loopback address for each container, and folders for its mounts."""

    def __init__(self, containers, folder):
        network = f"127.{random.SystemRandom().randrange(1, 255)}.0"
        self.published = f"{network}.1"
        self.addresses = {name: f"{network}.{number}" for number, name in enumerate(containers, 2)}
        self.tls = make_certificate(folder, self.published)
        self._containers = containers
        self._paths = {
            "/data": folder / "data",
            "/var/lib/kafka/data": folder / "kafka",
            "/run/secrets/tls_certificate": self.tls.cert,
            "/run/secrets/tls_key": self.tls.key,
        }

    def environment(self, name):
        listening = {"OTOFLEET_HOST": self.published, "OTOFLEET_METRICS_HOST": self.addresses[name]}
        variables = {}
        for key, value in self._containers[name]["environment"].items():
            value = re.sub(r"\b(kafka|postgres)(?=:\d)", lambda match: self.addresses[match[0]], value)
            variables[key] = listening[key] if value == "0.0.0.0" else str(self._paths.get(value, value))
        return variables


@contextmanager
def process(command, log, env=None):
    with log.open("w") as file, subprocess.Popen(command, env=env, stdout=file, stderr=file) as started:
        try:
            yield started
        finally:
            started.terminate()


@pytest.fixture
def host(containers, kafka_jars, tmp_path):
    host = Host(containers, tmp_path)
    broker = Cluster(tmp_path, 9092)
    broker.address = f"{host.addresses['kafka']}:9092"
    properties = {
        k.removeprefix("KAFKA_").lower().replace("_", "."): v for k, v in host.environment("kafka").items()
    }
    broker.settings = lambda _: properties
    login = host.environment("postgres")

    scraping = yaml.safe_load((DEPLOY / "prometheus/prometheus.yml").read_text())
    scraping |= {"global": {"scrape_interval": "1s"}, "rule_files": [str(DEPLOY / "prometheus/alerts.yml")]}
    for job in scraping["scrape_configs"]:
        (lookup,) = job.pop("dns_sd_configs")
        job["static_configs"] = [
            {"targets": [f"{host.addresses[name]}:{lookup['port']}" for name in lookup["names"]]}
        ]
    (tmp_path / "prometheus.yml").write_text(yaml.safe_dump(scraping))
    prometheus = [
        program("prometheus"),
        f"--config.file={tmp_path}/prometheus.yml",
        f"--storage.tsdb.path={tmp_path}/series",
        f"--web.listen-address={host.addresses['prometheus']}:9090",
    ]
    with ExitStack() as stack:
        stack.enter_context(
            Postgres(host.addresses["postgres"], 5432, login["POSTGRES_USER"], login["POSTGRES_PASSWORD"])
        )
        stack.enter_context(broker)
        stack.enter_context(process(prometheus, tmp_path / "prometheus.log"))
        for name in SERVICES:
            command = [*OTOFLEET, *containers[name]["command"]]
            stack.enter_context(
                process(command, tmp_path / f"{name}.log", os.environ | host.environment(name))
            )
        yield host


async def test_the_compose_services_serve_a_fleet_and_every_query_finds_its_series(containers, host):
    for name in SERVICES:
        check = containers[name]["healthcheck"]["test"][-1].replace("localhost", host.addresses[name])
        await eventually(
            lambda check=check: (
                subprocess.run([sys.executable, "-c", check], capture_output=True).returncode == 0
            ),
            180,
        )
    user = otofleet(
        "user",
        "add",
        "ops",
        "--role=operator",
        "--no-password",
        "--json",
        env=os.environ | host.environment("console"),
    )
    target = Target(
        f"https://{host.published}:8700", json.loads(user.stdout)["token"], ca_file=str(host.tls.cert)
    )
    async with connected_fleet(
        Plan(devices=4, seconds=6), [lambda: sample_scene("fan").noisy], target
    ) as fleet:
        report = await fleet.run()
    assert report.audio_matches and (report.chunks_lost, report.presets_applied) == (0, 4)

    panels = json.loads((DEPLOY / "grafana/otofleet.json").read_text())["panels"]
    (group,) = yaml.safe_load((DEPLOY / "prometheus/alerts.yml").read_text())["groups"]
    await asyncio.sleep(2)
    async with aiohttp.ClientSession(
        f"http://{host.addresses['prometheus']}:9090", raise_for_status=True
    ) as session:

        async def series(query):
            async with session.get("/api/v1/query", params={"query": query}) as answer:
                return (await answer.json())["data"]["result"]

        for query in (target["expr"] for panel in panels for target in panel["targets"]):
            assert await series(query), query
        for rule in group["rules"]:
            selectors = re.findall(r"\b(?:otofleet_\w+|up)(?:\{[^}]*\})?", rule["expr"])
            assert selectors and all([await series(selector) for selector in selectors]), rule["alert"]
        assert not await series(group["rules"][0]["expr"])
