"""The full extract of orders as a CSV file, from the file to the loaded table."""

import atexit
import shutil
import tempfile
from dataclasses import replace
from functools import cache
from pathlib import Path

from . import orders
from .model import Goal, Side, Workload, speed_at_least

CSV = "(FORMAT csv, HEADER)"


@cache
def csv_path(rows: int) -> Path:
    """In a folder that lasts until the benchmark ends. The server may run as another user, and writes the file."""
    folder = Path(tempfile.mkdtemp(prefix="loadguard-bench."))
    atexit.register(shutil.rmtree, folder)
    folder.chmod(0o1733)
    return folder / "orders.csv"


def write_csv(rows: int) -> str:
    """The source step of every side. Only the first to run it writes the file."""
    return f"""DO $$ BEGIN
                   IF pg_stat_file('{csv_path(rows)}', true) IS NULL THEN
                       COPY ({orders.select("orders_extract")}) TO '{csv_path(rows)}' {CSV};
                   END IF;
               END $$"""


def copy_into(table: str, rows: int) -> str:
    return f"COPY {table} FROM '{csv_path(rows)}' {CSV}"


def by_hand(rows: int) -> Side:
    source = f"{write_csv(rows)}; CREATE UNLOGGED TABLE orders_source (LIKE orders_seed)"
    side = orders.by_hand(rows, "COPY, ANALYZE, MERGE + DELETE", source, orders.MERGE_AND_DELETE)
    return replace(side, timed=(copy_into("orders_source", rows), "ANALYZE orders_source", *side.timed))


def by_load(rows: int, *timed: str) -> Side:
    """The last of the statements returns the load's row."""
    return replace(orders.by_load(rows, write_csv(rows), rows_updated=rows // 100, rows_rejected=0), timed=timed)


def from_file(rows: int) -> Side:
    return by_load(rows, f"SELECT * FROM loadguard.load_file('orders', path => '{csv_path(rows)}')")


def workloads(rows: int) -> list[Workload]:
    staged = by_load(rows, copy_into("orders_staging", rows), "SELECT * FROM loadguard.load('orders')")
    goal = Goal("3x, with at most 1.2 times the WAL",
                lambda result: result.speed >= 3 and result.ours.wal_bytes <= 1.2 * result.baseline.wal_bytes)
    return [
        Workload("file", "CSV file, 1.7% changed", by_hand(rows), from_file(rows), goal, orders.select("orders"),
                 needs=("load_file",)),
        Workload("staging", "CSV file, through the staging table", by_hand(rows), staged, speed_at_least(1.5),
                 orders.select("orders")),
    ]
