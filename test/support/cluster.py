"""A Citus coordinator and two workers on loopback, and sessions that distribute what they register."""

from __future__ import annotations

from contextlib import ExitStack
from typing import Any

import psycopg

from .database import Database
from .server import Server

SETTINGS = {
    "shared_preload_libraries": "citus, pg_loadguard",
    "citus.enable_statistics_collection": "off",
    "citus.node_conninfo": "sslmode=disable",
    "citus.shard_count": 4,
    "citus.recover_2pc_interval": "1s",
    "max_prepared_transactions": 100,
    "max_worker_processes": 24,
    "wal_level": "logical",
}


class Cluster:
    """Citus and the extension are in the database "postgres"."""

    def __init__(self, settings: dict[str, Any] | None = None) -> None:
        self._servers = ExitStack()
        self.coordinator, *self.workers = (self._start(SETTINGS | (settings or {})) for _ in range(3))
        with self.coordinator.connect() as session:
            session.run("SELECT citus_set_coordinator_host('127.0.0.1', %s)", [self.coordinator.port])
            for worker in self.workers:
                session.run("SELECT citus_add_node('127.0.0.1', %s)", [worker.port])
        self.reset()

    def __enter__(self) -> Cluster:
        return self

    def __exit__(self, *exception: object) -> None:
        self._servers.close()

    def _start(self, settings: dict[str, Any]) -> Server:
        server = self._servers.enter_context(Server(tcp=True))
        server.initdb()
        server.configure(settings)
        server.start()
        with server.connect() as session:
            session.run("CREATE EXTENSION citus")
            # reset() drops this schema, which Citus passes on only for one that it has made.
            session.run("SET citus.enable_ddl_propagation = off")
            for view in ("citus_tables", "citus_schemas"):
                session.run(f"ALTER VIEW public.{view} SET SCHEMA citus")
            session.run("DROP SCHEMA public")
        return server

    def reset(self) -> None:
        """Much quicker than a new database, which would have to meet its workers again."""
        for worker in self.workers:
            if not worker.is_running():
                worker.start()
        with self.coordinator.connect() as session:
            session.run("SELECT pg_terminate_backend(pid) FROM pg_stat_activity "
                        "WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()")
            session.run("DROP EXTENSION IF EXISTS pg_loadguard CASCADE")
            # First, as Citus cannot drop a table after the type of its distribution column.
            for table in session.column("SELECT logicalrelid::text FROM pg_dist_partition"):
                session.run(f"DROP TABLE IF EXISTS {table} CASCADE")
            for schema in session.column("SELECT oid::regnamespace::text FROM pg_namespace "
                                         "WHERE oid > 16383 AND nspname !~ '^(pg_|citus|columnar)'"):
                session.run(f"DROP SCHEMA {schema} CASCADE")
            for role in session.column("SELECT oid::regrole::text FROM pg_roles WHERE oid > 16383"):
                session.run(f"DROP OWNED BY {role}")
                session.run(f"DROP ROLE {role}")
            session.run("CREATE SCHEMA public")
            session.run("GRANT ALL ON SCHEMA public TO PUBLIC")
            session.run("CREATE EXTENSION pg_loadguard")


def distribute(db: Database, table: str, column: str | None) -> None:
    """By a column, or else as a reference table."""
    if column:
        db.run("SELECT create_distributed_table(%s, %s)", [table, column])
    else:
        db.run("SELECT create_reference_table(%s)", [table])


def assert_copies_agree(db: Database) -> None:
    """Of every reference table but the notes, in which each copy describes its own storage."""
    tables = db.column("SELECT logicalrelid::text FROM pg_dist_partition WHERE repmodel = 't' "
                       "EXCEPT SELECT notes_table::text FROM loadguard.registry")
    for table in tables:
        copies = db.rows("SELECT success, result FROM run_command_on_placements(%s, %s)",
                         [table, "SELECT array_agg(r::text ORDER BY r::text) FROM %s r"])
        assert copies == [(True, copies[0].result)] * 3, table


def move_a_shard(db: Database, table: str) -> None:
    db.run("SELECT citus_move_shard_placement(shardid, nodeid, "
           "(SELECT min(nodeid) FROM pg_dist_node WHERE groupid NOT IN (0, n.groupid)), 'block_writes') "
           "FROM (SELECT shardid, nodeid, groupid FROM pg_dist_shard JOIN pg_dist_placement USING (shardid) "
           "JOIN pg_dist_node USING (groupid) WHERE logicalrelid = %s::regclass LIMIT 1) n", [table])


def make_target(db: Database, by: str | None = "id", columns: str = "id int PRIMARY KEY, v int",
                **options: Any) -> None:
    db.run(f"CREATE TABLE t ({columns})")
    distribute(db, "t", by)
    db.register("t", **options)


def load_series(db: Database, last: int, value: int = 0, **arguments: Any) -> Any:
    db.run("INSERT INTO t_staging SELECT i, %s FROM generate_series(1, %s) i", [value, last])
    return db.load("t", **arguments)


class Distributing(Database):
    """Makes a test that was written for one server run on Citus."""

    def __init__(self, conninfo: str) -> None:
        super().__init__(conninfo)
        self.run("SET citus.enable_unsafe_triggers = on")

    def call(self, function: str, /, *arguments: Any, **options: Any) -> list[Any]:
        if function == "register":
            self._distribute_target(arguments[0])
        if function == "register_psa" and len(arguments) > 2 and not self._is_distributed(arguments[1]):
            distribute(self, arguments[1], arguments[2][0])
        return super().call(function, *arguments, **options)

    def _is_distributed(self, table: str) -> bool:
        return self.value("SELECT count(*) FROM pg_dist_partition WHERE logicalrelid = %s::regclass "
                          "AND colocationid > 0", [table])

    def _distribute_target(self, table: str) -> None:
        """By the first column of its primary key, if Citus allows that."""
        if self._is_distributed(table):
            return
        for parent in self.column("SELECT confrelid::regclass::text FROM pg_constraint WHERE conrelid = %s::regclass "
                                  "AND confrelid NOT IN (0, conrelid) AND conparentid = 0", [table]):
            if not self._is_distributed(parent):
                distribute(self, parent, None)
        columns = self.column("SELECT attname FROM pg_index JOIN pg_attribute ON attrelid = indrelid "
                              "AND attnum = indkey[0] WHERE indrelid = %s::regclass AND indisprimary", [table])
        try:
            with self.transaction():
                distribute(self, table, columns[0] if columns else None)
        except psycopg.Error:
            distribute(self, table, None)
