"""Checks: views that judge a load between its writing and its commit."""

import psycopg
import pytest
from psycopg import errors

from support import queue

NEGATIVE = "SELECT id, v FROM t WHERE row_load_id = loadguard.current_load() AND v < 0"
TABLES = ("t", "t_history", "t_reject", "t_upsert", "t_delete", "t_tombstone", "t_staging", "loadguard.loads",
          "loadguard.check_results", "loadguard.target_state", "loadguard.held_changes")


def add_check(db, name, query, target="t", **options):
    db.run(f"CREATE VIEW {name} AS {query}")
    db.call("add_check", target, name, name, **options)


def stage(db, *rows):
    db.run("DELETE FROM t_staging")
    for row in rows:
        db.run("INSERT INTO t_staging (id, v) VALUES (%s, %s)", row)


def make_t(db, **options):
    """Loaded with (1, 1), (2, 1) and (3, 1), and checked for negative values."""
    queue.make_table(db, "t", 3, **options)
    db.load("t")
    add_check(db, "negative", NEGATIVE)


def rows(db):
    return db.rows("SELECT id, v FROM t ORDER BY id")


def outcomes(db, load):
    return db.rows("SELECT check_name, outcome, failing_rows FROM loadguard.check_log WHERE load_id = %s ORDER BY 1",
                   [load.load_id])


def failing(db, load, name="negative"):
    return db.column("SELECT r FROM loadguard.failing_rows(%s, %s) r ORDER BY r -> 'id'", [load.load_id, name])


def approve(db, load):
    return db.call("approve", load.load_id)[0]


def everything(db):
    return [db.column(f"SELECT r::text FROM {table} r ORDER BY 1") for table in TABLES]


def held_load(db, **options):
    stage(db, (1, 1), (2, -2), (4, -4))
    return db.load("t", **options)


BEFORE, AFTER = [(1, 1), (2, 1), (3, 1)], [(1, 1), (2, -2), (4, -4)]
FOUND = [{"id": 2, "v": -2}, {"id": 4, "v": -4}]


@pytest.fixture
def t(db):
    make_t(db)
    return db


@pytest.fixture
def owner(db):
    db.run("GRANT CREATE ON SCHEMA public TO PUBLIC")
    session = db.as_role("keeper")
    make_t(session)
    return session


def test_failed_check_holds_the_load_until_it_is_approved(t):
    bookmark = t.rows("TABLE loadguard.refresh_bookmark")
    load = held_load(t)
    assert (load.status, load.rows_inserted, load.rows_updated, load.rows_deleted) == ("aborted", 1, 1, 1)
    assert load.message.startswith('check "negative" found 2 rows. See them with: SELECT * FROM loadguard.failing_')
    assert (rows(t), queue.count(t, "t_history"), queue.count(t, "t_staging")) == (BEFORE, 0, 3)
    assert t.rows("TABLE loadguard.refresh_bookmark") == bookmark
    assert outcomes(t, load) == [("negative", "failed", 2)]
    assert len(t.call("diff", load.load_id)) == 3

    before = everything(t)
    assert failing(t, load) == FOUND
    assert everything(t) == before

    approval = approve(t, load)
    assert (approval.status, rows(t), queue.count(t, "t_staging")) == ("succeeded", AFTER, 0)
    assert outcomes(t, approval) == [("negative", "waived", 2)]
    with pytest.raises(errors.ObjectNotInPrerequisiteState, match="approved already"):
        failing(t, load)


def test_checks_are_listed_and_their_log_has_no_values(t):
    add_check(t, "slow", "SELECT FROM pg_sleep(0.05)", severity="warning")
    assert t.rows("SELECT table_name, check_name, check_view, severity FROM loadguard.checks ORDER BY 2") == [
        ("public.t", "negative", "public.negative", "error"), ("public.t", "slow", "public.slow", "warning")]
    load = held_load(t)
    logged = t.row("SELECT * FROM loadguard.check_log WHERE check_name = 'slow'")
    assert logged._fields == ("load_id", "table_name", "check_name", "outcome", "failing_rows", "duration", "target")
    assert logged[:5] == (load.load_id, "public.t", "slow", "warned", 1)
    assert 0.05 <= logged.duration.total_seconds() <= load.duration.total_seconds()


def test_check_sees_old_and_new_versions_and_the_source(t):
    add_check(t, "jump", """SELECT id, old.v AS was, new.v, (SELECT count(*) FROM t_staging) AS staged
                            FROM t_history old JOIN t new USING (id)
                            WHERE old.ended_by_load_id = loadguard.current_load() AND new.v > 10 * old.v""")
    stage(t, (1, 5), (2, 1), (3, 1))
    passed = t.load("t")
    assert (passed.status, outcomes(t, passed)) == ("succeeded", [("jump", "passed", 0), ("negative", "passed", 0)])
    stage(t, (1, 5), (2, 100), (3, 1))
    assert failing(t, t.load("t"), "jump") == [{"id": 2, "was": 1, "v": 100, "staged": 3}]
    assert t.value("SELECT loadguard.current_load()") is None


def test_warning_only_warns_and_its_rows_can_be_read_afterwards(t):
    t.call("add_check", "t", "negative", "negative", severity="warning")
    load = held_load(t)
    assert (load.status, outcomes(t, load)) == ("succeeded", [("negative", "warned", 2)])
    assert 'check "negative" found 2 rows' in load.message and load.message in t.notices[-1]
    t.run("SET loadguard.checked_load = %s", [load.load_id])
    assert t.rows("TABLE negative ORDER BY 1") == [(2, -2), (4, -4)]
    with pytest.raises(errors.InvalidParameterValue):
        t.run("SET loadguard.checked_load = 'last'")


def test_nothing_of_the_loader_waives_a_check(t):
    t.run("SET loadguard.checked_load = 12345")
    assert held_load(t, force=True).status == "aborted"
    with pytest.raises(psycopg.Error, match='check "negative"') as raised:
        t.run("CALL loadguard.run('t', force => true)")
    assert raised.value.sqlstate == "LG001"


def test_no_check_runs_for_an_undo_or_a_load_that_changes_nothing(t):
    approval = approve(t, held_load(t))
    add_check(t, "always", "SELECT 1")
    stage(t, *AFTER)
    for load in (t.load("t"), t.call("undo", approval.load_id)[0]):
        assert (load.status, outcomes(t, load)) == ("succeeded", [])


def test_load_that_only_deletes_is_checked_and_its_undo_is_not(t):
    add_check(t, "always", "SELECT")
    stage(t, *BEFORE[:2])
    load = t.load("t")
    assert (load.status, outcomes(t, load)) == ("aborted", [("always", "failed", 1), ("negative", "passed", 0)])
    (reversal,) = t.call("undo", approve(t, load).load_id)
    assert (outcomes(t, reversal), rows(t)) == ([], BEFORE)


def test_dry_run_reports_checks_also_beside_a_threshold(t):
    add_check(t, "large", "SELECT FROM t WHERE id > 3", severity="warning")
    stage(t, *BEFORE, (4, 4))
    assert t.load("t", dry_run=True).message == 'would succeed; check "large" found 1 row in public.t, and only warns'
    t.register("t", threshold_floor=0)
    load = held_load(t, dry_run=True)
    assert load.status == "dry_run" and load.message.startswith("would abort: it would insert or update 2")
    assert 'check "negative" found 2 rows' in load.message
    assert (rows(t), failing(t, load)) == (BEFORE, FOUND)
    assert outcomes(t, approve(t, load)) == [("large", "warned", 1), ("negative", "waived", 2)]


def test_approve_runs_the_checks_that_a_threshold_kept_the_load_from(t):
    t.register("t", threshold_floor=0)
    load = held_load(t)
    assert (load.status, outcomes(t, load), failing(t, load)) == ("aborted", [], FOUND)
    stopped = approve(t, load)
    assert (stopped.status, outcomes(t, stopped), rows(t)) == ("aborted", [("negative", "failed", 2)], BEFORE)
    assert approve(t, load).status == "aborted"

    add_check(t, "large", "SELECT id FROM t WHERE id > 3")
    again = approve(t, stopped)
    assert outcomes(t, again) == [("large", "failed", 1), ("negative", "waived", 2)]
    t.load("t", dry_run=True)
    t.run("SET loadguard.log_retention = '0'; SELECT loadguard.purge()")
    assert (failing(t, again), t.call("diff", again.load_id)) == (FOUND, t.call("diff", load.load_id))
    assert (approve(t, again).status, rows(t), queue.count(t, "t_staging")) == ("succeeded", AFTER, 0)
    with pytest.raises(errors.ObjectNotInPrerequisiteState, match="approved already"):
        approve(t, again)


def test_approve_runs_a_check_that_passed_or_has_been_redefined(t):
    t.run("CREATE TABLE banned (id int)")
    add_check(t, "unbanned", "SELECT id FROM t JOIN banned USING (id)")
    load = held_load(t)
    t.run("INSERT INTO banned VALUES (4); CREATE VIEW stricter AS SELECT FROM t WHERE v < 2")
    t.call("add_check", "t", "negative", "negative")
    assert outcomes(t, approve(t, load)) == [("negative", "waived", 2), ("unbanned", "failed", 1)]
    t.call("add_check", "t", "negative", "stricter")
    assert outcomes(t, approve(t, load)) == [("negative", "failed", 3), ("unbanned", "failed", 1)]


def test_first_load_is_checked(db):
    queue.make_table(db, "t", 0)
    add_check(db, "negative", NEGATIVE)
    load = held_load(db)
    assert (load.status, load.rows_inserted, load.target_rows, rows(db)) == ("aborted", 3, 0, [])
    assert (failing(db, load), approve(db, load).target_rows, rows(db)) == (FOUND, 3, AFTER)


def test_rejects_are_seen_by_checks_and_a_retry_is_checked(db):
    make_t(db, columns="CHECK (v <> 0)", mode="incremental")
    add_check(db, "rejects", "SELECT id FROM t_reject WHERE load_id = loadguard.current_load()"
                             " AND resolved_by_load_id IS NULL")
    stage(db, (1, 0), (2, 2), (5, 5))
    load = db.load("t")
    assert (load.status, load.rows_rejected, db.value("SELECT loadguard.open_rejects('t')")) == ("aborted", 1, 0)
    db.run("ALTER TABLE t ADD CHECK (v <> 5)")
    assert failing(db, load, "rejects") == [{"id": 1}, {"id": 5}]
    assert approve(db, load).rows_rejected == 2

    db.run("UPDATE t_reject SET v = -id WHERE resolved_by_load_id IS NULL")
    (retry,) = db.call("retry_rejects", "t")
    assert (retry.status, db.value("SELECT loadguard.open_rejects('t')")) == ("aborted", 2)
    assert failing(db, retry) == [{"id": 1, "v": -1}, {"id": 5, "v": -5}]
    assert (approve(db, retry).status, db.value("SELECT loadguard.open_rejects('t')")) == ("succeeded", 0)


def test_feed_is_checked_and_its_later_events_stay(db):
    db.run("CREATE TABLE t (id int PRIMARY KEY, v int, seq int); CREATE TABLE feed (seq int, op text, body jsonb)")
    db.register("t", source="feed", consume_source=True, mode="incremental", payload_column="body", order_by=["seq"],
                delete_flag="op")
    add_check(db, "negative", NEGATIVE)
    db.run("""INSERT INTO feed VALUES (1, 'I', '{"id": 2, "v": -2}'), (2, 'U', '{"id": 2}'), (3, 'D', '{"id": 9}')""")
    load = db.load("t")
    db.run("""INSERT INTO feed VALUES (4, 'U', '{"id": 2, "v": 2}'), (1, 'I', '{"id": 9, "v": 9}')""")
    assert (load.status, failing(db, load)) == ("aborted", FOUND[:1])
    assert (approve(db, load).status, queue.count(db, "feed")) == ("succeeded", 2)
    assert (db.load("t").status, rows(db)) == ("succeeded", [(2, 2)])


def test_consumed_view_keeps_its_rows_and_a_watermark_stays(db):
    db.run("""CREATE TABLE t (id int PRIMARY KEY, v int); CREATE TABLE u (LIKE t INCLUDING ALL);
              CREATE TABLE inbox (id, v) AS VALUES (2, -2), (4, -4), (100, 1);
              CREATE VIEW small AS SELECT * FROM inbox WHERE id < 100""")
    db.register("t", source="small", consume_table="inbox", mode="incremental")
    db.register("u", source="t", watermark_column="id", mode="incremental")
    add_check(db, "negative", NEGATIVE)
    add_check(db, "always", "SELECT", target="u")
    load = db.load("t")
    assert (load.status, failing(db, load), queue.count(db, "inbox")) == ("aborted", FOUND, 3)
    assert (approve(db, load).status, db.column("SELECT id FROM inbox")) == ("succeeded", [100])

    watermark = "SELECT watermark FROM loadguard.refresh_bookmark WHERE target = 'u'::regclass"
    load = db.load("u")
    assert (load.status, db.value(watermark)) == ("aborted", None)
    assert (approve(db, load).status, db.value(watermark)) == ("succeeded", "4")


def test_copy_is_checked(t):
    t.run("CALL loadguard.enable_copy()")
    with pytest.raises(psycopg.Error, match='check "negative" found 1 row'):
        t.copy("COPY t FROM STDIN (FORMAT loadguard, force)", b"id,v\n1,1\n2,-2\n")
    assert rows(t) == BEFORE
    t.run("SELECT loadguard.approve(max(load_id)) FROM loadguard.load_log")
    assert rows(t) == AFTER[:2]


def test_resync_is_checked(db):
    make_t(db, order_by=["v"])
    db.run("CREATE TABLE truth AS SELECT 2 AS id, -2 AS v")
    (load,) = db.call("resync", "t", source="truth")
    assert (load.status, failing(db, load)) == ("aborted", FOUND[:1])
    assert (approve(db, load).status, rows(db)) == ("succeeded", [(2, -2)])


def test_psa_is_checked(db):
    db.run("CREATE TABLE t_staging (id int, v int)")
    db.call("register_psa", "t", "t_staging", ["id"], consume_source=True)
    add_check(db, "negative", NEGATIVE)
    load = held_load(db)
    assert (load.status, rows(db), failing(db, load)) == ("aborted", [], FOUND)
    assert (approve(db, load).status, rows(db), queue.count(db, "t_staging")) == ("succeeded", AFTER, 0)


def test_file_is_checked_and_approved_without_it(t):
    (load,) = t.call("load_file", "t", content=b"id,v\n1,1\n2,-2\n4,-4\n", name="t.csv")
    assert (load.status, rows(t), failing(t, load)) == ("aborted", BEFORE, FOUND)
    assert (approve(t, load).status, rows(t)) == ("succeeded", AFTER)
    assert t.column("SELECT status FROM loadguard.file_log ORDER BY load_id") == ["aborted", "succeeded"]


def test_watched_folder_stops_at_the_file_that_fails_a_check(db, folder):
    queue.make_table(db, "t", 0)
    db.register("t", source_path=f"{folder}/*.csv", mode="incremental")
    add_check(db, "negative", NEGATIVE)
    for number, v in enumerate((1, -2, 3), 1):
        (folder / f"{number}.csv").write_text(f"id,v\n{number},{v}\n")
    with pytest.raises(psycopg.Error, match='check "negative"'):
        db.run("CALL loadguard.run('t')")
    assert rows(db) == [(1, 1)]
    db.run("SELECT loadguard.approve(max(load_id)) FROM loadguard.load_log")
    db.run("CALL loadguard.run('t')")
    assert rows(db) == [(1, 1), (2, -2), (3, 3)]


@pytest.mark.parametrize("floor", [100, 0])
def test_load_that_needs_new_columns_is_checked(db, floor):
    make_t(db, on_new_column="add", threshold_floor=floor)
    (load,) = db.call("load_file", "t", content=b"id,v,w\n1,1,\n2,-2,a\n4,-4,b\n")
    if floor == 0:
        load = approve(db, load)
    assert (load.status, failing(db, load)) == ("aborted", FOUND)
    assert "w" not in db.rows("TABLE t")[0]._fields
    assert (approve(db, load).status, db.value("SELECT max(w) FROM t")) == ("succeeded", "b")


def test_partitioned_protected_table_with_a_deferred_trigger(db):
    db.run("""CREATE TABLE t (id int PRIMARY KEY, v int) PARTITION BY RANGE (id); CREATE TABLE audit (id int);
              CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (3); CREATE TABLE high PARTITION OF t DEFAULT;
              CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql
                  AS $$BEGIN INSERT INTO audit VALUES (NEW.id); RETURN NULL; END$$;
              CREATE CONSTRAINT TRIGGER note AFTER INSERT ON t INITIALLY DEFERRED
                  FOR EACH ROW EXECUTE FUNCTION note()""")
    db.register("t", protect=True)
    add_check(db, "negative", NEGATIVE)
    load = held_load(db)
    db.register("t", paused=True)
    assert (load.status, failing(db, load), queue.count(db, "audit")) == ("aborted", FOUND, 0)
    db.register("t", paused=False)
    assert (approve(db, load).status, queue.count(db, "audit")) == ("succeeded", 3)


@pytest.mark.parametrize("level", ["READ COMMITTED", "REPEATABLE READ", "SERIALIZABLE"])
def test_in_one_transaction(t, level):
    t.run(f"BEGIN ISOLATION LEVEL {level}")
    load = held_load(t)
    assert (load.status, failing(t, load), approve(t, load).status) == ("aborted", FOUND, "succeeded")
    t.run("INSERT INTO t_staging VALUES (1, 1); COMMIT")
    assert rows(t) == AFTER


FUNCTION = "CREATE FUNCTION f() RETURNS int LANGUAGE plpgsql AS $$BEGIN {}; RETURN NULL; END$$"


@pytest.mark.parametrize("statement, sqlstate", [
    ("PERFORM 1 / 0", "22012"),
    ("RAISE 'no'", "P0001"),
    ("DELETE FROM other", "25006"),
    ("PERFORM nextval('numbers')", "25006"),
    ("INSERT INTO scratch VALUES (1)", "25006"),
    ("PERFORM lo_create(0)", "25006"),
    ("PERFORM loadguard.load('other')", "25006"),
])
def test_check_that_raises_or_writes_fails_the_load(t, statement, sqlstate):
    queue.make_table(t, "other")
    t.run("CREATE SEQUENCE numbers; CREATE TEMP TABLE scratch (n int);" + FUNCTION.format(statement))
    add_check(t, "broken", "SELECT f()", severity="warning")
    stage(t, (1, 2))
    for load in (t.load("t"), t.load("t", dry_run=True)):
        assert load.status == "failed" and load.message.startswith('check "broken" could not be run: ')
        assert outcomes(t, load) == [("broken", "failed", None)]
        assert t.value("SELECT sqlstate FROM loadguard.load_log WHERE load_id = %s", [load.load_id]) == sqlstate
    assert (rows(t), queue.count(t, "t_staging"), queue.count(t, "scratch")) == (BEFORE, 1, 0)


def test_check_keeps_no_setting_and_has_the_time_zone_of_its_table(t):
    t.register("t", time_zone="Asia/Tokyo")
    t.run("SET TimeZone = 'UTC';" + FUNCTION.format("SET application_name = 'planted'"))
    add_check(t, "zone", "SELECT current_setting('TimeZone') AS zone, f()")
    assert failing(t, held_load(t), "zone") == [{"zone": "Asia/Tokyo", "f": None}]
    assert t.value("SHOW TimeZone") == "UTC" and t.value("SHOW application_name") != "planted"


def test_view_is_followed_through_renames_and_may_be_made_again(t):
    t.run("ALTER VIEW negative RENAME TO minus; CREATE SCHEMA a; ALTER VIEW minus SET SCHEMA a;"
          'ALTER SCHEMA a RENAME TO "B"')
    assert t.rows("SELECT check_name, check_view FROM loadguard.checks") == [("negative", '"B".minus')]
    assert held_load(t).status == "aborted"
    t.run('DROP VIEW "B".minus')
    load = held_load(t)
    assert load.status == "failed" and 'check "negative" could not be run: view "B".minus does not' in load.message
    assert (rows(t), queue.count(t, "t_staging")) == (BEFORE, 3)
    t.run(f'CREATE VIEW "B".minus AS {NEGATIVE}')
    assert held_load(t).status == "aborted"
    t.call("remove_check", "t", "negative")
    assert held_load(t).status == "succeeded"


def test_view_that_a_stranger_puts_in_its_place_is_not_run(db, owner):
    owner.run("DROP VIEW negative")
    db.as_role("stranger").run("CREATE VIEW negative AS SELECT WHERE false; GRANT SELECT ON negative TO PUBLIC")
    assert 'now belongs to role "stranger"' in held_load(owner).message
    owner.call("add_check", "t", "negative", "negative")
    assert held_load(owner).status == "succeeded"


def test_check_has_the_rights_of_the_owner_whoever_loads(db, owner):
    owner.run("CREATE TABLE private (n int);" + FUNCTION.format("PERFORM FROM private"))
    add_check(owner, "who", "SELECT current_user::text AS who, f()")
    loader = db.as_role("loader")
    owner.run("GRANT ALL ON t TO loader")
    loader.run("CREATE TEMP TABLE private (n int)")
    assert held_load(loader).status == "aborted"
    assert failing(db, held_load(db), "who") == [{"who": "keeper", "f": None}]

    db.run("ALTER TABLE private OWNER TO loader")
    assert "permission denied for table private" in held_load(db).message
    db.run("ALTER TABLE private OWNER TO keeper, ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY")
    assert "row-level security" in held_load(db).message


def test_failing_rows_shows_only_what_its_caller_may_read(db, owner):
    owner.run("CREATE TABLE private AS SELECT 'secret' AS word;"
              "CREATE FUNCTION word() RETURNS text LANGUAGE sql RETURN (TABLE private)")
    add_check(owner, "by_function", "SELECT word() FROM t WHERE v < 0")
    add_check(owner, "by_invoker", "SELECT word FROM private, t WHERE v < 0")
    owner.run("ALTER VIEW by_invoker SET (security_invoker)")
    load = held_load(owner)
    reader = db.as_role("reader")
    assert outcomes(reader, load) == [] and reader.rows("TABLE loadguard.checks") == []
    for grant in ("SELECT (id) ON t", "SELECT ON t", "SELECT (id) ON negative", "SELECT ON negative"):
        with pytest.raises(errors.InsufficientPrivilege):
            failing(reader, load)
        owner.run(f"GRANT {grant} TO reader")
    assert failing(reader, load) == FOUND and len(outcomes(reader, load)) == 3
    owner.run("GRANT SELECT ON by_function, by_invoker TO reader")
    for name in ("by_function", "by_invoker"):
        with pytest.raises(errors.InsufficientPrivilege):
            failing(reader, load, name)
    with pytest.raises(errors.InsufficientPrivilege):
        approve(reader, load)


def test_misuse(db, owner):
    owner.run("CREATE TEMP VIEW brief AS SELECT; CREATE MATERIALIZED VIEW old AS SELECT; CREATE TABLE plain ()")
    db.run("CREATE VIEW hidden AS SELECT")
    load = held_load(owner)
    for call, error in [
        ("add_check('t', 'c', 'plain')", errors.WrongObjectType),
        ("add_check('t', 'c', 'old')", errors.WrongObjectType),
        ("add_check('t', 'c', 'brief')", errors.WrongObjectType),
        ("add_check('t', 'c', 'hidden')", errors.InsufficientPrivilege),
        ("add_check('t', 'c', 12345678)", errors.UndefinedTable),
        ("add_check('t', '', 'negative')", errors.InvalidParameterValue),
        ("add_check('t', repeat('c', 64), 'negative')", errors.InvalidParameterValue),
        ("add_check('t', 'c', 'negative', 'fatal')", errors.InvalidParameterValue),
        ("add_check('t', NULL, 'negative')", errors.NullValueNotAllowed),
        ("add_check('plain', 'c', 'negative')", errors.ObjectNotInPrerequisiteState),
        ("remove_check('t', 'c')", errors.UndefinedObject),
        (f"failing_rows({load.load_id}, 'c')", errors.UndefinedObject),
        ("failing_rows(99, 'negative')", errors.UndefinedObject),
        ("failing_rows(NULL, 'negative')", errors.NullValueNotAllowed),
        ("failing_rows(1, 'negative')", errors.ObjectNotInPrerequisiteState),
    ]:
        with pytest.raises(error):
            owner.run(f"SELECT loadguard.{call}")
    loader = db.as_role("loader")
    owner.run("GRANT ALL ON t, negative TO loader")
    for call in ("add_check('t', 'c', 'negative')", "remove_check('t', 'negative')"):
        with pytest.raises(errors.InsufficientPrivilege, match="must be owner"):
            loader.run(f"SELECT loadguard.{call}")
    db.call("add_check", "t", "it's", "hidden")
    assert "GRANT SELECT ON public.hidden TO keeper" in db.notices[-1]
    assert "permission denied for view hidden" in held_load(db).message


def test_row_load_id_is_indexed_only_while_a_check_needs_it(t):
    indexes = "SELECT indexname FROM pg_indexes WHERE tablename = 't' AND indexdef ~ 'row_load_id'"
    assert t.column(indexes) == ["t_row_load_id_idx"]
    add_check(t, "nested", "TABLE negative")
    add_check(t, "star", "SELECT t.* FROM t JOIN t_history h USING (id)"
                         " WHERE ended_by_load_id = loadguard.current_load()")
    t.call("remove_check", "t", "negative")
    assert t.column(indexes) == ["t_row_load_id_idx"]
    t.call("remove_check", "t", "nested")
    assert t.column(indexes) == []
    t.run("CREATE INDEX mine ON t (row_load_id)")
    t.call("add_check", "t", "negative", "negative")
    t.call("unregister", "t")
    assert t.column(indexes) == ["mine"] and queue.count(t, "loadguard.target_checks") == 0


@pytest.mark.parametrize("changed", [10, 5000])
def test_check_reads_in_proportion_to_the_change(db, changed):
    queue.make_table(db, "t", 20000, mode="incremental", max_upsert_pct=100)
    db.load("t")
    db.run("CREATE FUNCTION counted(a int, b int) RETURNS boolean LANGUAGE plpgsql STABLE COST 0.01"
           " AS $$BEGIN RETURN a = b; END$$")
    add_check(db, "jump", """SELECT FROM t new JOIN t_history old ON counted(new.v, old.v) AND new.id = old.id
                             WHERE new.row_load_id = loadguard.current_load()
                               AND old.ended_by_load_id = loadguard.current_load()""")
    add_check(db, "negative", NEGATIVE)
    db.run("ANALYZE t, t_history; SET track_functions = 'pl'")
    queue.stage(db, "t", changed, v=2)
    db.run("SELECT pg_stat_force_next_flush()")
    with db.transaction():
        assert db.load("t").rows_updated == changed
        assert db.value("SELECT calls FROM pg_stat_xact_user_functions WHERE funcname = 'counted'") == changed
        if changed == 10:
            assert db.value("SELECT seq_tup_read FROM pg_stat_xact_user_tables WHERE relname = 't'") == 0


def test_purge_takes_the_results_of_the_loads_that_it_takes(t):
    for v in (2, 3):
        stage(t, (1, v))
        load = t.load("t")
    t.run("SET loadguard.log_retention = '0'; SELECT loadguard.purge()")
    assert t.column("SELECT load_id FROM loadguard.check_results") == [load.load_id]


def test_poll_leaves_a_change_that_a_check_holds_in_place(start_server):
    db = start_server(queue.PRELOAD).connect()
    make_t(db, mode="incremental")
    stage(db, (2, -2))
    db.register("t", load_every="50 ms")
    load = db.wait_for("SELECT max(load_id) FROM loadguard.load_log WHERE status = 'aborted'")
    db.run("INSERT INTO t_staging VALUES (7, 7)")
    polled = db.value("SELECT max(job_id) FROM loadguard.load_queue")
    db.wait_for("SELECT max(job_id) > %s + 2 FROM loadguard.load_queue", [polled])
    assert db.call("approve", load)[0].status == "succeeded"
    db.wait_for("SELECT count(*) = 4 FROM t")
