"""The change feed workloads, on the table of orders with a position in each row."""

from .model import MB, Goal, Side, Workload, script, speed_at_least
from .orders import empty_table, select

ROWS = select("orders").replace(" FROM", ", seq FROM")
LOAD = "SELECT * FROM loadguard.load('orders')"
WORK_MEM = 16


def register(source: str, options: str) -> str:
    return (f"SELECT loadguard.register('orders', source => '{source}', mode => 'incremental',"
            f" order_by => '{{seq}}', {options})")


def workloads(rows: int) -> list[Workload]:
    table = (*empty_table(rows), "ALTER TABLE orders ADD seq bigint", script("feed", rows=rows))
    by_hand = (*table, "INSERT INTO orders SELECT *, 0 FROM orders_seed")
    by_load = (*table, "CREATE VIEW seed AS SELECT *, 0::bigint AS seq FROM orders_seed",
               "SELECT loadguard.register('orders', source => 'seed')", LOAD)
    merge = (script("feed-merge"),)
    counts = {"rows_staged": rows // 10, "rows_rejected": 0}

    typed = "CREATE TABLE events AS SELECT * FROM order_changes ORDER BY seq;"
    payloads = "CREATE TABLE landing AS SELECT * FROM order_payloads ORDER BY seq;"
    wal2json = "payload_column => 'payload', payload_format => 'wal2json'"

    def partial_events(label: str, key: str) -> Side:
        landing = (f"CREATE TABLE landing AS SELECT i AS seq, jsonb_build_object('order_id', {key}, 'qty', i)"
                   f" AS payload FROM generate_series(1, {rows // 2}) i;")
        return Side(label, by_load, landing + register("landing", "payload_column => 'payload'"),
                    (f"SET loadguard.work_mem = '{WORK_MEM}MB'", LOAD), {"rows_rejected": 0})

    return [
        Workload("feed", f"{rows // 10:,} typed events", Side("DISTINCT ON + MERGE", by_hand, typed, merge),
                 Side("load", by_load, typed + register("events", "delete_flag => 'op'"), (LOAD,), counts),
                 speed_at_least(0.9), ROWS),
        Workload("feed-wal2json", "the same as wal2json payloads",
                 Side("unpacking + MERGE", by_hand, payloads + script("feed-unpack"), merge),
                 Side("load", by_load, payloads + register("landing", wal2json), (LOAD,), counts),
                 speed_at_least(1), ROWS, needs=("payload_column",)),
        Workload("feed-one-key", f"{rows // 2:,} partial events of one key",
                 partial_events("of 1,000 keys", "1 + i % 1000"), partial_events("load", "1"),
                 Goal(f"within a loadguard.work_mem of {WORK_MEM} MB",
                      lambda result: result.ours.peak_memory_bytes <= WORK_MEM * MB,
                      lambda result: f"{result.ours.peak_memory_bytes / MB:.0f} MB"),
                 needs=("payload_column",)),
    ]
