"""A text order_by column counts by what it means."""

import pytest

from support.steering import content, counts, load_rows, make_table

# Each pair is older, newer.
SORT_AS_TEXT = [
    ("009", "010"), ("0/0A000000", "0/1B000000"), ("09ff", "0a00"), ("", "1"), ("bin.000003:0154", "bin.000004:0002"),
    ("2025-01-09T10:00:00Z", "2025-01-10T09:00:00Z"), ("2025-01-09 10:00:00.25", "2025-01-09 10:00:00.5"),
    ("2025-01-09", "2025-01-10"), ("2024-12", "2025-01"), ("09:59:00", "10:00:00"),
]
SORT_WRONGLY = [
    ("9", "10"), ("-3", "-2"), ("9.5", "10.25"), ("0/9FFFFFF", "0/10000000"), ("04/03/2025", "03/04/2025"),
    ("Jan 5 2025", "Feb 5 2025"), ("2025-01-09T10:00:00+02", "2025-01-09T09:00:00+00"),
    ("2025-01-09T10:00:00Z", "2025-01-09T10:00:00.5Z"),
]
UNKNOWN = [("v9", "v10"), ("12/2024", "01/2025"), ("11:00 AM", "01:00 PM"), ("1", "n/a")]


def make_feed(db, columns):
    db.run("CREATE TABLE l (id int, v text, seq text, op text)")
    make_table(db, columns, source="l", mode="incremental", order_by=["seq"], delete_flag="op", date_order="DMY")


def make_psa(db):
    db.run("CREATE TABLE l (id int, v text, seq text)")
    db.call("register_psa", "p", "l", ["id"], order_by=["seq"], date_order="DMY")


def versions(pairs, which):
    return [(key, ("old", "new")[which], pair[which]) for key, pair in enumerate(pairs)]


def test_newest_of_a_batch_wins(db):
    make_feed(db, "id int PRIMARY KEY, v text")
    pairs = SORT_AS_TEXT + SORT_WRONGLY
    load_rows(db, *versions(pairs + UNKNOWN, 0), *versions(pairs + UNKNOWN, 1), source="l")
    assert content(db) == [(key, "new") for key in range(len(pairs))]
    assert db.column("SELECT reject_reason FROM t_reject") == ["duplicate_key"] * 2 * len(UNKNOWN)


@pytest.mark.parametrize("first", [0, 1])
def test_newest_wins_across_loads(db, first):
    make_feed(db, "id int PRIMARY KEY, v text, seq text")
    pairs = SORT_AS_TEXT + SORT_WRONGLY
    load_rows(db, *versions(pairs + UNKNOWN, first), source="l")
    assert load_rows(db, *versions(pairs + UNKNOWN, 1 - first), source="l").rows_rejected == len(UNKNOWN)
    assert content(db)[:len(pairs)] == [(key, "new") for key in range(len(pairs))]


def test_delete_stops_only_older_versions(db):
    make_feed(db, "id int PRIMARY KEY, v text, seq text")
    load_rows(db, *[(key, "a", "1") for key in (1, 2, 3)], source="l")
    load_rows(db, *[(key, None, "20", "D") for key in (1, 2, 3)], source="l")
    assert counts(load_rows(db, (1, "b", "9"), (2, "b", "100"), (3, "b", "n/a"), source="l"))[1:] == (1, 0, 0, 1)
    assert content(db) == [(2, "b")]


def test_psa_takes_text_that_sorts_as_it_means(db):
    make_psa(db)
    load_rows(db, *versions(SORT_AS_TEXT, 1), *versions(SORT_AS_TEXT, 0), table="p", source="l")
    assert db.column("SELECT v FROM p_current") == ["new"] * len(SORT_AS_TEXT)


def test_psa_refuses_other_text(db):
    make_psa(db)
    for older, newer in SORT_WRONGLY + UNKNOWN:
        load = load_rows(db, (1, "old", older), (1, "new", newer), table="p", source="l")
        assert (load.status, "does not put a key's records in order" in load.message) == ("failed", True)


@pytest.mark.parametrize("stored, later", [("9", "10"), ("10", "9")])
def test_psa_loads_once_the_column_is_retyped(db, stored, later):
    make_psa(db)
    load_rows(db, (1, stored, stored), table="p", source="l")
    assert load_rows(db, (1, later, later), table="p", source="l").status == "failed"
    db.run("ALTER TABLE p ALTER seq TYPE bigint USING seq::bigint")
    assert db.load("p").status == "succeeded"
    assert content(db, table="p_current") == [(1, "10")]


@pytest.mark.parametrize("first, later", [("9", "10"), ("R99", "R100"), ("2025-01-09", "2025-01-10")])
def test_text_watermark_skips_no_later_row(db, first, later):
    db.run("CREATE TABLE t (id int PRIMARY KEY, version text); CREATE TABLE feed (LIKE t)")
    db.register("t", source="feed", mode="incremental", watermark_column="version")
    for row in enumerate((first, later)):
        db.run("INSERT INTO feed VALUES (%s, %s)", row)
        assert db.load("t").rows_inserted == 1
