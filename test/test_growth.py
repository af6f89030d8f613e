"""Work grows no faster than the job, by counts of rows, searches, locks and bytes, and the shortcuts are right."""

import itertools
from random import Random

import pytest

from models.trials import FAST_PATHS, NO_THRESHOLDS, append_rows, force_fast_paths, spill_everything
from support.steering import load_rows, make_table

ROWS_READ = "SELECT sum(seq_tup_read + idx_tup_fetch) FROM pg_stat_xact_user_tables WHERE relname ~ %s"
SEARCHES = "SELECT sum(idx_scan) FROM pg_stat_xact_user_tables WHERE relname ~ %s"
BLOCKS = "SELECT sum(pg_stat_get_xact_blocks_fetched(oid)) FROM pg_class WHERE relname ~ %s"
OPEN = "SELECT id FROM t_reject WHERE resolved_by_load_id IS NULL AND id < 10 ORDER BY id"


def count_during(db, statement, counter, tables):
    with db.connect() as session, session.transaction():
        session.run(statement)
        return session.value(counter, [tables])


def test_small_load_reads_only_the_rejects_of_its_keys_and_those_to_retry(db):
    db.run("CREATE TABLE parent (id int PRIMARY KEY)")
    make_table(db, "id int PRIMARY KEY, v int NOT NULL, parent int REFERENCES parent", mode="incremental",
               **NO_THRESHOLDS)
    db.run("INSERT INTO t_staging SELECT generate_series(1, 5000); INSERT INTO t_staging VALUES (0, 0, 1)")
    assert db.load("t").rows_rejected == 5001
    db.run("INSERT INTO parent VALUES (1); INSERT INTO t_staging VALUES (5, 5)")
    db.run("UPDATE t_reject SET id = 5 WHERE id = 6")
    assert count_during(db, "SELECT loadguard.load('t')", ROWS_READ, "^t_reject$") < 20
    assert db.column("SELECT id FROM t ORDER BY id") == [0, 5]
    assert db.column(OPEN) == [1, 2, 3, 4, 7, 8, 9]


def test_small_psa_load_reads_only_the_rejects_of_its_keys(db):
    db.run("CREATE TABLE s (id int, seq int, v int)")
    db.call("register_psa", "t", "s", ["id"], order_by=["seq"], consume_source=True, **NO_THRESHOLDS)
    db.run("ALTER TABLE t ALTER v SET NOT NULL; INSERT INTO s SELECT generate_series(1, 5000), 1")
    assert db.load("t").rows_rejected == 5000
    db.run("INSERT INTO s VALUES (5, 1, 5)")
    assert count_during(db, "SELECT loadguard.load('t')", ROWS_READ, "^t_reject$") < 20
    assert db.column(OPEN) == [1, 2, 3, 4, 6, 7, 8, 9]


@pytest.mark.parametrize("fast_paths", FAST_PATHS)
@pytest.mark.parametrize("key, rejected, brought", [
    ("numeric", "1.50", "1.5"), ("interval", "1 day", "24 hours"), ("float8", "-0", "0"), ("char(5)", "a ", "a"),
    ("citext", "a", "A"), ("money", "1", "1"), ("int[]", "{1}", "{1}")])
def test_reject_is_closed_by_an_equal_key(db, fast_paths, key, rejected, brought):
    db.run("CREATE EXTENSION citext")
    force_fast_paths(db, fast_paths)
    make_table(db, f"id {key} PRIMARY KEY, v int NOT NULL", mode="incremental")
    assert load_rows(db, (rejected, None)).rows_rejected == 1
    assert load_rows(db, (brought, 1)).rows_inserted == 1
    assert db.value("SELECT count(*) FROM t_reject WHERE resolved_by_load_id IS NULL") == 0


def test_index_of_open_rejects_follows_the_key(db):
    force_fast_paths(db, "always")
    make_table(db, "id int PRIMARY KEY, code int UNIQUE, v int NOT NULL", mode="incremental")
    load_rows(db, (1, 10, None))
    db.register("t", key=["code"])
    assert "ROW(code)" in db.value("SELECT pg_get_indexdef('t_reject_open'::regclass)")
    # It has no hash function.
    db.run("ALTER TABLE t ALTER code TYPE money")
    assert load_rows(db, (2, "10", 1), (3, "30", None)).rows_rejected == 1
    assert db.column(OPEN) == [3]


def lengthen_log(db, entries):
    """With copies of the last entry, as of before it."""
    db.run("""INSERT INTO loadguard.loads
              SELECT (jsonb_populate_record(l, jsonb_build_object(
                         'load_id', -n, 'started_at', earlier, 'ended_at', earlier,
                         'stamped_at', CASE WHEN (l).stamped_at IS NOT NULL THEN earlier END))).*
              FROM (SELECT l FROM loadguard.loads l ORDER BY load_id DESC LIMIT 1) latest,
                   (SELECT greatest(-min(load_id), 0) FROM loadguard.loads) used (ids),
                   generate_series(ids + 1, ids + %s) n, LATERAL (SELECT now() - n * interval '1 hour') e (earlier)""",
           [entries])


@pytest.mark.parametrize("analyzed", [False, True])
@pytest.mark.parametrize("statement", [
    "SELECT loadguard.undo({last})", "SELECT loadguard.undo({before_last})",
    "SELECT loadguard.undo((loadguard.undo({last})).load_id)", "SELECT * FROM loadguard.diff({last})",
    "SELECT * FROM loadguard.diff((loadguard.load('t', dry_run => true)).load_id)",
    "SELECT loadguard.approve((loadguard.load('t', dry_run => true)).load_id)"])
def test_review_of_a_small_load_reads_little_of_the_past(db, statement, analyzed):
    make_table(db, "id int PRIMARY KEY, v int NOT NULL, op text", mode="incremental", delete_flag="op", order_by=["v"],
               **NO_THRESHOLDS)
    # Statistics from a moment halfway through would make the plans differ from run to run.
    for table in ("t_reject", "t_tombstone", "loadguard.loads"):
        db.run(f"ALTER TABLE {table} SET (autovacuum_enabled = off)")
    db.run("""INSERT INTO t_staging SELECT generate_series(1, 4000);
              INSERT INTO t_staging SELECT generate_series(4001, 8000), 1, 'D'""")
    db.load("t", dry_run=True)
    lengthen_log(db, 2000)
    db.load("t")
    lengthen_log(db, 2000)
    loads = [load_rows(db, (n, 2, "I"), (4000 + n, 2, "D"), (-n, None, "I")).load_id for n in (1, 2)]
    db.run("INSERT INTO t_staging VALUES (0, 2, 'I')" + "; ANALYZE" * analyzed)
    statement = statement.format(before_last=loads[0], last=loads[1])
    assert count_during(db, statement, ROWS_READ, "^(t_reject|t_tombstone|loads)$") < 200
    assert db.value("SELECT count(*) FROM loadguard.load_log WHERE status = 'failed'") == 0


@pytest.mark.parametrize("dry_run", [False, True])
def test_small_load_does_not_read_what_a_large_held_change_has_left(db, dry_run):
    make_table(db, "id int PRIMARY KEY, v text", mode="incremental")
    db.run("ALTER TABLE t_upsert SET (autovacuum_enabled = off)")
    db.run("INSERT INTO t_staging SELECT generate_series(1, 3000), repeat('x', 500)")
    db.load("t", dry_run=True)
    db.run("TRUNCATE t_staging; INSERT INTO t_staging VALUES (1)")
    db.load("t", dry_run=True)
    assert count_during(db, f"SELECT loadguard.load('t', dry_run => {dry_run})", BLOCKS, "^t_upsert$") < 20
    assert db.value("SELECT count(*) FROM t_upsert") == dry_run


def make_partitions(db, bounds):
    for number, bound in enumerate(bounds):
        db.run(f"CREATE TABLE t_{number} PARTITION OF t {bound}")


@pytest.mark.parametrize("method, bound", [
    ("RANGE", "FROM ('{n:02}') TO ('{n:02}z')"), ("LIST", "IN ('{n:02}')"),
    ("HASH", "WITH (MODULUS 50, REMAINDER {n})")])
def test_small_load_plans_and_writes_only_its_partitions(db, method, bound):
    db.run(f"CREATE TABLE t (id varchar PRIMARY KEY, code int, op text, UNIQUE (code, id)) PARTITION BY {method} (id)")
    make_partitions(db, (f"FOR VALUES {bound.format(n=n)}" for n in range(50)))
    db.run("INSERT INTO t SELECT to_char(n, 'fm00'), 0 FROM generate_series(1, 49) n; CREATE TABLE s (LIKE t)")
    db.register("t", source="s", mode="incremental", delete_flag="op")
    with db.transaction():
        result = load_rows(db, ("00", 1, "I"), ("17", 1, "U"), ("40", 1, "D"), source="s")
        assert (result.rows_inserted, result.rows_updated, result.rows_deleted) == (1, 1, 1)
        assert db.value("""SELECT count(*) FROM pg_locks JOIN pg_class ON oid = relation
                           WHERE relispartition AND (relkind = 'i' OR mode <> 'AccessShareLock')""") < 20


@pytest.mark.parametrize("fast_paths", FAST_PATHS)
def test_unique_index_of_a_partition_judges_only_its_rows(db, fast_paths):
    force_fast_paths(db, fast_paths)
    db.run("CREATE TABLE t (id int PRIMARY KEY, code int) PARTITION BY LIST (id)")
    make_partitions(db, (f"FOR VALUES IN ({n}, {n + 20}, {n + 40})" for n in range(20)))
    for n in range(1, 20):
        db.run(f"CREATE UNIQUE INDEX ON t_{n} (code)")
    db.register("t", mode="incremental", **NO_THRESHOLDS)
    assert load_rows(db, *((n, n // 20) for n in range(40))).rows_inserted == 40
    unguarded, held, rivals, swap = [(40, 0)], [(41, 0)], [(2, 7), (42, 7)], [(3, 1), (23, 0)]
    assert load_rows(db, *unguarded, *held, *rivals, *swap).rows_updated == 2
    assert db.column("SELECT id FROM t_reject ORDER BY id") == [2, 41, 42]


@pytest.fixture
def warm(db):
    """A connection that knows the 40 partitions of t, which have 5 blocks each."""
    db.run("CREATE TABLE t (id int PRIMARY KEY, v int) PARTITION BY RANGE (id); CREATE TABLE s (LIKE t)")
    make_partitions(db, (f"FOR VALUES FROM ({n}00000) TO ({n + 1}00000)" for n in range(40)))
    db.run("INSERT INTO t SELECT part * 100000 + n, n FROM generate_series(0, 39) part, generate_series(1, 600) n")
    db.register("t", source="s", mode="incremental")
    for value in range(3):
        assert load_into_partitions(db, (1, -value)).rows_updated == 1
    return db


def load_into_partitions(db, *rows):
    db.run("DELETE FROM s")
    append_rows(db, "s", ["id", "v"], rows)
    return db.load("t")


def test_small_load_lists_the_partitions_once(warm):
    listed = "SELECT idx_tup_fetch + seq_tup_read FROM pg_stat_xact_sys_tables WHERE relname = 'pg_inherits'"
    with warm.transaction():
        before = warm.value(listed)
        assert load_into_partitions(warm, (1, 7)).rows_updated == 1
        assert warm.value(listed) - before < 2 * 40
        assert warm.value("""SELECT count(DISTINCT oid) FROM pg_locks JOIN pg_class ON oid = relation
                             WHERE relispartition AND relkind = 'r'""") == 40


@pytest.mark.parametrize("change, row, outcome", [
    ("CREATE UNIQUE INDEX ON t_7 (v)", (700001, 2), {"rows_rejected": 1}),
    ("CREATE TABLE p (v int PRIMARY KEY); ALTER TABLE t_7 ADD FOREIGN KEY (v) REFERENCES p NOT VALID", (700001, 2),
     {"rows_rejected": 1}),
    ("CREATE TABLE more (LIKE t INCLUDING DEFAULTS); INSERT INTO more (id) VALUES (-1);"
     "ALTER TABLE t ATTACH PARTITION more DEFAULT", (-1, 0), {"rows_updated": 1, "target_rows": 24001}),
    ("ALTER TABLE t DETACH PARTITION t_7 CONCURRENTLY", (700001, 2), {"rows_rejected": 1, "target_rows": 23400}),
    ("DROP TABLE t_7", (1, 7), {"target_rows": 23400}),
    ("TRUNCATE t_7", (1, 7), {"target_rows": 23400}),
    ("INSERT INTO t SELECT generate_series(701000, 750999); ANALYZE t_7", (1, 7), {"target_rows": 74000})])
def test_connection_learns_what_another_did_to_a_partition(warm, change, row, outcome):
    warm.connect().run(change)
    result = load_into_partitions(warm, row)
    assert {name: getattr(result, name) for name in outcome} == outcome


def test_connection_forgets_a_change_to_a_partition_that_is_rolled_back(warm):
    warm.run("BEGIN; ALTER TABLE t DETACH PARTITION t_7")
    assert load_into_partitions(warm, (700001, 2)).rows_rejected == 1
    warm.run("ROLLBACK")
    result = load_into_partitions(warm, (700001, 2))
    assert (result.rows_updated, result.target_rows) == (1, 24000)


def test_thresholds_go_by_the_size_of_every_partition(warm):
    warm.register("t", max_upsert_pct=1)
    load_into_partitions(warm, (1, 7))
    warm.connect().run("INSERT INTO t SELECT generate_series(701000, 750999)")
    result = load_into_partitions(warm, *((n, -9) for n in range(1, 501)))
    assert (result.status, result.target_rows) == ("succeeded", 74000)


PSA_LAYOUTS = {
    "time": ("RANGE (inscription_timestamp)",
             [f"FOR VALUES FROM ('2025-01-{day}') TO ('2025-01-{day + 1}')" for day in range(1, 31) if day != 20]
             + ["DEFAULT"]),
    "key": ("HASH (id)", [f"FOR VALUES WITH (MODULUS 30, REMAINDER {n})" for n in range(30)]),
    "record": ("HASH (inscription_record_id)", [f"FOR VALUES WITH (MODULUS 30, REMAINDER {n})" for n in range(30)]),
}


def make_partitioned_psa(db, layout):
    method, bounds = PSA_LAYOUTS[layout]
    db.run(f"""CREATE TABLE s (id int, inscription_timestamp timestamptz, inscription_record_id bigint, v int);
               CREATE TABLE t (LIKE s) PARTITION BY {method}""")
    make_partitions(db, bounds)
    db.call("register_psa", "t", "s", ["id"])


@pytest.mark.parametrize("layout, new_keys", [("time", True), ("time", False), ("key", True), ("record", True)])
def test_psa_load_does_not_search_every_partition_for_every_key(db, layout, new_keys):
    make_partitioned_psa(db, layout)
    db.run("""INSERT INTO t SELECT id, date '2025-01-01' + day, day, day
              FROM generate_series(1, 1000) id, generate_series(0, 28) day""")
    db.run("INSERT INTO s SELECT id + %s, '2025-01-30', 1, -1 FROM generate_series(1, %s) id",
           [1000, 4000] if new_keys else [0, 1000])
    keys = db.value("SELECT count(*) FROM s")
    assert count_during(db, "SELECT loadguard.load('t')", SEARCHES, r"^t_\d") < 4 * keys
    assert db.value("SELECT count(*) FROM t WHERE v = -1") == keys


@pytest.mark.parametrize("fast_paths", FAST_PATHS)
@pytest.mark.parametrize("layout", PSA_LAYOUTS)
def test_partitioned_psa_stores_what_a_plain_one_does(db, layout, fast_paths):
    make_partitioned_psa(db, layout)
    db.call("register_psa", "plain", "s", ["id"])
    force_fast_paths(db, fast_paths)
    random = Random(0)
    for _ in range(8):
        db.run("TRUNCATE s")
        append_rows(db, "s", ["id", "inscription_timestamp", "inscription_record_id", "v"],
                    [(random.randrange(30), f"2025-01-{random.randint(1, 31)}", random.randrange(3),
                      random.randrange(2)) for _ in range(60)])
        assert db.load("t", force=True)[3:9] == db.load("plain", force=True)[3:9]
    records = "SELECT id, inscription_timestamp, inscription_record_id, v FROM {} ORDER BY 1, 2, 3"
    assert db.rows(records.format("t")) == db.rows(records.format("plain"))


def make_psa_with_views(db):
    db.run("CREATE TABLE s (id int, a int, b text, v int)")
    db.call("register_psa", "t", "s", ["id"], order_by=["a", "b"], mode="incremental")
    db.call("create_views", "t")


@pytest.mark.parametrize("position", ["n, ''", "1, n"])
def test_changes_of_a_psa_reads_each_record_a_few_times(db, position):
    make_psa_with_views(db)
    db.run(f"""INSERT INTO t (id, a, b, v, inscription_timestamp, inscription_record_id)
               SELECT 1, {position}, n, now(), n FROM generate_series(1, 2000) n; ANALYZE t""")
    assert count_during(db, "TABLE t_changes", ROWS_READ, "^t$") < 5 * 2000


def test_changes_of_a_psa_pairs_each_record_with_the_one_before(db):
    make_psa_with_views(db)
    positions = list(itertools.product([None, 1, 2], [None, "x", "y"], ["2025-01-01", "2025-01-02"]))
    records = [(1, *position, n, n) for n, position in enumerate(position for position in positions for _ in "12")]
    append_rows(db, "t", ["id", "a", "b", "inscription_timestamp", "inscription_record_id", "v"],
                Random(0).sample(records, len(records)))
    assert db.column("SELECT v FROM t_changes WHERE operation = 'insert'") == [0]
    assert db.column("SELECT v FROM t_changes WHERE operation = 'update_old' ORDER BY v") == [*range(len(records) - 1)]


def test_erase_withholds_just_the_details_that_name_its_keys(db):
    make_table(db, "id text PRIMARY KEY, code int UNIQUE, owner int", mode="incremental", **NO_THRESHOLDS)
    load_rows(db, ("a) =(b", 1, 1), ("a) =(", 2, 2), ("c", 3, 1), ("cc", 4, 2))
    load_rows(db, *((f"new {code}", code, 0) for code in range(1, 5)))
    db.call("erase", "t", '{"owner": 1}')
    assert db.column("SELECT code FROM t_reject WHERE reject_detail LIKE 'withheld%' ORDER BY 1") == [1, 3]


def test_rejects_are_written_in_order_of_arrival_however_many(db):
    spill_everything(db)
    make_table(db, "id int PRIMARY KEY, v int NOT NULL", mode="incremental")
    db.run("INSERT INTO t_staging SELECT generate_series(10000, 1, -1)")
    assert db.load("t").status == "aborted"
    assert db.value("""SELECT count(*) FROM t_reject
                       WHERE _lg_number = 10001 - id AND source_row ->> 'id' = id::text""") == 10000
