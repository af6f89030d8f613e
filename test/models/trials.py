"""What the property tests share."""

import os
from collections import Counter
from typing import Any, Iterable, Sequence

from support.database import Database

NO_THRESHOLDS = {"max_upsert_pct": "Infinity", "max_delete_pct": "Infinity", "max_reject_pct": "Infinity"}

# Past this many rows a load stops probing the target's index and reads the whole table.
PROBE_LIMIT = 4096

FAST_PATHS = ["auto", "always", "never"]


def seeds(count: int) -> range:
    """LOADGUARD_SEEDS=20 runs twenty times as many seeds."""
    return range(count * int(os.environ.get("LOADGUARD_SEEDS", "1")))


def spill_everything(db: Database) -> None:
    db.run("LOAD 'pg_loadguard'; SET loadguard.work_mem = '64kB'")


def force_fast_paths(db: Database, setting: str) -> None:
    db.run("SET loadguard.debug_fast_paths = %s", [setting])


def append_rows(db: Database, table: str, columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    with db.connection.cursor().copy(f"COPY {table} ({', '.join(columns)}) FROM STDIN") as copy:
        for row in rows:
            copy.write_row(row)


def assert_same_rows(what: str, actual: Iterable[Any], expected: Iterable[Any]) -> None:
    """Compares as multisets, and shows only the difference: the sides can hold thousands of rows."""
    found, wanted = Counter(map(tuple, actual)), Counter(map(tuple, expected))
    if found != wanted:
        surplus, missing = list((found - wanted).items()), list((wanted - found).items())
        raise AssertionError(f"{what}:\n  surplus: {surplus[:10]}\n  missing: {missing[:10]}")


def assert_counts(result: Any, status: str, counts: dict[str, int]) -> None:
    assert result.status == status, result.message
    actual = {name: getattr(result, name) for name in counts}
    assert actual == counts, f"counted {actual}, expected {counts}"
