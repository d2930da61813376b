"""A Postgres server of the tests' own, on loopback."""

import glob
import os
import shutil
import socket
import subprocess
import tempfile
from itertools import count
from pathlib import Path

PASSWORD = "s3cret-Pa55"


def find_binaries():
    found = [shutil.which("initdb"), *sorted(glob.glob("/usr/lib/postgresql/*/bin/initdb"), reverse=True)]
    return next((Path(path).resolve().parent for path in found if path), None)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class PostgresServer:
    def __init__(self, fsync=True):
        self._fsync = "on" if fsync else "off"
        self._binaries = find_binaries()
        self._home = Path(tempfile.mkdtemp(prefix="nbsaga-postgres-"))
        self._data = self._home / "data"
        self._names = count(1)
        self.port = free_port()
        # Postgres refuses to run as root.
        self._user = "nobody" if os.geteuid() == 0 else None
        (self._home / "password").write_text(PASSWORD)
        if self._user:
            shutil.chown(self._home, self._user)
            shutil.chown(self._home / "password", self._user)

    def __enter__(self):
        options = [
            "-U",
            "saga",
            "-A",
            "scram-sha-256",
            "--pwfile",
            "password",
            "-E",
            "UTF8",
            "--no-locale",
            "-N",
        ]
        self._call("initdb", *options)
        self.start()
        return self

    def __exit__(self, *_):
        self._call("pg_ctl", "stop", "-w", "-m", "immediate")
        shutil.rmtree(self._home)

    def start(self):
        options = f"-p {self.port} -h 127.0.0.1 -k '' -c fsync={self._fsync}"
        self._call("pg_ctl", "start", "-w", "-l", "log", "-o", options)

    def stop(self):
        self._call("pg_ctl", "stop", "-w", "-m", "fast")

    def new_url(self):
        """The URL of a database that does not exist yet."""
        return f"postgresql://saga:{PASSWORD}@127.0.0.1:{self.port}/runs_{next(self._names)}"

    def _call(self, program, *arguments):
        command = [self._binaries / program, "-D", self._data, *arguments]
        subprocess.run(command, cwd=self._home, user=self._user, check=True, stdout=subprocess.DEVNULL)
