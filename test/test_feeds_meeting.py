"""Change feeds where they meet the target's rules, and each other."""

import json

import pytest


def register(db, is_psa, columns, **options):
    db.run(f"CREATE TABLE t (id int {'' if is_psa else 'PRIMARY KEY'}, {columns}); CREATE TABLE s (body jsonb)")
    db.call("register_psa" if is_psa else "register", "t", source="s", key="{id}", mode="incremental",
            consume_source=True, payload_column="body", **options)


def load(db, *payloads):
    for payload in payloads:
        db.run("INSERT INTO s VALUES (%s)", [json.dumps(payload)])
    result = db.load("t")
    assert result.status == "succeeded", result.message
    return result


def rows(db, is_psa):
    return db.rows(f"SELECT id, a FROM {'t_current' if is_psa else 't'} ORDER BY id")


def open_rejects(db):
    return db.rows("SELECT id, reject_reason FROM t_reject WHERE resolved_by_load_id IS NULL ORDER BY id")


@pytest.mark.parametrize("is_psa", [False, True])
@pytest.mark.parametrize("column, reason", [("required", "existence"), ("positive DEFAULT 0", "check")])
def test_default_after_a_delete_must_fit_its_domain(db, is_psa, column, reason):
    db.run("CREATE DOMAIN required AS int NOT NULL; CREATE DOMAIN positive AS int CHECK (VALUE > 0)")
    register(db, is_psa, f"a {column}, seq int", order_by="{seq}", delete_flag="op")
    load(db, {"id": 1, "seq": 1, "a": 1})
    load(db, {"id": 1, "seq": 2, "op": "d"}, {"id": 1, "seq": 3})
    assert (rows(db, is_psa), open_rejects(db)) == ([], [(1, reason)])
    load(db, {"id": 1, "seq": 4, "a": 2})
    assert rows(db, is_psa) == [(1, 2)]


def debezium(op, lsn, key, a="__debezium_unavailable_value"):
    row = {"before": {"id": key}} if op == "d" else {"after": {"id": key, "a": a}}
    return {"op": op, "source": {"lsn": lsn}, **row}


def register_debezium(db, is_psa):
    register(db, is_psa, "a text, lsn bigint", payload_format="debezium", order_by="{lsn}")
    load(db, debezium("c", 1, 1, "x"), debezium("c", 2, 2, "y"))


@pytest.mark.parametrize("is_psa", [False, True])
def test_every_debezium_delete_waits_for_its_create(db, is_psa):
    register_debezium(db, is_psa)
    load(db, debezium("u", 3, 1, "z"), debezium("d", 4, 1), debezium("d", 5, 2))
    load(db, debezium("c", 4, 11), debezium("c", 5, 12))
    assert rows(db, is_psa) == [(11, "z"), (12, "y")]


@pytest.mark.parametrize("is_psa", [False, True])
@pytest.mark.parametrize("cut", [0, 1, 2])
def test_two_debezium_deletes_at_one_position_supply_nothing(db, is_psa, cut):
    register_debezium(db, is_psa)
    events = [debezium("d", 4, 1), debezium("d", 4, 2), debezium("c", 4, 12)]
    load(db, debezium("c", 3, 3, "z"), *events[:cut])
    load(db, *events[cut:])
    assert (rows(db, is_psa), open_rejects(db)) == ([(3, "z")], [(12, "existence")])


@pytest.mark.parametrize("is_psa", [False, True])
def test_debezium_delete_behind_its_create_asks_for_a_retry(db, is_psa):
    register_debezium(db, is_psa)
    load(db, debezium("c", 4, 11))
    assert "came after its create" in load(db, debezium("d", 4, 1)).message
    db.call("retry_rejects", "t")
    assert (rows(db, is_psa), open_rejects(db)) == ([(2, "y"), (11, "x")], [])
