"""Above READ COMMITTED, a table that the transaction's snapshot would misread raises 40001."""

import psycopg
import pytest

from models.trials import NO_THRESHOLDS

REFILL = "CREATE TEMP TABLE kept AS TABLE {0}; TRUNCATE {0}; INSERT INTO {0} TABLE kept"


@pytest.fixture
def loaded(db):
    db.run("""
        CREATE TABLE parent (id int PRIMARY KEY, size int);
        INSERT INTO parent VALUES (1), (2), (3);
        CREATE TABLE raw (id int, v text) PARTITION BY LIST (id);
        CREATE TABLE raw1 PARTITION OF raw FOR VALUES IN (1);
        CREATE TABLE raw2 PARTITION OF raw FOR VALUES IN (2);
        INSERT INTO raw VALUES (1, 'a'), (2, 'b');
        CREATE TABLE raw3 (id, v) AS VALUES (3, 'c');
        CREATE TABLE suffix (s) AS VALUES ('!');
        CREATE TABLE next_suffix (s) AS VALUES ('?');
        CREATE FUNCTION suffix() RETURNS text STABLE LANGUAGE plpgsql AS 'BEGIN RETURN (SELECT s FROM suffix); END';
        CREATE VIEW source AS SELECT id, v || suffix() AS v FROM raw;
        CREATE TABLE t (id int PRIMARY KEY REFERENCES parent, v text) PARTITION BY LIST (id);
        CREATE TABLE t1 PARTITION OF t FOR VALUES IN (1);
        CREATE TABLE t2 PARTITION OF t FOR VALUES IN (2, 3)""")
    db.register("t", source="source", **NO_THRESHOLDS)
    return db.load("t")


def begin_before(db, change, level="REPEATABLE READ"):
    session = db.connect()
    session.run(f"BEGIN ISOLATION LEVEL {level}; SELECT 1")
    db.run(change)
    return session


@pytest.mark.parametrize("change", [
    REFILL.format("raw1"),
    REFILL.format("suffix"),
    REFILL.format("t_history"),
    REFILL.format("t_reject"),
    "ALTER TABLE t ADD noise float8 DEFAULT random()",
    "ALTER TABLE parent ALTER size TYPE bigint",
    "ALTER TABLE raw ATTACH PARTITION raw3 FOR VALUES IN (3)",
    "ALTER TABLE raw DETACH PARTITION raw2",
    "DROP TABLE raw2",
    "ALTER TABLE t DETACH PARTITION t2",
    "ALTER TABLE suffix RENAME TO old_suffix; ALTER TABLE next_suffix RENAME TO suffix",
    "CREATE OR REPLACE VIEW source AS TABLE raw3",
])
@pytest.mark.parametrize("level", ["REPEATABLE READ", "SERIALIZABLE"])
def test_load_is_refused(db, loaded, level, change):
    with pytest.raises(psycopg.errors.SerializationFailure, match="after the snapshot was taken"):
        begin_before(db, change, level).load("t")


@pytest.mark.parametrize("reader", ["as_of(NULL::t, now())", "diff({load_id})", "row_timeline('t', '{{\"id\": 1}}')"])
def test_reader_is_refused(db, loaded, reader):
    session = begin_before(db, "ALTER TABLE t ADD noise float8 DEFAULT random()")
    with pytest.raises(psycopg.errors.SerializationFailure, match="after the snapshot was taken"):
        session.run("SELECT * FROM loadguard." + reader.format(load_id=loaded.load_id))


@pytest.mark.parametrize("change", ["ANALYZE", "GRANT SELECT ON raw1, source, t TO PUBLIC", "TRUNCATE raw3",
                                    "ALTER TABLE raw ADD extra int", "CREATE INDEX ON raw (v)"])
def test_harmless_change_is_no_obstacle(db, loaded, change):
    assert begin_before(db, change).load("t").rows_unchanged == 2


def test_own_changes_are_no_obstacle(db, loaded):
    db.run("BEGIN ISOLATION LEVEL REPEATABLE READ")
    db.run(REFILL.format("raw1") + "; ALTER TABLE raw ATTACH PARTITION raw3 FOR VALUES IN (3)")
    db.run("TRUNCATE suffix; INSERT INTO suffix VALUES ('!')")
    result = db.load("t")
    assert (result.rows_inserted, result.rows_unchanged) == (1, 2)


def test_own_change_does_not_hide_an_earlier_truncate(db, loaded):
    session = begin_before(db, REFILL.format("raw1"))
    session.run("ALTER TABLE raw ADD extra int")
    with pytest.raises(psycopg.errors.SerializationFailure):
        session.load("t")


def test_parent_is_read_as_of_the_moment(db, loaded):
    db.run("DELETE FROM parent WHERE id = 3; ALTER TABLE raw ATTACH PARTITION raw3 FOR VALUES IN (3)")
    assert begin_before(db, "INSERT INTO parent VALUES (3)").load("t").rows_rejected == 1


def test_source_may_add_the_parents_that_it_needs(db, loaded):
    db.run("""
        DELETE FROM parent WHERE id = 3;
        CREATE FUNCTION inferred(int) RETURNS int LANGUAGE sql AS 'INSERT INTO parent VALUES ($1) RETURNING id';
        CREATE VIEW inferring AS SELECT inferred(id) AS id, v FROM raw3""")
    assert db.load("t", source="inferring", mode="incremental").rows_inserted == 1
