"""Distributed targets that 0.1.0 loaded are upgraded after ALTER EXTENSION UPDATE, whoever writes first."""

import functools
import itertools
from typing import Iterator

import psycopg
import pytest

from support import released
from support.cluster import Cluster, distribute
from support.server import Server

FIRST_WRITERS = {"owner": "keeper", "writer": "writer", "superuser": "postgres", "add_column": "keeper",
                 "rename": "keeper", "call": "postgres", "without_create": "writer"}
CASES = list(itertools.product(["id", None], FIRST_WRITERS))

PAST = """INSERT INTO t_staging VALUES (1, 'a', 1, NULL), (2, 'a', 1, NULL), (3, 'a', 1, NULL), (4, NULL, 1, NULL)
          SELECT loadguard.load('t')
          INSERT INTO t_staging VALUES (1, NULL, 5, 'D')
          SELECT loadguard.load('t')
          INSERT INTO t_staging VALUES (4, 'a', 2, NULL)
          SELECT loadguard.undo((loadguard.load('t')).load_id)
          INSERT INTO t_staging VALUES (2, NULL, 5, 'D'), (3, 'a', 1, NULL), (4, NULL, 1, NULL)
          SELECT loadguard.load('t', mode => 'full', dry_run => true)"""


def write_past(cluster, schema, column):
    cluster.coordinator.connect().run(f"CREATE SCHEMA {schema}; GRANT ALL ON SCHEMA {schema} TO keeper;"
                                      f"GRANT USAGE ON SCHEMA {schema} TO writer")
    with cluster.coordinator.connect(user="keeper", options=f"-c search_path={schema}") as db:
        db.run("CREATE TABLE t (id int PRIMARY KEY, v text NOT NULL, seq int)")
        distribute(db, "t", column)
        db.run("CREATE TABLE t_staging (id int, v text, seq int, op text)")
        if column:
            distribute(db, "t_staging", column)
        db.run("GRANT SELECT, INSERT, UPDATE, DELETE ON t, t_staging TO writer")
        db.register("t", source="t_staging", consume_source=True, mode="incremental", order_by=["seq"],
                    delete_flag="op", max_delete_pct=100, max_reject_pct=100)
        for statement in PAST.splitlines():
            db.run(statement)


@pytest.fixture(scope="module")
def updated() -> Iterator[Cluster]:
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("support.cluster.Server", functools.partial(Server, released.released_tree() / "bin"))
        cluster = Cluster()
    with cluster:
        cluster.coordinator.connect().run("CREATE ROLE keeper LOGIN; CREATE ROLE writer LOGIN")
        for column, first in CASES:
            write_past(cluster, f"{first}_by_{column}".lower(), column)
        for server in (*cluster.workers, cluster.coordinator):
            released.install_this_version(server)
        db = cluster.coordinator.connect()
        db.run("ALTER EXTENSION pg_loadguard UPDATE")
        assert f"the artefacts of {len(CASES)} targets will be upgraded" in db.notices[0]
        yield cluster


@pytest.mark.parametrize("column, first", CASES)
def test_first_write_upgrades(updated, column, first):
    schema = f"{first}_by_{column}".lower()
    db = updated.coordinator.connect(user=FIRST_WRITERS[first], options=f"-c search_path={schema}")
    held = db.value("SELECT max(load_id) FROM loadguard.load_log WHERE target = 't'::regclass")
    assert [change.operation for change in db.call("diff", held)] == ["delete"]
    if first == "add_column":
        db.run("ALTER TABLE t ADD w int")
    if first == "rename":
        db.run("ALTER TABLE t RENAME seq TO lsn")
        db.run("ALTER TABLE t_staging RENAME seq TO lsn")
    if first == "call":
        db.call("upgrade_artefacts", "t")
    if first == "without_create":
        admin = updated.coordinator.connect()
        admin.run(f"REVOKE CREATE ON SCHEMA {schema} FROM keeper")
        with pytest.raises(psycopg.errors.InsufficientPrivilege, match="upgrade_artefacts"):
            db.call("approve", held)
        admin.call("upgrade_artefacts", f"{schema}.t")

    (approved,) = db.call("approve", held)
    assert (approved.status, approved.rows_deleted) == ("succeeded", 1), approved.message
    db.run("INSERT INTO t_staging VALUES (1, 'replay', 4), (2, 'replay', 4), (5, 'new', 4)")
    assert db.load("t").status == "succeeded"
    db.run("UPDATE t_reject SET v = 'mended' WHERE resolved_by_load_id IS NULL")
    assert db.call("retry_rejects", "t")[0].status == "succeeded"
    assert db.rows("SELECT id, v FROM t ORDER BY 1") == [(3, "a"), (4, "mended"), (5, "new")]
    assert db.value("SELECT count(DISTINCT colocationid) = 1 AND count(*) = 2 FROM pg_dist_partition"
                    " WHERE logicalrelid IN ('t'::regclass, 't_tombstone'::regclass)")
