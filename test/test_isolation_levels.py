"""With a snapshot older than someone else's commit, a load is right or refused."""

import psycopg
import pytest

from models.trials import NO_THRESHOLDS

LEVELS = ("READ COMMITTED", "REPEATABLE READ", "SERIALIZABLE")


def load_with_stale_snapshot(db, level, rival_sql, target="t", **options):
    """Says whether the load succeeded. READ COMMITTED has no cause to refuse."""
    loader = db.connect()
    loader.run(f"BEGIN ISOLATION LEVEL {level}; SELECT 1")
    db.run(rival_sql)
    try:
        result = loader.load(target, **options)
        loader.run("COMMIT")
    except (psycopg.OperationalError, psycopg.NotSupportedError, psycopg.errors.InvalidTransactionState):
        loader.run("ROLLBACK")
        assert level != "READ COMMITTED"
        return False
    assert result.status == "succeeded" or (result.status == "failed" and level != "READ COMMITTED"), result.message
    return result.status == "succeeded"


def contents(db, table="t"):
    return db.rows(f"SELECT id, colour FROM {table} ORDER BY id, colour")


@pytest.fixture
def staged(db):
    """The target holds (1, old), and the full extract (1, old), (2, new) is staged."""
    db.run("CREATE TABLE t (id int PRIMARY KEY, colour text UNIQUE); INSERT INTO t VALUES (1, 'old')")
    db.register("t", **NO_THRESHOLDS)
    db.run("INSERT INTO t_staging VALUES (1, 'old'), (2, 'new')")


@pytest.mark.parametrize("level", LEVELS)
class TestStaleSnapshot:
    def test_other_load(self, db, staged, level):
        db.run("CREATE TABLE rival (id, colour) AS VALUES (1, 'rival'), (3, 'extra')")
        if load_with_stale_snapshot(db, level, "SELECT loadguard.load('t', source => 'rival')"):
            assert contents(db) == [(1, "old"), (2, "new")]
            assert contents(db, "t_history") == [(1, "old"), (1, "rival"), (3, "extra")]
        else:
            assert contents(db) == [(1, "rival"), (3, "extra")]
            assert contents(db, "t_staging") == [(1, "old"), (2, "new")]

    def test_direct_write_to_the_target(self, db, staged, level):
        if load_with_stale_snapshot(db, level, "UPDATE t SET colour = 'new'; INSERT INTO t VALUES (3, 'extra')"):
            # A direct write may count as coming after the load only if it could have: this one would clash.
            assert contents(db) == [(1, "old"), (2, "new")]
        else:
            assert contents(db) == [(1, "new"), (3, "extra")]
            assert contents(db, "t_staging") == [(1, "old"), (2, "new")]

    def test_newly_staged_row(self, db, staged, level):
        load_with_stale_snapshot(db, level, "INSERT INTO t_staging VALUES (3, 'late')")
        assert (contents(db) + contents(db, "t_staging")).count((3, "late")) == 1

    def test_corrected_staged_row(self, db, staged, level):
        load_with_stale_snapshot(db, level, "UPDATE t_staging SET colour = 'corrected' WHERE id = 2")
        assert (contents(db) + contents(db, "t_staging")).count((2, "corrected")) == 1

    def test_other_load_of_a_psa(self, db, level):
        db.run("""
            CREATE TABLE landing (id, colour) AS VALUES (1, 'red');
            CREATE TABLE rival (id, colour) AS VALUES (1, 'red')""")
        db.call("register_psa", "t", "landing", ["id"], mode="full")
        load_with_stale_snapshot(db, level, "SELECT loadguard.load('t', source => 'rival')")
        assert contents(db) == [(1, "red")]

    def test_upstream_load_is_not_skipped_by_the_bookmark(self, db, staged, level):
        db.run("""
            CREATE TABLE downstream (id int PRIMARY KEY, colour text);
            CREATE VIEW changed AS
                SELECT id, colour FROM t WHERE row_updated_at > (SELECT loadguard.bookmark('downstream'))""")
        db.register("downstream", source="changed", mode="incremental")
        load_with_stale_snapshot(db, level, "SELECT loadguard.load('t')", target="downstream")
        assert db.load("downstream").status == "succeeded"
        assert contents(db, "downstream") == [(1, "old"), (2, "new")]
