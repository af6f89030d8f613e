"""Watermarks on a postgres_fdw source and on an indexed table, and a file_fdw source."""

import os
import tempfile
from pathlib import Path

import pytest

from models.trials import NO_THRESHOLDS, assert_counts

# The remote view reports the query that reached it: postgres_fdw reads through a cursor.
REMOTE_SOURCE = """
    CREATE EXTENSION postgres_fdw;
    CREATE SERVER itself FOREIGN DATA WRAPPER postgres_fdw OPTIONS (host %(host)s, port %(port)s, dbname %(dbname)s);
    CREATE USER MAPPING FOR CURRENT_USER SERVER itself;
    CREATE TABLE origin (id int PRIMARY KEY, amount int, mark {type});
    CREATE VIEW observed AS SELECT *, (SELECT max(statement) FROM pg_cursors) AS remote_query FROM origin;
    CREATE FOREIGN TABLE remote (id int, amount int, mark {type}, remote_query text)
        SERVER itself OPTIONS (table_name 'observed');
    CREATE TABLE t (id int PRIMARY KEY, amount int CHECK (amount >= 0), mark {type}, remote_query text)"""

# For each type of watermark: its value at step n, and a lookback of five steps.
CLOCKS = {
    "bigint": ("n", "5"),
    "numeric": ("n / 10.0", "0.5"),
    "date": ("date '2020-01-01' + n", "5 days"),
    "timestamp": ("timestamp '2020-01-01' + n * interval '1 minute'", "5 minutes"),
    "timestamptz": ("timestamptz '2020-01-01 00:00+00' + n * interval '1 minute'", "5 minutes"),
}


def write_origin(db, clock, key, step, amount=1):
    db.run(f"INSERT INTO origin SELECT %s, %s, {CLOCKS[clock][0]} FROM (VALUES (%s)) AS step (n)", [key, amount, step])


def load_hundred_steps(db, clock, **options):
    info = db.connection.info
    db.run(REMOTE_SOURCE.format(type=clock), {"host": info.host, "port": str(info.port), "dbname": db.name})
    db.run(f"INSERT INTO origin SELECT n, 1, {CLOCKS[clock][0]} FROM generate_series(1, 100) AS n")
    db.register("t", source="remote", mode="incremental", watermark_column="mark", untracked_columns=["remote_query"],
                **options)
    assert_counts(db.load("t"), "succeeded", {"rows_inserted": 100})


@pytest.mark.parametrize("clock", CLOCKS)
def test_watermark_less_lookback_is_filtered_on_the_remote_server(db, clock):
    load_hundred_steps(db, clock, lookback=CLOCKS[clock][1])
    for key, step in {201: 94, 202: 95, 203: 101}.items():
        write_origin(db, clock, key, step)
    db.run("SET TimeZone = 'Pacific/Auckland'; SET DateStyle = 'SQL, DMY'")

    result = db.load("t")

    db.run("RESET DateStyle")
    assert_counts(result, "succeeded", {"rows_staged": 8, "rows_inserted": 2, "rows_unchanged": 6})
    assert db.column("SELECT id FROM t WHERE id > 200 ORDER BY id") == [202, 203]
    assert "WHERE" in (query := db.value("SELECT remote_query FROM t WHERE id = 203")) and "mark >=" in query


def test_row_that_arrives_later_on_the_watermark_itself_is_read(db):
    load_hundred_steps(db, "bigint")
    write_origin(db, "bigint", key=201, step=100)
    assert_counts(db.load("t"), "succeeded", {"rows_staged": 2, "rows_inserted": 1})


def test_rejected_row_does_not_move_the_watermark(db):
    load_hundred_steps(db, "bigint")
    write_origin(db, "bigint", key=201, step=9999, amount=-1)
    assert_counts(db.load("t"), "succeeded", {"rows_rejected": 1})
    write_origin(db, "bigint", key=202, step=101)
    assert_counts(db.load("t"), "succeeded", {"rows_inserted": 1})
    assert db.value("SELECT watermark::text FROM loadguard.refresh_bookmark") == "101"


def test_only_success_moves_the_watermark(db):
    load_hundred_steps(db, "bigint")
    db.run("INSERT INTO origin SELECT n, 1, n FROM generate_series(101, 300) AS n")
    assert [db.load("t", dry_run=True).status, db.load("t").status] == ["dry_run", "aborted"]
    db.run("ALTER VIEW observed RENAME TO hidden")
    assert db.load("t", force=True).status == "failed"
    db.run("ALTER VIEW hidden RENAME TO observed")
    assert_counts(db.load("t", force=True), "succeeded", {"rows_staged": 201, "rows_inserted": 200})


def test_full_load_and_rewinding_read_past_the_watermark(db):
    load_hundred_steps(db, "bigint")
    assert_counts(db.load("t", mode="full"), "succeeded", {"rows_staged": 100, "rows_deleted": 0})
    db.call("reset_bookmark", "t", watermark="91")
    assert_counts(db.load("t"), "succeeded", {"rows_staged": 10})
    db.call("reset_bookmark", "t")
    assert_counts(db.load("t"), "succeeded", {"rows_staged": 100})


def test_tombstone_spares_a_row_that_the_source_has_below_the_watermark(db):
    load_hundred_steps(db, "bigint")
    db.run("CREATE TABLE tombstones (id) AS VALUES (1), (2); DELETE FROM origin WHERE id = 2")
    assert_counts(db.load("t", delete_source="tombstones"), "succeeded", {"rows_deleted": 1})
    assert db.column("SELECT id FROM t WHERE id <= 2") == [1]


def test_watermark_reaches_the_index_of_a_local_source(db):
    db.run("""
        CREATE TABLE origin AS SELECT n AS id, n AS mark FROM generate_series(1, 5000) AS n;
        CREATE INDEX ON origin (mark);
        ANALYZE origin;
        CREATE TABLE t (id int PRIMARY KEY, mark int)""")
    db.register("t", source="origin", mode="incremental", watermark_column="mark", lookback="2")
    db.load("t")
    session = db.connect()
    with session.transaction():
        assert_counts(session.load("t"), "succeeded", {"rows_staged": 3})
        assert session.value("SELECT seq_scan FROM pg_stat_xact_user_tables WHERE relname = 'origin'") == 0


@pytest.fixture
def extract(db):
    """The CSV file behind the source of t. The server, which may run as another user, has to read it."""
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        path = Path(folder) / "extract.csv"
        path.write_text("1,oak,1.50\n2,elm,2.00\n3,ash,3.00\n")
        path.chmod(0o644)
        db.run("""
            CREATE EXTENSION file_fdw;
            CREATE SERVER files FOREIGN DATA WRAPPER file_fdw;
            CREATE FOREIGN TABLE extract (id int, name text, price text)
                SERVER files OPTIONS (filename %s, format 'csv');
            CREATE TABLE t (id int PRIMARY KEY, name text, price numeric(6, 2))""", [str(path)])
        db.register("t", source="extract", **NO_THRESHOLDS)
        assert_counts(db.load("t"), "succeeded", {"rows_inserted": 3})
        yield path


def test_file_is_loaded_as_a_full_extract(db, extract):
    extract.write_text("1,oak,1.5\n2,elm,2.25\n4,yew,dear\n")
    assert_counts(db.load("t"), "succeeded",
                  {"rows_unchanged": 1, "rows_updated": 1, "rows_deleted": 1, "rows_rejected": 1})
    assert db.rows("SELECT id, price::text FROM t ORDER BY id") == [(1, "1.50"), (2, "2.25")]
    assert db.rows("SELECT id, reject_reason, source_row ->> 'price' FROM t_reject") == [(4, "conversion", "dear")]


@pytest.mark.parametrize("content, status", [(None, "failed"), ("1,oak,9\n2,elm\n", "failed"), ("", "aborted")],
                         ids=["missing", "ragged", "empty"])
def test_unusable_file_changes_nothing(db, extract, content, status):
    before = db.rows("TABLE t ORDER BY id")
    extract.unlink() if content is None else extract.write_text(content)
    assert db.load("t", force=True).status == status
    assert db.rows("TABLE t ORDER BY id") == before
