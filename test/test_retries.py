"""A retried reject never overrides what has happened to its key since, and undone loads do not count."""

import pytest

from support.steering import undo

FEED = {"source": "s", "mode": "incremental", "consume_source": True, "delete_flag": "op"}


def feed(db, *rows, target="t"):
    db.run(f"INSERT INTO s VALUES {', '.join(rows)}")
    result = db.load(target)
    assert result.status == "succeeded"
    return result


def retry(db, target="t"):
    result = db.call("retry_rejects", target)[0]
    assert result.status == "succeeded"
    return result


def open_rejects(db):
    return db.value("SELECT count(*) FROM t_reject WHERE resolved_by_load_id IS NULL")


def block_delete(db, **options):
    db.run("CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE s (id int, ts int, op text); CREATE TABLE gone (id int)")
    db.register("t", source="s", mode="incremental", watermark_column="ts", on_new_column="ignore", **options)
    feed(db, "(1, 1, 'u')", "(2, 2, 'u')")
    db.run("CREATE TABLE child (id int PRIMARY KEY)")
    db.register("child")
    db.run("ALTER TABLE child ADD FOREIGN KEY (id) REFERENCES t; INSERT INTO child VALUES (1)")


@pytest.mark.parametrize("options", [{}, {"delete_flag": "op"}])
@pytest.mark.parametrize("is_still_listed", [True, False])
def test_blocked_delete_is_dropped_when_the_source_has_the_key_again(db, is_still_listed, options):
    block_delete(db, delete_source="gone", **options)
    db.run("DELETE FROM s WHERE id = 1; INSERT INTO gone VALUES (1)")
    assert db.load("t").rows_rejected == 1
    db.run("DELETE FROM child; DELETE FROM gone WHERE NOT " + str(is_still_listed))
    assert feed(db, "(1, 1, 'u')").rows_deleted == 0
    assert open_rejects(db) == 0


def test_retry_rejects_too_spares_a_key_that_the_source_has_again(db):
    block_delete(db, delete_source="gone")
    db.run("DELETE FROM s WHERE id = 1; INSERT INTO gone VALUES (1)")
    assert db.load("t").rows_rejected == 1
    db.run("DELETE FROM child; INSERT INTO s VALUES (1, 1, 'u')")
    assert (retry(db).rows_deleted, open_rejects(db)) == (0, 0)


@pytest.mark.parametrize("delete, deleted", [("('1000', '03/04/2025', 'd')", 1), ("('1000', '03/01/2025', 'd')", 0),
                                             ("('1,000', NULL, 'd')", 1)])
def test_flagged_delete_that_did_not_convert_is_retried_in_its_place(db, delete, deleted):
    db.run("CREATE TABLE t (id int PRIMARY KEY, day date); CREATE TABLE s (id text, day text, op text)")
    db.register("t", order_by=["day"], **FEED)
    feed(db, "('1000', '2025-02-01')")
    assert feed(db, delete).rows_rejected == 1
    db.register("t", date_order="DMY", decimal_mark=".")
    assert retry(db).rows_deleted == deleted


def test_retry_gives_the_default_to_a_column_that_its_load_ignored(db):
    db.run("CREATE TABLE t (id int PRIMARY KEY, n int NOT NULL); CREATE TABLE s (id int, n int, extra text, op text)")
    db.register("t", on_new_column="ignore", **FEED)
    feed(db, "(1, NULL, 'x')")
    db.run("ALTER TABLE t ADD extra text DEFAULT 'default'")
    db.run("UPDATE t_reject SET n = 1, extra = NULL")
    retry(db)
    assert db.value("SELECT extra FROM t") == "default"


def test_blocked_flagged_delete_applies_though_the_feed_still_lists_the_key(db):
    block_delete(db, delete_flag="op", order_by=["ts"])
    assert feed(db, "(1, 3, 'd')", "(2, 4, 'u')").rows_rejected == 1
    db.run("DELETE FROM child")
    assert db.load("t").rows_deleted == 1


@pytest.mark.parametrize("undos, value", [(1, "second"), (2, "third"), (3, "second")])
def test_reject_that_an_undo_reopens_is_applied(db, undos, value):
    db.run("CREATE TABLE parent (id int PRIMARY KEY); INSERT INTO parent VALUES (1);"
           "CREATE TABLE t (id int PRIMARY KEY, p int REFERENCES parent, v text); CREATE TABLE s (LIKE t, op text)")
    db.register("t", **FEED)
    feed(db, "(1, 1, 'first')")
    assert feed(db, "(1, 2, 'second')").rows_rejected == 1
    load = feed(db, "(1, 1, 'third')")
    for _ in range(undos):
        load = undo(db, load)
    db.run("INSERT INTO parent VALUES (2)")
    feed(db, "(2, 1, 'other')")
    assert (db.value("SELECT v FROM t WHERE id = 1"), open_rejects(db)) == (value, 0)


def reject_unreadable_key(db):
    db.run("CREATE TABLE t (id int PRIMARY KEY, v text); CREATE TABLE s (id text, v text, op text)")
    db.register("t", **FEED)
    assert feed(db, "('1,000', 'old')").rows_rejected == 1
    db.register("t", decimal_mark=".")


def test_retry_does_not_bring_back_a_key_that_was_deleted_since(db):
    reject_unreadable_key(db)
    feed(db, "('1000', 'new')")
    feed(db, "('1000', NULL, 'd')")
    assert retry(db).rows_unchanged == 1
    assert (db.rows("TABLE t"), open_rejects(db)) == ([], 0)


def test_retry_does_not_overwrite_a_newer_version_that_an_undo_restored(db):
    reject_unreadable_key(db)
    feed(db, "('1000', 'new')")
    undo(db, feed(db, "('1000', 'wrong')"))
    assert retry(db).rows_unchanged == 1
    assert db.value("SELECT v FROM t") == "new"


def test_retry_that_was_undone_can_be_made_again(db):
    reject_unreadable_key(db)
    undo(db, retry(db))
    assert retry(db).rows_inserted == 1


def test_undone_flagged_delete_holds_back_no_version(db):
    db.run("CREATE TABLE t (id int PRIMARY KEY, seq int); CREATE TABLE s (LIKE t, op text)")
    db.register("t", order_by=["seq"], **FEED)
    feed(db, "(1, 1)")
    undo(db, feed(db, "(1, 999, 'd')"))
    feed(db, "(1, 3, 'd')")
    assert feed(db, "(1, 2)").rows_unchanged == 1
    assert feed(db, "(1, 4)").rows_inserted == 1


@pytest.mark.parametrize("changes, columns", [
    (["RENAME a TO c", "ADD a int"], "c, b, a"),
    (['ADD "A" int'], 'a, b, "A"'),
    (["RENAME a TO c", "RENAME b TO a", "RENAME c TO b"], "b, a, NULL")])
def test_retry_follows_a_column_whose_old_name_is_used_again(db, changes, columns):
    db.run("CREATE TABLE t (id int PRIMARY KEY, a int, b int)")
    db.register("t", text_staging=True, mode="incremental")
    db.run("INSERT INTO t_staging VALUES (1, '1,000', '2,000')")
    db.load("t")
    for change in changes:
        db.run(f"ALTER TABLE t {change}")
    db.register("t", decimal_mark=".")
    retry(db)
    assert db.row(f"SELECT {columns} FROM t") == (1000, 2000, None)


def make_psa(db, columns, **options):
    db.run(f"CREATE TABLE s (id int, v int{columns})")
    db.call("register_psa", "p", "s", ["id"], consume_source=True, **options)
    db.run("ALTER TABLE p ADD CHECK (v > 0)")


@pytest.mark.parametrize("values", [(-2, 3, 4), (2, -1, 3), (2, 3, -4), (2, -3, -4, 5), (-2, -3, 4, -5, -6)])
def test_retried_records_take_their_places_among_those_of_their_batch(db, values):
    make_psa(db, ", source_timestamp timestamptz")
    feed(db, "(1, 1, '2024-01-01')", target="p")
    feed(db, *(f"(1, {v}, '2025-01-0{day}')" for day, v in enumerate(values, 1)), "(2, 1, '2025-01-02')", target="p")
    db.run("UPDATE p_reject SET v = -v")
    assert retry(db, "p").rows_rejected == 0
    assert db.column("SELECT v FROM p WHERE id = 1 ORDER BY inscription_timestamp, inscription_record_id") == [
        1, *map(abs, values)]


@pytest.mark.parametrize("options", [{"order_by": ["seq"]}, {"untracked_columns": ["seq"]}])
def test_retry_before_a_dropped_repeat_warns(db, options):
    make_psa(db, ", seq int", **options)
    for record in ("(1, 1, 1)", "(1, -2, 2)", "(1, 1, 3)"):
        feed(db, record, target="p")
    db.run("UPDATE p_reject SET v = 2")
    assert "came late" in retry(db, "p").message


def test_old_event_that_stays_in_the_source_does_not_hold_up_a_retry(db):
    db.run("""CREATE TABLE parents (id int PRIMARY KEY); CREATE TABLE s (id int, seq int, parent int);
              CREATE TABLE t (id int PRIMARY KEY, seq int, parent int REFERENCES parents)""")
    db.register("t", source="s", mode="incremental", order_by=["seq"])
    feed(db, "(1, 1, NULL)")
    feed(db, "(1, 2, 7)")
    db.run("DELETE FROM s WHERE seq = 2; INSERT INTO parents VALUES (7)")
    db.load("t")
    assert (db.rows("SELECT id, seq, parent FROM t"), open_rejects(db)) == ([(1, 2, 7)], 0)


def test_retried_delete_adds_its_position_to_one_of_its_load_that_had_none(db):
    db.run("CREATE TABLE t (id int PRIMARY KEY, seq int); CREATE TABLE s (id text, seq int, op text)")
    db.register("t", order_by=["seq"], **FEED)
    feed(db, "('1', NULL, 'd')", "('?', 5, 'd')")
    db.run("UPDATE t_reject SET id = 1")
    retry(db)
    assert feed(db, "('1', 4, 'u')").rows_inserted == 0


def test_retry_warns_if_the_delete_source_may_have_listed_an_unreadable_key(db):
    db.run("CREATE TABLE t (day date PRIMARY KEY); CREATE TABLE gone (day date)")
    db.register("t", mode="incremental", delete_source="gone")
    db.call("load_file", "t", content=b"day\n03/04/2025\n")
    db.run("INSERT INTO gone VALUES ('2025-04-03')")
    db.call("load_file", "t", content=b"day\n2025-01-02\n")
    db.run("DELETE FROM gone")
    db.register("t", date_order="DMY")
    assert "a reject that had no key" in retry(db).message


@pytest.mark.parametrize("is_set_first", [True, False])
def test_epoch_unit_knows_a_renamed_column_by_its_new_name(db, is_set_first):
    db.run("CREATE TABLE t (id int PRIMARY KEY, at timestamp); CREATE TABLE s (p jsonb)")
    db.register("t", source="s", mode="incremental", consume_source=True, payload_column="p", column_map='{"ts": "at"}')
    feed(db, """('{"id": 1, "ts": 1700000000000}')""")
    steps = [lambda: db.register("t", epoch_unit='{"at": "ms"}' if is_set_first else '{"seen_at": "ms"}'),
             lambda: db.run("ALTER TABLE t RENAME at TO seen_at")]
    for step in steps[::1 if is_set_first else -1]:
        step()
    retry(db)
    assert db.column("SELECT seen_at::text FROM t") == ["2023-11-14 22:13:20"]


def test_retry_in_which_nothing_passes_leaves_the_load_before_it_the_latest(db):
    db.run("CREATE TABLE t (id int PRIMARY KEY, n int NOT NULL); CREATE TABLE s (id int, n int, op text)")
    db.register("t", **FEED)
    feed(db, "(1, 1)")
    feed(db, "(1, NULL)")
    closing = feed(db, "(1, 1)")
    assert (open_rejects(db), retry(db).rows_staged) == (0, 0)
    undo(db, closing)
    assert open_rejects(db) == 1


def test_retry_in_which_nothing_passes_leaves_a_held_load_of_the_past_approvable(db):
    db.run("CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE s (id) AS VALUES (1)")
    db.register("t", source="s")
    held = db.load("t", dry_run=True, effective_at="2020-01-01")
    retry(db)
    assert db.call("approve", held.load_id)[0].rows_inserted == 1


def test_retry_of_a_psa_rounds_nothing(db):
    db.run("""CREATE TABLE t (id int, n numeric(9, 2), at timestamp(0)); CREATE TABLE s (id, n, at) AS
              VALUES (1, 1.255, NULL), (2, NULL, timestamp '2025-12-31 23:59:59.6')""")
    db.call("register_psa", "t", source="s", key="{id}", consume_source=True)
    assert (db.load("t").rows_rejected, retry(db).rows_rejected) == (2, 2)
    db.run("ALTER TABLE t ALTER n TYPE numeric, ALTER at TYPE timestamp")
    retry(db)
    assert db.rows("SELECT n::text, at::text FROM t ORDER BY id") == [("1.255", None), (None, "2025-12-31 23:59:59.6")]


@pytest.mark.parametrize("narrow", ["varchar(4)", "char(4)"])
def test_retry_drops_the_padding_of_a_char_and_of_nothing_else(db, narrow):
    db.run(f"""CREATE TABLE t (id int PRIMARY KEY, code {narrow}, name varchar(4));
              CREATE TABLE s (id, code, name) AS VALUES (1, 'LONGER'::char(9), 'Bernard ')""")
    db.register("t", source="s", mode="incremental")
    db.load("t")
    db.run("ALTER TABLE t ALTER code TYPE text, ALTER name TYPE text")
    retry(db)
    assert db.rows("SELECT code, name FROM t") == [("LONGER", "Bernard ")]
    assert db.load("t").rows_unchanged == 1


@pytest.mark.parametrize("value", [
    "timestamp '2025-01-01 10:00'", "timestamptz '2025-01-01 10:00+01'", "ARRAY[1, 2, 3]", "true", "1.50",
    "1e30::float8", "interval '1 day 2 hours'",
    "'\\x0102'::bytea", """'{"a": [1]}'::jsonb""", """'"quoted"'::jsonb""", "12.5::money",
    "ROW(1, 'a b')::pair", "'{happy}'::mood[]"])
def test_retry_spells_a_typed_value_as_a_load_does(db, value):
    db.run("CREATE TYPE pair AS (a int, b text); CREATE TYPE mood AS ENUM ('happy')")
    db.run(f"CREATE TABLE t (id int PRIMARY KEY, v varchar(2)); CREATE TABLE s (id, v) AS VALUES (1, {value})")
    db.register("t", source="s", mode="incremental")
    assert db.load("t").rows_rejected == 1
    db.run("ALTER TABLE t ALTER v TYPE text")
    assert retry(db).rows_inserted == 1
    assert db.load("t").rows_unchanged == 1


def test_retry_of_a_psa_gives_a_volatile_default_to_the_records_that_lack_the_column(db):
    db.run("CREATE TABLE t (id int, v int, draw float DEFAULT random())")
    db.call("register_psa", "t", key="{id}")
    db.call("load_file", "t", content=b"id,v\n1,x\n")
    db.call("load_file", "t", content=b"id,v,draw\n2,x,7\n")
    db.run("UPDATE t_reject SET v = 1")
    retry(db)
    assert db.column("SELECT floor(draw) FROM t ORDER BY id") == [0, 7]


@pytest.mark.parametrize("untracked", [[], ["notes"]])
def test_repeat_that_a_retry_brings_back_has_its_nulls_but_no_column_that_came_later(db, untracked):
    db.run("CREATE TABLE t (id int, v int, notes text DEFAULT 'none', seq int)")
    db.call("register_psa", "t", key="{id}", order_by=["seq"], untracked_columns=untracked)
    db.call("load_file", "t", content=b"id,v,notes,seq\n1,1,,1\n1,x,,2\n1,1,,3")
    db.run("ALTER TABLE t ADD tier text DEFAULT 'basic'")
    db.call("load_file", "t", content=b"id,v,notes,seq,tier\n2,1,,4,gold")
    db.run("UPDATE t_reject SET v = 2")
    retry(db)
    assert db.rows("SELECT v, notes, tier, seq FROM t_current WHERE id = 1") == [(1, None, "basic", 3)]
