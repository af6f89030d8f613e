"""A USING clause converts the artefacts as it does the target, or else says that it cannot."""

import pytest

from support.steering import refused, undo


def make(db, columns, **options):
    db.run(f"CREATE TABLE t (id int PRIMARY KEY, {columns})")
    db.register("t", mode="incremental", **options)


def load(db, rows):
    db.run(f"INSERT INTO t_staging VALUES {rows}")
    result = db.load("t")
    assert result.status == "succeeded"
    return result


def test_one_old_value_that_does_not_convert_leaves_the_others_converted(db):
    make(db, "amount text, rate int")
    load(db, "(1, '12.5', 2), (2, 'n/a', 2)")
    load(db, "(2, '1', 2)")
    latest = load(db, "(1, '13', 2)")
    db.run("ALTER TABLE t ALTER amount TYPE bigint USING amount::numeric * 100 * rate")
    assert db.rows("SELECT amount, amount_before_retype FROM t_history ORDER BY id") == [(2500, "12.5"), (None, "n/a")]
    undo(db, latest)
    assert db.value("SELECT amount FROM t WHERE id = 1") == 2500


def test_each_clause_sees_the_old_value_of_another_column(db):
    make(db, "a int, b int")
    load(db, "(1, 1, 10)")
    load(db, "(1, 2, 20)")
    db.run("INSERT INTO t_staging VALUES (2, 3, 30)")
    db.run("ALTER TABLE t ALTER a TYPE bigint USING a * 100, ALTER b TYPE bigint USING a + b")
    assert [db.row(f"SELECT a, b FROM {table}") for table in ("t_history", "t", "t_staging")] == [
        (100, 11), (200, 22), (300, 33)]


@pytest.mark.parametrize("change", ["ALTER a TYPE bigint USING a * b, DROP b",
                                    "ALTER b TYPE bigint USING a, ALTER a TYPE bigint USING b"])
def test_clause_that_the_artefacts_cannot_follow_waits_for_the_staged_rows(db, change):
    make(db, "a int, b int")
    load(db, "(1, 10, 2)")
    db.run("INSERT INTO t_staging VALUES (1, 12, 2)")
    with refused("cannot apply the USING clause"):
        db.run(f"ALTER TABLE t {change}")
    latest = db.load("t")
    db.run(f"ALTER TABLE t {change}")
    assert db.row("SELECT a, a_before_retype FROM t_history") == (None, 10)
    with refused("does not fit its new type"):
        undo(db, latest)


def test_clause_does_not_read_the_reject_tables_own_columns(db):
    make(db, "operation text, load_id text, n int NOT NULL")
    load(db, "(1, ' drill', '555', NULL)")
    db.run("ALTER TABLE t ALTER operation TYPE varchar(9) USING trim(operation),"
           " ALTER load_id TYPE bigint USING load_id::bigint")
    assert db.row("SELECT target_operation, target_load_id FROM t_reject") == ("drill", 555)


def test_clause_does_not_fill_a_value_that_had_not_converted(db):
    make(db, "n int", text_staging=True)
    load(db, "(1, 'yes')")
    db.run("ALTER TABLE t ALTER n TYPE boolean USING CASE WHEN n = 1 THEN true ELSE false END")
    db.call("retry_rejects", "t")
    assert db.value("SELECT n FROM t") is True


def test_flagged_deletes_keep_their_place_in_the_order(db):
    db.run("CREATE TABLE s (id int, ts bigint, op text)")
    make(db, "ts bigint", source="s", consume_source=True, order_by=["ts"], delete_flag="op")

    def inserted(ts, op="u"):
        db.run("INSERT INTO s VALUES (1, %s, %s)", [ts, op])
        return db.load("t").rows_inserted

    assert (inserted(1000), inserted(5000, "d")) == (1, 0)
    db.run("ALTER TABLE t ALTER ts TYPE bigint USING ts / 1000")
    assert (inserted(4), inserted(6)) == (0, 1)


@pytest.mark.parametrize("query", ["", "SELECT", "SELECT WHERE false", "VACUUM", "DROP TABLE t", "COMMIT", "SELECT $9"])
def test_helper_function_takes_any_query(db, query):
    make(db, "n int")
    assert db.value("SELECT loadguard.text_or_null(%s, 1)", [query]) is None
    assert db.rows("TABLE t") == []
