"""Files and partial events load a Citus table as they load one server's."""

import json

import pytest

from support.twins import NO_LIMITS

PLACES = pytest.mark.parametrize("by", ["id", None], ids=["distributed", "reference"])


def load(twins, text, **arguments):
    return twins.apply("load_file", "t", "t", content=text.encode(), **arguments)


def json_lines(*objects):
    return "".join(json.dumps(line) + "\n" for line in objects)


@PLACES
def test_csv_with_bad_lines(twins, by):
    twins.create("t", "id int PRIMARY KEY, v text, n int CHECK (n >= 0)", by)
    twins.call("register", "t", column_map='{"Ticker": "id"}', **NO_LIMITS)
    assert load(twins, "Title\nn;Ticker;v\n" + "".join(f"{i};{i};x\n" for i in range(20))).rows_inserted == 20
    loaded = load(twins, "Ticker,v,n\n1,y,1\n2,ragged\n3,x,-1\n4,x,four\n")
    assert (loaded.rows_updated, loaded.rows_rejected, loaded.rows_deleted) == (1, 3, 0)
    twins.run("UPDATE t_reject SET (id, n) = (2, 5) WHERE reject_reason = 'malformed'")
    assert twins.apply("retry_rejects", "t", "t").rows_updated == 1
    held = load(twins, "id,v,n\n7,z,7\n", dry_run=True)
    assert twins.apply("approve", "t", held.load_id).rows_deleted == 19
    twins.rows("SELECT load_id, file_checksum, status FROM loadguard.file_log")


@PLACES
def test_diff_of_a_file_that_needs_new_columns(twins, by):
    twins.create("t", "id int PRIMARY KEY, v text", by)
    twins.call("register", "t", on_new_column="add", **NO_LIMITS)
    load(twins, "id,v\n1,a\n2,b\n3,c\n")
    held = load(twins, "id,v,x\n1,a,new\n2,b,\n4,d,\n", dry_run=True)
    shown = twins.rows(f"SELECT operation, key::text, changes::text FROM loadguard.diff({held.load_id})")
    assert sorted(line[0] for line in shown) == ["delete", "insert", "update"]
    assert twins.apply("approve", "t", held.load_id).rows_updated == 1


@PLACES
def test_json_lines(twins, by):
    twins.create("t", "id int PRIMARY KEY, v text, n int DEFAULT 9, seq int", by)
    twins.call("register", "t", file_format="jsonl", order_by=["seq"], on_new_column="add", **NO_LIMITS)
    load(twins, json_lines(*({"id": i, "v": "x", "seq": 1} for i in range(20))))
    # One shard alone sees v, which makes it NULL on the others.
    load(twins, json_lines({"id": 0, "v": "y", "extra": 1, "seq": 2}, *({"id": i, "seq": 2} for i in range(1, 20))))
    assert twins.rows("SELECT count(v) AS v, count(extra) AS extra, sum(n) FROM t") == [(1, 1, 180)]
    events = json_lines({"id": 5, "n": "bad", "seq": 3}, {"id": 5, "v": "z", "seq": 4}, {"id": 6, "n": 6, "seq": 3})
    assert load(twins, events + "{\n", mode="incremental").rows_rejected == 3
    twins.run("UPDATE t_reject SET n = 5 WHERE seq = 3")
    twins.apply("retry_rejects", "t", "t")
    assert twins.rows("SELECT v, n FROM t WHERE id = 5") == [("z", 5)]


def test_psa(twins):
    twins.uncompared += ["inscription_timestamp", "inscription_record_id"]
    twins.create("t", "id int, v text", "id")
    twins.call("register_psa", "t", key=["id"], mode="full", **NO_LIMITS)
    load(twins, "id,v\n" + "".join(f"{i},x\n" for i in range(20)))
    assert load(twins, "id,v\n1,y\nragged\n").rows_deleted == 0
    assert load(twins, json_lines({"id": 1, "v": "y"}, {"id": 2}), name="a.jsonl").rows_deleted == 18


@pytest.mark.parametrize("place", ["beside", "local"])
def test_marked_columns(twins, place):
    twins.create("t", "id int PRIMARY KEY, a text, b text", "id")
    columns = "id int, a text, b text, seq int"
    twins.create("s", columns, "id") if place == "beside" else twins.run(f"CREATE TABLE s ({columns})")
    twins.call("register", "t", source="s", consume_source=True, mode="incremental", order_by=["seq"],
               unchanged_marker="same", **NO_LIMITS)
    for values in ["'x', 'y', 1", "'z', 'same', 2"]:
        twins.run(f"INSERT INTO s SELECT i, {values} FROM generate_series(1, 12) i")
        twins.load("t")
    assert twins.rows("SELECT DISTINCT a, b FROM t") == [("z", "y")]


def test_held_file_of_a_psa_without_a_landing_is_approved(citus):
    citus.run("CREATE TABLE p (id int, v text); SELECT create_distributed_table('p', 'id')")
    citus.run("SELECT loadguard.register_psa('p', key => '{id}')")
    (held,) = citus.call("load_file", "p", content=b"id,v\n1,x\n", dry_run=True)
    assert citus.call("approve", held.load_id)[0].status == "succeeded"
    assert citus.rows("SELECT id, v FROM p") == [(1, "x")]
