"""A small registered table, for the tests of approve, undo and the readers."""

from typing import Any

import psycopg
import pytest

from support.database import Database


def make_table(db: Database, columns: str = "id int PRIMARY KEY, v text", **options: Any) -> None:
    db.run(f"CREATE TABLE t ({columns})")
    db.register("t", **options)


def load_rows(db: Database, *rows: tuple, table: str = "t", source: str = "t_staging", **arguments: Any) -> Any:
    """Loads a source that holds exactly these rows."""
    db.run(f"DELETE FROM {source}")
    for row in rows:
        db.run(f"INSERT INTO {source} VALUES ({', '.join(['%s'] * len(row))})", row)
    return db.load(table, **arguments)


def make_psa(db: Database, **options: Any) -> None:
    """The PSA p, of the landing l."""
    db.run("CREATE TABLE l (id int, v text)")
    db.call("register_psa", "p", "l", ["id"], mode="full", **options)


def snapshot(db: Database, *rows: tuple, **arguments: Any) -> Any:
    return load_rows(db, *rows, table="p", source="l", **arguments)


def content(db: Database, columns: str = "id, v", table: str = "t") -> list[Any]:
    return db.rows(f"SELECT {columns} FROM {table} ORDER BY {columns}")


def approve(db: Database, load: Any) -> Any:
    return db.call("approve", load.load_id)[0]


def undo(db: Database, load: Any) -> Any:
    return db.call("undo", load.load_id)[0]


def counts(load: Any) -> tuple:
    return load.status, load.rows_inserted, load.rows_updated, load.rows_deleted, load.rows_rejected


def refused(message: str) -> Any:
    return pytest.raises(psycopg.Error, match=message)
