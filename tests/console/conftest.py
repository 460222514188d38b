import secrets

import pytest
import sqlalchemy as sa

from console.rig import CLINICAL_SERVICES, Site
from local_postgres import Postgres
from otofleet.settings import Settings
from otofleet_cli.scratch_server import free_ports
from otofleet_console import service


@pytest.fixture(autouse=True)
def _brisk(monkeypatch):
    monkeypatch.setattr(service, "WATCH_INTERVAL_S", 0.2)


@pytest.fixture(scope="session")
def postgres():
    with Postgres("127.0.0.1", free_ports(1)[0]) as server:
        yield server


@pytest.fixture
def postgres_url(postgres):
    """A database of this test's own."""
    url, name = sa.make_url(postgres.url).set(drivername="postgresql+psycopg"), f"test_{secrets.token_hex(6)}"
    engine = sa.create_engine(url, isolation_level="AUTOCOMMIT", poolclass=sa.NullPool)
    with engine.connect() as connection:
        connection.exec_driver_sql(f"CREATE DATABASE {name} ENCODING 'UTF8' TEMPLATE template0")
        yield url.set(database=name).render_as_string(hide_password=False)
        connection.exec_driver_sql(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture
def sqlite_settings(tmp_path):
    return Settings(data_dir=tmp_path / "data", database_url=None, kafka=None, console_port=0, metrics_port=0)


@pytest.fixture(params=["sqlite", "postgres"])
def settings(request, sqlite_settings):
    url = request.getfixturevalue("postgres_url") if request.param == "postgres" else None
    return Settings(**dict(sqlite_settings) | {"database_url": url})


@pytest.fixture
def start():
    """Starts sites, and stops them when the test ends."""
    sites = []

    def start(settings, builds=CLINICAL_SERVICES, **changes):
        sites.append(Site(settings.model_copy(update=changes), builds))
        return sites[-1].start()

    yield start
    for site in sites:
        site.stop()


@pytest.fixture
def bare_site(settings, start):
    """The console with no other service."""
    return start(settings, {})


@pytest.fixture
def site(settings, start):
    """The console with the classifier and the recommender."""
    return start(settings)
