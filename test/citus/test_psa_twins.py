"""A PSA's retries and snapshots. A snapshot has one time, whichever shard has its newest record."""

import pytest

from support.cluster import assert_copies_agree, distribute
from support.twins import NO_LIMITS

KEYS = range(1, 13)
NEWEST = 99


def day(number):
    return f"2025-03-{number:02}"


class Psa:
    """The PSA p, of the landing l, in which a value that is no number is a reject."""

    def __init__(self, twins, by):
        self.twins, self.by = twins, by

    def create(self, mode="full"):
        """The landing is local, so that it takes a record without a key. Citus gets a PSA without triggers."""
        self.twins.run("CREATE TABLE l (id int, v text, inscription_timestamp timestamptz)")
        self.twins.call("register_psa", "p", "l", ["id"])
        self.twins.run("ALTER TABLE p ALTER v TYPE int USING v::int")
        self.twins.call("unregister", "p", drop_tables=True)
        distribute(self.twins.citus, "p", self.by)
        self.twins.call("register_psa", "p", "l", ["id"], mode=mode, **NO_LIMITS)

    def load(self, rows, **options):
        self.twins.run("DELETE FROM l")
        self.twins.append("l", ["id", "v", "inscription_timestamp"], rows)
        return self.call("load", "p", **options)

    def call(self, function, argument, **options):
        result = self.twins.apply(function, "p", argument, **options)
        assert result.status == ("dry_run" if options.get("dry_run") else "succeeded"), result.message
        return result

    def current(self):
        return dict(self.twins.rows("SELECT id, v FROM p_current"))

    def open_rejects(self):
        return len(self.twins.rows("SELECT id FROM p_reject WHERE resolved_by_load_id IS NULL"))


def records(value, at, keys=KEYS):
    return [(key, value, at) for key in keys]


@pytest.fixture(params=["id", None], ids=["distributed", "reference"])
def psa(request, twins):
    yield Psa(twins, request.param)
    assert_copies_agree(twins.citus)


def test_retry_brings_back_the_repeat_that_was_dropped_after_it(psa, twins):
    psa.create(mode="incremental")
    for number, value in enumerate(["1", "two", "1"], start=1):
        psa.load(records(value, day(number)))
    twins.run("UPDATE p_reject SET v = 2")
    psa.call("approve", psa.call("retry_rejects", "p", dry_run=True).load_id)
    assert twins.rows("SELECT v FROM p WHERE id = 1 ORDER BY inscription_timestamp") == [(1,), (2,), (1,)]
    assert psa.current() == dict.fromkeys(KEYS, 1)


def test_retry_does_not_revive_a_key_that_a_later_snapshot_lacked(psa, twins):
    psa.create()
    steady = records("1", day(1), keys=range(20, 40))
    psa.load(steady + records("three", day(2)))
    # All shards but one see only records from before the rejects.
    psa.load(steady + [(NEWEST, "1", day(3))])
    twins.run("UPDATE p_reject SET v = 3")
    psa.call("retry_rejects", "p")
    assert (psa.current().keys() & KEYS, psa.open_rejects()) == (set(), 0)
    assert twins.rows("SELECT count(*) FROM p WHERE id = 1") == [(2,)]


def test_old_snapshot_spares_the_keys_of_an_approved_one(psa):
    psa.create()
    monday = records("1", day(3), keys=[NEWEST])
    psa.load(monday)
    psa.call("approve", psa.load(records("1", day(4), keys=[NEWEST, *KEYS]), dry_run=True).load_id)
    psa.load(monday)
    assert psa.current().keys() == {NEWEST, *KEYS}


def test_old_snapshot_closes_no_reject_without_a_key(psa):
    psa.create()
    steady = records("1", day(1))
    # Only the shard of the one key that changes can see that a snapshot is old.
    psa.load(steady + [(2000, "1", day(1))])
    psa.load(steady + [(2000, "2", day(2)), (None, "1", day(2))])
    psa.load(steady + [(2000, "1", day(1))])
    assert psa.open_rejects() == 1
    psa.load(steady + [(2000, "2", day(2))])
    assert psa.open_rejects() == 0


def test_key_returns_at_the_time_of_the_whole_snapshot(psa, twins):
    psa.create()
    steady = records("1", day(1))
    psa.load(steady + [(NEWEST, "1", day(1))])
    assert psa.load([(NEWEST, "2", day(2))]).rows_deleted == len(KEYS)
    assert psa.load(steady + [(NEWEST, "3", day(3))]).rows_inserted == len(KEYS)
    assert twins.rows("SELECT count(*) FROM p_current WHERE inscription_timestamp = %s", [day(3)]) == [(len(KEYS) + 1,)]
