"""resync takes the source as the truth, whatever its positions say."""

import pytest

from support.feeds import Feed
from support.steering import approve, content, counts, load_rows, make_psa, make_table, refused, undo

WATERMARK = "SELECT watermark FROM loadguard.refresh_bookmark"


@pytest.fixture
def restarted(db):
    """Key 1 is stored at 900 and key 2 deleted at 901. The source has both again, at the start of its counter."""
    db.run("CREATE TABLE s (id int, v text, seq int, op text)")
    make_table(db, "id int PRIMARY KEY, v text, seq int", source="s", mode="incremental", order_by=["seq"],
               delete_flag="op", watermark_column="seq")
    load_rows(db, (1, "old", 900, "u"), (2, None, 901, "d"), (3, "gone", 899, "u"), source="s")
    db.run("TRUNCATE s; INSERT INTO s VALUES (1, 'new', 1, 'u'), (2, 'back', 2, 'u')")


def test_full_load_warns_and_names_resync(db, restarted):
    load = db.load("t", mode="full", dry_run=True)
    assert counts(load) == ("dry_run", 0, 0, 1, 0)
    assert any("2 rows" in notice and "loadguard.resync('public.t')" in notice for notice in db.notices)


def test_hint_names_the_source_that_the_load_read(db, restarted):
    db.run("CREATE TABLE copy AS TABLE s")
    db.load("t", source="copy", mode="full", dry_run=True)
    assert "loadguard.resync('public.t', source => 'public.copy')" in db.notices[-1]
    db.call("load_file", "t", content=b"id,v,seq,op\n1,new,1,u\n", mode="full", dry_run=True)
    assert "copy it into a table" in db.notices[-1]


@pytest.mark.parametrize("source, warns", [("copy", True), (None, False)])
def test_resync_from_a_copy_warns_that_the_source_is_read_from_its_start(db, restarted, source, warns):
    db.run("CREATE TABLE copy AS TABLE s")
    (load,) = db.call("resync", "t", source=source)
    assert ("reads public.s from its start" in (load.message or "")) == warns


@pytest.mark.parametrize("is_held", [False, True])
def test_forgets_positions_deletes_and_watermark_until_undone(db, restarted, is_held):
    (load,) = db.call("resync", "t", dry_run=is_held)
    load = approve(db, load) if is_held else load
    assert counts(load) == ("succeeded", 1, 1, 1, 0)
    assert (content(db), db.value(WATERMARK)) == ([(1, "new"), (2, "back")], "2")

    undo(db, load)
    assert (content(db), db.value(WATERMARK)) == ([(1, "old"), (3, "gone")], "901")
    assert db.load("t", mode="full", dry_run=True).rows_inserted == 0


def test_forgets_the_delete_of_a_key_that_comes_later(db, restarted):
    db.run("DELETE FROM s WHERE id = 2")
    db.call("resync", "t")
    assert load_rows(db, (2, "later", 3, "u"), source="s").rows_inserted == 1


def test_refusals(db):
    make_table(db)
    with refused("needs a source"):
        db.call("resync", "t")
    make_psa(db)
    with refused("Persistent Staging Area"):
        db.call("resync", "p")


@pytest.mark.parametrize("is_approved", [False, True])
def test_rows_that_an_unreadable_key_spares_lose_their_positions(db, is_approved):
    db.run("""CREATE TABLE t (id int PRIMARY KEY, seq int); INSERT INTO t VALUES (1, 900), (2, 901), (3, 902);
              CREATE TABLE copy (id, seq) AS VALUES ('1', 1), ('#2', 2)""")
    db.register("t", mode="incremental", order_by=["seq"])
    (resync,) = db.call("resync", "t", source="copy", dry_run=is_approved)
    if is_approved:
        db.call("approve", resync.load_id)
    db.run("UPDATE t_reject SET id = 2; INSERT INTO t_staging VALUES (3, 10)")
    db.call("retry_rejects", "t")
    db.load("t")
    assert db.rows("SELECT id, seq FROM t ORDER BY 1") == [(1, 1), (2, 2), (3, 10)]


def test_resync_of_one_scope_leaves_another_scopes_position_forgotten(db):
    db.run("""CREATE TABLE t (id int PRIMARY KEY, area text, v int, seq int);
              INSERT INTO t VALUES (1, 'north', 0, 900), (2, 'north', 0, 901), (3, 'south', 0, 902);
              CREATE TABLE north (id, area, v, seq) AS VALUES (1, 'north', '0', 1), (2, 'north', 'bad', 2);
              CREATE TABLE south (id, area, v, seq) AS VALUES (3, 'south', 0, 3)""")
    db.register("t", mode="incremental", order_by=["seq"], scope_columns=["area"])
    for source in ("north", "south"):
        db.call("resync", "t", source=source)
    db.run("INSERT INTO t_staging VALUES (2, 'north', 7, 10)")
    assert db.load("t").rows_updated == 1


def test_undo_leaves_a_position_forgotten_after_the_rejects_have_gone(db):
    db.run("""CREATE TABLE t (id int PRIMARY KEY, seq int); INSERT INTO t VALUES (1, 900), (2, 901);
              CREATE TABLE copy (id, seq) AS VALUES ('1', 1), ('#2', 2)""")
    db.register("t", mode="incremental", order_by=["seq"])
    db.call("resync", "t", source="copy")
    db.run("DELETE FROM t_reject; INSERT INTO t_staging VALUES (2, 10)")
    db.call("undo", db.load("t").load_id)
    db.run("INSERT INTO t_staging VALUES (2, 12)")
    assert db.load("t").rows_updated == 1


def test_delete_without_a_position_does_not_take_back_a_forgotten_one(db):
    db.run("""CREATE TABLE t (id int PRIMARY KEY, seq int); INSERT INTO t VALUES (1, 900), (3, 902);
              CREATE TABLE s (id int, seq int, op text); CREATE TABLE extract (id, seq) AS VALUES ('1', 1), ('?', 2)""")
    db.register("t", source="s", mode="incremental", consume_source=True, order_by=["seq"], delete_flag="op")
    db.call("resync", "t", source="extract")
    for event in ["3, NULL, 'D'", "3, 10, 'U'"]:
        db.run(f"INSERT INTO s VALUES ({event})")
        db.load("t")
    assert db.rows("SELECT id, seq FROM t ORDER BY id") == [(1, 1), (3, 10)]


def test_is_held_by_the_thresholds_unless_forced(db, restarted):
    db.register("t", threshold_floor=0)
    (aborted,) = db.call("resync", "t")
    assert (aborted.status, content(db), db.value(WATERMARK)) == ("aborted", [(1, "old"), (3, "gone")], "901")
    assert db.load("t", mode="full", dry_run=True).rows_inserted == 0
    (forced,) = db.call("resync", "t", force=True)
    assert (counts(forced), content(db)) == (("succeeded", 1, 1, 1, 0), [(1, "new"), (2, "back")])
    assert forced._fields == db.load("t")._fields


def test_aborted_resync_can_be_approved(db, restarted):
    db.register("t", threshold_floor=0)
    (aborted,) = db.call("resync", "t")
    assert (aborted.status, counts(approve(db, aborted))) == ("aborted", ("succeeded", 1, 1, 1, 0))
    assert (content(db), db.value(WATERMARK)) == ([(1, "new"), (2, "back")], "2")


def test_forgets_a_truncate_until_undone(db):
    feed = Feed(db, "keyed")
    feed.land("T", seq=900).load()
    db.run("CREATE TABLE copy (id, a, b, seq) AS VALUES (1, 1, 'x', 1)")
    undo(db, db.call("resync", "t", source="copy")[0])
    assert feed.land("U", 2, 2, "y", seq=2).load().rows_inserted == 0
    db.call("resync", "t", source="copy")
    feed.land("U", 2, 2, "y", seq=2).load()
    assert feed.rows() == [(1, 1, "x"), (2, 2, "y")]


@pytest.mark.parametrize("options", [{"source": "s", "consume_source": True},
                                     {"source": "shown", "consume_table": "s"}])
def test_consumed_source_needs_another_and_is_left_alone(db, options):
    db.run("""CREATE TABLE s (id, v) AS VALUES (1, 'event'); CREATE VIEW shown AS TABLE s;
              CREATE TABLE copy (id, v) AS VALUES (2, 'copied')""")
    make_table(db, mode="incremental", **options)
    with refused("needs a source"):
        db.call("resync", "t")
    db.call("resync", "t", source="copy")
    assert [content(db, table=table) for table in ("t", "s", "copy")] == [
        [(2, "copied")], [(1, "event")], [(2, "copied")]]
