"""ALTER EXTENSION UPDATE takes each released version to what a new installation has, and keeps its data."""

import difflib
import shutil
import subprocess
from pathlib import Path

import psycopg
import pytest

from support import queue, released
from support.server import scratch_folder
from support.warehouse import assert_loads_carry_on, build_warehouse, stored_columns, stored_rows

CHECKOUT = Path(__file__).resolve().parent.parent
UPDATE = "ALTER EXTENSION pg_loadguard UPDATE"

# A throwaway version is the current one with these changes, and its update takes them back.
THROWAWAY_CHANGES = {
    "ALTER TABLE loadguard.loads ADD obsolete int;": "ALTER TABLE loadguard.loads DROP obsolete;",
    "ALTER FUNCTION loadguard.unregister RENAME TO forget;": "ALTER FUNCTION loadguard.forget RENAME TO unregister;",
    "GRANT SELECT ON loadguard.registry TO PUBLIC;": "REVOKE SELECT ON loadguard.registry FROM PUBLIC;",
}

# From version 17, a table's row and array types are members too, but leave with it.
RELEASE_MEMBERS = """
SELECT format('ALTER EXTENSION pg_loadguard DROP %s %s', type, identity)
FROM pg_depend d, pg_identify_object(classid, objid, 0)
WHERE deptype = 'e' AND refobjid = (SELECT oid FROM pg_extension WHERE extname = 'pg_loadguard')
  AND NOT EXISTS (SELECT FROM pg_depend i WHERE (i.classid, i.objid, i.deptype) = (d.classid, d.objid, 'i')
                                            AND d.classid = 'pg_type'::regclass)
"""

DUMPED_TABLES = """
SELECT concat_ws(' ', 'dumps', relation::regclass, condition)
FROM pg_extension, unnest(extconfig, extcondition) AS t (relation, condition) WHERE extname = 'pg_loadguard' ORDER BY 1
"""


@pytest.fixture
def extension_folder():
    """Where the private servers find scripts. Those that a test adds are removed."""
    sharedir = subprocess.check_output([scratch_folder() / "bin" / "pg_config", "--sharedir"], text=True)
    folder = Path(sharedir.strip()) / "extension"
    installed = set(folder.iterdir())
    yield folder
    for script in set(folder.iterdir()) - installed:
        script.unlink()


def definitions(server):
    """Ends the server's use: pg_dump prints an extension's objects only once they have left it."""
    db = server.connect()
    dumped_tables = db.column(DUMPED_TABLES)
    db.run("; ".join(db.column(RELEASE_MEMBERS)))
    dump = server.program("pg_dump", "--schema-only").stdout
    return dumped_tables + [line for line in dump.splitlines() if not line.startswith(("\\", "--"))]


def differences_from_fresh(start_server, server):
    fresh = start_server()
    build_warehouse(fresh.connect())
    assert_loads_carry_on(fresh.connect())
    differences = list(difflib.unified_diff(definitions(fresh), definitions(server), "fresh", "updated", lineterm=""))
    print(*differences, sep="\n")
    return differences


def differences_after_update(start_server, version):
    server = start_server()
    db = server.connect()
    db.run("DROP EXTENSION pg_loadguard; DROP SCHEMA loadguard; CREATE EXTENSION pg_loadguard VERSION %s", [version])
    build_warehouse(db)
    db.run(UPDATE)
    assert_loads_carry_on(db)
    return differences_from_fresh(start_server, server)


@pytest.fixture
def old(new_server):
    """A server that runs the released library, with the extension in the database "postgres"."""
    server = released.start(new_server(), released=True)
    server.connect().run("CREATE EXTENSION pg_loadguard")
    return server


def updated(server):
    released.install_this_version(server)
    db = server.connect()
    db.run(UPDATE)
    return db


def test_frozen_script_is_the_released_one():
    name = f"pg_loadguard--{released.VERSION}.sql"
    assert (released.RELEASED / name).read_text() == (released.released_tree() / "build" / name).read_text()


def test_update_keeps_the_data_and_equals_a_new_installation(old, start_server):
    build_warehouse(old.connect())
    columns = stored_columns(old.connect())
    before = stored_rows(old.connect(), columns)
    db = updated(old)
    assert db.notices == []
    assert stored_rows(db, columns) == before
    assert all(now[:len(columns[name])] == columns[name] for name, now in stored_columns(db).items() if name in columns)
    assert db.value("SELECT max(artefact_version) = min(artefact_version) AND min(artefact_version) > 1"
                    " FROM loadguard.registry")
    assert db.column("SELECT identity FROM pg_depend, pg_identify_object(classid, objid, 0)"
                     " WHERE deptype = 'e' AND schema IN ('sales', 'audit')") == []
    assert_loads_carry_on(db)
    assert differences_from_fresh(start_server, old) == []


@pytest.mark.parametrize("dump_format", ["plain", "custom"])
def test_restored_dump_keeps_the_data_and_equals_a_new_installation(old, new_server, start_server, dump_format):
    build_warehouse(old.connect())
    columns = stored_columns(old.connect())
    new = released.start(new_server())
    released.copy_roles(old, new)
    released.restore(old, new, "copy", dump_format)
    new.program(*released.PSQL, "--dbname=template1", "-c", "DROP DATABASE postgres",
                "-c", "ALTER DATABASE copy RENAME TO postgres")
    db = new.connect()
    assert stored_rows(db, columns) == stored_rows(old.connect(), columns)
    assert db.connect(user="keeper").value("SELECT loadguard.upgrade_artefacts()") == 0
    assert stored_rows(db, columns) == stored_rows(old.connect(), columns)
    assert_loads_carry_on(db)
    assert differences_from_fresh(start_server, new) == []


USERS_VIEWS = {
    "v_bookmark": "SELECT loadguard.bookmark('t')",
    "v_checksum": "SELECT loadguard.checksum(t) FROM t",
    "v_as_of": "SELECT * FROM loadguard.as_of(NULL::t, now())",
    "v_diff": "SELECT * FROM loadguard.diff(1)",
    "v_load": "SELECT * FROM loadguard.load('t')",
    "v_register": "SELECT loadguard.register('t')::text",
    "v_enqueue": "SELECT loadguard.enqueue('t'::regclass)",
    "v_reject": "TABLE t_reject",
}


def make_users_views(db):
    views = USERS_VIEWS | {f"v_{name}": f"TABLE loadguard.{name}"
                           for name in db.column("SELECT viewname FROM pg_views WHERE schemaname = 'loadguard'")}
    for name, query in views.items():
        db.run(f"CREATE VIEW {name} AS {query}")
    return views


def assert_users_views_work(db, views):
    counts = {name: len(db.rows(f"SELECT v::text FROM {name} v")) for name in views}
    assert [counts[name] for name in ("v_as_of", "v_diff", "v_load", "v_register", "v_targets")] == [1] * 5


def test_update_keeps_users_views(old):
    db = old.connect()
    queue.make_table(db, "t")
    db.load("t")
    views = make_users_views(db)
    db = updated(old)
    assert sorted(notice.split()[2] for notice in db.notices) == [
        "loadguard.enqueue_0_1_0(regclass,", "loadguard.readable_loads_0_1_0", "loadguard.register_0_1_0"]
    assert_users_views_work(db, views)


def test_restored_dump_keeps_users_views(old, new_server):
    db = old.connect()
    queue.make_table(db, "t")
    db.load("t")
    views = make_users_views(db)
    new = released.start(new_server())
    released.restore(old, new, "copy", "plain")
    assert_users_views_work(new.connect(dbname="copy"), views)


EVERY_OPTION = """
CREATE SCHEMA aside; CREATE TABLE gone (id int);
CREATE TABLE t (id int PRIMARY KEY, day int, seq int, seen text); CREATE TABLE s (LIKE t, op text);
CREATE TABLE u (id int PRIMARY KEY); CREATE TABLE l (LIKE s);
SELECT loadguard.register('t', source => 's', mode => 'incremental', untracked_columns => '{seen}',
    max_upsert_pct => 11, max_delete_pct => 12, max_reject_pct => 13, threshold_floor => 14,
    reuse_deleted_values => true, order_by => '{seq}', delete_flag => 'op', delete_source => 'gone',
    scope_columns => '{day}', watermark_column => 'seq', lookback => '15', on_empty => 'fail',
    on_new_column => 'ignore', date_order => 'DMY', decimal_mark => ',', time_zone => 'Asia/Tokyo',
    null_strings => '{n/a}', artefact_schema => 'aside', protect => true, paused => true,
    history_retention => '16 days', reject_retention => '17 days', load_every => '18 days');
SELECT loadguard.register('u', text_staging => true, consume_source => false);
SELECT loadguard.register_psa('p', 'l', '{id}', keep_repeats => true, consume_source => true, order_by => '{seq}');
SELECT loadguard.add_dependency('u', 't')"""


def test_update_and_restored_dump_keep_every_option(old, new_server):
    old.connect().run(EVERY_OPTION)
    columns = ", ".join(old.connect().rows("TABLE loadguard.targets")[0]._fields)
    query = f"""SELECT ROW({columns})::text FROM loadguard.targets
                UNION ALL SELECT d::text FROM loadguard.dependencies d ORDER BY 1"""
    before = old.connect().column(query)
    new = released.start(new_server())
    released.restore(old, new, "copy", "plain")
    assert new.connect(dbname="copy").column(query) == updated(old).column(query) == before


COLUMNS = """
SELECT relname::text, array_agg(attname || ' ' || atttypid::regtype ORDER BY attnum)
FROM pg_class c JOIN pg_attribute ON attrelid = c.oid AND attnum > 0
WHERE relnamespace = 'loadguard'::regnamespace
  AND (relkind = 'c' OR relkind = 'v' AND has_table_privilege('public', c.oid, 'SELECT')) GROUP BY 1"""
SIGNATURES = """
SELECT proname::text, pg_get_function_arguments(oid) AS arguments, pg_get_function_result(oid) AS result,
       pronargs - pronargdefaults AS required
FROM pg_proc WHERE pronamespace = 'loadguard'::regnamespace AND obj_description(oid, 'pg_proc') !~ '^Internal'"""


def test_columns_and_arguments_are_gained_only_at_the_end(old, db):
    before, now = dict(old.connect().rows(COLUMNS)), dict(db.rows(COLUMNS))
    assert now["load_result"] == before["load_result"] and len(now["load_result"]) == 12
    assert {name: now[name][:len(columns)] for name, columns in before.items()} == before
    public, signatures = old.connect().rows(SIGNATURES), db.rows(SIGNATURES)
    assert {"load", "register", "enqueue"} <= {was.proname for was in public}
    assert [was for was in public if not any(
        (new.proname, new.result, new.required) == (was.proname, was.result, was.required)
        and new.arguments.startswith(was.arguments) for new in signatures)] == []


def test_update_keeps_grants_and_revokes_also_for_a_later_dump(old):
    old.connect().run("""CREATE ROLE ann; CREATE ROLE bob; ALTER DEFAULT PRIVILEGES GRANT ALL ON FUNCTIONS TO bob;
                         REVOKE ALL ON FUNCTION loadguard.register, loadguard.load FROM PUBLIC;
                         GRANT EXECUTE ON FUNCTION loadguard.register TO ann WITH GRANT OPTION;
                         REVOKE SELECT ON loadguard.targets FROM PUBLIC;
                         GRANT SELECT ON loadguard.readable_loads TO ann""")
    db = updated(old)
    db.run("ALTER DEFAULT PRIVILEGES REVOKE ALL ON FUNCTIONS FROM bob")
    released.restore(old, old, "copy", "plain")
    for session in (db, old.connect(dbname="copy")):
        assert session.column("""
            SELECT ARRAY[has_function_privilege(role, 'loadguard.register'::regproc, 'EXECUTE'),
                         has_function_privilege(role, 'loadguard.register'::regproc, 'EXECUTE WITH GRANT OPTION'),
                         has_function_privilege(role, 'loadguard.resync'::regproc, 'EXECUTE'),
                         has_table_privilege(role, 'loadguard.targets', 'SELECT'),
                         has_table_privilege(role, 'loadguard.readable_loads', 'SELECT')]
            FROM unnest('{ann, bob}'::name[]) role""") == [[True, True, False, False, True], [False] * 5]


def test_update_leaves_for_later_what_it_cannot_upgrade(old):
    db = old.connect()
    for name in ("t", "u"):
        queue.make_table(db, name)
    db.run("CREATE TABLE obstacle (kept t_reject)")
    db = updated(old)
    assert "could not upgrade the artefacts of public.t" in db.notices[0] and "1 target" in db.notices[1]
    assert (db.load("t").status, db.load("u").status) == ("failed", "succeeded")
    db.run("DROP TABLE obstacle")
    assert db.load("t").rows_inserted == 1


# With the new library and the old catalog, each of these must work, and each of the next say to update.
WORKS = """
SELECT loadguard.checksum(t), loadguard.checksum_of_values(1), loadguard.can_read('t'), loadguard.is_loading('t') FROM t
SELECT loadguard.was_interrupted(1), loadguard.sparkline('{1}'), loadguard.settled_until()
SELECT loadguard.value_or_null('1', 1), loadguard.text_or_null('SELECT $1', 'a'::text)
SELECT * FROM loadguard.unpack(loadguard.pack(ROW(1))) r (a int)
SELECT loadguard.threshold_suggestion(1), loadguard.loads_in_progress()
CREATE SCHEMA other CREATE TABLE o (id int, v int) PARTITION BY LIST (id)
CREATE TABLE other.part PARTITION OF other.o DEFAULT; CREATE VIEW other.w AS SELECT 1 AS a
ALTER TABLE other.o ADD w int, ALTER v TYPE bigint; ALTER TABLE other.o RENAME w TO x; ALTER TABLE other.o DROP x
ALTER TABLE other.o DETACH PARTITION other.part; ALTER TABLE other.o ATTACH PARTITION other.part DEFAULT
GRANT SELECT ON other.o TO PUBLIC; REVOKE SELECT ON other.o FROM PUBLIC
GRANT SELECT ON ALL TABLES IN SCHEMA other TO PUBLIC
ALTER TABLE other.part RENAME TO piece; ALTER TABLE other.piece SET SCHEMA public; ALTER VIEW other.w RENAME a TO b
ALTER SCHEMA other RENAME TO another; DROP TABLE piece; DROP VIEW another.w; DROP SCHEMA another CASCADE
"""
NEEDS_UPDATE = """
SELECT loadguard.load('t')
CALL loadguard.run('t')
SELECT loadguard.retry_rejects('t')
SELECT loadguard.approve(2)
SELECT loadguard.undo(1)
SELECT loadguard.erase('t', '{"id": 1}')
SELECT loadguard.purge()
SELECT loadguard.register('t')
SELECT loadguard.register('unregistered')
SELECT loadguard.register_psa('new_psa', 'unregistered', '{id}')
SELECT loadguard.reset_option('t', 'mode')
SELECT loadguard.unregister('t')
SELECT loadguard.bookmark('t')
SELECT loadguard.reset_bookmark('t')
SELECT loadguard.open_rejects('t')
SELECT loadguard.suggest_thresholds('t')
SELECT loadguard.diff(1)
SELECT loadguard.diff_summary(1)
SELECT loadguard.as_of(NULL::t, now())
SELECT loadguard.row_timeline('t', '{"id": 1}')
SELECT loadguard.create_views('t')
SELECT loadguard.enqueue('t')
SELECT loadguard.enqueue('t'::regclass)
SELECT loadguard.enqueue('{t}'::regclass[])
SELECT loadguard.enqueue_all()
CALL loadguard.wait(1)
SELECT loadguard.add_dependency('t', 'queued')
SELECT loadguard.remove_dependency('t', 'queued')
SELECT loadguard.is_in_snapshot(xmin) FROM t
TABLE loadguard.status
ALTER TABLE t ADD w int
ALTER TABLE t RENAME TO u
GRANT SELECT ON t TO PUBLIC
DROP TABLE t
DROP TABLE t_reject
"""
# Only the server calls these, or only Citus's coordinator, or they are tried below.
NOT_LISTED = {"checksum_support", "refuse_write", "follow_ddl", "follow_schedule", "serve_shard", "read_shard",
              "next_default", "cancel"}


def test_new_library_on_the_old_catalog_and_the_queue_across_the_update(old):
    db = old.connect()
    queue.make_table(db, "t", protect=True)
    db.load("t")
    db.load("t", source="t", dry_run=True)
    db.run("CREATE TABLE unregistered (id int PRIMARY KEY)")
    for name in ("running", "queued", "cancelled"):
        queue.make_table(db, name)
    queue.make_table(db, "scheduled", load_every="1 hour", reject_retention="1 day")
    db.run("SELECT loadguard.add_dependency('queued', 'running'), loadguard.add_dependency('cancelled', 'running')")
    gate = queue.Gate(db, "running")
    batch, other_batch = queue.enqueue(db, "running", "queued"), queue.enqueue(db, "cancelled")
    gate.await_load()
    old.configure(queue.PRELOAD | {"loadguard.visit_interval": "100ms"})
    released.install_this_version(old, "immediate")

    db = old.connect()
    functions = db.column("SELECT proname FROM pg_proc WHERE pronamespace = 'loadguard'::regnamespace")
    assert {name for name in functions if f"loadguard.{name}(" not in WORKS + NEEDS_UPDATE} == NOT_LISTED
    for statement in WORKS.strip().splitlines():
        db.run(statement)
    for view in db.column("SELECT viewname FROM pg_views WHERE schemaname = 'loadguard' AND viewname <> 'status'"):
        db.run(f"TABLE loadguard.{view}")
    for statement in NEEDS_UPDATE.strip().splitlines():
        with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match=UPDATE):
            db.run(statement)
    with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match="is protected"):
        db.run("DELETE FROM t")
    db.call("cancel", other_batch)
    old.program("pg_dump", "--file=dump")
    db.wait_for("SELECT pg_read_file(%s) ~ 'WARNING: +pg_loadguard.s library is newer'", [str(old.folder / "log")])
    assert db.column("SELECT ended_at FROM loadguard.load_queue WHERE batch_id = %s", [batch]) == [None, None]

    db.run(UPDATE)
    queue.wait(db, batch)
    db.wait_for("SELECT count(*) = 1 FROM scheduled")
    assert [queue.count(db, name) for name in ("running", "queued", "cancelled")] == [1, 1, 0]


def write_throwaway_version(db, folder, update_steps):
    current = db.value("SELECT extversion FROM pg_extension WHERE extname = 'pg_loadguard'")
    install = (folder / f"pg_loadguard--{current}.sql").read_text()
    (folder / "pg_loadguard--throwaway.sql").write_text("\n".join([install, *THROWAWAY_CHANGES]))
    (folder / f"pg_loadguard--throwaway--{current}.sql").write_text("\n".join(update_steps))


def test_complete_update_leaves_no_difference(db, start_server, extension_folder):
    write_throwaway_version(db, extension_folder, THROWAWAY_CHANGES.values())
    assert differences_after_update(start_server, "throwaway") == []


def test_every_forgotten_step_is_found(db, start_server, extension_folder):
    write_throwaway_version(db, extension_folder, [])
    surplus = "\n".join(line for line in differences_after_update(start_server, "throwaway") if line.startswith("+"))
    for trace in ("obsolete integer", "FUNCTION loadguard.forget", "GRANT SELECT ON TABLE loadguard.registry"):
        assert trace in surplus


def test_make_installs_any_update_script(tmp_path):
    for name in ("Makefile", "pg_loadguard.control"):
        shutil.copy(CHECKOUT / name, tmp_path)
    (tmp_path / "src").symlink_to(CHECKOUT / "src")
    (tmp_path / "updates").mkdir()
    (tmp_path / "updates" / "pg_loadguard--1--2.sql").touch()
    commands = subprocess.check_output(["make", "--dry-run", "install", f"PG_CONFIG={scratch_folder()}/bin/pg_config"],
                                       cwd=tmp_path, text=True)
    assert "updates/pg_loadguard--1--2.sql" in commands
