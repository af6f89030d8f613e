"""Statements that take their locks in the usual order wait for the extension, and do not deadlock with it."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from support.steering import make_psa, make_table, refused, snapshot


@contextmanager
def meanwhile(db, statement):
    """Runs the statement in another session, where it must wait until the body is over."""
    with db.connect() as session, db.connect() as observer, ThreadPoolExecutor() as threads:
        result = threads.submit(session.run, statement)
        observer.wait_for("SELECT count(*) FROM pg_locks WHERE NOT granted AND pid = %s", [session.pid])
        yield
        result.result(timeout=30)


@pytest.mark.parametrize("first", ["TRUNCATE t_staging", "ALTER TABLE t ADD extra int"])
def test_waiting_load_lets_the_holder_register_and_load(db, first):
    make_table(db)
    db.run(f"BEGIN; {first}; INSERT INTO t_staging VALUES (1, 'a')")
    with meanwhile(db, "SELECT loadguard.load('t')"):
        db.register("t", paused=False)
        assert db.load("t").rows_inserted == 1
        db.run("COMMIT")
    assert db.column("SELECT status FROM loadguard.load_log ORDER BY load_id") == ["succeeded", "skipped"]


@pytest.mark.parametrize("statement", ["SELECT loadguard.load('p')", "ALTER TABLE p ADD extra int",
                                       "ALTER TABLE p RENAME v TO w"])
def test_reader_of_a_view_can_go_on_to_its_table(db, statement):
    make_psa(db)
    snapshot(db, (1, "a"))
    db.run("ALTER TABLE l ADD extra int")
    # This locks the view alone, as a reader does first.
    db.run("BEGIN; COMMENT ON VIEW p_current IS NULL")
    with meanwhile(db, statement):
        assert db.value("SELECT count(*) FROM p_current") == 1
        db.run("COMMIT")
    assert db.row("TABLE p_current") == db.row("TABLE p")


def test_reader_of_a_users_view_can_go_on_to_the_artefact_view(db):
    make_psa(db)
    snapshot(db, (1, "a"))
    db.run("CREATE VIEW mine AS SELECT id FROM p_current")
    db.run("BEGIN; COMMENT ON VIEW mine IS NULL")
    with meanwhile(db, "ALTER TABLE p DROP v"):
        assert db.column("TABLE mine") == [1]
        db.run("COMMIT")
    assert db.column("TABLE mine") == [1]


def test_two_registrations_at_once_cannot_consume_one_landing(db):
    db.run("CREATE TABLE l (id int)")
    register = "SELECT loadguard.register_psa('{}', 'l', ARRAY['id'], consume_source => true)"
    db.run("BEGIN;" + register.format("a"))
    with refused("serves one target"), meanwhile(db, register.format("b")):
        db.run("COMMIT")


STAGE = "INSERT INTO t_staging VALUES (1, 'a')"
ON_TABLE = ["OWNER TO pg_database_owner", "ENABLE ROW LEVEL SECURITY", "RENAME TO u", "SET SCHEMA elsewhere"]
ON_COLUMNS = ["ADD extra int", "DROP w", "ALTER w TYPE bigint", "RENAME w TO x"]
EDIT_REJECTS = "UPDATE t_reject SET v = 'b'"


@pytest.mark.parametrize("first, statement", [
    *[(first, f"ALTER TABLE t {change}") for first in (STAGE, EDIT_REJECTS, "TABLE t")
      for change in ON_TABLE + ON_COLUMNS],
    *[("TABLE part", f"ALTER TABLE t {change}") for change in ON_COLUMNS],
    *[(first, statement) for first in (STAGE, "TABLE t")
      for statement in ("ALTER TABLE t ALTER w SET DEFAULT 1", "DROP TABLE t")]])
def test_ddl_waits_for_a_transaction_that_goes_on_to_stage_and_load(db, first, statement):
    db.run("""CREATE SCHEMA elsewhere; CREATE TABLE t (id int PRIMARY KEY, v text, w int) PARTITION BY LIST (id);
              CREATE TABLE part PARTITION OF t DEFAULT""")
    db.register("t")
    db.call("create_views", "t")
    db.run(f"BEGIN; {first}")
    with meanwhile(db, statement):
        db.run(STAGE)
        assert db.load("t").rows_inserted == 1
        db.run("COMMIT")


def test_ddl_holds_nothing_while_it_waits_for_one_transaction_after_another(db):
    make_table(db)
    reader = db.connect()
    reader.run("BEGIN; TABLE t")
    db.run(f"BEGIN; {STAGE}")
    with meanwhile(db, "ALTER TABLE t ADD extra int"):
        reader.run("COMMIT")
        reader.wait_for("SELECT count(*) FROM pg_locks WHERE NOT granted AND relation = 't_staging'::regclass")
        assert db.load("t").rows_inserted == 1
        db.run("COMMIT")
    assert db.rows("SELECT extra FROM t_staging") == []


def test_load_that_adds_a_staged_column_does_not_wait_for_those_who_stage(db):
    make_table(db, on_new_column="add")
    db.run(f"ALTER TABLE t_staging ADD extra int; {STAGE}; SET lock_timeout = '10s'")
    db.connect().run(f"BEGIN; {STAGE}")
    assert db.load("t").rows_inserted == 1
