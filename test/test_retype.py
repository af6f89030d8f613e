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
def test_statement_that_the_history_cannot_follow_is_refused(db, change):
    make(db, "a int, b int")
    load(db, "(1, 10, 2)")
    load(db, "(1, 12, 2)")
    with refused("of the rows in public.t_history"):
        db.run(f"ALTER TABLE t {change}")


@pytest.mark.parametrize("options, value, change", [
    ({}, "30000000", "int USING n::int * 100"),
    ({"text_staging": True}, "12", "int USING n * 100"),
    ({"decimal_mark": ","}, "1234.567", "numeric(4,3)")])
def test_staged_row_is_never_left_to_be_misread(db, options, value, change):
    make(db, "n numeric", **options)
    db.run(f"INSERT INTO t_staging VALUES (1, {value})")
    with refused("of the rows in public.t_staging"):
        db.run(f"ALTER TABLE t ALTER n TYPE {change}")
    db.run("DELETE FROM t_staging")
    db.run(f"ALTER TABLE t ALTER n TYPE {change}")


def test_open_reject_is_never_left_to_be_read_without_the_clause(db):
    make(db, "n int, required int NOT NULL")
    load(db, "(1, 30000000, NULL)")
    with refused("of the rows in public.t_reject"):
        db.run("ALTER TABLE t ALTER n TYPE int USING n * 100")
    db.run("UPDATE t_reject SET resolved_by_load_id = load_id")
    db.run("ALTER TABLE t ALTER n TYPE int USING n * 100")


def test_open_reject_that_fits_neither_way_becomes_a_conversion_reject(db):
    make(db, "n text, required int NOT NULL")
    load(db, "(1, 'n/a', NULL), (2, '1,000', NULL)")
    db.run("ALTER TABLE t ALTER n TYPE int USING replace(n, ',', '')::int")
    assert db.rows("SELECT n, reject_reason FROM t_reject ORDER BY id") == [(None, "conversion"), (1000, "existence")]


def test_undo_knows_of_a_lost_value_after_a_rename(db):
    make(db, "n text")
    load(db, "(1, 'n/a')")
    latest = load(db, "(1, '1')")
    db.run("ALTER TABLE t ALTER n TYPE int USING n::int")
    db.run("ALTER TABLE t RENAME n TO m")
    with refused("does not fit its new type"):
        undo(db, latest)


def test_watermark_in_the_old_unit_is_forgotten(db):
    db.run("CREATE TABLE s AS SELECT 1 AS id, 5000 AS ts")
    make(db, "ts int", source="s", watermark_column="ts")
    db.load("t")
    for table in "st":
        db.run(f"ALTER TABLE {table} ALTER ts TYPE int USING ts / 1000")
    db.run("INSERT INTO s VALUES (2, 6)")
    assert db.load("t").rows_inserted == 1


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


@pytest.mark.parametrize("type_, change, values", [
    ("bigint", "bigint USING ts / 1000", (1000, 5000, 4, 6)),
    ("timestamp", "timestamptz", [f"2025-01-01 {hour}:00" for hour in (10, 15, 14, 16)])])
def test_flagged_deletes_keep_their_place_in_the_order(db, type_, change, values):
    if db.value("SELECT to_regclass('pg_dist_node')") and type_ == "timestamp":
        pytest.skip("Citus converts the target in its workers' zone, not in the session's")
    db.run(f"SET TimeZone = 'Asia/Tokyo'; CREATE TABLE s (id int, ts {type_}, op text)")
    make(db, f"ts {type_}", source="s", consume_source=True, order_by=["ts"], delete_flag="op")

    def inserted(ts, op="u"):
        db.run(f"INSERT INTO s VALUES (1, '{ts}', '{op}')")
        return db.load("t").rows_inserted

    assert (inserted(values[0]), inserted(values[1], "d")) == (1, 0)
    db.run(f"ALTER TABLE t ALTER ts TYPE {change}")
    assert (inserted(values[2]), inserted(values[3])) == (0, 1)


@pytest.mark.parametrize("query", ["", "SELECT", "SELECT WHERE false", "VACUUM", "DROP TABLE t", "COMMIT", "SELECT $9"])
def test_helper_function_takes_any_query(db, query):
    make(db, "n int")
    assert db.value("SELECT loadguard.text_or_null(%s, 1)", [query]) is None
    assert db.rows("TABLE t") == []
