"""With payload_table, one landing serves a consuming target for each table."""

import json
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from models.trials import NO_THRESHOLDS

BEGIN, INVALID = '{"action": "B"}', "not JSON"
OPTIONS = {"source": "landing", "consume_source": True, "mode": "incremental", "order_by": ["seq"],
           "payload_column": "body", "payload_format": "wal2json", **NO_THRESHOLDS}


def event(table, id):
    return json.dumps({"action": "I", "schema": "shop", "table": table, "columns": [{"name": "id", "value": id}]})


@pytest.fixture(autouse=True)
def targets(db):
    db.run("""
        CREATE TABLE landing (seq bigserial, body text);
        CREATE TABLE a (id int PRIMARY KEY, seq bigint); CREATE TABLE b (LIKE a INCLUDING ALL);
        CREATE TABLE c (LIKE a INCLUDING ALL)""")
    db.register("a", payload_table="shop.a", **OPTIONS)
    db.register("b", payload_table="shop.b_*", **OPTIONS)


def land(db, *bodies):
    db.run("INSERT INTO landing (body) SELECT unnest(%s::text[])", [list(bodies)])


def left(db):
    return db.column("SELECT body FROM landing ORDER BY seq")


def counts(result):
    return result.status, result.rows_inserted, result.rows_rejected


def test_each_load_consumes_its_own_events_and_the_records_of_no_table(db):
    others = [event("b_2024", 2), event("b_2025", 3), event("nobodys", 4)]
    land(db, BEGIN, event("a", 1), *others, INVALID)
    assert (counts(db.load("a")), left(db)) == (("succeeded", 1, 1), others)
    assert db.load("a").status == "skipped"
    assert (counts(db.load("b")), left(db)) == (("succeeded", 2, 0), others[2:])


def test_records_of_no_table_are_consumed_when_nothing_else_has_landed(db):
    land(db, BEGIN, '{"action": "C"}', event("b_1", 1))
    db.load("a")
    assert left(db) == [event("b_1", 1)]


def test_another_payload_table_is_read_from_the_start(db):
    db.run("CREATE TABLE kept (LIKE landing INCLUDING ALL)")
    db.run("INSERT INTO kept (body) VALUES (%s), (%s)", [event("c_2025", 1), event("c_2026", 2)])
    db.register("c", **{**OPTIONS, "source": "kept", "consume_source": False}, watermark_column="seq",
                payload_table="shop.c_2026")
    db.load("c")
    db.register("c", payload_table="shop.c_*")
    db.load("c")
    assert db.column("SELECT id FROM c ORDER BY 1") == [1, 2]


def test_through_a_view(db):
    db.run("CREATE VIEW shown AS SELECT seq, lower(body) AS ignored, body::jsonb AS body FROM landing WHERE seq > 1")
    db.register("c", **{**OPTIONS, "source": "shown", "consume_table": "landing", "payload_table": "shop.c",
                        "on_new_column": "ignore"})
    land(db, event("c", 1), event("c", 2), event("a", 3), BEGIN)
    assert (counts(db.load("c")), left(db)) == (("succeeded", 1, 0), [event("c", 1), event("a", 3)])


@pytest.mark.parametrize("options, reason", [
    ({"payload_table": "shop.a"}, 'overlaps "shop.a" of public.a'),
    ({"payload_table": "*_2025"}, r'overlaps "shop.b_\*" of public.b'),
    ({"payload_table": "shop.a", "consume_source": False}, "overlaps"),
    ({}, "serves one target"),
    ({"consume_source": False}, "serves one target"),
    ({"payload_table": "shop.c", "payload_format": "debezium"}, "another payload_column or payload_format"),
])
def test_target_that_could_take_or_miss_anothers_events_is_refused(db, options, reason):
    with pytest.raises(psycopg.errors.InvalidParameterValue, match=reason):
        db.register("c", **{**OPTIONS, **options})


def test_resetting_payload_table_is_refused_while_the_landing_is_shared(db):
    with pytest.raises(psycopg.errors.InvalidParameterValue, match="serves one target"):
        db.call("reset_option", "a", "payload_table")


def test_approval_after_another_target_has_loaded(db):
    land(db, BEGIN, event("a", 1), event("b_1", 2))
    held = db.load("a", dry_run=True)
    db.load("b")
    land(db, event("a", 3), event("b_1", 4))
    (approved,) = db.call("approve", held.load_id)
    assert (counts(approved), approved.message) == (("succeeded", 1, 0), None)
    assert left(db) == [event("a", 3), event("b_1", 4)]


def test_concurrent_loads_and_a_writer(db):
    rounds = 25

    def write(session):
        for id in range(rounds):
            land(session, BEGIN, event("a", id), f"{INVALID} {id}", event("b_1", id))

    def load(session, *tables):
        for _ in range(rounds):
            with session.transaction():
                assert {session.load(table).status for table in tables} <= {"succeeded", "skipped"}

    with ThreadPoolExecutor() as pool:
        for work in [pool.submit(write, db.connect()), pool.submit(load, db.connect(), "a", "b"),
                     pool.submit(load, db.connect(), "b", "a")]:
            work.result()
    db.load("a")
    db.load("b")
    assert left(db) == []
    assert db.column("SELECT id FROM a ORDER BY 1") == db.column("SELECT id FROM b ORDER BY 1") == list(range(rounds))
    rejects = db.column("SELECT source_row ->> 'body' FROM (TABLE a_reject UNION ALL TABLE b_reject) r")
    assert sorted(rejects) == sorted(f"{INVALID} {id}" for id in range(rounds))
