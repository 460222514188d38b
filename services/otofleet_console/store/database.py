"""Transactions, and what must happen with them: audit entries, revocations and messages.

One console owns a database and makes one change at a time, so a transaction may read and then write without
a race, on SQLite and PostgreSQL alike.
"""

import logging
import math
import sqlite3
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import alembic.command
import alembic.config
import pydantic_core
import sqlalchemy as sa
from alembic.util import CommandError
from prometheus_client import Counter
from sqlalchemy.dialects import postgresql, sqlite

from otofleet.bus.topics import M, MessageTopic
from otofleet.errors import InputError
from otofleet.service import Outgoing
from otofleet.settings import Settings
from otofleet_console.errors import NotFoundError, UnavailableError
from otofleet_console.fields import Paging
from otofleet_console.store.ownership import Turns
from otofleet_console.store.revocations import RevocationLog
from otofleet_console.store.schema import audit

PATIENCE_S = 5
SYSTEM = "otofleet"

Row = Any

_OUTAGES = (
    sa.exc.OperationalError,
    sa.exc.InterfaceError,
    sa.exc.InternalError,
    sa.exc.TimeoutError,
    OSError,
)
_FAILURES = Counter("otofleet_database_failures", "Transactions that the database could not serve")
_log = logging.getLogger(__name__)


class Transaction:
    def __init__(self, connection: sa.Connection, actor: str) -> None:
        self.connection = connection
        self.actor = actor
        self.now = time.time()
        self.outgoing: list[Outgoing] = []
        self.revoked: list[str] = []
        self.needs_scrub = False

    def run(self, statement: sa.Executable) -> int:
        """Execute, and count the rows changed."""
        return self.connection.execute(statement).rowcount

    def run_each(self, statement: sa.Executable, rows: Sequence[Mapping[str, Any]]) -> None:
        if rows:
            self.connection.execute(statement, rows)

    def rows(self, statement: sa.Executable) -> list[Row]:
        return list(self.connection.execute(statement).all())

    def values(self, statement: sa.Executable) -> list[Any]:
        return list(self.connection.execute(statement).scalars())

    def first(self, statement: sa.Executable) -> Row | None:
        return self.connection.execute(statement).first()

    def value(self, statement: sa.Executable) -> Any:
        return self.connection.execute(statement).scalar()

    def count(self, table: sa.FromClause, *conditions: sa.ColumnElement[bool]) -> int:
        return int(self.value(sa.select(sa.func.count()).select_from(table).where(*conditions)))

    def get(self, table: sa.Table, row_id: int) -> Row:
        if (row := self.first(table.select().where(table.c.id == row_id))) is None:
            raise NotFoundError(f"there is no {table.name.removesuffix('s')} {row_id}")
        return row

    def page(self, query: sa.Select[Any], paging: Paging) -> dict[str, Any]:
        items = self.rows(query.offset(paging.offset).limit(paging.limit))
        return {"total": self.count(query.order_by(None).subquery()), "items": items}

    def add(self, table: sa.Table, rows: Sequence[Mapping[str, Any]]) -> list[int]:
        """Insert rows, stamped with the time, and give their ids in order."""
        if not rows:
            return []
        last = self.value(sa.select(sa.func.max(table.c.id))) or 0
        self.run_each(table.insert().values(created_at=self.now), rows)
        return self.values(sa.select(table.c.id).where(table.c.id > last).order_by(table.c.id))

    def update(self, table: sa.Table, row_id: int, **values: Any) -> None:
        self.run(table.update().where(table.c.id == row_id).values(**values))

    def update_each(self, table: sa.Table, changes: Mapping[int, Mapping[str, Any]]) -> None:
        """Give many rows their own values, with one statement for each set of columns."""
        alike = defaultdict(list)
        for row_id, values in changes.items():
            alike[tuple(values)].append({"row_id": row_id, **values})
        for rows in alike.values():
            self.run_each(table.update().where(table.c.id == sa.bindparam("row_id")), rows)

    def upsert(self, table: sa.Table) -> sqlite.Insert | postgresql.Insert:
        return (sqlite.insert if self.connection.dialect.name == "sqlite" else postgresql.insert)(table)

    def audit(self, action: str, wearer_id: int | None = None, detail: str = "") -> None:
        """`detail` outlives an erasure, so it may hold ids and counts but nothing about a person."""
        entry = {"at": self.now, "actor": self.actor, "action": action, "wearer_id": wearer_id}
        self.run_each(audit.insert(), [entry | {"detail": detail}])

    def send(self, topic: MessageTopic[M], message: M) -> None:
        """Publish if and when this transaction commits."""
        self.outgoing.append((topic, message))

    def revoke(self, digests: Iterable[str | None]) -> None:
        """Make sure that no restored backup brings these secrets or wearers back."""
        self.revoked.extend(filter(None, digests))


class Database:
    def __init__(self, settings: Settings, publish: Callable[[list[Outgoing]], None] | None = None) -> None:
        settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.engine = open_engine(_url(settings))
        self.revocations = RevocationLog(settings.revocation_log or settings.data_dir / "revocations.log")
        self._publish = publish
        self._turns = Turns()
        self._probing_since_s = math.inf
        self._complained_s = -math.inf

    def migrate(self) -> None:
        with self.writing() as tx:
            migrate(tx.connection)

    @contextmanager
    def reading(self) -> Iterator[Transaction]:
        with self._reporting_outage(), self.engine.begin() as connection:
            yield Transaction(connection, SYSTEM)

    @contextmanager
    def writing(self, actor: str = SYSTEM) -> Iterator[Transaction]:
        with self._reporting_outage(), self._turns.take(2 * PATIENCE_S), self.engine.connect() as connection:
            with connection.execution_options(writes=True).begin():
                tx = Transaction(connection, actor)
                yield tx
                self.revocations.append(tx.revoked)
            if self._publish and tx.outgoing:
                self._publish(tx.outgoing)
            if tx.needs_scrub and connection.dialect.name == "sqlite":
                # The write-ahead log still holds the pages of deleted rows. The change stands either way.
                with suppress(sa.exc.OperationalError):
                    connection.execution_options(bare=True).exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")

    @contextmanager
    def snapshot(self) -> Iterator[sa.Connection]:
        """A reader that sees one moment, however long it takes. SQLite's readers always do."""
        with self._reporting_outage(), self.engine.connect() as connection:
            if connection.dialect.name == "postgresql":
                connection.execution_options(isolation_level="REPEATABLE READ")
            yield connection

    def probe(self) -> None:
        """While a probe hangs, as it does on a frozen server, every transaction fails at once."""
        with self._reporting_outage():
            self._probing_since_s = time.monotonic()
            try:
                with self.engine.connect() as connection:
                    connection.execute(sa.select(1))
            finally:
                self._probing_since_s = math.inf

    def close(self) -> None:
        self.engine.dispose()

    @contextmanager
    def _reporting_outage(self) -> Iterator[None]:
        try:
            if time.monotonic() - self._probing_since_s > PATIENCE_S:
                raise TimeoutError("the database does not answer")
            yield
        except (*_OUTAGES, sa.exc.DatabaseError) as error:
            # SQLite reports a damaged file with the base class. Other subclasses are faults in a statement.
            if not (isinstance(error, _OUTAGES) or type(error) is sa.exc.DatabaseError):
                raise
            _FAILURES.inc()
            cause = str(getattr(error, "orig", error)).partition("\n")[0]
            if time.monotonic() - self._complained_s > 30:
                self._complained_s = time.monotonic()
                _log.error("the records cannot be reached or written: %s", cause)
            raise UnavailableError("the records cannot be reached or written; try again shortly") from error


def migrate(connection: sa.Connection) -> None:
    config = alembic.config.Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(__file__).parent / "migrations").replace("%", "%%"))
    try:
        alembic.command.upgrade(config, "head")
    except CommandError as error:
        raise InputError("these records were written by a newer Otofleet; upgrade to open them") from error


def sqlite_url(path: Path) -> sa.URL:
    """The file must exist, so that one that goes missing is an outage and never a fresh, empty database."""
    return sa.URL.create("sqlite", database=path.absolute().as_uri(), query={"uri": "true", "mode": "rw"})


def _url(settings: Settings) -> sa.URL:
    if settings.database_url is None:
        path = settings.data_dir / "otofleet.sqlite"
        if not path.exists():
            path.touch(0o600)
        return sqlite_url(path)
    try:
        url = sa.make_url(settings.database_url.get_secret_value())
    except (sa.exc.ArgumentError, ValueError) as error:
        raise InputError("database_url is not a URL such as postgresql://USER@HOST/NAME") from error
    if url.get_backend_name() not in {"postgres", "postgresql"}:
        raise InputError("database_url must start with postgresql://; leave it unset for SQLite")
    return url.set(drivername="postgresql+psycopg")


def open_engine(url: sa.URL) -> sa.Engine:
    options: dict[str, Any] = {
        "json_serializer": lambda value: pydantic_core.to_json(value).decode(),
        "json_deserializer": pydantic_core.from_json,
        "hide_parameters": True,
        "pool_timeout": PATIENCE_S,
    }
    if url.drivername != "sqlite":
        limits = {"connect_timeout": PATIENCE_S, "tcp_user_timeout": 2000 * PATIENCE_S, "keepalives_idle": 5}
        try:
            engine = sa.create_engine(url, pool_pre_ping=True, connect_args=limits, **options)
        except ModuleNotFoundError as error:
            raise InputError(
                'PostgreSQL needs a driver. In the checkout, run: pip install ".[postgres]"'
            ) from error
        sa.event.listen(engine, "begin", _begin_postgres)
        return engine
    engine = sa.create_engine(url, connect_args={"timeout": PATIENCE_S}, **options)
    sa.event.listen(engine, "connect", _prepare_sqlite)
    sa.event.listen(engine, "begin", _begin_sqlite)
    return engine


def _prepare_sqlite(connection: sqlite3.Connection, _record: object) -> None:
    connection.isolation_level = None
    for pragma in ("journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON", "secure_delete=ON"):
        connection.execute(f"PRAGMA {pragma}")


def _begin_sqlite(connection: sa.Connection) -> None:
    options = connection.get_execution_options()
    if not options.get("bare"):
        connection.exec_driver_sql("BEGIN IMMEDIATE" if options.get("writes") else "BEGIN")


def _begin_postgres(connection: sa.Connection) -> None:
    """Writers queue, as they do in SQLite, which matters when a command runs beside the console."""
    if connection.get_execution_options().get("writes"):
        connection.exec_driver_sql("SELECT pg_advisory_xact_lock(8700)")
