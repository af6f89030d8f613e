"""Derived tables where they meet dates, casts, rounding columns and whole rows."""

import pytest

from test_derived import derive, refresh, rows_read

SETUP = """
CREATE TABLE events (id int PRIMARY KEY, gone int, shop int, at timestamptz, local timestamp, day date, amount numeric,
                     name text, code char(8));
ALTER TABLE events DROP gone;
CREATE VIEW made AS SELECT id, id / 5 AS shop, at, at::timestamp AS local, at::date AS day, id * 1.111 AS amount,
                           'n' || id AS name, 'c' || id / 5 AS code
FROM generate_series(1, 10000) id,
     LATERAL (SELECT timestamptz '2000-01-01 00:00+00' + id * interval '5:00:00.3') t (at);
SELECT loadguard.register('events', mode => 'incremental');
"""


@pytest.fixture
def events(db):
    db.run("SET TimeZone = 'UTC';" + SETUP)
    return db


def fill(db, rows, indexed=()):
    db.run("INSERT INTO events SELECT * FROM made WHERE id <= %s", [rows])
    for column in indexed:
        db.run(f"CREATE INDEX ON events ({column})")
    db.run("ANALYZE events")


def change(db, assignments, condition):
    db.run("INSERT INTO events_staging SELECT id, shop, at, local, day, amount, name, code FROM events"
           f" WHERE {condition}; UPDATE events_staging SET {assignments}")
    assert db.load("events").rows_updated > 0


def assert_audited(db):
    """A load goes by keys, and leaves nothing for a full one to do."""
    result = db.load("d")
    assert db.value("SELECT mode FROM loadguard.load_log WHERE load_id = %s", [result.load_id]) == "derived"
    audit = db.load("d", mode="full", dry_run=True)
    assert (audit.rows_inserted, audit.rows_updated, audit.rows_deleted) == (0, 0, 0)
    assert audit.rows_unchanged > 0


def missing_indexes(db):
    return db.value("SELECT missing_index FROM loadguard.explain('d')")


@pytest.mark.parametrize("column, value", [
    ("numeric(10, 1)", "amount"), ("timestamptz(0)", "at"), ("varchar(3)", "name || '  '"), ("tenths", "amount"),
    ("numeric(10, 1)[]", "ARRAY[amount]"), ("interval second(0)", "at - '2000-01-01'"), ("varchar(50)", "name")])
def test_key_that_the_table_rounds_or_cuts(events, column, value):
    fill(events, 20)
    events.run(f"CREATE DOMAIN tenths AS numeric(10, 1); CREATE TABLE d (k {column} PRIMARY KEY, id int);"
               f"CREATE VIEW d_query AS SELECT {value} AS k, id FROM events")
    events.call("register_derived", "d", "d_query", ["k"])
    events.load("d")
    change(events, "amount = 77.77, at = '2001-01-01 00:00:00.3', name = 'zzz'", "id = 3")
    assert_audited(events)
    change(events, "amount = 77.76, at = '2001-01-01 00:00:00.2', name = 'zzz'", "id = 4")
    assert_audited(events)
    assert events.column("SELECT id FROM d_reject WHERE resolved_by_load_id IS NULL ORDER BY 1") == [3, 4]


@pytest.mark.parametrize("query, column", [
    ("SELECT at::date AS k, count(*) FROM events GROUP BY 1", "at"),
    ("SELECT date_trunc('week', local) AS k, count(*) FROM events GROUP BY 1", "local"),
    ("SELECT date_trunc('month', day)::date AS k, count(*) FROM events GROUP BY 1", "day"),
    ("SELECT (at AT TIME ZONE 'Asia/Tokyo')::date AS k, count(*) FROM events GROUP BY 1", "at"),
    ("SELECT id AS k, count(*) OVER (PARTITION BY date_trunc('day', at)) FROM events", "at"),
    ("SELECT coalesce(shop, -1) AS k, count(*) FROM events GROUP BY 1", "shop"),
    ("SELECT coalesce(shop, 100) AS k, count(*) FROM events GROUP BY 1", "shop"),
    ("SELECT coalesce(a.shop, 100) AS k, sum(b.amount) FROM events b JOIN events a ON a.id = b.id GROUP BY 1", "shop"),
    ("SELECT shop::bigint AS k, count(*) FROM events GROUP BY 1", "shop"),
    ("SELECT k, count(*) FROM (SELECT shop FROM events UNION ALL SELECT 7::bigint) s (k) GROUP BY 1", "shop"),
])
def test_index_on_the_column_serves_a_key_made_from_it(events, query, column):
    fill(events, 10000)
    derive(events, query, "k")
    assert missing_indexes(events) == f"CREATE INDEX ON public.events ({column});"
    events.run(missing_indexes(events))
    assert missing_indexes(events) is None
    change(events, "shop = shop + 9, at = at + '40 days', local = local + '40 days', day = day + 40", "id = 500")
    fresh = events.connect()
    with fresh.transaction():
        assert fresh.load("d").message is None
        assert 0 < rows_read(fresh, "events") < 1000
    assert refresh(events) == ("derived", None, 0)


@pytest.mark.parametrize("value", [
    "at::date", "date_trunc('hour', at)", "date_trunc('day', at, 'America/Havana')", "date_trunc('Month', day)",
    "date_trunc('hour', at AT TIME ZONE 'UTC+100')", "(local AT TIME ZONE 'Pacific/Apia')::date", "local::timestamptz",
    "date_trunc('year', local)::date", "day::timestamptz", "coalesce(at::date, day, '2000-01-01')"])
def test_no_row_is_lost_where_the_clock_changes(events, value):
    """Samoa skipped 30 December 2011, and the Marshall Islands repeated most of 30 September 1969."""
    fill(events, 400, indexed=["at", "local", "day"])
    events.run("UPDATE events SET at = CASE WHEN id > 200 THEN timestamptz '1969-09-20' ELSE '2011-12-27' END"
               " + id * interval '1 hour'; UPDATE events SET at = 'infinity' WHERE id IN (7, 8);"
               "UPDATE events SET at = NULL WHERE id IN (14, 15); UPDATE events SET local = at, day = at;"
               f"CREATE VIEW d_query AS SELECT id, sum(shop) OVER (PARTITION BY {value}) FROM events")
    for zone in ("Pacific/Apia", "Pacific/Kwajalein"):
        events.call("register_derived", "d", "d_query", ["id"], time_zone=zone, max_upsert_pct="Infinity")
        events.load("d")
        change(events, "shop = shop + 1", "id % 7 = 0")
        assert_audited(events)


def test_rows_that_a_coalesce_puts_together_stay_together(events):
    fill(events, 50)
    derive(events, "SELECT coalesce(shop, 3) AS k, sum(id) FROM events GROUP BY 1", "k")
    for assignments, condition in [("shop = NULL", "id = 1"), ("shop = 3", "id = 2"), ("shop = 4", "id = 1")]:
        change(events, assignments, condition)
        assert refresh(events)[0] == "derived"


@pytest.mark.parametrize("query", [
    "SELECT to_jsonb(e) ->> 'name' AS k, shop FROM events e",
    "SELECT md5(s::text) AS k FROM (SELECT id, shop FROM events) s",
    "SELECT concat(a.id, to_json(b)) AS k FROM events a LEFT JOIN events b ON b.id = a.shop"])
def test_key_made_from_a_whole_row_goes_by_keys(events, query):
    fill(events, 20)
    derive(events, query, "k")
    change(events, "shop = 99 - id, name = 'new' || id", "id IN (2, 12)")
    assert refresh(events)[0] == "derived"


@pytest.mark.parametrize("query, key", [
    ("SELECT code::text FROM events UNION SELECT name FROM events", "code"),
    ("SELECT name FROM events UNION SELECT code FROM events", "name"),
    ("SELECT shop, day, amount, count(*) FROM events GROUP BY 1, 2, 3", "shop day amount")])
def test_missing_indexes_are_enough_and_none_is_spare(events, query, key):
    derive(events, query, key)
    statements = missing_indexes(events)
    events.run(statements)
    assert missing_indexes(events) is None
    assert statements.count("(shop") <= 1


def test_index_on_a_whole_coalesce_is_enough(events):
    fill(events, 20, indexed=["coalesce(shop, -1)"])
    derive(events, "SELECT coalesce(shop, -1) AS k, count(*) FROM events GROUP BY 1", "k")
    assert missing_indexes(events) is None


def test_rows_of_one_table_are_added_up_in_the_order_of_a_scan(events):
    fill(events, 2000, indexed=["shop"])
    derive(events, "SELECT shop, sum(1 / amount::float8), string_agg(name, '') FROM events GROUP BY 1", "shop")
    change(events, "amount = amount + 1", "id % 500 = 0")
    assert_audited(events)


@pytest.mark.parametrize("value, strategy", [
    ("days_since(day)", "full"), ("days_since(then_ => day)", "full"), ("days_since(day, '2030-01-01')", "keys"),
    ("days_since(until => '2030-01-01', then_ => day)", "keys"), ("concat(name, id, day)", "keys"),
    ("day <@ '[,today)'::text::daterange", "full")])
def test_clock_is_found_in_a_default_argument_and_in_a_range(events, value, strategy):
    events.run("CREATE FUNCTION days_since(then_ date, until date DEFAULT current_date) RETURNS int IMMUTABLE"
               " RETURN until - then_")
    derive(events, f"SELECT id, {value} AS value FROM events", "id")
    assert events.value("SELECT strategy FROM loadguard.explain('d')") == strategy


def test_row_that_a_trigger_skipped_arrives_when_the_trigger_goes(events):
    fill(events, 20)
    derive(events, "SELECT id, shop FROM events", "id")
    events.run("CREATE FUNCTION skip() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';"
               "CREATE TRIGGER skip BEFORE UPDATE ON d FOR EACH ROW EXECUTE FUNCTION skip()")
    change(events, "shop = 99", "id = 3")
    assert events.load("d").rows_updated == 0
    events.run("DROP TRIGGER skip ON d")
    assert "triggers" in refresh(events)[1]


@pytest.mark.parametrize("column, change", [
    ("mood", "ALTER TYPE mood ADD VALUE 'sad'"),
    ("word", "ALTER DOMAIN word DROP CONSTRAINT glad"),
    ("text CHECK (v <> banned())", "DELETE FROM ban")])
def test_reject_arrives_once_the_table_would_take_it(db, column, change):
    db.run("CREATE TYPE mood AS ENUM ('glad'); CREATE DOMAIN word AS text CONSTRAINT glad CHECK (VALUE = 'glad');"
           "CREATE TABLE ban AS SELECT 'sad' AS v;"
           "CREATE FUNCTION banned() RETURNS text STABLE LANGUAGE sql AS 'TABLE public.ban';"
           "CREATE TABLE t (id int PRIMARY KEY, v text); CREATE VIEW d_query AS TABLE t;"
           f"CREATE TABLE d (id int PRIMARY KEY, v {column}); INSERT INTO t VALUES (1, 'glad'), (2, 'sad')")
    db.register("t")
    db.call("register_derived", "d", "d_query", ["id"])
    for _ in range(2):
        assert db.load("d").status == "succeeded"
        assert db.column("SELECT id FROM d_reject WHERE resolved_by_load_id IS NULL") == [2]
    db.run(change)
    assert refresh(db) == ("derived", None, 1)


def test_approve_keeps_a_reset_that_came_after_the_held_load(db):
    db.run("CREATE TABLE i (id int PRIMARY KEY); CREATE VIEW q AS SELECT id FROM i")
    db.register("i")
    db.run("SELECT loadguard.register_derived('d', 'q', key => '{id}')")
    db.load("d")
    db.run("INSERT INTO i_staging VALUES (1)")
    db.load("i")
    held = db.load("d", dry_run=True)
    db.call("reset_bookmark", "d")
    db.call("approve", held.load_id)
    assert db.value("SELECT mode FROM loadguard.load_log WHERE load_id = %s", [db.load("d").load_id]) == "full"
