"""A real PostgreSQL server in a temporary folder, on loopback."""

import glob
import os
import shutil
import subprocess
import tempfile
import uuid

import psycopg

from tests.support.wire import free_port


def programs():
    """The folder with initdb: Debian keeps it off the PATH."""
    found = sorted(glob.glob("/usr/lib/postgresql/*/bin/initdb")) or list(filter(None, [shutil.which("initdb")]))
    return os.path.dirname(found[-1]) if found else None


class Postgres:
    def __init__(self):
        self._folder, self.port = tempfile.mkdtemp(prefix="turngate-pg-"), free_port()
        self._user = "nobody" if os.geteuid() == 0 else None  # The server refuses to run as root.
        if self._user:
            shutil.chown(self._folder, self._user)
        self._run("initdb", "--auth=trust", "--username=test", "--no-sync", "--encoding=UTF8", "--locale=C")
        self.start()

    def _run(self, program, *arguments, check=True):
        command = [os.path.join(programs(), program), "-D", self._folder, *arguments]
        subprocess.run(command, user=self._user, cwd=self._folder, check=check, stdout=subprocess.DEVNULL)

    def start(self):
        options = f"-p {self.port} -c listen_addresses=127.0.0.1 -c unix_socket_directories= -c fsync=off"
        self._run("pg_ctl", "start", "--wait", "-l", os.path.join(self._folder, "log"), "-o", options)

    def stop(self, check=True):
        self._run("pg_ctl", "stop", "--wait", "--mode=fast", check=check)

    def new_database(self):
        name = f"test_{uuid.uuid4().hex}"
        with psycopg.connect(f"postgresql://test@127.0.0.1:{self.port}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"postgresql://test@127.0.0.1:{self.port}/{name}"

    def __enter__(self):
        return self

    def __exit__(self, *exc_info):
        self.stop(check=False)
        shutil.rmtree(self._folder)
