"""A watermark never lies past a row that may yet come: not in the future, nor within a repeated hour."""

import psycopg
import pytest


def set_up(db, source_type, target_type=None, **options):
    db.run(f"""
        CREATE TABLE t (id int PRIMARY KEY, at {target_type or source_type});
        CREATE TABLE src (id int, at {source_type})""")
    db.register("t", source="src", mode="incremental", watermark_column="at", **{"time_zone": "UTC", **options})


def load(db, *rows, **options):
    for row in rows:
        db.run("INSERT INTO src VALUES (%s, %s)", row)
    db.notices.clear()
    result = db.load("t", **options)
    assert result.status == "succeeded", result.message
    return result


def watermark(db):
    return db.value("SELECT watermark FROM loadguard.refresh_bookmark")


def warnings_of_future(db):
    return sum("in the future" in notice for notice in db.notices)


@pytest.mark.parametrize("types", [("timestamptz",), ("timestamp",), ("date",), ("text",), ("text", "timestamptz")])
def test_future_value_is_loaded_and_does_not_move_it(db, types):
    set_up(db, *types)
    assert load(db, (1, "2025-01-01"), (2, "2099-01-01"), (3, "2098-01-01")).rows_inserted == 3
    assert warnings_of_future(db) == 1
    assert watermark(db).startswith("2025-01-01")
    assert load(db, (4, "2025-01-02")).rows_inserted == 1
    assert watermark(db).startswith("2025-01-02")


def test_in_a_psa(db):
    db.run("CREATE TABLE src (id int, at timestamptz)")
    db.call("register_psa", "t", "src", ["id"], order_by=["at"], watermark_column="at")
    assert load(db, (1, "2025-01-01"), (2, "2099-01-01")).rows_inserted == 2
    assert warnings_of_future(db) == 1
    assert load(db, (3, "2025-01-02")).rows_inserted == 1


@pytest.mark.parametrize("column_type", ["timestamp", "text"])
@pytest.mark.parametrize("zone", ["Pacific/Kiritimati", "Pacific/Pago_Pago"])
def test_time_without_a_zone_is_read_in_the_targets(db, column_type, zone):
    set_up(db, column_type, time_zone=zone)
    past, future = db.row("""
        SELECT (local - interval '5 min')::text AS past, (local + interval '2 h')::text AS future
        FROM timezone(%s, now()) local""", [zone])
    load(db, (1, past))
    assert (watermark(db), warnings_of_future(db)) == (past, 0)
    load(db, (2, future))
    assert (watermark(db), warnings_of_future(db)) == (past, 1)


@pytest.mark.parametrize("suffix, hours, is_future", [
    ("Z", -1, False), ("Z", 1, True), ("+05:30", 5, False), ("+0530", 6, True), (".25-08", -7, True)])
def test_text_with_a_zone_of_its_own(db, suffix, hours, is_future):
    set_up(db, "text", time_zone="Asia/Tokyo")
    load(db, (1, db.value("""SELECT to_char(timezone('UTC', now()) + %s * interval '1 h', 'YYYY-MM-DD"T"HH24:MI:SS')""",
                          [hours]) + suffix))
    assert (watermark(db) is None, warnings_of_future(db)) == (is_future, is_future)


def test_effective_at_is_not_the_loads_start(db):
    set_up(db, "date")
    load(db, (1, "2025-01-01"), effective_at="2020-01-01")
    assert (watermark(db), warnings_of_future(db)) == ("2025-01-01", 0)


def test_stored_watermark_in_the_future_blocks_nothing(db):
    set_up(db, "date")
    load(db, (1, "2025-01-01"))
    db.run("UPDATE loadguard.target_state SET watermark = '2099-01-01'")
    assert load(db, (2, "2025-01-02")).rows_inserted == 1
    assert watermark(db) == "2025-01-02"


def test_stored_watermark_in_the_future_is_forgotten_even_by_an_empty_load(db):
    set_up(db, "date")
    load(db)
    db.run("UPDATE loadguard.target_state SET watermark = '2099-01-01'")
    load(db)
    assert watermark(db) is None


def test_reset_bookmark_refuses_the_future(db):
    set_up(db, "date")
    with pytest.raises(psycopg.errors.InvalidParameterValue, match="watermark is in the future"):
        db.call("reset_bookmark", "t", watermark="2099-01-01")


def test_approve_and_undo(db):
    set_up(db, "date")
    load(db, (1, "2025-01-01"))
    db.run("INSERT INTO src VALUES (2, '2025-01-02'), (3, '2099-01-01')")
    held = db.load("t", dry_run=True)
    db.notices.clear()
    (approved,) = db.call("approve", held.load_id)
    assert (approved.rows_inserted, watermark(db), warnings_of_future(db)) == (2, "2025-01-02", 1)
    (undone,) = db.call("undo", approved.load_id)
    assert watermark(db) == "2025-01-01"
    db.call("undo", undone.load_id)
    assert watermark(db) == "2025-01-02"


def test_retry(db):
    set_up(db, "date")
    db.run("ALTER TABLE t ADD CONSTRAINT small CHECK (id < 2)")
    assert load(db, (1, "2025-01-01"), (2, "2099-01-01")).rows_rejected == 1
    db.run("ALTER TABLE t DROP CONSTRAINT small")
    assert db.call("retry_rejects", "t")[0].rows_inserted == 1
    assert watermark(db) == "2025-01-01"


@pytest.mark.parametrize("column_type, zone, first, second, stays_at, later", [
    ("timestamp", "Europe/Paris", "2025-10-26 02:50", "2025-10-26 02:10", "2025-10-26 02:00:00", "2025-10-26 03:00:00"),
    ("text", "Europe/Paris", "2025-10-26T02:50", "2025-10-26T02:00", "2025-10-26T02", "2025-10-26T03:00"),
    ("timestamp", "Australia/Lord_Howe", "2025-04-06 01:50", "2025-04-06 01:31", "2025-04-06 01:30:00",
     "2025-04-06 02:00:00"),
])
def test_repeated_hour(db, column_type, zone, first, second, stays_at, later):
    set_up(db, column_type, time_zone=zone)
    load(db, (1, first))
    assert watermark(db) == stays_at
    assert load(db, (2, second)).rows_inserted == 1
    load(db, (3, later))
    assert watermark(db) == later


def test_skipped_hour_is_left_alone(db):
    set_up(db, "timestamp", time_zone="Europe/Paris")
    load(db, (1, "2025-03-30 02:30"))
    assert watermark(db) == "2025-03-30 02:30:00"


@pytest.mark.parametrize("target_type", ["timestamptz", "timestamp"])
def test_number_that_feeds_a_time_counts_as_that_time(db, target_type):
    set_up(db, "bigint", target_type, epoch_unit="ms", lookback="1 day", time_zone="America/Los_Angeles")
    day, a_minute_ago = 86_400_000, db.value("SELECT extract(epoch FROM now())::bigint * 1000 - 60000")
    load(db, (1, 10 * day), (2, 50_000 * day))
    assert watermark(db).startswith("1970-01-11 00:00:00") and warnings_of_future(db) == 1
    load(db, (3, 8 * day), (4, 9 * day))
    assert db.column("SELECT id FROM t ORDER BY id") == [1, 2, 4]
    db.run("DELETE FROM src WHERE id = 2")
    load(db, (5, a_minute_ago))
    assert warnings_of_future(db) == 0 and not watermark(db).startswith("1970")


@pytest.mark.parametrize("first, future, later, options", [
    ('"2025-01-01"', '"2099-01-01"', '"2025-01-02"', {}), (1735689600, 4070908800, 1735776000, {"epoch_unit": "s"})])
def test_key_of_a_payload(db, first, future, later, options):
    db.run("CREATE TABLE t (id int PRIMARY KEY, at timestamptz); CREATE TABLE src (body jsonb)")
    db.register("t", source="src", mode="incremental", payload_column="body", watermark_column="at", time_zone="UTC",
                **options)
    for id, at in enumerate([first, future, later]):
        db.run("INSERT INTO src VALUES (%s)", [f'{{"id": {id}, "at": {at}}}'])
        assert load(db).rows_inserted == 1
    assert (watermark(db), warnings_of_future(db)) == ("2025-01-02 00:00:00+00", 1)


def test_repeated_hour_in_a_psa(db):
    db.run("CREATE TABLE src (id int, at timestamp)")
    db.call("register_psa", "t", "src", ["id"], order_by=["at"], watermark_column="at", time_zone="Europe/Paris")
    load(db, (1, "2025-10-26 02:50"))
    assert watermark(db) == "2025-10-26 02:00:00"
    assert load(db, (2, "2025-10-26 02:10")).rows_inserted == 1
