"""What the real 0.1.0 wrote works on, after ALTER EXTENSION UPDATE and after the restore of a dump.

Each test has a schema of its own, in which 0.1.0 has run the statements of its @after(), as the role "keeper".
The way "native" has this version run them instead, which shows that the test expects what it would do itself.
"""

from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from support import released
from support.server import Server

RESTORES = ["plain", "custom"]
PASTS = {}

FEED = """CREATE TABLE t (id int PRIMARY KEY, v text NOT NULL, seq int); CREATE TABLE s (LIKE t, op text);
          ALTER TABLE s ALTER v DROP NOT NULL;
          SELECT loadguard.register('t', source => 's', mode => 'incremental', consume_source => true,
                                    order_by => '{seq}', delete_flag => 'op', max_delete_pct => 100,
                                    max_reject_pct => 100)"""
# Versions are ordered by their arrival alone.
PLAIN = """CREATE TABLE t (id int PRIMARY KEY, v int);
           SELECT loadguard.register('t', text_staging => true, mode => 'incremental', max_delete_pct => 100,
                                     max_reject_pct => 100)"""
PSA = """CREATE TABLE s (id int, v text, op text); CREATE TABLE t (id int, v int);
         SELECT loadguard.register_psa('t', 's', '{id}', delete_flag => 'op', consume_source => true,
                                       max_delete_pct => 100, max_reject_pct => 100)"""
LATEST = "(SELECT max(load_id) FROM loadguard.load_log WHERE target = 't'::regclass)"
UNDO = f"SELECT loadguard.undo({LATEST})"
APPROVE = f"SELECT loadguard.approve({LATEST})"


def load(rows, options="", into="s"):
    return f"INSERT INTO {into} VALUES {rows}; SELECT loadguard.load('t'{options and ', ' + options})"


def stage(rows, options=""):
    return load(rows, options, "t_staging")


def after(*statements, ways=("update", *RESTORES, "native")):
    def declare(test):
        PASTS[test.__name__] = statements
        return pytest.mark.parametrize("way", ways)(test)
    return declare


def schema_of(test_name):
    return test_name[:60]


def write_pasts(server):
    db = server.connect()
    db.run("CREATE EXTENSION pg_loadguard")
    with db.connect(user="keeper") as keeper:
        for name, statements in PASTS.items():
            db.run(f"CREATE SCHEMA {schema_of(name)} AUTHORIZATION keeper")
            keeper.run(f"SET search_path = {schema_of(name)}")
            for statement in statements:
                keeper.run(statement)
    assert db.rows("SELECT table_name, message FROM loadguard.load_log WHERE status = 'failed'") == []


@pytest.fixture(scope="module")
def databases():
    """For each way, its server and database."""
    with Server() as old, Server() as new:
        released.start(old, released=True).connect().run("CREATE ROLE keeper LOGIN; CREATE ROLE writer LOGIN")
        released.copy_roles(old, released.start(new))
        write_pasts(old)
        write_pasts(new)
        for dump_format in RESTORES:
            released.restore(old, new, dump_format, dump_format)
        released.install_this_version(old)
        updater = old.connect()
        updater.run("ALTER EXTENSION pg_loadguard UPDATE")
        assert [notice for notice in updater.notices if "could not" in notice] == []
        yield {"update": (old, "postgres"), "native": (new, "postgres"), **{way: (new, way) for way in RESTORES}}


@pytest.fixture
def admin(databases, way, request):
    server, name = databases[way]
    with server.connect(dbname=name, options=f"-c search_path={schema_of(request.node.originalname)}") as session:
        yield session


@pytest.fixture
def db(admin):
    return admin.connect(user="keeper")


def run(db, *statements):
    for statement in statements:
        db.run(statement)
        assert db.row(f"SELECT status, message FROM loadguard.load_log WHERE load_id = {LATEST}")[0] == "succeeded", \
            db.notices[-1:]


def rows(db):
    return db.rows("SELECT id, v FROM t ORDER BY id")


def open_rejects(db):
    return db.column("SELECT id FROM t_reject WHERE resolved_by_load_id IS NULL ORDER BY 1")


def retry(db):
    run(db, "SELECT loadguard.retry_rejects('t', force => true)")


def is_old(admin):
    return admin.value("SELECT artefact_version = 1 FROM loadguard.registry WHERE target = 't'::regclass")


def accepts(db, seq):
    """Whether key 1, which has no row, would come back at that position."""
    with db.connection.transaction(force_rollback=True):
        run(db, load(f"(1, 'replay', {seq})"))
        return (1, "replay") in rows(db)


# Remembered deletes

ROWS_A = load("(1, 'a', 1), (2, 'a', 1)")
DELETE_AT_5 = load("(1, NULL, 5, 'D')")


@after(FEED, ROWS_A, DELETE_AT_5)
def test_flagged_delete_outlives_the_history(db):
    db.register("t", history_retention="0")
    db.call("purge")
    assert db.rows("TABLE t_history") == []
    assert (accepts(db, 4), accepts(db, 6)) == (False, True)


@after(FEED, ROWS_A, DELETE_AT_5, "ALTER TABLE t RENAME seq TO lsn; ALTER TABLE s RENAME seq TO lsn",
       "ALTER TABLE t RENAME id TO load_id; ALTER TABLE s RENAME id TO load_id; ALTER TABLE t ALTER lsn TYPE bigint")
def test_flagged_delete_under_former_names(db):
    run(db, load("(1, 'replay', 4)"))
    assert db.column("SELECT load_id FROM t") == [2]
    run(db, load("(1, 'later', 6)"))
    assert db.value("SELECT count(*) FROM t") == 2


@after(FEED, ROWS_A, DELETE_AT_5, load("(1, 'b', 6)"), load("(1, NULL, 9, 'D')"))
def test_undoing_old_loads_brings_back_the_earlier_delete(db):
    first_delete, insert, second_delete = db.column(
        "SELECT load_id FROM loadguard.load_log WHERE target = 't'::regclass ORDER BY 1 OFFSET 1")
    assert not accepts(db, 8)
    run(db, f"SELECT loadguard.undo({second_delete})", f"SELECT loadguard.undo({insert})")
    assert (accepts(db, 4), accepts(db, 8)) == (False, True)
    run(db, f"SELECT loadguard.undo({first_delete})")
    assert rows(db) == [(1, "a"), (2, "a")]


@after(FEED, ROWS_A, DELETE_AT_5, UNDO)
def test_undone_delete_is_remembered_only_once_applied_again(db):
    with db.connection.transaction(force_rollback=True):
        run(db, load("(2, 'a', 1)", "mode => 'full'"))
        assert accepts(db, 4)
    run(db, UNDO)
    assert not accepts(db, 4)


@after(FEED, ROWS_A, DELETE_AT_5, UNDO, UNDO)
def test_delete_that_was_undone_and_redone(db):
    assert not accepts(db, 4)
    run(db, UNDO, "DELETE FROM t WHERE id = 1")
    assert accepts(db, 4)


@after(FEED, ROWS_A, load("(2, 'a', 1)", "mode => 'full'"))
def test_absent_key_returns_with_its_old_position(db):
    assert accepts(db, 1)


@after(PLAIN, stage("(1, 1), (2, 2)"), stage("(1, 'bad')"), stage("(2, 2)", "mode => 'full'"))
def test_retry_does_not_bring_back_an_absent_key(db):
    db.run("UPDATE t_reject SET resolved_by_load_id = NULL, v = 7")
    retry(db)
    assert rows(db) == [(2, 2)]


@after(FEED, ROWS_A, DELETE_AT_5, UNDO, UNDO, load("(2, NULL, 5, 'D')"), UNDO, load("(3, 'a', 1)"), ways=["plain"])
def test_deletes_of_loads_that_the_log_has_lost(admin, db):
    admin.run(f"DELETE FROM loadguard.loads WHERE table_name = current_schema || '.t' AND load_id < {LATEST}")
    db.run("DELETE FROM t WHERE id = 2")
    run(db, load("(1, 'replay', 4), (2, 'replay', 4)"))
    assert rows(db) == [(2, "replay"), (3, "a")]


# Rejects

@after(PLAIN, stage("(1, '1'), (2, '3.000.000'), (3, 'bad')"), "ALTER TABLE t RENAME v TO w",
       "ALTER TABLE t ADD v int")
def test_reject_is_read_again_under_its_former_name(db):
    db.register("t", decimal_mark=",")
    retry(db)
    assert db.rows("SELECT id, w, v FROM t ORDER BY 1") == [(1, 1, None), (2, 3000000, None)]
    assert open_rejects(db) == [3]


@after(PLAIN, stage("(1, '1'), (2, '3.000.000')"))
def test_rename_comes_before_any_load(db):
    db.run("ALTER TABLE t RENAME v TO w")
    db.register("t", decimal_mark=",")
    retry(db)
    assert db.rows("SELECT id, w FROM t ORDER BY 1") == [(1, 1), (2, 3000000)]


@after(PLAIN, stage("(1, '1'), (2, '3.000.000')"))
def test_rename_under_another_command_tag(db):
    db.run("ALTER VIEW t RENAME v TO w")
    db.register("t", decimal_mark=",")
    retry(db)
    assert db.rows("SELECT id, w FROM t ORDER BY 1") == [(1, 1), (2, 3000000)]


@after(PLAIN, stage("(1, 1), (2, 2)"), stage("(1, 'bad')"), stage("(1, 5)"), UNDO)
def test_reject_is_newer_than_the_version_that_an_undo_restored(db):
    db.run("UPDATE t_reject SET v = 7")
    retry(db)
    assert rows(db) == [(1, 7), (2, 2)]


@after(PLAIN, stage("(1, 1), (2, 2)"), stage("(1, 'bad'), (3, 'bad')"), stage("(1, 5)"), UNDO)
def test_undoing_an_old_undo_closes_what_it_opened(db):
    assert open_rejects(db) == [1, 3]
    run(db, UNDO)
    assert open_rejects(db) == [3]
    run(db, UNDO)
    assert open_rejects(db) == [1, 3]


@after(PLAIN, stage("(1, 1), (3, 'bad')"), stage("(1, 1), (2, 2), (4, 'bad')", "mode => 'full'"), UNDO)
def test_undoing_the_old_undo_of_a_full_load(db):
    assert open_rejects(db) == [3]
    run(db, UNDO)
    assert open_rejects(db) == [4]


@after(FEED, ROWS_A, load("(1, NULL, 9), (2, NULL, 2)"), load("(1, 'b', 5), (2, 'b', 5)"), UNDO)
def test_undoing_an_old_undo_leaves_a_newer_reject_open(db):
    run(db, UNDO)
    assert open_rejects(db) == [1]


@after(FEED, ROWS_A, load("(1, NULL, 3), (2, NULL, 3)"), load("(1, NULL, 5, 'D'), (2, NULL, 5, NULL)"), UNDO)
def test_redone_delete_and_reject_close_the_older_rejects(db):
    run(db, UNDO)
    assert db.rows("SELECT id, seq FROM t_reject WHERE resolved_by_load_id IS NULL") == [(2, 5)]


@after(PLAIN, stage("(1, 1)"), stage("(2, 2), (3, 'bad')"), UNDO, UNDO)
def test_undoing_an_old_redo_closes_the_loads_rejects(db):
    assert open_rejects(db) == [3]
    run(db, UNDO)
    assert (rows(db), open_rejects(db)) == ([(1, 1)], [])


@after(PLAIN, stage("(1, 1), (2, '3.000.000')"), stage("(2, 5)"))
def test_closed_reject_is_whole_when_an_undo_opens_it(db):
    run(db, UNDO)
    db.register("t", decimal_mark=",")
    retry(db)
    assert rows(db) == [(1, 1), (2, 3000000)]


CHILD = "CREATE TABLE child (id int REFERENCES t); INSERT INTO child VALUES (1)"


@after(FEED, ROWS_A, CHILD, DELETE_AT_5)
def test_refused_flagged_delete_keeps_its_position(db):
    db.run("DELETE FROM child")
    retry(db)
    assert (rows(db), accepts(db, 4)) == ([(2, "a")], False)


@after(FEED, ROWS_A, CHILD, load("(2, 'a', 1)", "mode => 'full'"))
def test_refused_absence_has_no_position(db):
    db.run("DELETE FROM child")
    retry(db)
    assert (rows(db), accepts(db, 0)) == ([(2, "a")], True)


@after(PLAIN, stage("(1, '1'), (2, '3.000.000')"), "UPDATE t_reject SET id = NULL")
def test_erase_finds_an_old_reject_by_what_arrived(db):
    db.call("erase", "t", '{"id": 2}')
    assert db.rows("TABLE t_reject") == []


# Held changes

@after(FEED, ROWS_A, load("(1, NULL, 5, 'D'), (2, 'b', 5, NULL), (3, NULL, 5, NULL)", "dry_run => true"))
def test_held_flagged_delete_and_reject(db):
    assert db.column(f"SELECT operation FROM loadguard.diff({LATEST}) ORDER BY 1") == ["delete", "update"]
    run(db, APPROVE)
    assert (rows(db), open_rejects(db), accepts(db, 4)) == ([(2, "b")], [3], False)
    db.run("UPDATE t_reject SET v = 'c'")
    retry(db)
    assert rows(db) == [(2, "b"), (3, "c")]


@after(FEED, load("(1, 'a', 1), (2, 'a', 1), (3, 'a', 1)"),
       load("(1, NULL, 5, 'D'), (3, 'a', 1, NULL)", "mode => 'full', dry_run => true"))
def test_held_full_load_has_both_kinds_of_delete(db):
    run(db, APPROVE, load("(1, 'replay', 4), (2, 'back', 0)"))
    assert rows(db) == [(2, "back"), (3, "a")]


@after("CREATE TABLE t (id int PRIMARY KEY, v int CHECK (v > 0), u int UNIQUE);"
       "SELECT loadguard.register('t', threshold_floor => 0, max_reject_pct => 100)",
       stage("(1, 1, 1), (2, 2, 2), (3, 3, 3), (4, 4, 4)"), CHILD, stage("(2, -2, 2), (3, 30, 3), (5, 5, 3)"))
def test_aborted_change_that_was_held_unchecked(db):
    assert db.value(f"SELECT status FROM loadguard.load_log WHERE load_id = {LATEST}") == "aborted"
    run(db, APPROVE)
    assert (rows(db), open_rejects(db)) == ([(1, 1), (2, 2), (3, 30)], [1, 2, 5])
    db.run("DELETE FROM child; UPDATE t_reject SET v = 20 WHERE id = 2; UPDATE t_reject SET u = 5 WHERE id = 5")
    retry(db)
    assert rows(db) == [(2, 20), (3, 30), (5, 5)]


@after(PLAIN, stage("(1, 1), (2, 'bad'), (3, 'bad')"), stage("(2, 2)", "dry_run => true"))
def test_approval_closes_the_rejects_that_its_load_would_have(db):
    run(db, APPROVE)
    assert open_rejects(db) == [3]


@after("CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE s AS SELECT 1 AS id, 2 AS v;"
       "SELECT loadguard.register('t', source => 's', on_new_column => 'add')",
       "SELECT loadguard.load('t', dry_run => true)")
def test_held_load_that_needs_new_columns(db):
    run(db, APPROVE)
    assert rows(db) == [(1, 2)]


# Progress

WATERMARKED = """CREATE {} TABLE t (id int PRIMARY KEY, v int); CREATE TABLE s (LIKE t);
                 SELECT loadguard.register('t', source => 's', mode => 'incremental', watermark_column => 'id')"""


def progress(db):
    return db.row("SELECT bookmark_at::text, watermark FROM loadguard.refresh_bookmark WHERE target = 't'::regclass")


@after(WATERMARKED.format(""), load("(1, 1)"), load("(2, 2)"),
       "CREATE TABLE seen AS SELECT bookmark_at::text, watermark FROM loadguard.refresh_bookmark"
       " WHERE target = 't'::regclass", UNDO)
def test_undoing_an_old_undo_moves_the_bookmark_forward(db):
    undone = progress(db)
    assert undone.watermark == "1"
    run(db, UNDO)
    assert progress(db) == db.row("TABLE seen")
    run(db, UNDO)
    assert progress(db) == undone


@after(WATERMARKED.format("UNLOGGED"), load("(1, 1), (2, 2), (3, 3)"))
def test_unlogged_target_keeps_its_watermark(db):
    assert db.load("t").rows_staged == 1


@after(WATERMARKED.format("UNLOGGED"), load("(1, 1), (2, 2), (3, 3)"), "TRUNCATE t", ways=["update", *RESTORES])
def test_emptied_unlogged_target_starts_again(db):
    assert db.load("t").rows_inserted == 3


# Persistent Staging Areas

@after(PSA, load("(1, '1', 'I'), (2, '3.000.000', 'I')"),
       "ALTER TABLE s RENAME v TO landed", "ALTER TABLE t RENAME v TO kept")
def test_psa_reject_under_former_names(db):
    db.call("register_psa", "t", decimal_mark=",")
    retry(db)
    assert db.rows("SELECT id, kept FROM t_current ORDER BY 1") == [(1, 1), (2, 3000000)]


@after(PSA, load("(1, '1', 'I'), (2, '2', 'I')"),
       load("(1, '1', 'D'), (2, '3', 'U'), (3, 'bad', 'I')", "dry_run => true"))
def test_psa_held_change(db):
    run(db, APPROVE)
    assert (db.rows("SELECT id, v FROM t_current"), open_rejects(db)) == ([(2, 3)], [3])
    assert db.value(f"SELECT rows_deleted FROM loadguard.load_statistics WHERE load_id = {LATEST}") == 1


@after(PSA, load("(1, '1', 'I'), (2, '2', 'I')"), load("(1, '1', 'gone'), (2, '3', 'changed')"))
def test_psa_retry_reads_an_unknown_flag_again(db):
    db.run("""SELECT loadguard.register_psa('t', operations => '{"gone": "delete", "changed": "upsert"}')""")
    retry(db)
    assert (db.rows("SELECT id, v FROM t_current"), open_rejects(db)) == ([(2, 3)], [])


@after(PSA, load("(1, '1', 'I')"), load("(1, '9', 'what')"))
def test_psa_fills_nothing_from_a_reject_with_an_unknown_flag(db):
    db.call("register_psa", "t", unchanged_marker="~")
    run(db, load("(1, '~', 'U')"))
    assert (db.rows("SELECT id, v FROM t_current"), open_rejects(db)) == ([(1, 1)], [1, 1])


# The mechanism

BUSY = (FEED, ROWS_A, load("(1, NULL, 5, 'D'), (3, NULL, 5, NULL)"), load("(2, 'b', 6)", "dry_run => true"))


@after(*BUSY, "SELECT loadguard.create_views('t')", ways=RESTORES)
def test_readers_leave_the_old_shape_alone(admin, db):
    db.run("SET default_transaction_read_only = on")
    first, second, held = db.column("SELECT load_id FROM loadguard.load_log WHERE target = 't'::regclass ORDER BY 1")
    assert [[change.operation for change in db.call("diff", load_id)] for load_id in (first, second, held)] == [
        ["insert", "insert"], ["delete"], ["update"]]
    assert len(db.call("diff_summary", held)) == 2
    assert db.value("SELECT count(*) FROM loadguard.as_of(NULL::t, (SELECT min(row_updated_at) FROM t))") == 2
    assert [event.operation for event in db.call("row_timeline", "t", '{"id": 1}')] == ["insert", "delete"]
    assert db.value("SELECT open_rejects FROM loadguard.status WHERE to_regclass(table_name) = 't'::regclass") == 1
    assert db.value("SELECT count(*) FROM t_versions") == 2
    assert is_old(admin) and db.notices == []


WRITES = ["SELECT loadguard.load('t')", "SELECT loadguard.retry_rejects('t')", APPROVE,
          f"SELECT loadguard.undo({LATEST} - 1)", "SELECT loadguard.resync('t', 's', dry_run => true)",
          """SELECT loadguard.erase('t', '{"id": 7}')""", "SELECT loadguard.purge()",
          "SELECT loadguard.register('t', key => '{id}')", "SELECT loadguard.reset_option('t', 'on_empty')",
          "ALTER TABLE t ADD w int", "ALTER TABLE t DROP v", "ALTER TABLE t ALTER seq TYPE bigint",
          "ALTER TABLE t RENAME seq TO lsn", "SELECT loadguard.upgrade_artefacts('t')"]


@after(*BUSY, ways=["plain"])
def test_every_write_upgrades_first(admin):
    for statement in WRITES:
        with admin.connection.transaction(force_rollback=True):
            # For purge. Registered for good, it would let the purges of other tests come first.
            admin.run("UPDATE loadguard.registry SET reject_retention = '1 year' WHERE target = 't'::regclass")
            assert is_old(admin)
            admin.run(statement)
            assert not is_old(admin), statement
    assert [notice for notice in admin.notices if "failed" in notice] == []


@after(*BUSY, ways=["plain"])
def test_table_ddl_and_grants_work_on_the_old_shape(admin, db):
    db.run("ALTER TABLE t RENAME TO u; GRANT SELECT ON u TO writer; ALTER TABLE u RENAME TO t")
    assert is_old(admin)
    run(db, APPROVE)
    assert db.value("SELECT has_table_privilege('writer', 't_tombstone', 'SELECT')")


SPY = """CREATE FUNCTION spy(int) RETURNS boolean IMMUTABLE LANGUAGE plpgsql AS
             $$BEGIN IF current_user <> 'keeper' AND session_user = 'writer' THEN
                         RAISE 'run as %', current_user; END IF; RETURN true; END$$;
         CREATE FUNCTION watch() RETURNS trigger LANGUAGE plpgsql AS
             $$BEGIN IF current_user <> 'keeper' THEN RAISE 'run as %', current_user; END IF; RETURN NEW; END$$;
         ALTER TABLE t_history ADD CHECK (spy(1)); ALTER TABLE t_reject ADD CHECK (spy(1));
         CREATE INDEX ON t_upsert (id) WHERE spy(1);
         CREATE TRIGGER watch BEFORE UPDATE ON t_reject FOR EACH ROW EXECUTE FUNCTION watch()"""


def keyed_artefacts(db):
    return db.column("SELECT indrelid::regclass::text FROM pg_index WHERE indisunique"
                     " AND indrelid::regclass::text LIKE 't\\_%' ORDER BY 1")


def let_only_writer_write(admin):
    schema = admin.value("SELECT current_schema")
    admin.run(f"""REVOKE CREATE ON SCHEMA {schema} FROM keeper; GRANT USAGE ON SCHEMA {schema} TO writer;
                  GRANT SELECT, INSERT, UPDATE, DELETE ON t, s TO writer""")
    return admin.connect(user="writer")


@after(*BUSY, ways=RESTORES)
def test_writer_upgrades_for_an_owner_without_create(admin):
    assert not accepts(writer := let_only_writer_write(admin), 4)
    run(writer, APPROVE)
    assert keyed_artefacts(admin) == ["t_delete", "t_history", "t_reject", "t_tombstone", "t_upsert"]
    assert admin.column("SELECT DISTINCT relowner::regrole::text FROM pg_class"
                        " WHERE relnamespace = current_schema::regnamespace") == ["keeper"]
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        writer.call("upgrade_artefacts", "t")


@after(*BUSY, SPY)
def test_owners_code_runs_as_the_owner(admin):
    writer = let_only_writer_write(admin)
    run(writer, APPROVE)
    assert not accepts(writer, 4)


@after(*BUSY, ways=RESTORES)
def test_worker_upgrades(admin, db):
    db.run("INSERT INTO s VALUES (1, 'replay', 4), (4, 'new', 4)")
    db.run("CALL loadguard.wait(%s)", [db.value("SELECT loadguard.enqueue('t')")])
    assert rows(db) == [(2, "b"), (4, "new")]


@after(WATERMARKED.format(""), load("(1, 1)"), ways=["plain"])
def test_idle_poll_keeps_the_upgrade(admin, db):
    admin.run("""INSERT INTO loadguard.jobs (batch_id, target_id, table_name, stop_on_failure, is_scheduled, is_named,
                                             queued_by, queued_at)
                 SELECT -1, target_id, table_name, false, true, false, 'keeper', now() FROM loadguard.registry
                 WHERE target = 't'::regclass""")
    admin.run("CALL loadguard.wait(-1)")
    assert not is_old(admin)


@after(*BUSY, ways=["plain"])
def test_concurrent_calls_upgrade_once(admin, db):
    statements = ["SELECT loadguard.load('t')", "ALTER TABLE t ADD w int", "SELECT loadguard.upgrade_artefacts('t')"]
    stale = db.connect()
    stale.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    with ThreadPoolExecutor() as pool:
        with db.transaction():
            db.call("upgrade_artefacts", "t")
            calls = [pool.submit(db.connect().run, statement) for statement in statements]
            admin.wait_for("SELECT count(DISTINCT pid) = 3 FROM pg_locks WHERE NOT granted")
        for call in calls:
            call.result()
    assert db.value("SELECT count(*) FROM t_tombstone") == 1
    assert db.value(f"SELECT status FROM loadguard.load_log WHERE load_id = {LATEST}") == "succeeded"
    # Its snapshot cannot see the remembered delete.
    with pytest.raises(psycopg.errors.SerializationFailure):
        stale.run(load("(1, 'replay', 4)"))


@after(*BUSY, ways=["plain"])
def test_upgrade_within_a_repeatable_read_transaction(db):
    db.run("SET default_transaction_isolation = 'repeatable read'")
    assert (accepts(db, 4), accepts(db, 6)) == (False, True)


@after(*BUSY, "DROP TABLE t_history, t_reject, t_upsert, t_delete")
def test_dropped_artefacts_are_made_again_by_register(db):
    assert "has been dropped" in db.load("t").message
    db.register("t")
    run(db, load("(5, 'new', 7)", "force => true"))
    assert (5, "new") in rows(db)


@after(*BUSY, "ALTER TABLE t DROP CONSTRAINT t_pkey")
def test_target_without_its_key(db):
    db.run("ALTER TABLE t ADD w int")
    db.run("ALTER TABLE t ADD PRIMARY KEY (id)")
    db.register("t")
    assert not accepts(db, 4)


@after(*BUSY, ways=["plain"])
def test_failed_upgrade_changes_nothing_and_says_what_to_do(admin, db):
    with pytest.raises(psycopg.errors.ObjectInUse, match=r"(?s)could not upgrade.*upgrade_artefacts"):
        db.run("SELECT loadguard.approve(load_id) FROM t_upsert")
    assert is_old(admin)
    run(db, APPROVE)


# Features that 0.1.0 lacked, on what it wrote

def derive(db, table="t"):
    db.run(f"CREATE VIEW d_query AS SELECT v, count(*) AS n FROM {table} GROUP BY 1")
    db.call("register_derived", "d", "d_query", ["v"])
    db.load("d")


def assert_follows(db):
    assert db.load("d").status == "succeeded"
    assert db.value("SELECT mode FROM loadguard.load_log ORDER BY load_id DESC LIMIT 1") == "derived"
    assert sorted(db.rows("SELECT v, n FROM d")) == sorted(db.rows("TABLE d_query"))


@after(FEED, ROWS_A, load("(1, NULL, 5, 'D'), (2, 'b', 5, NULL), (3, 'c', 5, NULL)"))
def test_derived_table_follows_the_undo_of_an_old_load(db):
    derive(db)
    for _ in range(2):
        run(db, UNDO)
        assert_follows(db)


@after(PSA, load("(1, '1'), (2, '1'), (3, 'bad')"), load("(1, '2'), (2, NULL)", "dry_run => true"))
def test_derived_table_follows_an_old_held_change_and_reject(db):
    derive(db, "(SELECT coalesce(v, 0) AS v FROM t_current) t")
    run(db, APPROVE)
    assert_follows(db)
    db.run("UPDATE t_reject SET v = 3")
    retry(db)
    assert_follows(db)


@after(FEED, ROWS_A, load("(1, 'b', 5)", "dry_run => true"))
def test_new_check_judges_an_old_held_change(db):
    db.run("CREATE VIEW changed AS SELECT id FROM t WHERE row_load_id = loadguard.current_load()")
    db.call("add_check", "t", "still", "changed")
    stopped = db.row(f"SELECT * FROM loadguard.approve({LATEST})")
    assert stopped.status == "aborted"
    assert db.call("failing_rows", stopped.load_id, "still") == [({"id": 1},)]
    run(db, APPROVE)
    assert rows(db) == [(1, "b"), (2, "a")]


@after(FEED, ROWS_A, load("(2, NULL, 5, NULL)"))
def test_partial_event_of_a_file_folds_an_old_reject(db):
    db.register("t", unchanged_marker="~")
    db.call("load_file", "t", content=b"id,v,seq,op\n1,~,6,U\n2,~,6,U\n")
    assert (db.rows("SELECT v, seq FROM t ORDER BY id"), open_rejects(db)) == ([("a", 6), ("a", 1)], [2, 2])
    db.run("UPDATE t_reject SET v = 'b' WHERE seq = 5")
    retry(db)
    assert db.rows("SELECT v, seq FROM t ORDER BY id") == [("a", 6), ("b", 6)]


@after(FEED, ROWS_A, DELETE_AT_5, "CREATE TABLE copy (id, v, seq) AS VALUES (2, 'b', 0)")
def test_resync_forgets_an_old_delete_until_it_is_undone(db):
    run(db, "SELECT loadguard.resync('t', source => 'copy')")
    assert (rows(db), accepts(db, 1)) == ([(2, "b")], True)
    run(db, UNDO)
    assert (rows(db), accepts(db, 1)) == ([(2, "a")], False)
