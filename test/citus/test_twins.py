"""Citus gives what one server gives: results, messages, rows, history, rejects and diffs."""

from random import Random

import pytest

from models.trials import seeds
from support.cluster import assert_copies_agree, distribute

COLUMNS = ("tenant", "id", "day", "code", "colour", "amount")
TYPED = "tenant int, id int, day int, code int, colour int, amount int"


@pytest.mark.parametrize("by, prefix, tenants", [("tenant", "tenant, ", range(9)), (None, "", [1])])
def test_worked_example(twins, by, prefix, tenants):
    """A distributed table has no unique constraint without the distribution column, so each tenant has the orders."""
    def load(*rows):
        twins.append("orders_staging", ["tenant", "order_id", "customer_id", "order_reference", "status", "amount"],
                     [(tenant, *row) for tenant in tenants for row in rows])
        return twins.load("orders", force=len(tenants) > 1)

    twins.create("orders", "tenant int, order_id text, customer_id text NOT NULL, order_reference text, status text, "
                 f"amount numeric(8,2), PRIMARY KEY ({prefix}order_id), UNIQUE ({prefix}order_reference)", by)
    twins.call("register", "orders")
    same = ("O1001", "C001", "REF-1001", "Submitted", 120)
    load(same, ("O1002", "C002", "REF-1002", "Submitted", 95), ("O1003", "C003", "REF-1003", "Cancelled", 80))
    result = load(same, ("O1002", "C002", "REF-1002", "Fulfilled", 95), ("O1004", "C004", "REF-1004", "Submitted", 140),
                  ("O1005", None, "REF-1005", "Submitted", 75), ("O1006", "C006", "REF-1003", "Submitted", 160))
    assert result[2:10] == ("succeeded", *(count * len(tenants) for count in (5, 1, 1, 1, 1, 2, 3)))
    assert set(twins.rows("SELECT order_id, reject_reason FROM orders_reject")) == {
        ("O1005", "existence"), ("O1006", "uniqueness")}


class Warehouse:
    """A table with a parent, a child and a source of some kind, and random things done to it."""

    def __init__(self, twins, random, kind, is_reference):
        self.twins, self.random, self.kind = twins, random, kind
        self.loads = []
        twins.create("colours", "colour int PRIMARY KEY")
        twins.run("INSERT INTO colours VALUES (0), (1)")
        twins.create("t", f"{TYPED} CHECK (amount >= 0), PRIMARY KEY (tenant, id), UNIQUE (tenant, code), "
                     "FOREIGN KEY (colour) REFERENCES colours", by=None if is_reference else "tenant")
        twins.create("child", "tenant int, id int, FOREIGN KEY (tenant, id) REFERENCES t", by="tenant")
        twins.create("gone", "tenant int, id int", by=random.choice(["tenant", "id", None]))
        options = {"threshold_floor": 4, "max_upsert_pct": 70, "max_delete_pct": 40, "max_reject_pct": 45,
                   "scope_columns": random.choice([None, ["day"], ["day"], ["tenant", "day"]])}
        twins.call("register", "t", **options, **self.create_source())

    def create_source(self):
        self.landing = "t_staging" if self.kind in ("staging", "text") else "landing"
        if self.kind in ("staging", "text"):
            return {"text_staging": self.kind == "text"}
        self.twins.run(f"CREATE TABLE landing ({TYPED})", "CREATE VIEW selected AS SELECT * FROM landing WHERE id >= 0")
        if self.kind != "local":
            distribute(self.twins.citus, "landing", "id" if self.kind == "elsewhere" else "tenant")
        return {"source": "selected" if self.kind == "view" else "landing", "consume_source": self.kind == "local"}

    def extract(self):
        random, days = self.random, self.random.sample(range(3), self.random.randint(1, 3))
        tenants = random.sample(range(8), random.choice([1, 6, 8, 8]))
        stored = {row[:2]: row for row in self.twins.single.rows(f"SELECT {', '.join(COLUMNS)} FROM t")}
        rows = []
        for key in ((tenant, id) for tenant in tenants for id in range(5) if random.random() < 0.85):
            fresh = (*key, key[1] % 3, random.randrange(14), random.choice([0, 1, 1, 1, 2]), random.randrange(-1, 12))
            rows.append(stored[key] if key in stored and random.random() < 0.7 else fresh)
        rows = [row for row in rows if row[2] in days]
        return rows + [row for row in self.bad_rows() if random.random() < 0.12]

    def bad_rows(self):
        tenant = self.random.randrange(8)
        yield (tenant, 0, 0, 20, 0, 1)
        if self.kind in ("text", "local", "elsewhere"):
            yield (None, 1, 0, 21, 0, 1)
        if self.kind == "text":
            yield from (("one", 9, 0, 22, 0, 1), (tenant, 9, "noon", 23, 0, 1), (f" 00{tenant} ", 8, 0, 24, 0, 1))

    def load(self):
        random = self.random
        self.twins.run(f"DELETE FROM {self.landing}", "DELETE FROM gone", "DELETE FROM child")
        self.twins.append(self.landing, COLUMNS, self.extract() if random.random() < 0.92 else [])
        keys = sorted(self.twins.single.rows("SELECT tenant, id FROM t"))
        for table in ("child", "gone"):
            self.twins.append(table, ["tenant", "id"], [key for key in keys if random.random() < 0.1])
        options = random.choice([{}, {}, {"force": True}, {"mode": "incremental"},
                                 {"mode": "incremental", "delete_source": "gone"}])
        result = self.note(self.twins.load("t", dry_run=random.random() < 0.2, **options))
        if result.status in ("aborted", "dry_run") and random.random() < 0.7:
            self.note(self.twins.apply("approve", "t", result.load_id))

    def undo(self):
        self.note(self.twins.apply("undo", "t", self.random.choice(self.loads[-2:]).load_id))

    def retry(self):
        is_open = "resolved_by_load_id IS NULL"
        self.twins.run("INSERT INTO colours VALUES (2) ON CONFLICT DO NOTHING",
                       f"UPDATE t_reject SET amount = 5 WHERE amount < 0 AND {is_open}",
                       f"UPDATE t_reject SET tenant = {self.random.randrange(8)} WHERE tenant IS NULL AND {is_open}")
        self.note(self.twins.apply("retry_rejects", "t", "t", force=True))

    def note(self, result):
        if result:
            self.loads.append(result)
            self.twins.call("diff", result.load_id)
            self.twins.call("diff_summary", result.load_id)
        return result


@pytest.mark.parametrize("kind, is_reference", [
    ("staging", False), ("text", False), ("local", False), ("beside", False), ("elsewhere", False), ("view", False),
    ("text", True), ("view", True)])
@pytest.mark.parametrize("seed", seeds(2))
def test_random_steps(twins, seed, kind, is_reference):
    random = Random(f"{kind} {is_reference} {seed}")
    warehouse = Warehouse(twins, random, kind, is_reference)
    warehouse.load()
    for _ in range(12):
        random.choice([warehouse.load] * 5 + [warehouse.undo, warehouse.retry])()
    assert any(load.status == "succeeded" and load.rows_inserted for load in warehouse.loads)
    twins.call("diff", random.choice(warehouse.loads).load_id)
    twins.run("DELETE FROM child")
    twins.call("erase", "t", '{"amount": 3}')
    twins.compare("t")
    assert_copies_agree(twins.citus)


def test_thresholds_are_judged_on_the_totals(twins):
    twins.create("t", "id int PRIMARY KEY, v int", by="id")
    twins.call("register", "t")
    twins.run("INSERT INTO t_staging SELECT i, 0 FROM generate_series(1, 1000) i")
    twins.load("t")
    # No shard alone has more deletes than threshold_floor.
    twins.run("INSERT INTO t_staging SELECT i, 0 FROM generate_series(1, 880) i")
    assert twins.load("t").status == "aborted"
    twins.run("INSERT INTO t_staging SELECT i, 0 FROM generate_series(881, 1000) i")
    # One shard loses all its rows, which are few enough.
    emptied = twins.citus.column("SELECT id FROM t WHERE worker_hash(id) < -(2^30) ORDER BY id")
    twins.call("register", "t", max_delete_pct=40)
    twins.run("DELETE FROM t_staging WHERE id = ANY (%s)", params=[emptied])
    assert twins.load("t")[2:7] == ("succeeded", 1000 - len(emptied), 0, 0, len(emptied))
    assert twins.load("t").status == "skipped"


def test_key_that_converts_only_later_reaches_its_shard(twins):
    twins.create("t", "day date PRIMARY KEY, v int", by="day")
    twins.call("register", "t", text_staging=True, mode="incremental")
    twins.append("t_staging", ["day", "v"], [(f"{day}/04/2025", day) for day in range(1, 13)])
    assert twins.load("t", force=True).rows_rejected > 8
    twins.call("register", "t", date_order="DMY")
    assert twins.call("retry_rejects", "t")[0].rows_rejected == 0
    for day in range(1, 13):
        assert twins.rows("SELECT v FROM t WHERE day = %s", [f"2025-04-{day}"]) == [(day,)]


@pytest.mark.parametrize("type, value", [
    ("smallint", "i"), ("numeric(4,1)", "i / 3.0"), ("char(2)", "i"), ("varchar(3)", "i"), ("uuid", "md5(i::text)"),
    ("timestamptz", "'2025-01-01'::date + i"), ("mood", "(enum_range(NULL::mood))[i % 2 + 1]"), ("boolean", "i % 2"),
    ("bytea", "int4send(i)")])
def test_types_of_distribution_column(twins, type, value):
    twins.run("CREATE TYPE mood AS ENUM ('glad', 'sad')")
    twins.create("t", f"k {type}, id int, PRIMARY KEY (k, id)", by="k")
    twins.run(f"CREATE VIEW extract AS SELECT ({value})::{type} AS k, i AS id FROM generate_series(1, 30) i "
              f"UNION ALL SELECT NULL::{type}, 0")
    twins.call("register", "t", source="extract")
    assert twins.load("t")[2:9] == ("succeeded", 31, 30, 0, 0, 0, 1)
    assert twins.load("t").rows_unchanged == 30


def test_values_cross_unchanged_under_any_settings(twins):
    twins.run("CREATE TYPE pair AS (a float8, b interval)")
    columns = "id int, f float8, d date, i interval, b bytea, j json, p pair[], c char(4), z timestamptz"
    twins.create("t", f"{columns}, PRIMARY KEY (id)", by="id")
    twins.run(f"CREATE TABLE landing ({columns})",
              "INSERT INTO landing VALUES (1, 0.1::float8 + 0.2, '2025-03-04', '-1 day +2 hours', '\\x00ff', ' [1 ]', "
              "ARRAY[(1 / 3.0::float8, '-1 year +1 day')::pair, NULL], 'é', '2025-03-04 05:06:07.000008+09')",
              "SET extra_float_digits = -5", "SET DateStyle = 'SQL, DMY'", "SET IntervalStyle = sql_standard",
              "SET TimeZone = 'Asia/Kolkata'")
    # A consumed source is routed another way.
    for consume in (False, True):
        twins.call("register", "t", source="landing", consume_source=consume)
        twins.citus.run("SELECT loadguard.load('t')")
    twins.run("RESET ALL")
    assert twins.citus.column("SELECT rows_unchanged FROM loadguard.load_statistics ORDER BY load_id") == [0, 1]
    query = "SELECT (id, f, d, i, b, j, p, c, z)::text FROM"
    assert twins.citus.rows(f"{query} t") == twins.single.rows(f"{query} landing")


@pytest.mark.parametrize("by", ["id", "at", "local"])
def test_watermark_and_tombstones(twins, by):
    twins.create("t", "id int PRIMARY KEY, at int", by="id")
    twins.run("CREATE TABLE feed (id int, at int)")
    if by != "local":
        distribute(twins.citus, "feed", by)
    twins.create("gone", "id int", by="id")
    twins.call("register", "t", source="feed", delete_source="gone", mode="incremental", watermark_column="at")
    twins.run("INSERT INTO feed SELECT i, i FROM generate_series(1, 100) i")
    twins.load("t")
    assert twins.rows("SELECT watermark FROM loadguard.refresh_bookmark") == [("100",)]
    # Key 2 has come back, and lies before the watermark.
    twins.run("INSERT INTO feed VALUES (101, 101)", "DELETE FROM feed WHERE id = 1", "INSERT INTO gone VALUES (1), (2)")
    result = twins.load("t")
    assert result[2:7] == ("succeeded", 2, 1, 0, 1)
    assert twins.apply("undo", "t", result.load_id).status == "succeeded"


def test_psa_snapshot_with_its_own_times(twins):
    twins.create("landing", "id int, v int, inscription_timestamp timestamptz", by="id")
    twins.call("register_psa", "psa", "landing", ["id"], mode="full", max_delete_pct=100)
    for day, keys in ((3, range(20)), (5, range(2, 24)), (4, [0, 7]), (6, [9])):
        twins.run("DELETE FROM landing")
        twins.append("landing", ["id", "v", "inscription_timestamp"],
                     [(key, day, f"2025-01-0{day} 00:{key}") for key in keys])
        result = twins.load("psa", dry_run=True)
        twins.call("diff", result.load_id)
        assert twins.apply("approve", "psa", result.load_id).status == "succeeded"
        twins.rows("SELECT id, v FROM loadguard.as_of(NULL::psa, '2025-01-04 12:00')")
    assert twins.rows("SELECT id FROM psa_current") == [(9,)]
    assert len(twins.call("row_timeline", "psa", '{"id": 7}')) == 4


@pytest.mark.parametrize("by", ["id", None])
def test_action_never_alters_a_registered_child(twins, by):
    twins.create("parent", "id int PRIMARY KEY", by)
    twins.create("child", "id int PRIMARY KEY REFERENCES parent ON DELETE CASCADE", by="id")
    twins.call("register", "parent")
    twins.run("INSERT INTO parent SELECT generate_series(1, 9)", "INSERT INTO child SELECT generate_series(1, 6)")
    twins.call("register", "child")
    twins.run("INSERT INTO parent_staging VALUES (1)")
    assert twins.load("parent")[6:9] == (3, 1, 5)
    assert "behind its history" in twins.call("erase", "parent", '{"id": 2}')


def test_history_loses_no_value_through_ddl(twins):
    twins.create("t", "id int PRIMARY KEY, v text, w int CHECK (w > 0)", by="id")
    twins.call("register", "t", on_new_column="add")
    twins.call("create_views", "t")
    for rows in ("(1, 'one', 1), (2, '2', 1)", "(1, '1', 1), (2, '2', 1), (3, 'three', -1)"):
        twins.run(f"INSERT INTO t_staging VALUES {rows}")
        twins.load("t")
    twins.run("ALTER TABLE t ALTER v TYPE int USING v::int", "ALTER TABLE t RENAME w TO x",
              "ALTER TABLE t ADD y int DEFAULT 4", "ALTER TABLE t RENAME id TO key", "ALTER TABLE t RENAME TO u",
              "ALTER TABLE u DROP x", "ALTER TABLE u_staging ADD z text",
              "INSERT INTO u_staging (key, v, z) VALUES (1, 1, 'new'), (2, 2, NULL)")
    assert twins.load("u").rows_updated == 1
    assert ("one",) in twins.rows("SELECT v_before_retype FROM u_history")
    assert len(twins.rows("SELECT key, v, y, z FROM u_versions")) == 4


def test_column_that_is_added_again_starts_empty(twins):
    twins.create("t", "id int PRIMARY KEY, v int CHECK (v > 0), w text", by="id")
    twins.call("register", "t", mode="incremental")
    twins.run("INSERT INTO t_staging VALUES (1, 1, 'old'), (2, 0, 'old')")
    twins.load("t")
    twins.run("ALTER TABLE t DROP w", "ALTER TABLE t ADD w text", "UPDATE t_reject SET v = 2")
    assert twins.apply("retry_rejects", "t", "t").rows_inserted == 1
    assert twins.rows("SELECT DISTINCT w FROM t") == [(None,)]
    assert twins.rows("SELECT source_row ->> 'w' AS w FROM t_reject") == [("old",)]


def test_default_that_does_not_fit_rejects_the_row(twins):
    twins.create("t", "id int PRIMARY KEY, year varchar(3) DEFAULT to_char(now(), 'YYYY')", by="id")
    twins.call("register", "t", mode="incremental")
    twins.run("INSERT INTO t_staging VALUES (1)")
    assert twins.load("t").rows_rejected == 1


def test_partitioned_table(twins):
    twins.run("CREATE TABLE t (k int, id int, v int CHECK (v > 0), PRIMARY KEY (k, id)) PARTITION BY RANGE (id)",
              "CREATE TABLE t1 PARTITION OF t FOR VALUES FROM (0) TO (10)",
              "CREATE TABLE t2 PARTITION OF t FOR VALUES FROM (10) TO (30)")
    distribute(twins.citus, "t", "k")
    twins.call("register", "t")
    for first, value in ((1, "i"), (3, "i - 5")):
        twins.run(f"INSERT INTO t_staging SELECT i % 7, i, {value} FROM generate_series({first}, 31) i")
        result = twins.load("t")
        assert len(twins.call("diff", result.load_id)) > 20
    assert twins.apply("undo", "t", result.load_id).status == "succeeded"
