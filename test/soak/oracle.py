"""What must hold in the end, worked out from the ledger and the files alone."""

import re
from typing import Any

from models.trials import assert_same_rows
from support.database import Database
from support.feeds import SAME

from .actors import BAD, CONFLICTS
from .warehouse import (DERIVED, FEEDS, FIRST_ATTACHED, KEYED, KEYED_FEEDS, LANDINGS, PSAS, differences_from_view,
                        qty_column)

INTERRUPTED = "57P02"
Files = dict[str, list[tuple]]


def rows_of(db: Database, table: str, relation: str = "") -> list[Any]:
    return db.rows(f"SELECT id, amount, {qty_column(db, table)}, seq FROM {relation or table}")


def total(db: Database, table: str, count: str) -> int:
    return db.value(f"SELECT coalesce(sum({count}), 0) FROM loadguard.load_statistics WHERE table_name = %s",
                    [f"public.{table}"])


def fold(events: list[Any]) -> tuple[list[tuple], list[tuple], list[tuple]]:
    """The rows that are left, every version that there has been, and the records of a PSA."""
    current: dict[int, tuple] = {}
    versions, records = [], []
    for seq, op, key, amount, qty in events:
        before = current.pop(key, None)
        if op == "D":
            records.append((key, None, None, seq))
            continue
        row = (key, before[1] if amount == SAME else int(amount), before[2] if qty == SAME else int(qty), seq)
        current[key] = row
        versions.append(row)
        if before is None or before[:3] != row[:3]:
            records.append(row)
    return list(current.values()), versions, records


def check_feeds(db: Database) -> None:
    events = db.rows("TABLE ledger ORDER BY seq")
    current, versions, records = fold([event for event in events if event.amount != BAD])
    for landing in LANDINGS:
        assert db.rows(f"TABLE {landing}") == [], landing
    for table in FEEDS:
        assert total(db, table, "rows_staged") == len(events), table
        assert_same_rows(f"{table}_reject", db.rows(f"SELECT id FROM {table}_reject WHERE resolved_by_load_id IS NULL"),
                         [(event.id,) for event in events if event.amount == BAD])
    for table in KEYED_FEEDS:
        attached = db.rows("SELECT *, NULL AS qty, NULL AS seq FROM attached") if table == "typed" else []
        assert_same_rows(table, rows_of(db, table), current + attached)
        assert_only_versions(db, table, versions)
    for table in PSAS:
        found = rows_of(db, table, f"{table} WHERE change_data_indicator = 'C'") + db.rows(
            f"SELECT id, NULL AS amount, NULL AS qty, seq FROM {table} WHERE change_data_indicator = 'D'")
        assert_same_rows(table, found, records)
        assert total(db, table, "rows_inserted + rows_updated + rows_deleted") == len(records), table


def assert_only_versions(db: Database, table: str, versions: list[tuple]) -> None:
    """A load skips the versions that it also replaces, so the history has only some. It has none twice."""
    found = rows_of(db, table, f"{table}_history")
    assert_same_rows(f"{table}_history", found, set(found) & set(versions))


def loaded_files(db: Database, table: str) -> list[str]:
    return db.column("SELECT file_name FROM loadguard.file_log JOIN loadguard.load_log USING (load_id, status)"
                     " WHERE file_log.target = %s::regclass AND status = 'succeeded' ORDER BY stamped_at", [table])


def check_watched_folder(db: Database, files: Files) -> None:
    assert loaded_files(db, "watched") == list(files)
    current: dict[int, tuple] = {}
    ended = []
    for rows in files.values():
        after = {key: current[key] if amount == BAD else (key, amount, *rest)
                 for key, amount, *rest in rows if amount != BAD or key in current}
        ended += set(current.values()) - set(after.values())
        current = after
    assert_same_rows("watched", rows_of(db, "watched"), current.values())
    assert_same_rows("watched_history", rows_of(db, "watched", "watched_history"), ended)
    assert total(db, "watched", "rows_rejected") == len(files)


def check_sent_files(db: Database, files: Files) -> None:
    assert loaded_files(db, "sent") == list(files)
    rows = sorted((row for rows in files.values() for row in rows), key=lambda row: row[3])
    latest = {row[0]: row for row in rows}
    assert_same_rows("sent", rows_of(db, "sent"), [row[:4] for row in latest.values() if row[4] == "U"])
    assert_only_versions(db, "sent", [row[:4] for row in rows])
    assert total(db, "sent", "rows_staged") == len(rows)


def check_derived_tables(db: Database) -> None:
    for table in DERIVED:
        assert differences_from_view(db, table) == [], table


def check_histories(db: Database) -> None:
    for table in KEYED:
        key = "k" if table in DERIVED else "id"
        assert db.value(f"SELECT count(*) FROM {table} WHERE {key} < {FIRST_ATTACHED}") == \
            total(db, table, "rows_inserted - rows_deleted"), table
        assert_same_rows(f"what each load of {table} ended", db.rows(
            f"""SELECT ended_by_load_id, count(*) FILTER (WHERE ended_by = 'update') AS updated,
                       count(*) FILTER (WHERE ended_by = 'delete') AS deleted FROM {table}_history GROUP BY 1"""
        ), db.rows("""SELECT load_id, rows_updated, rows_deleted FROM loadguard.load_statistics
                      WHERE table_name = %s AND rows_updated + rows_deleted > 0""", [f"public.{table}"]))
        assert broken_timelines(db, table, key) == [], table


def broken_timelines(db: Database, table: str, key: str) -> list[Any]:
    """A version starts when the one before it is updated, or some time after that is deleted."""
    return db.rows(f"""
        SELECT * FROM (
            SELECT *, lead(row_updated_at) OVER (PARTITION BY {key} ORDER BY row_updated_at) AS next_start
            FROM (SELECT {key}, row_updated_at, row_deleted_at, ended_by::text FROM {table}_history
                  UNION ALL SELECT {key}, row_updated_at, row_deleted_at, NULL FROM {table}) versions) timelines
        WHERE row_deleted_at <= row_updated_at
           OR CASE ended_by WHEN 'update' THEN next_start IS DISTINCT FROM row_deleted_at
                            WHEN 'delete' THEN next_start <= row_deleted_at ELSE next_start IS NOT NULL END""")


def check_failures(db: Database, server_log: str, killed: set[int]) -> None:
    """Loads may be interrupted, and lose conflicts. Processes end only as we end them."""
    failures = db.rows("SELECT DISTINCT table_name, status, sqlstate, message FROM loadguard.load_log"
                       " WHERE status NOT IN ('succeeded', 'skipped', 'dry_run', 'running')")
    assert [row for row in failures if row.sqlstate not in {*CONFLICTS, INTERRUPTED}] == []
    assert db.rows("SELECT table_name, message FROM loadguard.load_queue"
                   " WHERE status = 'failed' AND load_id IS NULL AND message NOT LIKE '%interrupted%'") == []
    assert re.findall(r".*(?:XX00\d|TRAP|PANIC|leak|was not closed).*", server_log) == []
    deaths = re.findall(r"\(PID (\d+)\) (was terminated by signal \d+|exited with exit code (?!1\n)\d+)", server_log)
    assert deaths and set(deaths) <= {(str(pid), "was terminated by signal 9") for pid in killed}
