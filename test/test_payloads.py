"""JSON payloads in each format. The Debezium messages are written from its documentation."""

import base64
import hashlib
import json
import uuid

import pytest

from support.steering import content, counts, refused

UNAVAILABLE = "__debezium_unavailable_value"
NO_LIMITS = {f"max_{what}_pct": "Infinity" for what in ("upsert", "delete", "reject")}


def make_feed(db, payload_format, columns="id int PRIMARY KEY, v text", payload_type="jsonb", **options):
    db.run(f"CREATE TABLE t ({columns}); CREATE TABLE l (seq serial, doc {payload_type})")
    db.register("t", **{"source": "l", "mode": "incremental", "consume_source": True, "order_by": ["seq"],
                        "payload_column": "doc", "payload_format": payload_format, **NO_LIMITS, **options})


def land(db, *payloads):
    for payload in payloads:
        db.run("INSERT INTO l (doc) VALUES (%s)", [json.dumps(payload) if isinstance(payload, dict) else payload])


def feed(db, *payloads, table="t"):
    land(db, *payloads)
    return db.load(table)


def rejects(db):
    return db.rows("SELECT reject_reason, reject_detail FROM t_reject ORDER BY (source_row::jsonb->>'seq')::int")


def check_values(db, payload_format, cases, message_of, **options):
    """Each case is a type, the column's part of a message, and its value as text or else words of its reject."""
    db.run("SET TimeZone = 'UTC'")
    columns = ", ".join(f"c{i} {case[0]}" for i, case in enumerate(cases))
    make_feed(db, payload_format, f"id int PRIMARY KEY, {columns}", time_zone="Asia/Tokyo", **options)
    feed(db, *(message_of(i, f"c{i}", *case[1:-1]) for i, case in enumerate(cases)))
    wrong = []
    for i, (*case, expected) in enumerate(cases):
        stored = db.column(f"SELECT c{i}::text FROM t WHERE id = {i}")
        details = db.column(f"SELECT reject_detail FROM t_reject WHERE id = {i} AND reject_reason = 'conversion'")
        is_reject = isinstance(expected, list)
        if not (len(details) == 1 and expected[0] in details[0] and not stored if is_reject else stored == [expected]):
            wrong.append((case, stored, details))
    assert wrong == []


def wal(action, row=None, identity=None, table="t", **fields):
    message = {"action": action, "schema": "public", "table": table, **fields}
    for part, values in (("columns", row), ("identity", identity)):
        if values is not None:
            message[part] = [{"name": name, "value": value} for name, value in values.items()]
    return message


def change(op, after=None, before=None, lsn=1, table="t", fields=None):
    source = {"version": "3.0.0.Final", "connector": "postgresql", "name": "shop", "ts_ms": 1700000000000 + lsn,
              "db": "shop", "schema": "public", "table": table, "txId": 7, "lsn": lsn}
    message = {"before": before, "after": after, "source": source, "op": op, "ts_ms": 5}
    if fields is None:
        return message
    row = {"type": "struct", "fields": [{"field": name, **field} for name, field in fields.items()]}
    return {"schema": {"type": "struct", "fields": [{**row, "field": "before"}, {**row, "field": "after"}]},
            "payload": message}


def logical(literal, name, **parameters):
    return {"type": literal, "name": name if "." in name[:4] else f"io.debezium.{name}", "parameters": parameters}


def encoded(data):
    return base64.b64encode(data).decode()


def unscaled(number):
    return encoded(number.to_bytes(number.bit_length() // 8 + 1, "big", signed=True))


# The 'row' format


@pytest.mark.parametrize("payload_type", ["json", "jsonb", "text", "varchar"])
def test_absent_key_is_unchanged_and_null_is_null(db, payload_type):
    make_feed(db, "row", "id int PRIMARY KEY, v text, w int DEFAULT 5", payload_type)
    feed(db, {"id": 1, "v": "a", "w": 1}, {"id": 2, "v": "b", "w": 2}, {"id": 2, "w": 3}, {"id": 3, "v": "c"})
    feed(db, {"id": 1, "v": None})
    assert content(db, "id, v, w") == [(1, None, 1), (2, "b", 3), (3, "c", 5)]
    assert db.value("SELECT count(*) FROM l") == 0


def test_row_values(db):
    db.run("CREATE TYPE pair AS (n int, s text); CREATE DOMAIN positive AS int CHECK (VALUE > 0)")
    check_values(db, "row", [
        ("bigint", "9007199254740993", "9007199254740993"),
        ("bigint", "-9223372036854775808", "-9223372036854775808"),
        ("bigint", "9223372036854775808", ["out of range"]),
        ("smallint", "40000", ["out of range"]),
        ("numeric", "0.123456789012345678901234567890", "0.123456789012345678901234567890"),
        ("numeric(5,2)", "1.5", "1.50"),
        ("numeric", '"1.234,5"', "1234.5"),
        ("float8", "1.5e300", "1.5e+300"),
        ("int", "3.0", "3"),
        ("int", "3.7", ["not a whole number"]),
        ("int", '" n/a "', None),
        ("int", "true", ["not a number"]),
        ("positive", "0", ["positive"]),
        ("boolean", '"yes"', "true"),
        ("boolean", "false", "false"),
        ("text", '" n/a "', " n/a "),
        ("text", "1.50", "1.50"),
        ("text", '{"a":[1]}', '{"a": [1]}'),
        ("varchar(2)", '"abc"', ["too long"]),
        ("date", '"03/04/2025"', "2025-04-03"),
        ("date", "20250304", ["epoch_unit"]),
        ("date[]", "[1700000101]", ["has numbers"]),
        ("time", '["10:00"]', ["not a single value"]),
        ("timestamptz", '"2025-03-04 09:00"', "2025-03-04 00:00:00+00"),
        ("jsonb", '"123"', '"123"'),
        ("jsonb", '{"a": 1.10}', '{"a": 1.10}'),
        ("jsonb", "null", None),
        ("text[]", r'["a\"b", null, "NULL"]', r'{"a\"b",NULL,"NULL"}'),
        ("int[]", "[[1, 2], [3, 4]]", "{{1,2},{3,4}}"),
        ("pair", '{"n": 1, "s": "x y"}', '(1,"x y")'),
    ], lambda key, column, value: f'{{"id": {key}, "{column}": {value}}}',
        decimal_mark=",", date_order="DMY", null_strings=["n/a"])


def test_keys_match_as_column_names_do(db):
    make_feed(db, "row", "id int PRIMARY KEY, unit_price int", on_new_column="ignore")
    feed(db, {"ID": 1, "Unit Price": 1}, {"id": 3, "unitPrice": 3, "UNIT_PRICE": 4},
         {"id": 2, "unitPrice": 9, "unit_price": 2})
    assert content(db, "id, unit_price") == [(1, 1), (2, 2)]
    ((reason, detail),) = rejects(db)
    assert reason == "conversion" and "cannot tell whether" in detail


def test_row_with_flag_marker_and_previous_key(db):
    make_feed(db, "row", delete_flag="op", unchanged_marker="same", previous_key=["was"])
    feed(db, {"id": 1, "v": "a"}, {"id": 2, "v": "b"})
    feed(db, {"id": 1, "op": "D"}, {"id": 3, "was": 2, "v": "same", "op": "U"}, {"id": 4, "v": "same"})
    assert content(db) == [(3, "b")]
    assert [reason for reason, _ in rejects(db)] == ["existence"]


def test_a_delete_needs_no_payload_where_the_landing_has_the_key(db):
    db.run("CREATE TABLE t (id int PRIMARY KEY, v text); CREATE TABLE l (seq int, id int, op text, doc jsonb)")
    db.run("""INSERT INTO l VALUES (1, 1, 'I', '{"v": "a"}'), (2, 2, 'I', '{"v": "b"}'), (3, 1, 'D', NULL)""")
    db.register("t", source="l", mode="incremental", order_by=["seq"], delete_flag="op", payload_column="doc")
    assert db.load("t").rows_rejected == 0
    assert content(db) == [(2, "b")]


def added_columns(db):
    return dict(db.rows("SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute"
                        " WHERE attrelid = 't'::regclass AND attnum > 2 AND attname !~ '^row_'"))


def test_new_keys_become_columns_that_take_their_values(db):
    make_feed(db, "row", on_new_column="add")
    load = feed(db, {"id": 1, "n": 1, "b": True, "s": None, "j": [1], "mixed": 1},
                {"id": 2, "N": 2.5, "s": "x", "j": {"a": 1}, "mixed": "one"}, {"id": 3, "k" * 64: 1}, {"id": 4, "": 1})
    assert counts(load) == ("succeeded", 2, 0, 0, 2)
    assert added_columns(db) == {"n": "numeric", "b": "boolean", "s": "text", "j": "jsonb", "mixed": "text"}
    assert content(db, "id, n, b, s, mixed") == [(1, 1, True, None, "1"), (2, 2.5, None, "x", "one")]


def test_a_new_key_fails_the_load_by_default(db):
    make_feed(db, "row")
    load = feed(db, {"id": 1, "colour": "red"})
    assert load.status == "failed" and "colour" in load.message
    assert db.value("SELECT count(*) FROM l") == 1


def test_keys_that_are_data_can_be_ignored(db):
    make_feed(db, "row", on_new_column="ignore")
    db.run("INSERT INTO l (doc) SELECT jsonb_build_object('id', g, 'v', g, repeat(g::text, 50), 1)"
           " FROM generate_series(1, 5000) g")
    assert counts(db.load("t")) == ("succeeded", 5000, 0, 0, 0)
    assert db.value("SELECT count(*) FROM t WHERE v = id::text") == 5000


# Bad input

NOT_OBJECTS = {'{"id": 1': "invalid input syntax", "[1]": "not a JSON object", '"text"': "not a JSON object",
               "7": "not a JSON object", r'{"id": 1, "v": "\u0000"}': "Unicode escape",
               "[" * 100_000: "cannot be read", '{"id": 1e999999}': "cannot be read"}
BAD = {
    "row": [("null", "not a JSON object"), (None, "not a JSON object")],
    "wal2json": [
        (wal("X", identity={"id": 1}), 'unknown action "X"'), (wal("d", identity={"id": 1}), 'unknown action "d"'),
        (wal(None, {"id": 1, "v": "x"}), "unknown action null"), ({"id": 1}, 'no "action"'),
        ({"change": [{"kind": "delete"}]}, "'format-version', '2'"), (wal("D"), 'no "identity"'),
        (wal("U", identity={"id": 1}), '"columns"'), (None, "not a JSON object"),
        ({**wal("D"), "identity": [{"name": "id", "value": 1}, {"name": "v"}]}, 'without "name" or "value"'),
        ({**wal("D"), "identity": [{"name": "id", "value": 1}, {"name": "id", "value": 2}]}, "cannot tell"),
    ],
    "debezium": [
        (change("x", before={"id": 1}), 'unknown op "x"'), (change("delete", before={"id": 1}), "unknown op"),
        (change("d"), '"before"'), (change("u", before={"id": 1}), '"after"'), ({"id": 1, "v": "x"}, 'no "op"'),
        (change("c", '{"id": 1}'), '"after"'), ({"schema": None, "payload": 1}, "not a JSON object"),
    ],
}


def insert_in(payload_format, row, **fields):
    if payload_format == "row":
        return row
    return wal("I", row, **fields) if payload_format == "wal2json" else change("c", row, **fields)


@pytest.mark.parametrize("payload_format", BAD)
def test_bad_payload_is_kept_whole_and_stops_nothing(db, payload_format):
    make_feed(db, payload_format, payload_type="text")
    feed(db, insert_in(payload_format, {"id": 1, "v": "kept"}))
    bad = [*NOT_OBJECTS.items(), *BAD[payload_format]]
    load = feed(db, *(payload for payload, _ in bad), insert_in(payload_format, {"id": 2, "v": "after"}))

    assert counts(load) == ("succeeded", 1, 0, 0, len(bad))
    assert content(db) == [(1, "kept"), (2, "after")]
    assert [(reason, words if words in detail else detail) for (reason, detail), (_, words) in zip(rejects(db), bad)] \
        == [("conversion", words) for _, words in bad]
    kept = db.column("SELECT source_row::jsonb->>'doc' FROM t_reject ORDER BY (source_row::jsonb->>'seq')::int")
    assert kept == [json.dumps(payload) if isinstance(payload, dict) else payload for payload, _ in bad]
    db.call("retry_rejects", "t")
    assert content(db) == [(1, "kept"), (2, "after")]
    assert db.value("SELECT count(*) FROM l") == 0


def test_values_that_raise_spoil_only_their_own_events(db):
    make_feed(db, "row", "id int PRIMARY KEY, a inet, b inet", "text")
    db.run("""INSERT INTO l (doc) SELECT CASE WHEN g % 7 = 0 THEN '{' ELSE json_build_object('id', g,
                'a', CASE WHEN g % 3 = 0 THEN 'bad' ELSE '::' || g END,
                'b', CASE WHEN g % 5 = 0 THEN 'bad' ELSE '::' || g END)::text END FROM generate_series(1, 600) g""")
    good = [key for key in range(1, 601) if key % 3 and key % 5 and key % 7]
    assert db.load("t").rows_rejected == 600 - len(good)
    assert db.column("SELECT id FROM t WHERE a = ('::' || id)::inet AND b = a ORDER BY id") == good


@pytest.mark.parametrize("options, message", [
    ({"payload_format": "avro"}, "invalid value for payload_format"),
    ({"payload_format": "wal2json", "payload_column": None}, "needs a payload_column"),
    ({"payload_table": "public.t"}, "payload_table needs payload_format"),
    ({"payload_format": "wal2json", "payload_table": "t"}, "invalid value for payload_table"),
    ({"payload_format": "debezium", "unchanged_marker": "hex:zz"}, "invalid value for unchanged_marker"),
    ({"payload_column": "seq"}, "is of type integer"),
])
def test_options_that_cannot_work_are_refused(db, options, message):
    db.run("CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE l (seq int, doc jsonb)")
    with refused(message):
        db.register("t", **{"source": "l", "mode": "incremental", "payload_column": "doc", **options})


# payload_table


@pytest.mark.parametrize("payload_format", ["wal2json", "debezium"])
@pytest.mark.parametrize("pattern, taken", [
    ("public.t", ["t"]), ("public.t*", ["t", "t_2025", "t_2025_x"]), ("*.t_*5", ["t_2025"]), ('public."T"', ["T"]),
])
def test_payload_table_reads_and_consumes_its_own(db, payload_format, pattern, taken):
    tables = ["t", "T", "t_2025", "t_2025_x", "at"]
    make_feed(db, payload_format, payload_table=pattern)
    feed(db, *(insert_in(payload_format, {"id": key, "v": table} if table in taken else {"other": 1}, table=table)
               for key, table in enumerate(tables)))
    assert db.column("SELECT v FROM t ORDER BY id") == taken
    assert db.value("SELECT count(*) FROM l") == len(tables) - len(taken)


def test_events_of_no_table_are_rejected_under_payload_table(db):
    make_feed(db, "wal2json", payload_table="public.t")
    feed(db, wal("I", {"id": 1}), {"action": "T"}, {**wal("D", identity={"id": 1}), "schema": None})
    assert content(db) == [(1, None)]
    assert ["payload_table needs" in detail for _, detail in rejects(db)] == [True, True]


def test_several_tables_without_payload_table_warn(db):
    make_feed(db, "wal2json")
    feed(db, wal("I", {"id": 1}), wal("I", {"id": 2}))
    assert not any("more than one table" in notice for notice in db.notices)
    feed(db, wal("I", {"id": 3}), wal("I", {"id": 4}, table="u"))
    assert any("public.t and public.u" in notice for notice in db.notices)


# wal2json. test_wal2json.py has its real output.


def test_wal2json_operations(db):
    make_feed(db, "wal2json", "id int PRIMARY KEY, v text, n int")
    feed(db, wal("I", {"id": 9}), wal("T"), {"action": "B"},
         *(wal("I", {"id": key, "v": f"large {key}", "n": 0}) for key in (1, 2, 3)), {"action": "C"})
    load = feed(db, {"action": "M", "prefix": "p", "content": "x"},
                wal("U", {"id": 1, "n": 1}, {"id": 1}),
                wal("U", {"id": 4, "n": 2}, {"id": 2}),
                wal("D", identity={"id": 3}),
                wal("U", {"n": 5}, {"id": 5, "v": "from a full identity", "n": 4}),
                wal("U", {"id": 6, "n": 6}, {"id": 6}))
    assert content(db, "id, v, n") == [(1, "large 1", 1), (4, "large 2", 2), (5, "from a full identity", 5)]
    assert load.rows_rejected == 1 and rejects(db)[0].reject_reason == "existence"


def test_wal2json_values_are_the_servers_own(db):
    db.run("CREATE TYPE mood AS ENUM (' sad ', '', 'n/a')")
    check_values(db, "wal2json", [
        ("mood", " sad ", " sad "), ("mood", "", ""), ("mood", "n/a", "n/a"), ("tsvector", "", ""),
        ("bytea", "00ff", r"\x00ff"), ("bytea", "", r"\x"), ("bytea", r"\x00", r"\x00"), ("bytea", "0g", ["hex"]),
        ("json", ' {"b":1,  "a":2} ', ' {"b":1,  "a":2} '), ("jsonb", '"s"', '"s"'), ("jsonb", "null", "null"),
        ("numeric", 1.5, "1.5"), ("numeric", "1.500", "1.500"), ("numeric", "NaN", "NaN"), ("float8", "-0", "-0"),
        ("money", "$1,234.50", "$1,234.50"), ("interval", "00:00:01.5", "00:00:01.5"),
        ("timestamptz", "0044-03-15 10:00:00+00:53:28 BC", "0044-03-15 09:06:32+00 BC"),
        ("date", "03/04/2025", ["date_order"]), ("date[]", "{03/04/2025}", ["date_order"]),
    ], lambda key, column, value: wal("I", {"id": key, column: value}), decimal_mark=",", null_strings=["n/a"])


def test_wal2json_position(db):
    make_feed(db, "wal2json", "id int PRIMARY KEY, v text, lsn pg_lsn, xid bigint", order_by=["lsn", "xid"])
    feed(db, wal("I", {"id": 1, "v": "new"}, lsn="0/10000000", xid=8),
         wal("I", {"id": 1, "v": "old"}, lsn="0/9F", xid=9),
         wal("D", identity={"id": 2}, lsn="0/20", xid=3))
    feed(db, wal("I", {"id": 2, "v": "late"}, lsn="0/10", xid=2))
    assert content(db, "id, v, lsn, xid") == [(1, "new", "0/10000000", 8)]


def test_wal2json_names_the_types_of_new_columns(db):
    make_feed(db, "wal2json", on_new_column="add")
    columns = [("id", "integer", 1), ("price", "numeric(8,2)", 1.5), ("data", "bytea", "ff"), ("n", "integer[]", None),
               ("mood", "only_at_the_source", "sad"), ("odd", "int; --", "x"), ("pseudo", "void", "")]
    feed(db, {**wal("I"), "columns": [dict(zip(("name", "type", "value"), column)) for column in columns]})
    assert added_columns(db) == {"price": "numeric(8,2)", "data": "bytea", "n": "integer[]", "mood": "text",
                                 "odd": "text", "pseudo": "text"}
    assert content(db, "price, data, mood") == [(1.5, b"\xff", "sad")]


# Debezium

DECIMAL = "org.apache.kafka.connect.data.Decimal"


@pytest.mark.parametrize("fields", [None, {"id": {"type": "int32"}, "v": {"type": "string"}}])
def test_debezium_operations(db, fields):
    make_feed(db, "debezium", "id int PRIMARY KEY, v text, lsn bigint", "text", order_by=["lsn"])

    def event(lsn, op, after=None, before=None):
        return change(op, after, before, lsn, fields=fields)

    feed(db, event(1, "c", {"id": 9, "v": "x"}), event(2, "t"),
         *(event(3, "r", {"id": key, "v": f"large {key}"}) for key in (1, 2, 3)))
    load = feed(db, event(5, "u", {"id": 1, "v": UNAVAILABLE}), event(4, "u", {"id": 1, "v": "newer"}),
                event(6, "d", before={"id": 2, "v": ""}), None, "", "null", "{}", {"schema": None, "payload": None},
                event(7, "d", before={"id": 3, "v": None}), event(7, "c", {"id": 4, "v": UNAVAILABLE}),
                event(8, "m"), {"ts_ms": 1}, {"source": {"db": "shop"}, "ddl": "DROP TABLE t", "tableChanges": []},
                {"status": "END", "id": "7:8", "event_count": 2, "data_collections": []})
    assert load.rows_rejected == 0
    assert content(db, "id, v, lsn") == [(1, "newer", 5), (4, "large 3", 7)]
    assert db.value("SELECT count(*) FROM l") == 0


def test_debezium_delete_ignores_its_stand_ins(db):
    db.run("CREATE TYPE mood AS ENUM ('sad'); CREATE DOMAIN required AS int NOT NULL")
    make_feed(db, "debezium", "id int PRIMARY KEY, m mood, n required")
    feed(db, change("c", {"id": 1, "m": "sad", "n": 1}))
    assert counts(feed(db, change("d", before={"id": 1, "m": "", "n": None}))) == ("succeeded", 0, 0, 1, 0)


def test_debezium_position_from_source(db):
    make_feed(db, "debezium", "id int PRIMARY KEY, ts_ms timestamp, source_lsn pg_lsn, tx_id bigint",
              order_by=["ts_ms", "source_lsn", "tx_id"])
    feed(db, change("c", {"id": 1}, lsn=255))
    assert db.row("SELECT ts_ms::text, source_lsn, tx_id FROM t") == ("2023-11-14 22:13:20.255", "0/FF", 7)


def test_debezium_values_by_schema(db):
    db.run("CREATE EXTENSION hstore")
    micros = logical("int64", "time.MicroTimestamp")
    check_values(db, "debezium", [
        ("timestamp", micros, 1700000000123456, "2023-11-14 22:13:20.123456"),
        ("timestamptz", micros, -1, "1969-12-31 23:59:59.999999+00"),
        ("text", micros, 0, "1970-01-01 00:00:00"),
        ("bigint", micros, 12, "12"),
        ("timestamp", micros, 9223372036825200000, "infinity"),
        ("timestamp", micros, -9223372036832400000, "-infinity"),
        ("timestamp", micros, -63517780800000000, "0044-03-15 12:00:00 BC"),
        ("timestamp(3)", logical("int64", "time.Timestamp"), 1700000000123, "2023-11-14 22:13:20.123"),
        ("timestamp", logical("int64", "org.apache.kafka.connect.data.Timestamp"), 1, "1970-01-01 00:00:00.001"),
        ("timestamp", logical("int64", "time.NanoTimestamp"), 1700000000123456000, "2023-11-14 22:13:20.123456"),
        ("timestamp", logical("int64", "time.NanoTimestamp"), 2**63 - 1, "infinity"),
        ("timestamp", logical("string", "time.IsoTimestamp"), "2025-03-04T10:00:00.5Z", "2025-03-04 10:00:00.5"),
        ("timestamp", logical("struct", "time.StructuredTimestamp"), {"year": 2025}, ["time.precision.mode"]),
        ("timestamptz", logical("string", "time.ZonedTimestamp"), "2025-03-04T10:00:00Z", "2025-03-04 10:00:00+00"),
        ("timestamptz", logical("string", "time.ZonedTimestamp"), "-infinity", "-infinity"),
        ("date", logical("int32", "time.Date"), 19675, "2023-11-14"),
        ("date", logical("int32", "time.Date"), -2147472692, "infinity"),
        ("date", logical("string", "time.IsoDate"), "2025-03-04Z", "2025-03-04"),
        ("time", logical("int32", "time.Time"), 3600001, "01:00:00.001"),
        ("time", logical("int64", "time.MicroTime"), 86400000000, "24:00:00"),
        ("time", logical("int64", "time.MicroTime"), -1, ["not a time of day"]),
        ("time", logical("int64", "time.NanoTime"), 1000, "00:00:00.000001"),
        ("timetz", logical("string", "time.ZonedTime"), "10:00:00.5Z", "10:00:00.5+00"),
        ("interval", logical("int64", "time.MicroDuration"), -90000000001, "-25:00:00.000001"),
        ("interval", logical("string", "time.Interval"), "P1Y2M3DT4H5M6.5S", "1 year 2 mons 3 days 04:05:06.5"),
        ("numeric(8,2)", logical("bytes", DECIMAL, scale="2"), unscaled(12345), "123.45"),
        ("numeric", logical("bytes", DECIMAL, scale="2"), unscaled(-128), "-1.28"),
        ("numeric", logical("bytes", DECIMAL, scale="2"), "1234", "-26588.24"),
        ("numeric", logical("bytes", DECIMAL, scale="-2"), unscaled(128), "12800"),
        ("numeric", logical("bytes", DECIMAL, scale="20"), unscaled(10**40 + 1), f"{10**20}.{1:020}"),
        ("numeric", logical("bytes", DECIMAL, scale="2"), 1.25, "1.25"),
        ("numeric", logical("bytes", DECIMAL), unscaled(1), ["scale"]),
        ("money", logical("bytes", DECIMAL, scale="2"), unscaled(150), "$1.50"),
        ("int", logical("bytes", DECIMAL, scale="1"), unscaled(24), ["not a whole number"]),
        ("numeric", logical("struct", "data.VariableScaleDecimal"), {"scale": 3, "value": unscaled(-1)}, "-0.001"),
        ("numeric", {"type": "string"}, "1234", "1234"),
        ("numeric", {"type": "string"}, "NAN", "NaN"),
        ("float8", {"type": "double"}, "-Infinity", "-Infinity"),
        ("bytea", {"type": "bytes"}, encoded(b"\x00\xff\xfe"), r"\x00fffe"),
        ("bytea", {"type": "bytes"}, "a", ["base64"]),
        ("bytea", {"type": "string"}, "00ff", ["binary.handling.mode"]),
        ("bit(1)", {"type": "boolean"}, True, "1"),
        ("bit(12)", logical("bytes", "data.Bits", length="12"), encoded(b"\x03\x02"), "001000000011"),
        ("varbit", logical("bytes", "data.Bits", length="2147483647"), encoded(b"\x06"), "110"),
        ("point", logical("struct", "data.geometry.Point"), {"x": 1.5, "y": -2, "wkb": "", "srid": None}, "(1.5,-2)"),
        ("json", logical("string", "data.Json"), '{"b":1, "a":2}', '{"b":1, "a":2}'),
        ("hstore", logical("string", "data.Json"), r'{"a\"": "1", "b": null}', r'"b"=>NULL, "a\""=>"1"'),
        ("hstore", {"type": "map"}, {"k": "v"}, '"k"=>"v"'),
        ("date[]", {"type": "array", "items": logical("int32", "time.Date")}, [1, None], "{1970-01-02,NULL}"),
        ("numeric[]", {"type": "array", "items": logical("bytes", DECIMAL, scale="1")}, [unscaled(15)], "{1.5}"),
        ("bytea[]", {"type": "array", "items": {"type": "bytes"}}, [encoded(b"a")], r'{"\\x61"}'),
        ("jsonb[]", {"type": "array", "items": logical("string", "data.Json")}, ["[1]"], "{[1]}"),
        ("text[]", {"type": "array", "items": {"type": "string"}}, [], "{}"),
    ], lambda key, column, field, value: change("c", {"id": key, column: value}, fields={column: field}),
        epoch_unit="s")


def test_debezium_values_without_schema(db):
    check_values(db, "debezium", [
        ("timestamp", 1700000000123456, "2023-11-14 22:13:20.123456"),
        ("timestamp(3)", 1700000000123, "2023-11-14 22:13:20.123"),
        ("time", 3600000000, "01:00:00"),
        ("timestamp[]", [0], '{"1970-01-01 00:00:00"}'),
        ("timestamp", 0, ["epoch_unit"]),
        ("time", 100000, ["epoch_unit"]),
        ("timestamp", 9223372036825200000, "infinity"),
        ("date", 1, "1970-01-02"),
        ("interval", 1500000, "00:00:01.5"),
        ("numeric(8,2)", unscaled(12345), ["decimal.handling.mode"]),
        ("numeric(8,2)", "12.5", "12.50"),
        ("numeric", {"scale": 1, "value": unscaled(15)}, "1.5"),
        ("bytea", encoded(b"abc"), r"\x616263"),
        ("text", " 5Z", " 5Z"),
    ], lambda key, column, value: change("c", {"id": key, column: value}),
        epoch_unit='{"c0": "us", "c1": "ms", "c2": "us", "c3": "us"}')


@pytest.mark.parametrize("option, marker", [(None, UNAVAILABLE), ("n/a?", "n/a?"), ("hex:3f3f", "??")])
def test_debezium_placeholder_in_every_form(db, option, marker):
    db.run("CREATE EXTENSION hstore")
    data = marker.encode()
    forms = [
        ("text", "a", marker), ("jsonb", "[1]", marker), ("xml", "<a/>", marker), ("bytea", "YQ==", encoded(data)),
        ("text[]", ["a"], [marker]), ("jsonb[]", ["1"], [marker]), ("bytea[]", ["YQ=="], [encoded(data)]),
        ("int[]", [1], list(data)), ("bigint[]", [1], list(data)), ("date[]", [1], list(data)),
        ("uuid[]", [str(uuid.UUID(int=1))], [str(uuid.UUID(bytes=hashlib.md5(data).digest(), version=3))]),
        ("hstore", {"a": "b"}, json.dumps({marker: marker}, separators=(",", ":"))),
        ("hstore", {"a": "b"}, {marker: marker}),
    ]
    columns = ", ".join(f"c{i} {form[0]}" for i, form in enumerate(forms))
    make_feed(db, "debezium", f"id int PRIMARY KEY, n int, {columns}", unchanged_marker=option, epoch_unit="us")

    def event(key, n, which):
        return change("u", {"id": key, "n": n, **{f"c{i}": form[which] for i, form in enumerate(forms)}})

    query = f"SELECT n, ROW({', '.join(f'c{i}' for i in range(len(forms)))})::text FROM t"
    feed(db, event(1, 1, 1))
    _, stored = db.row(query)
    feed(db, event(1, 2, 2), event(2, 2, 2))
    assert db.row(query) == (2, stored)
    assert [reason for reason, _ in rejects(db)] == ["existence"]


def test_debezium_schema_gives_the_types_of_new_columns(db):
    make_feed(db, "debezium", on_new_column="add")
    fields = {"at": logical("int64", "time.MicroTimestamp"), "price": logical("bytes", DECIMAL, scale="2"),
              "days": {"type": "array", "items": logical("int32", "time.Date")}, "n": {"type": "int16"}}
    feed(db, change("c", {"id": 1, "at": 0, "price": unscaled(5), "days": [0], "n": None}, fields=fields))
    assert added_columns(db) == {"at": "timestamp without time zone", "price": "numeric", "days": "date[]",
                                 "n": "smallint"}
    assert db.row("SELECT at::text, price::text, days::text FROM t") == ("1970-01-01 00:00:00", "0.05", "{1970-01-01}")


def test_retry_reads_a_payload_by_its_format(db):
    make_feed(db, "debezium", "id int PRIMARY KEY, at timestamp, data bytea")
    assert feed(db, change("c", {"id": 1, "at": 1000, "data": encoded(b"abc")})).rows_rejected == 1
    db.register("t", epoch_unit="ms")
    db.call("retry_rejects", "t")
    assert db.row("SELECT at::text, data FROM t") == ("1970-01-01 00:00:01", b"abc")


# A PSA

PSA_EVENTS = {
    "row": [{"id": 1, "v": "large", "n": 1}, {"id": 1, "n": 2}, {"id": 1, "op": "D"}],
    "wal2json": [wal("I", {"id": 1, "v": "large", "n": 1}), wal("U", {"id": 1, "n": 2}, {"id": 1}),
                 wal("D", identity={"id": 1})],
    "debezium": [change("c", {"id": 1, "v": "large", "n": 1}), change("u", {"id": 1, "v": UNAVAILABLE, "n": 2}, lsn=2),
                 change("d", before={"id": 1, "v": None, "n": None}, lsn=3)],
}


def make_psa(db, payload_format, **options):
    db.call("register_psa", "p", "l", ["id"], order_by=["seq"], consume_source=True, payload_column="doc",
            payload_format=payload_format, **NO_LIMITS, **options)


@pytest.mark.parametrize("payload_format", PSA_EVENTS)
@pytest.mark.parametrize("batch", [1, 3])
def test_psa_stores_whole_records(db, payload_format, batch):
    events = PSA_EVENTS[payload_format]
    db.run("CREATE TABLE l (seq serial, doc jsonb)")
    land(db, *events[:batch])
    make_psa(db, payload_format, delete_flag="op" if payload_format == "row" else None)
    db.load("p")
    for event in events[batch:]:
        feed(db, event, table="p")
    assert db.rows("SELECT id, v, n, change_data_indicator FROM p ORDER BY seq") == [
        (1, "large", 1, "C"), (1, "large", 2, "C"), (1, "large", 2, "D")]


@pytest.mark.parametrize("payload_format", BAD)
def test_bad_payload_adds_no_record_to_a_psa(db, payload_format):
    db.run("CREATE TABLE l (seq serial, doc text); CREATE TABLE p (id int, v text, seq int)")
    make_psa(db, payload_format)
    bad = [*NOT_OBJECTS, *(payload for payload, _ in BAD[payload_format])]
    load = feed(db, insert_in(payload_format, {"id": 1, "v": "kept"}), *bad, table="p")
    assert counts(load) == ("succeeded", 1, 0, 0, len(bad))
    db.call("retry_rejects", "p")
    assert content(db, "id, v, change_data_indicator", "p") == [(1, "kept", "C")]
    assert db.column("SELECT reject_reason FROM p_reject") == ["conversion"] * len(bad)


def test_psa_rejects_a_number_that_it_would_round(db):
    db.run("CREATE TABLE l (seq serial, doc jsonb); CREATE TABLE p (id int, seq int, n numeric(5,1))")
    make_psa(db, "wal2json")
    load = feed(db, wal("I", {"id": 1, "n": 1.5}), wal("I", {"id": 2, "n": 1.25}), table="p")
    assert counts(load) == ("succeeded", 1, 0, 0, 1)
    assert content(db, "id, n", "p") == [(1, 1.5)]


def wal2json_change(action, identity=None, **row):
    def columns(values):
        return [{"name": name, "value": value} for name, value in values.items()]

    return {"action": action, "schema": "s", "table": "t", "columns": columns(row),
            **({"identity": columns(identity)} if identity else {})}


def test_ignored_key_does_not_stand_in_for_its_absent_twin(db):
    make_feed(db, "row", on_new_column="ignore")
    load = feed(db, {"id": 1, "v": "kept", "_v": "a"}, {"id": 1, "_v": "b"})
    assert 'the ignored key "_v" would feed column "v"' in load.message
    db.register("t", column_map='{"_v": null}')
    assert feed(db, {"id": 2, "v": "new", "_v": "c"}, {"id": 1, "_v": "d"}).message is None
    assert content(db) == [(1, "kept"), (2, "new")]


def test_wal2json_identity_without_the_key_warns(db):
    make_feed(db, "wal2json", "id int, v text PRIMARY KEY")
    events = wal2json_change("I", id=1, v="old"), wal2json_change("U", {"v": "old"}, id=2, v="old")
    assert feed(db, *events).message is None
    assert 'lacks the key column "v"' in feed(db, wal2json_change("U", {"id": 2}, id=2, v="new")).message


@pytest.mark.parametrize("columns", ["id int PRIMARY KEY, v text", "id int PRIMARY KEY, v text, seq int"])
def test_wal2json_key_change_onto_a_live_key_warns(db, columns):
    make_feed(db, "wal2json", columns)
    feed(db, wal2json_change("I", id=1, v="a"), wal2json_change("I", id=2, v="b"))
    shift = [wal2json_change("U", {"id": 2}, id=3, v="b"), wal2json_change("U", {"id": 1}, id=2, v="a")]
    assert feed(db, *shift).message is None
    assert "a row that still had the new key" in feed(db, wal2json_change("U", {"id": 2}, id=3, v="a")).message


def test_replayed_wal2json_key_change_does_not_warn(db):
    make_feed(db, "wal2json", "id int PRIMARY KEY, v text, seq int", consume_source=False)
    feed(db, wal2json_change("I", id=1, v="a"), wal2json_change("U", {"id": 1}, id=2, v="a"))
    assert "new key" not in db.load("t").message


@pytest.mark.parametrize("payload_format", BAD)
@pytest.mark.parametrize("payload_type", ["json", "jsonb", "text"])
def test_no_number_passes_through_a_float(db, payload_format, payload_type):
    make_feed(db, payload_format, "id bigint PRIMARY KEY, n numeric", payload_type)
    digits = "1234567890123456789.01234567890123456789"
    feed(db, json.dumps(insert_in(payload_format, {"id": 2**53 + 1, "n": "?"})).replace('"?"', digits))
    assert db.rows("SELECT id, n::text FROM t") == [(2**53 + 1, digits)]


def test_debezium_feed_of_a_psa_in_a_shared_landing(db):
    db.run("CREATE TABLE l (seq serial, doc text)")
    db.run("CREATE TABLE p (id int, data bytea, at timestamp, price numeric, lsn bigint)")
    db.call("register_psa", "p", "l", ["id"], order_by=["lsn"], consume_source=True, payload_column="doc",
            payload_format="debezium", payload_table="public.t", epoch_unit="s", **NO_LIMITS)
    fields = {"data": {"type": "bytes"}, "at": logical("int64", "time.Timestamp"),
              "price": logical("bytes", DECIMAL, scale="2")}

    def create(lsn, key, data):
        return change("c", {"id": key, "data": encoded(data), "at": 1000, "price": unscaled(150)}, lsn=lsn,
                      fields=fields)

    load = feed(db, create(1, 1, b"gone"), change("t", lsn=2), create(3, 2, b"large"),
                change("d", before={"id": 2}, lsn=4), None, "", create(4, 3, UNAVAILABLE.encode()),
                change("c", {"id": 9}, lsn=5, table="other"), table="p")
    assert load.rows_rejected == 0
    assert db.rows("SELECT id, data, at::text, price, lsn FROM p_current") == [
        (3, b"large", "1970-01-01 00:00:01", 1.5, 4)]
    assert db.column("SELECT doc::jsonb #>> '{source,table}' FROM l") == ["other"]


def test_debezium_is_ordered_by_a_field_that_the_target_lacks(db):
    make_feed(db, "debezium", order_by=["lsn"])
    feed(db, change("u", {"id": 1, "v": "new"}, lsn=100), change("c", {"id": 1, "v": "old"}, lsn=99))
    assert content(db) == [(1, "new")]
