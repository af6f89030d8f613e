"""A large staging table is truncated, unless someone could tell that from deleting the rows that were read."""

import pytest

from models.trials import NO_THRESHOLDS

ROWS = 20000
STAGE = f"INSERT INTO t_staging SELECT i, 'v' FROM generate_series(1, {ROWS}) i"
FILE = "SELECT pg_relation_filenode('t_staging')"
STAGED = "SELECT count(*) FROM t_staging"


@pytest.fixture
def db(start_server):
    """On a server where no other session takes a snapshot or writes WAL."""
    db = start_server({"autovacuum": "off", "wal_level": "logical"}).connect()
    db.run("CREATE TABLE t (id int PRIMARY KEY, v text CHECK (v <> 'bad'))")
    db.register("t", **NO_THRESHOLDS)
    return db


def truncates(db, function="load", argument="t", left=0):
    before = db.value(FILE)
    (result,) = db.call(function, argument)
    assert result.status == "succeeded", result.message
    assert db.value(STAGED) == left
    return db.value(FILE) != before


def test_unchanged_extract_is_consumed_without_wal_for_each_row(db):
    db.run(STAGE)
    assert truncates(db)
    db.run(STAGE)
    start = db.value("SELECT pg_current_wal_insert_lsn()")
    db.run("CALL loadguard.run('t')")
    # The record of one delete alone takes more than 50 bytes.
    assert db.value("SELECT pg_current_wal_insert_lsn() - %s::pg_lsn", [start]) < ROWS * 2
    assert (db.value(STAGED), db.value("SELECT count(*) FROM t")) == (0, ROWS)


def test_small_table_keeps_its_file(db):
    db.run("INSERT INTO t_staging SELECT i, 'v' FROM generate_series(1, 1000) i")
    assert not truncates(db)


def test_held_load_keeps_the_rows_until_approved_and_rejects_stay_whole(db):
    db.run(STAGE + "; INSERT INTO t_staging VALUES (0, 'bad')")
    held = db.load("t", dry_run=True)
    assert db.value(STAGED) == ROWS + 1
    assert truncates(db, "approve", held.load_id)
    assert db.column("SELECT source_row::jsonb FROM t_reject WHERE resolved_by_load_id IS NULL") == [
        {"id": 0, "v": "bad"}]


def test_approve_leaves_a_row_that_came_later(db):
    db.register("t", mode="incremental")
    db.run(STAGE)
    held = db.load("t", dry_run=True)
    db.run("INSERT INTO t_staging VALUES (0, 'late')")
    assert not truncates(db, "approve", held.load_id, left=1)


def test_rollback_brings_the_rows_back(db):
    db.run(STAGE)
    db.run("BEGIN; INSERT INTO t_staging VALUES (0, 'own'); SAVEPOINT before_load")
    assert truncates(db)
    db.run("ROLLBACK TO before_load")
    assert db.value(STAGED) == ROWS + 1
    assert truncates(db)
    db.run("ROLLBACK")
    assert (db.value(STAGED), db.value("SELECT count(*) FROM t")) == (ROWS, 0)


def test_transaction_block_truncates_only_what_it_writes_to(db):
    db.run(STAGE)
    with db.transaction():
        assert not truncates(db)
    with db.transaction():
        db.run(STAGE)
        assert truncates(db)
        db.run("INSERT INTO t_staging VALUES (1, 'next')")
    assert db.value(STAGED) == 1


def test_snapshots_do_not_matter_after_the_transactions_own_truncate(db):
    db.connect().run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    with db.transaction():
        db.run("TRUNCATE t_staging; " + STAGE)
        assert truncates(db)


@pytest.mark.parametrize("write", ["INSERT INTO t_staging VALUES (0, 'late')",
                                   "UPDATE t_staging SET v = 'late' WHERE id = 7"])
def test_row_that_the_loads_own_trigger_writes_stays(db, write):
    db.run(f"""CREATE FUNCTION restage() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN {write}; RETURN NULL; END $$;
               CREATE TRIGGER restage AFTER INSERT ON t EXECUTE FUNCTION restage(); {STAGE}""")
    assert not truncates(db, left=1)
    assert db.value("SELECT v FROM t_staging") == "late"


def test_delete_trigger_fires(db):
    db.run(f"""CREATE TABLE archive (id int, v text);
               CREATE FUNCTION archive() RETURNS trigger LANGUAGE plpgsql
                   AS 'BEGIN INSERT INTO public.archive SELECT OLD.*; RETURN NULL; END';
               CREATE TRIGGER archive AFTER DELETE ON t_staging FOR EACH ROW EXECUTE FUNCTION archive(); {STAGE}""")
    assert not truncates(db)
    assert db.value("SELECT count(*) FROM archive") == ROWS


@pytest.mark.parametrize("obstacle", [
    "ALTER TABLE t_staging ADD UNIQUE (id); CREATE TABLE notes (id int REFERENCES t_staging (id) ON DELETE CASCADE)",
    "CREATE TABLE child () INHERITS (t_staging); INSERT INTO child VALUES (0, 'v')",
    "CREATE TABLE parent (); ALTER TABLE t_staging INHERIT parent",
    "ALTER TABLE t_staging ENABLE ROW LEVEL SECURITY",
    "CREATE ROLE keeper; ALTER TABLE t OWNER TO keeper; REVOKE TRUNCATE ON t_staging FROM keeper",
    "CREATE PUBLICATION p FOR TABLE t_staging WITH (publish = 'insert, truncate')",
])
def test_rows_are_deleted_where_truncate_would_differ(db, obstacle):
    db.run(f"{STAGE}; {obstacle}")
    assert not truncates(db)


def test_loader_needs_no_truncate_privilege(db):
    loader = db.as_role("loader")
    db.run(f"GRANT SELECT, INSERT, UPDATE, DELETE ON t TO loader; {STAGE}")
    assert truncates(loader)
