"""Where two features meet, in ways that the random histories do not draw."""

from random import Random

import pytest

from support.steering import approve, content, counts, load_rows, make_table, refused, undo

OPEN = "SELECT seq FROM t_reject WHERE resolved_by_load_id IS NULL ORDER BY 1"
FEED = {"source": "s", "mode": "incremental", "order_by": ["seq"], "delete_flag": "op", "consume_source": True}


def make_feed(db, columns="id int PRIMARY KEY, v int CHECK (v > 0), seq int", **options):
    db.run("CREATE TABLE s (id int, v int, seq int, op text)")
    make_table(db, columns, **FEED | options)


def feed(db, *events, **arguments):
    return load_rows(db, *events, source="s", **arguments)


def retry(db, **arguments):
    return db.call("retry_rejects", "t", **arguments)[0]


@pytest.mark.parametrize("is_held", [False, True])
@pytest.mark.parametrize("is_retried", [False, True])
def test_resync_forgets_the_position_of_a_key_that_it_rejects(db, is_held, is_retried):
    make_feed(db)
    feed(db, (3, 1, 902, "u"))
    db.run("CREATE TABLE x (id int, v int, seq int); INSERT INTO x VALUES (3, -1, 3), (1, 1, 1)")
    (load,) = db.call("resync", "t", source="x", dry_run=is_held)
    assert counts(approve(db, load) if is_held else load) == ("succeeded", 1, 0, 0, 1)
    if is_retried:
        db.run("UPDATE t_reject SET v = 7")
        assert retry(db).rows_updated == 1
    assert feed(db, (3, 8, 5, "u")).rows_updated == 1
    assert feed(db, (3, 9, 4, "u")).rows_updated == 0


def test_repeat_that_a_retry_drops_outlasts_a_second_retry(db):
    db.run("CREATE TABLE s (id int, v text, seq int, op text); CREATE TABLE t (id int, v int, seq int)")
    db.call("register_psa", "t", "s", ["id"], consume_source=True, order_by=["seq"], delete_flag="op")
    feed(db, (1, "1", 1, "c"), (1, "1", 2, "d"), (1, "x", 3, "c"), (1, "y", 4, "d"))
    for seq in (4, 3):
        db.run("UPDATE t_reject SET v = seq WHERE seq = %s", [seq])
        retry(db)
    assert (db.column("SELECT seq FROM t ORDER BY 1"), db.rows("TABLE t_current")) == ([1, 2, 3, 4], [])


def test_remembered_delete_follows_a_change_of_key(db):
    make_feed(db, "id int PRIMARY KEY, v int NOT NULL UNIQUE, seq int")
    feed(db, (1, 10, 1, "u"))
    feed(db, (1, None, 2, "d"), (2, None, 2, "d"))
    db.register("t", key=["v"])
    assert "1 remembered delete" in db.notices[-1]
    assert feed(db, (1, 10, 1, "u")).rows_inserted == 0


def test_absence_leaves_a_flagged_delete_in_force(db):
    db.run("CREATE TABLE gone AS SELECT 1 AS id")
    make_feed(db)
    for event in ((1, 1, 1, "u"), (1, None, 5, "d"), (1, 2, 6, "u")):
        feed(db, event)
    assert feed(db, delete_source="gone").rows_deleted == 1
    assert feed(db, (1, 1, 1, "u")).rows_inserted == 0
    assert feed(db, (1, 2, 6, "u")).rows_inserted == 1


def test_undo_is_refused_under_a_later_delete_that_found_no_row(db):
    make_feed(db)
    feed(db, (1, 1, 1, "u"))
    first, second = feed(db, (1, None, 5, "d")), feed(db, (1, None, 9, "d"))
    with refused("changed since"):
        undo(db, first)
    undo(db, second)
    assert undo(db, first).rows_inserted == 1


def test_approve_of_a_retry_keeps_a_correction_made_since(db):
    make_feed(db)
    feed(db, (1, -1, 1, "u"), (2, -2, 1, "u"))
    db.run("UPDATE t_reject SET v = 1 WHERE id = 1")
    held = retry(db, dry_run=True)
    db.run("UPDATE t_reject SET v = 2 WHERE id = 2 AND resolved_by_load_id IS NULL")
    approve(db, held)
    retry(db)
    assert content(db) == [(1, 1), (2, 2)]


def test_bad_event_does_not_close_the_reject_of_an_older_good_one(db):
    db.run("CREATE TABLE parent (id int PRIMARY KEY)")
    make_feed(db, "id int PRIMARY KEY, v int CHECK (v > 0) REFERENCES parent, seq int")
    feed(db, (1, 8, 1, "u"))
    feed(db, (1, -1, 2, "u"))
    db.run("INSERT INTO parent VALUES (8)")
    retry(db)
    assert (content(db), db.column(OPEN)) == ([(1, 8)], [2])


@pytest.mark.parametrize("is_held", [False, True])
def test_event_that_a_trigger_spoils_hides_no_older_one(db, is_held):
    make_feed(db)
    db.run("""CREATE FUNCTION spoil() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.v = -1; RETURN NEW; END';
              CREATE TRIGGER spoil BEFORE INSERT ON t FOR EACH ROW WHEN (NEW.v = 13) EXECUTE FUNCTION spoil()""")
    load = feed(db, (1, 1, 1, "u"), (1, 13, 2, "u"), dry_run=is_held)
    assert counts(approve(db, load) if is_held else load) == ("succeeded", 1, 0, 0, 1)
    assert (content(db), db.column(OPEN)) == ([(1, 1)], [2])


def test_held_event_too_large_for_an_index_hides_no_older_one(db):
    make_table(db, "id int PRIMARY KEY, v text, seq int", mode="incremental", order_by=["seq"])
    db.run("CREATE INDEX ON t (v)")
    approve(db, load_rows(db, (1, "a", 1), (1, Random(0).randbytes(3000).hex(), 2), dry_run=True))
    assert (content(db), db.column(OPEN)) == ([(1, "a")], [2])


def test_event_without_a_position_closes_no_newer_reject(db):
    make_feed(db)
    feed(db, (1, -1, 5, "u"))
    feed(db, (1, 1, None, "u"))
    assert db.column(OPEN) == [5]


def test_upsert_ties_with_a_delete_where_neither_has_a_position(db):
    make_feed(db)
    feed(db, (1, 1, None, "u"), (2, 1, 4, "u"))
    feed(db, (1, None, None, "d"), (2, None, None, "d"))
    load = feed(db, (1, 2, None, "u"), (2, 2, None, "u"))
    assert content(db) == [(1, 2)]
    assert "order_by does not tell 1 row of public.t apart" in load.message


def test_new_order_by_warns_of_the_deletes_that_it_cannot_place(db):
    make_feed(db)
    feed(db, (1, None, 5, "d"))
    db.register("t", order_by=["seq", "id"])
    assert "cannot place" not in str(db.notices)
    db.register("t", order_by=["v"])
    assert "the new order_by cannot place 1 remembered delete of public.t" in str(db.notices)


def test_undo_is_refused_once_the_reject_that_its_redo_closed_is_purged(db):
    make_feed(db, reject_retention="0")
    feed(db, (1, -1, 1, "u"))
    load = feed(db, (1, 1, 2, "u"))
    undo(db, undo(db, load))
    db.call("purge")
    with refused("has been purged"):
        undo(db, load)


def test_expired_delete_that_a_fresh_load_replaced_leaves_it_undoable(db):
    make_feed(db, tombstone_retention="1 day")
    feed(db, (1, None, 1, "d"), effective_at="2020-01-01")
    load = feed(db, (1, None, 2, "d"))
    db.call("purge")
    assert undo(db, load).status == "succeeded"


def test_older_event_does_not_win_where_only_part_of_its_position_is_stored(db):
    db.run("CREATE TABLE s (id int, v int, seq int, n int, op text)")
    make_table(db, "id int PRIMARY KEY, v int CHECK (v > 0), seq int", **FEED | {"order_by": ["seq", "n"]})
    feed(db, (1, 2, 1, 2, "u"))
    feed(db, (1, 1, 1, 1, "u"), (1, -1, 1, 3, "u"))
    assert content(db) == [(1, 2)]


def test_reject_that_was_added_by_hand_is_retried(db):
    make_feed(db)
    load = feed(db, (1, 1, 1, "u"))
    db.run("""INSERT INTO t_reject (id, v, seq, load_id, operation, reject_reason, source_row) VALUES
              (1, 5, 1, %(id)s, 'upsert', 'check', NULL), (2, NULL, 1, %(id)s, 'upsert', 'conversion', '{"v": "4"}')""",
           {"id": load.load_id})
    retry(db)
    assert content(db) == [(1, 5), (2, 4)]


def test_wide_reject_keeps_its_position(db):
    filler = "".join(f"c{number} bigint DEFAULT 1, " for number in range(950))
    make_table(db, f"id int PRIMARY KEY, v int CHECK (v > 0), {filler} seq int", mode="incremental", order_by=["seq"])
    for event in ((1, 1), (-1, 5), (1, 1)):
        db.run("INSERT INTO t_staging (id, v, seq) VALUES (1, %s, %s)", event)
        db.load("t")
    assert db.column(OPEN) == [5]


def test_key_too_long_for_the_historys_own(db):
    make_table(db, "id text PRIMARY KEY, v text")
    key = "".join(Random(0).choices("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789", k=2690))
    load_rows(db, (key, "a"))
    assert counts(load_rows(db, (key, "b"))) == ("succeeded", 0, 1, 0, 0)


def test_key_of_as_many_columns_as_an_index_takes(db):
    names = [f"k{number}" for number in range(32)]
    make_table(db, f"{' int, '.join(names)} int, v text, PRIMARY KEY ({', '.join(names)})")
    load_rows(db, (*range(32), "a"))
    assert load_rows(db, (*range(32), "b")).rows_updated == 1


def test_replayed_snapshot_that_a_later_delete_dates_opens_no_keyless_reject(db):
    db.run("CREATE TABLE s (id int, inscription_timestamp timestamptz)")
    db.call("register_psa", "t", "s", ["id"], mode="full", consume_source=True)
    monday = [(1, "2020-01-06"), (2, "2020-01-06"), (None, "2020-01-06")]
    for snapshot in (monday, [(1, "2020-01-06"), (3, "2020-01-07")], monday):
        load = load_rows(db, *snapshot, source="s", force=True)
    assert load.rows_rejected == 1
    assert db.value("SELECT count(*) FROM t_reject WHERE resolved_by_load_id IS NULL") == 0


def test_staging_table_follows_the_default_of_a_domain(db):
    db.run("CREATE DOMAIN rate AS int DEFAULT 19; CREATE TABLE t (id int PRIMARY KEY, vat rate, own rate DEFAULT 7)")
    db.register("t", mode="incremental")
    stranger = db.as_role("domain_owner")
    db.run("ALTER DOMAIN rate OWNER TO domain_owner")
    stranger.run("ALTER DOMAIN rate SET DEFAULT 21")
    db.run("INSERT INTO t_staging (id) VALUES (1)")
    db.run("ALTER DOMAIN rate DROP DEFAULT; INSERT INTO t_staging (id) VALUES (2)")
    db.load("t")
    assert db.rows("SELECT id, vat, own FROM t ORDER BY id") == [(1, 21, 7), (2, None, 7)]
