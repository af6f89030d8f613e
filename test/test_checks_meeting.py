"""Checks, health and the record, where they meet other features."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from psycopg import errors

from support import queue
from test_checks import NEGATIVE, add_check, approve, failing, make_t, rows, stage

GOOD, BAD, BROKEN = 5, -5, 0


def stage_value(db, v):
    stage(db, (1, v), (2, 1), (3, 1))


def overtake_a_run(db, overtaking, last):
    """Loads each of `overtaking` while a run, which has its load_id, waits to load `last`. Returns that id."""
    holder = db.connect()
    with ThreadPoolExecutor() as pool:
        with holder.transaction():
            stage_value(holder, 2)
            holder.load("t")
            pool.submit(db.connect().run, "CALL loadguard.run('t')")
            db.wait_for("SELECT count(*) FROM pg_locks WHERE NOT granted")
            waiting = db.value("SELECT load_id FROM loadguard.load_log WHERE status = 'running'")
            for v in overtaking:
                stage_value(holder, v)
                assert holder.load("t").load_id > waiting
            stage_value(holder, last)
    return waiting


@pytest.mark.parametrize("overtaking, last, expected", [
    ([GOOD], BAD, ("aborted", "held")),
    ([BAD, GOOD], BAD, ("aborted", "held")),
    ([GOOD, BAD], 7, ("succeeded", "ok")),
    ([GOOD], BROKEN, ("failed", "failing")),
])
def test_health_goes_by_the_load_that_ended_last(db, overtaking, last, expected):
    make_t(db)
    add_check(db, "divides", "SELECT id FROM t WHERE 1 / v > 1")
    overtake_a_run(db, overtaking, last)
    assert db.row("SELECT outcome, health FROM loadguard.status") == expected
    db.run("SET loadguard.log_retention = '1 microsecond'; SELECT loadguard.purge()")
    assert db.row("SELECT outcome, health FROM loadguard.status") == expected


def test_dry_run_keeps_the_change_of_a_load_that_was_overtaken(db):
    make_t(db)
    held = overtake_a_run(db, [BAD], -7)
    stage_value(db, GOOD)
    db.load("t", dry_run=True)
    assert db.call("approve", held)[0].status == "succeeded"
    assert rows(db)[0] == (1, -7)


def test_undo_of_a_load_that_was_overtaken_brings_back_the_age_of_the_one_before(db):
    make_t(db)
    last = overtake_a_run(db, [GOOD], 7)
    db.call("undo", last)
    assert db.value("SELECT data_as_of FROM loadguard.status") == db.value(
        "SELECT min(row_updated_at) FROM t_history WHERE v = %s", [GOOD])


@pytest.mark.parametrize("columns, options, event", [
    ("ADD op text, ADD seq int", {"delete_flag": "op", "order_by": "{seq}"}, "(id, v, op, seq) VALUES (1, 2, 'U', 1)"),
    ("ADD old_id int, ADD sent_by text", {"previous_key": "{old_id}", "on_new_column": "ignore"},
     "(id, v) VALUES (1, 2)"),
    ("ADD body jsonb, ADD n serial", {"payload_column": "body", "order_by": "{n}"},
     """(id, v, body) VALUES (1, 2, '{"w": 3}')"""),
])
def test_definition_takes_over_a_staging_table_that_was_given_the_columns_of_a_feed(db, columns, options, event):
    queue.make_table(db, "t", 0, mode="incremental")
    db.run(f"ALTER TABLE t_staging {columns}")
    db.run("ALTER TABLE t ADD w int")
    db.register("t", **options)
    definition = db.value("SELECT loadguard.definition('t')")
    db.call("unregister", "t")
    db.run(definition)
    assert db.value("SELECT loadguard.definition('t')") == definition
    db.run(f"INSERT INTO t_staging {event}")
    assert db.load("t").rows_inserted == 1


def test_retry_at_the_end_of_a_batch_is_checked_and_is_not_forced(db):
    make_t(db)
    db.run("CREATE TABLE child (id int PRIMARY KEY, v int REFERENCES t)")
    db.register("child")
    db.run("INSERT INTO child_staging VALUES (1, 3), (2, 1)")
    db.load("child")
    add_check(db, "few", "SELECT count(*) FROM t HAVING count(*) < 3")
    stage(db, (1, 1), (2, 1))
    db.run("INSERT INTO child_staging VALUES (2, 1)")
    queue.await_end(db, queue.enqueue(db, "t", "child"))
    retry = db.row("SELECT * FROM loadguard.load_log WHERE action = 'retry_rejects'")
    assert (retry.status, retry.forced, queue.count(db, "t")) == ("aborted", False, 3)
    assert approve(db, retry).rows_deleted == 1


def test_message_of_a_check_names_the_columns_that_approve_would_add(db):
    make_t(db, on_new_column="add")
    held = db.call("load_file", "t", content=b"id,v,extra\n1,-1,a\n2,1,b\n3,1,c\n")[0]
    assert 'check "negative" found 1 row. It needs new columns: extra.' in held.message
    assert failing(db, held) == [{"id": 1, "v": -1}]


def test_failing_rows_suggests_reading_the_view_only_for_a_load_that_succeeded(db):
    make_t(db)
    add_check(db, "divides", NEGATIVE + " UNION SELECT id, v FROM t WHERE 1 / v > 1")
    for v in (GOOD, BROKEN):
        stage_value(db, v)
        load = db.load("t")
        with pytest.raises(errors.ObjectNotInPrerequisiteState) as refusal:
            failing(db, load)
        assert ("checked_load" in refusal.value.diag.message_hint) == (v == GOOD)


@pytest.mark.parametrize("search_path, table", [("public", "t"), ("", "public.t")])
def test_temporary_table_of_the_loader_does_not_hide_one_from_a_check(db, search_path, table):
    make_t(db)
    db.run(f"CREATE FUNCTION large() RETURNS SETOF int STABLE LANGUAGE sql AS 'SELECT id FROM {table} WHERE v > 1'")
    add_check(db, "large", "SELECT * FROM large()")
    stage_value(db, GOOD)
    db.run("CREATE TEMP TABLE t (id int, v int); SELECT set_config('search_path', %s, false)", [search_path])
    held = db.load("public.t")
    assert held.status == "aborted"
    assert failing(db, held, "large") == [{"large": 1}]
