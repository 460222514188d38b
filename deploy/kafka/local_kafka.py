"""Apache Kafka on loopback, from Apache's own jars, for `make kafka`, the tests and the benchmarks.

python deploy/kafka/local_kafka.py [--brokers N] [--port PORT]
"""

import argparse
import asyncio
import base64
import logging
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.errors import KafkaError

HERE = Path(__file__).parent
JARS = HERE.parents[1] / "build" / "kafka-jars"
PORTS_PER_BROKER = 3

_LOGGING = """appender.out.type=Console
appender.out.name=out
rootLogger.level=WARN
rootLogger.appenderRef.out.ref=out
"""


class UnavailableError(Exception):
    """No broker can be had on this machine."""


@dataclass(frozen=True)
class Security:
    """A listener with TLS and SCRAM. `pem` holds the key, as PKCS 8, and the certificate."""

    pem: Path
    username: str
    password: str


def fetch_jars() -> None:
    fetched = JARS / "pom.xml"
    if shutil.which("java") is None:
        raise UnavailableError("Kafka needs Java 17 or later")
    if fetched.exists() and fetched.read_bytes() == (HERE / "pom.xml").read_bytes():
        return
    if shutil.which("mvn") is None:
        raise UnavailableError("Kafka's jars are fetched by Maven, which is not installed")
    shutil.rmtree(JARS, ignore_errors=True)
    command = ["mvn", "-q", "-B", "dependency:copy-dependencies", "-DincludeScope=runtime"]
    maven = subprocess.run([*command, f"-DoutputDirectory={JARS}"], cwd=HERE, capture_output=True, text=True)
    if maven.returncode:
        raise UnavailableError(f"Maven could not fetch Kafka: {maven.stdout[:300]}")
    shutil.copy(HERE / "pom.xml", fetched)


class Cluster:
    """Broker n listens on `first_port` + 3n. The next two ports are its controller and its secure listener."""

    def __init__(
        self, folder: Path, first_port: int, brokers: int = 1, security: Security | None = None
    ) -> None:
        self.folder = folder
        self.processes: dict[int, subprocess.Popen[bytes]] = {}
        self._ports = [first_port + PORTS_PER_BROKER * broker for broker in range(brokers)]
        self._security = security
        self.address = ",".join(f"127.0.0.1:{port}" for port in self._ports)
        self.secure_address = ",".join(f"127.0.0.1:{port + 2}" for port in self._ports)

    def __enter__(self) -> Self:
        fetch_jars()
        (self.folder / "log4j2.properties").write_text(_LOGGING)
        cluster_id = base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
        users = []
        if self._security is not None:
            login = f"name={self._security.username},password={self._security.password}"
            users = ["--add-scram", f"SCRAM-SHA-512=[{login}]"]
        for broker in range(len(self._ports)):
            settings = "".join(f"{key}={value}\n" for key, value in self.settings(broker).items())
            (self.folder / f"{broker}.properties").write_text(settings)
            formatting = ["kafka.tools.StorageTool", "format", f"--cluster-id={cluster_id}", *users]
            self._java(broker, "-XX:TieredStopAtLevel=1", *formatting, "-c", f"{broker}.properties").wait()
        try:
            self.start(*range(len(self._ports)))
        except BaseException:
            self.kill(*self.processes)
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.kill(*self.processes)

    def start(self, *brokers: int) -> None:
        """Return once the cluster lists all its running brokers."""
        for broker in brokers:
            options = ["-Xms512m", "-Xmx1g", "-XX:+UseG1GC", "-XX:MaxGCPauseMillis=20"]
            if len(self._ports) > 1:  # several optimising compilers at once would starve a small machine
                options.append("-XX:TieredStopAtLevel=1")
            self.processes[broker] = self._java(broker, *options, "kafka.Kafka", f"{broker}.properties")
        deadline_s = time.monotonic() + 120
        while asyncio.run(self._count_brokers()) < len(self.processes):
            for broker, process in self.processes.items():
                if process.poll() is not None or time.monotonic() > deadline_s:
                    log = (self.folder / f"{broker}.log").read_text()[-2000:]
                    raise RuntimeError(f"Kafka did not start:\n{log}")
            time.sleep(0.5)

    def kill(self, *brokers: int) -> None:
        for broker in brokers:
            process = self.processes.pop(broker)
            process.kill()
            process.wait()

    def _java(self, broker: int, *arguments: str) -> subprocess.Popen[bytes]:
        command = ["java", "-Dlog4j2.configurationFile=log4j2.properties", "-cp", f"{JARS}/*", *arguments]
        with (self.folder / f"{broker}.log").open("ab") as log:
            return subprocess.Popen(command, cwd=self.folder, stdout=log, stderr=log)

    async def _count_brokers(self) -> int:
        admin = AIOKafkaAdminClient(bootstrap_servers=self.address.split(","), request_timeout_ms=2000)
        try:
            await admin.start()
            return len((await admin.describe_cluster())["brokers"])
        except KafkaError:
            return 0
        finally:
            await admin.close()

    def settings(self, broker: int) -> dict[str, object]:
        port, copies = self._ports[broker], min(3, len(self._ports))
        listeners = f"PLAINTEXT://127.0.0.1:{port}"
        secure: dict[str, object] = {}
        if self._security is not None:
            listeners += f",SECURE://127.0.0.1:{port + 2}"
            secure = {
                "ssl.keystore.type": "PEM",
                "ssl.keystore.location": self._security.pem,
                "sasl.enabled.mechanisms": "SCRAM-SHA-512",
                "listener.name.secure.scram-sha-512.sasl.jaas.config": (
                    "org.apache.kafka.common.security.scram.ScramLoginModule required;"
                ),
            }
        return secure | {
            "process.roles": "broker,controller",
            "node.id": broker,
            "controller.quorum.voters": ",".join(f"{n}@127.0.0.1:{p + 1}" for n, p in enumerate(self._ports)),
            "listeners": f"{listeners},CONTROLLER://127.0.0.1:{port + 1}",
            "advertised.listeners": listeners,
            "controller.listener.names": "CONTROLLER",
            "inter.broker.listener.name": "PLAINTEXT",
            "listener.security.protocol.map": "CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SECURE:SASL_SSL",
            "log.dirs": f"data-{broker}",
            "offsets.topic.replication.factor": copies,
            "offsets.topic.num.partitions": 4,
            "min.insync.replicas": max(1, copies - 1),
            "auto.create.topics.enable": "false",
            "group.initial.rebalance.delay.ms": 0,
            "log.retention.check.interval.ms": 10_000,  # the default would keep audio five minutes longer
            "broker.session.timeout.ms": 3000,
            "broker.heartbeat.interval.ms": 500,
        }


def main() -> None:
    parser = argparse.ArgumentParser(description="Run Apache Kafka on loopback until Ctrl-C.")
    parser.add_argument("--brokers", type=int, default=1)
    parser.add_argument("--port", type=int, default=19092)
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with (
            suppress(KeyboardInterrupt),
            tempfile.TemporaryDirectory(prefix="otofleet-kafka-") as folder,
            Cluster(Path(folder), options.port, options.brokers) as cluster,
        ):
            print(f"Kafka is ready. In another terminal: otofleet demo --kafka {cluster.address}", flush=True)
            cluster.processes[0].wait()
    except (UnavailableError, RuntimeError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)  # it reports every attempt made before the start
    main()
