"""Servers that run the real 0.1.0 library, and the ways from there to this version."""

import functools
import subprocess
from pathlib import Path

import pytest

from .server import Server, scratch_folder

RELEASED = Path(__file__).resolve().parent.parent / "released"
VERSION, COMMIT = "0.1.0", "a55c4ee"
PSQL = ("psql", "--no-psqlrc", "--set=ON_ERROR_STOP=1")


@functools.cache
def released_tree() -> Path:
    """Built at the first call. Skips the test where it cannot be."""
    folder = scratch_folder() / "released" / VERSION
    pg_config = subprocess.check_output(
        ["bash", "-c", 'source "$0" && echo "$PG_CONFIG"', scratch_folder() / "settings"], text=True).strip()
    build = subprocess.run([RELEASED / "build", pg_config, COMMIT, folder], capture_output=True, text=True)
    if build.returncode == 77:
        pytest.skip(build.stdout.strip())
    assert build.returncode == 0, build.stdout + build.stderr
    return folder


def start(server: Server, released: bool = False) -> Server:
    """Makes a new server's cluster and starts it, with the released library or this one."""
    if released:
        server.bindir = released_tree() / "bin"
    server.initdb()
    server.start()
    return server


def install_this_version(server: Server, stop_mode: str = "fast") -> None:
    """As installing the new package and restarting does. It leaves the catalog as it is."""
    server.stop(stop_mode)
    server.bindir = scratch_folder() / "bin"
    server.start()


def copy_roles(origin: Server, to: Server) -> None:
    with origin.connect() as source, to.connect() as session:
        for role in source.column("SELECT oid::regrole::text FROM pg_roles WHERE oid > 16383"):
            session.run(f"CREATE ROLE {role} LOGIN")


def restore(origin: Server, to: Server, database: str, dump_format: str) -> None:
    """Dumps the origin's database "postgres", and restores it under a new name."""
    dump = origin.folder / "dump"
    origin.program("pg_dump", f"--file={dump}", f"--format={dump_format}")
    to.program("createdb", database)
    if dump_format == "plain":
        to.program(*PSQL, f"--dbname={database}", f"--file={dump}")
    else:
        to.program("pg_restore", f"--dbname={database}", "--jobs=4", "--exit-on-error", dump)
