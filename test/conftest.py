"""Fixtures: a fresh database on the scratch server, and private servers."""

import os
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Callable, Iterator

import pytest
from psycopg import sql

from support.database import Database
from support.files import folder  # noqa: F401
from support.server import Server, scratch_conninfo, scratch_folder

TEMPLATE = "loadguard_template"
DATABASE = "loadguard_test"


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    """LOADGUARD_PART=1/2 keeps every second file, from the first."""
    part, parts = map(int, os.environ.get("LOADGUARD_PART", "1/1").split("/"))
    kept = set(sorted({item.path for item in items})[part - 1::parts])
    config.hook.pytest_deselected(items=[item for item in items if item.path not in kept])
    items[:] = [item for item in items if item.path in kept]


def drop_database(admin: Database, name: str) -> None:
    admin.run(f"DROP DATABASE IF EXISTS {name} WITH (FORCE)")


def role_names(admin: Database) -> set[str]:
    return set(admin.column("SELECT rolname FROM pg_roles"))


@pytest.fixture(scope="session")
def template() -> str:
    with Database(scratch_conninfo()) as admin:
        for leftover in (DATABASE, TEMPLATE):
            drop_database(admin, leftover)
        admin.run(f"CREATE DATABASE {TEMPLATE}")
        admin.connect(dbname=TEMPLATE).run("CREATE EXTENSION pg_loadguard")
    return TEMPLATE


@pytest.fixture
def db(template: str) -> Iterator[Database]:
    """A superuser's session in a fresh database with the extension. New roles are dropped with it."""
    with Database(scratch_conninfo()) as admin:
        roles_before = role_names(admin)
        admin.run(f"CREATE DATABASE {DATABASE} TEMPLATE {template} STRATEGY FILE_COPY")
        with admin.connect(dbname=DATABASE) as session:
            yield session
        drop_database(admin, DATABASE)
        for role in role_names(admin) - roles_before:
            admin.run(sql.SQL("DROP ROLE {}").format(sql.Identifier(role)))


@pytest.fixture
def new_server() -> Iterator[Callable[..., Server]]:
    """Makes servers that have no cluster yet, and removes them after the test."""
    with ExitStack() as servers:
        yield lambda **options: servers.enter_context(Server(**options))


@pytest.fixture
def start_server(new_server: Callable[..., Server]) -> Callable[..., Server]:
    """Starts private servers, with the extension created in the database "postgres"."""

    def start(settings: dict[str, Any] | None = None, tcp: bool = False,
              standby_of: Server | None = None) -> Server:
        server = new_server(tcp=tcp)
        if standby_of:
            server.follow(standby_of)
        else:
            server.initdb()
        server.configure(settings or {})
        server.start()
        if not standby_of:
            with server.connect() as session:
                session.run("CREATE EXTENSION pg_loadguard")
        return server

    return start


@pytest.fixture
def start_wal2json_server(start_server: Callable[..., Server]) -> Callable[..., Server]:
    """Likewise, for replication slots of wal2json. Skips the test where that is not installed."""

    def start(settings: dict[str, Any]) -> Server:
        server = start_server({"wal_level": "logical", **settings})
        if not server.has_library("wal2json"):
            pytest.skip("wal2json is not installed for this server")
        if "output_plugin_libraries" in (server.data / "postgresql.conf").read_text():
            server.configure({"output_plugin_libraries": "wal2json"})
            server.restart()
        return server

    return start


@pytest.fixture(scope="session")
def upgrade_bindir() -> Path:
    """The programs to pg_upgrade to: those of UPGRADE_PG_CONFIG, else the version under test."""
    newer = scratch_folder() / "upgrade" / "bin"
    return newer if newer.exists() else scratch_folder() / "bin"
