"""Rows that bring a row_load_id from another database are not taken for those of a load in this one."""

import pytest

from support.steering import undo

COLUMNS = """id int, v int, row_inserted_at timestamptz NOT NULL DEFAULT now(),
             row_updated_at timestamptz NOT NULL DEFAULT now(),
             row_deleted_at timestamptz NOT NULL DEFAULT '9999-12-31', row_load_id bigint"""


def copy_in(db, table, rows, first_key=1):
    db.run(f"""INSERT INTO {table} (id, v, row_inserted_at, row_updated_at, row_load_id)
               SELECT i + {first_key} - 1, 0, '2020-01-01', '2020-01-01', i FROM generate_series(1, {rows}) i""")


def load_one(db, key, value=1):
    db.run("TRUNCATE t_staging")
    db.run("INSERT INTO t_staging (id, v) VALUES (%s, %s)", [key, value])
    return db.load("t")


def assert_one_row_load_is_its_own(db, ids_above):
    load = load_one(db, -1)
    assert load.status == "succeeded" and load.load_id > ids_above
    assert db.value("SELECT count(*) FROM loadguard.diff(%s)", [load.load_id]) == 1
    assert undo(db, load).rows_deleted == 1


@pytest.mark.parametrize("greatest, passed", [(5, 5), (50_000_000, 50_000_000), (2 ** 63 - 1, 4)])
def test_registering_passes_the_stored_ids(db, greatest, passed):
    db.run(f"CREATE TABLE t ({COLUMNS}, PRIMARY KEY (id))")
    copy_in(db, "t", 5)
    db.run("UPDATE t SET row_load_id = %s WHERE id = 5", [greatest])
    db.register("t", mode="incremental")
    assert db.value("SELECT last_value FROM loadguard.loads_load_id_seq") == passed
    assert_one_row_load_is_its_own(db, passed)


@pytest.mark.parametrize("rows", [5, 50_000])
def test_rows_that_arrive_before_the_first_load_fail_it_once(db, rows):
    db.run("CREATE TABLE t (id int PRIMARY KEY, v int)")
    db.register("t", mode="incremental")
    copy_in(db, "t", rows)
    first = load_one(db, -1)
    assert first.status == "failed" and "rows from another database" in first.message
    assert_one_row_load_is_its_own(db, rows)


def test_the_ids_of_a_restored_history_are_passed(db):
    db.run("CREATE TABLE t (id int PRIMARY KEY, v int)")
    db.register("t", mode="incremental")
    db.run("""INSERT INTO t_history (id, row_inserted_at, row_updated_at, row_deleted_at, ended_by_load_id, ended_by)
              SELECT i, '2020-01-01', '2020-01-01', '2021-01-01', i, 'delete' FROM generate_series(1, 9) i""")
    assert load_one(db, -1).status == "failed"
    assert_one_row_load_is_its_own(db, 9)


@pytest.mark.parametrize("paused", [False, True])
def test_an_attached_partitions_ids_are_passed(db, paused):
    db.run(f"""CREATE TABLE t (id int PRIMARY KEY, v int) PARTITION BY RANGE (id);
               CREATE TABLE low PARTITION OF t FOR VALUES FROM (-10) TO (100);
               CREATE TABLE high ({COLUMNS}, PRIMARY KEY (id))""")
    db.register("t", mode="incremental")
    load_one(db, 1)
    copy_in(db, "high", 20, first_key=100)
    db.run("ALTER TABLE t ATTACH PARTITION high FOR VALUES FROM (100) TO (200)")
    db.register("t", paused=paused)
    assert load_one(db, -1).status == "failed"
    db.register("t", paused=False)
    assert_one_row_load_is_its_own(db, 20)


def test_a_derived_table_sees_the_update_of_a_row_that_had_the_loads_id(db):
    db.run("CREATE TABLE t (id int PRIMARY KEY, v int); CREATE VIEW q AS SELECT id, v FROM t")
    db.register("t", mode="incremental")
    load_one(db, -1)
    copy_in(db, "t", 10)
    db.run("SELECT loadguard.register_derived('d', 'q', key => '{id}')")
    key = db.load("d").load_id + 1
    assert load_one(db, key, 1000).load_id == key
    assert db.load("d").status == "succeeded"
    assert db.rows("SELECT id, v FROM d ORDER BY 1") == db.rows("TABLE q ORDER BY 1")
