"""suggest_table: its statements run, and the file then loads whole."""

import gzip

import psycopg
import pytest

from support.manual import CHECKOUT

COLUMNS = """SELECT attname::text, format_type(atttypid, atttypmod) FROM pg_attribute
             WHERE attrelid = %s::regclass AND attnum > 0 AND attname !~ '^row_(.*_at|load_id)$' ORDER BY attnum"""
KEY = """SELECT attname::text FROM pg_index JOIN pg_attribute ON attrelid = indrelid AND attnum = ANY (indkey)
         WHERE indrelid = 't'::regclass AND indisprimary ORDER BY attnum"""


def suggest(db, text, name="t"):
    return db.value("SELECT loadguard.suggest_table(%s, content => %s)", [name, text.encode()])


def create_and_load(db, text, rows, name="t"):
    statements = suggest(db, text, name)
    db.run(statements)
    (result,) = db.call("load_file", name, content=text.encode())
    assert (result.status, result.rows_inserted, result.rows_rejected) == ("succeeded", rows, 0), result.message
    return statements


def type_of(db, *values):
    lines = "".join(f"{number};{value}\n" for number, value in enumerate(values))
    create_and_load(db, "id;v\n" + lines, len(values))
    found = dict(db.rows(COLUMNS, ["t"]))["v"]
    db.run("SELECT loadguard.unregister('t', drop_tables => true); DROP TABLE t")
    return found


def test_narrowest_type_that_takes_every_value(db):
    expected = {
        ("0", "1", ""): "integer",
        ("-5", " 2147483647 "): "integer",
        ("1", "2147483648"): "bigint",
        ("1", "9223372036854775808"): "numeric",
        ("10.00", "3"): "numeric",
        ("0.5", "1.2e3", "NaN"): "numeric",
        ("1,234", "1,234.5"): "numeric",
        ("1,5", "2"): "numeric",
        ("1,234,567", "2"): "integer",
        ("yes", "N", "1"): "boolean",
        ("2025-03-04", "4 March 2025"): "date",
        ("13/04/2025", "01/02/2025"): "date",
        ("2025-03-04", "2025-03-04 10:30"): "timestamp without time zone",
        ("2025-03-04 00:00+02",): "timestamp with time zone",
        ("04/13/2025 10:30Z", "04/13/2025 10:30"): "timestamp with time zone",
        ("10:30", "11:00:05"): "time without time zone",
        ("a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11",): "uuid",
    }
    assert {values: type_of(db, *values) for values in expected} == expected


def test_what_is_ambiguous_or_would_lose_something_stays_text(db):
    columns = [("007", "8"), ("+4912345", "1"), ("1,234",), ("1,5", "1.5"), ("03/04/2025",), ("", ""), ("Nan",),
               ("13/04/2025", "04/13/2025"), ("1", "1e999999999"), ("1", "x"), ("2025-02-30",), ("a-b",),
               ("2025-03-04 10:00:00.123456789",)]
    assert [values for values in columns if type_of(db, *values) != "text"] == []


def test_one_column_settles_an_option_for_the_others(db):
    create_and_load(db, "id;a;b;c;d\n1;1.234;0,5;03/04/2025;31/01/2025\n", 1)
    assert db.rows("SELECT a, b::text, c::text FROM t") == [(1234, "0.5", "2025-04-03")]


def test_columns_that_disagree_set_no_option(db):
    statements = create_and_load(db, "id;a;b;c;d\n1;1.5;0,5;01/31/2025;31/01/2025\n", 1)
    assert "=>" not in statements
    assert [kind for _, kind in db.rows(COLUMNS, ["t"])] == ["integer", "numeric", "text", "text", "text"]


@pytest.mark.parametrize("text, key", [
    ("name,id\na,1\nb,2\n", ["id"]),
    ("shop,code\na,x\na,y\n", ["code"]),
    ("amount,code\n1.5,x\n2.5,y\n", ["code"]),
    ("id,code\n1,x\n,y\n", ["code"]),
    ("order_id,line,note\n1,1,a\n1,2,b\n2,1,c\n", ["order_id", "line"]),
    ("day,n\n2025-03-04,1\n4 March 2025,2\n", ["n"]),
    ("a,b\n1.0,1.5\n1.00,2.5\n", ["b"]),
    ("note,n\n" + "x" * 9000 + ",1\ny,2\n", ["n"]),
], ids=range(8))
def test_key_is_filled_and_unique_by_value(db, text, key):
    create_and_load(db, text, text.count("\n") - 1)
    assert db.column(KEY) == key


def test_repeat_far_down_a_file_is_found_in_little_memory(db):
    db.run("SET loadguard.work_mem = '64kB'")
    text = "id,code\n" + "".join(f"{n},c{n}\n" for n in range(30000)) + "7,last\n"
    assert "PRIMARY KEY (code)" in suggest(db, text)


def test_file_without_a_key_says_so(db):
    statements = suggest(db, "a,b\n1,x\n1,x\n")
    assert "PRIMARY KEY" not in statements and statements.startswith("-- No columns are filled and unique")
    assert "found no key" in db.notices[0]


@pytest.mark.parametrize("top", ["", "Prices, March\n\n", "Prices;;\nAs of;today;\n", "sep=;\n"])
def test_header_is_the_first_line_of_full_width(db, top):
    create_and_load(db, top + "id;name;price\n1;a, b;2\n2;c, d;3\n3;e, f;4\n", 3)
    assert db.rows(COLUMNS, ["t"]) == [("id", "integer"), ("name", "text"), ("price", "integer")]


def test_decimal_commas_are_no_delimiter(db):
    assert "price numeric" in suggest(db, "id;price\n1;2,5\n2;3,5\n3;4,5;x\n4;5,5\n")


def test_malformed_records_are_left_out_and_counted(db):
    statements = suggest(db, "id,n\n1,2\nx,y,z\n2,3\n3,4\n")
    assert statements.startswith("-- Left out: 1 malformed record, the first at line 3.")
    assert "n integer" in statements


def test_any_name_is_quoted_or_mapped(db):
    headers = ["Order ID", "select", "it's; DROP TABLE t --", "#", "xmin", "row_load_id", "a b", "A-B", "é" * 40,
               '"say ""hi""\\"', "2024", "Größe"]
    text = ",".join(headers) + "\n" + ",".join(str(n) for n in range(len(headers))) + "\n"
    create_and_load(db, text, 1, name='public."My \'table"')
    assert db.row('TABLE "My \'table"')[:len(headers)] == tuple(range(len(headers)))


def test_example_in_the_manual(db):
    section = (CHECKOUT / "docs/file-formats.md").read_text().split("## A table for a file")[1].split("```")
    assert db.value(section[1].removeprefix("sql")) == section[3].lstrip()


def test_path_needs_the_privilege(db):
    path = db.value("SHOW data_directory") + "/suggested.csv.gz"
    stored = db.value("SELECT lo_from_bytea(0, %s)", [gzip.compress(b"id\n1\n")])
    db.run("SELECT lo_export(%s, %s)", [stored, path])
    call = "SELECT loadguard.suggest_table('t', path => %s)"
    assert "id integer" in db.value(call, [path])
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        db.as_role("reader").value(call, [path])


@pytest.mark.parametrize("arguments, message", [
    ("'t'", "either path or content"),
    ("'t', 'a.csv', 'id'", "either path or content"),
    ("NULL, content => 'id'", "name"),
    ("'t', content => ''", "is empty"),
    ("""'t', content => '{"id": 1, "a": 2}'""", "is JSON"),
    ("'t', path => 'base'", "not a regular file"),
    ("'t', path => 'missing.csv'", "could not open"),
])
def test_refusals(db, arguments, message):
    with pytest.raises(psycopg.Error, match=message):
        db.run(f"SELECT loadguard.suggest_table({arguments})")


@pytest.mark.parametrize("text", [",name,qty\n0,x,1\n1,x,1\n", '"","name","qty"\n"1","x",1\n"2","x",1\n'],
                         ids=["pandas", "R"])
def test_row_numbers_without_a_name_can_be_the_key(db, text):
    create_and_load(db, text, 2)
    assert db.column(KEY) == ["column_1"]
