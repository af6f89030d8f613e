"""A load of a given source or a file does not disturb what the registered sources have yet to bring."""

import pytest


def ids(db):
    return db.column("SELECT id FROM t ORDER BY 1")


def refill(db, *keys):
    db.run("INSERT INTO up_staging (id) SELECT unnest(%s::int[])", [list(keys)])
    assert db.load("up").status == "succeeded"


@pytest.fixture
def follower(db):
    db.run("CREATE TABLE up (id int PRIMARY KEY); CREATE TABLE t (id int PRIMARY KEY)")
    db.register("up")
    db.run("""CREATE VIEW changed AS SELECT id FROM up WHERE row_updated_at > (SELECT loadguard.bookmark('t'));
              CREATE VIEW gone AS SELECT id FROM up_history WHERE row_deleted_at > (SELECT loadguard.bookmark('t'))""")
    db.register("t", source="changed", delete_source="gone", mode="incremental")
    refill(db, 1, 2)
    db.load("t")
    return db


def test_a_given_view_of_the_registered_one_leaves_the_bookmark(follower):
    refill(follower, 1, 2, 3, 4)
    follower.run("CREATE VIEW urgent AS SELECT * FROM changed WHERE id = 3")
    assert follower.load("t", source="urgent").rows_inserted == 1
    follower.load("t")
    assert ids(follower) == [1, 2, 3, 4]


def test_a_given_delete_source_leaves_the_bookmark(follower):
    refill(follower, 1)
    follower.run("CREATE TABLE extra AS SELECT 99 AS id")
    assert follower.load("t", delete_source="extra").rows_deleted == 0
    follower.load("t")
    assert ids(follower) == [1]


@pytest.mark.parametrize("has_payloads", [False, True])
@pytest.mark.parametrize("other", [None, "relation", "csv", "jsonl"])
def test_a_listed_key_stays_while_the_registered_source_has_it(db, has_payloads, other):
    db.run("""CREATE TABLE t (id int PRIMARY KEY, seq int);
              CREATE TABLE plain AS SELECT i AS id, i AS seq FROM generate_series(1, 3) i;
              CREATE VIEW documents AS SELECT jsonb_build_object('id', id) AS doc, seq FROM plain;
              CREATE VIEW correction AS SELECT * FROM plain WHERE id = 3;
              CREATE TABLE gone AS SELECT generate_series(1, 2) AS id""")
    source = {"source": "documents", "payload_column": "doc"} if has_payloads else {"source": "plain"}
    db.register("t", delete_source="gone", mode="incremental", watermark_column="seq", **source)
    assert db.load("t").rows_inserted == 3
    db.run("DELETE FROM plain WHERE id = 2")
    files = {"csv": b"id,seq\n3,3\n", "jsonl": b'{"id": 3, "seq": 3}\n'}
    if other in files:
        assert db.call("load_file", "t", content=files[other], name=f"t.{other}")[0].status == "succeeded"
    elif other:
        assert db.load("t", source="correction").status == "succeeded"
    assert db.load("t").status == "succeeded"
    assert ids(db) == [1, 3]


@pytest.mark.parametrize("given", [{}, {"delete_source": "gone"}])
def test_a_full_load_of_one_scope_spares_the_listed_keys_of_others(db, given):
    db.run("""CREATE TABLE t (id int PRIMARY KEY, day int);
              CREATE TABLE s (id, day) AS VALUES (1, 1), (2, 2), (3, 2);
              CREATE VIEW second_day AS SELECT * FROM s WHERE id = 2;
              CREATE TABLE gone (id) AS VALUES (1), (3)""")
    db.register("t", source="s", delete_source="gone", mode="incremental", scope_columns=["day"])
    db.load("t")
    assert db.load("t", source="second_day", mode="full", **given).status == "succeeded"
    assert ids(db) == [1, 2]


def clerk_of(db):
    clerk = db.as_role("clerk")
    db.run("GRANT SELECT, INSERT, UPDATE, DELETE ON t TO clerk")
    return clerk


def test_a_role_that_may_not_read_the_source_leaves_the_listed_keys(db):
    db.run("""CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE s (id) AS VALUES (1), (2);
              CREATE TABLE gone (id) AS VALUES (1); GRANT SELECT ON gone TO PUBLIC""")
    db.register("t", source="s", delete_source="gone", mode="incremental")
    db.load("t")
    assert clerk_of(db).call("load_file", "t", content=b"id\n3\n")[0].status == "succeeded"
    assert ids(db) == [1, 2, 3]


def test_its_retry_of_a_blocked_delete_warns(db):
    db.run("""CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1), (2); CREATE TABLE s (id) AS VALUES (1);
              CREATE TABLE child (id int REFERENCES t); INSERT INTO child VALUES (2)""")
    db.register("t", source="s")
    assert db.load("t").rows_rejected == 1
    db.run("DELETE FROM child")
    assert "may have again" in clerk_of(db).call("retry_rejects", "t")[0].message
