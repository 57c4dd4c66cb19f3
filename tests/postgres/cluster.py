"""A throw-away PostgreSQL on a private socket, from the system's binaries."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from urllib.parse import quote

import psycopg

PASSWORD = "hunter2@/%"


def programs():
    found = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")) or [shutil.which("initdb")]
    return found[-1] and Path(found[-1]).parent


class Cluster:
    def __init__(self, folder):
        self.folder, self._numbers = folder, count()
        self._owner = {"user": "postgres"} if os.geteuid() == 0 else {}
        if self._owner:  # the server refuses to run as root
            shutil.chown(folder, "postgres")
        Path(folder, "password").write_text(PASSWORD)
        login = ["-U", "ann", "--pwfile", "password", "--auth", "scram-sha-256"]
        self._call("initdb", "-D", "data", "-E", "UTF8", "--no-locale", "--no-sync", *login)

    def _call(self, program, *words, check=True):
        command = [programs() / program, *words]
        subprocess.run(command, check=check, capture_output=True, cwd=self.folder, **self._owner)

    def start(self):
        # Only the server is ever crashed, never the machine, so syncs would show nothing.
        options = f"-k {self.folder} -h '' -c fsync=off"
        self._call("pg_ctl", "-D", "data", "-l", "log", "-o", options, "start")

    def crash(self, check=True):
        self._call("pg_ctl", "-D", "data", "-m", "immediate", "stop", check=check)

    def url(self, database):
        return f"postgresql://ann:{quote(PASSWORD, safe='')}@/{database}?host={self.folder}"

    def emptied(self):
        """Cheaper than a new database. The URL is new, or a process would reuse its journal."""
        disconnect(url := self.url("postgres"))
        execute(url, "DROP SCHEMA IF EXISTS nbflow, nbflow_internal CASCADE")
        return f"{url}&application_name={next(self._numbers)}"

    def database(self, options=""):
        name = f"d{next(self._numbers)}"
        execute(self.url("postgres"), f"CREATE DATABASE {name} {options}")
        return self.url(name)


def execute(url, statement):
    with psycopg.connect(url, autocommit=True) as db:
        cursor = db.execute(statement)
        return cursor.fetchall() if cursor.description else None


def disconnect(url):
    """Ends every session of that database, as a broken network would."""
    execute(
        url,
        "SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity "
        "WHERE datname = current_database() AND pid <> pg_backend_pid()",
    )


@contextmanager
def running():
    with tempfile.TemporaryDirectory(prefix="pg") as folder:
        cluster = Cluster(folder)
        try:
            cluster.start()
            yield cluster
        finally:
            cluster.crash(check=False)
