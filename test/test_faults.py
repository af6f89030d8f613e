"""Whatever stops a load, in any phase, it leaves nothing behind but a true log row, and a rerun succeeds."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import psycopg
import pytest

from models.trials import NO_THRESHOLDS, assert_counts, spill_everything

KINDS = ("keyed", "psa")
PHASES = ("reading", "checking", "applying")
RUN = "CALL loadguard.run('t')"

# Halfway through the rows, the chosen phase waits for an advisory lock, or writes a temporary file.
HURDLE = """
    CREATE FUNCTION hurdle(phase text, id int) RETURNS boolean LANGUAGE plpgsql AS $$
    BEGIN
        IF id = 100 AND phase = current_setting('test.wait_in', true) THEN
            PERFORM pg_advisory_xact_lock(1);
        ELSIF id = 100 AND phase = current_setting('test.spill_in', true) THEN
            PERFORM count(*) FROM generate_series(1, 10000000);
        END IF;
        RETURN true;
    END $$;
    CREATE FUNCTION hurdle_trigger() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN
        PERFORM public.hurdle('applying', NEW.id);
        RETURN NEW;
    END $$;
    CREATE TABLE landing (id int, amount int);
    CREATE VIEW hurdled_landing AS SELECT * FROM landing WHERE hurdle('reading', id)"""


def prepare(db, kind, phase, rows=200):
    """Loads once, then lands an extract that inserts one row, rejects one, deletes one and updates the others."""
    db.run(HURDLE)
    source = "hurdled_landing" if phase == "reading" else "landing"
    options = {"mode": "full", "consume_source": source == "landing", **NO_THRESHOLDS}
    if kind == "keyed":
        db.run("CREATE TABLE t (id int PRIMARY KEY, amount int)")
        db.register("t", source=source, **options)
    else:
        db.call("register_psa", "t", source, ["id"], **options)
    db.run("""
        ALTER TABLE t ADD CHECK (hurdle('checking', id));
        CREATE TRIGGER hurdle AFTER INSERT OR UPDATE ON t FOR EACH ROW EXECUTE FUNCTION hurdle_trigger();
        INSERT INTO landing SELECT id, 1 FROM generate_series(1, %s) AS id""", [rows])
    db.run(RUN)
    db.run("DELETE FROM landing; INSERT INTO landing SELECT nullif(id, %s), 2 FROM generate_series(2, %s) AS id",
           [rows + 2, rows + 2])


def everything_but_the_log(db):
    tables = db.column("""
        SELECT oid::regclass::text FROM pg_class WHERE relkind = 'r' AND relnamespace = 'public'::regnamespace""")
    return {table: db.column(f"SELECT contents::text FROM {table} AS contents ORDER BY 1")
            for table in tables + ["loadguard.refresh_bookmark", "loadguard.load_statistics"]}


def log(db):
    return db.rows("SELECT status::text, sqlstate FROM loadguard.load_log ORDER BY load_id")


def assert_logged_as_failed_and_rerun_succeeds(db, rows=200):
    assert [entry.status for entry in log(db)] == ["succeeded", "failed"]
    assert_counts(db.load("t"), "succeeded",
                  {"rows_inserted": 1, "rows_updated": rows - 1, "rows_deleted": 1, "rows_rejected": 1})
    assert [entry.status for entry in log(db)] == ["succeeded", "failed", "succeeded"]


@contextmanager
def load_held_up(db, phase):
    """Yields the loader's process id and the future of its call, which the block must bring to an end."""
    loader, blocker = db.connect(), db.connect()
    blocker.run("SELECT pg_advisory_lock(1)")
    loader.run("SET test.wait_in = %s", [phase])
    with ThreadPoolExecutor(1) as pool, blocker:
        call = pool.submit(loader.run, RUN)
        db.wait_for("SELECT %s = ANY (pg_blocking_pids(%s))", [blocker.pid, loader.pid], timeout=10)
        assert log(db)[-1].status == "running"
        yield loader.pid, call
        call.exception(timeout=30)


@pytest.mark.parametrize("phase", PHASES)
@pytest.mark.parametrize("kind", KINDS)
class TestEachPhase:
    @pytest.fixture
    def before(self, db, kind, phase):
        prepare(db, kind, phase)
        return everything_but_the_log(db)

    def test_cancel(self, db, phase, before):
        with load_held_up(db, phase) as (pid, call):
            db.run("SELECT pg_cancel_backend(%s)", [pid])
        assert isinstance(call.exception(), psycopg.errors.QueryCanceled)
        assert log(db)[-1] == ("failed", "57014")
        assert everything_but_the_log(db) == before
        assert_logged_as_failed_and_rerun_succeeds(db)

    def test_statement_timeout(self, db, phase, before):
        db.connect().run("SELECT pg_advisory_lock(1)")
        db.run("SET test.wait_in = %s; SET statement_timeout = '250ms'", [phase])
        with pytest.raises(psycopg.errors.QueryCanceled):
            db.run(RUN)
        db.run("RESET ALL")
        assert log(db)[-1] == ("failed", "57014")
        assert everything_but_the_log(db) == before
        assert_logged_as_failed_and_rerun_succeeds(db)

    def test_terminated_backend(self, db, phase, before):
        with load_held_up(db, phase) as (pid, call):
            assert db.value("SELECT pg_terminate_backend(%s, 30000)", [pid])
        assert isinstance(call.exception(), psycopg.OperationalError)
        assert everything_but_the_log(db) == before
        assert_logged_as_failed_and_rerun_succeeds(db)

    def test_temp_file_limit(self, db, phase, before):
        db.run("SET test.spill_in = %s; SET work_mem = '64kB'; SET temp_file_limit = '64kB'", [phase])
        with pytest.raises(psycopg.Error, match="temp_file_limit"):
            db.run(RUN)
        db.run("RESET ALL")
        assert log(db)[-1] == ("failed", "53400")
        assert everything_but_the_log(db) == before
        assert_logged_as_failed_and_rerun_succeeds(db)


@pytest.mark.parametrize("kind", KINDS)
def test_temp_file_limit_bounds_the_loads_own_spill(db, kind):
    prepare(db, kind, phase=None, rows=10000)
    before = everything_but_the_log(db)
    spill_everything(db)
    db.run("SET temp_file_limit = '64kB'")
    with pytest.raises(psycopg.Error, match="temp_file_limit"):
        db.run(RUN)
    db.run("RESET temp_file_limit")
    assert db.rows("SELECT * FROM pg_ls_tmpdir() WHERE name LIKE %s", [f"pgsql_tmp{db.pid}.%"]) == []
    assert everything_but_the_log(db) == before
    assert_logged_as_failed_and_rerun_succeeds(db, rows=10000)


@pytest.mark.parametrize("kind", KINDS)
def test_immediate_shutdown_in_each_phase(start_server, kind):
    server = start_server()
    for phase in PHASES:
        server.connect().run(f"CREATE DATABASE {phase}")
        db = server.connect(dbname=phase)
        db.run("CREATE EXTENSION pg_loadguard")
        prepare(db, kind, phase)
        before = everything_but_the_log(db)
        with load_held_up(db, phase) as (_, call):
            server.restart("immediate")
        assert isinstance(call.exception(), psycopg.OperationalError)
        db = server.connect(dbname=phase)
        assert everything_but_the_log(db) == before
        assert_logged_as_failed_and_rerun_succeeds(db)
