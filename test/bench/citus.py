"""The full extract on a Citus coordinator and two workers, at a size and at a tenth of it."""

import argparse
import time
from statistics import median

from support.cluster import Cluster, distribute
from support.database import Database

from .measure import SETTINGS, WrongOutcome, execute, fingerprint
from .memory import PeakMemory
from .model import MB, script
from .orders import MERGE_AND_DELETE, select

SHARDS = 8
# For each way to make the change: its table, and the distribution column of its sources.
WAYS = {"MERGE + DELETE, co-located source": ("by_hand", "order_id"),
        "load, co-located source": ("beside", "order_id"),
        "load, source distributed by another column": ("elsewhere", "customer_id")}
# Loading them in turn changes 1.7% of the rows each time.
SOURCES = ("orders_extract", "orders_seed")


def prepare(db: Database, rows: int) -> None:
    db.run(script("orders", rows=rows))
    for table, source_column in WAYS.values():
        # Citus would refuse the unique order_ref.
        db.run(f"CREATE TABLE {table} (LIKE orders, PRIMARY KEY (order_id))")
        distribute(db, table, "order_id")
        db.run(f"INSERT INTO {table} {select('orders_seed')}")
        if table != "by_hand":
            db.register(table)
        for source in SOURCES:
            db.run(f"CREATE TABLE {table}_{source} (LIKE orders)")
            distribute(db, f"{table}_{source}", source_column)
            db.run(f"INSERT INTO {table}_{source} {select(source)}")


def statements(table: str, source: str) -> list[str]:
    if table != "by_hand":
        return [f"SELECT * FROM loadguard.load('{table}', source => '{source}')"]
    both = MERGE_AND_DELETE.replace("orders_source", source).replace(" orders t ", f" {table} t ")
    return ["BEGIN", *filter(str.strip, both.split(";")), "COMMIT"]


def timed(db: Database, table: str, source: str) -> tuple[float, int]:
    """The seconds, and the peak private memory of the coordinator's backend."""
    db.run(f"VACUUM ANALYZE {table}, {source}")
    with db.connect() as session, PeakMemory(session.pid) as peak:
        start = time.perf_counter()
        for statement in statements(table, source):
            execute(session, statement)
        seconds = time.perf_counter() - start
    return seconds, peak.bytes


def measure(db: Database, rows: int, runs: int) -> None:
    prepare(db, rows)
    results: dict[str, list[tuple[float, int]]] = {way: [] for way in WAYS}
    for run in range(runs):
        for way, (table, _) in WAYS.items():
            results[way].append(timed(db, table, f"{table}_{SOURCES[run % 2]}"))
    if len({fingerprint(db, select(table)) for table, _ in WAYS.values()}) > 1:
        raise WrongOutcome("the ways end with different tables")
    for way, result in results.items():
        seconds, peaks = zip(*result)
        print(f"| {way} | {rows:,} | {median(seconds):.2f} s | {max(peaks) / MB:.0f} MB |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=2_000_000)
    parser.add_argument("--runs", type=int, default=5)
    arguments = parser.parse_args()
    print("| way | rows | time | coordinator's peak private memory |\n|---|---|---|---|")
    with Cluster(SETTINGS | {"citus.shard_count": SHARDS}) as cluster:
        for rows in (arguments.rows // 10, arguments.rows):
            cluster.reset()
            measure(cluster.coordinator.connect(), rows, arguments.runs)


if __name__ == "__main__":
    main()
