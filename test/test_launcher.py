"""The launcher's rounds: what they find, what they leave alone, and what they cost."""

import re
import time
from pathlib import Path

import pytest

from support.queue import PRELOAD, await_no_processes, count, enqueue, log, make_copy, make_table, stage, wait

# Nothing else may write WAL or commit.
QUIET = {**PRELOAD, "autovacuum": "off", "wal_level": "minimal", "max_wal_senders": 0}
BRISK = {**QUIET, "loadguard.visit_interval": "50ms"}


def await_rounds(server, database):
    """A visit shows only in the few transactions that it commits."""
    commits = "SELECT xact_commit FROM pg_stat_database WHERE datname = %s"
    with server.connect(dbname="template1") as observer:
        observer.wait_for(f"SELECT ({commits}) > %s", [database, observer.value(commits, [database]) + 50])


def make_scheduled_pair(db):
    """Table t has a change to load, and a declared dependency."""
    db.run("CREATE TABLE feed AS SELECT 1 AS id, 1 AS v")
    make_table(db, "first", rows=0)
    make_copy(db, "t", of="feed")
    db.call("add_dependency", "t", "first")
    db.load("t")
    db.run("UPDATE feed SET v = 2")
    db.register("t", load_every="1 hour")


@pytest.fixture
def dump(start_server):
    """The script of a database whose scheduled load has yet to run."""
    original = start_server()
    make_scheduled_pair(original.connect())
    return original.program("pg_dump", "--inserts").stdout


def restore(db, script):
    db.run(re.sub(r"^\\.*", "", script, flags=re.M))


def empty_database(server, name, **parameters):
    server.connect().run(f"CREATE DATABASE {name}")
    return server.connect(dbname=name, **parameters)


def assert_untouched(server, db):
    await_rounds(server, db.name)
    assert (log(db), count(db, "loadguard.jobs"), count(db, "loadguard.declared_dependencies")) == (
        [("t", "succeeded")], 0, 1)


def test_a_script_is_left_to_restore_all_its_rows_before_the_schedule_starts(start_server, dump):
    server = start_server(BRISK)
    db = empty_database(server, "copy")
    registry, sequences = dump.index("INSERT INTO loadguard.registry"), dump.index("SELECT pg_catalog.setval")
    for part in (dump[:registry], dump[registry:sequences]):
        restore(db, part)
        assert_untouched(server, db)
    restore(db, dump[sequences:])
    assert db.wait_for("SELECT v = 2 FROM public.t")


def test_the_schedule_starts_once_pg_restore_has_gone(start_server, dump):
    server = start_server(BRISK)
    with empty_database(server, "copy", application_name="pg_restore") as restorer:
        restore(restorer, dump)
        assert_untouched(server, restorer)
        restorer.run("CREATE ROLE impostor LOGIN")
        server.connect(dbname="copy", user="impostor", application_name="pg_restore")
    assert server.connect(dbname="copy").wait_for("SELECT v = 2 FROM t")


def test_later_rounds_purge_what_has_expired_since_and_otherwise_write_no_wal(start_server):
    server = start_server({**BRISK, "loadguard.log_retention": "1 day"})
    db = server.connect()
    make_table(db, "t", columns="NOT NULL", history_retention="0", reject_retention="1 day")
    wait(db, enqueue(db, "t"))
    await_rounds(server, db.name)
    stage(db, "t", v=2)
    db.run("INSERT INTO t_staging VALUES (2, NULL)")
    assert db.load("t").rows_updated == 1
    db.wait_for("SELECT count(*) = 0 FROM t_history")

    await_rounds(server, db.name)
    wal = db.value("SELECT pg_current_wal_insert_lsn()")
    await_rounds(server, db.name)
    assert db.value("SELECT pg_current_wal_insert_lsn()") == wal


@pytest.mark.skipif(not Path("/proc/self/status").exists(), reason="it reads Linux's count of context switches")
def test_between_rounds_only_the_launcher_is_left_and_it_sleeps(start_server):
    server = start_server({**QUIET, "loadguard.visit_interval": "1d"})
    db = server.connect()
    make_table(db, "t")
    db.register("t", load_every="1 day")
    db.wait_for("SELECT count(*) FROM t")
    await_no_processes(db)
    pid = db.value("SELECT pid FROM pg_stat_activity WHERE backend_type = 'pg_loadguard launcher'")

    def wakings():
        return sum(map(int, re.findall(r"ctxt_switches:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())))

    def sleeps_through_a_second():
        before = wakings()
        time.sleep(1)
        return wakings() == before

    # It may still be noting the last dispatcher's request.
    assert any(sleeps_through_a_second() for _ in range(5))
    assert count(db, "pg_stat_activity WHERE backend_type LIKE 'pg_loadguard%'") == 1
