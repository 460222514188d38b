import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import pytest
from local_kafka import PORTS_PER_BROKER, Cluster, Security, UnavailableError, fetch_jars

from otofleet.denoising.network import Network
from otofleet_cli.scratch_server import free_ports
from support import make_certificate, unavailable


@pytest.fixture(scope="session")
def network():
    return Network()


@pytest.fixture(scope="session")
def certificate(tmp_path_factory):
    return make_certificate(tmp_path_factory.mktemp("tls"))


@pytest.fixture(scope="session")
def kafka_jars():
    try:
        fetch_jars()
    except UnavailableError as error:
        unavailable(str(error))


@pytest.fixture(scope="session")
def kafka(kafka_jars, certificate, tmp_path_factory):
    """One real broker, with a plain listener and a secure one."""
    security = Security(certificate.both, "otofleet", "test-password")
    with Cluster(
        tmp_path_factory.mktemp("kafka"), free_ports(PORTS_PER_BROKER)[0], security=security
    ) as cluster:
        yield cluster
