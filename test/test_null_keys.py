"""A stored row may be NULL in a unique key. It is no other row, and it can be deleted and brought back."""

import pytest
from psycopg.errors import ObjectNotInPrerequisiteState

from support.steering import approve, content, counts, load_rows, make_table, undo


@pytest.mark.parametrize("key_type", ["int", "text", "numeric"])
@pytest.mark.parametrize("is_held", [False, True])
def test_full_load_deletes_the_null_rows_alone(db, key_type, is_held):
    make_table(db, f"id {key_type} UNIQUE, v text", key=["id"])
    db.run("INSERT INTO t VALUES (NULL, 'x'), (NULL, 'x'), (NULL, 'y'), ('0', 'a'), ('1', 'b')")
    before = content(db)
    load = load_rows(db, ("0", "a"), ("1", "b"), dry_run=is_held)
    load = approve(db, load) if is_held else load
    assert counts(load) == ("succeeded", 0, 0, 3, 0)
    assert content(db) == before[:2]

    reversal = undo(db, load)
    assert content(db) == before
    undo(db, reversal)
    assert content(db) == before[:2]


def test_undo_is_refused_until_the_null_row_that_it_would_delete_is_back(db):
    make_table(db, "id int UNIQUE, v text", key=["id"])
    db.run("INSERT INTO t VALUES (NULL, 'x'), (1, 'a')")
    reversal = undo(db, load_rows(db, (1, "a")))
    later = load_rows(db, (1, "a"))
    with pytest.raises(ObjectNotInPrerequisiteState, match=f"(?s)1 of its rows has changed.*Undo load {later.load_id}"):
        undo(db, reversal)

    undo(db, later)
    assert counts(undo(db, reversal)) == ("succeeded", 0, 0, 1, 0)
    assert content(db) == [(1, "a")]


def test_undo_is_refused_after_a_null_row_was_updated_by_hand(db):
    make_table(db, "id int UNIQUE, v text", key=["id"])
    db.run("INSERT INTO t VALUES (NULL, 'x'), (1, 'a')")
    reversal = undo(db, load_rows(db, (1, "a")))
    db.run("UPDATE t SET v = 'y' WHERE id IS NULL")
    with pytest.raises(ObjectNotInPrerequisiteState, match="(?s)1 of its rows has changed.*not done by a load"):
        undo(db, reversal)


def test_approve_spares_a_null_row_out_of_scope(db):
    make_table(db, "a int, b text, day int, UNIQUE (a, b)", key=["a", "b"], scope_columns=["day"])
    db.run("INSERT INTO t VALUES (1, NULL, 1), (1, NULL, 2), (1, '', 1)")
    approve(db, load_rows(db, (1, "", 1), dry_run=True))
    assert content(db, "a, b, day") == [(1, "", 1), (1, None, 2)]


@pytest.mark.parametrize("strategy, first, second", [
    ("LIST", "FOR VALUES IN ('a')", "FOR VALUES IN (NULL, 'b')"),
    ("RANGE", "FOR VALUES FROM ('a') TO ('b')", "DEFAULT"),
    ("HASH", "FOR VALUES WITH (MODULUS 2, REMAINDER 0)", "FOR VALUES WITH (MODULUS 2, REMAINDER 1)")])
def test_null_row_of_a_partitioned_table_that_is_referenced(db, strategy, first, second):
    db.run(f"""CREATE TABLE t (id text UNIQUE, v text) PARTITION BY {strategy} (id);
               CREATE TABLE t1 PARTITION OF t {first}; CREATE TABLE t2 PARTITION OF t {second};
               CREATE TABLE child (id text REFERENCES t1 (id));
               INSERT INTO t VALUES (NULL, 'x'), ('a', 'a')""")
    db.register("t", key=["id"])
    assert counts(load_rows(db, ("a", "A"), ("b", "b"))) == ("succeeded", 1, 1, 1, 0)
    assert content(db) == [("a", "A"), ("b", "b")]


def test_key_that_became_nullable_after_registering(db):
    make_table(db, "id int NOT NULL UNIQUE, v text", key=["id"])
    db.run("ALTER TABLE t ALTER id DROP NOT NULL; INSERT INTO t VALUES (NULL, 'x')")
    assert counts(load_rows(db, (1, "a"))) == ("succeeded", 1, 0, 1, 0)
    assert content(db, table="t_history") == [(None, "x")]
