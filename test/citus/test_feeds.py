"""Positions, remembered deletes and going back give on Citus what they give on one server."""

import pytest

from support.cluster import assert_copies_agree, distribute, move_a_shard
from support.twins import NO_LIMITS

# Enough for every shard to have some.
KEYS = range(1, 13)
DELETE = "D"
FEED_OPTIONS = {"source": "s", "consume_source": True, "mode": "incremental", "order_by": ["seq"], "delete_flag": "op",
                **NO_LIMITS}


class Feed:
    """The target t and its source s. Every key gets the same events, unless some are named."""

    def __init__(self, twins, by):
        self.twins, self.by = twins, by

    def create(self, **options):
        self.twins.create("t", "id int PRIMARY KEY, v text NOT NULL, seq int", self.by)
        self.register(**options)

    def register(self, **options):
        self.twins.run("CREATE TABLE s (id int, v text, seq int, op text)")
        self.twins.call("register", "t", **FEED_OPTIONS, **options)

    def stage(self, *events, keys=KEYS):
        """Events are (value, position)."""
        for value, position in events:
            rest = (None, position, "D") if value == DELETE else (value, position, "U")
            self.twins.run("INSERT INTO s SELECT unnest(%s::int[]), %s, %s, %s", params=[list(keys), *rest])

    def load(self, *events, keys=KEYS, **options):
        self.stage(*events, keys=keys)
        return self.call("load", "t", **options)

    def call(self, function, argument, **options):
        result = self.twins.apply(function, "t", argument, **options)
        assert result.status == ("dry_run" if options.get("dry_run") else "succeeded"), result.message
        if result.status == "dry_run":
            assert_copies_agree(self.twins.citus)
        return result

    def values(self):
        return [value for (value,) in self.twins.rows("SELECT v FROM t")]

    def open_rejects(self):
        return len(self.twins.rows("SELECT id FROM t_reject WHERE resolved_by_load_id IS NULL"))

    def rows_stale(self, load):
        query = "SELECT rows_stale FROM loadguard.load_statistics WHERE load_id = %s"
        return self.twins.citus.value(query, [load.load_id])


def everywhere(value):
    return [value] * len(KEYS)


@pytest.fixture(params=["id", None], ids=["distributed", "reference"])
def feed(request, twins):
    yield Feed(twins, request.param)
    assert_copies_agree(twins.citus)


def test_bad_event_does_not_hide_an_older_good_one(feed):
    feed.create()
    feed.load(("a", 1))
    feed.load(("b", 2), (None, 3))
    assert (feed.values(), feed.open_rejects()) == (everywhere("b"), len(KEYS))


def test_delete_that_found_no_row_is_remembered(feed):
    feed.create()
    feed.call("approve", feed.load((DELETE, 9), dry_run=True).load_id)
    assert feed.rows_stale(feed.load(("a", 8))) == len(KEYS)
    assert feed.values() == []
    feed.load(("b", 10))
    assert feed.values() == everywhere("b")


def test_delete_outlives_the_history_until_tombstone_retention(feed, twins):
    feed.create(history_retention="0", tombstone_retention="1 day")
    feed.load(("a", 1))
    feed.load((DELETE, 2))
    assert twins.call("purge")[0].history_rows == len(KEYS)
    feed.load(("a", 1))
    assert feed.values() == []
    twins.call("register", "t", tombstone_retention="0")
    twins.call("purge")
    feed.load(("a", 1))
    assert feed.values() == everywhere("a")


def test_stale_and_tied_events_are_counted_over_the_shards(feed):
    feed.create()
    feed.load(("a", 900))
    assert (feed.rows_stale(feed.load(("b", 1))), feed.values()) == (len(KEYS), everywhere("a"))
    assert "resync" in feed.load(("b", 1), mode="full").message
    assert "order_by" in feed.load(("c", 900)).message


def test_resync_is_approved_and_undone(feed, twins):
    feed.create()
    feed.load(("a", 900))
    feed.load((DELETE, 901), keys=[1, 2, 3])
    feed.stage(("b", 1), keys=KEYS[1:-1])
    twins.run("CREATE TABLE extract AS TABLE s", "DELETE FROM s")
    resync = feed.call("approve", feed.call("resync", "t", source="extract", dry_run=True).load_id)
    assert (resync.rows_inserted, resync.rows_updated, resync.rows_deleted) == (2, 8, 1)
    undone = feed.call("undo", resync.load_id)
    assert (feed.load(("c", 2), dry_run=True).rows_unchanged, feed.values()) == (len(KEYS), ["a"] * 9)
    feed.call("undo", undone.load_id)
    feed.call("load", "t")
    assert feed.values() == everywhere("c")


def test_undo_of_an_undo_closes_the_rejects_again(feed):
    feed.create()
    feed.load((None, 1))
    undone = feed.call("undo", feed.load(("good", 2)).load_id)
    assert (feed.values(), feed.open_rejects()) == ([], len(KEYS))
    feed.call("undo", undone.load_id)
    assert (feed.values(), feed.open_rejects()) == (everywhere("good"), 0)


def test_dry_run_of_a_retry_is_approved(feed, twins):
    feed.create()
    feed.load((None, 1))
    twins.run("UPDATE t_reject SET v = 'mended' WHERE id > 4", "UPDATE t_reject SET id = 50 WHERE id IN (1, 5)",
              "UPDATE t_reject SET id = 51 WHERE id = 50 AND v IS NULL")
    held = feed.call("retry_rejects", "t", dry_run=True)
    assert (feed.values(), feed.open_rejects()) == ([], len(KEYS))
    approved = feed.call("approve", held.load_id)
    assert (feed.values(), feed.open_rejects()) == (["mended"] * 8, 4)
    feed.call("undo", approved.load_id)
    assert (feed.values(), feed.open_rejects()) == ([], len(KEYS))


def test_retry_does_not_bring_back_a_key_that_was_deleted_on_another_shard(feed, twins):
    feed.create()
    feed.load(("a", 1))
    feed.load(("keyless", 2), keys=[None])
    twins.run(f"CREATE TABLE gone AS SELECT generate_series(1, {len(KEYS)}) AS id")
    assert feed.load(delete_source="gone").rows_deleted == len(KEYS)
    twins.run("UPDATE t_reject SET id = 2")
    feed.call("retry_rejects", "t")
    assert feed.values() == []


def test_erase_forgets_the_delete_of_its_key(feed, twins):
    feed.create()
    feed.load((DELETE, 9))
    twins.call("erase", "t", '{"id": 3}')
    assert twins.rows("SELECT message FROM loadguard.load_log WHERE action = 'erase'") == [
        ("erased 1 remembered delete",)]
    feed.load(("a", 8))
    assert twins.rows("SELECT id FROM t") == [(3,)]


def test_deletes_are_remembered_through_renames_and_retypes(feed, twins):
    twins.create("t", "id int, part int DEFAULT 0, v text NOT NULL, seq int, PRIMARY KEY (id, part)", feed.by)
    twins.run("CREATE TABLE s (id int, v text, seq int, op text, part int DEFAULT 0)")
    twins.call("register", "t", **FEED_OPTIONS)
    feed.load(("a", 1), keys=KEYS[:6])
    feed.load((DELETE, 5))
    # Citus changes the type of no distribution column.
    changes = ["RENAME seq TO lsn", "RENAME id TO key", "RENAME part TO piece", "ALTER piece TYPE bigint",
               "ALTER lsn TYPE numeric USING lsn * 10", *([] if feed.by else ["ALTER key TYPE text"])]
    twins.run(*(f"ALTER TABLE {table} {change}" for change in changes for table in "ts"))
    assert feed.rows_stale(feed.load(("b", 49))) == len(KEYS)
    assert feed.load(("c", 51)).rows_inserted == len(KEYS)


def test_table_with_a_past_is_distributed(feed, twins):
    twins.run("CREATE TABLE t (id int PRIMARY KEY, v text NOT NULL, seq int)")
    feed.register()
    feed.load(("a", 1))
    feed.load((None, 3), keys=[None, 7, 8])
    deletes = feed.load((DELETE, 5), keys=KEYS[:6])
    feed.load((DELETE, 6), ("b", 2), keys=[9], dry_run=True)
    twins.run("DELETE FROM s")

    distribute(twins.citus, "t", feed.by)
    twins.citus.run("SELECT truncate_local_data_after_distributing_table('t')")
    twins.call("register", "t")
    twins.compare("t")
    replay = feed.load(("a", 1), keys=KEYS[:6])
    assert feed.rows_stale(replay) == 6
    feed.call("undo", deletes.load_id)
    twins.run("UPDATE t_reject SET v = 'mended', id = coalesce(id, 20)")
    feed.call("approve", feed.call("retry_rejects", "t", dry_run=True).load_id)
    assert sorted(feed.values()) == ["a"] * 10 + ["mended"] * 3


def test_shards_take_what_they_remember_along(twins):
    feed = Feed(twins, "id")
    feed.create()
    feed.load(("a", 1))
    feed.load((DELETE, 5))
    feed.load((None, 7))
    move_a_shard(twins.citus, "t")
    assert feed.rows_stale(feed.load(("a", 1))) == len(KEYS)
    later = feed.load(("b", 8))
    twins.citus.run("SELECT isolate_tenant_to_new_shard('t', 3, 'CASCADE', 'block_writes')")
    feed.call("undo", later.load_id)
    assert feed.rows_stale(feed.load(("a", 1))) == len(KEYS)
    twins.run("UPDATE t_reject SET v = 'mended'")
    feed.call("retry_rejects", "t")
    assert feed.values() == everywhere("mended")


def test_truncate_makes_the_past_warn_and_undo_refuse(feed, twins):
    feed.create()
    earlier = feed.load(("a", 1))
    instant = {db: db.value("SELECT now()") for db in (twins.single, twins.citus)}
    twins.run("TRUNCATE t")
    assert "without history" in twins.call("undo", earlier.load_id)
    later = feed.load(("b", 2), keys=[1, 2])
    assert later.target_rows == 2
    for db in instant:
        for at, warnings in ((instant[db], 1), ("now", 0)):
            db.notices.clear()
            db.rows("SELECT * FROM loadguard.as_of(NULL::t, %s)", [at])
            assert sum("without history" in notice for notice in db.notices) == warnings
    assert "without history" in twins.call("undo", earlier.load_id)
    assert feed.call("undo", later.load_id).rows_deleted == 2


def test_copies_agree_however_each_has_stored_its_rows(twins, cluster):
    feed = Feed(twins, None)
    feed.create()
    feed.load(("a", 1))
    feed.load((None, 2))
    twins.create("child", "id int REFERENCES t", by="id")
    twins.run("INSERT INTO child VALUES (1), (2), (3)")
    with cluster.workers[0].connect() as worker:
        worker.run("SET citus.enable_manual_changes_to_shards = on")
        for shard in twins.citus.column("SELECT shard_name(logicalrelid, shardid) FROM pg_dist_shard "
                                        "WHERE logicalrelid IN ('t'::regclass, 't_reject'::regclass)"):
            worker.run(f"UPDATE {shard} SET id = id WHERE id % 2 = 1")
    feed.call("retry_rejects", "t", dry_run=True)
    held = feed.load(("b", 3), keys=[12], mode="full", dry_run=True)
    approved = feed.call("approve", held.load_id)
    assert (approved.rows_deleted, approved.rows_rejected) == (8, 3)
    feed.call("undo", approved.load_id)
    assert_copies_agree(twins.citus)
