"""epoch_unit and on_rounding mean the same for typed, text and JSON sources."""

import json

import psycopg
import pytest

SOURCES = ["typed", "text", "json"]
NUMBERS = ("int", "bigint", "numeric", "real", "float8")


class Rejected:
    """Equals the outcome of a conversion reject whose detail has these words."""

    def __init__(self, words):
        self.words = words

    def __eq__(self, outcome):
        return outcome.startswith("conversion: ") and self.words in outcome

    def __repr__(self):
        return f"Rejected({self.words!r})"


def convert(db, source, from_type, to_type, value, **options):
    """Loads one value, and returns it as stored, or else the reason and detail of its reject."""
    with db.connection.transaction(force_rollback=True):
        db.run("SET LOCAL TimeZone = 'UTC'")
        db.run(f"CREATE TABLE t (id int PRIMARY KEY, v {to_type})")
        if source == "json":
            db.run("CREATE TABLE l (doc jsonb)")
            is_number = from_type in NUMBERS and value[-1].isdigit()
            db.run("INSERT INTO l VALUES (%s)", [f'{{"id": 1, "v": {value if is_number else json.dumps(value)}}}'])
            options["payload_column"] = "doc"
        else:
            db.run(f"CREATE TABLE l (id int, v {from_type if source == 'typed' else 'text'})")
            db.run("INSERT INTO l VALUES (1, %s)", [value])
        db.register("t", source="l", mode="incremental", time_zone="Asia/Tokyo", **options)
        db.load("t")
        return db.value("SELECT v::text FROM t UNION ALL SELECT reject_reason || ': ' || reject_detail FROM t_reject")


@pytest.mark.parametrize("source", SOURCES)
def test_a_number_counts_from_1970_in_utc(db, source):
    cases = [
        ("s", "int", "1700000000", "timestamp", "2023-11-14 22:13:20"),
        ("s", "bigint", "1700000000", "timestamptz", "2023-11-14 22:13:20+00"),
        ("s", "float8", "1700000000.123456", "timestamp", "2023-11-14 22:13:20.123456"),
        ("s", "numeric", "-0.5", "timestamp", "1969-12-31 23:59:59.5"),
        ("ms", "bigint", "1700000000123", "timestamp", "2023-11-14 22:13:20.123"),
        ("ms", "bigint", "1700000000623", "timestamp(0)", "2023-11-14 22:13:21"),
        ("ms", "bigint", "253402300799999", "timestamp", "9999-12-31 23:59:59.999"),
        ("us", "bigint", "1700000000123457", "timestamptz", "2023-11-14 22:13:20.123457+00"),
        ("ns", "bigint", "1700000000123456789", "timestamp", "2023-11-14 22:13:20.123457"),
        ("ms", "int", "19675", "date", "2023-11-14"),
        ("ms", "int", "-1", "date", "1969-12-31"),
        ("ms", "numeric", "Infinity", "timestamp", "infinity"),
        ('{"V": "ms", "other": "s"}', "bigint", "1000", "timestamp", "1970-01-01 00:00:01"),
        ('{"other": "s"}', "int", "1", "date", "1970-01-02"),
        ('{"other": "s"}', "bigint", "1000", "timestamp", Rejected("set epoch_unit")),
        (None, "bigint", "1700000000", "timestamptz", Rejected("set epoch_unit")),
        (None, "int", "19675", "date", Rejected("set epoch_unit")),
        ("s", "bigint", "1700000000123", "timestamp", Rejected("after the year 9999")),
        ("s", "bigint", "1700000000", "date", Rejected("a date counts days")),
        ("s", "numeric", "1.5", "date", Rejected("whole number of days")),
        ("s", "bigint", "9223372036854775807", "timestamp", Rejected("out of range")),
        ("ns", "numeric", "1" + "0" * 40, "timestamp", Rejected("out of range")),
        ("us", "bigint", "-9223372036854775808", "timestamp", Rejected("out of range")),
        ("s", "numeric", "NaN", "timestamp", Rejected("NaN")),
    ]
    assert [convert(db, source, from_type, to_type, value, epoch_unit=unit)
            for unit, from_type, value, to_type, _ in cases] == [case[-1] for case in cases]


def test_dates_in_text_stay_dates(db):
    def read(value, to_type, unit):
        return convert(db, "text", "text", to_type, value, epoch_unit=unit)

    assert read("2025-03-04 10:00", "timestamptz", "ms") == "2025-03-04 01:00:00+00"
    assert read("20250304", "date", "s") == "2025-03-04"
    assert read("20250304", "timestamp", "ms") == "2025-03-04 00:00:00"
    assert read("20250304", "timestamp", "s") == Rejected("could be a date")
    assert read(" 86400000 ", "timestamp", "ms") == "1970-01-02 00:00:00"


def test_retry_reads_a_number_once_it_has_a_unit(db):
    db.run("CREATE TABLE t (id int PRIMARY KEY, at timestamp); CREATE TABLE l AS SELECT 1 AS id, 20250304 AS at")
    db.register("t", source="l", mode="incremental")
    assert db.load("t").rows_rejected == 1
    db.call("retry_rejects", "t")
    assert db.rows("SELECT FROM t") == []
    db.register("t", epoch_unit="s")
    db.call("retry_rejects", "t")
    assert db.value("SELECT at::text FROM t") == "1970-08-23 09:05:04"


ROUNDED = [
    ("numeric", "1.25", "numeric(5,1)", "1.3"),
    ("numeric", "1.005", "money", "$1.01"),
    ("numeric", "16777217", "real", "1.6777216e+07"),
    ("bigint", "9007199254740993", "float8", "9.007199254740992e+15"),
    ("float8", "0.123456789", "real", "0.12345679"),
    ("numeric", "0.12345678901234567891", "float8", "0.12345678901234568"),
    ("timestamp", "2025-03-04 10:00:00.6", "timestamp(0)", "2025-03-04 10:00:01"),
    ("timestamptz", "2025-03-04 10:00:00.1234Z", "timestamptz(3)", "2025-03-04 10:00:00.123+00"),
    ("time", "10:00:00.26", "time(1)", "10:00:00.3"),
    ("interval", "1.26 seconds", "interval(1)", "00:00:01.3"),
    ("numeric[]", "{1,1.25}", "numeric(5,1)[]", "{1.0,1.3}"),
    ("numeric[]", "{NULL,16777217}", "real[]", "{NULL,1.6777216e+07}"),
]
EXACT = [
    ("numeric", "1.2000", "numeric(5,1)", "1.2"),
    ("numeric", "3.0", "int", "3"),
    ("numeric", "1.50", "money", "$1.50"),
    ("numeric", "0.1", "real", "0.1"),
    ("numeric", "1234567", "real", "1.234567e+06"),
    ("numeric", "0.30000000000000004", "float8", "0.30000000000000004"),
    ("numeric", "9223372036854775808", "float8", "9.223372036854776e+18"),
    ("numeric", "NaN", "float8", "NaN"),
    ("numeric", "0", "float8", "0"),
    ("timestamp", "2025-03-04 10:00:00.120000000", "timestamp(2)", "2025-03-04 10:00:00.12"),
    ("timestamp", "2025-03-04 00:00:00", "date", "2025-03-04"),
    ("interval", "1 year 2 seconds", "interval(0)", "1 year 00:00:02"),
    ("numeric[]", "{0.1,NULL}", "real[]", "{0.1,NULL}"),
]


@pytest.mark.parametrize("source", SOURCES)
def test_on_rounding(db, source):
    def outcomes(cases, **options):
        return [convert(db, source, from_type, to_type, value, **options) for from_type, value, to_type, _ in cases]

    assert outcomes(ROUNDED) == [case[-1] for case in ROUNDED]
    assert outcomes(ROUNDED, on_rounding="reject") == [Rejected("cannot be stored as it came")] * len(ROUNDED)
    assert outcomes(EXACT, on_rounding="reject") == [case[-1] for case in EXACT]


@pytest.mark.parametrize("source", SOURCES)
def test_on_rounding_of_counts(db, source):
    def read(value, to_type, unit):
        return convert(db, source, "bigint", to_type, value, epoch_unit=unit, on_rounding="reject")

    assert read("1000001000", "timestamp", "ns") == "1970-01-01 00:00:01.000001"
    assert read("1000001001", "timestamp", "ns") == Rejected("parts of a microsecond")
    assert read("1500", "timestamp(0)", "ms") == Rejected("cannot be stored as it came")


@pytest.mark.parametrize("source", ["text", "json"])
def test_on_rounding_of_nanoseconds_in_text(db, source):
    value = "2025-03-04 10:00:00.123456001"
    assert convert(db, source, "text", "timestamp", value) == "2025-03-04 10:00:00.123456"
    assert convert(db, source, "text", "timestamp", value, on_rounding="reject") == Rejected("parts of a microsecond")


def test_on_rounding_of_casts(db):
    for from_type, value, to_type in [("numeric", "2.4", "int"), ("real", "2.5", "bigint"),
                                      ("timestamp", "2025-03-04 10:00", "date"), ("money", "1.25", "numeric(5,1)")]:
        assert convert(db, "typed", from_type, to_type, value, on_rounding="reject") == Rejected("as it came")
    assert convert(db, "typed", "numeric", "int", "2.4") == "2"


@pytest.mark.parametrize("column, fraction, whole", [
    ("id numeric", "2.4", "3.0"), ("id float8", "2.4", "3"), ("id real", "1.5", "3"), ("id text", "2.4", "3.0"),
    ("doc jsonb", '{"id": 2.4}', '{"id": 3.0}'), ("doc jsonb", '{"id": "2.4"}', '{"id": "3"}'),
])
def test_a_fraction_never_rounds_into_an_integer_key(db, column, fraction, whole):
    db.run("CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (2, 'kept')")
    db.run(f"CREATE TABLE l ({column}, v text); INSERT INTO l VALUES (%s, 'wrong'), (%s, 'new')", [fraction, whole])
    db.register("t", source="l", mode="incremental", payload_column="doc" if "doc" in column else None)
    db.load("t")
    db.call("retry_rejects", "t")
    assert db.rows("SELECT id, v FROM t ORDER BY id") == [(2, "kept"), (3, "new")]
    assert set(db.column("SELECT reject_reason FROM t_reject")) == {"conversion"}


@pytest.mark.parametrize("option, value", [
    ("epoch_unit", "days"), ("epoch_unit", '{"at": "minutes"}'), ("epoch_unit", '{"at": 1}'), ("epoch_unit", "{}"),
    ("epoch_unit", '{"at": '), ("on_rounding", "round"),
])
def test_invalid_options_are_refused(db, option, value):
    db.run("CREATE TABLE t (id int PRIMARY KEY, at timestamp)")
    with pytest.raises(psycopg.errors.InvalidParameterValue, match=f"invalid value for {option}"):
        db.register("t", **{option: value})


def test_in_a_psa(db):
    db.run("""CREATE TABLE p (id int, at timestamp, day date, n numeric(5,1));
              CREATE TABLE l (id numeric, at bigint, day int, n numeric);
              INSERT INTO l VALUES (1, 1500, 1, 1.2), (2, 1500, 1, 1.25), (3.4, 1500, 1, 1.2)""")
    db.call("register_psa", "p", "l", ["id"], consume_source=True, epoch_unit="ms", on_rounding="reject")
    db.load("p")
    assert db.rows("SELECT id, at::text, day::text, n::text FROM p") == [
        (1, "1970-01-01 00:00:01.5", "1970-01-02", "1.2")]
    assert db.column("SELECT reject_reason FROM p_reject") == ["conversion"] * 2


def test_a_fraction_never_rounds_into_the_integer_key_of_a_psa(db):
    db.run("CREATE TABLE p (id int, v int); CREATE TABLE l (id, v) AS VALUES (2.4, 1), (3.0, 1)")
    db.call("register_psa", "p", "l", ["id"], consume_source=True)
    db.load("p")
    db.call("retry_rejects", "p")
    assert db.rows("SELECT id, v FROM p") == [(3, 1)]
    assert set(db.column("SELECT reject_reason FROM p_reject")) == {"conversion"}


@pytest.mark.parametrize("event", ["2.4, 'D', NULL", "3, 'U', 2.4"], ids=["delete", "previous key"])
def test_a_fraction_never_rounds_into_a_key_that_is_deleted(db, event):
    db.run("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (2)")
    db.run(f"CREATE TABLE l (id numeric, op text, old_id numeric); INSERT INTO l VALUES ({event})")
    db.register("t", source="l", mode="incremental", delete_flag="op", previous_key=["old_id"])
    assert db.load("t").rows_rejected == 1
    db.call("retry_rejects", "t")
    assert db.column("SELECT id FROM t") == [2]
