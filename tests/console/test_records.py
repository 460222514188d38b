"""Migrations, outages, backups and the commands that work on the database."""

import json
import os
import subprocess
import sys
from contextlib import closing

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from console.rig import PASSWORD, wav
from otofleet.errors import InputError, OtofleetError
from otofleet.messages.device import CloseCode, Consent
from otofleet_console.backup import back_up, restore
from otofleet_console.errors import UnavailableError
from otofleet_console.store import schema
from otofleet_console.store.database import Database
from support import until


def test_the_migrations_make_the_schema_and_newer_records_are_refused(settings):
    with closing(Database(settings)) as database:
        database.migrate()
        with database.writing() as tx:
            assert compare_metadata(MigrationContext.configure(tx.connection), schema.metadata) == []
            tx.run(sa.text("UPDATE alembic_version SET version_num = '9999'"))
        with pytest.raises(InputError, match="newer Otofleet"):
            database.migrate()


def test_a_damaged_file_is_an_outage_and_is_left_alone(sqlite_settings):
    sqlite_settings.data_dir.mkdir()
    (file := sqlite_settings.data_dir / "otofleet.sqlite").write_bytes(b"damaged" * 1000)
    with closing(Database(sqlite_settings)) as database, pytest.raises(UnavailableError):
        database.migrate()
    assert file.read_bytes() == b"damaged" * 1000


def assert_survives_outage(site, begin, end):
    patient = site.patient()
    site.checks_audit = False
    proposal_id, worn = patient.revise(adjustment={"noise_reduction_db": {"quiet": 3}}), patient.worn
    patient.clinician.read(f"/fittings/{proposal_id}/test-box")
    begin()
    for _ in range(3):
        assert patient.clinician.post(f"/fittings/{proposal_id}/approval").status_code == 503
    patient.aid.report()
    assert patient.worn == worn
    end()
    assert until(lambda: patient.clinician.post(f"/fittings/{proposal_id}/approval").is_success)
    until(lambda: patient.record()["fittings"][0]["confirmed_at"])
    assert patient.worn != worn and patient.aid.closed is None


def test_postgres_goes_away_and_comes_back(sqlite_settings, postgres_url, start):
    url = sa.make_url(postgres_url)
    server = sa.create_engine(
        url.set(database="postgres"), isolation_level="AUTOCOMMIT", poolclass=sa.NullPool
    )

    def allow(connections):
        with server.connect() as connection:
            connection.exec_driver_sql(f"ALTER DATABASE {url.database} ALLOW_CONNECTIONS {connections}")
            if not connections:
                ending = "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = %s"
                connection.exec_driver_sql(ending, (url.database,))

    site = start(type(sqlite_settings)(**dict(sqlite_settings) | {"database_url": postgres_url}))
    assert_survives_outage(site, lambda: allow(False), lambda: allow(True))


def test_sqlite_cannot_be_written_and_then_can(sqlite_settings, start):
    site = start(sqlite_settings)
    read_only = [False]

    def obey(connection, _record, _proxy):
        connection.execute(f"PRAGMA query_only = {read_only[0]}")

    sa.event.listen(sa.Pool, "checkout", obey)
    try:
        assert_survives_outage(site, lambda: read_only.insert(0, True), lambda: read_only.insert(0, False))
    finally:
        sa.event.remove(sa.Pool, "checkout", obey)


def test_devices_follow_a_restore_that_revives_nothing(site, tmp_path):
    kept, erased, stolen = (
        site.patient("Kept", consent=Consent.TRAINING),
        site.patient("Erased"),
        site.patient("Stolen"),
    )
    admin, old_phone, backed_up = site.staff("admin", PASSWORD), kept.phone(), kept.worn
    site.client(kept.aid.pairing.token).ok("POST", "/device/clips?training=true", content=wav())
    script = admin.ok("POST", "/tokens", {"label": "script"})["token"]
    [spare] = admin.ok("POST", "/devices", {"labels": ["Spare"]})
    assert back_up(site.settings, tmp_path / "backup.zip")["wearers"] == 3
    assert (tmp_path / "backup.zip").stat().st_mode & 0o077 == 0

    kept.revise(adjustment={"noise_reduction_db": {"quiet": 3}})
    kept.approve()
    kept.phone()
    admin.ok("PUT", f"{stolen.path}/device", {"device_id": None})
    admin.ok("DELETE", erased.path)
    admin.ok("POST", "/devices/revocation", {"device_ids": [stolen.aid.id]})
    admin.ok("DELETE", f"/tokens/{admin.read('/tokens')[-1]['id']}")
    admin.ok("PUT", "/session/password", {"current": PASSWORD, "new": PASSWORD * 2})
    site.client().ok("POST", "/device/pair", {"code": spare["code"]})
    options = {"replace": True, "without_revocations": False}
    with pytest.raises(OtofleetError, match="stop it first"):
        restore(site.settings, tmp_path / "backup.zip", **options)
    site.stop()
    with pytest.raises(InputError, match="--replace"):
        restore(site.settings, tmp_path / "backup.zip", **options | {"replace": False})
    restore(site.settings, tmp_path / "backup.zip", **options)
    site.start()

    admin = site.staff("admin")
    assert [wearer["name"] for wearer in admin.read("/wearers")["items"]] == ["Kept", "Stolen"]
    assert admin.read(stolen.path)["device"] is None
    assert kept.worn != backed_up
    kept.aid.connect(), erased.aid.connect()
    assert (kept.worn, erased.worn) == (backed_up, None)
    assert stolen.aid.connect().closed == CloseCode.UNAUTHORISED
    dead = [
        site.client(script).get("/fleet"),
        site.client(old_phone.headers["Authorization"].split()[1]).get("/me"),
        site.client().post("/session", json={"name": "admin", "password": PASSWORD}),
        site.client().post("/device/pair", json={"code": spare["code"]}),
    ]
    assert [response.status_code for response in dead] == [401] * 4
    assert site.count(schema.clips) == 0
    assert admin.ok("POST", "/wearers", {"name": "New"})["id"] > stolen.id


def test_a_backup_moves_to_another_machine_and_database(sqlite_settings, settings, start, tmp_path):
    old = start(sqlite_settings, data_dir=tmp_path / "old")
    patient, file = old.patient(), tmp_path / "backup.zip"
    model = old.settings.model_store.add(b"weights")
    with old.records() as tx:
        tx.run(schema.models.insert().values(sha256=model, kind="denoiser", source="upload", created_at=0))
    record = patient.record()
    back_up(old.settings, file)
    start(settings, {}).stop()  # it now has a revocation log, but not the right one
    with pytest.raises(InputError, match="--without-revocations"):
        restore(settings, file, replace=False, without_revocations=False)
    content = file.read_bytes()
    for damaged in (content[: len(content) // 2], content[:900] + bytes(400) + content[1300:]):
        (tmp_path / "damaged.zip").write_bytes(damaged)
        with pytest.raises(InputError, match=r"damaged\.zip"):
            restore(settings, tmp_path / "damaged.zip", replace=True, without_revocations=True)

    restore(settings, file, replace=False, without_revocations=True)
    clinician = start(settings).staff("admin")
    assert clinician.read(patient.path) | {"device": None} == record | {"device": None}
    assert settings.model_store.read(model) == b"weights"
    assert clinician.ok("POST", "/wearers", {"name": "New"})["id"] > patient.id


def test_the_commands_make_a_user_back_up_and_restore(sqlite_settings, start, tmp_path):
    def otofleet(*arguments, typed=""):
        command = [sys.executable, "-m", "otofleet_cli", *arguments, "--data-dir", sqlite_settings.data_dir]
        environment = {name: value for name, value in os.environ.items() if not name.startswith("OTOFLEET_")}
        return subprocess.run(
            command, input=typed, text=True, capture_output=True, cwd=tmp_path, env=environment
        )

    added = otofleet("user", "add", "Ana", "--role", "admin", "--token", "--json", typed=f"{PASSWORD}\r\n")
    assert json.loads(otofleet("backup", "b.zip", "--json").stdout)["rows"]["users"] == 1
    (tmp_path / "notes.txt").write_text("mine")
    refused = otofleet("backup", "notes.txt")
    assert (refused.returncode, refused.stderr.count("\n"), (tmp_path / "notes.txt").read_text()) == (
        2,
        1,
        "mine",
    )
    assert otofleet("restore", "b.zip").returncode == 0

    site = start(sqlite_settings, {})
    assert site.client(json.loads(added.stdout)["token"]).read("/session")["name"] == "ana"
    assert site.client().post("/session", json={"name": "ana", "password": PASSWORD}).is_success
