"""What shared_preload_libraries adds: load_every and loadguard.progress."""

import itertools
from typing import Iterator

import pytest
from psycopg import errors

from support.database import Database
from support.files import write
from support.queue import PRELOAD, Gate, count, enqueue, log, make_copy, make_table, stage, wait
from support.server import Server

OFTEN = "50 ms"
names = (f"db{number}" for number in itertools.count())


@pytest.fixture(scope="module")
def server() -> Iterator[Server]:
    with Server() as server:
        server.initdb()
        server.configure({**PRELOAD, "autovacuum": "off", "wal_level": "minimal", "max_wal_senders": 0})
        server.start()
        yield server


@pytest.fixture
def db(server: Server) -> Iterator[Database]:
    admin, name = server.connect(), next(names)
    admin.run(f"CREATE DATABASE {name}")
    with server.connect(dbname=name) as session:
        session.run("CREATE EXTENSION pg_loadguard; GRANT CREATE ON SCHEMA public TO PUBLIC")
        yield session
    admin.run(f"DROP DATABASE {name} WITH (FORCE)")


def await_polls(db, table, polls=3):
    latest = "SELECT max(queued_at) FROM loadguard.load_queue WHERE target = %s::regclass"
    for _ in range(polls):
        db.wait_for(f"SELECT ({latest}) > %s", [table, db.value("SELECT now()")])


def await_visits(db, visits=3):
    """An idle visit of a dispatcher shows only in the few transactions that it commits."""
    commits = "SELECT xact_commit FROM pg_stat_database WHERE datname = %s"
    observer = db.connect(dbname="postgres")
    observer.wait_for(f"SELECT ({commits}) > %s", [db.name, observer.value(commits, [db.name]) + 10 * visits])


def test_load_every_loads_what_arrives_and_idles_without_a_trace(db):
    make_table(db, "t", load_every=OFTEN)
    db.wait_for("SELECT count(*) FROM t")
    stage(db, "t", rows=2)
    db.wait_for("SELECT count(*) = 2 FROM t")
    await_visits(db)
    wal = db.value("SELECT pg_current_wal_insert_lsn()")
    await_visits(db)
    assert db.value("SELECT pg_current_wal_insert_lsn()") == wal
    assert log(db) == [("t", "succeeded")] * 2


@pytest.mark.parametrize("options", [{}, {"mode": "incremental"}, {"mode": "incremental", "watermark_column": "id"}])
def test_idle_polls_of_a_view_add_no_rows(db, options):
    db.run("CREATE TABLE feed AS SELECT i AS id, 1 AS v FROM generate_series(1, 3) i")
    make_copy(db, "t", of="feed", load_every=OFTEN, **options)
    await_polls(db, "t")
    db.run("INSERT INTO feed VALUES (4, 1)")
    await_polls(db, "t")
    assert (count(db, "t"), log(db)) == (4, [("t", "succeeded")] * 2)
    assert count(db, "loadguard.load_queue WHERE ended_at IS NOT NULL") <= 4


def test_a_bad_row_is_logged_once_and_another_in_its_place_too(db):
    db.run("CREATE TABLE feed (id int, v text); INSERT INTO feed VALUES (1, '1'), (2, 'bad')")
    make_copy(db, "t", of="feed", load_every=OFTEN)
    await_polls(db, "t")
    db.run("UPDATE feed SET id = 3 WHERE id = 2")
    await_polls(db, "t")
    assert db.rows("SELECT id, resolved_by_load_id IS NULL FROM t_reject ORDER BY id") == [(2, False), (3, True)]
    assert len(log(db)) == 2


def poll_feed(db, mode):
    db.run("CREATE TABLE t (id int PRIMARY KEY, seq int);"
           "CREATE TABLE feed (id, seq, op) AS VALUES (1, 900, 'U'), (2, 5, 'D')")
    db.register("t", source="feed", mode=mode, order_by=["seq"], delete_flag="op", load_every=OFTEN)
    await_polls(db, "t")


@pytest.mark.parametrize("mode", ["full", "incremental"])
def test_poll_remembers_a_delete_that_found_no_row(db, mode):
    poll_feed(db, mode)
    db.run("UPDATE feed SET id = 3, seq = 9 WHERE id = 2")
    await_polls(db, "t")
    assert len(log(db)) == 2
    db.run("UPDATE feed SET seq = 8, op = 'U' WHERE id = 3")
    await_polls(db, "t")
    assert db.column("SELECT id FROM t") == [1]


@pytest.mark.parametrize("mode", ["full", "incremental"])
def test_poll_logs_once_that_rows_have_turned_stale(db, mode):
    poll_feed(db, mode)
    db.run("UPDATE feed SET seq = 1 WHERE id = 1")
    await_polls(db, "t")
    assert db.column("SELECT rows_stale FROM loadguard.load_statistics ORDER BY load_id") == [0, 1]


def test_idle_poll_names_the_file_that_it_passes_over(db, folder):
    write(folder / "2.csv", "id\n2\n")
    make_table(db, "t", source_path=f"{folder}/*.csv", load_every=OFTEN)
    db.wait_for("SELECT count(*) FROM t")
    write(folder / "1.csv", "id\n1\n")
    db.wait_for("SELECT count(*) FROM loadguard.load_queue WHERE message ~ '1.csv. is passed over'")


def test_poll_holds_a_file_that_was_sent_again_with_other_bad_lines(db, folder):
    db.run("CREATE TABLE t (id int PRIMARY KEY, v int)")
    write(folder / "a.csv", "id,v\n1,1\n2,x\n")
    db.register("t", source_path=f"{folder}/*.csv", threshold_floor=0, load_every=OFTEN)
    await_polls(db, "t")
    write(folder / "a.csv", "id,v\n1,1\n3,y\n")
    await_polls(db, "t")
    assert log(db) == [("t", "aborted")] * 2


def test_idle_polls_of_a_psa_add_no_rows(db):
    db.run("CREATE TABLE landing (id, v) AS VALUES (1, 1), (NULL, 2)")
    db.run("SELECT loadguard.register_psa('psa', 'landing', '{id}', mode => 'full', load_every => %s)", [OFTEN])
    await_polls(db, "psa")
    assert (count(db, "psa"), log(db)) == (1, [("psa", "succeeded")])


def test_poll_remembers_how_new_an_unchanged_snapshot_was(db):
    db.run("CREATE TABLE landing AS SELECT id, timestamptz '2025-03-03' AS inscription_timestamp"
           " FROM generate_series(1, 2) id")
    db.call("register_psa", "psa", "landing", ["id"], mode="full", load_every=OFTEN)
    await_polls(db, "psa")
    db.run("UPDATE landing SET inscription_timestamp = '2025-03-05'")
    await_polls(db, "psa")
    db.run("UPDATE landing SET inscription_timestamp = '2025-03-04'; DELETE FROM landing WHERE id = 2")
    await_polls(db, "psa")
    assert "came late" in db.value("SELECT message FROM loadguard.load_log WHERE load_id ="
                                   " (SELECT row_load_id FROM psa WHERE change_data_indicator = 'D')")


def test_snapshot_that_is_stamped_by_the_clock_is_no_news(db):
    db.run("CREATE VIEW landing AS SELECT 1 AS id, now() AS inscription_timestamp")
    db.call("register_psa", "psa", "landing", ["id"], mode="full", load_every=OFTEN)
    await_polls(db, "psa")
    assert log(db) == [("psa", "succeeded")]


def test_a_poll_that_recovers_from_a_failure_is_logged(db):
    db.run("CREATE TABLE feed AS SELECT 1 AS id, 1 AS v")
    make_copy(db, "t", of="(SELECT id, 1 / v AS v FROM feed) f", load_every=OFTEN)
    latest = "SELECT status = %s FROM loadguard.load_log ORDER BY load_id DESC"
    for value, status in [(1, "succeeded"), (0, "failed"), (1, "succeeded")]:
        db.run("UPDATE feed SET v = %s", [value])
        assert db.wait_for(latest, [status])


@pytest.mark.parametrize("register", [
    "register('t', source => 'feed'", "register('t', source => 'feed', consume_source => true",
    "register('t', source => 'wider', on_new_column => 'add'", "register_psa('psa', 'feed', '{id}', mode => 'full'"])
def test_polls_leave_an_aborted_change_to_be_reviewed_until_it_differs(db, register):
    db.run("CREATE TABLE t (id int PRIMARY KEY, v int); CREATE TABLE feed AS SELECT 1 AS id, 1 AS v;"
           "CREATE VIEW wider AS SELECT *, v AS extra FROM feed")
    db.run(f"SELECT loadguard.{register}, threshold_floor => 0)")
    table = db.value("SELECT table_name FROM loadguard.targets")
    db.load(table, source="feed")
    db.run("UPDATE feed SET v = 2")
    db.run(f"SELECT loadguard.{register}, load_every => %s)", [OFTEN])
    await_polls(db, table)
    db.run("UPDATE feed SET v = 3")
    await_polls(db, table)
    assert [status for _, status in log(db)] == ["succeeded", "aborted", "aborted"]
    assert db.call("approve", db.value("SELECT max(load_id) FROM loadguard.load_log"))[0].status == "succeeded"
    assert db.value(f"SELECT max(v) FROM {table}") == 3


def aborted_feed(db, **options):
    """Returns the id of a polled load that has aborted."""
    db.run("CREATE TABLE t (id int PRIMARY KEY, v int); INSERT INTO t VALUES (1, 0), (2, 0);"
           "CREATE TABLE feed (id, v) AS VALUES (1, 1), (2, 1); CREATE VIEW shown AS SELECT * FROM feed WHERE id > 0")
    db.register("t", **{"source": "feed", **options}, mode="incremental", threshold_floor=0, load_every=OFTEN)
    return db.wait_for("SELECT load_id FROM loadguard.load_log WHERE status = 'aborted'")


@pytest.mark.parametrize("options", [
    {"consume_source": True}, {"source": "shown", "consume_table": "feed"}, {"watermark_column": "v"}])
def test_polls_leave_the_held_change_of_a_live_feed(db, options):
    held = aborted_feed(db, **options)
    for arrival in (3, 4):
        db.run("INSERT INTO feed VALUES (%s, 2)", [arrival])
        await_polls(db, "t", polls=2)
    assert log(db) == [("t", "aborted")]
    with db.transaction():
        assert db.call("approve", held)[0].rows_updated == 2
        assert count(db, "feed") == (4 if "watermark_column" in options else 2)


@pytest.mark.parametrize("statement", ["UPDATE feed SET v = 2 WHERE id = 1", "DELETE FROM t_upsert WHERE id = 1"])
def test_poll_replaces_a_held_change_whose_rows_are_gone(db, statement):
    held = aborted_feed(db, consume_source=True)
    db.run(statement)
    newer = db.wait_for("SELECT load_id FROM loadguard.load_log WHERE load_id > %s", [held])
    assert db.call("approve", newer)[0].rows_updated == 2


@pytest.mark.parametrize("call", [
    "load('t', mode => 'full')", "resync('t')", "load('t', source => 'other')",
    "load_file('t', content => 'id,v\n1,7')"])
def test_idle_polls_leave_a_change_that_was_held_in_another_way(db, call):
    db.run("CREATE TABLE t (id int PRIMARY KEY, v int); CREATE TABLE feed (id, v) AS VALUES (1, 1), (2, 2);"
           "CREATE TABLE other (id, v) AS VALUES (1, 7)")
    db.register("t", source="feed", mode="incremental", watermark_column="v", threshold_floor=0)
    db.load("t")
    db.run("DELETE FROM feed WHERE id = 1")
    held = db.value(f"SELECT load_id FROM loadguard.{call} WHERE status = 'aborted'")
    db.register("t", load_every=OFTEN)
    db.call("erase", "t", '{"id": 9}')
    await_polls(db, "t")
    assert db.value("SELECT health FROM loadguard.status") == "held"
    db.run("ALTER TABLE feed RENAME v TO away")
    db.wait_for("SELECT count(*) FROM loadguard.load_log WHERE status = 'failed'")
    db.run("ALTER TABLE feed RENAME away TO v")
    await_polls(db, "t")
    assert db.call("approve", held)[0].status == "succeeded"


def test_poll_that_aborts_leaves_a_corrected_file_held(db):
    aborted_feed(db)
    (held,) = db.call("load_file", "t", content=b"id,v\n1,5\n2,5\n")
    await_polls(db, "t")
    assert db.call("approve", held.load_id)[0].rows_updated == 2


def test_poll_logs_that_the_table_has_lost_rows(db):
    db.run("CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE feed (id) AS VALUES (1), (2);"
           "CREATE VIEW fresh AS SELECT id FROM feed WHERE loadguard.bookmark('t') < '2000-01-01'")
    db.register("t", source="fresh", mode="incremental", load_every=OFTEN)
    db.wait_for("SELECT count(*) FROM t")
    db.run("TRUNCATE t")
    await_polls(db, "t")
    assert db.value("SELECT count(*) FROM loadguard.load_log WHERE message LIKE '%has lost rows%'") == 1


def test_failed_poll_does_not_end_a_review(db):
    held = aborted_feed(db, consume_source=True)
    db.run("ALTER TABLE feed RENAME TO away; INSERT INTO away VALUES (3, 1)")
    db.wait_for("SELECT count(*) FROM loadguard.load_log WHERE status = 'failed'")
    db.run("ALTER TABLE away RENAME TO feed")
    await_polls(db, "t")
    assert db.call("approve", held)[0].rows_updated == 2


def test_load_every_waits_out_its_interval_and_a_pause(db):
    make_table(db, "hourly")
    make_table(db, "paused", paused=True, load_every=OFTEN)
    db.register("hourly", load_every="1 hour")
    db.wait_for("SELECT count(*) FROM hourly")
    stage(db, "hourly", rows=2)
    make_copy(db, "clock", of="hourly", load_every=OFTEN)
    await_polls(db, "clock")
    assert (count(db, "hourly"), count(db, "paused")) == (1, 0)
    db.register("paused", paused=False)
    assert db.wait_for("SELECT count(*) FROM paused")


def test_load_every_survives_a_restart_and_a_cycle(start_server):
    server = start_server()
    db = server.connect()
    make_table(db, "a", load_every="1 hour")
    make_copy(db, "b", of="a", load_every="1 hour")
    db.run("ALTER TABLE a ADD other int REFERENCES b")
    server.configure(PRELOAD)
    server.restart()
    assert server.connect().wait_for("SELECT count(*) FROM b")
    assert "dependency cycle" in server.log()


def test_an_owner_cannot_schedule_work_for_a_superuser(db):
    ann = db.as_role("ann")
    make_table(db, "t")
    db.run("ALTER TABLE t OWNER TO ann")
    ann.register("t", load_every=OFTEN)
    assert db.wait_for("SELECT run_by FROM loadguard.load_log") == "ann"
    db.register("t", load_every="1 hour")
    assert db.value("SELECT registered_by FROM loadguard.targets") == "ann"


def test_a_superusers_schedule_loads_a_table_as_its_owner(db):
    make_table(db, "t", rows=0, load_every=OFTEN)
    db.run("CREATE ROLE team; ALTER TABLE t OWNER TO team")
    stage(db, "t")
    assert db.wait_for("SELECT run_by FROM loadguard.load_log") == "team"


def test_progress_shows_workers_and_forgets_them(db):
    make_table(db, "t", rows=7)
    gate = Gate(db, "t")
    batch = enqueue(db, "t")
    pid = gate.await_load()
    assert db.rows("SELECT pid, load_id, table_name, phase, rows_done FROM loadguard.progress") == [
        (pid, 1, "public.t", "applying", 7)]
    assert count(db.as_role("stranger"), "loadguard.progress") == 0
    db.run("SELECT pg_terminate_backend(%s, 10000)", [pid])
    assert pid not in db.column("SELECT pid FROM loadguard.progress")
    gate.open()
    wait(db, batch)
    assert count(db, "loadguard.progress") == 0


def test_progress_shows_a_sessions_own_load(db):
    make_table(db, "t")
    db.run("CREATE TABLE seen AS TABLE loadguard.progress")
    db.run("CREATE FUNCTION peek() RETURNS trigger LANGUAGE plpgsql AS"
           " 'BEGIN INSERT INTO seen TABLE loadguard.progress; RETURN NULL; END';"
           "CREATE TRIGGER peek AFTER INSERT ON t FOR EACH ROW EXECUTE FUNCTION peek()")
    db.load("t")
    assert db.rows("SELECT pid, phase FROM seen") == [(db.pid, "applying")]


def test_only_a_superuser_sets_the_logs_retention(db):
    with pytest.raises(errors.InsufficientPrivilege):
        db.as_role("ann").run("SET loadguard.log_retention = '0'")
