"""What becomes of queued work when processes, roles, tables and servers go away."""

import os
import signal

import pytest
from psycopg import Error, errors

from support.queue import (PRELOAD, Gate, await_end, await_no_processes, connect_after_crash, count, enqueue, log,
                           make_copy, make_table, on_insert, statuses, wait)

DISPATCHER = "SELECT pid FROM pg_stat_activity WHERE backend_type = 'pg_loadguard dispatcher'"


def start_held_batch(db):
    """Table t is in mid-load, and "after" waits for it."""
    make_table(db, "t", rows=5)
    make_copy(db, "after", of="t")
    gate = Gate(db, "t")
    batch = enqueue(db, "t", "after")
    return batch, gate, gate.await_load()


def assert_ran_again_and_applied_once(db):
    assert log(db) == [("t", "failed"), ("t", "succeeded"), ("after", "succeeded")]
    assert (count(db, "t"), count(db, "after"), count(db, "t_staging"), count(db, "t_history")) == (5, 5, 0, 0)


def message(db, table):
    return db.value("SELECT message FROM loadguard.load_queue WHERE table_name = 'public.' || %s", [table])


def test_a_cancelled_worker_fails_its_load_and_goes_on(db):
    batch, _, pid = start_held_batch(db)
    db.run("SELECT pg_cancel_backend(%s)", [pid])
    await_end(db, batch)
    assert log(db) == [("t", "failed"), ("after", "succeeded")]
    assert (count(db, "t"), count(db, "t_staging")) == (0, 5)


def test_a_load_obeys_its_roles_statement_timeout(db):
    make_table(db, "t")
    Gate(db, "t")
    db.run(f"ALTER ROLE postgres IN DATABASE {db.name} SET statement_timeout = '200ms'")
    await_end(db, enqueue(db, "t"))
    assert "statement timeout" in message(db, "t")


def test_a_terminated_workers_job_runs_again(db):
    batch, gate, pid = start_held_batch(db)
    db.run("SELECT pg_terminate_backend(%s, 10000)", [pid])
    gate.open()
    await_end(db, batch)
    assert_ran_again_and_applied_once(db)


def test_a_load_that_always_ends_its_worker_is_given_up(db):
    make_table(db, "t")
    on_insert(db, "t", "PERFORM pg_terminate_backend(pg_backend_pid()), pg_sleep(10)")
    with pytest.raises(Error, match="interrupted 3 times"):
        wait(db, enqueue(db, "t"))
    assert (log(db), count(db, "t")) == ([("t", "failed")] * 3, 0)


@pytest.mark.parametrize("stop", ["pg_terminate_backend", "pg_cancel_backend"])
def test_a_stopped_dispatcher_comes_back(db, stop):
    batch, gate, worker = start_held_batch(db)
    dispatcher = db.value(DISPATCHER)
    db.run(f"SELECT {stop}(%s), pg_terminate_backend(%s, 10000)", [dispatcher, worker])
    gate.open()
    await_end(db, batch)
    assert_ran_again_and_applied_once(db)


def test_an_error_at_commit_fails_only_that_job(db):
    make_table(db, "t")
    make_copy(db, "after", of="t")
    on_insert(db, "t", "EXECUTE 'DECLARE c CURSOR WITH HOLD FOR SELECT 1 / (random() * 0)::int'")
    await_end(db, enqueue(db, "t", "after"))
    assert (log(db), count(db, "t")) == ([("t", "failed"), ("after", "succeeded")], 0)
    assert message(db, "t") == "division by zero"


def test_a_killed_workers_job_runs_again(start_server):
    server = start_server()
    batch, _, pid = start_held_batch(server.connect())
    os.kill(pid, signal.SIGKILL)
    db = connect_after_crash(server)
    await_end(db, batch)
    assert_ran_again_and_applied_once(db)


def test_without_preloading_wait_resumes_after_a_crash(start_server):
    server = start_server()
    batch, _, _ = start_held_batch(server.connect())
    server.restart("immediate")
    db = server.connect()
    assert (log(db), count(db, "t")) == ([("t", "failed")], 0)
    assert statuses(db, batch) == {"t": "queued", "after": "queued"}
    wait(db, batch)
    assert_ran_again_and_applied_once(db)


@pytest.mark.parametrize("mode", ["fast", "immediate"])
def test_with_preloading_every_database_resumes_by_itself(start_server, mode):
    server = start_server(PRELOAD)
    server.connect().run("CREATE DATABASE other")
    server.connect(dbname="other").run("CREATE EXTENSION pg_loadguard")
    batches = {}
    for name in ("postgres", "other"):
        db = server.connect(dbname=name)
        make_table(db, "t", rows=5)
        make_copy(db, "after", of="t")
        # Only the first attempt sleeps, as a gate would open while the server shuts down.
        on_insert(db, "t", "PERFORM pg_sleep(60) FROM loadguard.load_queue WHERE status = 'running' AND attempts = 1")
        batches[name] = enqueue(db, "t", "after")
    db.wait_for("SELECT count(*) = 2 FROM pg_stat_activity WHERE wait_event = 'PgSleep'")
    server.restart(mode)
    for name, batch in batches.items():
        db = server.connect(dbname=name)
        await_end(db, batch)
        assert_ran_again_and_applied_once(db)


def test_too_few_free_slots(start_server):
    server = start_server({"max_worker_processes": 1, "max_logical_replication_workers": 0})

    def restart_with(slots):
        server.configure({"max_worker_processes": slots, "loadguard.slot_timeout": 300})
        server.restart()
        return server.connect()

    db = server.connect()
    make_table(db, "t")
    make_table(db, "u")
    batch = enqueue(db, "t")
    db.wait_for("SELECT message LIKE 'waiting: no background worker slot%' FROM loadguard.load_queue")

    db = restart_with(0)
    for call in ("SELECT loadguard.enqueue('u')", f"CALL loadguard.wait({batch})"):
        with pytest.raises(errors.ConfigurationLimitExceeded, match="max_worker_processes"):
            db.run(call)
    assert db.column("SELECT status FROM loadguard.load_queue") == ["queued"]

    with pytest.raises(Error, match="public.t failed: no background worker slot is free.*max_worker_processes"):
        wait(restart_with(1), batch)

    db = restart_with(2)
    db.run("CALL loadguard.wait(loadguard.enqueue_all())")
    assert (count(db, "t"), count(db, "u")) == (1, 1)


def test_a_role_that_cannot_log_in_is_refused_at_once(db):
    make_table(db, "t")
    db.run("CREATE ROLE team; GRANT ALL ON t TO team; SET ROLE team")
    with pytest.raises(errors.InvalidAuthorizationSpecification, match='role "team" cannot log in'):
        enqueue(db, "t")


@pytest.mark.parametrize("change, expected", [
    ("ALTER ROLE ann NOLOGIN", 'role "ann" cannot log in'),
    ("REVOKE CONNECT ON DATABASE {database} FROM PUBLIC", "may not connect"),
    ("DROP OWNED BY ann; DROP ROLE ann", 'role "ann" does not exist'),
    ("REVOKE INSERT ON t FROM ann", "permission denied for table public.t"),
    ("DROP TABLE t", "public.t was dropped or unregistered"),
    ("SELECT loadguard.unregister('t')", "public.t was dropped or unregistered"),
])
def test_a_job_that_can_no_longer_run_says_why(db, change, expected):
    make_table(db, "t")
    make_table(db, "other")
    db.run("CREATE ROLE ann LOGIN; GRANT ALL ON t TO ann")
    with db.transaction():
        db.run("SET ROLE ann")
        doomed = enqueue(db, "t")
        db.run("RESET ROLE")
        batch = enqueue(db, "other")
        db.run(change.format(database=db.name))
    with pytest.raises(Error, match=expected):
        wait(db, doomed)
    wait(db, batch)
    assert statuses(db, doomed) | statuses(db, batch) == {"t": "failed", "other": "succeeded"}


def test_a_table_dropped_under_a_waiting_worker(db):
    make_table(db, "t")
    observer = db.connect()
    with db.transaction():
        db.run("LOCK t")
        batch = enqueue(observer, "t")
        observer.wait_for("SELECT count(*) FROM pg_locks WHERE NOT granted")
        db.run("DROP TABLE t")
    with pytest.raises(Error, match="public.t was dropped"):
        wait(db, batch)
    assert log(db) == [("t", "failed")]


def test_a_worker_that_cannot_connect_is_not_tried_for_ever(db):
    make_table(db, "t")
    gate = Gate(db, "t")
    first = enqueue(db, "t")
    gate.await_load()
    make_table(db, "u")
    admin = db.connect(dbname="postgres")
    admin.run(f"ALTER DATABASE {db.name} ALLOW_CONNECTIONS false")
    await_end(db, enqueue(db, "u"))
    assert "a worker could not start" in message(db, "u")
    gate.open()
    await_end(db, first)


def test_nothing_idle_holds_up_a_drop_or_a_shutdown(start_server):
    server = start_server(PRELOAD)
    admin = server.connect()
    admin.run("CREATE DATABASE other")
    for name in ("postgres", "other"):
        with server.connect(dbname=name) as db:
            db.run("CREATE EXTENSION IF NOT EXISTS pg_loadguard")
            make_table(db, "t", load_every="100 ms")
            db.wait_for("SELECT count(*) FROM t")
    admin.run("DROP DATABASE other")
    admin.run("DROP EXTENSION pg_loadguard CASCADE")
    await_no_processes(admin)
    admin.close()
    server.stop("smart")
    assert "ERROR" not in server.log()


def test_the_dispatcher_of_a_dropped_database_is_not_restarted_for_ever(start_server):
    server = start_server({"max_worker_processes": 2, "max_logical_replication_workers": 0})
    admin = server.connect()
    admin.run("CREATE DATABASE other TEMPLATE postgres")
    start_held_batch(server.connect(dbname="other"))
    admin.run("DROP DATABASE other WITH (FORCE)")
    make_table(admin, "t")
    # This needs both slots.
    admin.run("CALL loadguard.wait(loadguard.enqueue('t'))")
    assert count(admin, "t") == 1


def test_nothing_runs_on_a_standby_until_it_is_promoted(start_server):
    primary = start_server()
    db = primary.connect()
    batch, _, _ = start_held_batch(db)
    standby = start_server(PRELOAD, standby_of=primary)
    reader = standby.connect()
    for call in ("SELECT loadguard.enqueue('t')", "SELECT loadguard.enqueue_all()", "SELECT loadguard.purge()",
                 f"SELECT loadguard.cancel({batch})", f"CALL loadguard.wait({batch})"):
        with pytest.raises(errors.ReadOnlySqlTransaction, match="standby"):
            reader.run(call)
    assert count(reader, "pg_stat_activity WHERE backend_type LIKE 'pg_loadguard%'") == 0
    primary.stop("immediate")
    reader.run("SELECT pg_promote()")
    await_end(reader, batch)
    assert_ran_again_and_applied_once(reader)


def test_a_dump_keeps_finished_batches_and_runs_no_others(start_server):
    server = start_server()
    db = server.connect()
    make_table(db, "done", history_retention="1 day")
    finished = enqueue(db, "done")
    wait(db, finished)
    unfinished, _, _ = start_held_batch(db)
    db.call("add_dependency", "after", "done")
    server.program("pg_dump", "--format=custom", "--file=dump")
    db.run("CREATE DATABASE restored")
    server.program("pg_restore", "--exit-on-error", "--dbname=restored", "dump")
    restored = server.connect(dbname="restored")
    assert restored.column("SELECT batch_id FROM loadguard.load_queue") == [finished]
    assert count(restored, "loadguard.dependencies WHERE kind = 'declared'") == 1
    assert enqueue(restored, "done") > unfinished
