"""Time and memory at ten times the size. These take long, so they run only on request."""

from dataclasses import replace
from typing import Callable

from . import files, orders
from .model import MB, Goal, Result, Side, Workload

MEMORY_LIMIT_MB = 256 + 64  # loadguard.work_mem, and an allowance for the server's own


def peak_mb(result: Result) -> float:
    return result.ours.peak_memory_bytes / MB


def tenfold(rows: int, name: str, title: str, factor: float, side: Callable[[int], Side]) -> Workload:
    goal = Goal(f"at most {factor:g} times as long, in {MEMORY_LIMIT_MB} MB",
                lambda result: 1 / result.speed <= factor and peak_mb(result) <= MEMORY_LIMIT_MB,
                lambda result: f"{1 / result.speed:.1f} times, {peak_mb(result):.0f} MB")
    return Workload(f"growth-{name}", f"{title}, {10 * rows:,} rows",
                    replace(side(rows), label=f"{rows:,} rows"), side(10 * rows), goal)


def many_loads() -> Workload:
    def side(loads: int) -> Side:
        one = orders.by_load(10_000, orders.source("orders_seed LIMIT 10"), orders.INCREMENTAL, rows_updated=10)
        change_and_load = ("UPDATE orders_source SET qty = qty + 1", *one.timed)
        return replace(one, label=f"{loads:,} loads", timed=change_and_load * loads)

    def growth_mb(result: Result) -> float:
        return peak_mb(result) - result.baseline.peak_memory_bytes / MB

    goal = Goal("under 1 MB more", lambda result: growth_mb(result) < 1,
                lambda result: f"{growth_mb(result):.1f} MB")
    return Workload("growth-loads", "10,000 loads on one connection", side(1_000), side(10_000), goal)


def workloads(rows: int) -> list[Workload]:
    no_customers = orders.source("orders_seed", customer_id="NULL::int")
    return [
        tenfold(rows, "full", "full extract", 13,
                lambda n: orders.by_load(n, orders.FULL_EXTRACT, rows_updated=n // 100)),
        tenfold(rows, "file", "CSV file", 13, files.from_file),
        tenfold(rows, "all-changed", "every row changed", 13,
                lambda n: orders.by_load(n, orders.EVERY_ROW_CHANGED, orders.FORCED, rows_updated=n)),
        tenfold(rows, "all-rejected", "every row rejected", 13,
                lambda n: orders.by_load(n, no_customers, orders.INCREMENTAL + orders.FORCED, rows_rejected=n)),
        tenfold(rows, "incremental", "1,000-row load", 1.5,
                lambda n: orders.by_load(n, orders.few_changes(n, 1000), orders.INCREMENTAL, rows_updated=1000)),
        many_loads(),
    ]
