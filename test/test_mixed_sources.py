"""A target that follows a feed of partial events, and now and then gets whole rows from a CSV file or a copy."""

import json

import pytest

from support.files import load_text
from support.steering import approve, content

OPEN_REJECTS = "SELECT count(*) FROM t_reject WHERE resolved_by_load_id IS NULL"


def load_lines(db, *events, **arguments):
    return load_text(db, "\n".join(map(json.dumps, events)), name="day.jsonl", **arguments)


def keyed(db):
    db.run("CREATE TABLE t (id int PRIMARY KEY, a text, b int, seq int)")
    db.register("t", mode="incremental", order_by=["seq"])


def psa(db, **options):
    db.run("CREATE TABLE t (id int, a text, b int, seq int)")
    db.call("register_psa", "t", key=["id"], **options)


def change_key(db, parent):
    """Key 1 is to become 7, which is rejected for its parent."""
    db.run("""
        CREATE TABLE parents (id int PRIMARY KEY); INSERT INTO parents VALUES (1);
        CREATE TABLE t (id int PRIMARY KEY, parent int REFERENCES parents, seq int); INSERT INTO t VALUES (1, 1, 1);
        CREATE TABLE landing (body jsonb)""")
    db.register("t", source="landing", consume_source=True, mode="incremental", order_by=["seq"],
                payload_column="body", previous_key=["old_id"])
    db.run("INSERT INTO landing VALUES (%s)", [json.dumps({"id": 7, "old_id": 1, "parent": parent, "seq": 2})])
    assert db.load("t").rows_rejected == 1


@pytest.mark.parametrize("is_file", [True, False])
def test_whole_rows_retry_a_key_change_with_its_delete(db, is_file):
    change_key(db, 2)
    db.run("INSERT INTO parents VALUES (2); CREATE TABLE copy AS SELECT 50 AS id, 1 AS parent, 3 AS seq")
    load_text(db, "id,parent,seq\n50,1,3\n") if is_file else db.load("t", source="copy")
    assert (content(db, "id"), db.value(OPEN_REJECTS)) == ([(7,), (50,)], 0)


def test_whole_row_that_overtakes_a_key_change_deletes_the_old_key(db):
    change_key(db, "bad")
    load_text(db, "id,parent,seq\n7,1,3\n")
    assert (content(db, "id"), db.value(OPEN_REJECTS)) == ([(7,)], 0)


def test_csv_row_takes_nothing_from_a_reject_though_the_table_has_read_json_lines(db):
    keyed(db)
    load_lines(db, {"id": 1, "a": "good", "b": 0, "seq": 1})
    load_text(db, "id,a,b,seq\n1,rejected,bad,2\n")
    load_text(db, "id,b,seq\n1,3,3\n")
    assert (content(db, "a, b"), db.value(OPEN_REJECTS)) == ([("good", 3)], 0)


def test_approved_file_leaves_the_rejects_that_its_load_would(db):
    keyed(db)
    load_lines(db, {"id": 1, "seq": 1})
    file = "id,a,seq\n,keyless,2\n"
    load_text(db, file)
    with db.connection.transaction(force_rollback=True):
        load_text(db, file)
        unstopped = db.value(OPEN_REJECTS)
    approve(db, load_text(db, file, dry_run=True))
    assert db.value(OPEN_REJECTS) == unstopped


@pytest.mark.parametrize("options", [{}, {"order_by": ["seq"]}])
@pytest.mark.parametrize("mode", ["incremental", "full"])
def test_psa_does_not_fill_from_a_reject_that_a_repeat_has_followed(db, options, mode):
    psa(db, untracked_columns=["seq"], **options)
    load_lines(db, {"id": 1, "a": "x", "b": 1, "seq": 1})
    load_lines(db, {"id": 1, "a": "y", "b": "bad", "seq": 2})
    load_text(db, "id,a,b,seq\n1,x,1,3\n", mode=mode)
    load_lines(db, {"id": 1, "b": 2, "seq": 4})
    assert content(db, "a, b", "t_current") == [("x", 2)]


def test_psa_does_not_fill_from_a_reject_of_a_file_that_repeated_the_record_before(db):
    psa(db, order_by=["seq"])
    load_text(db, "id,a,b,seq\n1,x,1,1\n1,y,bad,2\n1,x,1,3\n")
    load_lines(db, {"id": 1, "b": 2, "seq": 4})
    assert content(db, "a, b", "t_current") == [("x", 2)]


def test_psa_retry_does_not_fill_the_row_of_a_narrow_csv_file(db):
    psa(db)
    load_lines(db, {"id": 1, "a": "old", "b": 1})
    load_text(db, "id,b\n1,bad\n2,2\n")
    load_lines(db, {"id": 3, "a": "other", "b": 3})
    db.run("UPDATE t_reject SET b = 5")
    db.call("retry_rejects", "t")
    assert content(db, "id, a, b", "t_current")[0] == (1, None, 5)


def test_psa_retry_fills_the_columns_that_the_last_file_lacked(db):
    psa(db)
    load_lines(db, {"id": 1, "a": "kept", "b": 1})
    load_lines(db, {"id": 1, "b": "bad"})
    load_text(db, "id,b\n2,2\n")
    db.run("UPDATE t_reject SET b = 5")
    db.call("retry_rejects", "t")
    assert content(db, "id, a, b", "t_current") == [(1, "kept", 5), (2, None, 2)]


@pytest.mark.parametrize("options", [{}, {"order_by": ["seq"]}])
def test_psa_retry_holds_back_an_event_that_needs_the_bad_value_of_a_csv_row(db, options):
    psa(db, **options)
    load_lines(db, {"id": 1, "a": "x", "b": 1, "seq": 1})
    load_text(db, "id,a,b,seq\n1,csv,bad,2\n")
    load_lines(db, {"id": 1, "a": "last", "seq": 3})
    db.call("retry_rejects", "t")
    assert (content(db, "a, b", "t_current"), db.value(OPEN_REJECTS)) == ([("x", 1)], 2)
    db.run("UPDATE t_reject SET b = 5 WHERE seq = 2")
    db.call("retry_rejects", "t")
    assert (content(db, "a, b", "t_current"), db.value(OPEN_REJECTS)) == ([("last", 5)], 0)


@pytest.mark.parametrize("default", ["NULL", "'unknown'"])
def test_psa_of_payloads_retries_a_narrow_csv_row_as_it_loads_one(db, default):
    db.run(f"CREATE TABLE l (body jsonb); CREATE TABLE t (id int, a text DEFAULT {default}, b int, seq int)")
    db.call("register_psa", "t", source="l", key=["id"], order_by=["seq"], payload_column="body", consume_source=True)
    db.run("INSERT INTO l SELECT jsonb_build_object('id', g, 'a', 'x', 'b', 1, 'seq', 1) FROM generate_series(1, 2) g")
    db.load("t")
    load_text(db, "id,b,seq\n1,bad,2\n2,5,2\n")
    db.call("retry_rejects", "t")
    db.run("UPDATE t_reject SET b = 5")
    db.call("retry_rejects", "t")
    assert content(db, "a, b", "t_current") == [(db.value(f"SELECT {default}"), 5)] * 2


def reject_and_vanish(db):
    """Key 1 has two rejected partial events, and then a snapshot lacks it."""
    psa(db, order_by=["seq"])
    load_text(db, "id,a,b,seq\n1,x,1,1\n2,y,1,2\n")
    load_lines(db, {"id": 1, "b": "bad", "seq": 3}, {"id": 1, "b": "worse", "seq": 4})
    load_text(db, "id,a,b,seq\n2,y,1,2\n", mode="full")


def upserts(db):
    return db.rows("SELECT seq, a, b FROM t WHERE id = 1 AND change_data_indicator = 'C' ORDER BY seq")


def test_psa_retry_from_before_a_snapshot_is_filled_and_leaves_the_key_deleted(db):
    reject_and_vanish(db)
    for seq in (3, 4):
        db.run("UPDATE t_reject SET b = seq WHERE seq = %s", [seq])
        db.call("retry_rejects", "t")
        assert content(db, "id", "t_current") == [(2,)]
    assert upserts(db) == [(1, "x", 1), (3, "x", 3), (4, "x", 4)]


def test_key_that_returns_after_a_snapshot_takes_nothing_from_its_rejects(db):
    reject_and_vanish(db)
    assert load_lines(db, {"id": 1, "a": "new", "seq": 5}).rows_rejected == 0
    db.run("UPDATE t_reject SET b = seq")
    db.call("retry_rejects", "t")
    assert upserts(db) == [(1, "x", 1), (3, "x", 3), (4, "x", 4), (5, "new", None)]
