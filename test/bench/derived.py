"""Derived tables against REFRESH MATERIALIZED VIEW, and what being watched costs their inputs."""

from dataclasses import replace

from .model import MB, Goal, Side, Workload, script, speed_at_least, time_at_most

# The key, the other columns, and the goal.
MARTS = {"line_facts": ("sale_id, line_no", "sold_on, region, category, amount", 20),
         "customer_totals": ("customer_id", "total, products, last_sold_on", 20),
         "latest_sales": ("customer_id", "sale_id, status", 15),
         "idle_customers": ("customer_id", "name", 8)}
LOAD_DELTAS = "SELECT loadguard.load(target) FROM loadguard.targets WHERE mode = 'incremental'"
NEEDS = ("register_derived",)
WORK_MEM = 16


def shop(rows: int, scale: int = 1) -> tuple[str, ...]:
    return script("marts", rows=rows * scale, scale=scale), "VACUUM ANALYZE"


def load(name: str, arguments: str = "") -> str:
    return f"SELECT * FROM loadguard.load('{name}'{arguments})"


def derived(name: str, rows: int, scale: int = 1) -> Side:
    register = f"SELECT loadguard.register_derived('{name}', '{name}_query', '{{{MARTS[name][0]}}}')"
    return Side(f"{rows * scale:,} lines", (*shop(rows, scale), register, load(name)), LOAD_DELTAS, (load(name),),
                {"message": None})


def against_refresh(name: str, rows: int) -> Workload:
    key, others, goal = MARTS[name]
    view = f"CREATE MATERIALIZED VIEW {name} AS TABLE {name}_query; CREATE UNIQUE INDEX ON {name} ({key})"
    refresh = Side("REFRESH MATERIALIZED VIEW", (*shop(rows), view), LOAD_DELTAS,
                   (f"REFRESH MATERIALIZED VIEW {name}",))
    return Workload(f"derived-{name.replace('_', '-')}", f"derived table {name}", refresh, derived(name, rows),
                    speed_at_least(goal), f"SELECT {key}, {others} FROM {name}", NEEDS)


def changing_lines(condition: str) -> str:
    return ("TRUNCATE lines_delta; INSERT INTO lines_delta SELECT sale_id, line_no, product_id, amount + 1 FROM lines"
            f" WHERE {condition};")


def watching(name: str, title: str, watched: Side, rows: int) -> Workload:
    goal = Goal("at most 5% longer", lambda result: 1 / result.speed <= 1.05,
                lambda result: f"{1 / result.speed - 1:+.0%}")
    return Workload(f"watched-{name}", f"{title}, on a watched input",
                    replace(watched, label="unwatched", target=shop(rows)), watched, goal, needs=NEEDS)


def workloads(rows: int) -> list[Workload]:
    totals = replace(derived("customer_totals", rows), counts={})
    all_changed = replace(totals, source=changing_lines("true") + load("lines", ", force => true"),
                          timed=(load("customer_totals", ", force => true"),))
    in_full = replace(all_changed, label="a full load",
                      timed=(load("customer_totals", ", mode => 'full', force => true"),))
    many_keys = replace(derived("line_facts", rows), source=changing_lines("sale_id % 11 = 0") + load("lines"))
    one_by_one = tuple(f"UPDATE lines SET amount = 0 WHERE sale_id = {i} AND line_no = 1" for i in range(1, 5001))
    return [
        *(against_refresh(name, rows) for name in MARTS),
        Workload("derived-many-keys", "derived table, 9% of the keys affected",
                 replace(many_keys, label="a full load", timed=(load("line_facts", ", mode => 'full'"),)),
                 replace(many_keys, warm_up=(f"SET loadguard.work_mem = '{WORK_MEM}MB'; SET work_mem = '4MB'",)),
                 Goal(f"within a loadguard.work_mem of {WORK_MEM} MB, plus the view's own query",
                      lambda result: result.ours.peak_memory_bytes <= 2 * WORK_MEM * MB,
                      lambda result: f"{result.ours.peak_memory_bytes / MB:.0f} MB"), needs=NEEDS),
        Workload("derived-all-changed", "derived table, every line changed", in_full, all_changed, time_at_most(1.3),
                 needs=NEEDS),
        watching("load", "a load of 5%",
                 replace(totals, source=changing_lines("sale_id % 20 = 0"), timed=(load("lines"),)), rows),
        watching("update", "an UPDATE of 5%",
                 replace(totals, source="", timed=("UPDATE lines SET amount = 0 WHERE sale_id % 20 = 0",)), rows),
        watching("transactions", "5,000 one-row transactions", replace(totals, source="", timed=one_by_one), rows),
    ]


def growth_workloads(rows: int) -> list[Workload]:
    return [Workload(f"growth-{name.replace('_', '-')}", f"derived table {name}, ten times the inputs",
                     derived(name, rows), derived(name, rows, 10), time_at_most(2), needs=NEEDS) for name in MARTS]
