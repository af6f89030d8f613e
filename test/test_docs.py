"""The manual's SQL runs as printed."""

import re

import pytest

from support.manual import CHECKOUT, run_sql_of

MANUAL = "".join(page.read_text() for page in (CHECKOUT / "docs").glob("*.md"))
PAGES = {
    "README.md": ("""SELECT rows_inserted, rows_updated, rows_deleted, rows_unchanged, rows_rejected
                     FROM loadguard.load_statistics WHERE load_id = 2""", [(1, 1, 1, 8, 2)]),
    "docs/guide.md": ("SELECT shop, total FROM shop_totals UNION ALL SELECT sku, price FROM products"
                      " UNION ALL SELECT owner, seq FROM accounts ORDER BY 1",
                      [("A-1", 1234.5), ("A-2", 17), ("A-3", 99), ("Anna", 3), ("Leeds", 15), ("York", 7),
                       ("unknown", 2)]),
    "docs/feeds.md": ("SELECT id, name, notes, seq FROM customers", [(7, "Anna", "A long text", 3)]),
    "docs/derived.md": ("SELECT customer_id, total FROM totals ORDER BY 1", [(7, 15), (8, 1)]),
    "docs/psa.md": ("SELECT id, name FROM customers", [(1, "Ann")]),
}


@pytest.mark.parametrize("page", PAGES)
def test_sql_runs_as_printed(db, page):
    db.run("DROP EXTENSION pg_loadguard")
    run_sql_of(page, db)

    query, expected = PAGES[page]
    assert db.rows(query) == expected
    assert db.column("SELECT DISTINCT status FROM loadguard.load_log") == ["succeeded"]


@pytest.mark.parametrize("change, found", [
    ("UPDATE prices_staging SET price = 1000 WHERE sku = 'A-1'; UPDATE price_control SET total = 1020",
     ("price_jump", "failed")),
    ("UPDATE prices_staging SET price = 11 WHERE sku = 'A-1'", ("control_total", "failed")),
    ("UPDATE prices_staging SET barcode = NULL", ("barcodes", "warned")),
    ("UPDATE prices_staging SET brand = 'Bygone'", ("active_brand", "failed")),
])
def test_each_check_of_the_guide_finds_its_fault(db, change, found):
    db.run("DROP EXTENSION pg_loadguard")
    run_sql_of("docs/guide.md", db)
    db.run(f"INSERT INTO prices_staging SELECT sku, brand, price, barcode FROM prices; {change}")
    db.load("prices")
    assert db.rows("SELECT check_name, outcome FROM loadguard.check_log WHERE outcome <> 'passed'") == [found]


def test_reference_names_every_option(db):
    options = db.column("""SELECT DISTINCT unnest(proargnames[2:]) FROM pg_proc
                           WHERE pronamespace = 'loadguard'::regnamespace AND proname LIKE 'register%'""")
    assert options
    assert [option for option in options if f"`{option}`" not in MANUAL] == []


def test_manual_names_every_public_function_view_column_and_setting(db):
    db.run("LOAD 'pg_loadguard'")
    names = db.column("""
        SELECT proname::text FROM pg_proc WHERE pronamespace = 'loadguard'::regnamespace
           AND obj_description(oid, 'pg_proc') !~ '^(Internal|Private)'
        UNION SELECT unnest(ARRAY[relname, attname]) FROM pg_class JOIN pg_attribute ON attrelid = pg_class.oid
         WHERE relnamespace = 'loadguard'::regnamespace AND has_table_privilege('public', attrelid, 'SELECT')
        UNION SELECT name FROM pg_settings WHERE name LIKE 'loadguard.%'""")
    assert {"undo", "load_log", "run_by", "loadguard.work_mem"} <= set(names)
    missing = [name for name in names if not re.search(rf"`(CALL )?(loadguard\.)?{name}[`(]", MANUAL)]
    assert not missing, ", ".join(missing)
