"""Derived tables: which loads go by keys, what they read, and every way in which an input can change unseen."""

import re
from random import Random

import psycopg
import pytest

from models.trials import NO_THRESHOLDS
from support.queue import PRELOAD, enqueue, wait

SETUP = """
CREATE TYPE mood AS ENUM ('glad', 'sad');
CREATE FUNCTION inner_rate(int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN $1; END';
CREATE FUNCTION rate(int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN public.inner_rate($1); END';
CREATE TABLE shops (shop int PRIMARY KEY, region text, mood mood);
CREATE TABLE sales (id int PRIMARY KEY, shop int, amount int, at timestamptz, tags text[], note text)
    PARTITION BY RANGE (id);
CREATE TABLE sales_1 PARTITION OF sales FOR VALUES FROM (0) TO (50);
CREATE TABLE sales_2 PARTITION OF sales FOR VALUES FROM (50) TO (100000);
CREATE TABLE rates AS SELECT 'r' || i AS region, i AS factor FROM generate_series(0, 2) i;
INSERT INTO shops SELECT i, 'r' || i % 3, 'glad' FROM generate_series(0, 9) i;
INSERT INTO sales SELECT i, i % 10, i, timestamptz '2025-01-01 00:00+00' + i * interval '5 hours', ARRAY['t' || i % 4]
FROM generate_series(1, 99) i;
SELECT loadguard.register('shops', mode => 'incremental'), loadguard.register('sales', mode => 'incremental');
"""
TOTALS = """SELECT shop, mood::text, sum(rate(amount) * factor) AS total
            FROM sales JOIN shops USING (shop) JOIN rates USING (region) GROUP BY shop, mood"""


@pytest.fixture
def shop(db):
    db.run(SETUP)
    return db


def derive(db, query, key, name="d", **options):
    db.run(f"CREATE VIEW {name}_query AS {query}")
    db.call("register_derived", name, f"{name}_query", key.split(), **{**NO_THRESHOLDS, **options})
    assert refresh(db, name)[0] == "full"


def refresh(db, name="d"):
    """Its mode, message and staged rows. The table must then equal the view."""
    result = db.load(name)
    assert result.status == "succeeded", result.message
    columns = db.value("SELECT string_agg(quote_ident(attname), ', ') FROM pg_attribute"
                       " WHERE attrelid = %s::regclass AND attnum > 0", [f"{name}_query"])
    stored, wanted = (sorted(db.column(f"SELECT ROW({columns})::text FROM {r}")) for r in (name, f"{name}_query"))
    assert stored == wanted
    mode = db.value("SELECT mode FROM loadguard.load_log WHERE load_id = %s", [result.load_id])
    return mode, result.message, result.rows_staged


def sell(db, key, shop, amount, **options):
    db.run("INSERT INTO sales_staging SELECT %s, %s, %s, '2025-02-01', '{t9}'", [key, shop, amount])
    result = db.load("sales", **options)
    assert result.status == "succeeded", result.message
    return result.load_id


def rows_read(db, table):
    return db.value("SELECT coalesce(sum(seq_tup_read + coalesce(idx_tup_fetch, 0)), 0) FROM pg_stat_xact_user_tables"
                    " WHERE relname LIKE %s", [table])


def test_table_is_created_from_the_view(shop):
    derive(shop, TOTALS, "shop")
    assert shop.row("SELECT mode, key, kind, staging_table FROM loadguard.targets WHERE target = 'd'::regclass") == (
        "derived", ["shop"], "keyed", None)
    assert shop.rows("SELECT input::text, strategy, missing_index FROM loadguard.explain('d') ORDER BY 1") == [
        ("rates", "checksum", None), ("sales", "keys", "CREATE INDEX ON public.sales (shop);"), ("shops", "keys", None)]
    shop.run("CREATE INDEX ON sales (shop)")
    assert shop.value("SELECT count(missing_index) FROM loadguard.explain('d')") == 0
    assert shop.value("SELECT loadguard.definition('d')").startswith("SELECT loadguard.register_derived('public.d',")


def test_only_affected_keys_are_recomputed(shop):
    derive(shop, TOTALS, "shop")
    sell(shop, 5, 7, 1000)
    assert refresh(shop) == ("derived", None, 2)
    shop.run("INSERT INTO sales_staging SELECT id, shop, amount, at, tags, 'new' FROM sales WHERE id < 9")
    assert shop.load("sales").rows_updated == 8
    assert refresh(shop) == ("derived", None, 0)
    audit = shop.load("d", mode="full", dry_run=True)
    assert (audit.rows_staged, audit.rows_unchanged) == (10, 10)


@pytest.mark.parametrize("query, key", [
    ("SELECT shop, sum(amount) FROM sales GROUP BY 1", "shop"),
    ("SELECT id, sum(amount) OVER (PARTITION BY shop ORDER BY id) FROM sales", "id"),
    ("SELECT id, amount::float / total AS share FROM sales"
     " JOIN (SELECT shop, sum(amount) AS total FROM sales GROUP BY 1) t USING (shop)", "id"),
    ("WITH t AS (SELECT shop, max(amount) AS most FROM sales GROUP BY 1)"
     " SELECT a.shop, a.most - b.most AS gap FROM t a JOIN t b ON b.shop = a.shop + 1", "shop"),
    ("SELECT * FROM (SELECT shop, rank() OVER (PARTITION BY shop ORDER BY amount, id), id FROM sales) s"
     " WHERE rank <= 2", "shop rank"),
    ("SELECT shop, n, m FROM (SELECT shop, count(*) AS n FROM sales WHERE amount < 100 GROUP BY 1) a"
     " FULL JOIN (SELECT shop, count(*) AS m FROM sales WHERE amount > 100 GROUP BY 1) b USING (shop)", "shop"),
    ("SELECT shop FROM sales EXCEPT SELECT shop FROM sales WHERE amount = 77777", "shop"),
    ("SELECT shop, jsonb_agg(to_jsonb(s) - 'note' ORDER BY id) FROM sales s GROUP BY 1", "shop"),
])
def test_few_rows_are_read(shop, query, key):
    shop.run("INSERT INTO sales SELECT i, i / 5, i FROM generate_series(100, 30000) i;"
             "CREATE INDEX ON sales (shop); CREATE INDEX ON sales ((shop + 1)); ANALYZE")
    derive(shop, query, key)
    sell(shop, 500, 200, 77777)
    sell(shop, 40000, 300, 1)
    fresh = shop.connect()
    with fresh.transaction():
        assert fresh.load("d").message is None
        assert 0 < rows_read(fresh, "sales\\__") < 500
    fresh = shop.connect()
    with fresh.transaction():
        fresh.load("d")
        assert rows_read(fresh, "sales%") == 0
    assert refresh(shop) == ("derived", None, 0)


@pytest.mark.parametrize("query", [
    "SELECT id AS k, amount * 2 AS v FROM sales WHERE shop <> 5",
    "SELECT a.id AS k, b.amount FROM sales a JOIN sales b ON b.id = a.id + 1",
    "SELECT shop AS k, region, total FROM shops"
    " FULL JOIN (SELECT shop, sum(amount) AS total FROM sales GROUP BY 1) s USING (shop)",
    "SELECT shop AS k, id FROM shops s,"
    " LATERAL (SELECT id FROM sales WHERE shop = s.shop ORDER BY amount DESC LIMIT 1) best",
    "SELECT shop AS k, count(DISTINCT amount), array_agg(id ORDER BY amount),"
    " percentile_cont(0.5) WITHIN GROUP (ORDER BY amount) FROM sales GROUP BY 1",
    "SELECT shop AS k FROM sales GROUP BY 1 HAVING count(*) <> 10",
    "SELECT amount / 10 AS k, count(*) FROM sales GROUP BY 1",
    "SELECT DISTINCT amount AS k FROM sales",
    "SELECT DISTINCT ON (shop) shop AS k, id FROM sales ORDER BY shop, amount",
    "SELECT shop AS k, max(total) FROM (SELECT shop, tags, sum(amount) AS total FROM sales GROUP BY 1, 2) s GROUP BY 1",
    "SELECT shop AS k FROM shops s WHERE EXISTS (SELECT FROM sales WHERE shop = s.shop AND amount IN (5, 1000))",
    "SELECT shop AS k FROM shops s WHERE NOT EXISTS (SELECT FROM sales WHERE shop = s.shop AND amount IN (5, 1000))",
    "SELECT shop AS k FROM shops WHERE shop IN (SELECT shop FROM sales WHERE amount IN (5, 1000))",
    "SELECT shop AS k FROM shops WHERE shop NOT IN (SELECT shop FROM sales WHERE amount IN (5, 1000))",
    "SELECT shop AS k, (SELECT sum(amount) FROM sales WHERE shop = s.shop) FROM shops s",
    "SELECT amount AS k FROM sales UNION ALL SELECT -shop FROM shops",
    "SELECT amount AS k FROM sales UNION SELECT shop FROM shops",
    "SELECT amount AS k FROM sales INTERSECT SELECT shop FROM shops",
    "SELECT shop AS k FROM shops EXCEPT SELECT amount FROM sales",
    "WITH large AS MATERIALIZED (SELECT * FROM nested WHERE amount > 50) SELECT id AS k FROM large",
])
def test_shapes_that_go_by_keys(shop, query):
    shop.run("CREATE VIEW nested AS SELECT id, amount FROM sales")
    derive(shop, query, "k", on_full="fail")
    assert {row.strategy for row in shop.call("explain", "d")} == {"keys"}
    before = shop.rows("TABLE d ORDER BY k")
    sell(shop, 5, 7, 1000)
    assert refresh(shop)[:2] == ("derived", None)
    assert shop.rows("TABLE d ORDER BY k") != before


def test_key_that_the_view_has_lost_is_deleted_with_history(shop):
    derive(shop, "SELECT amount, shop FROM sales", "amount")
    sell(shop, 5, 7, 1000)
    result = shop.load("d")
    assert (result.rows_staged, result.rows_inserted, result.rows_deleted) == (1, 1, 1)
    assert shop.rows("SELECT amount, shop FROM d_history") == [(5, 5)]


@pytest.mark.parametrize("relation", ["p", "p_current", "p_latest"])
def test_psa_and_its_views_go_by_keys(db, relation):
    db.run("CREATE TABLE landing AS SELECT i AS id, i AS v FROM generate_series(1, 9) i")
    db.call("register_psa", "p", "landing", ["id"], mode="full")
    db.load("p")
    derive(db, f"SELECT v, count(*), max(id) FROM {relation} GROUP BY 1", "v")
    assert [row.strategy for row in db.call("explain", "d")] == ["keys"]
    for change in ("UPDATE landing SET v = 2 WHERE id = 1", "DELETE FROM landing WHERE id = 3"):
        db.run(change)
        db.load("p")
        mode, _, staged = refresh(db)
        assert mode == "derived" and staged <= 2


@pytest.mark.parametrize("joined", ["sales LEFT JOIN shops USING (shop)", "shops RIGHT JOIN sales USING (shop)"])
def test_rows_without_a_partner_are_recomputed_only_when_one_is_affected(shop, joined):
    def change_shop(row):
        shop.run(f"INSERT INTO shops_staging VALUES ({row})")
        shop.load("shops")

    def sales_read():
        with shop.connect() as fresh, fresh.transaction():
            assert fresh.load("d").message is None
            read = rows_read(fresh, "sales\\__")
        assert refresh(shop) == ("derived", None, 0)
        return read

    shop.run("INSERT INTO sales SELECT i, i / 5, i FROM generate_series(100, 30000) i; CREATE INDEX ON sales (shop);"
             "INSERT INTO shops SELECT i, i FROM generate_series(10, 5000) i; CREATE INDEX ON shops (region); ANALYZE")
    derive(shop, f"SELECT coalesce(region, 'none') AS region, sum(amount) FROM {joined} GROUP BY 1", "region")
    sell(shop, 500, 200, 77777)
    assert sales_read() < 500
    change_shop("300, 'moved'")
    assert sales_read() < 500
    sell(shop, 500, 5500, 1)
    assert sales_read() > 500
    change_shop("5500, 'opened'")
    assert sales_read() > 500


def test_rows_gain_and_lose_their_partners(db):
    joins = ["f LEFT JOIN d ON d.x = f.x",
             "(SELECT * FROM d WHERE y <> 1) d RIGHT JOIN f ON d.x = f.x AND d.id <> f.y",
             "f LEFT JOIN d e ON e.id = f.x LEFT JOIN d ON d.x = e.y",
             "f LEFT JOIN (d e LEFT JOIN d ON d.x = e.y) ON e.id = f.x",
             "f LEFT JOIN LATERAL (SELECT * FROM d WHERE x = f.x) d ON d.y <> f.y",
             "f LEFT JOIN f d ON d.id = f.x"]
    random = Random(0)
    for table in "fd":
        db.run(f"CREATE TABLE {table} (id int PRIMARY KEY, x int, y int, gone bool)")
        db.register(table, mode="incremental", delete_flag="gone", **NO_THRESHOLDS)
    for number, joined in enumerate(joins):
        derive(db, f"SELECT coalesce(d.y, -1) AS y, count(*), sum(f.y) FROM {joined} GROUP BY 1", "y", f"v{number}")
    for _ in range(40):
        for table in random.choices("fdd", k=random.randint(1, 3)):
            db.run(f"INSERT INTO {table}_staging VALUES (%s, %s, %s, %s)",
                   [random.randrange(5), random.randrange(4), random.randrange(3), random.random() < 0.25])
            db.load(table)
        for number in range(len(joins)):
            assert refresh(db, f"v{number}")[0] == "derived"


@pytest.mark.parametrize("change, reason", [
    ("UPDATE sales SET amount = 0 WHERE id = 3", "without history"),
    ("DELETE FROM sales_2 WHERE id = 60", "without history"),
    ("SET session_replication_role = replica; DELETE FROM sales_1 WHERE id = 3; RESET ALL", "without history"),
    ("MERGE INTO sales USING (SELECT 3 AS id) s ON sales.id = s.id WHEN MATCHED THEN DELETE", "without history"),
    ("TRUNCATE sales_1", "without history"),
    ("DROP TABLE sales_1", "partitions"),
    ("CREATE TABLE sales_3 (LIKE sales INCLUDING DEFAULTS); INSERT INTO sales_3 VALUES (-1, 1, 1);"
     "ALTER TABLE sales ATTACH PARTITION sales_3 DEFAULT", "partitions"),
    ("ALTER TABLE sales DETACH PARTITION sales_1", "partitions"),
    ("ALTER TABLE sales DETACH PARTITION sales_1; DELETE FROM sales_1 WHERE id = 3;"
     "ALTER TABLE sales ATTACH PARTITION sales_1 FOR VALUES FROM (0) TO (50)", "partitions"),
    ("ALTER TABLE shops DISABLE TRIGGER ALL; DELETE FROM shops WHERE shop = 3; ALTER TABLE shops ENABLE TRIGGER ALL",
     "triggers"),
    ("DROP TRIGGER loadguard_watch ON shops; DELETE FROM shops WHERE shop = 3", "triggers"),
    ("""SELECT loadguard.erase('sales', '{"id": 3}')""", "erase"),
    (f"DROP VIEW d_query; ALTER TABLE sales ALTER amount TYPE int USING amount * 2; CREATE VIEW d_query AS {TOTALS}",
     "changed"),
    (f"CREATE OR REPLACE VIEW d_query AS {TOTALS} HAVING shop > 0", "the view"),
    ("CREATE OR REPLACE FUNCTION inner_rate(int) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT 2 * $1'", "function"),
    ("ALTER TYPE mood RENAME VALUE 'glad' TO 'happy'", "type"),
    ("UPDATE rates SET factor = 5 WHERE factor = 1", "not registered"),
    ("SELECT loadguard.unregister('shops'); DELETE FROM shops WHERE shop = 3", "unregistered"),
    ("CREATE TABLE parent (shop int); ALTER TABLE shops INHERIT parent; DELETE FROM parent WHERE shop = 3;"
     "ALTER TABLE shops NO INHERIT parent", "without history"),
    ("DELETE FROM d WHERE shop = 3", "without history"),
    ("SELECT loadguard.reset_bookmark('d')", "reset"),
    ("SELECT loadguard.register('d', time_zone => 'Asia/Tokyo')", "options"),
    ("INSERT INTO sales_staging (id, shop, amount) VALUES (3, 4, 5); SELECT loadguard.load('sales');"
     "DELETE FROM sales_history", "purged"),
    ("INSERT INTO sales_staging (id, shop, amount) VALUES (3, 4, 5); SELECT loadguard.load('sales');"
     "DELETE FROM loadguard.loads WHERE table_name = 'public.sales'", "purged"),
])
def test_change_without_history_means_one_full_load(shop, change, reason):
    derive(shop, TOTALS, "shop")
    shop.run(change)
    mode, message, _ = refresh(shop)
    assert mode == "full" and reason in message
    sell(shop, 70, 1, 1000)
    assert refresh(shop)[0] == "derived"


@pytest.mark.parametrize("harmless", [
    "BEGIN; DELETE FROM sales; ROLLBACK", "VACUUM FULL sales", "ANALYZE", "CREATE INDEX ON d (total)",
    "ALTER TABLE sales ADD extra int", "UPDATE rates SET factor = factor", "GRANT SELECT ON sales TO PUBLIC",
    "SELECT loadguard.register('sales', history_retention => '0'); SET loadguard.log_retention = '0';"
    " SELECT loadguard.purge()"])
def test_what_changes_nothing_needs_no_full_load(shop, harmless):
    derive(shop, TOTALS, "shop")
    sell(shop, 5, 7, 1000)
    sell(shop, 500, 7, 1000)
    shop.run(harmless)
    assert refresh(shop) == ("derived", None, 2)


def test_first_load_and_that_after_a_change_to_an_inner_view_or_the_key_are_full(shop):
    shop.run("CREATE VIEW nested AS SELECT id, amount FROM sales; CREATE VIEW d_query AS TABLE nested")
    shop.call("register_derived", "d", "d_query", ["id"], **NO_THRESHOLDS)
    for change, reason in [
            ("SELECT", "first load"),
            ("CREATE OR REPLACE VIEW nested AS SELECT id, -amount AS amount FROM sales", "view"),
            ("ALTER TABLE d ADD UNIQUE (amount), ALTER amount SET NOT NULL; SELECT loadguard.load('d');"
             "SELECT loadguard.register_derived('d', key => '{amount}')", "key")]:
        shop.run(change)
        mode, message, _ = refresh(shop)
        assert mode == "full" and reason in message
        assert refresh(shop)[0] == "derived"


def test_column_that_is_retyped_under_an_unchanged_view_means_a_full_load(shop):
    derive(shop, "SELECT id, to_jsonb(s) -> 'amount' AS amount FROM sales s", "id")
    shop.run("ALTER TABLE sales ALTER amount TYPE bigint USING amount * 2")
    assert [refresh(shop)[0], refresh(shop)[0]] == ["full", "derived"]


def test_purging_takes_what_has_been_read(shop):
    derive(shop, TOTALS, "shop")
    shop.register("sales", history_retention="0")
    sell(shop, 5, 7, 1000, effective_at=shop.value("SELECT row_updated_at + '1 us' FROM sales WHERE id = 5"))
    assert shop.call("purge")[0].history_rows == 0
    assert refresh(shop)[0] == "derived"
    assert shop.call("purge")[0].history_rows == 1


def test_new_partition_is_watched(shop):
    derive(shop, TOTALS, "shop")
    shop.run("CREATE TABLE sales_3 PARTITION OF sales DEFAULT")
    refresh(shop)
    shop.run("INSERT INTO sales_3 VALUES (-1, 1, 1)")
    assert refresh(shop)[0] == "full"


@pytest.mark.parametrize("table", ["shops", "sales"])
def test_write_that_a_load_sets_off_is_noticed(shop, table):
    shop.run("CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql"
             f" AS 'BEGIN DELETE FROM {table} WHERE shop = 3; RETURN NULL; END';"
             "CREATE TRIGGER t AFTER UPDATE ON shops FOR EACH ROW EXECUTE FUNCTION f()")
    derive(shop, TOTALS, "shop")
    shop.run("INSERT INTO shops_staging VALUES (1, 'r0'); SELECT loadguard.load('shops')")
    assert refresh(shop)[0] == "full"


def load_by_trigger(db, when, table, level, first=""):
    db.run("CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql"
           f" AS $$BEGIN {first} PERFORM loadguard.load('public.d'); RETURN NEW; END$$;"
           f"CREATE TRIGGER t {when} UPDATE ON {table} FOR EACH {level} EXECUTE FUNCTION f()")


@pytest.mark.parametrize("table", ["sales", "sales_1", "d"])
@pytest.mark.parametrize("level", ["STATEMENT", "ROW"])
def test_write_that_goes_on_after_calling_a_load_is_noticed(shop, table, level):
    derive(shop, TOTALS, "shop")
    load_by_trigger(shop, "BEFORE", table, level)
    shop.run(f"UPDATE {table} SET {'total' if table == 'd' else 'amount'} = 0 WHERE shop = 3; DROP FUNCTION f CASCADE")
    assert refresh(shop)[0] == "full"
    assert refresh(shop)[0] == "derived"


@pytest.mark.parametrize("table, first", [("shops", ""), ("other", "DELETE FROM public.sales WHERE id = 3;")])
def test_load_that_a_trigger_of_another_load_calls_is_not_behind(shop, table, first):
    shop.run("CREATE TABLE other (shop int PRIMARY KEY, region text); INSERT INTO other VALUES (1, 'r1');"
             "SELECT loadguard.register('other')")
    derive(shop, TOTALS, "shop")
    load_by_trigger(shop, "AFTER", table, "ROW", first)
    shop.run(f"INSERT INTO {table}_staging VALUES (1, 'r2')")
    assert shop.load(table).rows_updated == 1
    assert shop.rows("SELECT shop, total FROM d ORDER BY 1") == shop.rows("SELECT shop, total FROM d_query ORDER BY 1")


def test_load_after_a_finished_one_of_the_same_statement_goes_by_keys(shop):
    derive(shop, TOTALS, "shop")
    shop.run("INSERT INTO sales_staging VALUES (1, 1, 77); SELECT loadguard.load('sales'), loadguard.load('d')")
    assert shop.value("SELECT mode FROM loadguard.load_log ORDER BY load_id DESC LIMIT 1") == "derived"
    assert refresh(shop) == ("derived", None, 0)


def test_foreign_key_action_that_finds_no_row_is_no_write(shop):
    shop.run("INSERT INTO shops VALUES (77);"
             "ALTER TABLE sales ADD FOREIGN KEY (shop) REFERENCES shops ON DELETE CASCADE;"
             "CREATE TABLE extract AS SELECT shop, region, mood FROM shops WHERE shop <> 77")
    derive(shop, TOTALS, "shop")
    assert shop.load("shops", source="extract", mode="full").rows_deleted == 1
    assert refresh(shop)[0] == "derived"


def test_writers_wait_for_nobody_and_a_late_commit_is_seen(shop):
    derive(shop, TOTALS, "shop")
    first, second = shop.connect(), shop.connect()
    first.run("BEGIN; UPDATE sales SET amount = 0 WHERE id = 3")
    second.run("SET lock_timeout = '5s'; UPDATE sales SET amount = 0 WHERE id = 4")
    assert refresh(shop)[0] == "full"
    first.run("COMMIT")
    assert refresh(shop)[0] == "full"
    assert refresh(shop)[0] == "derived"


def test_each_write_of_one_transaction_is_noticed(shop):
    derive(shop, TOTALS, "shop")
    shop.run("BEGIN; SAVEPOINT s; DELETE FROM sales WHERE id = 1; ROLLBACK TO s")
    for key in (2, 3):
        shop.run("DELETE FROM sales WHERE id = %s", [key])
        assert refresh(shop)[0] == "full"
    shop.run("COMMIT")


def test_many_writes_are_summed_up(shop):
    derive(shop, TOTALS, "shop")
    for _ in range(150):
        shop.run("UPDATE sales SET amount = amount + 1 WHERE id = 1")
    assert [refresh(shop)[0], refresh(shop)[0]] == ["full", "derived"]
    assert shop.rows("SELECT writes FROM loadguard.direct_writes") == [(150,)]


def test_write_before_the_watch_began_is_not_missed_at_repeatable_read(shop):
    shop.run(f"CREATE VIEW d_query AS {TOTALS}")
    shop.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    shop.connect().run("DELETE FROM sales WHERE id = 3")
    shop.call("register_derived", "d", "d_query", ["shop"])
    assert shop.load("d").status == "succeeded"
    shop.run("COMMIT")
    assert refresh(shop)[0] == "full"


# Each updates the row that counts the loads of sales, and is not a load.
UPDATES_OF_STATE = ["SELECT loadguard.purge()", "SELECT loadguard.reset_bookmark('sales')"]


@pytest.fixture(params=["enable_seqscan", "enable_indexscan"])
def older_snapshot(shop, request):
    """A second session at REPEATABLE READ. How it scans decides which versions of a row it finds."""
    shop.register("sales", history_retention="1 microsecond")
    sell(shop, 1, 1, 50)
    derive(shop, TOTALS, "shop")
    session = shop.connect()
    session.run(f"SET {request.param} = off; SET enable_bitmapscan = off")
    return session


@pytest.mark.parametrize("update", UPDATES_OF_STATE)
def test_own_loads_count_after_anothers_upkeep_at_repeatable_read(shop, older_snapshot, update):
    sell(shop, 2, 2, 50)
    older_snapshot.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    shop.run(update)
    sell(older_snapshot, 3, 3, 50)
    assert refresh(older_snapshot)[0] == "derived"
    sell(older_snapshot, 4, 4, 50)
    older_snapshot.run("COMMIT")
    assert refresh(shop)[0] == "derived"


@pytest.mark.parametrize("update", UPDATES_OF_STATE)
def test_refresh_bookmark_shows_own_load_after_anothers_upkeep_at_repeatable_read(shop, older_snapshot, update):
    sell(shop, 2, 2, 50)
    older_snapshot.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    shop.run(update)
    sell(older_snapshot, 3, 3, 50)
    own_load = older_snapshot.value("SELECT max(load_id) FROM loadguard.load_log")
    shown = "SELECT load_id FROM loadguard.refresh_bookmark WHERE target = 'sales'::regclass"
    assert older_snapshot.column(shown) == [own_load]


@pytest.mark.parametrize("update", UPDATES_OF_STATE)
def test_anothers_load_does_not_count_after_own_upkeep_at_repeatable_read(shop, older_snapshot, update):
    older_snapshot.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    sell(shop, 2, 2, 50)
    older_snapshot.run(update)
    refresh(older_snapshot)
    older_snapshot.run("SAVEPOINT before_load")
    with pytest.raises(psycopg.errors.SerializationFailure):
        sell(older_snapshot, 3, 3, 50)
    older_snapshot.run("ROLLBACK TO before_load; COMMIT")
    assert refresh(shop)[0] == "derived"


def test_replication_and_a_crash_are_noticed(start_server):
    publisher, server = start_server({"wal_level": "logical"}), start_server()
    source, db = publisher.connect(), server.connect()
    source.run("CREATE TABLE t (id int PRIMARY KEY, v int); CREATE PUBLICATION p FOR TABLE t")
    db.run("CREATE TABLE t (id int PRIMARY KEY, v int); CREATE UNLOGGED TABLE u AS SELECT 1 AS id;"
           "ALTER TABLE u ADD PRIMARY KEY (id); SELECT loadguard.register('t'), loadguard.register('u')")
    db.run("CREATE SUBSCRIPTION s CONNECTION %s PUBLICATION p WITH (copy_data = false)", [publisher.conninfo])
    derive(db, "SELECT id, v, u.id IS NULL AS is_alone FROM t LEFT JOIN u USING (id)", "id")
    source.run("INSERT INTO t VALUES (1, 1)")
    db.wait_for("SELECT count(*) FROM t")
    assert [refresh(db)[0], refresh(db)[0]] == ["full", "derived"]
    server.stop("immediate")
    server.start()
    assert refresh(server.connect())[0] == "full"


@pytest.mark.parametrize("query, reason", [
    ("SELECT id FROM sales ORDER BY amount DESC LIMIT 3", "LIMIT"),
    ("WITH RECURSIVE r AS (SELECT 1 AS id UNION SELECT amount FROM sales JOIN r ON shop = r.id) TABLE r", "recursive"),
    ("SELECT 1 AS id, sum(amount) FROM sales", "aggregate"),
    ("SELECT id, amount - (SELECT avg(amount) FROM sales) AS gap FROM sales", "aggregate"),
    ("SELECT id, rank() OVER (ORDER BY amount) FROM sales", "window"),
    ("SELECT coalesce(shop, -1) AS id, sum(amount) FROM sales GROUP BY ROLLUP (shop)", "grouping sets"),
    ("SELECT n AS id, count(*) FROM (SELECT count(*) AS n FROM sales GROUP BY shop) s GROUP BY n", "computed"),
    ("SELECT id FROM sales WHERE random() < 2", "volatile"),
    ("SELECT id FROM sales WHERE at < now()", "clock"),
    ("SELECT id FROM sales WHERE at::date < current_date", "clock"),
    ("SELECT id FROM sales WHERE at < 'now'::text::timestamptz", "clock"),
    ("SELECT id FROM sales WHERE age(at) > '1 day'", "clock"),
    ("SELECT id, current_setting('port') FROM sales", "session"),
    ("SELECT id, factor_of('r1') FROM sales", "may read tables"),
])
def test_other_shapes_load_in_full_and_say_why(shop, query, reason):
    shop.run("CREATE FUNCTION factor_of(text) RETURNS int STABLE RETURN (SELECT factor FROM rates WHERE region = $1)")
    derive(shop, query, "id")
    assert any(reason in notice for notice in shop.notices)
    (explained,) = shop.call("explain", "d")
    assert explained.strategy == "full" and reason in explained.reason
    sell(shop, 5, 7, 1000)
    mode, message, _ = refresh(shop)
    assert mode == "full" and reason in message
    with pytest.raises(psycopg.errors.FeatureNotSupported, match=reason):
        shop.call("register_derived", "d", on_full="fail")


def test_on_full_refuses_a_first_registration_and_creates_nothing(shop):
    shop.run(f"CREATE VIEW d_query AS {TOTALS} LIMIT 20")
    with pytest.raises(psycopg.errors.FeatureNotSupported, match="LIMIT"):
        shop.call("register_derived", "d", "d_query", ["shop"], on_full="fail")
    assert shop.value("SELECT to_regclass('d')") is None


def test_on_full_fails_the_load_of_a_changed_view(shop):
    derive(shop, TOTALS, "shop", on_full="fail")
    shop.run("DELETE FROM sales WHERE id = 1")
    assert refresh(shop)[0] == "full"
    shop.run(f"CREATE OR REPLACE VIEW d_query AS {TOTALS} LIMIT 20")
    assert shop.load("d").status == "failed"


@pytest.mark.parametrize("query, key", [
    ("SELECT date_trunc('day', at) AS day, at::date AS date, to_char(at, 'DD HH24') AS hour, count(*)"
     " FROM sales GROUP BY 1, 2, 3", "day hour"),
    ("SELECT tag, concat(count(*), ' since ', min(at)) FROM sales, unnest(tags) tag GROUP BY 1", "tag"),
])
def test_every_session_gets_the_same_rows(shop, query, key):
    shop.run("SET TimeZone = 'Asia/Tokyo'")
    derive(shop, query, key)
    other = shop.connect()
    other.run("SET TimeZone = 'America/Lima'; SET DateStyle = 'German'")
    sell(shop, 5, 7, 1000)
    assert other.load("d").message is None
    assert refresh(shop) == ("derived", None, 0)
    assert other.load("d", mode="full").rows_unchanged == shop.value("SELECT count(*) FROM d")


def test_view_is_evaluated_in_the_tables_time_zone_and_fixed_styles(shop):
    shop.run("CREATE VIEW q AS SELECT id, at::text AS at, (at - '2025-01-01 00:00+00')::text AS since,"
             " (amount / 3::float8)::text AS third FROM sales WHERE id = 5;"
             "SET TimeZone = 'America/Lima'; SET DateStyle = 'German'; SET IntervalStyle = 'sql_standard';"
             "SET extra_float_digits = -10")
    shop.call("register_derived", "d", "q", ["id"], time_zone="Asia/Tokyo")
    load = "SELECT status, message FROM loadguard.load('d')"
    assert shop.row(load).status == "succeeded"
    assert shop.row("SELECT at, since, third FROM d") == ("2025-01-02 10:00:00+09", "1 day 01:00:00", str(5 / 3))
    shop.run("INSERT INTO sales_staging VALUES (5, 5, 7, '2025-01-03 00:00+00'); SELECT loadguard.load('sales')")
    assert shop.row(load) == ("succeeded", None)
    assert shop.row("SELECT at, since, third FROM d") == ("2025-01-03 09:00:00+09", "2 days", str(7 / 3))
    assert shop.value("SHOW TimeZone") == "America/Lima"


@pytest.mark.parametrize("setting", ["lc_numeric", "lc_time"])
def test_view_is_evaluated_in_the_c_locale(shop, setting):
    """The setting is read, as the server may have no locale whose output differs."""
    shop.run("CREATE FUNCTION setting(text) RETURNS text IMMUTABLE LANGUAGE plpgsql"
             f" AS 'BEGIN RETURN current_setting($1); END'; SET {setting} = 'POSIX';"
             f"CREATE VIEW q AS SELECT shop, setting('{setting}') FROM shops")
    shop.call("register_derived", "d", "q", ["shop"])
    shop.load("d")
    assert shop.column("SELECT DISTINCT setting FROM d") == ["C"]


def test_session_with_a_setting_that_cannot_be_fixed_loads_in_full(shop):
    derive(shop, "SELECT id, xmlelement(name tag, tags[1]::bytea)::text AS tag FROM sales", "id")
    shop.run("SET xmlbinary = hex")
    mode, message, _ = refresh(shop)
    assert (mode, refresh(shop)[0]) == ("full", "derived") and "xmlbinary" in message


@pytest.mark.parametrize("changed, mode", [(1000, "derived"), (1001, "full")])
def test_change_is_large_only_over_a_thousand_rows(shop, changed, mode):
    shop.run("INSERT INTO sales SELECT i, i % 10, i FROM generate_series(100, 2000) i")
    derive(shop, "SELECT id, amount FROM sales", "id")
    shop.run("INSERT INTO sales_staging SELECT id, shop, 0 FROM sales WHERE id <= %s", [changed])
    assert shop.load("sales", force=True).rows_updated == changed
    assert refresh(shop)[0] == mode


def test_large_change_is_loaded_in_full(shop):
    shop.run("INSERT INTO sales SELECT i, i % 2, i FROM generate_series(100, 5000) i")
    derive(shop, "SELECT id, region FROM sales JOIN shops USING (shop)", "id")
    shop.run("INSERT INTO shops_staging VALUES (1, 'moved'); SELECT loadguard.load('shops')")
    assert "over a tenth of the keys" in refresh(shop)[1]
    shop.run("INSERT INTO sales_staging SELECT id, 3 FROM sales; SELECT loadguard.load('sales', force => true)")
    assert "over a tenth of the rows" in refresh(shop)[1]


def test_large_change_to_a_small_input_beside_a_large_one_is_followed(shop):
    shop.run("INSERT INTO shops SELECT generate_series(10, 1049); CREATE TABLE rest PARTITION OF sales DEFAULT;"
             "INSERT INTO sales SELECT i, i, i FROM generate_series(100, 110000) i;"
             "CREATE INDEX ON sales (shop); ANALYZE")
    sell(shop, 5, 7, 1000)
    derive(shop, "SELECT id, region FROM sales JOIN shops USING (shop) WHERE id < 100", "id")
    shop.run("INSERT INTO shops_staging SELECT shop, 'moved' FROM shops; SELECT loadguard.load('shops', force => true)")
    assert refresh(shop) == ("derived", None, 99)


def test_keys_that_outgrow_the_memory_are_still_followed(shop):
    shop.run("INSERT INTO sales SELECT i, i % 10, i FROM generate_series(100, 60000) i")
    derive(shop, "SELECT id, region, amount FROM sales JOIN shops USING (shop)", "id")
    shop.run("INSERT INTO sales_staging SELECT id, shop, 0 FROM sales WHERE id % 12 = 0;"
             "SELECT loadguard.load('sales'); SET loadguard.work_mem = '64kB'")
    assert refresh(shop) == ("derived", None, 5000)


def test_null_and_repeated_keys_are_rejects_until_they_are_mended(shop):
    derive(shop, "SELECT nullif(amount, 0) AS amount, nullif(shop, 0) AS shop FROM sales", "amount")
    open_rejects = "SELECT reject_reason, amount FROM d_reject WHERE resolved_by_load_id IS NULL ORDER BY 1"
    sell(shop, 5, 0, 0)
    sell(shop, 6, 6, 7)
    assert shop.load("d").rows_rejected == 3
    assert shop.load("d").rows_staged == 0
    assert shop.rows(open_rejects) == [("duplicate_key", 7), ("duplicate_key", 7), ("existence", None)]
    sell(shop, 5, 5, 5)
    sell(shop, 6, 6, 6)
    assert refresh(shop)[0] == "derived"
    assert shop.rows(open_rejects) == []


def test_rejects_that_pile_up_count_as_in_a_full_load(db):
    db.run("""CREATE TABLE input (id int PRIMARY KEY, v int);
              INSERT INTO input SELECT n, n FROM generate_series(1, 3000) n;
              CREATE VIEW q AS SELECT v, id FROM input""")
    db.register("input", mode="incremental")
    db.call("register_derived", "d", "q", key=["id", "v"])
    statuses = [db.load("d").status]
    for first in 4001, 5001:
        db.run("INSERT INTO input_staging SELECT generate_series(%s::int, %s + 99)", [first, first])
        db.load("input")
        statuses.append(db.load("d").status)
    assert statuses == ["succeeded", "succeeded", "aborted"]
    mode, message = db.row("SELECT mode, message FROM loadguard.load_log ORDER BY load_id DESC LIMIT 1")
    assert (mode, "includes 100 open rejects in public.d_reject" in message) == ("derived", True)
    assert db.call("suggest_thresholds", "d")[0].max_reject_pct == 5


@pytest.mark.parametrize("edit", [
    "UPDATE d_reject SET amount = 0; SELECT loadguard.retry_rejects('d')", "UPDATE d_reject SET amount = 0",
    "UPDATE d_reject SET resolved_by_load_id = load_id", "TRUNCATE d_reject"])
def test_group_is_rejected_again_after_its_reject_was_edited(shop, edit):
    derive(shop, "SELECT nullif(amount, 0) AS amount, shop FROM sales", "amount")
    sell(shop, 5, 5, 0)
    shop.load("d")
    shop.run(edit)
    assert "its open rejects have been" in shop.load("d").message
    assert shop.column("SELECT amount FROM d_reject WHERE resolved_by_load_id IS NULL") == [None]
    assert shop.load("d").rows_staged == 0


def test_row_that_lacked_a_required_value_arrives_once_a_trigger_finds_one(shop):
    shop.run("""CREATE TABLE numbers (sk int); CREATE TABLE d (id bigint PRIMARY KEY, sk int NOT NULL);
                CREATE FUNCTION look_up() RETURNS trigger LANGUAGE plpgsql
                AS 'BEGIN new.sk = (TABLE numbers); RETURN new; END';
                CREATE TRIGGER look_up BEFORE INSERT ON d FOR EACH ROW EXECUTE FUNCTION look_up();
                CREATE VIEW q AS SELECT id FROM sales WHERE id = 5""")
    shop.call("register_derived", "d", "q", key=["id"])
    assert shop.load("d", force=True).rows_rejected == 1
    shop.run("INSERT INTO numbers VALUES (7)")
    assert shop.load("d").rows_inserted == 1


def test_adopted_table_retries_what_other_rows_held_back(shop):
    shop.run("CREATE TABLE known AS SELECT shop FROM shops; ALTER TABLE known ADD UNIQUE (shop);"
             "CREATE TABLE d (id bigint PRIMARY KEY, shop int REFERENCES known (shop))")
    derive(shop, "SELECT id, shop FROM sales", "id")
    sell(shop, 5, 77, 1)
    assert shop.load("d").rows_rejected == 1
    shop.run("INSERT INTO known VALUES (77)")
    assert refresh(shop) == ("derived", None, 1)


def test_view_that_raises_fails_the_load_and_nothing_is_missed(shop):
    derive(shop, "SELECT id, 1000 / amount AS inverse FROM sales", "id")
    sell(shop, 5, 5, 0)
    sell(shop, 6, 6, 1)
    assert "division by zero" in shop.load("d").message
    sell(shop, 5, 5, 2)
    assert refresh(shop) == ("derived", None, 2)


def test_held_load_is_approved_without_missing_later_changes(shop):
    derive(shop, TOTALS, "shop", max_upsert_pct=0, threshold_floor=0)
    shop.run("CREATE VIEW huge AS SELECT shop FROM d WHERE total > 100000;"
             "SELECT loadguard.add_check('d', 'huge', 'huge')")
    sell(shop, 4, 4, 1000)
    held = shop.load("d")
    assert held.status == "aborted"
    sell(shop, 7, 7, 1000000)
    assert shop.call("approve", held.load_id)[0].rows_updated == 1
    held = shop.load("d", force=True)
    assert (held.status, held.rows_staged) == ("aborted", 1) and "huge" in held.message
    (approved,) = shop.call("approve", held.load_id)
    assert refresh(shop) == ("derived", None, 0)
    shop.call("undo", approved.load_id)
    shop.call("remove_check", "d", "huge")
    shop.register("d", threshold_floor=10)
    assert refresh(shop) == ("derived", None, 1)


def test_roles_need_only_what_the_view_needs(shop):
    analyst, loader = shop.as_role("analyst"), shop.as_role("loader")
    shop.run("GRANT CREATE ON SCHEMA public TO analyst; GRANT SELECT ON sales, shops, rates TO analyst")
    derive(analyst, TOTALS, "shop")
    analyst.run("GRANT ALL ON d TO loader; GRANT SELECT ON d_query TO loader")
    sell(shop, 5, 7, 1000)
    assert refresh(loader) == ("derived", None, 2)
    shop.run("REVOKE SELECT ON sales FROM analyst")
    assert "permission denied" in loader.load("d").message


def test_rows_behind_a_barrier_reach_no_function_of_the_reader(shop):
    analyst = shop.as_role("analyst")
    shop.run("CREATE VIEW small WITH (security_barrier) AS SELECT id, amount FROM sales WHERE amount < 1000;"
             "GRANT CREATE ON SCHEMA public TO analyst; GRANT SELECT ON small TO analyst")
    analyst.run("CREATE FUNCTION tell(int) RETURNS int IMMUTABLE LANGUAGE plpgsql"
                " AS $$BEGIN RAISE NOTICE 'saw %', $1; RETURN $1; END$$")
    derive(analyst, "SELECT tell(amount) AS amount FROM small", "amount")
    sell(shop, 5, 7, 4321)
    assert refresh(analyst)[0] == "full"
    assert not any("4321" in notice for notice in analyst.notices)


def test_triggers_go_with_the_last_reader(shop):
    watched = "SELECT DISTINCT tgrelid::regclass::text FROM pg_trigger WHERE tgname LIKE 'loadguard_watch%' ORDER BY 1"
    derive(shop, TOTALS, "shop")
    derive(shop, "SELECT shop FROM shops", "shop", name="e")
    shop.call("unregister", "d")
    assert shop.column(watched) == ["e", "shops"]
    shop.run("DROP TABLE e")
    assert shop.column(watched) == []


@pytest.mark.parametrize("call, error", [
    ("register_derived('d', 'v')", "needs a key"),
    ("register_derived('d', key => '{shop}')", "source must not be NULL"),
    ("register_derived('d', 'v', '{nope}')", "nope"),
    ("register_derived('d', 'v', '{shop}', on_full => 'never')", "on_full"),
    ("register_derived('shops', 'shops')", "itself"),
    ("register('shops', mode => 'derived')", "needs a source"),
    ("register('shops', on_full => 'fail')", "only to a derived table"),
    ("register('shops', source => 'v', mode => 'derived', scope_columns => '{shop}')", "does not apply"),
    ("load('shops', mode => 'derived')", "invalid value for mode"),
    ("explain('shops')", "not a derived table"),
])
def test_misuse_is_refused(shop, call, error):
    shop.run("CREATE VIEW v AS SELECT DISTINCT shop FROM sales")
    with pytest.raises(psycopg.Error, match=error):
        shop.run(f"SELECT loadguard.{call}")


def test_chain_runs_through_the_queue_and_the_schedule(start_server):
    db = start_server({**PRELOAD, "loadguard.visit_interval": "50ms"}).connect()
    db.run(SETUP)
    derive(db, TOTALS, "shop")
    derive(db, "SELECT shop % 2 AS side, sum(total) AS total FROM d GROUP BY 1", "side", name="e")
    db.run("INSERT INTO sales_staging (id, shop, amount) VALUES (4, 4, 1000)")
    wait(db, enqueue(db, "e", "d", "sales"))
    assert refresh(db, "e") == ("derived", None, 0)
    assert db.value("SELECT sum(total) FROM e") == db.value("SELECT sum(total) FROM d_query")

    for table in ("d", "e"):
        db.register(table, load_every="50 ms")
    sell(db, 7, 7, 5000)
    db.wait_for("SELECT (SELECT sum(total) FROM e) = (SELECT sum(total) FROM d_query)")
    loads = db.value("SELECT count(*) FROM loadguard.load_log WHERE status = 'succeeded'")
    polled = db.value("SELECT clock_timestamp() + '0.3 s'")
    db.wait_for("SELECT count(DISTINCT target) = 2 FROM loadguard.load_queue WHERE ended_at > %s", [polled])
    assert db.value("SELECT count(*) FROM loadguard.load_log WHERE status = 'succeeded'") == loads


def test_dump_restores_a_derived_table(start_server):
    original, copy = start_server(), start_server()
    db = original.connect()
    db.run(SETUP)
    derive(db, TOTALS, "shop")
    sell(db, 5, 7, 1000)
    copy.connect().run("DROP EXTENSION pg_loadguard; DROP SCHEMA loadguard")
    copy.connect().run(re.sub(r"^\\.*", "", original.program("pg_dump", "--inserts").stdout, flags=re.M))
    db = copy.connect()
    assert refresh(db)[0] == "full"
    sell(db, 6, 7, 1000)
    assert refresh(db)[0] == "derived"
    db.run("DELETE FROM sales_1")
    assert refresh(db)[0] == "full"
