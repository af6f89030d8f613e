"""What the queue adds to the cost of many small loads."""

from .model import Goal, Result, Side, Workload, script

TABLES = 300
NAMES = [f"small_{number}" for number in range(1, TABLES + 1)]


def overhead_ms(result: Result) -> float:
    return (result.ours.seconds - result.baseline.seconds) / TABLES * 1000


def workloads() -> list[Workload]:
    tables = (script("small-tables", tables=TABLES),)
    direct = tuple(f"SELECT * FROM loadguard.load('{name}')" for name in NAMES)
    queued = ("SELECT set_config('bench.batch', loadguard.enqueue_all()::text, false)",
              "CALL loadguard.wait(current_setting('bench.batch')::bigint)")
    goal = Goal("under 30 ms more a table", lambda result: overhead_ms(result) < 30,
                lambda result: f"{overhead_ms(result):.1f} ms")
    all_rows = " UNION ALL ".join(f"SELECT '{name}', id, label FROM {name}" for name in NAMES)
    return [Workload("queue", f"queued batch of {TABLES} small loads", Side("direct loads", tables, "", direct),
                     Side("queue", tables, "", queued), goal, all_rows, needs=("enqueue_all", "wait"))]
