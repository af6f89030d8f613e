"""A published staging table is truncated when that is safe, since subscribers cannot apply its deletes well."""

import pytest

from models.trials import NO_THRESHOLDS

STAGE = "INSERT INTO t_staging SELECT i, '{{}}' FROM generate_series({}, {}) i"


@pytest.fixture
def server(start_server):
    return start_server({"wal_level": "logical", "autovacuum": "off"})


def publish(server, column_type="json", publication=""):
    db = server.connect()
    db.run(f"CREATE TABLE t (id int PRIMARY KEY, doc {column_type})")
    db.register("t", mode="incremental", **NO_THRESHOLDS)
    db.run(f"CREATE PUBLICATION p FOR TABLE t_staging {publication}")
    return db


def load_truncates(db):
    file = "SELECT pg_relation_filenode('t_staging')"
    before = db.value(file)
    result = db.load("t")
    assert result.status == "succeeded", result.message
    return db.value(file) != before


def test_subscriber_gets_past_a_json_column(server, start_server):
    db = publish(server)
    subscriber = start_server().connect()
    subscriber.run("CREATE TABLE t_staging (id int, doc json)")
    subscriber.run("CREATE SUBSCRIPTION s CONNECTION %s PUBLICATION p WITH (copy_data = false)", [server.conninfo])
    db.run(STAGE.format(1, 3))
    db.load("t")
    db.run(STAGE.format(4, 6))
    db.call("approve", db.load("t", dry_run=True).load_id)
    db.run(STAGE.format(7, 7))
    assert subscriber.wait_for("SELECT array_agg(id) = '{7}' FROM t_staging")


def test_only_a_large_table_is_truncated_to_spare_scans(server):
    db = publish(server, "jsonb")
    db.run(STAGE.format(1, 3))
    assert not load_truncates(db)
    db.run(STAGE.format(1, 10000))
    assert load_truncates(db)

    db.run(STAGE.format(1, 10000))
    reader = db.connect()
    reader.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    assert not load_truncates(db)
    assert reader.value("SELECT count(*) FROM t_staging") == 10000


@pytest.mark.parametrize("publication", ["WITH (publish = 'insert, delete')", "WHERE (id > 1)"])
def test_publication_that_would_not_carry_it_exactly(server, publication):
    db = publish(server, publication=publication)
    db.run(STAGE.format(1, 3))
    assert not load_truncates(db)
    assert db.rows("TABLE t_staging") == []


def test_rows_that_were_not_read_and_open_cursors_prevent_it(server):
    db = publish(server)
    writer = db.connect()
    db.run(STAGE.format(1, 1))
    writer.run("BEGIN;" + STAGE.format(2, 2))
    assert not load_truncates(db)
    writer.run("COMMIT")

    with db.transaction():
        db.run("DECLARE c CURSOR FOR TABLE t_staging")
        assert not load_truncates(db)

    db.run(STAGE.format(3, 3))
    db.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    writer.run(STAGE.format(4, 4))
    assert not load_truncates(db)
    writer.run("SET lock_timeout = '10s';" + STAGE.format(5, 5))
    db.run("COMMIT")
    assert db.column("SELECT id FROM t ORDER BY 1") == [1, 2, 3]
    assert db.column("SELECT id FROM t_staging ORDER BY 1") == [4, 5]
