"""A load lets a transaction go first that has locked a row which the load must write."""

from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from support.steering import approve, content, load_rows, make_table, refused


@pytest.mark.parametrize("first_step, then, value", [
    ("UPDATE t_reject SET v = 'corrected'", "retry_rejects", "staged"),
    ("DELETE FROM t_staging WHERE id = 1", "load", None)])
def test_transaction_that_edits_and_then_loads_meets_no_deadlock(db, first_step, then, value):
    make_table(db, "id int PRIMARY KEY, v text NOT NULL", mode="incremental")
    load_rows(db, (1, None))
    db.run("INSERT INTO t_staging VALUES (1, 'staged'), (2, 'b')")
    editor, loader = db.connect(), db.connect()
    with ThreadPoolExecutor() as pool:
        with editor.transaction():
            editor.run(first_step)
            other_load = pool.submit(loader.load, "t")
            db.wait_for("SELECT cardinality(pg_blocking_pids(%s))", [loader.pid])
            assert editor.call(then, "t")[0].status == "succeeded"
        assert other_load.result().status in ("succeeded", "skipped")
    assert content(db) == ([(1, value)] if value else []) + [(2, "b")]


def test_approve_yields_too(db):
    make_table(db, "id int PRIMARY KEY, v text NOT NULL", mode="incremental")
    load_rows(db, (1, None))
    held = load_rows(db, (1, "held"), dry_run=True)
    editor, approver = db.connect(), db.connect()
    with ThreadPoolExecutor() as pool:
        with editor.transaction():
            editor.run("UPDATE t_reject SET v = 'corrected'")
            approval = pool.submit(approve, approver, held)
            db.wait_for("SELECT cardinality(pg_blocking_pids(%s))", [approver.pid])
            assert editor.call("retry_rejects", "t")[0].rows_inserted == 1
        with refused("is stale"):
            approval.result()


def test_prepare_transaction_is_refused_after_a_load(db):
    make_table(db)
    db.run("BEGIN")
    load_rows(db, (1, "a"))
    with pytest.raises(psycopg.errors.FeatureNotSupported, match="NOTIFY"):
        db.run("PREPARE TRANSACTION 'load'")
