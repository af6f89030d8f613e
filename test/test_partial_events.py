"""Partial events are folded in order, and a key change takes over the old key's values."""

import itertools
import json

import pytest

from support.feeds import SAME, Feed
from support.steering import undo

KINDS = ["keyed", "unstored", "psa"]


def in_every_cut(db, kind, events, **options):
    """Yields the feed after the events have been loaded, for each way to cut them into batches."""
    feed = Feed(db, kind, **options)
    for cuts in itertools.product([False, True], repeat=len(events) - 1):
        with db.connection.transaction(force_rollback=True):
            for event, is_cut in zip(events, cuts + (True,)):
                feed.land(*event)
                if is_cut:
                    feed.load()
            yield feed


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("events, rows, rejects", [
    ([("U", 1, 1, "x"), ("U", 1, 2), ("U", 1, SAME, None), ("U", 1, 3)], [(1, 3, None)], []),
    ([("U", 1, 1, "x"), ("D", 1), ("U", 1, 2)], [], [(1, "existence")]),
    ([("U", 1, 1, "x"), ("U", 1, "bad", "y"), ("U", 1, SAME, "z")], [(1, 1, "x")], [(1, "conversion")] * 2),
    ([("U", 1, 1, "x"), ("U", 1, -1, "y"), ("U", 1, SAME, "z")], [(1, 1, "x")], [(1, "check")] * 2),
    ([("U", 1, 1, "x"), ("?", 1, SAME, "y"), ("U", 1, 2)], [(1, 1, "x")], [(1, "conversion")] * 2),
    ([("U", 1, 1, "x"), ("U", 2, 2, SAME, 1), ("U", 3, SAME, SAME, 2), ("U", 1, SAME, SAME, 3)], [(1, 2, "x")], []),
    ([("U", 1, 1, "x"), ("U", 2, SAME, SAME, 1), ("U", 1, 5, "y"), ("U", 2, 3)], [(1, 5, "y"), (2, 3, "x")], []),
    ([("U", 1, 1, "x"), ("U", 1, 2), ("U", 2, -1, SAME, 1)], [(1, 2, "x")], [(2, "check")]),
    ([("U", 2, 1, SAME, 1)], [], [(2, "existence")]),
], ids=["fold", "delete", "bad value", "check", "unknown operation", "key changes", "old key again",
        "rejected key change", "old key unknown"])
def test_result_does_not_depend_on_the_batches(db, kind, events, rows, rejects):
    for feed in in_every_cut(db, kind, events, a="int CHECK (a >= 0)"):
        assert (feed.rows(), feed.rejects()) == (rows, rejects)


@pytest.mark.parametrize("kind", KINDS)
def test_good_values_of_rejected_events_take_part(db, kind):
    for feed in in_every_cut(db, kind, [("U", 1, 1, "x"), ("U", 1, "bad", "y"), ("U", 1, SAME, "z"), ("U", 1, 4)]):
        assert feed.rows() == [(1, 4, "z")]
        assert kind == "psa" or feed.rejects() == []


@pytest.mark.parametrize("kind", KINDS)
def test_one_correction_frees_the_events_behind_it(db, kind):
    for feed in in_every_cut(db, kind, [("U", 1, 1, "x"), ("U", 1, "bad"), ("U", 1, SAME, "y"), ("U", 1, SAME, "z")]):
        db.run("UPDATE t_reject SET a = 7 WHERE source_row ->> 'a' = 'bad'")
        feed.retry()
        assert (feed.rows(), feed.rejects()) == ([(1, 7, "z")], [])


@pytest.mark.parametrize("kind", KINDS)
def test_retried_key_change_deletes_the_old_key(db, kind):
    for feed in in_every_cut(db, kind, [("U", 1, 1, "x"), ("U", 2, "bad", SAME, 1), ("U", 3, 3, "z")]):
        assert feed.retry().rows_deleted == 0
        db.run("UPDATE t_reject SET a = 7")
        feed.retry()
        assert (feed.rows(), feed.rejects()) == ([(2, 7, "x"), (3, 3, "z")], [])


@pytest.mark.parametrize("kind", ["keyed", "unstored"])
def test_later_event_completes_a_rejected_key_change(db, kind):
    for feed in in_every_cut(db, kind, [("U", 1, 1, "x"), ("U", 2, "bad", SAME, 1), ("U", 2, 2)]):
        assert (feed.rows(), feed.rejects()) == ([(2, 2, "x")], [])


@pytest.mark.parametrize("kind", KINDS)
def test_retried_key_change_spares_a_new_row_with_the_old_key(db, kind):
    for feed in in_every_cut(db, kind, [("U", 1, 1, "x"), ("U", 2, "bad", SAME, 1), ("U", 1, 3, "z")]):
        db.run("UPDATE t_reject SET a = 7")
        feed.retry()
        assert (feed.rows(), feed.rejects()) == ([(1, 3, "z"), (2, 7, "x")], [])


def test_key_change_is_one_delete_and_one_insert_with_the_large_value(db):
    feed = Feed(db, "keyed", a="int UNIQUE")
    large = db.value("SELECT string_agg(md5(i::text), '') FROM generate_series(1, 2000) i")
    feed.land("U", 1, 1, large).load()
    db.run("ALTER TABLE t ADD own text; UPDATE t SET own = 'kept'")
    result = feed.land("U", 2, old=1).load()
    assert result[3:9] == (1, 1, 0, 1, 0, 0)
    assert db.rows("SELECT id, a, b, own FROM t") == [(2, 1, large, "kept")]
    undo(db, result)
    assert feed.rows() == [(1, 1, large)]


@pytest.mark.parametrize("kind", ["keyed", "unstored"])
@pytest.mark.parametrize("events", [
    [("U", 2, 2, SAME, 1), ("U", 2, SAME, "y")],
    [("U", 2, 2, SAME, 1), ("U", 2, SAME, "z"), ("U", 2, SAME, "y")],
    [("U", 2, 2, SAME, 1), ("U", 2, SAME, "y", 1)],
    [("U", 2, "bad", SAME, 1), ("U", 2, 2, "y")],
], ids=["update", "two updates", "old key named again", "bad by itself"])
def test_key_change_waits_whole_for_its_parent(db, kind, events):
    db.run("CREATE TABLE parents (id int PRIMARY KEY); INSERT INTO parents VALUES (1)")
    for feed in in_every_cut(db, kind, [("U", 1, 1, "x")] + events, a="int REFERENCES parents"):
        assert feed.rows() == [(1, 1, "x")]
        feed.land("S").load()
        assert feed.rows() == [(1, 1, "x")]
        db.run("INSERT INTO parents VALUES (2)")
        feed.land("S").load()
        assert (feed.rows(), feed.rejects()) == ([(2, 2, "y")], [])


def test_key_change_whose_row_was_deleted_does_not_wait_for_the_next_row(db):
    db.run("CREATE TABLE parents (id int PRIMARY KEY); INSERT INTO parents VALUES (1)")
    events = [("U", 1, 1, "x"), ("U", 2, SAME, SAME, 1), ("D", 2), ("U", 2, 2, "y")]
    for feed in in_every_cut(db, "keyed", events, a="int REFERENCES parents"):
        assert feed.rejects() == [(2, "foreign_key")]
        assert 1 not in [row.id for row in feed.rows()]


@pytest.mark.parametrize("kind", KINDS)
def test_approve_leaves_what_the_load_would_have(db, kind):
    feed = Feed(db, kind)
    feed.land("U", 1, 1, "x").land("U", 5, 5, "v").load()
    feed.land("U", 2, 2, old=1).land("U", 5, "bad", "w").land("U", 6, SAME, SAME, 5)
    assert db.call("approve", db.load("t", dry_run=True).load_id)[0].status == "succeeded"
    assert feed.rows() == [(2, 2, "x"), (5, 5, "v")]
    db.run("UPDATE t_reject SET a = 7 WHERE id = 5")
    feed.retry()
    assert (feed.rows(), feed.rejects()) == ([(2, 2, "x"), (6, 7, "w")], [])


@pytest.mark.parametrize("kind", ["keyed", "psa"])
def test_late_partial_event_is_stale_with_a_warning(db, kind):
    feed = Feed(db, kind)
    feed.land("U", 1, 1, "x").land("U", 1, 3, seq=3).load()
    assert "could not be folded" in feed.land("U", 1, SAME, "y", seq=2).load().message
    assert db.value("SELECT sum(rows_stale) FROM loadguard.load_statistics") == 1
    assert feed.rows() == [(1, 3, "x")]


@pytest.mark.parametrize("kind", ["keyed", "psa"])
def test_whole_event_behind_a_partial_one_warns(db, kind):
    feed = Feed(db, kind)
    feed.land("U", 1, 1, "x").land("U", 1, 3, seq=3).load()
    db.notices.clear()
    feed.land("U", 1, 2, "y", seq=2).load()
    assert any(notice.startswith("WARNING") for notice in db.notices)


@pytest.mark.parametrize("kind", KINDS)
def test_replay_changes_no_value(db, kind):
    feed = Feed(db, kind, consume_source=False)
    feed.land("U", 1, 1, "x").land("U", 1, 2).land("U", 2, old=1).land("U", 2, "bad").load()
    result = feed.load()
    assert result.rows_inserted + result.rows_updated + result.rows_deleted == 0
    assert (feed.rows(), feed.rejects()) == ([(2, 2, "x")], [(2, "conversion")])


@pytest.mark.parametrize("kind", KINDS)
def test_differing_events_at_one_position_put_their_columns_in_doubt(db, kind):
    feed = Feed(db, kind)
    feed.land("U", 1, 1, "x").land("U", 1, 2, seq=2).land("U", 1, 3, seq=2).land("U", 1, SAME, "y").load()
    assert feed.rows() == [(1, 1, "x")]
    assert feed.rejects() == [(1, "duplicate_key"), (1, "duplicate_key"), (1, "conversion")]
    feed.land("U", 1, 4).load()
    assert feed.rows() == [(1, 4, "y")]


def test_marker_takes_the_form_of_its_type(db):
    db.run("CREATE TABLE t (id int PRIMARY KEY, n int, b bytea, j jsonb, l text[], c char(10))")
    db.run("CREATE TABLE s (LIKE t)")
    db.run("INSERT INTO t VALUES (1, 1, 'b', '[1]', '{l}', 'c')")
    db.run("""INSERT INTO s VALUES (1, 2, 'same', '"same"', '{same}', 'same')""")
    db.register("t", source="s", unchanged_marker="same")
    db.load("t")
    assert db.rows("SELECT n, b, j, l, c::text FROM t") == [(2, b"b", [1], ["l"], "c")]


def payloads(db, *objects):
    for payload in objects:
        db.run("INSERT INTO s VALUES (%s)", [json.dumps(payload)])


@pytest.mark.parametrize("is_cut", [False, True])
def test_absent_key_after_a_delete_gets_the_default(db, is_cut):
    db.run("CREATE TABLE t (id int PRIMARY KEY, a int DEFAULT 9, b text); CREATE TABLE s (body jsonb)")
    db.register("t", source="s", mode="incremental", consume_source=True, payload_column="body", order_by="{seq}",
                delete_flag="op")
    payloads(db, {"id": 1, "seq": 8, "a": 1, "b": "x"})
    db.load("t")
    payloads(db, {"id": 1, "seq": 9, "op": "d"})
    if is_cut:
        db.load("t")
    payloads(db, {"id": 1, "seq": 10}, {"id": 1, "seq": 11, "b": "y"})
    assert db.load("t").rows_rejected == 0
    assert db.rows("SELECT a, b FROM t") == [(9, "y")]


def test_absent_key_in_a_full_load_is_null_unless_every_row_lacks_it(db):
    db.run("CREATE TABLE t (id int PRIMARY KEY, a int, b text); CREATE TABLE s (body jsonb)")
    db.run("INSERT INTO t VALUES (1, 1, 'x'), (2, 2, 'y'), (3, 3, 'z')")
    db.register("t", source="s", payload_column="body")
    payloads(db, {"id": 1}, {"id": 2, "a": 5})
    db.load("t")
    assert db.rows("SELECT id, a, b FROM t ORDER BY 1") == [(1, None, "x"), (2, 5, "y")]


def test_long_chain_of_key_changes_in_little_memory(db):
    feed = Feed(db, "keyed")
    feed.land("U", 0, 1, "x").load()
    db.run("INSERT INTO s SELECT i + 1, 'U', -i, 1 - i, %s, %s FROM generate_series(1, 5000) i", [SAME, SAME])
    db.run("SET loadguard.work_mem = '64kB'")
    feed.load()
    assert feed.rows() == [(-5000, 1, "x")]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("events, rows", [
    ([("U", 1, 1, "x"), ("U", 1, -1, "y"), ("U", 1, 1, "x"), ("U", 1, 2)], [(1, 2, "x")]),
    ([("U", 1, -1, "y"), ("D", 1), ("D", 1), ("U", 1, 2)], []),
    ([("U", 1, 1, "x"), ("U", 1, -1), ("D", 1)], []),
    ([("U", 1, 1, "x"), ("U", 1, -1), ("T",)], []),
    ([("U", 1, 1, "x"), ("U", 2, -1, SAME, 1), ("T",)], []),
], ids=["repeat", "repeated delete", "delete", "truncate", "truncate after a key change"])
def test_reject_does_not_outlast_what_follows_it(db, kind, events, rows):
    for feed in in_every_cut(db, kind, events, a="int CHECK (a >= 0)"):
        assert feed.rows() == rows


@pytest.mark.parametrize("kind", KINDS)
def test_correction_reaches_an_event_that_broke_a_check_with_the_value(db, kind):
    for feed in in_every_cut(db, kind, [("U", 1, -1, "x"), ("U", 1, SAME, "y")], a="int CHECK (a >= 0)"):
        db.run("UPDATE t_reject SET a = 7 WHERE source_row ->> 'a' = '-1'")
        feed.retry()
        assert (feed.rows(), feed.rejects()) == ([(1, 7, "y")], [])


@pytest.mark.parametrize("kind", KINDS)
def test_retried_key_change_spares_an_old_key_that_came_back_the_same(db, kind):
    feed = Feed(db, kind)
    for event in [("U", 1, 1, "x"), ("U", 2, "bad", SAME, 1), ("U", 1, 1, "x")]:
        feed.land(*event).load()
    db.run("UPDATE t_reject SET a = 2")
    feed.retry()
    assert feed.rows() == [(1, 1, "x"), (2, 2, "x")]


@pytest.mark.parametrize("kind", ["keyed", "unstored"])
def test_bad_event_does_not_make_a_rejected_key_change_forget_its_old_key(db, kind):
    events = [("U", 1, 1, "x"), ("U", 2, "bad", SAME, 1), ("U", 2, "bad", "y"), ("U", 2, 2, "z")]
    for feed in in_every_cut(db, kind, events):
        assert (feed.rows(), feed.rejects()) == ([(2, 2, "z")], [])


def test_replayed_event_still_needs_the_reject_before_it(db):
    feed = Feed(db, "keyed")
    feed.land("U", 1, 1, "x").land("U", 1, "bad").land("U", 1, SAME, "y").land("U", 1, "worse", "z").load()
    feed.land("U", 1, SAME, "y", seq=3).load()
    assert feed.rows() == [(1, 1, "x")]


@pytest.mark.parametrize("kind", KINDS)
def test_retry_after_a_rename_still_needs_the_value(db, kind):
    feed = Feed(db, kind)
    feed.land("U", 1, 1).load()
    db.run("ALTER TABLE t RENAME b TO c; ALTER TABLE s RENAME b TO c")
    feed.retry()
    assert feed.rejects() == [(1, "existence")]


def load_payloads(db, *batches):
    for batch in batches:
        for payload in batch:
            db.run("INSERT INTO s VALUES (%s)", [json.dumps(payload)])
        assert db.load("t").status == "succeeded"


def register_payloads(db, **options):
    db.run("CREATE TABLE t (id int PRIMARY KEY, a int, b text DEFAULT 'default'); CREATE TABLE s (payload jsonb)")
    db.register("t", source="s", mode="incremental", consume_source=True, payload_column="payload", **options)


@pytest.mark.parametrize("is_cut", [False, True])
@pytest.mark.parametrize("first, second, rows", [
    ({"id": 1, "a": 1}, {"id": 1, "b": SAME}, [(1, 1, "default")]),
    ({"id": 1, "a": 1}, {"id": 2, "b": SAME, "old_id": 1}, [(2, 1, "default")]),
    ({"id": 1, "a": 1, "b": SAME}, {"id": 2, "old_id": 1}, []),
], ids=["default", "default taken over", "never seen"])
def test_default_is_a_value_and_a_marker_is_none(db, is_cut, first, second, rows):
    register_payloads(db, order_by=["seq"], unchanged_marker=SAME, previous_key=["old_id"])
    events = [{**first, "seq": 1}, {**second, "seq": 2}]
    load_payloads(db, *[[event] for event in events] if is_cut else [events])
    assert db.rows("SELECT id, a, b FROM t") == rows


def test_retry_reads_a_payload_by_the_names_that_it_arrived_with(db):
    register_payloads(db)
    load_payloads(db, [{"id": 1, "a": "bad", "b": "2"}])
    db.run("ALTER TABLE t RENAME a TO c; ALTER TABLE t RENAME b TO a")
    assert db.call("retry_rejects", "t")[0].rows_rejected == 1
    assert db.rows("SELECT * FROM t") == []


def test_resync_forgets_the_last_values_of_deleted_rows(db):
    def event(op, lsn, **row):
        return {"op": op, "source": {"lsn": lsn}, "before" if op == "d" else "after": row}

    register_payloads(db, order_by=["lsn"], payload_format="debezium")
    load_payloads(db, [event("c", 1, id=1, a=1, b="old")], [event("d", 2, id=1)])
    db.run("CREATE TABLE copy AS SELECT 5 AS id, 5 AS a, 'new' AS b, 1 AS lsn")
    assert db.call("resync", "t", source="copy")[0].status == "succeeded"
    load_payloads(db, [event("d", 2, id=5), event("c", 2, id=6, a=5, b="__debezium_unavailable_value")])
    assert db.rows("SELECT id, a, b FROM t") == [(6, 5, "new")]


@pytest.mark.parametrize("kind", KINDS)
def test_chain_of_rejected_key_changes_is_retried_in_order(db, kind):
    feed = Feed(db, kind)
    for a in range(4):
        feed.land("U", 1, a, "x")
    feed.land("U", 2, "bad", SAME, 1).land("U", 3, "bad", SAME, 2).load()
    db.run("UPDATE t_reject SET a = 7")
    feed.retry()
    assert (feed.rows(), feed.rejects()) == ([(3, 7, "x")], [])


@pytest.mark.parametrize("stored, warns", [("", True), (", seq int", False)])
def test_a_lookback_over_key_changes_warns_unless_order_by_is_stored(db, stored, warns):
    db.run(f"CREATE TABLE s (id int, old_id int, seq int); CREATE TABLE t (id int PRIMARY KEY{stored})")
    db.register("t", source="s", mode="incremental", order_by=["seq"], previous_key=["old_id"],
                watermark_column="seq", lookback="2")
    assert any("can be applied twice" in str(notice) for notice in db.notices) == warns


@pytest.mark.parametrize("kind", KINDS)
def test_previous_key_that_equals_the_key_deletes_nothing(db, kind):
    feed = Feed(db, kind)
    feed.land("U", 1, 1, "x").load()
    assert feed.land("U", 1, 2, old=1).load().rows_deleted == 0
    assert (feed.rows(), feed.rejects()) == ([(1, 2, "x")], [])


@pytest.mark.parametrize("is_psa", [False, True])
def test_previous_key_of_two_columns(db, is_psa):
    db.run(f"CREATE TABLE t (id int, part text, v text, seq int {'' if is_psa else ', PRIMARY KEY (id, part)'})")
    db.run("CREATE TABLE s (LIKE t, old_id int, old_part text)")
    db.call("register_psa" if is_psa else "register", "t", source="s", key=["id", "part"], mode="incremental",
            consume_source=True, order_by=["seq"], unchanged_marker=SAME, previous_key=["old_id", "old_part"])
    db.run("INSERT INTO s VALUES (1, 'a', 'x', 1), (1, 'b', 'y', 2), (1, 'c', 'z', 3)")
    db.load("t")
    db.run("INSERT INTO s VALUES (2, 'a', %s, 4, 1, 'a'), (1, 'd', %s, 5, 1, 'b')", [SAME, SAME])
    assert db.load("t").rows_deleted == 2
    assert db.rows(f"SELECT id, part, v FROM {'t_current' if is_psa else 't'} ORDER BY v") == [
        (2, "a", "x"), (1, "d", "y"), (1, "c", "z")]


@pytest.mark.parametrize("is_psa", [False, True])
@pytest.mark.parametrize("mode", ["full", "incremental"])
def test_marker_is_never_stored_without_order_by(db, is_psa, mode):
    db.run(f"CREATE TABLE t (id int {'' if is_psa else 'PRIMARY KEY'}, a int, b text); CREATE TABLE s (LIKE t)")
    db.call("register_psa" if is_psa else "register", "t", source="s", key=["id"], mode=mode, consume_source=True,
            unchanged_marker=SAME)
    db.run("INSERT INTO s VALUES (1, 1, 'x')")
    db.load("t")
    db.run("INSERT INTO s VALUES (1, 2, %s), (2, 2, %s)", [SAME, SAME])
    db.load("t")
    db.call("retry_rejects", "t")
    assert db.rows(f"SELECT id, a, b FROM {'t_current' if is_psa else 't'}") == [(1, 2, "x")]
    assert db.rows("SELECT id, reject_reason FROM t_reject WHERE resolved_by_load_id IS NULL") == [(2, "existence")]


@pytest.mark.parametrize("kind", KINDS)
def test_events_of_one_load_fold_by_position_and_not_by_arrival(db, kind):
    feed = Feed(db, kind)
    feed.land("U", 1, 3, seq=3).land("U", 1, 2, "y", seq=2).land("U", 1, 1, "x", seq=1).load()
    assert (feed.rows(), feed.rejects()) == ([(1, 3, "y")], [])


def test_absent_key_in_a_snapshot_is_null_unless_every_row_lacks_it(db):
    db.run("CREATE TABLE t (id int, a int, b text); CREATE TABLE s (body jsonb)")
    db.call("register_psa", "t", "s", ["id"], mode="full", consume_source=True, payload_column="body")
    payloads(db, {"id": 1, "a": 1, "b": "x"}, {"id": 2, "a": 2, "b": "y"})
    db.load("t")
    payloads(db, {"id": 1}, {"id": 2, "a": 5})
    db.load("t")
    assert db.rows("SELECT id, a, b FROM t_current ORDER BY 1") == [(1, None, "x"), (2, 5, "y")]
