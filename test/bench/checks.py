"""What checks cost, and that status does not slow as the log grows."""

from dataclasses import replace

from . import batch, orders
from .model import Side, Workload, script, time_at_most

CHECKS = """
CREATE VIEW negative AS SELECT order_id FROM orders WHERE row_load_id = loadguard.current_load() AND amount < 0;
CREATE VIEW jump AS SELECT order_id FROM orders_history old JOIN orders new USING (order_id)
WHERE old.ended_by_load_id = loadguard.current_load() AND new.row_load_id = loadguard.current_load()
  AND new.amount > old.amount * 10;
SELECT loadguard.add_check('orders', 'negative', 'negative'), loadguard.add_check('orders', 'jump', 'jump')
"""
CHECK_ELSEWHERE = """
CREATE TABLE other (id int PRIMARY KEY); CREATE VIEW nothing AS SELECT FROM other WHERE false;
SELECT loadguard.register('other'); SELECT loadguard.add_check('other', 'nothing', 'nothing')
"""
TABLES = 1000
REPEAT_LOG = """
CREATE TEMP TABLE repeated AS SELECT l.* FROM generate_series(1, 999) n, loadguard.loads l ORDER BY n, load_id;
UPDATE repeated SET load_id = nextval('loadguard.loads_load_id_seq');
INSERT INTO loadguard.loads TABLE repeated; DROP TABLE repeated
"""
# A monitor asks again and again, and one late table makes it follow the dependencies.
MAKE_LATE = "SELECT loadguard.register('logged_9', expect_every => '1 ms');"
READ_STATUS = ("SELECT count(s::text) AS tables FROM loadguard.status s",) * 10
NEEDS = ("add_check", "assert_healthy")


def checked(side: Side, label: str) -> Side:
    return replace(side, label=label, target=(*side.target, CHECKS))


def first_rows_changed(rows: int, changed: int) -> Side:
    source = orders.source(f"orders_seed WHERE order_id <= {changed}", status="'Held'::text")
    return checked(orders.by_load(rows, source, orders.INCREMENTAL, rows_updated=changed),
                   f"{changed:,} of {rows:,} rows")


def workloads(rows: int) -> list[Workload]:
    unchecked = orders.by_load(rows, orders.FULL_EXTRACT)
    small = Side("no check anywhere", (script("small-tables", tables=batch.TABLES),), "",
                 tuple(f"SELECT * FROM loadguard.load('{name}')" for name in batch.NAMES))
    short_log = Side(f"{TABLES:,} log rows", (script("long-log", tables=TABLES),), MAKE_LATE, READ_STATUS,
                     {"tables": TABLES})
    return [
        Workload("check-size", "1,000 changes under two checks", first_rows_changed(rows // 10, 1000),
                 first_rows_changed(rows, 1000), time_at_most(2), needs=NEEDS),
        Workload("check-change", "a tenth of the rows changed under two checks", first_rows_changed(rows, rows // 100),
                 first_rows_changed(rows, rows // 10), time_at_most(20), needs=NEEDS),
        Workload("check-cost", "full extract under two checks", replace(unchecked, label="no checks"),
                 checked(unchecked, "load"), None, needs=NEEDS),
        Workload("check-none", f"{batch.TABLES} small loads beside a table with a check", small,
                 replace(small, label="load", source=CHECK_ELSEWHERE), time_at_most(1.1), needs=NEEDS),
        Workload("status", f"status of {TABLES:,} tables, with a million log rows", short_log,
                 replace(short_log, label="status", source=MAKE_LATE + REPEAT_LOG), time_at_most(2),
                 "SELECT table_name, outcome, health, blocked_by::text FROM loadguard.status", needs=NEEDS),
    ]
