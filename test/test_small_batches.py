"""A small batch costs the same however large its table is, because it reads only its own keys."""

import pytest

ROWS_READ = """SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_xact_user_tables WHERE relname = 't'"""


def rows_read_by_load(db):
    with db.connect() as session, session.transaction():
        assert session.load("t").rows_updated == 10
        return session.value(ROWS_READ)


@pytest.mark.parametrize("rows", [30_000, 300_000])
def test_keyed_load_reads_only_its_keys(db, rows):
    db.run("CREATE TABLE t (id int PRIMARY KEY, code text UNIQUE)")
    db.run("INSERT INTO t SELECT i, 'code ' || i FROM generate_series(1, %s) i", [rows])
    db.register("t", mode="incremental")
    db.run("INSERT INTO t_staging SELECT i, 'new ' || i FROM generate_series(1000, 10000, 1000) i")
    assert 10 <= rows_read_by_load(db) <= 40


@pytest.mark.parametrize("versions", [10, 100])
def test_psa_load_reads_only_the_latest_record_of_its_keys(db, versions):
    db.run("""CREATE TABLE t AS SELECT id, timestamptz '2025-01-01' AS inscription_timestamp,
                                       inscription_record_id, 'old' AS v
              FROM generate_series(1, 3000) id, generate_series(1, %s) inscription_record_id;
              CREATE TABLE landing (LIKE t);
              INSERT INTO landing SELECT i, '2025-02-01', 1, 'new' FROM generate_series(1, 10) i""", [versions])
    db.call("register_psa", "t", "landing", ["id"])
    assert rows_read_by_load(db) == 10
