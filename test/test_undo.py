"""undo reverses a whole load, or nothing."""

import pytest

from support.steering import content, counts, load_rows, make_psa, make_table, refused, snapshot, undo

OPEN_REJECTS = "SELECT id FROM t_reject WHERE resolved_by_load_id IS NULL"


@pytest.fixture
def mixed(db):
    """A load that updated 1, deleted 2 and inserted 4."""
    make_table(db)
    load_rows(db, (1, "a"), (2, "b"), (3, "c"))
    return load_rows(db, (1, "A"), (3, "c"), (4, "d"))


def test_undo_is_a_new_load(db, mixed):
    reversal = undo(db, mixed)
    assert counts(reversal) == ("succeeded", 1, 1, 1, 0)
    assert content(db, "id, v, row_load_id") == [(1, "a", reversal.load_id), (2, "b", reversal.load_id), (3, "c", 1)]
    assert db.value("SELECT count(*) FROM t_history") == 4
    with refused("undone already"):
        undo(db, mixed)
    undo(db, reversal)
    assert content(db) == [(1, "A"), (3, "c"), (4, "d")]


def test_whole_rows_come_back_whatever_the_options(db):
    make_table(db, "n int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, id int UNIQUE, v text UNIQUE, seq int, seen text",
               key=["id"], order_by=["seq"], untracked_columns=["seen"], protect=True, reuse_deleted_values=True)
    load_rows(db, (1, "a", 1, "x"), (2, "b", 1, "x"), (3, "c", 1, "x"))
    before = content(db, "n, id, v, seq, seen")
    load = load_rows(db, (1, "b", 2, "y"), (3, "c", 1, "y"), (4, "a", 1, "y"))
    db.register("t", reuse_deleted_values=False)
    assert counts(undo(db, load)) == ("succeeded", 1, 1, 1, 0)
    assert content(db, "n, id, v, seq, seen") == before


@pytest.mark.parametrize("since", [
    "INSERT INTO t_staging VALUES (1, 'later'); SELECT loadguard.load('t', mode => 'incremental')",
    "INSERT INTO t_staging VALUES (4, 'later'); SELECT loadguard.load('t', mode => 'incremental')",
    "INSERT INTO t_staging VALUES (2, 'back'); SELECT loadguard.load('t', mode => 'incremental');"
    "INSERT INTO t_staging VALUES (1, 'A'), (3, 'c'), (4, 'd'); SELECT loadguard.load('t')",
    "UPDATE t SET v = 'by hand' WHERE id = 1",
    "UPDATE t SET v = 'by hand' WHERE id = 4",
    "DELETE FROM t WHERE id = 1",
    "DELETE FROM t WHERE id = 4",
    "INSERT INTO t VALUES (2, 'by hand')",
    """SELECT loadguard.erase('t', '{"id": 2}')""",
])
def test_refused_over_later_changes(db, mixed, since):
    db.run(since)
    before = content(db)
    with refused("cannot undo .* since"):
        undo(db, mixed)
    assert content(db) == before


@pytest.mark.parametrize("upkeep", ["VACUUM FREEZE t", "VACUUM FULL t", "ALTER TABLE t ALTER id TYPE bigint"])
def test_later_changes_to_other_rows_stay(db, mixed, upkeep):
    load_rows(db, (3, "later"), mode="incremental")
    db.run(upkeep)
    undo(db, mixed)
    assert content(db) == [(1, "a"), (2, "b"), (3, "later")]


def test_large_first_load(db):
    make_table(db)
    db.run("INSERT INTO t_staging SELECT generate_series(1, 5000)")
    load = db.load("t")
    with refused("1 of its rows has changed"), db.transaction():
        db.run("UPDATE t SET v = 'by hand' WHERE id = 1")
        undo(db, load)
    assert counts(undo(db, load)) == ("succeeded", 0, 0, 5000, 0)


def test_column_added_since_is_left_alone(db, mixed):
    db.run("ALTER TABLE t ADD w text DEFAULT 'default'; ALTER TABLE t RENAME w TO x")
    undo(db, mixed)
    assert db.column("SELECT x FROM t") == ["default"] * 3


def test_refused_if_an_old_value_did_not_survive_a_retype(db):
    make_table(db)
    load_rows(db, (1, "not a number"))
    load = load_rows(db, (1, "1"))
    db.run("ALTER TABLE t ALTER v TYPE int USING v::int")
    with refused("does not fit its new type"):
        undo(db, load)


@pytest.mark.parametrize("obstacle", [
    "CREATE TABLE child (id int REFERENCES t); INSERT INTO child VALUES (4)",
    "ALTER TABLE t ADD CHECK (v <> 'b')",
    "CREATE FUNCTION skip() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';"
    "CREATE TRIGGER skip BEFORE DELETE ON t FOR EACH ROW EXECUTE FUNCTION skip()",
])
def test_all_or_nothing(db, mixed, obstacle):
    db.run(obstacle)
    reversal = undo(db, mixed)
    assert reversal.status == "failed" and "all or nothing" in reversal.message
    assert content(db) == [(1, "A"), (3, "c"), (4, "d")]
    assert db.rows("TABLE t_reject") == []


def test_bookmark_and_watermark_only_go_back(db):
    db.run("CREATE TABLE s (id int, v text)")
    make_table(db, source="s", mode="incremental", watermark_column="id")
    load_rows(db, (9, "a"), source="s")
    marks = "SELECT bookmark_at, watermark FROM loadguard.refresh_bookmark"
    before = db.row(marks)
    second = load_rows(db, (10, "b"), source="s")
    third = load_rows(db, (11, "c"), source="s")
    undo(db, second)
    assert db.row(marks) == before
    undo(db, third)
    assert db.row(marks) == before


def test_rejects_are_as_before_the_load(db):
    make_table(db, "id int PRIMARY KEY, v text NOT NULL", mode="incremental")
    load_rows(db, (1, None))
    load = load_rows(db, (1, "a"), (2, None))
    assert db.column(OPEN_REJECTS) == [2]
    undo(db, load)
    assert db.column(OPEN_REJECTS) == [1]


def test_downstream_sees_it(db, mixed):
    db.run("CREATE TABLE copy (id int PRIMARY KEY, v text);"
           "CREATE VIEW fresh AS SELECT id, v FROM t WHERE row_updated_at > (SELECT loadguard.bookmark('copy'));"
           "CREATE VIEW gone AS SELECT id FROM t_history WHERE ended_by = 'delete'")
    db.register("copy", source="fresh", delete_source="gone", mode="incremental")
    db.load("copy")
    undo(db, mixed)
    db.load("copy")
    assert content(db, table="copy") == content(db)


def test_what_cannot_be_undone(db, mixed):
    with refused("its status is dry_run"):
        undo(db, load_rows(db, (1, "a"), dry_run=True))
    with refused("does not exist"):
        db.call("undo", 999)
    db.call("erase", "t", '{"id": 3}')
    with refused("was an erasure"):
        db.call("undo", db.value("SELECT max(load_id) FROM loadguard.load_log"))
    make_psa(db)
    with refused("(?s)Persistent Staging Area.*loadguard.erase"):
        undo(db, snapshot(db, (1, "a")))


def rewrite(db, assignment):
    db.run(f"CREATE FUNCTION rewrite() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN {assignment}; RETURN NEW; END$$;"
           "CREATE TRIGGER rewrite BEFORE INSERT OR UPDATE ON t FOR EACH ROW EXECUTE FUNCTION rewrite()")


@pytest.mark.parametrize("rows", [[(1, 2000), (2, 50000)], [(2, 50000)]], ids=["update", "delete"])
def test_trigger_that_would_convert_a_value_again_fails_the_undo(db, rows):
    make_table(db, "id int PRIMARY KEY, v int")
    rewrite(db, "NEW.v := NEW.v / 100")
    load_rows(db, (1, 1000), (2, 50000))
    load = load_rows(db, *rows)
    before = content(db)
    reversal = undo(db, load)
    assert (reversal.status, content(db)) == ("failed", before) and "has rewritten values" in reversal.message
    db.run("ALTER TABLE t DISABLE TRIGGER rewrite")
    assert (undo(db, load).status, content(db)) == ("succeeded", [(1, 10), (2, 500)])


@pytest.mark.parametrize("column, assignment, options, warns", [
    ("w timestamptz", "NEW.w := clock_timestamp()", {}, True),
    ("w float8", "NEW.w := random()", {"untracked_columns": ["w"]}, True),
    ("w text", "NEW.w := upper(NEW.v)", {}, False),
])
def test_trigger_may_keep_a_stamp_or_a_computed_column(db, column, assignment, options, warns):
    make_table(db, f"id int PRIMARY KEY, v text, {column}", **options)
    rewrite(db, assignment)
    load_rows(db, (1, "a", None))
    load = load_rows(db, (1, "b", None))
    db.notices.clear()
    assert (undo(db, load).status, content(db)) == ("succeeded", [(1, "a")])
    assert any("has rewritten timestamps" in notice for notice in db.notices) == warns


def test_trigger_that_would_convert_a_key_again_fails_the_undo(db):
    make_table(db, "id int PRIMARY KEY, v text")
    load_rows(db, (1, "a"), (2, "b"))
    load = load_rows(db, (2, "b"))
    rewrite(db, "NEW.id := NEW.id + 100")
    reversal = undo(db, load)
    assert (reversal.status, content(db)) == ("failed", [(2, "b")]) and "has rewritten values" in reversal.message
