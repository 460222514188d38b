"""A PostgreSQL server of a test's own, which the test may stop and start."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from support import program


class Postgres:
    def __init__(self, host, port, user="otofleet", password="test-password", within=None):
        self._within = within
        self.url = f"postgresql://{user}:{password}@{host}:{port}/{user}"
        self._host, self._port, self._user, self._password = host, port, user, password
        debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"))
        self._programs = debian[-1] if debian else Path(program("initdb")).parent
        self._account = "postgres" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root

    def __enter__(self):
        self._folder = Path(tempfile.mkdtemp(prefix="otofleet-postgres-", dir=self._within))
        if self._account:
            shutil.chown(self._folder, self._account)
        (self._folder / "password").write_text(self._password)
        self._run(
            "initdb",
            "-D",
            "data",
            "-U",
            self._user,
            "-E",
            "UTF8",
            "--pwfile=password",
            "--auth-host=scram-sha-256",
        )
        self.start()
        self._run("createdb", "-h", self._folder, "-p", str(self._port), "-U", self._user, self._user)
        return self

    def __exit__(self, *_):
        if (self._folder / "data/postmaster.pid").exists():
            self.crash()
        shutil.rmtree(self._folder)

    def start(self):
        self._run(
            "pg_ctl",
            "start",
            "-D",
            "data",
            "-l",
            "log",
            "-o",
            f"-h {self._host} -p {self._port} -k {self._folder}",
        )

    def crash(self):
        self._run("pg_ctl", "stop", "-D", "data", "-m", "immediate")

    def _run(self, name, *arguments):
        command = [self._programs / name, *arguments]
        subprocess.run(command, cwd=self._folder, user=self._account, check=True, capture_output=True)
