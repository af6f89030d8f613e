"""A node that stops, a cancel or a writer in the middle of a load loses nothing; the coordinator holds no rows."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psycopg
import pytest

from support.cluster import distribute

# On each worker, this waits for an advisory lock when it meets a row with v = 1.
GATE = """CREATE FUNCTION passes_gate(v int) RETURNS boolean LANGUAGE plpgsql AS
          'BEGIN IF v = 1 THEN PERFORM pg_advisory_xact_lock_shared(7); END IF; RETURN true; END'"""
GATE_TRIGGER = """CREATE FUNCTION wait_at_gate() RETURNS trigger LANGUAGE plpgsql AS
                  'BEGIN PERFORM public.passes_gate(NEW.v); RETURN NULL; END'"""


@pytest.fixture(params=["checking", "applying"])
def gated(request, citus):
    """A table of 100 rows, with a change to each staged. Its load waits at the gate in one phase."""
    citus.run("CREATE TABLE t (id int PRIMARY KEY, v int)")
    distribute(citus, "t", "id")
    citus.run(GATE)
    citus.run(GATE_TRIGGER)
    citus.run("SET citus.enable_unsafe_triggers = on")
    citus.run("ALTER TABLE t ADD CHECK (passes_gate(v))" if request.param == "checking" else
              "CREATE TRIGGER gate AFTER UPDATE ON t FOR EACH ROW EXECUTE FUNCTION wait_at_gate()")
    citus.run("INSERT INTO t SELECT generate_series(1, 100), 0")
    citus.register("t")
    citus.run("INSERT INTO t_staging SELECT generate_series(1, 100), 1")
    return citus


def during_load(db, worker, statement, action):
    """Runs the action while the statement waits at the gate of one worker. Returns the statement's error, if any."""
    with worker.connect() as keeper, db.connect() as loader, ThreadPoolExecutor() as threads:
        keeper.run("SELECT pg_advisory_lock(7)")
        load = threads.submit(loader.run, statement)
        try:
            keeper.wait_for("SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND NOT granted")
            action(loader)
        finally:
            keeper.close()
        return load.exception()


def assert_nothing_applied_and_rerun_succeeds(db):
    state = "SELECT (SELECT sum(v) FROM t), (SELECT count(*) FROM t_history) old, (SELECT count(*) FROM t_staging)"
    assert db.row(state) == (0, 0, 100)
    assert set(db.column("SELECT status FROM loadguard.load_log")) == {"failed"}
    assert db.load("t").rows_updated == 100
    assert db.row(state) == (100, 100, 0)


@pytest.mark.parametrize("mode", ["immediate", "fast"])
def test_worker_stops(gated, cluster, mode):
    worker = cluster.workers[1]
    # Otherwise its recovery would replay all the tests before this one.
    worker.connect().run("CHECKPOINT")
    assert during_load(gated, worker, "CALL loadguard.run('t')", lambda loader: worker.stop(mode))
    assert gated.column("SELECT status FROM loadguard.load_log") == ["failed"]
    with gated.connect() as session, pytest.raises(psycopg.Error):
        session.run("CALL loadguard.run('t')")
    worker.start()
    assert_nothing_applied_and_rerun_succeeds(gated.connect())


@pytest.mark.parametrize("signal", ["pg_cancel_backend", "pg_terminate_backend"])
def test_load_is_cancelled(gated, cluster, signal):
    def stop(loader):
        gated.run(f"SELECT {signal}(%s)", [loader.pid])
        gated.wait_for("SELECT status = 'failed' FROM loadguard.load_log")

    assert during_load(gated, cluster.workers[0], "CALL loadguard.run('t')", stop)
    assert_nothing_applied_and_rerun_succeeds(gated)


def test_row_staged_during_a_load_stays(gated, cluster):
    def stage(loader):
        gated.run("INSERT INTO t_staging SELECT generate_series(101, 120), 2")

    assert not during_load(gated, cluster.workers[0], "SELECT loadguard.load('t')", stage)
    assert gated.row("SELECT count(*), min(id) FROM t_staging") == (20, 101)
    assert gated.value("SELECT sum(v) FROM t") == 100


def test_error_on_a_shard_is_logged_in_the_callers_transaction(citus):
    citus.run("CREATE TABLE t (id uuid PRIMARY KEY, v int)")
    distribute(citus, "t", "id")
    citus.register("t", text_staging=True)
    citus.run("SET citus.enable_unsafe_triggers = on")
    citus.run("CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS "
              "'BEGIN RAISE ''not today'' USING ERRCODE = ''55000''; END'")
    citus.run("CREATE TRIGGER refuse AFTER INSERT ON t FOR EACH ROW WHEN (NEW.v = 7) EXECUTE FUNCTION refuse()")
    with citus.transaction():
        # Converting these keys takes savepoints, after which Citus recovers less readily.
        citus.run("SELECT count(*) FROM t")
        citus.run("INSERT INTO t_staging SELECT md5(i::text), i FROM generate_series(1, 20) i UNION SELECT 'bad', 0")
        citus.load("t")
    assert citus.rows("SELECT status, message, sqlstate FROM loadguard.load_log") == [("failed", "not today", "55000")]
    assert citus.value("SELECT count(*) FROM t") == 0


def test_unlogged_shards_that_a_crash_emptied_are_refilled_after_reset_bookmark(citus, cluster):
    citus.run("CREATE UNLOGGED TABLE t (id int PRIMARY KEY, seq int);"
              "CREATE TABLE s AS SELECT n AS id, n AS seq FROM generate_series(1, 40) n")
    distribute(citus, "t", "id")
    citus.register("t", source="s", mode="incremental", watermark_column="seq")
    citus.load("t")
    # Or its recovery would replay all the earlier tests.
    with cluster.workers[0].connect() as worker:
        worker.run("CHECKPOINT")
    cluster.workers[0].restart("immediate")
    with citus.connect() as session:
        left = session.value("SELECT count(*) FROM t")
        assert 0 < left < 40
        session.call("reset_bookmark", "t")
        result = session.load("t", force=True)
        assert (result.rows_inserted, result.target_rows) == (40 - left, 40)


def peak_kilobytes(pid):
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0])


@pytest.mark.parametrize("source", ["beside", "elsewhere", "text"])
def test_coordinators_memory_stays_flat(citus, source):
    def peak_of_load(rows):
        table = f"t{rows}"
        citus.run(f"CREATE TABLE {table} (id int PRIMARY KEY, v text)")
        distribute(citus, table, "id")
        citus.run(f"CREATE TABLE {table}_rows (id {'text' if source == 'text' else 'int'}, v text)")
        distribute(citus, f"{table}_rows", "v" if source == "elsewhere" else "id")
        citus.run(f"INSERT INTO {table}_rows SELECT i, md5(i::text) FROM generate_series(1, {rows}) i")
        citus.register(table, source=f"{table}_rows")
        with citus.connect() as session:
            assert session.load(table).rows_inserted == rows
            return peak_kilobytes(session.pid)

    small = peak_of_load(60_000)
    assert peak_of_load(600_000) < small + 8 * 1024
