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


def test_two_registrations_at_once_cannot_consume_one_landing(db):
    db.run("CREATE TABLE l (id int)")
    register = "SELECT loadguard.register_psa('{}', 'l', ARRAY['id'], consume_source => true)"
    db.run("BEGIN;" + register.format("a"))
    with refused("serves one target"), meanwhile(db, register.format("b")):
        db.run("COMMIT")
