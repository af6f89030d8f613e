"""approve applies exactly what an aborted load or a dry run held."""

import re

import psycopg
import pytest

from support.steering import approve, content, counts, load_rows, make_psa, make_table, refused, snapshot, undo

OPEN_REJECTS = "SELECT id, reject_reason, load_id FROM t_reject WHERE resolved_by_load_id IS NULL ORDER BY 1"


def test_abort_message_gives_commands_that_work(db):
    make_table(db, threshold_floor=0)
    load_rows(db, (1, "a"), (2, "b"), (3, "c"))
    held = load_rows(db, (1, "a"), (2, "B"), (4, "d"))
    summary, approval, forced = re.findall(r"SELECT [^;]*;", held.message)
    assert db.rows(summary) == [("v", 1)]
    assert "force => true" in forced

    applied = db.row(approval)
    assert counts(applied) == ("succeeded", 1, 1, 1, 0)
    assert (applied.rows_staged, applied.rows_unchanged, applied.target_rows) == (3, 1, 3)
    assert content(db) == [(1, "a"), (2, "B"), (4, "d")]
    assert content(db, "id, v, ended_by", "t_history") == [(2, "b", "update"), (3, "c", "delete")]
    assert [content(db, table=name) for name in ("t_staging", "t_upsert", "t_delete")] == [[], [], []]
    assert db.row("SELECT action, of_load_id, run_by = current_user AS me FROM loadguard.load_log WHERE load_id = %s",
                  [applied.load_id]) == ("approve", held.load_id, True)
    with refused("approved already"):
        approve(db, held)


def test_changed_source_is_neither_read_nor_emptied(db):
    make_table(db)
    held = load_rows(db, (1, "seen"), dry_run=True)
    db.run("UPDATE t_staging SET v = 'unseen'")
    assert "was not emptied" in approve(db, held).message
    assert content(db) == [(1, "seen")]
    assert content(db, table="t_staging") == [(1, "unseen")]


def test_only_the_columns_of_the_held_load_are_written(db):
    make_table(db, "id int PRIMARY KEY, v text, kept text DEFAULT 'default', n serial,"
                   " g int GENERATED ALWAYS AS (id * 2) STORED", threshold_floor=0)
    db.run("INSERT INTO t VALUES (1, 'a', 'old'); ALTER TABLE t_staging DROP kept")
    held = load_rows(db, (1, "A"), (2, "b"))
    assert held.status == "aborted"
    db.run("UPDATE t SET kept = 'by hand'")
    db.run("ALTER TABLE t RENAME v TO w; ALTER TABLE t ADD v text DEFAULT 'later'")
    approve(db, held)
    assert content(db, "id, w, kept, n, g, v") == [
        (1, "A", "by hand", 1, 2, "later"), (2, "b", "default", 2, 4, "later")]


def test_violations_are_checked_again_and_can_be_retried(db):
    make_table(db, "id int PRIMARY KEY, v text UNIQUE, n int", mode="incremental")
    held = load_rows(db, (1, "a", 1), (2, "b", 2), (3, "c", "3"), (3, "d", 4), dry_run=True)
    db.run("INSERT INTO t VALUES (9, 'a')")
    applied = approve(db, held)
    assert counts(applied) == ("succeeded", 1, 0, 0, 3)
    assert db.rows(OPEN_REJECTS) == [(1, "uniqueness", applied.load_id)] + [(3, "duplicate_key", applied.load_id)] * 2
    db.run("DELETE FROM t WHERE id = 9")
    db.call("retry_rejects", "t")
    assert content(db, "id, v, n") == [(1, "a", 1), (2, "b", 2)]


@pytest.mark.parametrize("mode, left_open", [("incremental", [2]), ("full", [])])
def test_earlier_rejects_close_as_the_held_load_would_have(db, mode, left_open):
    make_table(db, "id int PRIMARY KEY, v text NOT NULL", mode=mode)
    load_rows(db, (1, None), (2, None), (3, "c"))
    held = load_rows(db, (1, "a"), (3, "c"), dry_run=True)
    assert len(db.rows(OPEN_REJECTS)) == 2
    db.run("UPDATE t_reject SET v = 'corrected, but stale'")
    approve(db, held)
    assert db.column(OPEN_REJECTS) == left_open


def test_superseded_reject_stays_closed(db):
    make_table(db, "id int PRIMARY KEY, n int, seq int", text_staging=True, order_by=["seq"], mode="incremental")
    held = load_rows(db, (1, "bad", 1), (1, 5, 2), (2, "bad", 1), dry_run=True)
    assert approve(db, held).rows_rejected == 2
    assert db.column(OPEN_REJECTS) == [2]


def test_flagged_delete_keeps_its_place_in_the_order(db):
    db.run("CREATE TABLE s (id int, seq int, op text)")
    make_table(db, "id int PRIMARY KEY, seq int", source="s", order_by=["seq"], delete_flag="op", mode="incremental")
    load_rows(db, (1, 1, "U"), source="s")
    approve(db, load_rows(db, (1, 5, "D"), source="s", dry_run=True))
    assert content(db, "seq", "t_history") == [(1,)]
    assert load_rows(db, (1, 3, "U"), source="s").rows_inserted == 0


def test_bookmark_and_watermark_are_the_held_loads(db):
    db.run("CREATE TABLE s (id int, v text)")
    make_table(db, source="s", mode="incremental", watermark_column="id")
    held = load_rows(db, (7, "a"), source="s", dry_run=True)
    after_hold = db.value("SELECT clock_timestamp()")
    db.run("INSERT INTO s VALUES (8, 'b')")
    approve(db, held)
    assert db.row("SELECT watermark, isfinite(bookmark_at) AND bookmark_at < %s AS early"
                  " FROM loadguard.refresh_bookmark", [after_hold]) == ("7", True)

    held = db.load("t", dry_run=True)
    db.call("reset_bookmark", "t")
    approve(db, held)
    assert db.row("SELECT watermark, isfinite(bookmark_at) FROM loadguard.refresh_bookmark") == (None, False)


@pytest.mark.parametrize("rule_comes_first, watermark", [(True, "3"), (False, "1")])
def test_rejected_row_does_not_move_the_watermark(db, rule_comes_first, watermark):
    db.run("CREATE TABLE s (id int, v text)")
    make_table(db, source="s", mode="incremental", watermark_column="id", threshold_floor=1, max_reject_pct=100)
    load_rows(db, (1, "a"), source="s")
    add_rule = "ALTER TABLE t ADD CHECK (id < 100)"
    if rule_comes_first:
        db.run(add_rule)
    held = load_rows(db, (2, "b"), (3, "c"), (999, "absurd"), source="s")
    db.run(add_rule)
    assert counts(approve(db, held)) == ("succeeded", 2, 0, 0, 1)
    assert db.value("SELECT watermark FROM loadguard.refresh_bookmark") == watermark


def test_load_that_needs_new_columns_is_repeated_if_its_source_is_as_it_was(db):
    db.run("CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE s AS SELECT generate_series(1, 200) AS id")
    db.register("t", source="s", on_new_column="add")
    db.load("t", effective_at="2020-01-01")
    db.run("ALTER TABLE s ADD w text DEFAULT 'new'")
    stale = db.load("t", dry_run=True)
    db.run("UPDATE s SET w = 'newer' WHERE id = 1")
    aborted = db.load("t", effective_at="2021-01-01")
    assert aborted.status == "aborted" and f"approve({aborted.load_id})" in aborted.message
    assert "w" not in db.row("SELECT * FROM t LIMIT 1")._fields

    with refused("has changed since"):
        db.call("approve", stale.load_id)
    (approved,) = db.call("approve", aborted.load_id)
    assert (approved.status, approved.rows_updated) == ("succeeded", 200)
    assert db.row("SELECT w, extract(year FROM row_updated_at + '1 day') FROM t WHERE id = 1") == ("newer", 2021)
    assert db.value("SELECT action FROM loadguard.load_log WHERE load_id = %s", [approved.load_id]) == "approve"
    with refused(""):
        db.call("approve", aborted.load_id)


def diffs(db, load):
    return [db.rows(f"SELECT * FROM loadguard.{function}({load.load_id})") for function in ("diff", "diff_summary")]


@pytest.mark.parametrize("is_psa", [False, True])
def test_diff_of_a_file_that_needs_new_columns_is_what_approve_does(db, is_psa):
    db.run("CREATE TABLE l (id int, v text)")
    if is_psa:
        db.call("register_psa", "t", "l", ["id"], mode="full", on_new_column="add")
    else:
        make_table(db, on_new_column="add")
    db.call("load_file", "t", content=b"id,v\n1,a\n2,b\n3,c\n4,d\n")
    file = b"id,v,x\n1,a,new\n2,B,\n4,d,\n5,e,5\nbad,,\n"
    (held,) = db.call("load_file", "t", content=file, dry_run=True, force=True)
    state = "SELECT (SELECT json_agg(t) FROM t) AS t, (SELECT json_agg(r) FROM t_reject r) AS r, count(*) AS loads"
    before = db.row(state + " FROM loadguard.load_log")

    shown = diffs(db, held)
    assert [(line.operation, line.key["id"]) for line in shown[0]] == [
        ("update", 1), ("update", 2), ("delete", 3), ("insert", 5)]
    assert shown[0][0].changes == {"x": {"old": None, "new": "new"}} and shown[1] == [("v", 1), ("x", 1)]
    assert db.row(state + " FROM loadguard.load_log") == before
    assert diffs(db, approve(db, held)) == shown


def test_empty_extract_that_needs_new_columns_can_be_approved(db):
    make_table(db, on_new_column="add")
    load_rows(db, (1, "a"))
    (held,) = db.call("load_file", "t", content=b"id,v,x\n")
    assert (held.status, [line.operation for line in diffs(db, held)[0]]) == ("aborted", ["delete"])
    assert counts(approve(db, held)) == ("succeeded", 0, 0, 1, 0)


def test_diff_of_a_load_that_needs_new_columns_is_refused_where_approve_is(db):
    db.run("CREATE TABLE s AS SELECT 1 AS id, 'a' AS v, 2 AS x")
    make_table(db, source="s", on_new_column="add")
    held = db.load("t", dry_run=True)
    with db.as_role("reader") as reader:
        db.run("GRANT SELECT ON t, s TO reader")
        with refused("permission denied"):
            diffs(reader, held)
    with pytest.raises(psycopg.errors.ObjectInUse) as in_use:
        db.run(f"SELECT FROM t, loadguard.diff({held.load_id})")
    assert "temporary table" in in_use.value.diag.message_hint
    db.run("UPDATE s SET x = 3")
    with refused("has changed since"):
        diffs(db, held)


def test_held_change_and_undo_survive_dump_and_restore(start_server):
    server = start_server()
    with server.connect() as db:
        make_table(db, "id int PRIMARY KEY, v text NOT NULL")
        db.call("create_views", "t")
        first = load_rows(db, (1, "a"), (2, None))
        held = load_rows(db, (1, "A"), (2, "b"), dry_run=True)
        db.run("CREATE DATABASE restored")
        server.program("pg_dump", "--format=custom", "--file=dump")
        server.program("pg_restore", "--dbname=restored", "--exit-on-error", "dump")
        copy = db.connect(dbname="restored")
        applied = approve(copy, held)
        assert content(copy) == [(1, "A"), (2, "b")]
        assert content(copy, table="t_staging") == copy.rows(OPEN_REJECTS) == []
        undo(copy, applied)
        undo(copy, first)
        assert (content(copy), len(content(copy, table="t_versions"))) == ([], 4)


def test_effective_at_is_kept(db):
    make_table(db)
    approve(db, load_rows(db, (1, "a"), dry_run=True, effective_at="2020-01-01"))
    assert db.value("SELECT row_updated_at = '2020-01-01' FROM t")


def test_only_approve_lets_an_empty_extract_empty_a_table(db):
    db.run("CREATE TABLE s (id int, v text)")
    make_table(db, source="s")
    load_rows(db, (1, "a"), source="s")
    held = load_rows(db, source="s", force=True)
    assert f"approve({held.load_id})" in held.message
    assert counts(approve(db, held)) == ("succeeded", 0, 0, 1, 0)


@pytest.mark.parametrize("since, message", [
    ("SELECT loadguard.load('t')", "is stale"),
    ("SELECT loadguard.load('t', dry_run => true)", "is not held"),
    ("ALTER TABLE t ALTER v TYPE varchar", "no longer complete"),
    ("DELETE FROM t_reject", "rejects .* have been removed"),
    ("ALTER TABLE t ADD UNIQUE (v); SELECT loadguard.register('t', key => '{v}')", "another key"),
    ("SELECT loadguard.unregister('t')", "unregistered"),
])
def test_refusals_change_nothing(db, since, message):
    make_table(db)
    held = load_rows(db, (1, "a"), (None, "b"), dry_run=True)
    db.run(since)
    before = content(db), db.value("SELECT count(*) FROM loadguard.load_log")
    with refused(message):
        approve(db, held)
    assert (content(db), db.value("SELECT count(*) FROM loadguard.load_log")) == before


def test_only_a_held_load_can_be_approved(db):
    make_table(db)
    with refused("its status is succeeded"):
        approve(db, load_rows(db, (1, "a")))
    with refused("does not exist"):
        db.call("approve", 999)
    with refused("must not be NULL"):
        db.call("approve", None)


def test_psa_records_get_the_instant_of_the_approval(db):
    make_psa(db, threshold_floor=0, consume_source=True)
    snapshot(db, (1, "a"), (2, "b"))
    held = snapshot(db, (1, "A"), (3, "c"), (4, "refused"))
    assert held.status == "aborted"
    db.run("ALTER TABLE p ADD CHECK (v <> 'refused')")
    applied = approve(db, held)
    assert counts(applied) == ("succeeded", 1, 1, 1, 1)
    assert content(db, table="p_current") == [(1, "A"), (3, "c")]
    assert db.value("SELECT count(*) FROM p WHERE row_load_id = %s AND inscription_timestamp = row_inserted_at",
                    [applied.load_id]) == 3
    assert content(db, table="l") == []
    assert counts(snapshot(db, (1, "A"), (3, "c"))) == ("succeeded", 0, 0, 0, 0)


@pytest.mark.parametrize("change", [{"source": "other"}, {"watermark_column": "id"}])
def test_progress_of_one_source_is_not_installed_for_another(db, change):
    db.run("CREATE TABLE s AS SELECT 1 AS id, 1000 AS v; CREATE TABLE other (LIKE s)")
    make_table(db, "id int PRIMARY KEY, v int", source="s", mode="incremental", watermark_column="v")
    held = db.load("t", dry_run=True)
    db.register("t", **change)
    approve(db, held)
    assert db.row("SELECT watermark, bookmark_at = '-infinity' FROM loadguard.refresh_bookmark") == (None, True)
    db.run("INSERT INTO s VALUES (2, 5); INSERT INTO other VALUES (2, 5)")
    db.load("t")
    assert content(db) == [(1, 1000), (2, 5)]
