"""A feed, a filtered copy of it and totals of that, loaded incrementally while writers write, lose nothing."""

import time
from concurrent.futures import ThreadPoolExecutor
from random import Random
from threading import Event

import pytest

from models.trials import NO_THRESHOLDS, assert_counts, assert_same_rows, seeds

CHAIN = ("sales", "large_sales", "totals")

SCHEMA = """
    CREATE SEQUENCE sale_version;
    CREATE TABLE sale_events (id int, shop int, amount int, version bigint, gone boolean);
    CREATE TABLE sales (id int PRIMARY KEY, shop int, amount int, version bigint);
    CREATE TABLE large_sales (id int PRIMARY KEY, shop int, amount int);
    CREATE TABLE totals (shop int PRIMARY KEY, sales bigint, amount bigint)"""

LARGE_SALES_VIEWS = """
    CREATE VIEW large_sales_source AS
        SELECT id, shop, amount FROM sales
        WHERE amount >= 40 AND row_updated_at > (SELECT loadguard.bookmark('large_sales'));
    CREATE VIEW large_sales_gone AS
        SELECT id FROM sales_history WHERE row_deleted_at > (SELECT loadguard.bookmark('large_sales'))"""

TOTALS_VIEWS = """
    CREATE VIEW totals_gone AS
        SELECT shop FROM large_sales_history WHERE row_deleted_at > (SELECT loadguard.bookmark('totals'));
    CREATE VIEW totals_source AS
        SELECT shop, count(*) AS sales, sum(amount) AS amount FROM large_sales
        WHERE shop IN (SELECT shop FROM large_sales WHERE row_updated_at > (SELECT loadguard.bookmark('totals'))
                       UNION TABLE totals_gone)
        GROUP BY shop"""


def build_chain(db):
    db.run(SCHEMA)
    db.register("sales", source="sale_events", consume_source=True, mode="incremental", order_by=["version"],
                delete_flag="gone", **NO_THRESHOLDS)
    for table, views in (("large_sales", LARGE_SALES_VIEWS), ("totals", TOTALS_VIEWS)):
        db.run(views)
        db.register(table, source=f"{table}_source", delete_source=f"{table}_gone", mode="incremental",
                    **NO_THRESHOLDS)


def linger(random):
    """Holds a transaction open, so that others overtake it."""
    time.sleep(random.choice([0, 0.002, 0.03]))


def write_events(session, random):
    for _ in range(60):
        with session.transaction():
            session.run("INSERT INTO sale_events VALUES (%s, %s, %s, nextval('sale_version'), %s)",
                        [random.randrange(60), random.randrange(25), random.randrange(100), random.random() < 0.2])
            linger(random)


def load(session, table):
    result = session.load(table)
    assert result.status in ("succeeded", "skipped"), result.message


def keep_loading(session, random, table, writers_done):
    while not writers_done.is_set():
        with session.transaction():
            load(session, table)
            linger(random)


@pytest.mark.parametrize("seed", seeds(2))
def test_incremental_chain_ends_equal_to_a_full_load(db, seed):
    build_chain(db)
    writers_done = Event()
    with ThreadPoolExecutor(6) as pool:
        loaders = [pool.submit(keep_loading, db.connect(), Random(f"{table} {seed}"), table, writers_done)
                   for table in CHAIN]
        writers = [pool.submit(write_events, db.connect(), Random(f"{writer} {seed}")) for writer in range(3)]
        try:
            for writer in writers:
                writer.result()
        finally:
            writers_done.set()
    for loader in loaders:
        loader.result()
    for table in CHAIN:
        load(db, table)

    assert_same_rows("large_sales", db.rows("SELECT id, shop, amount FROM large_sales"),
                     db.rows("SELECT id, shop, amount FROM sales WHERE amount >= 40"))
    assert_same_rows("totals", db.rows("SELECT shop, sales, amount FROM totals"),
                     db.rows("SELECT shop, count(*), sum(amount) FROM large_sales GROUP BY shop"))
    for table in CHAIN[1:]:
        assert_counts(db.load(table, mode="full"), "succeeded",
                      {"rows_inserted": 0, "rows_updated": 0, "rows_deleted": 0,
                       "rows_unchanged": db.value(f"SELECT count(*) FROM {table}")})
