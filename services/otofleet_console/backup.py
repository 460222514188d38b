"""One file that holds the records and the models, and restores into SQLite or PostgreSQL.

It is a ZIP file. `records.sqlite` in it has the tables at their migration, which later releases upgrade.
"""

import json
import shutil
import tempfile
import time
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import REGCLASS

from otofleet.errors import InputError
from otofleet.files import replacing
from otofleet.settings import Settings
from otofleet_console.accounts import COMMAND_LINE
from otofleet_console.store import schema
from otofleet_console.store.database import Database, Transaction, migrate, open_engine, sqlite_url
from otofleet_console.store.ownership import claim
from otofleet_console.upkeep import enforce_revocations

_MANIFEST, _RECORDS, _REVOCATIONS = "otofleet-backup.json", "records.sqlite", "revocations.log"
# A clip must be gone after 30 days, or as soon as consent is withdrawn, which no backup can promise.
_LEFT_OUT = {schema.clips: sa.false(), schema.tokens: ~schema.tokens.c.for_browser}


@contextmanager
def _scratch_records(path: Path) -> Iterator[sa.Connection]:
    engine = open_engine(sqlite_url(path))
    try:
        with engine.begin() as connection:
            migrate(connection)
            yield connection
    finally:
        engine.dispose()


def _copy(source: sa.Connection, target: sa.Connection) -> dict[str, int]:
    for table in reversed(schema.metadata.sorted_tables):
        target.execute(table.delete())
    counts = dict.fromkeys(schema.metadata.tables, 0)
    for table in schema.metadata.sorted_tables:
        query = table.select().where(_LEFT_OUT.get(table, sa.true())).execution_options(yield_per=1000)
        for rows in source.execute(query).mappings().partitions():
            target.execute(table.insert(), [dict(row) for row in rows])
            counts[table.name] += len(rows)
    return counts


def back_up(settings: Settings, path: Path) -> dict[str, int]:
    """Write one consistent moment of the records, while the console runs or not, and count the rows."""
    if settings.database_url is None and not (settings.data_dir / "otofleet.sqlite").exists():
        raise InputError(f"{settings.data_dir}: there are no records here to back up")
    if path.exists() and not _is_backup(path):
        raise InputError(f"{path}: it exists and is not a backup, so it is left alone")
    with closing(Database(settings)) as database, replacing(path) as scratch:
        database.migrate()
        with database.writing(COMMAND_LINE) as tx:
            database.revocations.begin()
            tx.audit("backup")
        with (
            tempfile.TemporaryDirectory(dir=path.parent) as folder,
            zipfile.ZipFile(scratch, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        ):
            (records := Path(folder, _RECORDS)).touch()
            with database.snapshot() as source, _scratch_records(records) as target:
                counts = _copy(source, target)
                models = target.scalars(sa.select(schema.models.c.sha256)).all()
            archive.writestr(_MANIFEST, json.dumps({"v": 1, "made_at": time.time()}))
            archive.write(records, _RECORDS)
            archive.writestr(_REVOCATIONS, "\n".join(sorted(database.revocations.read())))
            for sha256 in models:
                archive.writestr(f"models/{sha256}", settings.model_store.read(sha256))
    return counts


def _is_backup(path: Path) -> bool:
    return zipfile.is_zipfile(path) and zipfile.Path(path, _MANIFEST).exists()


def restore(settings: Settings, path: Path, *, replace: bool, without_revocations: bool) -> dict[str, int]:
    """Put a backup in place of the records, all or nothing, and count the rows that it held."""
    if not _is_backup(path):
        raise InputError(f"{path}: {'not a whole Otofleet backup' if path.exists() else 'no such file'}")
    with (
        claim(settings.data_dir),
        closing(Database(settings)) as database,
        tempfile.TemporaryDirectory(dir=settings.data_dir) as folder,
    ):
        records = Path(folder, _RECORDS)
        revoked, logged = _unpack(path, records, settings), database.revocations.read()
        if not (revoked <= logged or without_revocations):
            raise InputError(
                f"{database.revocations.path} is not the log of this backup's server, so what was revoked or "
                "erased since would return; copy that log here, or pass --without-revocations"
            )
        database.migrate()
        with _scratch_records(records) as source, database.writing(COMMAND_LINE) as tx:
            if not replace and (tx.count(schema.wearers) or tx.count(schema.devices)):
                raise InputError("the database holds wearers or devices; pass --replace to overwrite them")
            counts = _copy(source, tx.connection)
            _start_new_epoch(tx)
            tx.revoke(revoked - logged)
            enforce_revocations(tx, revoked | logged)
            tx.audit("restore")
            tx.needs_scrub = True
    return counts


def _unpack(path: Path, records: Path, settings: Settings) -> set[str]:
    try:
        with zipfile.ZipFile(path) as archive:
            if json.loads(archive.read(_MANIFEST))["v"] != 1:
                raise InputError(f"{path}: it was made by a newer Otofleet; upgrade to restore it")
            with archive.open(_RECORDS) as packed, records.open("wb") as unpacked:
                shutil.copyfileobj(packed, unpacked)
            for name in archive.namelist():
                if name.startswith("models/"):
                    settings.model_store.add(archive.read(name))
            return set(archive.read(_REVOCATIONS).decode().split())
    except (zipfile.BadZipFile, zlib.error, KeyError, EOFError) as error:
        raise InputError(f"{path}: the backup is damaged") from error


def _start_new_epoch(tx: Transaction) -> None:
    """Devices have seen later versions than the backup's, so only a higher epoch makes them follow it."""
    epoch = max(round(tx.now * 1000), 1 + (tx.value(sa.select(sa.func.max(schema.devices.c.epoch))) or 0))
    tx.run(schema.devices.update().values(epoch=epoch, session_id=None, past_boots=None))
    tx.run(schema.wearers.update().values(trial=None, trial_until=None))
    if tx.connection.dialect.name == "postgresql":
        for table in schema.metadata.sorted_tables:
            if table.kwargs.get("sqlite_autoincrement"):
                sequence = sa.cast(sa.func.pg_get_serial_sequence(table.name, "id"), REGCLASS)
                highest = sa.func.greatest(sa.func.max(table.c.id), sa.func.nextval(sequence))
                tx.value(sa.select(sa.func.setval(sequence, highest)))
