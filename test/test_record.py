"""Who decided what, and why: notes, the log of options, definitions, and artefacts after a schema-only restore."""

import pytest
from psycopg import errors

from support import queue, released
from support.warehouse import TARGETS, build_warehouse

CHANGES = "SELECT option, old_value, new_value FROM loadguard.option_log ORDER BY change_id"
REGISTRATIONS = """SELECT (to_jsonb(t) - 'registered_at' - 'registered_by')::text FROM loadguard.targets t
                   UNION ALL SELECT ROW(table_name, check_name, check_view, severity)::text FROM loadguard.checks
                   UNION ALL SELECT d::text FROM loadguard.dependencies d ORDER BY 1"""
RELATIONS = "SELECT oid::regclass::text FROM pg_class WHERE oid > 16383 AND relnamespace <> 'pg_toast'::regnamespace"


@pytest.fixture
def owner(db):
    db.run("GRANT CREATE ON SCHEMA public TO PUBLIC")
    return db.as_role("keeper")


def changes_by(db, statement):
    known = len(db.rows(CHANGES))
    db.run(statement)
    return db.rows(CHANGES)[known:]


def test_log_has_the_note_and_whether_thresholds_were_waived(db):
    queue.make_table(db, "t", 3, threshold_floor=0)
    fresh = db.connect()
    fresh.run("SET loadguard.note = 'set before the library was loaded'")
    fresh.run("CALL loadguard.run('t')")
    queue.stage(db, "t", 3, v=2)
    held = db.load("t")
    db.run("SET loadguard.note = 'it''s a sale'")
    (approval,) = db.call("approve", held.load_id)
    db.call("undo", approval.load_id)
    db.call("erase", "t", '{"id": 1}')
    db.run("SET loadguard.note = ''")
    db.call("load_file", "t", content=b"id,v\n7,7\n", force=True)
    assert db.rows("SELECT action, note, forced FROM loadguard.load_log ORDER BY load_id") == [
        ("load", "set before the library was loaded", False), ("load", None, False), ("approve", "it's a sale", True),
        ("undo", "it's a sale", True), ("erase", "it's a sale", False), ("load", None, True)]


def test_note_stays_with_a_load_however_it_ends(db):
    queue.make_table(db, "t", 3, "CHECK (v > 0)", threshold_floor=1, max_reject_pct=100, order_by=["v"])
    db.run("SET loadguard.note = 'why'; INSERT INTO t_staging VALUES (4, 0)")
    db.load("t", dry_run=True)
    db.load("t")
    db.load("t")
    db.run("UPDATE t_reject SET v = 1")
    db.call("retry_rejects", "t")
    db.call("load_file", "t", content=b"no header\n")
    queue.stage(db, "t", 1)
    db.load("t")
    db.call("resync", "t", source="t_staging", force=True)
    assert db.rows("SELECT status, forced FROM loadguard.load_log WHERE note = 'why' ORDER BY load_id") == [
        ("dry_run", False), ("succeeded", False), ("skipped", False), ("succeeded", False), ("failed", False),
        ("aborted", False), ("succeeded", True)]


@pytest.mark.parametrize("call", ["register('t', paused => true)", "register_psa('p', paused => true)",
                                  "register_derived('d', paused => true)", "add_check('t', 'rule', 'q')",
                                  "reset_bookmark('t', '2020-01-01')", "unregister('t')"])
def test_change_is_logged_with_its_time_role_and_note(db, owner, call):
    queue.make_table(owner, "t")
    owner.run("CREATE VIEW q AS SELECT id, v FROM t; CREATE TABLE l (id int)")
    owner.call("register_psa", "p", "l", ["id"], mode="full")
    owner.call("register_derived", "d", "q", ["id"])
    before = db.value("SELECT now()")
    owner.run(f"SET loadguard.note = 'why'; SELECT loadguard.{call}")
    assert db.rows("SELECT changed_by, note FROM loadguard.option_log WHERE changed_at BETWEEN %s AND now()",
                   [before]) == [("keeper", "why")]


def test_each_change_is_logged_once(db):
    db.run("""CREATE TABLE t (id int PRIMARY KEY, v int, w int); CREATE TABLE s (LIKE t); CREATE VIEW c AS SELECT;
              INSERT INTO s VALUES (1, 5, 0); SET DateStyle = 'German'; SET IntervalStyle = 'iso_8601'""")
    queue.make_table(db, "u")
    assert db.rows(CHANGES) == []
    for call, changes in [
        ("register('t', max_delete_pct => 50)", [("max_delete_pct", "5", "50")]),
        ("register('t', max_delete_pct => 50, mode => 'full')", []),
        ("register('t', untracked_columns => '{W}', history_retention => '2 days')",
         [("untracked_columns", None, "{w}"), ("history_retention", None, "2 days")]),
        ("reset_option('t', 'max_delete_pct')", [("max_delete_pct", "50", "5")]),
        ("register('t', source => 's', watermark_column => 'v')",
         [("source", None, "public.s"), ("watermark_column", None, "v"), ("consume_source", "true", "false")]),
        ("load('t')", []),
        ("reset_bookmark('t', watermark => '3')", [("watermark", "5", "3")]),
        ("add_check('t', 'rule', 'c')", [("check rule", None, "public.c (error)")]),
        ("add_check('t', 'rule', 'c')", []),
        ("add_check('t', 'rule', 'c', 'warning')", [("check rule", "public.c (error)", "public.c (warning)")]),
        ("remove_check('t', 'rule')", [("check rule", "public.c (warning)", None)]),
        ("add_dependency('t', 'u')", [("dependency", None, "public.u")]),
        ("add_dependency('t', 'u')", []),
        ("remove_dependency('t', 'u')", [("dependency", "public.u", None)]),
        ("unregister('u')", [("unregister", "registered", "unregistered")]),
    ]:
        assert changes_by(db, f"SELECT loadguard.{call}") == changes, call
    db.call("reset_bookmark", "t", "2020-01-02 03:04+00")
    assert changes_by(db, "SELECT loadguard.reset_bookmark('t')") == [
        ("bookmark", "2020-01-02 03:04:00+00", "-infinity"), ("watermark", "3", None)]
    assert [change.option for change in changes_by(db, "ALTER TABLE t DROP w")] == ["untracked_columns"]
    assert changes_by(db, "DROP TABLE t") == [("unregister", "registered", "dropped")]


def test_log_of_options_is_read_like_the_log_and_outlives_its_table(db, owner):
    queue.make_table(owner, "t")
    owner.run("SET loadguard.note = 'ticket 7'; SELECT loadguard.register('t', paused => true); RESET loadguard.note")
    with pytest.raises(errors.InvalidParameterValue):
        owner.register("t", paused=False, mode="sideways")
    reader, entry = db.as_role("reader"), ("keeper", "public.u", "paused", "ticket 7")
    query = "SELECT changed_by, table_name, option, note FROM loadguard.option_log ORDER BY change_id"
    owner.run("ALTER TABLE t RENAME TO u")
    assert reader.rows(query) == []
    owner.run("GRANT SELECT ON u TO reader")
    assert reader.rows(query) == [entry]
    db.run("DROP TABLE u; SET loadguard.log_retention = '0'; SELECT loadguard.purge()")
    assert (reader.rows(query), owner.rows(query)[0], len(owner.rows(query))) == ([], entry, 2)


def test_log_of_options_cannot_be_written(db, owner):
    queue.make_table(owner, "t", paused=True)
    db.run("GRANT pg_write_all_data, pg_read_all_data TO keeper")
    for relation in ("option_log", "option_changes"):
        for statement in ("DELETE FROM {}", "UPDATE {} SET note = 'x'", "INSERT INTO {} (note) VALUES ('x')",
                          "TRUNCATE {}"):
            with pytest.raises((errors.InsufficientPrivilege, errors.ObjectNotInPrerequisiteState,
                                errors.WrongObjectType)):
                owner.run(statement.format(f"loadguard.{relation}"))
    owner.register("t", paused=False)
    assert len(owner.rows(CHANGES)) == 2


def test_definition_names_only_what_is_not_the_default(db):
    queue.make_table(db, "t", time_zone="UTC", max_delete_pct="Infinity", threshold_floor=7, null_strings=["it's"])
    assert db.value("SELECT loadguard.definition('t')") == """SELECT loadguard.register('public.t',
    key => '{id}',
    max_delete_pct => 'Infinity',
    threshold_floor => 7,
    time_zone => 'UTC',
    null_strings => '{it''s}');
"""
    with pytest.raises(errors.InsufficientPrivilege):
        db.as_role("stranger").call("definition", "t")
    with pytest.raises(errors.ObjectNotInPrerequisiteState, match="not registered"):
        db.call("definition", "t_staging")


MORE = r"""
CREATE VIEW sales."No ""Name"" Rows" AS
SELECT id FROM sales.customers WHERE row_load_id = loadguard.current_load() AND full_name = '';
SELECT loadguard.add_check('sales.customers', 'it''s \named', 'sales."No ""Name"" Rows"', 'warning');
SELECT loadguard.add_dependency('sales.readings', 'sales.contacts');
SELECT loadguard.create_views(name) FROM unnest('{sales.customers, sales.contacts}'::regclass[]) name;
CREATE TABLE sales.events (id int PRIMARY KEY, seq bigint, price numeric DEFAULT 1.5);
CREATE TABLE sales.inbox (topic text, op text, seq bigint, body jsonb);
CREATE VIEW sales.event_feed AS SELECT op, seq, body FROM sales.inbox WHERE topic = 'events';
SELECT loadguard.register('sales.events', source => 'sales.event_feed', consume_table => 'sales.inbox',
    mode => 'incremental', payload_column => 'body', order_by => '{seq}', delete_flag => 'op', max_reject_pct => 0.1,
    operations => '{"X": "delete", "\\": "upsert"}', column_map => '{"Cost": "price"}', history_retention => '1 mon');
CREATE VIEW sales.tiers_query AS SELECT tier, count(*) AS customers FROM sales.customers GROUP BY 1;
SELECT loadguard.register_derived('sales.tiers', 'sales.tiers_query', '{tier}', on_full => 'fail',
                                  expect_every => '1 day');
CREATE TABLE sales.kept (id int PRIMARY KEY);
SELECT loadguard.register('sales.kept', consume_source => false, paused => true, delimiter => E'\t');
"""


def test_definitions_register_a_schema_only_restore_as_it_was(start_server):
    server = start_server()
    db = server.connect()
    build_warehouse(db)
    db.connect(user="keeper").run(MORE)
    # A history that keeps a dropped column is not what register makes.
    db.run("ALTER TABLE sales.customers_history DROP fax")
    db.run("ALTER TABLE sales.contacts_landing RENAME address TO email")
    targets = ["sales.contacts", *TARGETS[:3], "sales.events", "sales.tiers", "sales.kept"]
    definitions = [db.value("SELECT loadguard.definition(%s)", [target]) for target in targets]
    logged = db.rows(CHANGES)
    db.connect(user="keeper").run("".join(definitions))
    assert db.rows(CHANGES) == logged

    server.program("pg_dump", "--schema-only", "--file=schema")
    server.program("createdb", "copy")
    server.program(*released.PSQL, "--dbname=copy", "--file=schema")
    copy = server.connect(dbname="copy", user="keeper")
    relations = sorted(copy.column(RELATIONS))
    copy.run("SET TimeZone = 'Asia/Tokyo';" + "".join(definitions))
    assert [notice for notice in copy.notices if "usual name" in notice] == []
    assert copy.column(REGISTRATIONS) == db.column(REGISTRATIONS)
    assert sorted(copy.column(RELATIONS)) == relations
    copy.run("""INSERT INTO audit."Order Lines_staging" VALUES ('1', '31/12/2024', NULL, '9.50')""")
    assert [copy.load(target).status for target in targets[1:3]] == ["succeeded"] * 2
    for tier in ("gold", "iron"):
        copy.run("INSERT INTO sales.customer_feed SELECT count(*), 'name', %s FROM sales.customers", [tier])
        copy.load("sales.customers")
        assert copy.load("sales.tiers").rows_inserted == 1
    assert copy.value("SELECT mode FROM loadguard.load_log ORDER BY load_id DESC LIMIT 1") == "derived"
    copy.run("ALTER TABLE sales.customers ADD more int; SELECT more FROM sales.customers_versions")


@pytest.mark.parametrize("statement, is_taken", [
    ("CREATE INDEX ON t_staging (v); GRANT ALL ON t_staging TO PUBLIC", True),
    ("INSERT INTO t_staging VALUES (1, 1)", False),
    ("ALTER TABLE t_staging OWNER TO CURRENT_USER", False),
    ("ALTER TABLE t_staging ADD w int", False),
    ("ALTER TABLE t_staging ALTER v TYPE bigint", False),
    ("ALTER TABLE t_staging ALTER v SET DEFAULT 1", False),
    ("ALTER TABLE t_staging DROP id, ADD id int", False),
    ("ALTER TABLE t_staging ADD CHECK (v > 0)", False),
    ("CREATE UNIQUE INDEX ON t_staging (v)", False),
    ("ALTER TABLE t_staging SET UNLOGGED", False),
    ("GRANT SELECT (v) ON t_staging TO PUBLIC", False),
    ("CREATE TABLE child () INHERITS (t_staging)", False),
    ("CREATE RULE r AS ON INSERT TO t_staging DO INSTEAD NOTHING", False),
    ("CREATE TRIGGER t BEFORE UPDATE ON t_staging FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger()",
     False),
])
def test_only_an_empty_artefact_of_the_same_owner_and_definition_is_taken_over(db, owner, statement, is_taken):
    queue.make_table(owner, "t", 0)
    owner.call("unregister", "t")
    db.run(statement)
    owner.register("t")
    assert owner.row("SELECT staging_table::text, history_table::text FROM loadguard.targets") == (
        "t_staging" if is_taken else "t_staging1", "t_history")
    assert any("usual name" in notice for notice in owner.notices) != is_taken
    assert not (is_taken and db.value("SELECT has_table_privilege('public', 't_staging', 'INSERT')"))


def test_history_and_rejects_that_have_rows_are_not_taken_over(db):
    queue.make_table(db, "t")
    db.load("t")
    db.run("INSERT INTO t_staging VALUES (1, 2), (NULL, 2)")
    db.load("t")
    db.call("unregister", "t")
    db.register("t")
    assert db.row("SELECT staging_table::text, history_table::text, reject_table::text FROM loadguard.targets") == (
        "t_staging", "t_history1", "t_reject1")
    assert (queue.count(db, "t_history"), queue.count(db, "t_reject")) == (1, 1)


def test_view_on_an_artefact_that_is_not_taken_over_is_warned_of(db):
    db.run("CREATE TABLE t (id int PRIMARY KEY, v int)")
    db.register("t")
    db.run("CREATE VIEW gone AS SELECT id FROM t_history; ALTER TABLE t DROP v")
    db.call("unregister", "t")
    db.register("t")
    assert any("will not fill public.t_history, which is read by public.gone" in notice for notice in db.notices)


def test_dump_keeps_checks_notes_and_the_log_of_options(start_server):
    server = start_server()
    db = server.connect()
    db.run("SET loadguard.note = 'why'")
    queue.make_table(db, "t", 2, max_delete_pct=1)
    db.run("CREATE VIEW two AS SELECT id FROM t WHERE row_load_id = loadguard.current_load() AND id = 2")
    db.call("add_check", "t", "two", "two")
    held = db.load("t")
    released.restore(server, server, "copy", "custom")
    copy = server.connect(dbname="copy")
    for view in ("checks", "check_log", "option_log", "load_log"):
        assert copy.rows(f"TABLE loadguard.{view}") == db.rows(f"TABLE loadguard.{view}") != []
    assert copy.column("SELECT loadguard.failing_rows(%s, 'two')", [held.load_id]) == [{"id": 2}]
    assert copy.call("approve", held.load_id)[0].rows_inserted == 2
    copy.call("remove_check", "t", "two")
    assert copy.column("SELECT indexname FROM pg_indexes WHERE tablename = 't'") == ["t_pkey"]
