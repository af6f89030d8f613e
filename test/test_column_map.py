"""column_map gives a source's names their meaning, in every kind of source and for every option."""

import json

import psycopg
import pytest

MAP = json.dumps({"Ticker": "symbol", "Notes": None})
PAYLOAD_FORMATS = ["row", "wal2json", "debezium"]


@pytest.fixture
def stocks(db):
    db.run("CREATE TABLE t (symbol text PRIMARY KEY, price int)")
    return db


def stored(db, columns="symbol, price", table="t"):
    return db.rows(f"SELECT {columns} FROM {table} ORDER BY 1")


def columns_of(db, table):
    return db.column("SELECT attname FROM pg_attribute WHERE attrelid = %s::regclass AND attnum > 0"
                     " AND attname !~ '^row_' ORDER BY attnum", [table])


def load(db, target="t", **options):
    result = db.load(target, **options)
    assert result.status == "succeeded", result.message
    return result


def option(db, name):
    return db.value(f"SELECT {name} FROM loadguard.targets")


def land(db, payload_format, row, lsn=1, old=None):
    """An insert, or with the old key an update."""
    def columns(values):
        return [{"name": name, "value": value} for name, value in values.items()]

    payload = {
        "row": row,
        "wal2json": {"action": "U" if old else "I", "schema": "s", "table": "t", "lsn": f"0/{lsn}",
                     "columns": columns(row), **({"identity": columns(old)} if old else {})},
        "debezium": {"op": "u" if old else "c", "before": old, "after": row, "source": {"lsn": lsn}},
    }[payload_format]
    db.run("INSERT INTO l (doc) VALUES (%s)", [json.dumps(payload)])


@pytest.mark.parametrize("name", ["Ticker", "ticker", " TICK-ER ", "symbol"])
@pytest.mark.parametrize("kind", ["TABLE", "VIEW"])
def test_source_names_match_as_always_and_may_be_missing(stocks, kind, name):
    stocks.run(f"""CREATE {kind} s AS SELECT 'A'::text AS "{name}", 1 AS price, 'x'::text AS notes""")
    stocks.register("t", source="s", column_map=MAP)
    load(stocks)
    assert stored(stocks) == [("A", 1)]


@pytest.mark.parametrize("other", ["symbol", "SYMBOL", "Code"])
def test_two_columns_for_one_fail_even_if_new_ones_are_ignored(stocks, other):
    stocks.register("t", column_map='{"Ticker": "symbol", "Code": "symbol"}', on_new_column="ignore")
    stocks.run(f"""CREATE TABLE s AS SELECT 'A' AS ticker, 'B' AS "{other}" """)
    result = stocks.load("t", source="s")
    assert result.status == "failed" and 'would both feed column "symbol"' in result.message
    with pytest.raises(psycopg.errors.AmbiguousColumn):
        stocks.register("t", source="s")


def test_null_keeps_a_column_of_the_target_as_it_is(stocks):
    stocks.run("INSERT INTO t VALUES ('A', 1); CREATE TABLE s AS SELECT 'A' AS symbol, 2 AS price")
    stocks.register("t", source="s", column_map='{"price": null}')
    assert load(stocks).rows_unchanged == 1
    stocks.call("reset_option", "t", "column_map")
    assert load(stocks).rows_updated == 1


def test_swap_holds_for_loads_options_rejects_and_erase(db):
    db.run("CREATE TABLE t (a int PRIMARY KEY, b int CHECK (b < 100))")
    db.register("t", column_map='{"a": "b", "b": "a"}', order_by=["b"], mode="incremental")
    db.run("INSERT INTO t_staging VALUES (20, 1), (10, 1), (500, 2)")
    load(db)
    assert stored(db, "a, b") == [(1, 20)]
    assert db.rows("SELECT a, b, source_row::jsonb FROM t_reject") == [(2, 500, {"a": 500, "b": 2})]
    db.run("INSERT INTO t_staging VALUES (7, 2), (2, 7)")
    db.call("erase", "t", '{"a": 2}')
    assert stored(db, "a, b", "t_staging") == [(2, 7)]
    assert stored(db, "a", "t_reject") == []


def test_map_that_does_not_fit_the_staging_table_stops_only_loads_from_that(db):
    db.run("CREATE TABLE t (id text PRIMARY KEY, legacy_id int); CREATE TABLE s AS SELECT 1 AS id, 'u' AS uuid")
    db.register("t", column_map='{"id": "legacy_id", "uuid": "id"}')
    load(db, source="s")
    assert stored(db, "id, legacy_id") == [("u", 1)]
    db.run("ALTER TABLE t ADD note text; INSERT INTO t_staging VALUES ('v', 2, 'n')")
    assert "would both feed" in db.load("t").message
    db.call("erase", "t", '{"id": "v"}')
    assert stored(db, "id", "t_staging") == []


@pytest.mark.parametrize("column_map, words", [
    ('["a"]', "not a JSON object"), ('"a"', "not a JSON object"), ('{"a": 1}', "not mapped to the name"),
    ('{"a": ""}', "not mapped to the name"), ('{"a": {"b": "price"}}', "not mapped to the name"),
    ('{"": "price"}', "is empty"), (json.dumps({"a": "x" * 64}), "not mapped to the name"),
    ('{"a": "cost"}', 'names column "cost"'), ('{"a": "row_load_id"}', "cannot map"),
    ('{"a": "twice"}', "cannot map"), ('{"Symbol": null}', "leaves no source"),
    ('{"symbol": "price"}', "leaves no source"),
])
def test_bad_map_is_refused(stocks, column_map, words):
    stocks.run("ALTER TABLE t ADD twice int GENERATED ALWAYS AS (price * 2) STORED")
    with pytest.raises(psycopg.Error, match=words):
        stocks.register("t", column_map=column_map)


def test_new_column_gets_its_mapped_name(stocks):
    stocks.run("CREATE TABLE s AS SELECT 'A' AS symbol, 5 AS \"Mkt Cap\", 'x' AS notes")
    stocks.register("t", source="s", column_map='{"Mkt Cap": "cap", "Notes": null}', on_new_column="add")
    load(stocks)
    assert stored(stocks, "symbol, cap") == [("A", 5)]
    assert columns_of(stocks, "t") == ["symbol", "price", "cap"]


@pytest.mark.parametrize("name", ["ticker", "symbol"])
def test_delete_source_may_have_either_name(stocks, name):
    stocks.run("INSERT INTO t VALUES ('A', 1), ('B', 2); CREATE TABLE s (ticker text, price int)")
    stocks.run(f"CREATE TABLE d AS SELECT unnest(ARRAY['A', 'B']) AS {name}; INSERT INTO s VALUES ('B', 2)")
    stocks.register("t", source="s", delete_source="d", mode="incremental", column_map=MAP)
    load(stocks)
    assert stored(stocks) == [("B", 2)]


@pytest.mark.parametrize("names", [("Ticker", "Seq", "Gone", "Was"), ("symbol", "version", "deleted", "old")])
def test_options_take_either_name(db, names):
    key, position, flag, previous = names
    db.run("CREATE TABLE t (symbol text PRIMARY KEY, version int, deleted bool)")
    db.run('CREATE TABLE s ("Ticker" text, "Seq" int, "Gone" bool, "Was" text)')
    options = dict(source="s", mode="incremental", key=[key], order_by=[position], watermark_column=position,
                   delete_flag=flag, previous_key=[previous],
                   column_map='{"Ticker": "symbol", "Seq": "version", "Gone": "deleted", "Was": "old"}')
    db.register("t", **options)
    db.run("INSERT INTO s VALUES ('A', 2, false), ('A', 1, false), ('B', 3, false), ('C', 4, false)")
    load(db)
    db.register("t", **options)
    db.run("INSERT INTO s VALUES ('B', 5, true, NULL), ('D', 6, false, 'C')")
    assert load(db).rows_staged == 3
    assert stored(db, "symbol, version") == [("A", 2), ("D", 6)]
    assert option(db, "order_by") == ["version"]


def test_watermark_starts_again_when_another_column_feeds_it(stocks):
    stocks.run("CREATE TABLE s AS SELECT 'A' AS symbol, 100 AS high, 1 AS low")
    stocks.register("t", source="s", mode="incremental", watermark_column="price",
                    column_map='{"high": "price", "low": null}')
    load(stocks)
    stocks.register("t", column_map='{"high": null, "low": "price"}')
    load(stocks)
    assert stored(stocks) == [("A", 1)]


def test_option_still_reads_an_ignored_column(stocks):
    stocks.run("INSERT INTO t VALUES ('A', 1); CREATE TABLE s AS SELECT 'A' AS symbol, 'D' AS op")
    stocks.register("t", source="s", mode="incremental", delete_flag="op", column_map='{"op": null}')
    assert load(stocks).rows_deleted == 1


def test_reject_keeps_the_source_names_and_is_retried_by_them(stocks):
    stocks.run("""CREATE TABLE s ("Ticker" text, "Cost" text, "Op" text);
                  INSERT INTO s VALUES ('A', '1,000', 'A'), ('B', '2', 'N'), ('C', '3', 'A')""")
    stocks.register("t", source="s", mode="incremental", delete_flag="Op", operations='{"A": "upsert"}',
                    column_map='{"Ticker": "symbol", "Cost": "price", "Op": "action"}')
    assert load(stocks).rows_rejected == 2
    assert stocks.value("SELECT source_row::jsonb FROM t_reject WHERE symbol = 'A'") == {
        "Ticker": "A", "Cost": "1,000", "Op": "A"}
    stocks.register("t", decimal_mark=".", operations='{"A": "upsert", "N": "upsert"}')
    stocks.call("retry_rejects", "t")
    assert stored(stocks) == [("A", 1000), ("B", 2), ("C", 3)]


def test_map_follows_a_renamed_column_and_outlasts_a_dropped_one(stocks):
    stocks.run("CREATE TABLE s AS SELECT 'A' AS ticker, 1 AS cost")
    stocks.register("t", source="s", column_map='{"Ticker": "Symbol", "Cost": "price", "\\"": null}')
    stocks.run("ALTER TABLE t RENAME symbol TO code")
    assert option(stocks, "column_map") == {"Ticker": "code", "Cost": "price", '"': None}
    load(stocks)
    stocks.run("ALTER TABLE t DROP price")
    assert 'column "price", which public.t lacks' in stocks.load("t").message
    stocks.register("t", on_new_column="ignore")
    load(stocks)
    stocks.run("ALTER TABLE t ADD price int")
    load(stocks)
    assert stored(stocks, "code, price") == [("A", 1)]


def test_resync_keeps_the_mapped_flag(stocks):
    stocks.run("CREATE TABLE s AS SELECT * FROM (VALUES ('A', 'I'), ('B', 'D')) v (ticker, kind)")
    stocks.register("t", source="s", delete_flag="kind", column_map='{"Ticker": "symbol", "kind": "op"}')
    stocks.call("resync", "t")
    assert stored(stocks, "symbol") == [("A",)]


@pytest.mark.parametrize("payload_format", PAYLOAD_FORMATS)
def test_payload_keys_are_mapped(stocks, payload_format):
    stocks.run("CREATE TABLE l (doc jsonb)")
    stocks.register("t", source="l", mode="incremental", payload_column="doc", payload_format=payload_format,
                    on_new_column="add", max_reject_pct=100, consume_source=True,
                    column_map='{"Ticker": "symbol", "Notes": null, "Cost": "price", "Mkt Cap": "cap"}')
    land(stocks, payload_format, {"ticker": "A", "Cost": 1, "notes": "x", "Mkt Cap": 7})
    land(stocks, payload_format, {"symbol": "B", "price": 2})
    land(stocks, payload_format, {"Ticker": "C", "Cost": 3, "PRICE": 4})
    land(stocks, payload_format, {"Ticker": "D", "Cost": "3000000000"})
    assert load(stocks).rows_rejected == 2
    assert stored(stocks, "symbol, price, cap") == [("A", 1, 7), ("B", 2, None)]
    assert stocks.value("SELECT count(*) FROM t_reject WHERE reject_detail ~ 'cannot tell whether'") == 1
    assert columns_of(stocks, "t") == ["symbol", "price", "cap"]
    stocks.run("ALTER TABLE t ALTER price TYPE bigint")
    stocks.call("retry_rejects", "t")
    assert stocks.value("SELECT price FROM t WHERE symbol = 'D'") == 3000000000


@pytest.mark.parametrize("payload_format", PAYLOAD_FORMATS)
def test_payload_keys_are_swapped_once(db, payload_format):
    db.run("CREATE TABLE t (a int PRIMARY KEY, b int); CREATE TABLE l (doc jsonb)")
    db.register("t", source="l", mode="incremental", payload_column="doc", payload_format=payload_format,
                column_map='{"a": "b", "b": "a"}')
    land(db, payload_format, {"a": 1, "b": 2})
    load(db)
    assert stored(db, "a, b") == [(2, 1)]


@pytest.mark.parametrize("payload_format", ["wal2json", "debezium"])
def test_envelope_gives_a_mapped_position_and_old_key(db, payload_format):
    db.run("CREATE TABLE l (id serial, doc jsonb)")
    land(db, payload_format, {"id": 50, "v": "a"}, lsn=9)
    db.call("register_psa", "p", source="l", key=["id"], order_by=["lsn"], payload_column="doc",
            payload_format=payload_format, consume_source=True, column_map='{"id": "order_id", "lsn": "place"}')
    land(db, payload_format, {"id": 51, "v": "a"}, lsn=10, old={"id": 50})
    load(db, "p")
    assert stored(db, "order_id, pg_typeof(place)::text", "p_current") == [
        (51, "pg_lsn" if payload_format == "wal2json" else "bigint")]


def test_psa_is_made_with_mapped_names_and_follows_renames_at_both_ends(db):
    db.run('CREATE TABLE l ("Ticker" text, "Cost" int, "Notes" text, "Landed" timestamp, n int)')
    db.call("register_psa", "p", source="l", key=["Ticker"], watermark_column="n", column_map=json.dumps(
        {"Ticker": "symbol", "Cost": "price", "Notes": None, "Landed": "inscription_timestamp", "n": None}))
    assert columns_of(db, "p")[:3] == ["symbol", "price", "inscription_timestamp"]
    db.run("INSERT INTO l VALUES ('A', 1, 'x', '2020-01-01', 1)")
    load(db, "p")
    db.run("""ALTER TABLE p RENAME price TO amount; ALTER TABLE l RENAME "Cost" TO paid;
              ALTER TABLE l RENAME "Notes" TO remarks; ALTER TABLE l RENAME n TO m;
              INSERT INTO l VALUES ('A', 2, 'y', '2020-01-02', 2)""")
    load(db, "p")
    assert stored(db, "amount, inscription_timestamp::text", "p") == [
        (1, "2020-01-01 00:00:00"), (2, "2020-01-02 00:00:00")]
    db.run("ALTER TABLE p DROP amount; INSERT INTO l VALUES ('B', 3, 'z', '2020-01-03', 3)")
    load(db, "p")
    assert not {"amount", "paid", "remarks", "m"} & set(columns_of(db, "p"))
