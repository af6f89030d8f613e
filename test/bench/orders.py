"""The keyed workloads: a table of orders, its sources, and the ways to load one into the other."""

from dataclasses import replace

from .model import Side, Workload, script, speed_at_least, time_at_most

COLUMNS = ("order_id", "customer_id", "order_ref", "status", "amount", "qty", "order_date", "shipped_at",
           "city", "note", "is_gift", "discount")
TEXT_KEY = "'ORD-' || order_id"
REGISTER = "SELECT loadguard.register('orders')"
MERGE = script("orders-merge")
MERGE_AND_DELETE = MERGE + script("orders-delete")


def select(relation: str, **replaced: str) -> str:
    columns = (f"{replaced[name]} AS {name}" if name in replaced else name for name in COLUMNS)
    return f"SELECT {', '.join(columns)} FROM {relation}"


def source(relation: str, **replaced: str) -> str:
    return f"CREATE TABLE orders_source AS {select(relation, **replaced)}"


def load(options: str = "") -> str:
    return f"SELECT * FROM loadguard.load('orders', source => 'orders_source'{options})"


FULL_EXTRACT = source("orders_extract")
EVERY_ROW_CHANGED = source("orders_seed", status="'Held'::text")
INCREMENTAL = ", mode => 'incremental'"
FORCED = ", force => true"


def few_changes(rows: int, changes: int) -> str:
    return source(f"orders_seed WHERE order_id % {rows // changes} = 0", status="'Held'::text")


def empty_table(rows: int, text_key: bool = False) -> tuple[str, ...]:
    retype = ("ALTER TABLE orders ALTER order_id TYPE text",) if text_key else ()
    return (script("orders", rows=rows), *retype)


def seed(text_key: bool) -> str:
    return select("orders_seed", order_id=TEXT_KEY if text_key else "order_id")


def by_hand(rows: int, label: str, source_sql: str, statement: str, text_key: bool = False) -> Side:
    target = (*empty_table(rows, text_key), f"INSERT INTO orders {seed(text_key)}")
    return Side(label, target, source_sql, (statement,))


def by_load(rows: int, source_sql: str, options: str = "", text_key: bool = False, **counts: int) -> Side:
    """The target is itself filled by a load, as it would be in use."""
    fill = (f"CREATE VIEW orders_source AS {seed(text_key)}", load(), "DROP VIEW orders_source")
    return Side("load", (*empty_table(rows, text_key), REGISTER, *fill), source_sql, (load(options),), counts)


def against_merge(rows: int, name: str, title: str, goal: float, source_sql: str, options: str = "",
                  text_key: bool = False) -> Workload:
    label, statement = ("MERGE", MERGE) if INCREMENTAL in options else ("MERGE + DELETE", MERGE_AND_DELETE)
    return Workload(name, title, by_hand(rows, label, source_sql, statement, text_key),
                    by_load(rows, source_sql, options, text_key), speed_at_least(goal), select("orders"))


def small_load(rows: int, name: str, changes: int, goal: float) -> Workload:
    cold = against_merge(rows, name, f"{changes:,} rows, warm connection", goal, few_changes(rows, changes),
                         INCREMENTAL)
    change = "UPDATE orders_source SET qty = qty + 1"
    merge = cold.baseline.warm(change)
    # The changes bloat the source, so the planner would come to take it for large, and scan the target.
    by_index = replace(merge, warm_up=("SET enable_hashjoin = off; SET enable_mergejoin = off", *merge.warm_up))
    return replace(cold, baseline=by_index, ours=cold.ours.warm(change))


def one_worker(rows: int) -> Workload:
    alone = replace(by_load(rows, source("orders_seed"), rows_unchanged=rows), label="the same without")
    return Workload("parallel", "nothing changed, one parallel worker", alone,
                    replace(alone, warm_up=("SET max_parallel_workers_per_gather = 1",)), speed_at_least(1.4))


def read_once(rows: int) -> Workload:
    read = "SELECT (SELECT count(discount) FROM orders), (SELECT count(discount) FROM orders_source)"
    return Workload("floor", "full extract, against the floor",
                    by_hand(rows, "reading both tables", FULL_EXTRACT, read), by_load(rows, FULL_EXTRACT), None)


def first_load(rows: int) -> Workload:
    insert = "INSERT INTO orders SELECT * FROM orders_source"
    return Workload("first", "first load of an empty table",
                    Side("INSERT ... SELECT", empty_table(rows), source("orders_seed"), (insert,)),
                    Side("load", (*empty_table(rows), REGISTER), source("orders_seed"), (load(),)),
                    speed_at_least(1), select("orders"))


def checksum(rows: int) -> Workload:
    def side(label: str, expression: str) -> Side:
        return Side(label, empty_table(rows), source("orders_seed"),
                    (f"SELECT count({expression}) FROM orders_source s",))

    return Workload("checksum", "checksum(row)", side("md5(row::text)", "md5(s::text)"),
                    side("checksum", "loadguard.checksum(s)"), speed_at_least(6), needs=("checksum",))


def large_values(rows: int) -> Workload:
    table = script("documents", rows=rows // 100)
    changed = ("CREATE TABLE documents_source AS SELECT id, CASE WHEN id % 100 = 0 THEN body || '{\"new\": 1}'"
               " ELSE body END AS body FROM documents_seed")
    fill = "SELECT * FROM loadguard.load('documents', source => 'documents_{}')"
    return Workload("toast", f"{rows // 100:,} large jsonb values, 1% changed",
                    Side("MERGE + DELETE", (table, "INSERT INTO documents TABLE documents_seed"), changed,
                         (script("documents-merge"),)),
                    Side("load", (table, "SELECT loadguard.register('documents')", fill.format("seed")), changed,
                         (fill.format("source"),), {"rows_updated": rows // 10_000}),
                    speed_at_least(2), "SELECT id, body FROM documents")


def text_source(rows: int) -> Workload:
    as_text = source("orders_extract", **{name: f"{name}::text" for name in COLUMNS})
    return Workload("text", "full extract, as text", replace(by_load(rows, FULL_EXTRACT), label="a typed source"),
                    by_load(rows, as_text, rows_rejected=0), time_at_most(2), select("orders"),
                    needs=("load", "text_staging"))


def bad_rows(rows: int) -> Workload:
    """One row in 20 changes, and one change in 20 breaks NOT NULL, UNIQUE or CHECK, in turn."""
    def changes(**replaced: str) -> str:
        return "ALTER TABLE orders ADD CHECK (qty >= 0);" + source(
            "orders_seed WHERE order_id % 20 = 0", status="'Held'::text", **replaced)

    spoiled = changes(customer_id="CASE WHEN order_id % 1200 <> 0 THEN customer_id END",
                      order_ref="CASE WHEN order_id % 1200 = 400 THEN 'REF-' || order_id - 1 ELSE order_ref END",
                      qty="CASE WHEN order_id % 1200 = 800 THEN -1 ELSE qty END")
    clean = by_load(rows, changes(), INCREMENTAL, rows_updated=rows // 20)
    return Workload("bad-rows", f"{rows // 20:,} changes, 5% bad", replace(clean, label="a clean batch"),
                    by_load(rows, spoiled, INCREMENTAL + FORCED, rows_rejected=rows // 400), time_at_most(3))


def workloads(rows: int) -> list[Workload]:
    shuffled = source("orders_extract ORDER BY md5(order_ref)", order_id=TEXT_KEY)
    return [
        against_merge(rows, "full", "full extract, 1.7% changed", 5, FULL_EXTRACT),
        read_once(rows),
        against_merge(rows, "unchanged", "full extract, nothing changed", 10, source("orders_seed")),
        one_worker(rows),
        against_merge(rows, "shuffled", "full extract, shuffled, text key", 3, shuffled, text_key=True),
        against_merge(rows, "incremental", "1,000 rows, new connection", 0.6, few_changes(rows, 1000), INCREMENTAL),
        small_load(rows, "warm-1000", 1000, 0.8),
        small_load(rows, "warm-10", 10, 0.5),
        against_merge(rows, "all-changed", "every row changed", 0.65, EVERY_ROW_CHANGED, FORCED),
        large_values(rows),
        text_source(rows),
        bad_rows(rows),
        first_load(rows),
        checksum(rows),
    ]
