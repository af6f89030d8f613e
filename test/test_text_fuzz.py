"""Text of any kind is loaded or rejected, and text that is well formed is read as it was meant."""

from datetime import datetime, timedelta, timezone
from decimal import Decimal
from random import Random
from zoneinfo import ZoneInfo

import pytest

from models.trials import NO_THRESHOLDS, append_rows, assert_same_rows, seeds

TYPES = """
CREATE TYPE mood AS ENUM ('calm', 'wild');
CREATE TYPE visit AS (day date, price numeric(5, 2));
CREATE DOMAIN positive AS int CHECK (VALUE > 0);
"""

NUMBERS = ["0", "-12", "+32 767", "1,234.50", "1.234,50", "9223372036854775807", "1e10", "\u22121.5", ".5", "NaN",
           "-Infinity", "0.000000000000000001", "1e-400", "99999999999999999999.5"]
MOMENTS = ["2025-03-04", "03/04/2025", "4 March 2025", "Mar 4th, 25", "20250304T103000Z", "0001-01-01 BC", "infinity",
           "2025-03-04 10:30:00.1234567+05:30", "Tue Mar 4 10:30:00 UTC 2025", "2025-03-30 2:30 a.m. Europe/Paris",
           "294276-12-31 23:59:59", "4714-11-24 00:00 BC", "5874897-12-31", "2025-12-31 24:00"]
SPELLINGS = {
    **dict.fromkeys(["int2", "int4", "int8", "numeric", "numeric(6, 2)", "numeric(3, -2)", "numeric(2, 5)", "float4",
                     "float8", "money", "positive", "oid"], NUMBERS),
    **dict.fromkeys(["date", "timestamp", "timestamp(0)", "timestamptz", "timestamptz(2)"], MOMENTS),
    **dict.fromkeys(["time", "timetz"], ["10:30", "23:59:59.999999", "10:30 pm", "10:30+05", "10:30 Europe/Paris"]),
    **dict.fromkeys(["varchar(5)", "char(5)", "text", "name", '"char"'], ["abc", "abcde ", "é€😀"]),
    **dict.fromkeys(["json", "jsonb"], ['{"a": [1, 2.50, null]}', '"\\u0000"', '"\\ud83d"', "[" * 20000, "1e999999"]),
    "boolean": ["yes", "N", "TRUE", "0"],
    "interval": ["1 day", "P1Y2M", "10:30", "2147483647 months"],
    "uuid": ["a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"],
    "bytea": ["\\x00ff", "a\\000b"],
    "inet": ["10.0.0.1/8", "::1"],
    "macaddr": ["08:00:2b:01:02:03"],
    "bit(3)": ["101", "x5"],
    "point": ["(1,2)"],
    "tsvector": ["a:1 'b c':2A"],
    "tsquery": ["a & !(b <-> c)", "(" * 20000],
    "jsonpath": ['$.a ? (@ like_regex "b")'],
    "regclass": ["pg_catalog.pg_class", "a.b.c.d", "other.public.t"],
    "mood": ["calm"],
    "visit": ["(2025-03-04,1.5)", "(03/04/2025,)"],
    "int[]": ["{1,NULL}", "[0:1]={1,2}", "{{{{{{{1}}}}}}}", "[1:2147483647]={1}"],
    "date[]": ["{2025-03-04,03/04/2025}"],
    "daterange": ["[2025-03-04,)", "empty"],
    "int4multirange": ["{[1,2),[5,2147483647]}"],
}
PIECES = list("0123456789+-.,:/eETZ \t\"'\\(){}[]%\u00a0\u202f\ufeffé") + ["99999999999", "BC", "pm", "UTC", "of"]


def text_options(seed):
    return {"date_order": [None, "DMY", "MDY", "YMD"][seed % 4], "decimal_mark": [None, ".", ","][seed % 3],
            "time_zone": ["UTC", "Europe/Paris", "America/St_Johns"][seed // 2 % 3],
            "null_strings": ["-", "n/a"] if seed % 2 else None}


def mutate(random, text):
    if random.random() < 0.1:
        return random.randbytes(random.randrange(12)).decode("latin-1").replace("\0", "")
    for _ in range(random.randrange(4)):
        start = random.randint(0, len(text))
        replacement = random.choice(["", random.choice(PIECES), text[:start]])
        text = text[:start] + replacement + text[start + random.randrange(3):]
    return text


def load_texts(db, table, type_name, texts, options):
    db.run(f"CREATE TABLE {table} (id int PRIMARY KEY, value {type_name})")
    db.register(table, text_staging=True, **NO_THRESHOLDS, **options)
    append_rows(db, f"{table}_staging", ["id", "value"], enumerate(texts))
    return db.load(table, force=True)


@pytest.mark.parametrize("seed", seeds(4))
def test_any_text_is_loaded_or_rejected(db, seed):
    random = Random(seed)
    db.run(TYPES)
    failures = {}
    for number, (type_name, spellings) in enumerate(SPELLINGS.items()):
        texts = spellings + [mutate(random, random.choice(spellings)[:60]) for _ in range(200)]
        result = load_texts(db, f"t{number}", type_name, texts, text_options(seed))
        if result.status != "succeeded":
            failures[type_name] = result.message
            continue
        loaded = db.column(f"SELECT id FROM t{number}")
        rejected = db.rows(f"SELECT id, reject_reason, source_row ->> 'value' AS text FROM t{number}_reject")
        assert_same_rows(type_name, rejected,
                         [(id, "conversion", texts[id]) for id in set(range(len(texts))) - set(loaded)])
    assert failures == {}


def spell_number(random, number, decimal_mark):
    separators = ["", " ", "\u00a0"] + {None: [], ".": [","], ",": ["."]}[decimal_mark]
    marks = {ord(","): random.choice(separators), ord("."): decimal_mark or "."}
    return random.choice(["", " "]) + format(number, random.choice([",f", "+,f"])).translate(marks)


@pytest.mark.parametrize("seed", seeds(3))
def test_numbers_are_read_as_the_server_reads_their_plain_form(db, seed):
    random, options = Random(seed), text_options(seed)
    db.run("""CREATE FUNCTION fails(query text) RETURNS boolean LANGUAGE plpgsql AS
              'BEGIN EXECUTE query; RETURN false; EXCEPTION WHEN data_exception THEN RETURN true; END'""")
    for number, type_name in enumerate(["int2", "int4", "int8", "numeric", "numeric(9, 3)", "numeric(18, 0)",
                                        "numeric(5, -2)", "numeric(4, 6)", "float4", "float8", "money"]):
        scales = [0] if type_name.startswith("int") else range(21)
        numbers = [Decimal(f"{random.randint(-2**bits, 2**bits)}e-{random.choice(scales)}") for bits in range(80)] * 3
        texts = [spell_number(random, value, options["decimal_mark"]) for value in numbers]
        assert load_texts(db, f"t{number}", type_name, texts, options).status == "succeeded"
        expected = db.rows(f"""SELECT id - 1 AS id, plain::numeric::{type_name}::text AS value
                               FROM unnest(%s::text[]) WITH ORDINALITY AS t (plain, id)
                               WHERE NOT fails(format('SELECT %%s::numeric::{type_name}', quote_literal(plain)))""",
                           [[format(value, "f") for value in numbers]])
        assert_same_rows(type_name, db.rows(f"SELECT id, value::text FROM t{number}"), expected)


def spell_moment(random, moment, date_order):
    days = ["%Y-%m-%d", "%Y/%m/%d", "%d %B %Y", "%b %d, %Y", "%A, %d-%b-%Y", "%Y%m%d"]
    days += {None: [], "DMY": ["%d/%m/%Y", "%d.%m.%Y"], "MDY": ["%m/%d/%Y", "%m-%d-%Y"], "YMD": []}[date_order]
    return moment.strftime(random.choice(days) + random.choice([" %H:%M:%S.%f", "T%H:%M:%S,%f", " %I:%M:%S.%f %p"]))


def is_ambiguous(moment):
    """Whether the clocks changed just then."""
    return moment.utcoffset() != moment.replace(fold=1).utcoffset()


@pytest.mark.parametrize("seed", seeds(4))
def test_timestamps_are_read_as_python_wrote_them(db, seed):
    random, options = Random(seed), text_options(seed)
    texts, expected = [], []
    while len(texts) < 1000:
        offset = random.choice([None, timezone(timedelta(minutes=15 * random.randint(-48, 48)))])
        moment = datetime(1975, 1, 1, tzinfo=offset or ZoneInfo(options["time_zone"]))
        moment += timedelta(microseconds=random.randrange(45 * 365 * 86_400_000_000))
        if not is_ambiguous(moment):
            expected.append((len(texts), moment.astimezone(timezone.utc)))
            texts.append(spell_moment(random, moment, options["date_order"]) + (f"{moment:%z}" if offset else ""))
    load_texts(db, "t", "timestamptz", texts, options)
    assert db.column("SELECT reject_detail FROM t_reject") == []
    assert_same_rows("instants", db.rows("SELECT id, value FROM t"), expected)


@pytest.mark.parametrize("type_name, piece", [("jsonb", "["), ("int[]", "{"), ("numeric", "1"), ("date", "1 ")])
def test_very_deep_or_long_text_is_a_reject_with_a_short_detail(db, type_name, piece):
    db.run(f"CREATE TABLE t (id int PRIMARY KEY, v {type_name})")
    db.register("t", text_staging=True)
    db.run("INSERT INTO t_staging VALUES (1, NULL), (2, repeat(%s, 1000000))", [piece])
    assert db.load("t").rows_inserted == 1
    assert db.rows("SELECT id, reject_reason, length(reject_detail) < 1000 FROM t_reject") == [(2, "conversion", True)]
