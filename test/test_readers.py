"""diff, as_of, row_timeline, the views, status and suggest_thresholds."""

from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from models.trials import NO_THRESHOLDS, spill_everything
from support.steering import approve, content, counts, load_rows, make_psa, make_table, refused, snapshot, undo

FIRST = [(1, "a"), (2, "b"), (3, "c")]
SECOND = [(1, "A"), (3, "c"), (4, None)]
DIFFERENCE = [
    ("update", {"id": 1}, {"v": {"old": "a", "new": "A"}}),
    ("delete", {"id": 2}, {"id": {"old": 2, "new": None}, "v": {"old": "b", "new": None}}),
    ("insert", {"id": 4}, {"id": {"old": None, "new": 4}}),
]


@pytest.fixture(params=["t", "p"])
def table(request, db):
    """The name of a keyed table or of a PSA, and a function that loads an extract into it."""
    if request.param == "t":
        make_table(db)
        return "t", lambda rows, **arguments: load_rows(db, *rows, **arguments)
    make_psa(db)
    return "p", lambda rows, **arguments: snapshot(db, *rows, **arguments)


def as_of(db, name, instant):
    return db.rows(f"SELECT id, v FROM loadguard.as_of(NULL::{name}, %s) ORDER BY id", [instant])


def test_diff_is_the_same_held_applied_and_long_after(db, table):
    name, load = table
    load(FIRST)
    held = load(SECOND, dry_run=True)
    assert db.call("diff", held.load_id) == DIFFERENCE
    assert db.call("diff_summary", held.load_id) == [("v", 1)]
    applied = approve(db, held)
    assert db.call("diff", applied.load_id) == DIFFERENCE
    load([(1, "later"), (2, "later"), (4, "later")])
    db.run(f"VACUUM FULL {name}")
    db.run(f"ALTER TABLE {name} ADD w int DEFAULT 1")
    assert db.call("diff", applied.load_id) == DIFFERENCE
    assert db.call("diff_summary", applied.load_id) == [("v", 1)]
    with refused("approved already"):
        db.call("diff", held.load_id)


def test_diff_goes_by_what_a_change_is(db):
    make_table(db, "id int PRIMARY KEY, n numeric, j json, i interval, v text")
    load_rows(db, (1, "8.5", '{"a": 1}', "1 day", None), (2, 1, None, None, None))
    held = load_rows(db, (1, "8.50", '{"a": 1}', "24 hours", ""), (2, 1, None, None, "x"), dry_run=True)
    assert db.call("diff_summary", held.load_id) == [("v", 2), ("i", 1)]


def test_diff_of_a_held_load_that_writes_no_column(db):
    make_table(db)
    load_rows(db, *FIRST)
    db.run("CREATE TABLE child (id int REFERENCES t); INSERT INTO child VALUES (2)")
    load_rows(db, FIRST[0], FIRST[2])
    db.run("DROP TABLE child")
    (held,) = db.call("retry_rejects", "t", dry_run=True)
    assert db.call("diff", held.load_id) == [DIFFERENCE[1]]
    assert counts(approve(db, held)) == ("succeeded", 0, 0, 1, 0)
    assert db.call("open_rejects", "t") == [(0,)]


def test_loads_with_nothing_to_show_are_refused(db):
    make_table(db)
    with refused("its status is skipped"):
        db.call("diff", db.load("t").load_id)
    with refused("does not exist"):
        db.call("diff_summary", 999)


def test_as_of(db, table):
    name, load = table
    load(FIRST, effective_at="2020-01-01")
    load(SECOND, effective_at="2021-01-01")
    assert as_of(db, name, "2019-12-31") == []
    assert as_of(db, name, "2020-01-01") == as_of(db, name, "2020-12-31 23:59:59.999999") == FIRST
    assert as_of(db, name, "2021-01-01") == as_of(db, name, "infinity") == SECOND
    with refused("must not be NULL"):
        as_of(db, name, None)
    with refused("row type"):
        db.call("as_of", 1, "now")


def test_purged_history_is_refused(db):
    make_table(db, history_retention="1 day")
    first = load_rows(db, *FIRST, effective_at="2020-01-01")
    second = load_rows(db, *SECOND, effective_at="2021-01-01")
    db.call("purge")
    assert as_of(db, "t", "2021-01-01") == SECOND
    for call in (lambda: as_of(db, "t", "2020-06-01"), lambda: db.call("diff", first.load_id),
                 lambda: db.call("diff", second.load_id), lambda: undo(db, second)):
        with refused("purged"):
            call()


def test_row_timeline(db, table):
    name, load = table
    db.run(f"ALTER TABLE {name} ADD CHECK (v <> 'bad')")
    loads = [load([(9, "x")] + rows).load_id for rows in ([(1, "a")], [(1, "b")], [(1, "bad")], [], [(1, "c")])]
    load([(9, "x"), (1, "bad")], dry_run=True)
    db.run(f"ALTER TABLE {name} ADD later int DEFAULT 1")
    events = db.call("row_timeline", name, '{"id": 1}')
    assert [event.operation for event in events] == ["insert", "update", "reject", "delete", "insert"]
    assert [event.load_id for event in events] == loads
    assert {event.run_by for event in events} == {db.value("SELECT current_user")}
    assert (events[1].changes, events[2].reject_reason) == ({"v": {"old": "a", "new": "b"}}, "check")
    assert list(events[4].changes) == ["v", "id"]
    with refused("exactly the key"):
        db.call("row_timeline", name, '{"v": "a"}')


def test_views(db, table):
    name, load = table
    db.call("create_views", name)
    db.call("create_views", name)
    load(FIRST, effective_at="2020-01-01")
    load(SECOND, effective_at="2021-01-01")
    for instant, rows in (("2020-06-01", FIRST), ("2021-01-01", SECOND)):
        assert db.rows(f"SELECT id, v FROM {name}_versions WHERE valid_from <= %s AND %s < valid_to ORDER BY id",
                       [instant, instant]) == rows
    assert db.rows(f"SELECT id, operation, v FROM {name}_changes WHERE changed_at > '2020-06-01' ORDER BY 1, 2") == [
        (1, "update", "A"), (1, "update_old", "a"), (2, "delete", "b"), (4, "insert", None)]
    db.run("SET enable_seqscan = off")
    plan = db.column(f"EXPLAIN SELECT * FROM {name}_changes WHERE changed_at > '2020-06-01'")
    assert sum("Index Cond: (row_" in line for line in plan) == (3 if name == "t" else 2)


def test_views_follow_the_table(db, table):
    name, load = table
    load(FIRST)
    db.call("create_views", name)
    for change in ("ADD valid_from int", "ADD operation int", "RENAME v TO w", "ALTER w TYPE varchar(9)",
                   "DROP operation", "RENAME TO u"):
        db.run(f"ALTER TABLE {name} {change}")
    assert content(db, "id, w, target_valid_from", "u_versions") == [row + (None,) for row in FIRST]
    assert content(db, "id, w", "u_changes") == FIRST
    db.run("DROP TABLE u")
    assert db.value("SELECT to_regclass('u_versions')") is None


def test_awkward_names_types_and_search_path(db):
    db.run("""CREATE EXTENSION citext; CREATE DOMAIN needed AS int NOT NULL;
              CREATE TABLE t (gone int, "Key {}" citext, part int, load_id needed, ended_by point, name text, o int,
                              PRIMARY KEY (part, "Key {}")) PARTITION BY HASH (part);
              ALTER TABLE t DROP gone;
              CREATE TABLE t0 PARTITION OF t FOR VALUES WITH (MODULUS 2, REMAINDER 0);
              CREATE TABLE t1 PARTITION OF t FOR VALUES WITH (MODULUS 2, REMAINDER 1)""")
    db.register("t")
    db.call("create_views", "t")
    load_rows(db, ("k", 1, 1, "(1,1)"), ("l", 2, 1, None), effective_at="2020-01-01")
    held = load_rows(db, ("K", 1, 2, "(1,2)"), ("m", 3, 1, None), dry_run=True)
    db.run("SET search_path = ''")
    applied = approve(db, held)
    assert db.call("diff_summary", applied.load_id) == [("Key {}", 1), ("ended_by", 1), ("load_id", 1)]
    assert len(db.call("diff", applied.load_id)) == 3
    assert counts(undo(db, applied)) == ("succeeded", 1, 1, 1, 0)
    columns = '"Key {}"::text AS key, load_id, ended_by::text'
    assert db.rows(f"SELECT {columns} FROM loadguard.as_of(NULL::public.t, '2020-01-01') ORDER BY 1") == db.rows(
        f"SELECT {columns} FROM public.t ORDER BY 1") == [("k", 1, "(1,1)"), ("l", 1, None)]
    assert len(db.call("row_timeline", "public.t", '{"Key {}": "K", "part": 1}')) == 3
    assert db.call("erase", "public.t", '{"ended_by": "(1,1)"}')[:3] == [
        ("public.t", 1), ("public.t_staging", 0), ("public.t_history", 2)]


def test_psa_with_timestamps_of_its_own(db):
    db.run("CREATE TABLE l (id int, v text, inscription_timestamp timestamp, change_data_indicator text)")
    db.call("register_psa", "p", "l", ["id"], time_zone="Asia/Tokyo")
    db.call("create_views", "p")
    snapshot(db, (1, "a", "2020-01-01", "C"))
    held = snapshot(db, (1, "b", "2020-02-01", "C"), (1, None, "2020-03-01", "D"), (1, "b", "2020-04-01", "C"),
                    dry_run=True)
    reviewed = db.call("diff", held.load_id)
    assert [row.operation for row in reviewed] == ["update", "delete", "insert"]
    assert db.call("diff", approve(db, held).load_id) == reviewed
    assert [as_of(db, "p", f"2020-{day} 00:00+09") for day in ("01-31", "02-01", "03-01", "04-01")] == [
        [(1, "a")], [(1, "b")], [], [(1, "b")]]
    assert db.column("SELECT valid_to = '2020-02-01 00:00+09' FROM p_versions WHERE v = 'a'") == [True]


def test_wide_table_with_generated_columns_that_spills(db):
    kind = "VIRTUAL" if db.major_version >= 18 else "STORED"
    make_table(db, f"id int PRIMARY KEY, v text, g text GENERATED ALWAYS AS (v || '!') {kind}, "
               + ", ".join(f"c{number} int" for number in range(900)), **NO_THRESHOLDS)
    spill_everything(db)
    db.run("INSERT INTO t_staging SELECT g, 'a' FROM generate_series(1, 600) g")
    db.load("t", effective_at="2020-01-01")
    db.run("INSERT INTO t_staging (id, v, c899) SELECT g, 'b', 1 FROM generate_series(201, 900) g")
    applied = approve(db, db.load("t", dry_run=True))
    assert db.call("diff_summary", applied.load_id) == [("c899", 400), ("g", 400), ("v", 400)]
    differences = db.call("diff", applied.load_id)
    assert (len(differences), sorted(differences[200].changes)) == (900, ["c899", "g", "v"])
    assert db.call("row_timeline", "t", '{"id": 201}')[1].changes == differences[200].changes
    assert counts(undo(db, applied)) == ("succeeded", 200, 400, 300, 0)
    assert content(db, "id, g") == content(db, "id, g", "loadguard.as_of(NULL::t, '2020-01-01')")


def test_readers_work_on_a_standby(start_server):
    primary = start_server()
    with primary.connect() as db:
        make_table(db)
        load_rows(db, *FIRST)
        load = load_rows(db, *SECOND)
    with start_server(standby_of=primary).connect() as db:
        assert (db.call("diff", load.load_id), as_of(db, "t", "infinity")) == (DIFFERENCE, SECOND)
        assert len(db.call("row_timeline", "t", '{"id": 1}')) == 2
        assert db.value("SELECT outcome FROM loadguard.status") == "succeeded"
        with refused("standby"):
            undo(db, load)


def test_readers_of_a_small_load_scan_nothing(db):
    make_table(db, **NO_THRESHOLDS)
    for value in ("a", "b"):
        db.run("INSERT INTO t_staging SELECT g, %s FROM generate_series(1, 30000) g", [value])
        db.load("t")
    small = load_rows(db, (5, "c"), (0, "c"), (-1, "c"), mode="incremental")
    load_rows(db, (0, "d"), mode="incremental")
    with db.connect() as reader, reader.transaction():
        assert len(reader.call("diff", small.load_id)) == 3
        assert len(reader.call("row_timeline", "t", '{"id": 5}')) == 3
        assert len(reader.rows("TABLE loadguard.status")) == 1
        assert reader.value("SELECT sum(pg_stat_get_xact_tuples_returned(oid)) FROM pg_class"
                            " WHERE relname ~ '^t(_|$)'") < 500


def test_status_and_suggestions(db):
    make_table(db, mode="incremental")

    def change(rows):
        db.run("INSERT INTO t_staging SELECT g, random() FROM generate_series(1, %s) g", [rows])
        return db.load("t")

    def status():
        return db.row("SELECT outcome, open_rejects, changes, unusual FROM loadguard.status")

    assert status() == (None, 0, None, False)
    assert db.call("suggest_thresholds", "t") == [(0, None, None, None, 20, 5, 5, None)]
    for rows in (1000, 20, 30, 20, 40):
        change(rows)
    assert status() == ("succeeded", 0, "█▂▂▂▂", False)
    odd = change(190)
    assert status().unusual
    undo(db, odd)
    (suggestion,) = db.call("suggest_thresholds", "t")
    assert suggestion[:7] == (4, 2, 0, 0, 9, 1, 1)
    db.run(suggestion.command)
    assert change(190).status == "aborted"
    assert (status().outcome, status().unusual) == ("aborted", True)
    load_rows(db, (None, "a"))
    assert status().open_rejects == 1
    assert db.value("SELECT success_age < '1 hour' FROM loadguard.status")


@pytest.mark.parametrize("access", [
    "SELECT 1",
    "GRANT SELECT (id) ON t TO reader",
    "GRANT ALL ON t TO reader; ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY one ON t USING (id = 1)",
])
def test_readers_need_the_whole_table(db, access):
    make_table(db)
    applied = load_rows(db, *FIRST).load_id
    held = load_rows(db, *SECOND, dry_run=True).load_id
    reader = db.as_role("reader")
    db.run(access)
    for call in (f"diff({held})", f"diff_summary({applied})", "as_of(NULL::t, now())", "suggest_thresholds('t')",
                 """row_timeline('t', '{"id": 2}')""", "open_rejects('t')", f"approve({held})", f"undo({applied})"):
        with refused("permission denied|row-level security"):
            reader.run(f"SELECT * FROM loadguard.{call}")
    assert reader.rows("TABLE loadguard.status") == []


def test_select_lets_a_role_read_but_not_steer(db):
    make_table(db)
    applied = load_rows(db, *FIRST)
    held = load_rows(db, *SECOND, dry_run=True)
    reader = db.as_role("reader")
    db.run("GRANT SELECT ON t TO reader")
    db.call("create_views", "t")
    assert reader.call("diff", held.load_id) == DIFFERENCE
    assert as_of(reader, "t", "now") == content(reader, table="t_versions") == FIRST
    assert len(reader.rows("TABLE loadguard.status")) == len(reader.call("suggest_thresholds", "t")) == 1
    for call in (lambda: approve(reader, held), lambda: undo(reader, applied),
                 lambda: reader.call("create_views", "t")):
        with refused("permission denied|must be owner"):
            call()
    db.run("GRANT ALL ON t TO reader")
    approve(reader, held)
    assert db.call("row_timeline", "t", '{"id": 4}')[0].run_by == "reader"
    with refused("must be owner"):
        reader.call("erase", "t", '{"id": 4}')


def test_everything_has_a_comment(db):
    assert db.column("""
        SELECT oid::regprocedure::text FROM pg_proc
        WHERE pronamespace = 'loadguard'::regnamespace AND obj_description(oid, 'pg_proc') IS NULL
        UNION ALL
        SELECT oid::regclass::text FROM pg_class
        WHERE relnamespace = 'loadguard'::regnamespace AND relkind IN ('r', 'v')
          AND obj_description(oid, 'pg_class') IS NULL
        UNION ALL
        SELECT format('%s.%s', relname, attname) FROM pg_class c JOIN pg_attribute ON attrelid = c.oid AND attnum > 0
        WHERE relnamespace = 'loadguard'::regnamespace AND col_description(c.oid, attnum) IS NULL
          AND relkind IN ('r', 'v', 'c')""") == []


@pytest.mark.parametrize("loss", ["SELECT loadguard.unregister('t')", "DROP TABLE t_history",
                                  "SELECT loadguard.unregister('t'); ALTER TABLE t RENAME TO u"])
def test_time_before_a_new_history_is_refused(db, loss):
    make_table(db)
    load_rows(db, (1, "a"))
    then = db.value("SELECT now()")
    load_rows(db, (1, "b"))
    db.run(loss)
    table = "u" if "RENAME" in loss else "t"
    db.register(table)
    with refused("purged or replaced"):
        db.rows(f"SELECT FROM loadguard.as_of(NULL::{table}, %s)", [then])
    assert db.column(f"SELECT v FROM loadguard.as_of(NULL::{table}, now())") == ["b"]


def test_updates_made_under_another_key_are_refused(db):
    make_table(db, "id int PRIMARY KEY, v text UNIQUE NOT NULL")
    inserts = load_rows(db, (1, "a"), (2, "b"))
    swap = load_rows(db, (1, "b"), (2, "a"))
    db.register("t", key=["v"])
    for function in ("diff", "diff_summary", "undo"):
        with refused("another key"):
            db.call(function, swap.load_id)
    assert len(db.call("diff", inserts.load_id)) == 2
    assert len(db.call("diff", load_rows(db, (3, "b"), (2, "a")).load_id)) == 1


def test_floats_show_whole_under_any_setting(db):
    make_table(db, "id int PRIMARY KEY, v float8")
    load_rows(db, (1, 0.1))
    update = load_rows(db, (1, 0.10000000000000002))
    db.run("SET extra_float_digits = 0")
    change = {"v": {"old": 0.1, "new": 0.10000000000000002}}
    assert db.call("diff", update.load_id)[0].changes == change
    assert db.call("row_timeline", "t", '{"id": 1}')[-1].changes == change


@pytest.mark.parametrize("is_psa", [False, True])
@pytest.mark.parametrize("refused_json", [r'{"a": "\u0000"}', r'"\ud800"', "1e1000000"])
@pytest.mark.parametrize("type, wrap", [("json", "%s::json"), ("document", "%s::document"),
                                        ("json[]", "ARRAY[%s::json]"), ("pair", "ROW(1, %s::json)::pair")])
def test_value_that_jsonb_refuses_shows_as_text(db, is_psa, refused_json, type, wrap):
    db.run(f"""CREATE DOMAIN document AS json; CREATE TYPE pair AS (n int, j json);
               CREATE TABLE l (id int, v {type}); CREATE TABLE t (LIKE l {'' if is_psa else ', PRIMARY KEY (id)'})""")
    db.call("register_psa" if is_psa else "register", "t", source="l", key=["id"], mode="full")
    db.run(f"INSERT INTO l VALUES (1, {wrap})", ['{"a": 1}'])
    old = db.value("SELECT to_jsonb(v) FROM l")
    db.load("t")
    db.run(f"DELETE FROM l; INSERT INTO l VALUES (1, {wrap})", [refused_json])
    changes = {"v": {"old": old, "new": db.value("SELECT v::text FROM l")}}
    for load in (lambda: db.load("t", dry_run=True), lambda: db.load("t")):
        load_id = load().load_id
        assert db.call("diff", load_id) == [("update", {"id": 1}, changes)]
        assert db.call("diff_summary", load_id) == [("v", 1)]
    assert db.call("row_timeline", "t", '{"id": 1}')[-1].changes == changes


def test_key_that_jsonb_refuses_shows_as_text(db):
    db.run(r"""CREATE TYPE mood AS ENUM ('odd');
               CREATE FUNCTION as_json(mood) RETURNS json LANGUAGE sql RETURN '"\u0000"'::json;
               CREATE CAST (mood AS json) WITH FUNCTION as_json(mood)""")
    make_table(db, "id mood PRIMARY KEY")
    assert db.call("diff", load_rows(db, ("odd",)).load_id)[0].key == {"id": "odd"}


@pytest.mark.parametrize("more_columns", [0, 750])
def test_diff_shows_each_deleted_row_with_a_null_key(db, more_columns):
    db.run(f"""CREATE TABLE t (id int UNIQUE, v text {''.join(f', c{i} int' for i in range(more_columns))});
               INSERT INTO t VALUES (NULL, 'a'), (NULL, 'b'), (0, 'c'), (1, 'd')""")
    db.register("t", key=["id"])
    for dry_run in (True, False):
        rows = db.call("diff", load_rows(db, (0, "c"), dry_run=dry_run, force=True).load_id)
        assert sorted((row.changes["v"]["old"], row.operation, row.key["id"]) for row in rows) == [
            ("a", "delete", None), ("b", "delete", None), ("d", "delete", 1)]


REWRITE_HISTORY = "ALTER TABLE t_history ALTER v TYPE text USING v || ''"


@pytest.fixture(params=["as_of(NULL::t, '2020-06-01')", "diff({})", "diff_summary({})",
                        """row_timeline('t', '{{"id": 1}}')"""])
def reading(request, db):
    """A query that needs the history."""
    make_table(db)
    load_rows(db, *FIRST, effective_at="2020-01-01")
    return "SELECT * FROM loadguard." + request.param.format(load_rows(db, *SECOND).load_id)


def test_reader_that_waits_for_a_rewrite_misses_no_rows(db, reading):
    expected, reader = db.rows(reading), db.connect()
    with ThreadPoolExecutor() as threads:
        with db.transaction():
            db.run(REWRITE_HISTORY)
            rows = threads.submit(reader.rows, reading)
            db.wait_for("SELECT count(*) FROM pg_locks WHERE NOT granted AND pid = %s", [reader.pid])
        assert rows.result(timeout=30) == expected


def test_reader_with_a_snapshot_from_before_a_rewrite_fails(db, reading):
    db.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT")
    db.connect().run(REWRITE_HISTORY)
    with pytest.raises(psycopg.errors.SerializationFailure):
        db.run(reading)
