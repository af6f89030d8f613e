"""Small tables for the tests of the workers, and a way to hold a load still."""

import time
from typing import Any

from psycopg import OperationalError

from .database import Database
from .server import Server

PRELOAD = {"shared_preload_libraries": "pg_loadguard"}
PROCESSES = "FROM pg_stat_activity WHERE backend_type IN ('pg_loadguard worker', 'pg_loadguard dispatcher')"


def make_table(db: Database, name: str, rows: int = 1, columns: str = "", **options: Any) -> None:
    """A registered table (id, v), with ids 1 to `rows` staged."""
    db.run(f"CREATE TABLE {name} (id int PRIMARY KEY, v int {columns})")
    db.register(name, **options)
    stage(db, name, rows)


def stage(db: Database, name: str, rows: int = 1, v: int = 1) -> None:
    db.run(f"INSERT INTO {name}_staging (id, v) SELECT i, %s FROM generate_series(1, %s) i", [v, rows])


def make_copy(db: Database, name: str, of: str, **options: Any) -> None:
    """A registered table that reads another through a view."""
    db.run(f"CREATE TABLE {name} (id int PRIMARY KEY, v int); CREATE VIEW {name}_source AS SELECT id, v FROM {of}")
    db.register(name, source=f"{name}_source", **options)


def on_insert(db: Database, table: str, statement: str) -> None:
    db.run(f"CREATE FUNCTION {table}_hook() RETURNS trigger LANGUAGE plpgsql"
           f" AS $$BEGIN {statement}; RETURN NULL; END$$;"
           f"CREATE TRIGGER hook AFTER INSERT ON {table} FOR EACH ROW EXECUTE FUNCTION {table}_hook()")


def count(db: Database, table: str) -> int:
    return db.value(f"SELECT count(*) FROM {table}")


def enqueue(db: Database, *tables: str, stop_on_failure: bool = False) -> int:
    return db.value("SELECT loadguard.enqueue(%s::regclass[], stop_on_failure => %s)", [list(tables), stop_on_failure])


def await_end(db: Database, batch: int) -> None:
    """Only watches, whereas loadguard.wait() would start a missing dispatcher."""
    db.wait_for("SELECT every(ended_at IS NOT NULL) FROM loadguard.load_queue WHERE batch_id = %s", [batch])


def wait(db: Database, batch: int) -> None:
    with db.connect() as session:
        session.run("SET statement_timeout = '30s'")
        session.run("CALL loadguard.wait(%s)", [batch])


def await_no_processes(db: Database) -> None:
    db.wait_for(f"SELECT count(*) = 0 {PROCESSES}")


def statuses(db: Database, batch: int) -> dict[str, str]:
    return dict(db.rows("SELECT substr(table_name, 8), status FROM loadguard.load_queue"
                        " WHERE batch_id = %s AND action = 'load'", [batch]))


def log(db: Database) -> list[tuple[str, str]]:
    return db.rows("SELECT substr(table_name, 8) AS name, status FROM loadguard.load_log ORDER BY load_id")


class Gate:
    """Holds the loads of some tables, after they have written their rows, until it is opened."""

    HELD = "FROM pg_locks WHERE locktype = 'advisory' AND NOT granted"

    def __init__(self, db: Database, *tables: str) -> None:
        self._db = db
        for table in tables:
            on_insert(db, table, "PERFORM pg_advisory_xact_lock_shared(1)")
        self._keeper = db.connect()
        self._keeper.run("SELECT pg_advisory_lock(1)")

    def await_load(self, other_than: int = 0) -> int:
        """Returns the pid of a held load."""
        return self._db.wait_for(f"SELECT pid {self.HELD} AND pid <> %s", [other_than])

    def await_loads(self, number: int) -> None:
        self._db.wait_for(f"SELECT count(*) = %s {self.HELD}", [number])

    def open(self) -> None:
        self._keeper.run("SELECT pg_advisory_unlock(1)")


def connect_after_crash(server: Server) -> Database:
    deadline = time.monotonic() + 30
    while time.monotonic() < deadline:
        try:
            if "reinitializing" in server.log():
                return server.connect()
        except OperationalError:
            pass
        time.sleep(0.05)
    raise TimeoutError("the server did not recover")
