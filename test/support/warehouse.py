"""A small warehouse that uses everything the extension stores, and what must survive a copy of it."""

from typing import Any

from .database import Database

ROLES = "CREATE ROLE keeper LOGIN; CREATE ROLE analyst LOGIN; CREATE ROLE feeder LOGIN"

TABLES = """
CREATE TYPE sales.tier AS ENUM ('gold', 'iron');
CREATE TABLE sales.customers (id int PRIMARY KEY, name text NOT NULL, tier sales.tier, fax text, profile jsonb);
CREATE TABLE sales."Order Lines" (
    id int, day date, customer_id int REFERENCES sales.customers, amount numeric(8, 2), PRIMARY KEY (id, day)
) PARTITION BY RANGE (day);
CREATE TABLE sales.lines_old PARTITION OF sales."Order Lines" FOR VALUES FROM (MINVALUE) TO ('2025-01-01');
CREATE TABLE sales.lines_new PARTITION OF sales."Order Lines" DEFAULT;
CREATE TABLE sales.readings (id int PRIMARY KEY, taken_at timestamptz, value float8);
CREATE TABLE sales.contacts_landing (id int, email text, seen interval);

CREATE TABLE sales.customer_feed AS
SELECT n AS id, 'name ' || n AS name, 'gold' AS tier, 'fax ' || n AS fax, jsonb_build_object('n', n / 3.0) AS profile
FROM generate_series(1, 20) n;
CREATE TABLE sales.reading_feed AS
SELECT n AS id, timestamptz '2025-01-01 00:00+00' + n * interval '1 hour' AS taken_at, n / 7::float8 AS value
FROM generate_series(1, 20) n;
INSERT INTO sales.contacts_landing SELECT n, n || '@example.org', n * interval '1 day' FROM generate_series(1, 20) n;

SELECT loadguard.register('sales.customers', source => 'sales.customer_feed', protect => true);
SELECT loadguard.register('sales."Order Lines"', protect => true, text_staging => true, date_order => 'DMY',
                          mode => 'incremental', artefact_schema => 'audit');
SELECT loadguard.register('sales.readings', source => 'sales.reading_feed', mode => 'incremental',
                          watermark_column => 'taken_at', lookback => '2 hours');
SELECT loadguard.register_psa('sales.contacts', 'sales.contacts_landing', '{id}', mode => 'full');

GRANT SELECT ON sales.customers, sales."Order Lines", sales.readings, sales.contacts TO analyst;
GRANT SELECT, INSERT, UPDATE, DELETE ON sales."Order Lines" TO feeder;
ALTER TABLE sales.readings ENABLE ROW LEVEL SECURITY;
CREATE POLICY few ON sales.readings TO analyst USING (id < 3);
"""

STAGE_LINES = """
INSERT INTO audit."Order Lines_staging" VALUES
    ('1', '31/12/2024', '1', '9.50'), ('2', '01/02/2025', '2', '3'), ('3', '01/02/2025', '99', '4')
"""

CHANGES = """
UPDATE sales.customer_feed SET tier = 'iron' WHERE id = 3;
DELETE FROM sales.customer_feed WHERE id = 20;
UPDATE sales.contacts_landing SET email = NULL WHERE id = 1;
DELETE FROM sales.contacts_landing WHERE id = 2;
INSERT INTO audit."Order Lines_staging" VALUES ('4', 'soon', '1', '1');
"""

# The PSA keeps the old name, which only the registry connects with the landing's new one.
DDL = """
ALTER TABLE sales.customers RENAME name TO full_name;
ALTER TABLE sales.customer_feed RENAME name TO full_name;
ALTER TABLE sales.contacts_landing RENAME email TO address;
ALTER TABLE sales.customers DROP fax;
ALTER TABLE sales.customer_feed DROP fax;
ALTER TABLE sales.contacts DROP seen;
ALTER TABLE sales.contacts_landing DROP seen;
"""

TARGETS = ["sales.customers", 'sales."Order Lines"', "sales.readings", "sales.contacts"]

RELATIONS = """
SELECT oid::regclass::text FROM pg_class
WHERE relnamespace::regnamespace::text IN ('sales', 'audit') AND relkind IN ('r', 'p', 'v')
"""

PUBLIC_VIEWS = ["loadguard.targets", "loadguard.load_log", "loadguard.load_statistics", "loadguard.refresh_bookmark"]

ACCESS = """
SELECT relowner::regrole::text, relrowsecurity,
       ARRAY(SELECT grantee::regrole || ' ' || privilege_type FROM aclexplode(relacl)
             WHERE grantee <> relowner ORDER BY 1) AS grants,
       ARRAY(SELECT tgname::text FROM pg_trigger WHERE tgrelid = c.oid AND NOT tgisinternal ORDER BY 1) AS triggers
FROM pg_class c WHERE oid = %s::regclass
"""


def load_all(db: Database) -> dict[str, Any]:
    results = {target: db.load(target) for target in TARGETS}
    for result in results.values():
        assert result.status == "succeeded", result.message
    return results


def build_warehouse(db: Database) -> None:
    db.run(ROLES)
    db.run("CREATE SCHEMA sales AUTHORIZATION keeper; CREATE SCHEMA audit AUTHORIZATION keeper")
    db.run("GRANT USAGE ON SCHEMA sales, audit TO analyst, feeder")
    with db.connect(user="keeper") as keeper:
        for script in (TABLES + STAGE_LINES, CHANGES):
            keeper.run(script)
            load_all(keeper)
        keeper.run(DDL)


def stored_columns(db: Database) -> dict[str, list[str]]:
    """Those of every relation that a user sees, quoted."""
    return {relation: db.column("SELECT quote_ident(attname) FROM pg_attribute WHERE attrelid = %s::regclass"
                                " AND attnum > 0 AND NOT attisdropped ORDER BY attnum", [relation])
            for relation in [*db.column(RELATIONS), *PUBLIC_VIEWS]}


def stored_rows(db: Database, columns: dict[str, list[str]]) -> dict[str, Any]:
    """The rows of these relations in these columns, each with its checksum."""
    return {relation: sorted(db.rows(f"SELECT r::text, loadguard.checksum(r)"
                                     f" FROM (SELECT {', '.join(names)} FROM {relation}) r"))
            for relation, names in columns.items()}


def stored_state(db: Database) -> dict[str, Any]:
    """The rows, privileges and guards of every relation that a user sees."""
    return {relation: (rows, db.row(ACCESS, [relation]))
            for relation, rows in stored_rows(db, stored_columns(db)).items()}


def assert_loads_carry_on(db: Database) -> None:
    """The same extracts change nothing, under new load ids; an open reject is still tried again."""
    last_load_id = db.value("SELECT max(load_id) FROM loadguard.load_log")
    keeper = db.connect(user="keeper")
    db.connect(user="feeder").run(STAGE_LINES)
    results = load_all(keeper)
    for result in results.values():
        assert (result.rows_inserted, result.rows_updated, result.rows_deleted) == (0, 0, 0)
        assert result.load_id > last_load_id
    assert results["sales.readings"].rows_staged == 3

    keeper.run("INSERT INTO sales.customer_feed VALUES (99, 'late parent')")
    assert keeper.load("sales.customers").rows_inserted == 1
    assert keeper.load('sales."Order Lines"').rows_inserted == 1

    keeper.run("CREATE TABLE sales.newcomer (id int PRIMARY KEY); SELECT loadguard.register('sales.newcomer')")
    keeper.run("ALTER TABLE sales.customers ADD fax int")
    assert keeper.value("SELECT count(fax_dropped) FROM sales.customers_history") == 2
