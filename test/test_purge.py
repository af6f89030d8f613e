"""Retention."""

import json

import pytest
from psycopg import errors

from support.files import load_text
from support.queue import PRELOAD, count, enqueue, log, make_copy, make_table, stage


def purge(db):
    return db.row("SELECT * FROM loadguard.purge()")


def load_version(db, table, v, rows=1, **options):
    stage(db, table, rows, v)
    return db.load(table, **options)


def make_history(db, table, **options):
    """Leaves one version in the history."""
    make_table(db, table, **options)
    db.load(table)
    load_version(db, table, 2)


def test_nothing_goes_by_default(db):
    make_history(db, "t")
    assert purge(db) == (0, 0, 0)
    assert (count(db, "t_history"), len(log(db))) == (1, 2)


def test_history_goes_by_when_it_stopped_being_current(db):
    make_table(db, "t", rows=0, history_retention="30 days")
    instants = [db.value("SELECT now() - %s * interval '1 day'", [days]) for days in (90, 60, 40, 10)]
    for v, instant in enumerate(instants):
        load_version(db, "t", v, effective_at=instant)
    assert purge(db).history_rows == 2
    assert db.column("SELECT v FROM t_history") == [2]
    assert db.value("SELECT v FROM loadguard.as_of(NULL::t, %s)", [instants[2]]) == 2
    with pytest.raises(errors.ObjectNotInPrerequisiteState, match="purged"):
        db.run("SELECT v FROM loadguard.as_of(NULL::t, %s)", [instants[1]])


def test_a_load_whose_history_is_purged_cannot_be_undone(db):
    make_history(db, "t", history_retention="0")
    purge(db)
    with pytest.raises(errors.ObjectNotInPrerequisiteState, match="purged"):
        db.call("undo", 2)


@pytest.mark.parametrize("reads", ["t", "t_history"])
def test_history_stays_until_every_dependent_has_read_it(db, reads):
    make_history(db, "t", history_retention="0")
    make_copy(db, "mart", of=reads)
    assert purge(db).history_rows == 0
    db.load("mart")
    load_version(db, "t", 3)
    assert purge(db).history_rows == 1
    assert db.column("SELECT v FROM t_history") == [2]


def test_a_declared_dependent_holds_history_but_a_foreign_key_does_not(db):
    make_history(db, "t", history_retention="0")
    make_table(db, "child", columns="REFERENCES t")
    db.call("add_dependency", "child", "t")
    assert purge(db).history_rows == 0
    db.call("remove_dependency", "child", "t")
    assert purge(db).history_rows == 1


def test_open_and_young_rejects_stay(db):
    make_table(db, "t", rows=3, columns="CHECK (v > 0)", mode="incremental", reject_retention="1 hour")
    db.run("UPDATE t_staging SET v = 0 WHERE id < 3")
    db.load("t")
    load_version(db, "t", 1)
    assert purge(db).reject_rows == 0
    db.register("t", reject_retention="0")
    assert purge(db).reject_rows == 1
    assert db.rows("SELECT id, resolved_by_load_id FROM t_reject") == [(2, None)]


def test_the_rejects_of_a_held_change_stay_while_it_is_held(db):
    make_table(db, "t", rows=2, columns="CHECK (v > 0)", reject_retention="0")
    db.run("UPDATE t_staging SET v = 0 WHERE id = 1")
    db.load("t", dry_run=True)
    assert purge(db).reject_rows == 0
    db.run("UPDATE t_staging SET v = 1")
    db.load("t")
    assert purge(db).reject_rows == 1


def test_a_psa_is_never_touched(db):
    db.run("CREATE TABLE landing AS SELECT 1 AS id, 1 AS v")
    db.run("SELECT loadguard.register_psa('psa', 'landing', '{id}', mode => 'full', reject_retention => '0')")
    db.load("psa")
    db.run("UPDATE landing SET v = 2")
    db.load("psa")
    with pytest.raises(errors.InvalidParameterValue, match="does not apply"):
        db.register("psa", history_retention="0")
    db.run("SET loadguard.log_retention = '0'")
    assert purge(db) == (0, 0, 1)
    assert count(db, "psa") == 2


def test_the_log_keeps_what_is_still_needed(db):
    make_table(db, "t", rows=300, columns="CHECK (v > 0)", mode="incremental")
    db.run("UPDATE t_staging SET v = 0 WHERE id = 300")
    with_open_reject = db.load("t")
    load_version(db, "t", 2)
    succeeded = load_version(db, "t", 3)
    load_version(db, "t", 4, rows=200)
    aborted = db.load("t")
    db.load("t", dry_run=True)
    dry_run = db.load("t", dry_run=True)
    make_history(db, "dropped")
    db.run("DROP TABLE dropped")

    db.run("SET loadguard.log_retention = '1 hour'")
    assert purge(db).log_rows == 0
    db.run("SET loadguard.log_retention = '0'")
    assert purge(db).log_rows == 5
    assert db.column("SELECT load_id FROM loadguard.load_log ORDER BY 1") == [
        load.load_id for load in (with_open_reject, succeeded, aborted, dry_run)]


def test_finished_batches_go_with_the_log(db):
    make_table(db, "t")
    db.run("CALL loadguard.wait(loadguard.enqueue('t'))")
    db.run("SET loadguard.log_retention = '0'")
    with db.transaction():
        queued = enqueue(db, "t")
        purge(db)
        assert db.column("SELECT batch_id FROM loadguard.load_queue") == [queued]


def test_a_role_purges_only_its_own_tables(db):
    ann = db.as_role("ann")
    make_history(db, "mine", history_retention="0")
    make_history(db, "theirs", history_retention="0")
    db.run("ALTER TABLE mine OWNER TO ann")
    assert purge(ann).history_rows == 1
    assert count(db, "theirs_history") == 1


def test_the_worker_purges_after_a_batch_as_the_owner_and_past_a_failure(db):
    db.run("CREATE ROLE ann; CREATE TABLE seen (role name); GRANT INSERT ON seen TO ann")
    for table, action in [("bad", "RAISE 'keep'"), ("t", "INSERT INTO public.seen VALUES (current_user)")]:
        make_history(db, table, history_retention="0")
        db.run(f"ALTER TABLE {table} OWNER TO ann;"
               f"CREATE FUNCTION {table}_hook() RETURNS trigger LANGUAGE plpgsql"
               f" AS $$BEGIN {action}; RETURN NULL; END$$;"
               f"CREATE TRIGGER hook AFTER DELETE ON {table}_history FOR EACH ROW EXECUTE FUNCTION {table}_hook()")
    enqueue(db, "t")
    assert db.wait_for("TABLE seen") == "ann"
    assert purge(db) == (0, 0, 0)
    assert "could not purge public.bad: keep" in db.notices[-1]


def test_the_launcher_purges_unasked(start_server):
    server = start_server()
    make_history(server.connect(), "t", history_retention="0")
    server.configure({**PRELOAD, "loadguard.log_retention": "0"})
    server.restart()
    db = server.connect()
    db.wait_for("SELECT count(*) = 0 FROM t_history")
    assert log(db) == [("t", "succeeded")]


def test_bad_intervals_are_refused(db):
    make_table(db, "t", history_retention="1 day")
    for option in ({"history_retention": "-1 day"}, {"reject_retention": "9999 years"}, {"load_every": "0"}):
        with pytest.raises(errors.InvalidParameterValue):
            db.register("t", **option)
    for value in ("soon", "-1 day", "1 day ago"):
        with pytest.raises(errors.InvalidParameterValue):
            db.run("SET loadguard.log_retention = %s", [value])
    db.call("reset_option", "t", "history_retention")
    assert db.row("SELECT history_retention, reject_retention, load_every FROM loadguard.targets") == (None,) * 3


@pytest.mark.parametrize("view, grant, purged", [
    ("", "SELECT", 1), ("WITH (security_invoker = on)", "SELECT", 1),
    ("", "GRANT SELECT ON t TO ann", 0), ("WITH (security_invoker = on)", "GRANT SELECT (id) ON t TO ann", 0),
])
def test_only_a_role_that_may_read_a_table_holds_back_its_history(db, view, grant, purged):
    make_history(db, "t", history_retention="0")
    ann = db.as_role("ann")
    db.run(f"GRANT CREATE ON SCHEMA public TO ann; {grant}")
    ann.run(f"CREATE TABLE mine (id int PRIMARY KEY); CREATE VIEW peek {view} AS SELECT id FROM t")
    ann.register("mine", source="peek")
    assert purge(db).history_rows == purged


def test_declared_dependent_holds_back_history_only_while_it_may_read(db):
    make_history(db, "t", history_retention="0")
    ann = db.as_role("ann")
    db.run("GRANT CREATE ON SCHEMA public TO ann; GRANT SELECT ON t TO ann")
    make_table(ann, "mine")
    ann.call("add_dependency", "mine", "t")
    assert purge(db).history_rows == 0
    db.run("REVOKE SELECT ON t FROM ann")
    assert purge(db).history_rows == 1


def test_a_deleted_rows_values_go_with_the_history_though_the_log_has_gone_first(db):
    def load_event(op, days_ago, **row):
        event = {"op": op, "source": {"lsn": 100 - days_ago}, "before" if op == "d" else "after": row}
        instant = db.value("SELECT now() - %s * interval '1 day'", [days_ago])
        assert load_text(db, json.dumps(event), name="t.jsonl", effective_at=instant).status == "succeeded"

    db.run("CREATE TABLE t (id int PRIMARY KEY, v text, lsn int); SET loadguard.log_retention = '0'")
    db.register("t", mode="incremental", payload_format="debezium", order_by="{lsn}")
    load_event("c", 90, id=1, v="old")
    load_event("d", 80, id=1)
    load_event("c", 70, id=1, v="new")
    load_event("u", 60, id=1, v="newer")
    load_event("d", 10, id=1)
    assert purge(db).log_rows == 4
    db.register("t", history_retention="30 days")
    purge(db)
    assert db.rows("SELECT lsn, v FROM t_tombstone ORDER BY lsn, v") == [(20, None), (90, "newer"), (90, None)]
