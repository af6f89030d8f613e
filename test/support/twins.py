"""One server and a Citus cluster that are given the same calls, and must give the same answers."""

from __future__ import annotations

from typing import Any, Iterable, Sequence

import psycopg

from models.trials import append_rows, assert_same_rows

from .cluster import distribute
from .database import Database, Params

# What depends on the clock or on the shard, and what only Citus has.
UNCOMPARED = ["row_inserted_at", "row_updated_at", "row_deleted_at", "_lg_number", "_lg_shard_key"]
COMPARED_ROW = "(to_jsonb(r) - %s::text[] #- '{_lg_event, arrived_at}' #- '{_lg_event, retry_of}')::text"
NO_LIMITS = dict.fromkeys(["max_upsert_pct", "max_delete_pct", "max_reject_pct"], "Infinity")


class Twins:
    def __init__(self, single: Database, citus: Database) -> None:
        self.single, self.citus = single, citus
        self.uncompared = list(UNCOMPARED)

    def run(self, *statements: str, params: Params = None) -> None:
        for db in (self.single, self.citus):
            for statement in statements:
                db.run(statement, params)

    def create(self, table: str, columns: str, by: str | None = None) -> None:
        """On Citus it is distributed by a column, or else a reference table."""
        self.run(f"CREATE TABLE {table} ({columns})")
        distribute(self.citus, table, by)

    def append(self, table: str, columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
        rows = list(rows)
        for db in (self.single, self.citus):
            append_rows(db, table, columns, rows)

    def call(self, function: str, /, *arguments: Any, **options: Any) -> Any:
        """The rows, or the message of a refusal."""
        single, citus = (self._outcome(db, function, arguments, options) for db in (self.single, self.citus))
        print(function, arguments, options, single if isinstance(single, str) else "")
        assert citus == single, f"{function}:\n{citus}\n{single}"
        return single

    def load(self, table: str, **options: Any) -> Any:
        return self.apply("load", table, table, **options)

    def apply(self, function: str, table: str, argument: Any, **options: Any) -> Any:
        """A call that returns what a load does, after which the tables are compared. None if it is refused."""
        outcome = self.call(function, argument, **options)
        self.compare(table)
        return None if isinstance(outcome, str) else outcome[0]

    def compare(self, table: str) -> None:
        # Each shard clears out a PSA's tombstones when it has no more use for them.
        artefacts = self.single.value(
            "SELECT ARRAY[staging_table, history_table, reject_table, upsert_table, delete_table, "
            "CASE WHEN kind <> 'psa' THEN tombstone_table END]::text[] "
            "FROM loadguard.registry WHERE target = %s::regclass", [table])
        for relation in filter(None, (table, *artefacts)):
            self.rows(f"SELECT {COMPARED_ROW} FROM {relation} r", [self.uncompared])
        self.rows("SELECT table_name, load_id, watermark FROM loadguard.refresh_bookmark")
        self.rows("SELECT load_id, rows_stale FROM loadguard.load_statistics")

    def rows(self, query: str, params: Params = None) -> list[Any]:
        rows = self.single.rows(query, params)
        assert_same_rows(query, self.citus.rows(query, params), rows)
        return rows

    @staticmethod
    def _outcome(db: Database, function: str, arguments: tuple, options: dict[str, Any]) -> Any:
        try:
            rows = db.call(function, *arguments, **options)
        except psycopg.Error as error:
            return error.diag.message_primary
        timed = {"duration", "changed_at"}
        return [row._replace(**{field: None for field in timed.intersection(row._fields)}) for row in rows]
