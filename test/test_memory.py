"""A load keeps to loadguard.work_mem, and a connection that runs load after load keeps none of their memory."""

import pytest

from models.trials import NO_THRESHOLDS

SETUP = """
SET client_min_messages = error;
CREATE TABLE t (id int PRIMARY KEY, code int UNIQUE CHECK (code > 0), boss int REFERENCES t, day date);
SELECT loadguard.register('t', text_staging => true, max_reject_pct => 'Infinity');
CREATE TABLE landing (id int, value jsonb);
SELECT loadguard.register_psa('psa', 'landing', '{id}', consume_source => true);
CREATE TABLE misfit (id int, surplus int);
"""

# Four loads: one with every operation and a reject, a PSA's, a dry run and a failure.
ROUND = """
INSERT INTO t_staging VALUES (1, {n} + 1, NULL, '4 March 2025'), ({n} + 2, NULL, 1, NULL), (0, 'bad', NULL, NULL);
INSERT INTO landing VALUES (1, '{n}');
SELECT ARRAY[(loadguard.load('t', dry_run => true)).status, (loadguard.load('t')).status,
             (loadguard.load('psa')).status, (loadguard.load('t', source => 'misfit')).status]
"""


def used_after(db, rounds):
    for n in rounds:
        staging, _, loads = ROUND.format(n=n).rpartition(";")
        db.run(staging)
        assert db.value(loads) == ["dry_run", "succeeded", "succeeded", "failed"]
    return db.row("SELECT sum(used_bytes) AS bytes, count(*) AS contexts FROM pg_backend_memory_contexts")


def test_two_thousand_loads_do_not_grow_the_backend(db):
    db.run(SETUP)
    warm = used_after(db, range(50))
    later = used_after(db, range(50, 550))
    # The server's caches move a little. A leak of 32 bytes a load would show.
    assert later.bytes - warm.bytes < 64_000
    assert later.contexts - warm.contexts < 20


# Notes the backend's memory now and then, while rows are read, checked and written.
GAUGE = """
CREATE FUNCTION gauge(id int) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    PERFORM set_config('test.peak', greatest(current_setting('test.peak')::bigint, sum(total_bytes))::text, false)
    FROM pg_backend_memory_contexts;
    RETURN true;
END $$;
CREATE TABLE extract (id int, code text);
CREATE VIEW gauged AS SELECT * FROM extract WHERE CASE WHEN id % 5000 = 0 THEN gauge(id) ELSE true END;
SET test.peak = 0
"""


@pytest.mark.parametrize("register", [
    "CREATE TABLE t (id int PRIMARY KEY, code text UNIQUE); SELECT loadguard.register('t', source => 'gauged')",
    "SELECT loadguard.register_psa('t', 'gauged', '{id}', mode => 'full')"], ids=["keyed", "psa"])
def test_a_change_far_larger_than_work_mem_stays_within_it(db, register):
    db.run(GAUGE + ";" + register)
    db.register("t", **NO_THRESHOLDS)
    db.run("ALTER TABLE t ADD CHECK (CASE WHEN id % 5000 = 0 THEN gauge(id) ELSE true END)")
    db.run("SET loadguard.work_mem = '4MB'")

    def peak_of_load(rows, version):
        db.run("TRUNCATE extract; SET test.peak = 0;"
               "INSERT INTO extract SELECT 5000 + i, repeat(%s, 300) || i FROM generate_series(0, %s - 1) i",
               [version, rows])
        loaded = db.load("t")
        assert loaded.rows_inserted + loaded.rows_updated == rows
        return int(db.value("SHOW test.peak"))

    # The first loads fill the server's caches. The last two each change 15 MB.
    idle = [peak_of_load(1, version) for version in "ab"][-1]
    assert 0 < max(peak_of_load(50_000, version) for version in "cd") - idle < 4 * 2**20
