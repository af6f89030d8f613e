"""Private servers, run from the tree that test/scratch installed."""

from __future__ import annotations

import os
import pwd
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from psycopg.conninfo import make_conninfo

from .database import Database

BASE_SETTINGS = Path(__file__).parent.parent / "scripts" / "server.conf"


def scratch_folder() -> Path:
    if "LOADGUARD_SCRATCH" not in os.environ:
        raise RuntimeError('no scratch server: use "make test", or see docs/development.md')
    return Path(os.environ["LOADGUARD_SCRATCH"])


def scratch_conninfo() -> str:
    return _conninfo(scratch_folder() / "server", 5432)


def _conninfo(socket_folder: Path, port: int) -> str:
    return make_conninfo(host=str(socket_folder), port=port, user="postgres", dbname="postgres")


def _server_identity() -> dict[str, Any]:
    """Arguments for subprocess.run: PostgreSQL refuses to run as root."""
    if os.geteuid() != 0:
        return {}
    nobody = pwd.getpwnam("nobody")
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


def _free_loopback_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Server:
    """A cluster in a temporary folder, which also holds its socket and log."""

    def __init__(self, bindir: Path | None = None, tcp: bool = False) -> None:
        self.bindir = bindir or scratch_folder() / "bin"
        self.folder = Path(tempfile.mkdtemp(prefix="loadguard."))
        os.chown(self.folder, _server_identity().get("user", -1), -1)
        self.data = self.folder / "data"
        self.port = _free_loopback_port() if tcp else 5432
        self.conninfo = _conninfo(self.folder, self.port)
        self._address = {"unix_socket_directories": self.folder, "port": self.port,
                         "listen_addresses": "127.0.0.1" if tcp else ""}
        self._sessions: list[Database] = []

    def __enter__(self) -> Server:
        return self

    def __exit__(self, *exception: object) -> None:
        for session in self._sessions:
            session.close()
        if self.is_running():
            self.stop("immediate")
        shutil.rmtree(self.folder)

    def program(self, name: str, *arguments: object, check: bool = True) -> subprocess.CompletedProcess[str]:
        """Runs one of the server's programs as its user, in its folder, pointed at it."""
        environment = {**os.environ, "PGHOST": str(self.folder), "PGPORT": str(self.port),
                       "PGUSER": "postgres", "PGDATABASE": "postgres", "HOME": str(self.folder)}
        result = subprocess.run([self.bindir / name, *map(str, arguments)], cwd=self.folder, env=environment,
                                capture_output=True, text=True, **_server_identity())
        if check and result.returncode != 0:
            raise RuntimeError(f"{name} failed:\n{result.stdout}{result.stderr}{self.log()[-2000:]}")
        return result

    def initdb(self, *options: str) -> None:
        self.program("initdb", "--pgdata", self.data, "--username=postgres", "--auth=trust",
                     "--encoding=UTF8", "--no-locale", "--no-sync", *options)
        self._append_configuration(BASE_SETTINGS.read_text())
        self.configure(self._address)

    def follow(self, primary: Server) -> None:
        """Makes this a streaming standby, in place of initdb."""
        self.program("pg_basebackup", "--dbname", primary.conninfo, "--pgdata", self.data,
                     "--write-recovery-conf", "--checkpoint=fast", "--no-sync")
        self.configure(self._address)

    def configure(self, settings: dict[str, Any]) -> None:
        """The settings take effect at the next start or reload."""
        for name, value in settings.items():
            escaped = str(value).replace("'", "''")
            self._append_configuration(f"{name} = '{escaped}'\n")

    def start(self) -> None:
        self.program("pg_ctl", "start", "--pgdata", self.data, "--log", self.folder / "log")

    def stop(self, mode: str = "fast") -> None:
        self.program("pg_ctl", "stop", "--pgdata", self.data, "--mode", mode)

    def restart(self, mode: str = "fast") -> None:
        """With mode "immediate", this is a crash and a recovery."""
        self.stop(mode)
        self.start()

    def is_running(self) -> bool:
        return self.program("pg_ctl", "status", "--pgdata", self.data, check=False).returncode == 0

    def has_extension(self, name: str) -> bool:
        sharedir = Path(self.program("pg_config", "--sharedir").stdout.strip())
        return (sharedir / "extension" / f"{name}.control").exists()

    def has_library(self, name: str) -> bool:
        return (Path(self.program("pg_config", "--pkglibdir").stdout.strip()) / f"{name}.so").exists()

    def log(self) -> str:
        path = self.folder / "log"
        return path.read_text(errors="replace") if path.exists() else ""

    def connect(self, **parameters: str) -> Database:
        self._sessions.append(Database(make_conninfo(self.conninfo, **parameters)))
        return self._sessions[-1]

    def _append_configuration(self, text: str) -> None:
        with open(self.data / "postgresql.conf", "a") as configuration:
            configuration.write(text)
