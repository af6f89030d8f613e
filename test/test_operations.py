"""What the values of a delete flag mean, and what a truncate does."""

import psycopg
import pytest

from support.feeds import Feed
from support.steering import undo

KINDS = ["keyed", "unstored", "psa"]


def flagged(db, flag_type="text", is_psa=False, **options):
    db.run(f"CREATE TABLE s (id int, v text, seq int, op {flag_type})")
    db.run(f"CREATE TABLE t (id int {'' if is_psa else 'PRIMARY KEY'}, v text, seq int)")
    db.call("register_psa" if is_psa else "register", "t", source="s", key="{id}", mode="incremental",
            consume_source=True, order_by="{seq}", delete_flag="op", **options)
    return "SELECT id, v FROM t_current" if is_psa else "SELECT id, v FROM t"


@pytest.mark.parametrize("is_psa", [False, True])
def test_usual_words(db, is_psa):
    current = flagged(db, is_psa=is_psa, max_delete_pct=100)
    deletes = ["D", "Delete", "deleted", "REMOVE", "removed", "-D", "true", "2025-03-04 10:00", "04/03/2025"]
    upserts = ["i", "UPDATE", "+U", "r", "false", "9999-12-31", "1970-01-01", "update_postimage"]
    db.run("INSERT INTO s SELECT i, 'old', 1, 'c' FROM generate_series(1, %s) i", [len(deletes + upserts)])
    db.load("t")
    db.run("INSERT INTO s SELECT i, 'new', 2, op FROM unnest(%s::text[]) WITH ORDINALITY u (op, i)",
           [upserts + deletes])
    db.run("INSERT INTO s VALUES (1, 'old', 2, '-U'), (2, 'old', 2, 'update_preimage')")
    result = db.load("t")
    assert (result.rows_deleted, result.rows_unchanged, result.rows_rejected) == (len(deletes), 2, 0)
    assert sorted(db.rows(current)) == [(i + 1, "new") for i in range(len(upserts))]
    assert db.notices == []


@pytest.mark.parametrize("is_psa", [False, True])
def test_time_of_deletion_as_flag(db, is_psa):
    current = flagged(db, "timestamptz", is_psa)
    db.run("INSERT INTO s VALUES (1, 'a', 1, NULL), (2, 'b', 1, 'infinity'), (3, 'c', 1, NULL), (3, 'c', 2, now())")
    assert db.load("t").rows_rejected == 0
    assert sorted(db.rows(current)) == [(1, "a"), (2, "b")]


@pytest.mark.parametrize("is_psa, rows", [(False, [(1, "a")]), (True, [])])
def test_unknown_word_warns_and_names_the_option(db, is_psa, rows):
    current = flagged(db, is_psa=is_psa)
    db.run("INSERT INTO s VALUES (1, 'a', 1, 'X')")
    assert "operations" in db.load("t").message
    assert db.rows(current) == rows


@pytest.mark.parametrize("is_psa", [False, True])
def test_unmapped_value_is_rejected_until_it_is_mapped(db, is_psa):
    current = flagged(db, is_psa=is_psa, operations='{"A": "upsert"}')
    db.run("INSERT INTO s VALUES (1, 'a', 1, 'a'), (2, 'b', 1, 'A'), (1, NULL, 2, 'D'),"
           " (2, 'c', 2, 'M'), (2, 'x', 3, 'z')")
    db.load("t")
    db.run("UPDATE t_reject SET resolved_by_load_id = NULL")
    assert db.column("SELECT reject_reason FROM t_reject") == ["conversion"] * 3
    assert db.call("retry_rejects", "t")[0].rows_rejected >= 2
    assert sorted(db.rows(current)) == [(1, "a"), (2, "b")]

    db.run("UPDATE t_reject SET resolved_by_load_id = NULL")
    db.call("register_psa" if is_psa else "register", "t",
            operations='{"A": "upsert", "M": "upsert", "d": "delete", "Z": "skip"}')
    assert db.call("retry_rejects", "t")[0].rows_rejected == 0
    assert db.rows(current) == [(2, "c")]


@pytest.mark.parametrize("operations", ['[]', '{}', '{"A": "insert"}', '{"a": "upsert", "A": "delete"}', '{"A": 1}'])
def test_invalid_operations_are_refused(db, operations):
    with pytest.raises(psycopg.errors.InvalidParameterValue, match="operations"):
        flagged(db, operations=operations)


def test_options_that_cannot_work_are_refused(db):
    db.run("CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE s (id int, x int, y int)")
    for options in ({"operations": '{"A": "upsert"}'}, {"previous_key": "{x,y}"}, {"previous_key": "{z}"},
                    {"payload_column": "x"}):
        with pytest.raises(psycopg.Error, match=next(iter(options))):
            db.register("t", source="s", **options)


@pytest.mark.parametrize("source_type", ["numeric", "float8"])
def test_fraction_never_rounds_into_an_integer_key(db, source_type):
    db.run(f"CREATE TABLE t (id int PRIMARY KEY, v int); CREATE TABLE s (id {source_type}, v {source_type})")
    db.run("INSERT INTO t VALUES (2, 0); INSERT INTO s VALUES (2.4, 1), (3.0, 1.4)")
    db.register("t", source="s", mode="incremental")
    assert db.load("t").rows_rejected == 1
    assert db.rows("SELECT id, v FROM t ORDER BY 1") == [(2, 0), (3, 1)]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("is_cut", [False, True])
def test_truncate_deletes_what_is_before_it(db, kind, is_cut):
    feed = Feed(db, kind, b="text DEFAULT 'new'")
    feed.land("U", 1, 1, "x").land("U", 2, 2, "y").land("U", 3, 3, "z").load()
    for event in [("U", 4, 4, "w"), ("T",), ("U", 2, 5, "v"), ("U", 3, 6), ("U", 5, 7, "u")]:
        feed.land(*event)
        if is_cut:
            feed.load()
    if not is_cut:
        assert feed.load().message.endswith("set aside in public.t_reject")
    assert feed.rows() == [(2, 5, "v"), (5, 7, "u")]
    assert feed.rejects() == [(3, "existence")]


@pytest.mark.parametrize("kind", ["keyed", "psa"])
def test_truncate_is_remembered_and_its_replay_is_harmless(db, kind):
    feed = Feed(db, kind, unchanged_marker=None)
    feed.land("U", 1, 1, "x").land("T", seq=5).land("U", 2, 2, "y").load()
    feed.land("U", 3, 3, "late", seq=2).load()
    result = feed.land("U", 1, 1, "x", seq=1).land("T", seq=5).load()
    assert (result.rows_unchanged, result.rows_deleted) == (2, 0)
    assert feed.rows() == [(2, 2, "y")]


def test_psa_records_each_truncate_with_the_last_values(db):
    feed = Feed(db, "psa")
    feed.land("U", 1, 1, "x").load()
    feed.land("T").land("U", 1, 2, "y").land("U", 2, 3, "z").land("T").land("T").load()
    assert db.rows("SELECT id, seq, change_data_indicator, b FROM t ORDER BY 1, 2") == [
        (1, 1, "C", "x"), (1, 2, "D", "x"), (1, 3, "C", "y"), (1, 5, "D", "y"), (2, 4, "C", "z"), (2, 5, "D", "z")]


@pytest.mark.parametrize("kind", ["keyed", "psa"])
def test_truncate_is_held_by_the_delete_threshold(db, kind):
    feed = Feed(db, kind)
    db.run("INSERT INTO s SELECT i, 'U', i, NULL, i, 'x' FROM generate_series(1, 20) i")
    feed.load()
    feed.land("T", seq=30).land("U", 1, 0, "y")
    held = db.load("t")
    assert held.status == "aborted" and len(feed.rows()) == 20
    assert db.call("approve", held.load_id)[0].status == "succeeded"
    feed.land("U", 2, 0, "late", seq=25).load()
    assert feed.rows() == [(1, 0, "y")]


def test_undo_forgets_a_truncate_and_opens_the_rejects_that_it_closed(db):
    feed = Feed(db, "keyed")
    feed.land("T").land("U", 1, 1, "x").land("U", 2, "bad", "y").load()
    truncated = feed.land("T", seq=10).load()
    assert (feed.rows(), feed.rejects()) == ([], [])
    undo(db, truncated)
    feed.land("U", 3, 3, "z", seq=5).land("U", 4, 4, "before the first", seq=0).load()
    assert (feed.rows(), feed.rejects()) == ([(1, 1, "x"), (3, 3, "z")], [(2, "conversion")])


def test_truncate_frees_unique_values(db):
    feed = Feed(db, "keyed", b="text UNIQUE")
    feed.land("U", 1, 1, "x").load()
    feed.land("T").land("U", 2, 2, "x").load()
    assert feed.rows() == [(2, 2, "x")]


@pytest.mark.parametrize("kind", ["keyed", "psa"])
def test_truncate_without_a_position_is_rejected_until_it_has_one(db, kind):
    feed = Feed(db, kind)
    feed.land("U", 1, 1, "x").land("U", 2, 2, "y", seq=9).load()
    db.run("INSERT INTO s (op, id) VALUES ('T', 1)")
    assert feed.load().rows_rejected == 1 and feed.retry().rows_rejected == 1
    assert len(feed.rows()) == 2
    db.run("UPDATE t_reject SET seq = 5 WHERE operation = 'truncate'")
    feed.retry()
    assert (feed.rows(), feed.rejects()) == ([(2, 2, "y")], [])


def test_row_that_a_foreign_key_keeps_from_a_truncate_goes_later(db):
    feed = Feed(db, "keyed")
    feed.land("U", 1, 1, "x").land("U", 2, 2, "y").load()
    db.run("CREATE TABLE child (id int REFERENCES t); INSERT INTO child VALUES (1)")
    feed.land("T").load()
    assert feed.rejects() == [(1, "foreign_key")]
    db.run("DELETE FROM child")
    feed.land("S").load()
    assert (feed.rows(), feed.rejects()) == ([], [])


@pytest.mark.parametrize("has_payloads", [False, True])
def test_a_retry_reads_the_flag_under_the_name_that_it_had(db, has_payloads):
    db.run("CREATE TABLE t (id int PRIMARY KEY, op text); INSERT INTO t VALUES (1); CREATE TABLE landing (p jsonb)")
    source = {"source": "landing", "consume_source": True, "payload_column": "p"} if has_payloads else {}
    db.register("t", mode="incremental", delete_flag="op", operations='{"": "upsert"}', **source)
    db.run("""INSERT INTO landing VALUES ('{"id": 1, "op": "X"}')""" if has_payloads else
           "INSERT INTO t_staging VALUES (1, 'X')")
    assert db.load("t").rows_rejected == 1
    db.run("ALTER TABLE t RENAME op TO kind")
    db.register("t", operations='{"": "upsert", "X": "delete"}')
    assert db.call("retry_rejects", "t")[0].rows_deleted == 1


@pytest.mark.parametrize("is_psa", [False, True])
@pytest.mark.parametrize("flag", ["REMOVE", "2025-03-04 10:00"])
def test_delete_needs_only_its_key(db, is_psa, flag):
    db.run(f"CREATE TABLE s (id int, v text, op text); CREATE TABLE t (id int {'' if is_psa else 'UNIQUE'}, v text)")
    db.call("register_psa" if is_psa else "register", "t", source="s", key="{id}", mode="incremental",
            consume_source=True, delete_flag="op")
    db.run("INSERT INTO s VALUES (1, 'a', 'I'), (2, 'b', 'I')")
    db.load("t")
    db.run("INSERT INTO s VALUES (1, NULL, %s)", [flag])
    assert db.load("t").rows_deleted == 1
    assert db.rows(f"SELECT id, v FROM {'t_current' if is_psa else 't'}") == [(2, "b")]


@pytest.mark.parametrize("is_psa", [False, True])
@pytest.mark.parametrize("flag_type", ["text", "date", "timestamp", "timestamptz"])
def test_time_deletes_from_1971_to_9998(db, is_psa, flag_type):
    db.run("SET TimeZone = 'UTC'")
    current = flagged(db, flag_type, is_psa, time_zone="UTC")
    times = ["1970-12-31 23:59:59", "1971-01-01 00:00:00", "9998-12-31 23:59:59", "9999-01-01 00:00:00"]
    for key, time in enumerate(times):
        db.run("INSERT INTO s VALUES (%(key)s, 'old', 1, '1970-01-01'), (%(key)s, 'new', 2, %(time)s)",
               {"key": key, "time": time})
    assert db.load("t").rows_rejected == 0
    assert sorted(db.rows(current)) == [(0, "new"), (3, "new")]


@pytest.mark.parametrize("is_psa", [False, True])
def test_every_usual_word_for_an_upsert_loads_without_a_warning(db, is_psa):
    current = flagged(db, is_psa=is_psa)
    words = ["I", "U", "C", "R", "+I", "+U", "insert", "inserted", "update", "updated", "upsert", "create", "created",
             "MODIFY", "modified", "read", "snapshot", "false", "f", "N", "no", "0"]
    db.run("INSERT INTO s SELECT i, op, 1, op FROM unnest(%s::text[]) WITH ORDINALITY u (op, i)", [words])
    db.load("t")
    assert (sorted(db.rows(current)), db.notices) == (list(enumerate(words, 1)), [])


@pytest.mark.parametrize("is_psa, rejected", [(False, 0), (True, 1)])
def test_unknown_word_raises_a_warning_and_only_a_psa_rejects_it(db, is_psa, rejected):
    flagged(db, is_psa=is_psa)
    db.run("INSERT INTO s VALUES (1, 'a', 1, 'X')")
    assert db.load("t").rows_rejected == rejected
    assert any(notice.startswith("WARNING") and "operations" in notice for notice in db.notices)


@pytest.mark.parametrize("kind, rows", [("keyed", [(2, 2, "y")]), ("psa", [(2, 2, "y")]), ("unstored", [])])
def test_late_truncate_spares_a_newer_row_only_if_positions_are_stored(db, kind, rows):
    feed = Feed(db, kind)
    feed.land("U", 1, 1, "x", seq=4).land("U", 2, 2, "y", seq=6).load()
    feed.land("T", seq=5).load()
    assert feed.rows() == rows


@pytest.mark.parametrize("kind", ["keyed", "psa"])
def test_truncate_spares_a_row_at_its_own_position(db, kind):
    feed = Feed(db, kind)
    feed.land("U", 1, 1, "x", seq=4).land("U", 2, 2, "y", seq=5).load()
    feed.land("T", seq=5).land("U", 3, 3, "z", seq=5).load()
    assert feed.rows() == [(2, 2, "y"), (3, 3, "z")]


@pytest.mark.parametrize("retention, rows", [(None, []), ("0", [(1, 1, "x")])])
def test_truncate_outlives_the_history_until_tombstone_retention(db, retention, rows):
    feed = Feed(db, "keyed", history_retention="0", tombstone_retention=retention)
    feed.land("U", 1, 1, "x").load()
    feed.land("T").load()
    assert db.call("purge")[0].history_rows == 1
    feed.land("U", 1, 1, "x", seq=1).load()
    assert feed.rows() == rows
