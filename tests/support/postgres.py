"""A real PostgreSQL cluster in a temporary folder, on loopback, which asks for a password."""

import atexit
import functools
import itertools
import os
import pwd
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import psycopg

PASSWORD = "hunter2-CANARY"
SECRET = "a secret for the whole fleet"


class Cluster:
    def __init__(self, pg_ctl):
        self._pg_ctl, self._names = Path(pg_ctl).resolve(), itertools.count()
        self._folder, self._user = Path(tempfile.mkdtemp(prefix="evh-postgres-")), {}
        (self._folder / "password").write_text(PASSWORD)
        if os.geteuid() == 0:  # The server refuses to run as root.
            nobody = pwd.getpwnam("nobody")
            self._user = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            for path in (self._folder, self._folder / "password"):
                os.chown(path, nobody.pw_uid, nobody.pw_gid)
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self._control("init", "-o", "-U evh --pwfile password -A scram-sha-256 -E UTF8 --no-locale --no-sync")
        self.start()

    def start(self):
        self._control("start", "-l", "log", "-o", f"-h 127.0.0.1 -p {self.port} -k ''")

    def crash(self):
        """Stop with no checkpoint, so that the next start has to recover."""
        self._control("stop", "-m", "immediate")

    def restart(self):
        self.crash()
        self.start()

    def remove(self):
        self.crash()
        shutil.rmtree(self._folder)

    def address(self, database):
        return f"postgresql://evh:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def new_database(self, options=""):
        name = f"journal_{next(self._names)}"
        execute(self.address("postgres"), f"CREATE DATABASE {name} {options}")
        return self.address(name)

    def _control(self, *words):
        line = [self._pg_ctl, "-D", "data", *words]
        done = subprocess.run(line, cwd=self._folder, capture_output=True, text=True, **self._user)
        assert done.returncode == 0, done.stdout + done.stderr


def execute(address, sql):
    with psycopg.connect(address, autocommit=True) as connection:
        cursor = connection.execute(sql)
        return cursor.fetchall() if cursor.description else None


@functools.cache
def shared_cluster(pg_ctl):
    """This process's cluster, which lasts until it exits."""
    cluster = Cluster(pg_ctl)
    atexit.register(cluster.remove)
    return cluster


def cluster_for(request):
    request.getfixturevalue("monkeypatch").setenv("EVH_SECRET", SECRET)
    return shared_cluster(request.getfixturevalue("program")("pg_ctl"))
