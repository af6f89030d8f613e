"""Parallel workers, and reading a source where it lies, change no result."""

import threading

import psycopg
import pytest

from models.trials import NO_THRESHOLDS, force_fast_paths, spill_everything
from support.steering import content, load_rows, make_table

ROWS = 40_000
SOURCES = [
    "SELECT n, 'first', n FROM numbers",
    "SELECT n, 'first', n FROM numbers",
    "SELECT n + 5, CASE n % 50 WHEN 0 THEN 'few' WHEN 1 THEN NULL ELSE 'first' END, n + 5"
    " FROM numbers WHERE n % 90 > 0",
    "SELECT n, 'first', nullif(n % 1000, 0) * 0 + n FROM numbers ORDER BY md5(n::text)",
    "SELECT n, 'first', n FROM numbers UNION ALL VALUES (7, 'first', 7), (8, 'twice', 8), (NULL, NULL, NULL)",
    "SELECT n, 'all changed', n FROM numbers",
]
LEFT_BEHIND = ["SELECT id, v, w FROM t", "SELECT id, v, w, ended_by FROM t_history",
               "SELECT id, reject_reason, source_row::text, resolved_by_load_id IS NULL FROM t_reject"]
LAYOUTS = {
    "plain": "CREATE TABLE t (id int PRIMARY KEY, v text NOT NULL, w int); CREATE TABLE s (LIKE t);"
             "ALTER TABLE s ALTER v DROP NOT NULL, ALTER id DROP NOT NULL",
    "uneven": """CREATE TABLE t (id int PRIMARY KEY, v text NOT NULL, w int) PARTITION BY RANGE (id);
                 CREATE TABLE t_0 PARTITION OF t FOR VALUES FROM (-9) TO (0);
                 CREATE TABLE t_1 PARTITION OF t FOR VALUES FROM (0) TO (15000);
                 CREATE TABLE t_2 (w int, gone int, v text NOT NULL, id int NOT NULL); ALTER TABLE t_2 DROP gone;
                 ALTER TABLE t ATTACH PARTITION t_2 DEFAULT;
                 CREATE TABLE s (gone text, w int, id int, v text); ALTER TABLE s DROP gone""",
}


def outcomes(db, layout, settings):
    db.run(f"""DROP SCHEMA IF EXISTS trial CASCADE; CREATE SCHEMA trial; SET search_path = trial; {settings};
               CREATE VIEW numbers AS SELECT generate_series(1, {ROWS}) AS n; {LAYOUTS[layout]}""")
    db.register("t", source="s", **NO_THRESHOLDS)
    for source in SOURCES:
        db.run(f"DELETE FROM s; INSERT INTO s (id, v, w) {source}")
        result = db.load("t")
        assert result.status == "succeeded", result.message
        yield [result.rows_staged, result.rows_inserted, result.rows_updated, result.rows_deleted,
               result.rows_unchanged, *(db.row(f"SELECT count(*), sum(hashtext(r::text)) FROM ({query}) r")
                                        for query in LEFT_BEHIND)]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_result_is_the_same_with_any_number_of_workers(db, layout):
    force_fast_paths(db, "never")
    expected = list(outcomes(db, layout, "SET min_parallel_table_scan_size = 0"))
    force_fast_paths(db, "auto")
    for settings in ("SET max_parallel_workers_per_gather = 0", "SET max_parallel_workers_per_gather = 3",
                     "SET max_parallel_workers = 0"):
        assert list(outcomes(db, layout, settings)) == expected, settings
    force_fast_paths(db, "always")
    spill_everything(db)
    assert list(outcomes(db, layout, "RESET max_parallel_workers")) == expected


def rows_read_here(db, table):
    return db.value("SELECT seq_tup_read FROM pg_stat_xact_user_tables WHERE relname = %s", [table])


@pytest.mark.parametrize("workers", [0, 1])
def test_workers_read_both_tables_and_see_the_callers_writes(db, workers):
    make_table(db)
    db.run("INSERT INTO t_staging SELECT generate_series(1, 1000), 'a'")
    db.load("t")
    with db.connect() as session, session.transaction():
        force_fast_paths(session, "always")
        session.run(f"""SET max_parallel_workers_per_gather = {workers};
                        INSERT INTO t_staging SELECT generate_series(1, 1001), 'a'; SAVEPOINT staged;
                        INSERT INTO t VALUES (1001, 'a')""")
        assert session.load("t", source="t_staging", dry_run=True).rows_unchanged == 1001
        assert rows_read_here(session, "t") == (0 if workers else 1001)


@pytest.mark.parametrize("workers", [0, 2])
def test_workers_find_the_latest_records_of_a_psa(db, workers):
    db.run("""CREATE TABLE s (id text, inscription_timestamp timestamptz, inscription_record_id int,
                              change_data_indicator text, v int);
              CREATE TABLE t (LIKE s);
              INSERT INTO t SELECT id, '2025-01-01', n, CASE WHEN n = 3 AND id <= 5 THEN 'D' ELSE 'C' END, n
              FROM generate_series(1, 10000) id, generate_series(1, 3) n ORDER BY md5(id || ' ' || n);
              INSERT INTO s SELECT id, '2025-01-02', 1, 'C', CASE WHEN id > 9900 THEN 2 ELSE 3 END
              FROM generate_series(1, 10010) id""")
    db.call("register_psa", "t", "s", ["id"])
    db.load("t", dry_run=True)
    with db.connect() as session, session.transaction():
        force_fast_paths(session, "always")
        session.run(f"SET max_parallel_workers_per_gather = {workers}")
        result = session.load("t")
        assert (result.rows_inserted, result.rows_updated, result.rows_unchanged) == (15, 100, 9895)
        assert rows_read_here(session, "t") == (0 if workers else 30000)


def test_source_read_in_place_is_as_a_query_would_see_it(db):
    force_fast_paths(db, "always")
    db.run("CREATE TEMP TABLE s (id text); INSERT INTO s VALUES ('a'), (' ')")
    db.run("CREATE TABLE t (id text PRIMARY KEY, v text)")
    db.run("INSERT INTO t VALUES ('a', 'x'), ('b', NULL), (' ', ' '); ALTER TABLE s ADD v text DEFAULT 'x'")
    db.register("t", **NO_THRESHOLDS)
    db.run("UPDATE s SET v = ' ' WHERE id = ' '; INSERT INTO s VALUES ('b', DEFAULT)")
    result = db.load("t", source="s")
    assert (result.rows_staged, result.rows_unchanged) == (2, 1)
    assert content(db) == [("a", "x"), ("b", "x")]


@pytest.mark.parametrize("change, message", [
    ("REVOKE SELECT ON s FROM loader", "permission denied"),
    ("ALTER TABLE s ENABLE ROW LEVEL SECURITY", "row-level security"),
])
def test_source_read_in_place_needs_the_same_access(db, change, message):
    loader = db.as_role("loader")
    db.run("CREATE TABLE s (id int, v text); GRANT ALL ON s TO loader; GRANT CREATE ON SCHEMA public TO loader")
    make_table(loader, source="s")
    load_rows(loader, (1, "a"), source="s")
    force_fast_paths(loader, "always")
    db.run(change)
    assert message in loader.load("t").message


def test_cancel_ends_the_workers_and_leaves_the_session_usable(db):
    make_table(db)
    db.run("INSERT INTO t SELECT generate_series(1, 300000), 'a'; CREATE TABLE s AS SELECT id, v FROM t")
    force_fast_paths(db, "always")
    watcher = db.connect()
    workers = f"SELECT count(*) FROM pg_stat_activity WHERE leader_pid = {db.pid}"

    def cancel():
        while not watcher.value(f"{workers} AND pg_cancel_backend(leader_pid)"):
            pass

    canceller = threading.Thread(target=cancel)
    canceller.start()
    with pytest.raises(psycopg.errors.QueryCanceled):
        db.run("DO 'BEGIN FOR n IN 1 .. 500 LOOP PERFORM loadguard.load(''t'', source => ''s''); END LOOP; END'")
    canceller.join()
    assert watcher.value(workers) == 0
    assert db.load("t", source="s").rows_unchanged == 300000


@pytest.mark.parametrize("marking, in_workers", [("IMMUTABLE", True), ("STABLE", False)])
def test_source_view_gets_a_parallel_plan_unless_a_worker_could_read_tables_unchecked(db, marking, in_workers):
    db.run(f"""CREATE TABLE numbers AS SELECT generate_series(1, 5000) n;
               CREATE FUNCTION process(int) RETURNS int LANGUAGE plpgsql {marking} PARALLEL SAFE COST 10000
                   AS 'BEGIN RETURN pg_backend_pid(); END';
               CREATE VIEW s AS SELECT CASE n WHEN 9 THEN 'bad' ELSE n::text END AS id, process(n) AS v FROM numbers;
               SET min_parallel_table_scan_size = 0; SET parallel_leader_participation = off""")
    make_table(db, "id int PRIMARY KEY, v int", source="s")
    result = db.load("t")
    assert (result.rows_inserted, result.rows_rejected) == (4999, 1)
    assert db.value("SELECT count(*) FROM t WHERE v = pg_backend_pid()") == (0 if in_workers else 4999)
