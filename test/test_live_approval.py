"""Approving an incremental load consumes the rows that it read, and leaves those that have arrived since."""

import json
import subprocess

import psycopg
import pytest

from support.feeds import Feed
from support.server import scratch_folder

SOURCES = {
    "table": {"source": "landing", "consume_source": True},
    "view": {"source": "shown", "consume_table": "landing"},
}


@pytest.fixture(params=SOURCES)
def feed(db, request):
    db.run("""
        CREATE TABLE t (id int PRIMARY KEY, v text, seq int);
        CREATE TABLE landing (id int, v text, seq int);
        CREATE VIEW shown AS SELECT * FROM landing WHERE id > 0""")
    db.register("t", mode="incremental", order_by=["seq"], **SOURCES[request.param])
    return db


def land(db, *rows):
    for row in rows:
        db.run("INSERT INTO landing VALUES (%s, %s, %s)", row)


def hold(db, *rows):
    land(db, *rows)
    return db.load("t", dry_run=True).load_id


def approve(db, load_id):
    (result,) = db.call("approve", load_id)
    assert result.status == "succeeded", result.message
    return result


def left(db):
    return db.rows("SELECT id, v, seq FROM landing ORDER BY 1, 2, 3")


def test_aborted_feed_that_goes_on(feed):
    feed.run("INSERT INTO t SELECT i, 'old', 0 FROM generate_series(1, 300) i;"
             "INSERT INTO landing SELECT i, 'new', 1 FROM generate_series(1, 300) i")
    aborted = feed.load("t")
    assert aborted.status == "aborted"
    land(feed, (1, "newer", 2))
    approved = approve(feed, aborted.load_id)
    assert (approved.rows_updated, approved.message, left(feed)) == (300, None, [(1, "newer", 2)])
    assert feed.value("SELECT count(*) FROM loadguard.held_source_rows") == 0
    assert feed.load("t").rows_updated == 1


def test_of_identical_rows_the_oldest_go(feed):
    land(feed, (9, "makes room", 0))
    held_rows = [(1, "a", 1)] * 2
    land(feed, *held_rows)
    feed.run("DELETE FROM landing WHERE id = 9")
    feed.run("VACUUM (INDEX_CLEANUP on) landing")
    held = hold(feed)
    land(feed, *held_rows[:1])
    newcomer = feed.value("SELECT ctid FROM landing ORDER BY age(xmin) LIMIT 1")
    approve(feed, held)
    assert feed.column("SELECT ctid FROM landing") == [newcomer]


@pytest.mark.parametrize("statement", [
    "VACUUM FULL landing", "ALTER TABLE landing ADD note text", "UPDATE landing SET v = v"])
def test_rows_are_known_after_they_have_moved(feed, statement):
    land(feed, (9, "makes room", 0))
    feed.run("DELETE FROM landing")
    held = hold(feed, (1, "a", 1), (1, "a", 1), (2, "b", 1))
    land(feed, (1, "a", 1), (3, "c", 1))
    feed.run(statement)
    assert approve(feed, held).message is None
    assert left(feed) == [(1, "a", 1), (3, "c", 1)]


def test_after_a_dump_and_restore(feed):
    held = hold(feed, (1, "a", 1), (1, "a", 1), (2, "b", 1))
    land(feed, (1, "a", 1), (3, "c", 1))
    bindir = scratch_folder() / "bin"
    dump = subprocess.run([bindir / "pg_dump", feed.conninfo], capture_output=True, check=True).stdout
    feed.run("CREATE DATABASE restored_feed")
    try:
        with feed.connect(dbname="restored_feed") as copy:
            subprocess.run([bindir / "psql", "--no-psqlrc", "--set=ON_ERROR_STOP=1", copy.conninfo], input=dump,
                           capture_output=True, check=True)
            assert approve(copy, held).rows_inserted == 2
            assert left(copy) == [(1, "a", 1), (3, "c", 1)]
            assert (copy.load("t").rows_inserted, left(copy)) == (1, [])
    finally:
        feed.run("DROP DATABASE restored_feed WITH (FORCE)")


def test_row_that_has_changed_since_stays_with_a_warning(feed):
    held = hold(feed, (1, "a", 1), (2, "b", 1), (3, "c", 1))
    feed.run("UPDATE landing SET v = 'corrected' WHERE id = 2; DELETE FROM landing WHERE id = 3")
    assert f"no longer has 2 rows as load {held} read them" in approve(feed, held).message
    assert left(feed) == [(2, "corrected", 1)]


def test_each_held_load_has_its_own_rows(feed):
    feed.register("t", max_reject_pct=0, threshold_floor=0)
    land(feed, (1, "a", 1), (1, "clash", 1))
    aborted = feed.load("t")
    assert aborted.status == "aborted"
    hold(feed, (2, "b", 1))
    assert approve(feed, aborted.load_id).rows_rejected == 2
    assert left(feed) == [(2, "b", 1)]


def test_load_that_read_nothing_consumes_nothing(feed):
    feed.run("INSERT INTO t VALUES (1, 'a', 1); CREATE TABLE gone AS SELECT 1 AS id")
    held = feed.load("t", delete_source="gone", dry_run=True).load_id
    land(feed, (2, "b", 1))
    approved = approve(feed, held)
    assert (approved.rows_deleted, approved.message, left(feed)) == (1, None, [(2, "b", 1)])


@pytest.mark.parametrize("arrives", [False, True])
def test_change_that_has_only_a_digest_as_in_0_1_0(db, arrives):
    db.run("CREATE TABLE t (id int PRIMARY KEY, v text, seq int); CREATE TABLE landing (LIKE t)")
    db.register("t", mode="incremental", **SOURCES["table"])
    held = hold(db, (1, "a", 1))
    db.run("DELETE FROM loadguard.held_source_rows")
    if arrives:
        land(db, (2, "b", 1))
    assert ("was not emptied" in (approve(db, held).message or "")) == arrives
    assert len(left(db)) == (2 if arrives else 0)


def test_staging_table_and_psa(db):
    db.run("CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE landing (id int)")
    db.register("t", mode="incremental")
    db.call("register_psa", "psa", "landing", ["id"], consume_source=True)
    for target, source in [("t", "t_staging"), ("psa", "landing")]:
        db.run(f"INSERT INTO {source} VALUES (1)")
        held = db.load(target, dry_run=True).load_id
        db.run(f"INSERT INTO {source} VALUES (2)")
        approve(db, held)
        assert (db.column(f"SELECT id FROM {target}"), db.column(f"SELECT id FROM {source}")) == ([1], [2])


def test_many_rows_stay_within_work_mem(feed):
    """The gauge is read as the rows are deleted, while the set of those to delete is held."""
    feed.run("""
        CREATE FUNCTION gauge() RETURNS trigger LANGUAGE plpgsql AS $$
        BEGIN
            PERFORM set_config('test.bytes', sum(total_bytes)::text, false) FROM pg_backend_memory_contexts;
            RETURN OLD;
        END $$;
        CREATE TRIGGER gauge BEFORE DELETE ON landing FOR EACH ROW WHEN (OLD.id = 1) EXECUTE FUNCTION gauge();
        SET loadguard.work_mem = '1MB'""")
    feed.run("INSERT INTO t SELECT i, 'a', 1 FROM generate_series(1, 150000) i")

    def bytes_to_approve(rows):
        feed.run("TRUNCATE landing; INSERT INTO landing SELECT i, 'a', 1 FROM generate_series(1, %s) i", [rows])
        held = hold(feed)
        land(feed, (2, "b", 2))
        approve(feed, held)
        assert left(feed) == [(2, "b", 2)]
        return int(feed.value("SHOW test.bytes"))

    idle = [bytes_to_approve(10) for _ in range(2)][-1]
    assert bytes_to_approve(150_000) - idle < 2**20


def drifting_feed(db, **options):
    """Its landing has gained a column, and an event for every row."""
    db.run("""
        CREATE TABLE t (id int PRIMARY KEY, v text, seq int);
        INSERT INTO t SELECT i, 'old', 0 FROM generate_series(1, 300) i;
        CREATE TABLE landing (id int, v text, seq int);
        CREATE VIEW recent AS SELECT * FROM landing""")
    db.register("t", mode="incremental", order_by=["seq"], on_new_column="add", source="landing", **options)
    db.run("ALTER TABLE landing ADD w int DEFAULT 7;"
           "INSERT INTO landing SELECT i, 'new', 1 FROM generate_series(1, 300) i")


@pytest.mark.parametrize("options, rows_left", [({"consume_source": True}, 2),
                                                ({"consume_source": False, "watermark_column": "seq"}, 302)])
def test_feed_that_needs_new_columns_and_goes_on(db, options, rows_left):
    drifting_feed(db, **options)
    aborted = db.load("t")
    assert aborted.status == "aborted"
    land(db, (1, "newer", 2), (2, "new", 1))
    assert {line.changes["v"]["new"] for line in db.call("diff", aborted.load_id)} == {"new"}
    approved = approve(db, aborted.load_id)
    assert (approved.rows_staged, approved.rows_updated, len(left(db))) == (300, 300, rows_left)
    assert db.rows("SELECT DISTINCT v, w FROM t") == [("new", 7)]
    assert db.value("SELECT count(*) FROM loadguard.held_source_rows") == 0
    assert db.load("t").rows_updated == 1


def test_feed_that_needs_new_columns_is_refused_once_a_row_has_gone(db):
    drifting_feed(db, consume_source=True)
    aborted = db.load("t")
    db.run("UPDATE landing SET v = 'other' WHERE id = 5")
    with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match="has changed since"):
        db.call("approve", aborted.load_id)


def test_repeated_load_leaves_the_bookmark_before_the_rows_that_came_since(db):
    db.run("""
        CREATE TABLE t (id int PRIMARY KEY);
        CREATE TABLE landing (id int, w int, at timestamptz DEFAULT now());
        CREATE VIEW recent AS SELECT id, w FROM landing WHERE at > loadguard.bookmark('t')""")
    db.register("t", mode="incremental", on_new_column="add", source="recent")
    db.run("INSERT INTO landing VALUES (1, 1)")
    held = db.load("t", dry_run=True).load_id
    db.run("INSERT INTO landing VALUES (2, 2)")
    assert approve(db, held).rows_inserted == 1
    assert db.load("t")[3:5] == (1, 1)


def test_new_payload_key_of_a_shared_landing_is_approved_without_later_ones(db):
    db.run("CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE landing (data jsonb)")
    db.register("t", mode="incremental", on_new_column="add", source="landing", consume_source=True,
                payload_column="data", payload_format="debezium", payload_table="s.t")

    def event(table, **row):
        db.run("INSERT INTO landing VALUES (%s)",
               [json.dumps({"op": "c", "after": row, "source": {"schema": "s", "table": table}})])

    event("t", id=1, a="x")
    event("u", id=1)
    db.run("INSERT INTO landing VALUES (NULL)")
    held = db.load("t", dry_run=True).load_id
    event("t", id=2, b="y")
    assert approve(db, held).message == "added columns: a"
    assert db.rows("SELECT id, a FROM t") == [(1, "x")]
    assert db.value("SELECT count(*) FROM landing") == 2


def test_polls_leave_a_feed_that_needs_new_columns_under_review(start_server):
    db = start_server({"shared_preload_libraries": "pg_loadguard"}).connect()
    drifting_feed(db, consume_source=True)
    aborted = db.load("t")
    land(db, (1, "newer", 2))
    db.register("t", load_every="1 hour")
    assert db.wait_for("SELECT status FROM loadguard.load_queue WHERE ended_at IS NOT NULL") == "skipped"
    assert approve(db, aborted.load_id).rows_updated == 300


def test_repeated_load_leaves_the_watermark_before_the_rows_that_came_since(db):
    db.run("CREATE TABLE t (id int PRIMARY KEY, at timestamptz); CREATE TABLE landing (LIKE t, w int)")
    db.register("t", mode="incremental", on_new_column="add", source="landing", watermark_column="at")
    db.run("INSERT INTO landing VALUES (1, now() - interval '1 hour'), (2, now() + interval '1 second')")
    held = db.load("t", dry_run=True).load_id
    db.run("INSERT INTO landing SELECT 3, max(at) - interval '1 millisecond' FROM landing")
    db.run("SELECT pg_sleep_until(max(at)) FROM landing")
    assert approve(db, held).rows_inserted == 2
    assert db.load("t").rows_inserted == 1


def test_repeated_load_is_refused_after_a_reset(db):
    drifting_feed(db, watermark_column="seq")
    db.call("reset_bookmark", "t", watermark="1")
    aborted = db.load("t")
    db.call("reset_bookmark", "t")
    with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match="has changed since"):
        db.call("approve", aborted.load_id)


def test_repeated_load_deletes_no_rows_that_were_added_since(db):
    db.run("CREATE TABLE t (id int PRIMARY KEY)")
    db.register("t", on_new_column="add")
    (held,) = db.call("load_file", "t", content=b"id,n\n1,1\n", dry_run=True)
    db.run("INSERT INTO t VALUES (2), (3)")
    (approved,) = db.call("approve", held.load_id)
    assert approved.status == "failed" and "has changed since" in approved.message
    assert db.column("SELECT id FROM t ORDER BY 1") == [2, 3]


def test_approve_is_refused_once_a_batch_has_been_erased(db):
    db.run("CREATE TABLE t (id int, v text); SELECT loadguard.register_psa('t', key => '{id}')")
    (bad,) = db.call("load_file", "t", content=b"id,v\n1,good\n2,bad\n")
    (held,) = db.call("load_file", "t", content=b"id,v\n1,good\n2,mended\n", dry_run=True)
    db.call("erase", "t", json.dumps({"row_load_id": bad.load_id}))
    with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match="a batch has since been erased"):
        db.call("approve", held.load_id)


@pytest.mark.parametrize("register", ["register", "register_psa"])
@pytest.mark.parametrize("options, name, partial", [
    ({"unchanged_marker": "~"}, "day.csv", b"id,a,b\n1,~,y\n"), ({}, "day.jsonl", b'{"id": 1, "b": "y"}')])
def test_partial_events_are_not_approved_once_a_batch_has_been_erased(db, register, options, name, partial):
    db.run(f"CREATE TABLE t (id int {'PRIMARY KEY' if register == 'register' else ''}, a text, b text)")
    db.call(register, "t", key=["id"], mode="incremental", **options)
    (bad,) = db.call("load_file", "t", content=b"id,a,b\n1,bad,x\n")
    (held,) = db.call("load_file", "t", content=partial, name=name, dry_run=True)
    db.call("erase", "t", json.dumps({"row_load_id": bad.load_id}))
    with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match="a batch has since been erased"):
        db.call("approve", held.load_id)


def test_retry_is_not_approved_once_its_reject_has_been_erased(db):
    db.run("CREATE TABLE t (id int PRIMARY KEY, v int CONSTRAINT small CHECK (v < 9))")
    db.register("t", mode="incremental")
    (bad,) = db.call("load_file", "t", content=b"id,v\n1,1\n2,9\n")
    db.run("ALTER TABLE t DROP CONSTRAINT small")
    (held,) = db.call("retry_rejects", "t", dry_run=True)
    db.call("erase", "t", json.dumps({"row_load_id": bad.load_id}))
    with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match="a batch has since been erased"):
        db.call("approve", held.load_id)


def test_approve_keeps_the_old_key_of_a_key_change_that_is_now_bad(db):
    db.run("""CREATE TABLE t (id int PRIMARY KEY, v int); INSERT INTO t VALUES (4, 1);
              CREATE TABLE landing (id, v, old_id) AS VALUES (14, 2, 4)""")
    db.register("t", source="landing", mode="incremental", previous_key=["old_id"])
    held = db.load("t", dry_run=True)
    db.run("ALTER TABLE t ADD CHECK (v < 2)")
    assert "key change" in db.call("approve", held.load_id)[0].message
    assert db.column("SELECT id FROM t") == [4]


def test_approve_of_a_psa_appends_no_half_of_a_key_change(db):
    feed = Feed(db, "psa")
    feed.land("U", 1, 1, "x").load()
    feed.land("U", 2, 2, old=1)
    held = db.load("t", dry_run=True)
    db.run("ALTER TABLE t ADD CHECK (a < 2)")
    assert db.call("approve", held.load_id)[0].status == "failed"
    assert feed.rows() == [(1, 1, "x")]


@pytest.mark.parametrize("options", [{}, {"unchanged_marker": "(same)"}], ids=["whole", "partial"])
def test_approve_does_not_drop_an_older_event_that_would_now_count(db, options):
    db.run("CREATE TABLE t (id int PRIMARY KEY, v int, seq int)")
    db.register("t", mode="incremental", order_by=["seq"], **options)
    db.run("INSERT INTO t_staging VALUES (1, 1, 1), (1, -1, 2), (2, 100, 1)")
    held = db.load("t", dry_run=True)
    db.run("ALTER TABLE t ADD CONSTRAINT positive CHECK (v > 0)")
    assert "older event" in db.call("approve", held.load_id)[0].message
    db.run("ALTER TABLE t DROP CONSTRAINT positive, ADD CHECK (v < 100)")
    assert db.call("approve", held.load_id)[0].rows_rejected == 1
    assert db.rows("SELECT id, v FROM t") == [(1, -1)]


def test_approve_leaves_an_edit_of_a_column_that_no_event_carried(db):
    feed = Feed(db, "keyed")
    feed.land("U", 1, 1, "x").land("U", 2, 1, "x").load()
    feed.land("U", 1, 2).land("U", 2, b="y")
    held = db.load("t", dry_run=True)
    shown = db.rows("SELECT * FROM loadguard.diff(%s) ORDER BY key", [held.load_id])
    db.run("UPDATE t SET b = 'by hand' WHERE id = 1")
    assert db.rows("SELECT * FROM loadguard.diff(%s) ORDER BY key", [held.load_id]) == shown
    db.call("approve", held.load_id)
    assert feed.rows() == [(1, 2, "by hand"), (2, 1, "y")]


@pytest.mark.parametrize("kind", ["keyed", "psa"])
def test_approved_retry_leaves_a_reject_that_was_corrected_again(db, kind):
    feed = Feed(db, kind)
    feed.land("U", 1, "bad", "x").land("U", 2, "bad", "y").load()
    db.run("UPDATE t_reject SET a = 5")
    (held,) = db.call("retry_rejects", "t", dry_run=True)
    db.run("UPDATE t_reject SET a = 6 WHERE id = 1; ALTER TABLE t ADD later int")
    db.call("approve", held.load_id)
    assert (feed.rows(), feed.rejects()) == ([(1, 5, "x"), (2, 5, "y")], [(1, "conversion")])


@pytest.mark.parametrize("edit, still_open", [
    ("UPDATE t_reject SET b = 'corrected'", [(1, "foreign_key")]), ("ALTER TABLE t DROP spare", [])])
def test_approve_leaves_an_edited_reject_that_its_load_retried_unasked(db, edit, still_open):
    db.run("CREATE TABLE parents (id int PRIMARY KEY)")
    feed = Feed(db, "keyed", a="int REFERENCES parents", b="text, spare int")
    feed.land("U", 1, 1, "typo").load()
    db.run("INSERT INTO parents VALUES (1)")
    feed.land("U", 2, 1, "x")
    held = db.load("t", dry_run=True)
    db.run(edit)
    db.call("approve", held.load_id)
    assert (feed.rows(), feed.rejects()) == ([(1, 1, "typo"), (2, 1, "x")], still_open)


def test_approve_rejects_a_blocked_delete_of_a_feed_that_can_change_keys(db):
    feed = Feed(db, "keyed")
    feed.land("U", 1, 1, "x").load()
    feed.land("D", 1)
    held = db.load("t", dry_run=True)
    db.run("CREATE TABLE child (id int REFERENCES t); INSERT INTO child VALUES (1)")
    assert db.call("approve", held.load_id)[0].status == "succeeded"
    assert feed.rejects() == [(1, "foreign_key")]


def test_retry_that_applies_half_of_a_key_change_ends_the_hold(db):
    db.run("CREATE TABLE parents (id int PRIMARY KEY); INSERT INTO parents VALUES (1)")
    feed = Feed(db, "keyed", a="int REFERENCES parents")
    feed.land("U", 1, 1, "x").load()
    db.run("CREATE TABLE child (id int REFERENCES t); INSERT INTO child VALUES (1)")
    feed.land("U", 2, 2, old=1).load()
    feed.land("D", 2)
    held = db.load("t", dry_run=True)
    db.run("INSERT INTO parents VALUES (2)")
    assert feed.retry().rows_inserted == 1
    with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState):
        db.call("approve", held.load_id)


def test_repeated_load_applies_a_key_change_whose_parent_has_come(db):
    db.run("""CREATE TABLE parent (p int PRIMARY KEY); CREATE TABLE t (id int PRIMARY KEY, p int REFERENCES parent);
              INSERT INTO t VALUES (1)""")
    db.register("t", mode="incremental", file_format="csv", previous_key=["old_id"], on_new_column="add")
    (held,) = db.call("load_file", "t", content=b"id,p,old_id,n\n7,2,1,0\n", dry_run=True)
    db.run("INSERT INTO parent VALUES (2)")
    assert db.call("approve", held.load_id)[0].status == "succeeded"
    assert db.column("SELECT id FROM t") == [7]


@pytest.mark.parametrize("kind", ["keyed", "unstored", "psa"])
def test_approve_consumes_events_that_left_no_row(db, kind):
    feed = Feed(db, kind)
    feed.land("U", 1, 1, "x").land("T").land("S").land("D", 9).land("U", 2, "bad", "y").land("U", 3, 3, "z")
    held = db.load("t", dry_run=True).load_id
    feed.land("S").land("U", 3, 4)
    approve(db, held)
    assert (db.column("SELECT seq FROM s ORDER BY 1"), feed.rows()) == ([7, 8], [(3, 3, "z")])
    feed.load()
    assert (feed.rows(), feed.rejects()) == ([(3, 4, "z")], [(2, "conversion")])
