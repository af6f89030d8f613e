"""What a reject keeps of the row as it arrived, and what a retry makes of that."""

import pytest

from support.steering import content, counts, load_rows, make_table


def retry(db):
    return db.call("retry_rejects", "t")[0]


def test_row_too_large_for_jsonb_is_rejected(db):
    make_table(db, "id int PRIMARY KEY, v varchar(5)", text_staging=True)
    db.run("INSERT INTO t_staging VALUES (1, 'a'), (2, repeat(repeat('y', 1000), 270000))")
    assert counts(db.load("t")) == ("succeeded", 1, 0, 0, 1)
    kept = db.row("SELECT source_row -> 'id', left(source_row ->> 'v', 3), right(reject_detail, 20) FROM t_reject")
    assert kept == ("2", "yyy", "only the start of: v")
    db.run("ALTER TABLE t ALTER v TYPE text")
    assert counts(retry(db)) == ("succeeded", 0, 0, 0, 1)


@pytest.mark.parametrize("namesake", ["ADD v text", "RENAME w TO v"])
def test_dropped_column_does_not_fill_its_namesake(db, namesake):
    make_table(db, "id int PRIMARY KEY, n int, v text, w text", text_staging=True, mode="incremental")
    load_rows(db, (1, "bad", "stale"))
    db.run(f"ALTER TABLE t DROP v; ALTER TABLE t {namesake}; UPDATE t_reject SET n = 1")
    retry(db)
    assert content(db) == [(1, None)]
    assert db.value("SELECT source_row ->> 'v' FROM t_reject") == "stale"


@pytest.mark.parametrize("narrow, wide, value", [
    ("smallint[]", "int[]", "{{1,NULL},{70000,2}}"), ("numeric(2, 1)[]", "numeric[]", "{10.5}"),
    ("varchar(1)[]", "text[]", r'''{"a \"b\" \\","NULL",""}'''), ("short_pairs", "pair[]", '{"(1,\\"a b\\")","(,)"}'),
])
def test_typed_array_is_read_again(db, narrow, wide, value):
    db.run(f"""CREATE TYPE pair AS (n int, label text);
               CREATE DOMAIN short_pairs AS pair[] CHECK (cardinality(VALUE) < 2);
               CREATE TABLE s (id int, v {wide})""")
    make_table(db, f"id int PRIMARY KEY, v {narrow}", source="s", mode="incremental", decimal_mark=",")
    assert load_rows(db, (1, value), source="s").rows_rejected == 1
    db.run(f"ALTER TABLE t ALTER v TYPE {wide}")
    retry(db)
    assert db.value("SELECT v::text FROM t") == value


def test_replayed_psa_record_keeps_its_one_reject(db):
    db.run("CREATE TABLE l (id int, op text, lsn int); INSERT INTO l VALUES (1, 'c', 1), (2, '?', 2)")
    db.call("register_psa", "p", "l", ["id"], order_by=["lsn"], delete_flag="op")
    db.load("p")
    db.run("INSERT INTO l VALUES (2, '?', 3)")
    assert db.load("p").rows_rejected == 2
    assert db.rows("SELECT lsn, resolved_by_load_id FROM p_reject ORDER BY 1") == [(2, None), (3, None)]
