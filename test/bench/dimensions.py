"""Ten times as much of something other than rows. Quadratic work would take 100 times as long."""

from dataclasses import replace
from typing import Callable

from . import orders
from .model import MB, Goal, Result, Side, Workload, script, time_at_most

LOAD = "SELECT * FROM loadguard.load('t')"
NEXT_VALUE = "UPDATE s SET v = v + 1"


def tenfold(name: str, what: str, size: int, factor: float, side: Callable[[int], Side]) -> Workload:
    return Workload(name, f"{10 * size:,} {what}", replace(side(size), label=f"{size:,}"), side(10 * size),
                    time_at_most(factor))


def register(options: str = "") -> str:
    return f"SELECT loadguard.register('t', source => 's', mode => 'incremental'{options})"


def one_key(records: int) -> Side:
    psa = """CREATE TABLE s (id int, seq int, v int);
             SELECT loadguard.register_psa('t', 's', '{id}', order_by => '{seq}', mode => 'incremental')"""
    return Side("load", (psa,), f"INSERT INTO s SELECT 1, n, n FROM generate_series(1, {records}) n", (LOAD,),
                {"rows_updated": records - 1})


def changes_of_one_key(records: int) -> Side:
    load = one_key(records)
    return Side("read", (*load.target, load.source, LOAD), "SELECT loadguard.create_views('t')",
                ("SELECT count(*), sum(v) FROM t_changes",), {"count": 2 * records - 1})


def open_rejects(rejects: int) -> Side:
    table = ("CREATE TABLE t (id int PRIMARY KEY, v int NOT NULL); CREATE TABLE s (id int, v int)", register(),
             f"INSERT INTO s SELECT n, NULL FROM generate_series(1, {rejects}) n",
             "SELECT * FROM loadguard.load('t', force => true)")
    return Side("load", table, "TRUNCATE s; INSERT INTO s VALUES (0, 0)", (LOAD,), {"rows_updated": 1}).warm(NEXT_VALUE)


def undo(rejects: int) -> Side:
    table = open_rejects(rejects).target
    return Side("undo", table, f"TRUNCATE s; INSERT INTO s VALUES (0, 0); {LOAD}",
                ("SELECT * FROM loadguard.undo((SELECT max(load_id) FROM loadguard.load_log))",), {"rows_deleted": 1})


def partitions(count: int) -> Side:
    table = (script("partitions", count=count), register())
    return Side("load", table, "INSERT INTO s VALUES (1, 0)", (LOAD,), {"rows_updated": 1}).warm(NEXT_VALUE)


def psa_partitions(days: int) -> Side:
    landing = "INSERT INTO s SELECT n, '2024-01-01', 1, 1 FROM generate_series(10001, 60000) n"
    return Side("load", (script("psa-partitions", days=days),), landing, (LOAD,), {"rows_inserted": 50_000})


def erasure(keys: int) -> Side:
    table = (f"""CREATE TABLE t (id int PRIMARY KEY, code int UNIQUE, owner int); CREATE TABLE s (LIKE t);
                 INSERT INTO t SELECT n, n, n % 2 FROM generate_series(1, {2 * keys}) n""", register(),
             f"INSERT INTO s SELECT -n, n, 2 FROM generate_series(1, {2 * keys}) n")
    return Side("erase", table, "SELECT * FROM loadguard.load('t', force => true)",
                ("""SELECT count(*) FROM loadguard.erase('t', '{"owner": 1}')""",))


def outer_join(facts: int) -> Side:
    tables = (f"""CREATE TABLE dim (id int PRIMARY KEY, name text UNIQUE); CREATE TABLE s (id int, dim int, v int);
                  CREATE TABLE t (id int PRIMARY KEY, dim int, v int); CREATE INDEX ON t (dim);
                  INSERT INTO dim SELECT n, n FROM generate_series(0, {facts // 10}) n;
                  INSERT INTO t SELECT n, n / 10, 0 FROM generate_series(1, {facts}) n;
                  CREATE VIEW q AS SELECT name, sum(v) FROM t LEFT JOIN dim ON dim.id = t.dim GROUP BY 1""",
              register(), "SELECT loadguard.register('dim'), loadguard.register_derived('d', 'q', '{name}')",
              "SELECT loadguard.load('d')")
    return Side("load", tables, f"INSERT INTO s VALUES (1, 0, 1); {LOAD}", ("SELECT * FROM loadguard.load('d')",),
                {"rows_updated": 1, "message": None})


def wide_diff() -> Workload:
    def side(columns: int) -> Side:
        table = (f"CREATE TABLE t (id int PRIMARY KEY, {', '.join(f'c{n} int' for n in range(columns - 1))});"
                 "CREATE TABLE s (LIKE t); INSERT INTO t SELECT generate_series(1, 10)", register(),
                 "INSERT INTO s SELECT n, n FROM generate_series(1, 20) n")
        return Side(f"{columns:,}", table, LOAD,
                    ("SELECT count(*) FROM loadguard.diff((SELECT max(load_id) FROM loadguard.load_log))",),
                    {"count": 20})

    return Workload("diff-wide", "diff of 1,500 columns", side(150), side(1500),
                    Goal("at most 14 times as long, in 64 MB",
                         lambda result: 1 / result.speed <= 14 and result.ours.peak_memory_bytes <= 64 * MB,
                         lambda result: f"{1 / result.speed:.1f} times, {result.ours.peak_memory_bytes / MB:.0f} MB"))


def abort(rows: int) -> Workload:
    """As short of memory as ten times as many rows would be."""
    def side(label: str, source: str, **counts: int) -> Side:
        load = orders.by_load(rows, source, status="aborted", **counts)
        return replace(load, label=label, warm_up=("SET loadguard.work_mem = '25MB'",))

    def files_ratio(result: Result) -> float:
        return result.ours.temporary_bytes / max(result.baseline.temporary_bytes, 1)

    return Workload("abort", "every row rejected, and the load aborts",
                    side("every row changed", orders.EVERY_ROW_CHANGED, rows_updated=rows),
                    side("load", orders.source("orders_seed", customer_id="NULL::int"), rows_rejected=rows),
                    Goal("at most 1.7 times the temporary files", lambda result: files_ratio(result) <= 1.7,
                         lambda result: f"{files_ratio(result):.1f}, {result.ours.temporary_bytes / rows:.0f} B a row"))


def workloads(rows: int) -> list[Workload]:
    return [
        tenfold("psa-one-key", "records of one key in a PSA load", 20_000, 14, one_key),
        tenfold("psa-changes", "records of one key, reading its changes", 2_000, 14, changes_of_one_key),
        tenfold("open-rejects", "open rejects, one-row load", 10_000, 2, open_rejects),
        tenfold("partitions", "partitions, one-row load", 100, 3, partitions),
        tenfold("psa-partitions", "partitions of a PSA, 50,000 new keys", 30, 3, psa_partitions),
        tenfold("undo", "open rejects, undoing a one-row load", 10_000, 2, undo),
        tenfold("erase", "keys erased, among twice as many rejects", 2_000, 14, erasure),
        tenfold("outer-join", "facts, grouped by an optional dimension, one changed", 20_000, 2, outer_join),
        wide_diff(),
        abort(rows),
    ]
