"""The manual's SQL runs as printed, its links lead somewhere, and its reference is complete."""

import re

import pytest

from support.manual import CHECKOUT, run_sql_of

REFERENCE = (CHECKOUT / "docs/reference.md").read_text()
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


def section(heading):
    return REFERENCE.split(f"\n## {heading}\n")[1].split("\n## ")[0]


def table_rows(heading):
    """The cells of each row that starts with a name."""
    return [line.split("|")[1:-1] for line in section(heading).splitlines() if re.match(r"\| \[?`", line)]


def names_in(text):
    return re.findall(r"`([a-z_.]+)`", text)


def test_reference_has_exactly_the_public_functions_and_their_arguments(db):
    arguments = {}
    for name, names in db.rows("""
            SELECT proname::text, proargnames[:pronargs] FROM pg_proc WHERE pronamespace = 'loadguard'::regnamespace
            AND obj_description(oid, 'pg_proc') !~ '^(Internal|Private)'"""):
        arguments.setdefault(name, set()).update(names or [])
    options = {name for row in table_rows("Options") for name in names_in(row[0])}

    listed = {}
    for row in table_rows("Functions"):
        for name, names in re.findall(r"`(?:CALL )?(\w+)\((.*?)\)`", row[0]):
            listed.setdefault(name, set()).update(re.findall(r"(?<![<\w])\w+", names))
    # These are "(...)", and the argument of checksum has only a type.
    listed |= {"run": listed["load"], "run_file": listed["load_file"], "checksum": set()}
    registering = ["register", "register_psa", "register_derived"]
    assert options == set().union(*(arguments[name] for name in registering)) - {"target"}
    for name in registering:
        listed[name] |= arguments[name] & options
    assert listed == arguments


def test_reference_has_exactly_the_public_views_and_their_columns(db):
    columns = dict(db.rows("""
        SELECT relname::text, array_agg(attname::text ORDER BY attnum) FROM pg_class
        JOIN pg_attribute ON attrelid = pg_class.oid AND attnum > 0
        WHERE relnamespace = 'loadguard'::regnamespace AND has_table_privilege('public', attrelid, 'SELECT')
        GROUP BY 1"""))
    listed = {names_in(row[0])[0]: names_in(row[2]) for row in table_rows("Views")}
    listed["targets"] = [name for name in columns["targets"] if name in names_in(section("Options"))]
    assert listed == columns


def test_reference_has_exactly_the_settings(db):
    db.run("LOAD 'pg_loadguard'")
    assert sorted(names_in(row[0])[0] for row in table_rows("Settings")) == \
        sorted(db.column("SELECT name FROM pg_settings WHERE name LIKE 'loadguard.%'"))


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_every_link_leads_somewhere():
    broken = []
    for page in [CHECKOUT / "README.md", *(CHECKOUT / "docs").glob("*.md")]:
        for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
            linked = page.parent / path if path else page
            if not linked.exists() or (anchor and anchor not in anchors_of(linked)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []
