"""The options of change feeds work on Citus as on one server, or are refused."""

import psycopg
import pytest

from support.cluster import distribute
from support.twins import NO_LIMITS

COLUMNS = "id int PRIMARY KEY, v text, seq int"
FEED = {"mode": "incremental", "order_by": ["seq"], **NO_LIMITS}
UNSUPPORTED = {
    "a payload_format other than 'row'": {"payload_column": "body", "payload_format": "wal2json"},
    "previous_key": {"previous_key": ["old_id"]},
    "consume_table": {"source": "shown", "consume_table": "s"},
    "a truncate in operations": {"delete_flag": "op", "operations": '{"U": "upsert", "T": "truncate"}'},
}
LANDING = "CREATE TABLE s (id int, v text, seq int, op text, old_id int, body jsonb); CREATE VIEW shown AS TABLE s"
READS_LANDING = {"source": "s", "on_new_column": "ignore", **FEED}


@pytest.mark.parametrize("by", ["id", None], ids=["distributed", "reference"])
def test_unsupported_options_are_refused(citus, by):
    citus.run(f"CREATE TABLE t ({COLUMNS}); {LANDING}")
    distribute(citus, "t", by)
    for name, options in UNSUPPORTED.items():
        with pytest.raises(psycopg.errors.FeatureNotSupported, match=f"{name} is not supported on a Citus table"):
            citus.register("t", **{**READS_LANDING, **options})


def test_table_that_is_distributed_later_does_not_load_with_one(citus):
    citus.run(f"CREATE TABLE t ({COLUMNS}); {LANDING}; INSERT INTO s VALUES (1, 'same', 1)")
    citus.register("t", previous_key=["old_id"], **READS_LANDING)
    distribute(citus, "t", "id")
    assert "previous_key is not supported" in citus.load("t").message
    citus.call("reset_option", "t", "previous_key")
    assert citus.load("t").rows_inserted == 1


def test_local_table_does_not_consume_a_distributed_one_through_a_view(citus):
    citus.run(f"CREATE TABLE t ({COLUMNS}); {LANDING}")
    distribute(citus, "s", "id")
    with pytest.raises(psycopg.errors.FeatureNotSupported, match="cannot consume public.s"):
        citus.register("t", **{**READS_LANDING, **UNSUPPORTED["consume_table"]})


@pytest.fixture(params=["beside", "local"])
def feed(request, twins):
    """The target t is distributed, and its source s lies beside it or on the coordinator."""
    twins.create("t", f"{COLUMNS}, at timestamptz, n int", "id")
    source = "id int, v text, seq int, at bigint, n numeric, op text"
    twins.create("s", source, "id") if request.param == "beside" else twins.run(f"CREATE TABLE s ({source})")
    twins.call("register", "t", source="s", consume_source=True, delete_flag="op", epoch_unit="s", **FEED)
    return twins


def land(twins, last_id, *values):
    twins.run("INSERT INTO s SELECT i, %s, %s, %s, %s, %s FROM generate_series(1, %s) i", params=[*values, last_id])


def test_operations_epochs_and_rounding(feed):
    feed.call("register", "t", operations='{"A": "upsert", "X": "delete", "B": "skip"}', on_rounding="reject")
    land(feed, 12, "a", 1, 86400, 1, "a")
    land(feed, 3, None, 2, None, None, "X")
    land(feed, 12, "skipped", 3, 0, 1, "B")
    land(feed, 5, "unknown", 4, 0, 1, "?")
    land(feed, 4, "rounded", 5, 0, 1.5, "A")
    loaded = feed.load("t")
    assert (loaded.rows_inserted, loaded.rows_rejected) == (9, 9)
    assert feed.rows("SELECT DISTINCT v, extract(epoch FROM at) AS epoch FROM t") == [("a", 86400)]


def test_watermark_stays_out_of_the_future(feed):
    feed.call("register", "t", consume_source=False, watermark_column="at")
    land(feed, 12, "past", 1, 86400, 1, "U")
    land(feed, 3, "future", 2, 4102444800, 1, "U")
    assert "in the future" in feed.load("t").message
    assert feed.rows("SELECT watermark FROM loadguard.refresh_bookmark") == [("1970-01-02 00:00:00+00",)]


def test_live_feed_can_be_approved(feed):
    land(feed, 9000, "read", 1, 0, 1, "U")
    held = feed.load("t", dry_run=True)
    land(feed, 6, "read", 1, 0, 1, "U")
    land(feed, 12, "late", 2, 0, 1, "U")
    feed.run("DELETE FROM s WHERE id > 8997", "VACUUM FULL s")
    approved = feed.apply("approve", "t", held.load_id)
    assert approved.rows_inserted == 9000 and "public.s no longer has 3 rows" in approved.message
    assert sorted(feed.rows("SELECT v, count(*) FROM s GROUP BY 1")) == [("late", 12), ("read", 6)]
    assert feed.citus.value("SELECT count(*) FROM t_notes WHERE _lg_kind = 'source'") == 0


def test_polls_leave_the_held_change_of_a_live_feed(citus):
    citus.run("CREATE TABLE t (id int PRIMARY KEY, v int); INSERT INTO t SELECT generate_series(1, 12), 0")
    distribute(citus, "t", "id")
    citus.register("t", mode="incremental", threshold_floor=0)
    citus.run("INSERT INTO t_staging SELECT generate_series(1, 12), 1")
    citus.register("t", load_every="50 ms")
    held = citus.wait_for("SELECT load_id FROM loadguard.load_log WHERE status = 'aborted'")
    citus.run("INSERT INTO t_staging VALUES (13, 1)")
    for _ in range(2):
        citus.wait_for("SELECT max(queued_at) > %s FROM loadguard.load_queue", [citus.value("SELECT now()")])
    citus.call("reset_option", "t", "load_every")
    assert citus.call("approve", held)[0].rows_updated == 12
    assert citus.column("SELECT id FROM t UNION ALL SELECT id FROM t_staging ORDER BY 1") == list(range(1, 14))


@pytest.mark.parametrize("options", [{"source": "plain"}, {"source": "documents", "payload_column": "doc"}])
def test_a_listed_key_stays_while_the_registered_source_has_it(citus, options):
    citus.run("""CREATE TABLE t (id int PRIMARY KEY, seq int);
                 CREATE TABLE plain AS SELECT i AS id, i AS seq FROM generate_series(1, 3) i;
                 CREATE VIEW documents AS SELECT jsonb_build_object('id', id) AS doc, seq FROM plain;
                 CREATE TABLE gone AS SELECT generate_series(1, 2) AS id""")
    distribute(citus, "t", "id")
    citus.register("t", delete_source="gone", mode="incremental", watermark_column="seq", **options)
    assert citus.load("t").rows_inserted == 3
    citus.run("DELETE FROM plain WHERE id = 2")
    assert citus.call("load_file", "t", content=b"id,seq\n3,3\n")[0].status == "succeeded"
    assert citus.load("t").status == "succeeded"
    assert citus.column("SELECT id FROM t ORDER BY 1") == [1, 3]
