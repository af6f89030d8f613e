"""The smallest inputs on which a law is easily broken, each with its right result."""

import pytest
from psycopg import errors

from support.steering import approve, content, load_rows, undo

DELETE = "D"


def make_feed(db, columns="v text NOT NULL, seq int", **options):
    db.run(f"CREATE TABLE t (id int PRIMARY KEY, {columns}); CREATE TABLE s (id int, v text, seq int, op text)")
    db.register("t", source="s", consume_source=True, mode="incremental", order_by=["seq"], delete_flag="op", **options)


def feed(db, *events, **arguments):
    """Loads (value, position) events of key 1."""
    rows = [(1, None, seq, "D") if v == DELETE else (1, v, seq, "U") for v, seq in events]
    return load_rows(db, *rows, source="s", **arguments)


def make_psa(db, columns, **options):
    db.run(f"CREATE TABLE l ({columns})")
    db.call("register_psa", "p", "l", ["id"], **options)


def land(db, *rows, **arguments):
    return load_rows(db, *rows, table="p", source="l", **arguments)


def retry(db, target="t", **arguments):
    return db.call("retry_rejects", target, **arguments)[0]


def open_rejects(db, columns="id", target="t"):
    return db.rows(f"SELECT {columns} FROM {target}_reject WHERE resolved_by_load_id IS NULL ORDER BY {columns}")


def rows_stale(db, load):
    return db.value("SELECT rows_stale FROM loadguard.load_statistics WHERE load_id = %s", [load.load_id])


def warnings(db):
    return "\n".join(notice for notice in db.notices if notice.startswith("WARNING"))


def test_bad_event_does_not_hide_an_older_good_one(db):
    make_feed(db)
    feed(db, ("a", 1))
    feed(db, ("b", 2), (None, 3))
    assert content(db) == [(1, "b")]
    assert open_rejects(db, "seq, reject_reason") == [(3, "existence")]


@pytest.mark.parametrize("is_held", [False, True])
def test_replayed_extract_leaves_a_newer_reject_open(db, is_held):
    make_feed(db)
    feed(db, ("b", 2))
    feed(db, (None, 3))
    for version, still_open in ((("a", 1), [(3,)]), (("b", 2), [(3,)]), (("c", 4), [])):
        load = feed(db, version, mode="full", dry_run=is_held)
        if is_held:
            approve(db, load)
        assert open_rejects(db, "seq") == still_open


def test_delete_that_found_no_row_is_remembered(db):
    make_feed(db)
    feed(db, (DELETE, 9))
    feed(db, ("a", 8))
    assert content(db) == []
    feed(db, ("b", 10))
    assert content(db) == [(1, "b")]


def test_delete_outlives_the_history(db):
    make_feed(db, history_retention="0")
    feed(db, ("a", 1))
    feed(db, (DELETE, 2))
    assert db.call("purge")[0].history_rows == 1
    feed(db, ("a", 1))
    assert content(db) == []


def test_event_from_before_a_failover_is_counted_as_stale(db):
    make_feed(db)
    assert rows_stale(db, feed(db, ("a", 900))) == 0
    load = feed(db, ("b", 1))
    assert (content(db), load.rows_unchanged, rows_stale(db, load)) == ([(1, "a")], 1, 1)
    assert "1" in load.message and ("stale" in load.message or "older" in load.message)


def test_redelivered_event_is_not_stale(db):
    make_feed(db)
    feed(db, ("a", 1))
    load = feed(db, ("a", 1))
    assert (load.rows_unchanged, rows_stale(db, load), warnings(db)) == (1, 0, "")


def test_event_behind_a_remembered_delete_is_stale(db):
    make_feed(db)
    feed(db, (DELETE, 9))
    assert rows_stale(db, feed(db, ("a", 7), ("b", 8))) == 2


def test_message_gives_the_count_of_stale_rows_and_only_a_full_load_warns(db):
    make_feed(db)
    feed(db, ("a", 900))
    load = feed(db, *[("b", seq) for seq in range(37)])
    assert (rows_stale(db, load), warnings(db)) == (37, "") and "37 " in load.message


def test_full_load_of_stale_rows_names_resync(db):
    make_feed(db)
    feed(db, ("a", 900))
    assert rows_stale(db, feed(db, ("b", 1), mode="full")) == 1
    assert "resync" in warnings(db)


def test_other_values_at_the_stored_position_win_with_a_warning(db):
    make_feed(db)
    feed(db, ("a", 1))
    feed(db, ("b", 1))
    assert content(db) == [(1, "b")]
    assert "order_by" in warnings(db)


@pytest.mark.parametrize("retention, rows", [("0", [(1, "a")]), ("1 day", [])])
def test_purge_forgets_a_delete_that_is_past_tombstone_retention(db, retention, rows):
    make_feed(db, tombstone_retention=retention)
    feed(db, (DELETE, 9))
    assert feed(db, ("a", 8)).rows_unchanged == 1
    db.call("purge")
    feed(db, ("a", 8))
    assert content(db) == rows


@pytest.mark.parametrize("erased, rows", [(1, [(1, "a")]), (2, [])])
def test_erase_forgets_the_delete_of_its_key(db, erased, rows):
    make_feed(db)
    feed(db, (DELETE, 9))
    db.call("erase", "t", f'{{"id": {erased}}}')
    feed(db, ("a", 8))
    assert content(db) == rows


@pytest.mark.parametrize("since, left", [
    ("INSERT INTO s VALUES (1, 'newer', 3, 'U')", [(1, "newer")]),
    ("INSERT INTO s VALUES (1, NULL, 3, 'D')", []),
    ("INSERT INTO gone VALUES (1)", [])])
def test_retry_does_not_go_back_once_the_history_is_purged(db, since, left):
    db.run("CREATE TABLE gone (id int)")
    make_feed(db, history_retention="0", delete_source="gone")
    feed(db, ("a", 1))
    load_rows(db, (None, "keyless", 2, "U"), source="s")
    db.run(since)
    db.load("t")
    assert db.call("purge")[0].history_rows == 1
    db.run("DELETE FROM gone; UPDATE t_reject SET id = 1")
    assert (retry(db).rows_unchanged, content(db), open_rejects(db)) == (1, left, [])


def test_late_key_change_warns(db):
    db.run("CREATE TABLE t (id int PRIMARY KEY, v text, seq int); CREATE TABLE s (LIKE t, old_id int)")
    db.register("t", source="s", mode="incremental", order_by=["seq"], previous_key=["old_id"])
    load_rows(db, (1, "a", 1), (1, "b", 5), source="s")
    assert warnings(db) == ""
    load_rows(db, (2, "a", 3, 1), source="s")
    assert (1, "b") in content(db) and "late" in warnings(db)


@pytest.mark.parametrize("renames", [
    [("seq", "lsn"), ("v", "seq")],
    [("seq", "spare"), ("v", "seq"), ("spare", "v")],
    [("seq", "lsn"), ("v", "seq"), ("lsn", "pos"), ("seq", "lsn")]])
def test_delete_is_remembered_when_the_name_of_its_order_by_is_used_again(db, renames):
    make_feed(db)
    feed(db, ("a", 1))
    feed(db, (DELETE, 5))
    for old, new in renames:
        db.run(f"ALTER TABLE t RENAME {old} TO {new}; ALTER TABLE s RENAME {old} TO {new}")
    assert feed(db, ("a", 4)).rows_unchanged == 1
    assert feed(db, ("b", 6)).rows_inserted == 1


@pytest.mark.parametrize("seq, mode", [(3, "incremental"), (3, "full"), (None, "incremental")])
def test_older_event_leaves_a_newer_reject_open(db, seq, mode):
    make_feed(db)
    feed(db, (None, 5))
    feed(db, ("a", seq), mode=mode)
    assert (content(db), open_rejects(db, "seq")) == ([(1, "a")], [(5,)])


def test_undo_of_an_undo_closes_the_reject_again(db):
    make_feed(db)
    feed(db, (None, 1))
    undone = undo(db, feed(db, ("good", 2)))
    assert (content(db), open_rejects(db)) == ([], [(1,)])
    undo(db, undone)
    assert (content(db), open_rejects(db)) == ([(1, "good")], [])


def test_retry_purge_and_undo_lose_no_row(db):
    make_feed(db, reject_retention="0")
    feed(db, (None, 1))
    db.run("UPDATE t_reject SET v = 'mended'")
    retried = retry(db)
    assert db.call("purge")[0].reject_rows == 1
    with pytest.raises(errors.ObjectNotInPrerequisiteState, match="purged"):
        undo(db, retried)
    assert content(db) == [(1, "mended")]


def test_reject_ages_from_the_load_that_closed_it(db):
    make_feed(db, reject_retention="1 second")
    feed(db, (None, 1))
    db.run("UPDATE t_reject SET v = 'mended'; SELECT pg_sleep(1.1)")
    retried = retry(db)
    assert db.call("purge")[0].reject_rows == 0
    undo(db, retried)
    assert open_rejects(db, "id, v") == [(1, "mended")]


def test_retype_converts_the_real_null_of_a_reject(db):
    db.run("CREATE TABLE t (id int PRIMARY KEY, v int CHECK (v > 0), n int)")
    db.register("t", mode="incremental")
    load_rows(db, (1, -1, None))
    db.run("ALTER TABLE t ALTER n TYPE bigint USING coalesce(n, 7); UPDATE t_reject SET v = 1")
    retry(db)
    assert content(db, "id, v, n") == [(1, 1, 7)]


def test_approved_retry_leaves_the_twin_that_was_not_corrected(db):
    db.run("CREATE TABLE t (id int PRIMARY KEY, v text)")
    db.register("t", mode="incremental", text_staging=True)
    load_rows(db, ("?", "a"), ("?", "a"))
    assert open_rejects(db) == [(None,), (None,)]
    db.run("UPDATE t_reject SET id = 1 WHERE ctid = (SELECT min(ctid) FROM t_reject)")
    approve(db, retry(db, dry_run=True))
    assert (content(db), open_rejects(db)) == ([(1, "a")], [(None,)])


def test_check_rejects_one_row_of_a_very_wide_table(db):
    columns = ", ".join(f"c{n} bigint" for n in range(1, 1005))
    db.run(f"CREATE TABLE t (id bigint PRIMARY KEY, {columns}, CHECK (c1 > 0))")
    db.register("t")
    load = load_rows(db, (1,) * 1005, (2,) + (-1,) * 1004)
    assert (load.status, load.rows_inserted, load.rows_rejected) == ("succeeded", 1, 1)
    assert open_rejects(db, "id, reject_reason") == [(2, "check")]


@pytest.mark.parametrize("after_crash", ["SELECT", "ALTER TABLE t SET LOGGED"])
def test_unlogged_target_starts_again_after_a_crash(start_server, after_crash):
    server = start_server()
    db = server.connect()
    db.run("CREATE UNLOGGED TABLE t (id int PRIMARY KEY, seq int);"
           "CREATE TABLE s AS SELECT n AS id, n AS seq FROM generate_series(1, 3) n")
    db.register("t", source="s", mode="incremental", watermark_column="seq")
    db.load("t")
    server.restart("immediate")
    db = server.connect()
    assert content(db, "id") == []
    db.run(after_crash)
    db.load("t")
    assert content(db, "id") == [(1,), (2,), (3,)]


@pytest.mark.parametrize("function", ["register", "register_psa"])
def test_unlogged_target_starts_again_from_the_beginning_of_its_bookmark(start_server, function):
    server = start_server()
    db = server.connect()
    db.run(f"""CREATE UNLOGGED TABLE t (id int {'PRIMARY KEY' * (function == 'register')}, at timestamptz);
               CREATE TABLE origin AS SELECT generate_series(1, 3) AS id, now() - interval '1 day' AS at;
               CREATE VIEW s AS SELECT * FROM origin WHERE at > (SELECT loadguard.bookmark('t'))""")
    db.call(function, "t", source="s", key=["id"], mode="incremental", order_by=["at"])
    assert [db.load("t").rows_staged for _ in range(2)] == [3, 0]
    server.restart("immediate")
    db = server.connect()
    assert [db.load("t").rows_inserted, db.load("t").rows_staged] == [3, 0]


def test_psa_remembers_a_delete_that_found_no_record_and_warns_of_the_late_one(db):
    make_psa(db, "id int, v text, seq int, op text", order_by=["seq"], delete_flag="op")
    land(db, (1, None, 9, "D"))
    assert warnings(db) == ""
    land(db, (1, "a", 8, "U"))
    assert content(db, table="p_current") == [] and "came late" in warnings(db)


def test_old_snapshot_spares_a_key_of_an_approved_one(db):
    make_psa(db, "id int, inscription_timestamp timestamptz", mode="full")
    monday, tuesday = "2025-03-03", "2025-03-04"
    land(db, (1, monday))
    approve(db, land(db, (1, tuesday), (2, tuesday), dry_run=True))
    land(db, (1, monday))
    assert content(db, "id", "p_current") == [(1,), (2,)]


def test_late_snapshot_warns_when_it_deletes_a_key_that_a_newer_one_repeated(db):
    make_psa(db, "id int, inscription_timestamp timestamptz", mode="full")
    monday, tuesday, wednesday = "2025-03-03", "2025-03-04", "2025-03-05"
    for day in (monday, wednesday):
        assert land(db, (1, day), (2, day)).message is None
    assert "1 record of public.p came late" in land(db, (1, tuesday)).message
    land(db, (1, wednesday), (2, wednesday))
    assert content(db, "id", "p_current") == [(1,), (2,)]


def test_retry_does_not_revive_a_key_that_a_later_snapshot_lacked(db):
    make_psa(db, "id int, v text", mode="full")
    db.run("ALTER TABLE p ALTER v TYPE int USING v::int")
    assert land(db, (1, "1"), (3, "three")).rows_rejected == 1
    land(db, (1, "1"))
    db.run("UPDATE p_reject SET v = 3")
    assert retry(db, "p").status == "succeeded"
    assert (content(db, "id", "p_current"), open_rejects(db, target="p")) == ([(1,)], [])


def test_retry_does_not_fail_on_the_primary_key_of_a_psa(db):
    """The landing gave both records one id, so they cannot both be stored at one timestamp."""
    make_psa(db, "id int, v int, inscription_record_id int, seq int", order_by=["seq"], consume_source=True)
    db.run("ALTER TABLE p ADD CHECK (v > 0)")
    land(db, (1, -1, 7, 1), (1, -2, 7, 2), (2, -3, 8, 3))
    db.run("UPDATE p_reject SET v = -v")
    assert retry(db, "p").status == "succeeded"
    assert (2, 3) in content(db, table="p")
    assert sorted(content(db, "v", "p") + open_rejects(db, "v", "p")) == [(1,), (2,), (3,)]


def test_retry_finds_a_free_record_id_among_late_records(db):
    make_psa(db, "id int, v int, seq int", order_by=["seq"])
    db.run("ALTER TABLE p ADD CHECK (v > 0)")
    land(db, (1, 1, 1), (1, 1, 3), (1, -3, 4))
    land(db, (1, 2, 2))
    land(db, (1, 4, 5))
    db.run("UPDATE p_reject SET v = -v")
    assert retry(db, "p").status == "succeeded"
    assert (content(db, "seq, v", "p")[-2:], open_rejects(db, target="p")) == ([(4, 3), (5, 4)], [])


def test_retry_of_a_keyless_record_does_not_take_the_current_value_back(db):
    make_psa(db, "id int, v int", consume_source=True)
    for record in ((1, 1), (None, 2), (1, 1)):
        land(db, record)
    db.run("UPDATE p_reject SET id = 1")
    retry(db, "p")
    assert (content(db, table="p_current"), open_rejects(db, target="p")) == ([(1, 1)], [])


def test_approved_rerun_of_a_delta_adds_no_reject(db):
    make_psa(db, "id int, v int, seq int", order_by=["seq"])
    db.run("ALTER TABLE p ADD CHECK (v > 0)")
    land(db, (1, -1, 1))
    approve(db, land(db, (1, -1, 1), (2, 2, 2), dry_run=True))
    assert (content(db, table="p"), open_rejects(db, target="p")) == ([(2, 2)], [(1,)])


def test_filling_a_new_column_of_a_delta_landing_rejects_nothing(db):
    make_psa(db, "id int, v int, seq int", order_by=["seq"])
    land(db, (1, 1, 1), (1, 2, 2))
    db.run("ALTER TABLE l ADD colour text DEFAULT 'red'")
    for _ in range(2):
        load = db.load("p")
        assert (load.status, load.rows_unchanged, load.rows_rejected) == ("succeeded", 2, 0)
