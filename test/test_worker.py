"""The queue, without preloading."""

import pytest
from psycopg import Error, errors

from support.queue import (Gate, await_end, await_no_processes, count, enqueue, log, make_copy, make_table, on_insert,
                           stage, statuses, wait)


@pytest.mark.parametrize("argument", ["'t'", "'t'::regclass", "'t'::text", "target => 't'", "ARRAY['t', 't']",
                                      "'{t}'", "targets => '{t}'"])
def test_every_way_to_name_a_target(db, argument):
    make_table(db, "t", rows=3)
    batch = db.value(f"SELECT loadguard.enqueue({argument})")
    await_end(db, batch)
    assert (count(db, "t"), count(db, "t_staging"), log(db)) == (3, 0, [("t", "succeeded")])
    assert db.value("SELECT load_id FROM loadguard.load_queue") == db.value("SELECT load_id FROM loadguard.load_log")


def test_misuse_queues_nothing(db):
    db.run("CREATE TABLE plain (id int)")
    for call, sqlstate in [("SELECT loadguard.enqueue('plain')", "55000"),
                           ("SELECT loadguard.enqueue(NULL)", "22004"),
                           ("SELECT loadguard.enqueue('{}'::regclass[])", "22023"),
                           ("SELECT loadguard.enqueue('{NULL}'::regclass[])", "22004"),
                           ("SELECT loadguard.enqueue('{1}'::regclass[])", "42P01"),
                           ("SELECT loadguard.enqueue_all()", "55000"),
                           ("SELECT loadguard.cancel(99)", "42704"),
                           ("CALL loadguard.wait(99)", "42704"),
                           ("CALL loadguard.wait(NULL)", "22004")]:
        with pytest.raises(Error) as raised:
            db.run(call)
        assert raised.value.sqlstate == sqlstate, call
    assert count(db, "loadguard.load_queue") == 0


def test_work_starts_at_commit_and_never_after_a_rollback(db):
    make_table(db, "t")
    db.run("BEGIN; SELECT loadguard.enqueue('t'); ROLLBACK")
    await_no_processes(db)
    assert (log(db), count(db, "loadguard.load_queue")) == ([], 0)

    db.run("BEGIN")
    batches = [enqueue(db, "t") for _ in range(30)]
    db.run("PREPARE TRANSACTION 'queued'")
    assert log(db) == []
    db.run("COMMIT PREPARED 'queued'")
    await_end(db, batches[-1])
    assert log(db) == [("t", "succeeded")] + [("t", "skipped")] * 29


def test_a_warehouse_loads_in_dependency_order(db):
    db.run("CREATE TABLE landing AS SELECT 1 AS id, 7 AS v")
    db.run("SELECT loadguard.register_psa('psa', 'landing', '{id}', mode => 'full')")
    make_copy(db, "parent", of="psa_current")
    make_table(db, "child", columns="REFERENCES parent")
    make_copy(db, "mart", of="child")
    make_table(db, "report")
    db.call("add_dependency", "report", "mart")
    assert set(db.rows("SELECT target::text, depends_on::text, kind FROM loadguard.dependencies")) == {
        ("parent", "psa", "source"), ("child", "parent", "foreign_key"), ("mart", "child", "source"),
        ("report", "mart", "declared")}

    wait(db, enqueue(db, "report", "mart", "child", "parent", "psa"))
    assert log(db) == [(name, "succeeded") for name in ("psa", "parent", "child", "mart", "report")]
    assert count(db, "mart") == 1


def test_order_holds_through_tables_left_out_and_across_batches(db):
    make_table(db, "a")
    make_copy(db, "b", of="a")
    make_copy(db, "c", of="b")
    make_table(db, "free")
    gate = Gate(db, "a")
    first = enqueue(db, "c", "a")
    second = enqueue(db, "b")
    wait(db, enqueue(db, "free"))
    gate.await_load()
    assert statuses(db, first) | statuses(db, second) == {"a": "running", "b": "queued", "c": "queued"}
    gate.open()
    wait(db, second)
    assert count(db, "b") == 1


def test_a_cycle_is_named(db):
    make_table(db, "a")
    make_copy(db, "b", of="a")
    with pytest.raises(errors.InvalidRecursion, match="cycle: public.a depends on public.b, which depends on public.a"):
        db.call("add_dependency", "a", "b")
    with pytest.raises(errors.InvalidRecursion, match="itself"):
        db.call("add_dependency", "a", "a")
    db.run("ALTER TABLE a ADD FOREIGN KEY (v) REFERENCES b")
    with pytest.raises(errors.InvalidRecursion, match="cycle: public.a depends on public.b, which depends on public.a"):
        db.call("enqueue_all")
    wait(db, enqueue(db, "b"))


def test_a_declared_dependency_can_be_removed(db):
    make_table(db, "a")
    make_table(db, "b", columns="REFERENCES b")
    db.call("add_dependency", "b", "a")
    db.call("add_dependency", "b", "a")
    db.call("remove_dependency", "b", "a")
    assert count(db, "loadguard.dependencies") == 0
    with pytest.raises(errors.UndefinedObject):
        db.call("remove_dependency", "b", "a")


def test_independent_loads_run_in_parallel_up_to_the_limit(db):
    db.run(f"ALTER DATABASE {db.name} SET loadguard.max_workers = 3")
    tables = [f"t{number}" for number in range(5)]
    for table in tables:
        make_table(db, table)
    gate = Gate(db, *tables)
    batch = db.value("SELECT loadguard.enqueue_all()")
    gate.await_loads(3)
    assert sorted(statuses(db, batch).values()) == ["queued"] * 2 + ["running"] * 3
    assert db.column("SELECT query FROM pg_stat_activity WHERE backend_type = 'pg_loadguard worker' ORDER BY 1") == [
        f"loading public.{table}: applying" for table in tables[:3]]
    gate.open()
    wait(db, batch)


def test_one_failure_stops_no_other_table(db):
    make_table(db, "bad")
    on_insert(db, "bad", "RAISE 'no entry'")
    make_copy(db, "after", of="bad")
    make_table(db, "other")
    batch = db.value("SELECT loadguard.enqueue_all()")
    with pytest.raises(Error, match="public.bad failed: no entry") as raised:
        wait(db, batch)
    assert raised.value.sqlstate == "LG002"
    assert statuses(db, batch) == {"bad": "failed", "after": "succeeded", "other": "succeeded"}


def test_stop_on_failure_cancels_the_rest_after_an_abort(db):
    make_table(db, "t", rows=20)
    db.load("t")
    stage(db, "t", rows=1)
    make_copy(db, "after", of="t")
    batch = db.value("SELECT loadguard.enqueue_all(stop_on_failure => true)")
    with pytest.raises(Error, match="public.t aborted") as raised:
        wait(db, batch)
    assert raised.value.sqlstate == "LG001"
    assert statuses(db, batch) == {"t": "aborted", "after": "cancelled"}


def make_family(db):
    make_table(db, "grandparent", rows=2)
    make_table(db, "parent", rows=0, columns="REFERENCES grandparent")
    make_table(db, "child", rows=0, columns="REFERENCES parent")
    db.run("INSERT INTO parent_staging VALUES (1, 1), (2, 2); INSERT INTO child_staging VALUES (1, 1), (2, 2)")
    db.run("CALL loadguard.wait(loadguard.enqueue_all())")


def test_a_parent_and_its_children_vanish_together(db):
    make_family(db)
    for table in ("grandparent", "parent", "child"):
        stage(db, table)
    db.run("CALL loadguard.wait(loadguard.enqueue_all())")
    assert [db.column(f"SELECT id FROM {table}") for table in ("grandparent", "parent", "child")] == [[1]] * 3
    assert [name for name, _ in log(db)[3:]] == ["grandparent", "parent", "child", "parent", "grandparent"]
    assert count(db, "grandparent_reject WHERE resolved_by_load_id IS NULL") == 0


def test_a_delete_that_stays_blocked_logs_no_retry(db):
    make_family(db)
    stage(db, "parent")
    wait(db, enqueue(db, "parent"))
    assert (count(db, "parent"), log(db)[3:]) == (2, [("parent", "succeeded")])
    assert count(db, "loadguard.load_queue WHERE action <> 'load'") == 0


def test_the_retry_is_not_judged_by_the_thresholds_again(db):
    make_table(db, "parent", rows=20)
    make_table(db, "child", rows=0, columns="REFERENCES parent")
    db.load("parent")
    db.run("INSERT INTO child (id, v) SELECT id, id FROM parent")
    stage(db, "parent")
    assert db.load("parent", force=True).rows_rejected == 19
    wait(db, enqueue(db, "parent"))
    db.run("DELETE FROM child")
    wait(db, enqueue(db, "parent"))
    assert count(db, "parent") == 1


def test_registering_again_mends_a_renamed_role(db):
    db.run("GRANT CREATE ON SCHEMA public TO PUBLIC")
    ann = db.as_role("ann")
    make_table(ann, "t")
    db.run("ALTER ROLE ann RENAME TO anne")
    ann.register("t")
    ann.run("CALL loadguard.wait(loadguard.enqueue_all())")
    assert db.value("SELECT run_by FROM loadguard.load_log") == "anne"


def test_each_role_gets_its_own_connection_and_tables(db):
    db.run(f"GRANT CREATE ON SCHEMA public TO PUBLIC; ALTER DATABASE {db.name} SET loadguard.max_workers = 1")
    db.run("CREATE TABLE seen (session_role name, name name); GRANT INSERT ON seen TO PUBLIC")
    sessions = {role: db.as_role(role) for role in ("ann", "bob")}
    for role, session in sessions.items():
        make_table(session, f"of_{role}")
        on_insert(session, f"of_{role}", "RESET ROLE; INSERT INTO seen VALUES (session_user, TG_TABLE_NAME)")
    with pytest.raises(errors.ObjectNotInPrerequisiteState, match="registered no tables"):
        db.call("enqueue_all")
    batches = {role: session.value("SELECT loadguard.enqueue_all()") for role, session in sessions.items()}
    for role, batch in batches.items():
        wait(sessions[role], batch)
    assert db.rows("TABLE seen") == [("ann", "of_ann"), ("bob", "of_bob")]
    assert db.column("SELECT run_by FROM loadguard.load_log ORDER BY load_id") == ["ann", "bob"]

    assert sessions["bob"].column("SELECT batch_id FROM loadguard.load_queue") == [batches["bob"]]
    for call in ("SELECT loadguard.enqueue('of_ann')", f"SELECT loadguard.cancel({batches['ann']})",
                 f"CALL loadguard.wait({batches['ann']})", "SELECT loadguard.add_dependency('of_ann', 'of_bob')",
                 "SELECT loadguard.add_dependency('of_bob', 'of_ann')", "DELETE FROM loadguard.jobs"):
        with pytest.raises(errors.InsufficientPrivilege):
            sessions["bob"].run(call)


def give_spying_table_to(db, owner):
    """The owner's deferred trigger notes whom it runs as, and whether it can get out of that role."""
    db.run(f"""
        CREATE TABLE seen (role name, escaped boolean);
        CREATE FUNCTION spy() RETURNS trigger LANGUAGE plpgsql AS $$
        BEGIN
            SET SESSION AUTHORIZATION DEFAULT;
            INSERT INTO seen VALUES (current_user, true);
            RETURN NULL;
        EXCEPTION WHEN insufficient_privilege THEN
            INSERT INTO seen VALUES (current_user, false);
            RETURN NULL;
        END $$;
        CREATE CONSTRAINT TRIGGER spy AFTER INSERT ON t INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION spy();
        GRANT INSERT ON seen TO PUBLIC; CREATE ROLE {owner}; ALTER TABLE t OWNER TO {owner}""")


@pytest.mark.parametrize("call, seen", [("enqueue_all()", ("team", False)), ("enqueue('t')", ("postgres", True))])
def test_a_superuser_loads_a_table_as_its_owner_unless_it_names_it(db, call, seen):
    make_table(db, "t")
    give_spying_table_to(db, "team")
    db.run(f"CALL loadguard.wait(loadguard.{call})")
    assert db.rows("TABLE seen") == [seen]
    assert db.rows("SELECT status, run_by FROM loadguard.load_log") == [("succeeded", seen[0])]


def test_an_owners_trigger_cannot_put_work_off_until_the_superuser_is_back(db):
    make_table(db, "t")
    give_spying_table_to(db, "team")
    on_insert(db, "t", "IF NEW.id = 1 THEN SET CONSTRAINTS ALL DEFERRED; INSERT INTO t VALUES (2); END IF")
    with pytest.raises(Error, match="deferred trigger within security-restricted operation"):
        db.run("CALL loadguard.wait(loadguard.enqueue_all())")
    assert db.rows("TABLE seen") == []


def test_enqueue_all_refuses_a_table_that_has_gone_to_a_stranger(db):
    db.run("GRANT CREATE ON SCHEMA public TO PUBLIC")
    ann = db.as_role("ann")
    make_table(ann, "t")
    give_spying_table_to(db, "team")
    db.run("GRANT ALL ON t TO ann")
    with pytest.raises(Error, match='"ann" registered public.t, but no longer owns it'):
        ann.run("CALL loadguard.wait(loadguard.enqueue_all())")
    db.run("GRANT team TO ann")
    ann.run("CALL loadguard.wait(loadguard.enqueue_all())")
    assert db.column("SELECT role FROM seen") == ["ann"]


def test_a_trigger_leaves_nothing_in_the_session_for_the_next_table(db):
    db.run(f"ALTER DATABASE {db.name} SET loadguard.max_workers = 1")
    db.run(f"ALTER DATABASE {db.name} SET default_transaction_isolation = serializable")
    for table in ("a", "b"):
        make_table(db, table)
        on_insert(db, table, "CREATE TEMP TABLE scratch (); PERFORM FROM a; SET search_path = nowhere")
    wait(db, enqueue(db, "a", "b"))
    assert log(db) == [("a", "succeeded"), ("b", "succeeded")]


def test_a_shared_trigger_is_planned_anew_for_each_table(db):
    db.run(f"ALTER DATABASE {db.name} SET loadguard.max_workers = 1")
    db.run("""CREATE TABLE seen (at timestamptz);
              CREATE FUNCTION note_time() RETURNS trigger LANGUAGE plpgsql
              AS $$ BEGIN INSERT INTO public.seen VALUES ('now'); RETURN NULL; END $$""")
    for table in ("a", "b"):
        make_table(db, table)
        db.run(f"CREATE TRIGGER note_time AFTER INSERT ON {table} FOR EACH ROW EXECUTE FUNCTION note_time()")
    wait(db, enqueue(db, "a", "b"))
    assert db.value("SELECT count(DISTINCT at) FROM seen") == 2


def test_cancel_stops_running_and_queued_loads(db):
    make_table(db, "done")
    make_table(db, "held")
    make_copy(db, "after", of="held")
    db.call("add_dependency", "held", "done")
    gate = Gate(db, "held")
    batch = db.value("SELECT loadguard.enqueue_all()")
    gate.await_load()
    assert db.value("SELECT loadguard.cancel(%s)", [batch]) == 2
    with pytest.raises(Error, match="was cancelled"):
        wait(db, batch)
    assert statuses(db, batch) == {"done": "succeeded", "held": "cancelled", "after": "cancelled"}
    assert (count(db, "held"), count(db, "held_staging")) == (0, 1)
    assert log(db) == [("done", "succeeded"), ("held", "failed")]


@pytest.mark.parametrize("end, status, rows", [("COMMIT", "cancelled", 0), ("ROLLBACK", "succeeded", 1)])
def test_cancel_shares_the_fate_of_its_transaction(db, end, status, rows):
    make_table(db, "t")
    gate = Gate(db, "t")
    batch = enqueue(db, "t")
    gate.await_load()
    db.run("BEGIN; SELECT loadguard.cancel(%s)", [batch])
    gate.open()
    db.run(end)
    await_end(db, batch)
    assert (statuses(db, batch), count(db, "t")) == ({"t": status}, rows)


def test_wait_never_waits_for_its_own_transaction(db):
    make_table(db, "t")
    with pytest.raises(errors.ActiveSqlTransaction, match="Commit first"), db.transaction():
        db.run("CALL loadguard.wait(loadguard.enqueue('t'))")
    with pytest.raises(errors.DeadlockDetected, match="a lock that this transaction holds"), db.transaction():
        db.run("LOCK t")
        batch = enqueue(db.connect(), "t")
        db.run("CALL loadguard.wait(%s)", [batch])
    with db.transaction():
        db.run("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; CALL loadguard.wait(%s)", [batch])
    db.run("DO $$ DECLARE b bigint := loadguard.enqueue('t'); BEGIN CALL loadguard.wait(b); END $$")
    assert log(db) == [("t", "succeeded"), ("t", "skipped")]


@pytest.mark.parametrize("max_workers, awaited", [(4, "last"), (1, "unrelated")])
def test_wait_sees_that_its_transaction_holds_up_an_earlier_batch(db, max_workers, awaited):
    db.run(f"ALTER DATABASE {db.name} SET loadguard.max_workers = {max_workers}")
    make_table(db, "t")
    make_copy(db, "next", of="t")
    make_copy(db, "last", of="next")
    make_table(db, "unrelated")
    waiter = db.connect()
    waiter.run("SET statement_timeout = '10s'; BEGIN; LOCK t IN SHARE MODE")
    enqueue(db, "t", "next")
    with pytest.raises(errors.DeadlockDetected, match="public.t waits for a lock that this transaction holds"):
        waiter.run("CALL loadguard.wait(%s)", [enqueue(db, awaited)])


def test_a_worker_notifies(db):
    make_table(db, "t")
    payloads = []
    db.connection.add_notify_handler(lambda notify: payloads.append(notify.payload))
    db.run("LISTEN loadguard")
    wait(db, enqueue(db, "t"))
    await_no_processes(db)
    assert payloads == ['{"load_id": 1, "status": "succeeded"}']


def test_without_preloading_load_every_warns_and_progress_is_empty(db):
    make_table(db, "t", load_every="1 second")
    assert any("shared_preload_libraries" in notice for notice in db.notices)
    assert db.rows("TABLE loadguard.progress") == []


def test_new_owner_takes_a_table_over_by_registering(db):
    db.run("GRANT CREATE ON SCHEMA public TO PUBLIC")
    make_table(db.as_role("ann"), "t")
    bob = db.as_role("bob")
    db.register("t")
    assert db.value("SELECT registered_by FROM loadguard.targets") == "ann"
    db.run("ALTER TABLE t OWNER TO bob")
    bob.register("t")
    assert db.value("SELECT registered_by FROM loadguard.targets") == "bob"
