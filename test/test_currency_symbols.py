"""With currency_symbols an amount is read as it was meant, or rejected."""

import json

import psycopg
import pytest

SYMBOLS = ["$", "US$", "€", "EUR", "Fr.", "kr", "kr.", "Rs", "S/", "N"]

AMOUNTS = {
    "5": "5", "-5": "-5", "$5": "5", "$ 5.00": "5.00", "5€": "5", "5\u00a0€": "5", " EUR 1,234.50 ": "1234.50",
    "US$5": "5", "5 US$": "5", "$.50": "0.50", "Rs .50": "0.50", "1 234 €": "1234",
    "-$5": "-5", "$-5": "-5", "- $ 5": "-5", "$ -5": "-5", "-5 €": "-5", "\u2212€5": "-5", "+$5": "5", "$+5": "5",
    "(5.00)": "-5.00", "($5.00)": "-5.00", "$(5.00)": "-5.00", "$ (1,234.50)": "-1234.50", "(5 €)": "-5",
    "(5) €": "-5", "( 5 )": "-5", "(0)": "0",
    "Fr.50": "50", "Fr. 50": "50", "Fr.5.50": "5.50", "50 Fr.": "50", "kr.50": "50", "kr50": "50", "Fr.-5": "-5",
    "NaN": "NaN", "N5": "5",
}
NOT_AMOUNTS = [
    "$", "()", "$-", "$ -", "(-5)", "-(5)", "(+5)", "-$(5)", "($-5)", "((5))", "(5", "5)", "--5", "-$-5", "$5-", "- 5",
    "$$5", "$5€", "$5 $", "($5)€", "EUR $5", "5$5", "5€50", "£5", "eur 5", "$NaN", "(Infinity)", "$1,23", "$5%",
    "Rs.50", "S/.50", "-Rs.50", "Rs. 50", "50 Rs.", "Fr50",
]


def read(db, texts, source="text", to_type="numeric", **options):
    """Each text as it was stored. One that is missing was a conversion reject."""
    db.run(f"CREATE TABLE t (id int PRIMARY KEY, v {to_type})")
    db.run("CREATE TABLE l (id int, v text)" if source == "text" else "CREATE TABLE l (doc jsonb)")
    for number, text in enumerate(texts):
        row = {"id": number, "v": text}
        if source == "text":
            db.run("INSERT INTO l VALUES (%(id)s, %(v)s)", row)
            continue
        columns = [{"name": name, "value": value} for name, value in row.items()]
        payload = row if source == "row" else {"action": "I", "schema": "s", "table": "t", "columns": columns}
        db.run("INSERT INTO l VALUES (%s)", [json.dumps(payload)])
        options.update(payload_column="doc", payload_format=source)
    db.register("t", source="l", mode="incremental", **options)
    db.load("t", force=True)
    values = {texts[number]: value for number, value in db.rows("SELECT id, v::text FROM t")}
    assert db.value("SELECT count(*) FROM t_reject WHERE reject_reason = 'conversion'") == len(texts) - len(values)
    return values


@pytest.mark.parametrize("source", ["text", "row", "wal2json"])
def test_amounts(db, source):
    assert read(db, [*AMOUNTS, *NOT_AMOUNTS], source, currency_symbols=SYMBOLS, decimal_mark=".") == AMOUNTS


@pytest.mark.parametrize("name, content", [("t.csv", "id,v\n1,$5\n2,(5.00)\n"),
                                           ("t.jsonl", '{"id": 1, "v": "5 $"}\n{"id": 2, "v": "(5.00)"}')])
def test_amounts_in_a_file(db, name, content):
    db.run("CREATE TABLE t (id int PRIMARY KEY, v numeric)")
    db.register("t", currency_symbols=["$"])
    db.call("load_file", "t", content=content.encode(), name=name)
    assert db.column("SELECT v::text FROM t ORDER BY id") == ["5", "-5.00"]


def test_unset_takes_neither_symbols_nor_parentheses(db):
    assert read(db, ["$5", "(5.00)", "5"]) == {"5": "5"}


def test_decimal_comma(db):
    texts = ["kr. 1.234,50", "1.234 kr.", "kr.1.234", "(1,5 €)", "kr,50", "€1.5"]
    assert read(db, texts, currency_symbols=SYMBOLS, decimal_mark=",") == {
        "kr. 1.234,50": "1234.50", "1.234 kr.": "1234", "kr.1.234": "1234", "(1,5 €)": "-1.5"}


def test_symbol_does_not_settle_the_decimal_mark(db):
    assert read(db, ["$1,234", "$1.5"], currency_symbols=["$"]) == {"$1.5": "1.5"}


@pytest.mark.parametrize("to_type, expected", [
    ("smallint", {"($32768)": "-32768"}),
    ("float8", {"($32768)": "-32768", "$32768": "32768", "$2.5": "2.5"}),
    ("text", {"($32768)": "($32768)", "$32768": "$32768", "$2.5": "$2.5"}),
])
def test_other_types(db, to_type, expected):
    assert read(db, ["($32768)", "$32768", "$2.5"], to_type=to_type, currency_symbols=["$"]) == expected


def test_null_strings_come_first_and_rounding_is_still_refused(db):
    assert read(db, ["$0", "$1.25", "$1.2"], to_type="numeric(5,1)", currency_symbols=["$"], null_strings=["$0"],
                on_rounding="reject") == {"$0": None, "$1.2": "1.2"}


def test_retry_reads_a_reject_by_the_new_symbols(db):
    assert read(db, ["($5)"]) == {}
    db.register("t", currency_symbols=["$"])
    db.call("retry_rejects", "t")
    assert db.value("SELECT v FROM t") == -5


@pytest.mark.parametrize("symbol", ["", " $", "-", "+", ".", ",-", "(", "R1", "\u2212", None])
def test_symbol_that_could_be_part_of_a_number_is_refused(db, symbol):
    db.run("CREATE TABLE t (id int PRIMARY KEY)")
    with pytest.raises(psycopg.DataError, match="currency_symbols"):
        db.register("t", currency_symbols=["$", symbol])
