"""Databases that are not in UTF-8."""

import pytest


@pytest.fixture
def windows_db(db):
    name = f"{db.name}_win1252"
    db.run(f"CREATE DATABASE {name} ENCODING 'WIN1252' LOCALE 'C' TEMPLATE template0")
    with db.connect(dbname=name, client_encoding="UTF8") as session:
        session.run("CREATE EXTENSION pg_loadguard")
        yield session
    db.run(f"DROP DATABASE {name} (FORCE)")


def test_checksum_is_the_same_in_any_encoding(db, windows_db):
    checksum = "SELECT loadguard.checksum(ROW('crème', 'plain'))"
    assert windows_db.value(checksum) == db.value(checksum)


def test_characters_without_an_equivalent_are_compared(windows_db):
    windows_db.run("CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (1, chr(129))")
    windows_db.register("t")
    windows_db.run("INSERT INTO t_staging VALUES (1, chr(157))")
    assert windows_db.load("t").rows_updated == 1
