"""Shortcuts that the models' tables do not reach, and spilling, change no result."""

import itertools
from random import Random

import pytest

from models.trials import NO_THRESHOLDS, PROBE_LIMIT, append_rows, spill_everything

# Texts that differ just before, at and after the eight bytes by which a sort abbreviates a key.
PARTS = ["", "\x01", "a", "a\x01", "ab", "abcdef", "abcdefg", "abcdefgh", "abcdefghi", "abcdefgi", "é", "z" * 3000]


@pytest.mark.parametrize("spills", [False, True])
def test_versions_of_a_key_of_several_texts_meet(db, spills):
    if spills:
        spill_everything(db)
    db.run("CREATE TABLE t (a text, b varchar, c text, version int, PRIMARY KEY (a, b, c))")
    db.register("t", order_by=["version"])
    keys = list(itertools.product(PARTS, repeat=3))
    rows = [(*key, version) for key in keys for version in (1, 2)]
    append_rows(db, "t_staging", ["a", "b", "c", "version"], Random(0).sample(rows, len(rows)))
    assert db.load("t").rows_inserted == len(keys)
    assert sorted(db.rows("SELECT a, b, c, version FROM t")) == sorted((*key, 2) for key in keys)


def test_row_after_the_last_one_found_is_taken_only_if_current_and_of_that_key(db):
    db.run("""CREATE TABLE t (a int, b int, v text, UNIQUE (a, b));
              INSERT INTO t SELECT 1, nullif(n, 30), 'old' FROM generate_series(1, 50) n WHERE n <> 40""")
    db.register("t", key=["a", "b"], mode="incremental")
    db.run("""DELETE FROM t WHERE b = 10; UPDATE t SET v = 'new' WHERE b = 20;
              INSERT INTO t_staging SELECT 1, n, 'new' FROM generate_series(1, 50) n""")
    result = db.load("t")
    assert (result.rows_inserted, result.rows_updated, result.rows_unchanged) == (3, 46, 1)
    assert db.column("SELECT b FROM t WHERE v = 'old'") == [None]


def test_update_of_trigger_fires_for_a_supplied_column_that_does_not_change(db):
    db.run("""CREATE TABLE t (id int PRIMARY KEY, same int, other int); INSERT INTO t VALUES (1, 1, 1);
              CREATE TABLE fired (id int);
              CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS
                  'BEGIN INSERT INTO fired VALUES (NEW.id); RETURN NULL; END';
              CREATE TRIGGER note AFTER UPDATE OF same ON t FOR EACH ROW EXECUTE FUNCTION note()""")
    db.register("t")
    db.run("INSERT INTO t_staging VALUES (1, 1, 2)")
    assert db.load("t").rows_updated == 1
    assert db.column("TABLE fired") == [1]


@pytest.mark.parametrize("timing, fired", [
    ("BEFORE INSERT ON t FOR EACH ROW", 3),
    ("AFTER INSERT ON t FOR EACH ROW", 3),
    ("BEFORE INSERT ON t FOR EACH STATEMENT", 1),
    ("AFTER INSERT ON t FOR EACH STATEMENT", 1),
    ("AFTER INSERT ON t REFERENCING NEW TABLE AS added FOR EACH ROW", 9),
])
def test_insert_triggers_fire_as_for_plain_dml(db, timing, fired):
    rows = "FROM added" if "added" in timing else ""
    db.run(f"""CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE fired ();
               CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS
                   'BEGIN INSERT INTO fired SELECT {rows}; RETURN NEW; END';
               CREATE TRIGGER note {timing} EXECUTE FUNCTION note()""")
    db.register("t")
    db.run("INSERT INTO t_staging VALUES (1), (2), (3)")
    assert db.load("t").rows_inserted == 3
    assert db.value("SELECT count(*) FROM fired") == fired


def test_volatile_default_sees_the_rows_inserted_before(db):
    db.run("""CREATE TABLE t (id int PRIMARY KEY, earlier bigint);
              CREATE FUNCTION count_rows() RETURNS bigint LANGUAGE sql AS 'SELECT count(*) FROM t';
              ALTER TABLE t ALTER earlier SET DEFAULT count_rows()""")
    db.register("t")
    db.run("INSERT INTO t_staging VALUES (1), (2), (3)")
    db.load("t")
    assert db.column("SELECT earlier FROM t ORDER BY id") == [0, 1, 2]


ROWS = 5 * PROBE_LIMIT
SOURCES = [
    "SELECT n, n, 'first' FROM numbers",
    "SELECT n, n, CASE n % 50 WHEN 0 THEN 'few' ELSE 'first' END FROM numbers WHERE n % 90 > 0 ORDER BY md5(n::text)",
    "SELECT n, n, 'all changed' FROM numbers",
    "SELECT n, n + 1, 'a chain of codes' FROM numbers",
    "SELECT n, n + 1, NULL FROM numbers WHERE n > 1 UNION ALL SELECT 1, 2, 'the only good row'",
    "SELECT n / 2, n % 5000, 'rivals' FROM numbers WHERE n % 3 > 0",
]
LEFT_BEHIND = [
    "SELECT id, code, note FROM {0}",
    "SELECT id, code, note, ended_by FROM {0}_history",
    "SELECT id, reject_reason, source_row::text, resolved_by_load_id IS NULL FROM {0}_reject",
]


def outcomes(db, name):
    db.run(f"CREATE TABLE {name} (id int PRIMARY KEY, code int UNIQUE, note text NOT NULL)")
    db.register(name, **NO_THRESHOLDS)
    for source in SOURCES:
        db.run(f"INSERT INTO {name}_staging {source}")
        result = db.load(name)
        assert result.status == "succeeded", result.message
        yield [result.rows_inserted, result.rows_updated, result.rows_deleted, result.rows_unchanged,
               *(db.row(f"SELECT count(*), sum(hashtext(r::text)) FROM ({query.format(name)}) r")
                 for query in LEFT_BEHIND)]


def test_spilling_gives_identical_results(db):
    db.run(f"CREATE VIEW numbers AS SELECT generate_series(1, {ROWS}) AS n")
    in_memory = list(outcomes(db, "roomy"))
    spill_everything(db)
    assert list(outcomes(db, "tight")) == in_memory
