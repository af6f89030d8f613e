"""The tables. Each that is fed has id, amount, qty and seq; the views read all but qty, so that DDL may change it."""

from pathlib import Path

from models.trials import NO_THRESHOLDS
from support.database import Database
from support.feeds import OPERATIONS, SAME

KEYED_FEEDS = ["typed", "payload"]
PSAS = ["typed_psa", "payload_psa"]
FEEDS = KEYED_FEEDS + PSAS
FED = ["watched", "sent", *FEEDS]
LANDINGS = ["typed_events", "typed_psa_events", "payload_events"]

# Keys from here on come with an attached partition, not by a load.
FIRST_ATTACHED = 10_000

# Each has the key k, and comes after those that it reads. {n} is what replacing the view changes.
DERIVED = {
    "totals": "SELECT id % 17 AS k, sum(amount) + {n} AS total, count(*) AS items FROM typed GROUP BY 1",
    "joined": """SELECT p.id AS k, p.amount + {n} AS amount, w.amount AS watched, s.amount AS sent
                 FROM payload p LEFT JOIN watched w USING (id) LEFT JOIN sent s ON s.id = p.amount""",
    "unmatched": """SELECT id AS k, amount + {n} AS amount FROM typed_psa_current c
                    WHERE NOT EXISTS (SELECT FROM sent s WHERE s.id = c.id)""",
    "summary": """SELECT j.k % 17 AS k, max(j.watched) + {n} AS watched, sum(j.sent) AS sent, min(t.total) AS total
                  FROM joined j JOIN totals t ON t.k = j.k % 17 GROUP BY 1""",
}
KEYED = ["watched", "sent", *KEYED_FEEDS, *DERIVED]
TARGETS = [*FED, *DERIVED]


def create(db: Database, folder: Path) -> None:
    # These two commit with what they describe, so they say what a crash has left of it.
    db.run("CREATE TABLE ledger (seq bigserial PRIMARY KEY, op text, id int, amount text, qty text)")
    db.run("CREATE TABLE attached (id int, amount int)")

    columns = "id int, amount int, qty int, seq bigint"
    for table in ("watched", "sent", "payload"):
        db.run(f"CREATE TABLE {table} ({columns}, PRIMARY KEY (id))")
    for table in PSAS:
        db.run(f"CREATE TABLE {table} ({columns})")
    db.run(f"""CREATE TABLE typed ({columns}, PRIMARY KEY (id)) PARTITION BY RANGE (id);
               CREATE TABLE typed_low PARTITION OF typed FOR VALUES FROM (MINVALUE) TO (100);
               CREATE TABLE typed_high PARTITION OF typed FOR VALUES FROM (100) TO ({FIRST_ATTACHED});
               CREATE TABLE typed_events (LIKE ledger);
               CREATE TABLE typed_psa_events (LIKE ledger);
               CREATE TABLE payload_events (seq bigint, body jsonb)""")
    register_fed_tables(db, folder)

    for table, query in DERIVED.items():
        db.run(f"CREATE VIEW {table}_query AS {query.format(n=0)}")
        db.call("register_derived", table, f"{table}_query", ["k"], **NO_THRESHOLDS)
    for table in ("watched", "typed", "joined", "summary"):
        db.register(table, load_every="1 second")
    db.call("register_psa", "payload_psa", load_every="1 second")

    # It finds nothing, but a load with checks takes another path.
    db.run("CREATE VIEW negative AS SELECT id FROM payload WHERE row_load_id = loadguard.current_load() AND amount < 0")
    db.call("add_check", "payload", "negative", "negative")


def register_fed_tables(db: Database, folder: Path) -> None:
    # The map follows a rename of qty, so the sources can keep that name.
    common = {"column_map": '{"qty": "qty"}', **NO_THRESHOLDS}
    ordered = {"mode": "incremental", "order_by": ["seq"], **common}
    typed = {"consume_source": True, "delete_flag": "op", "operations": OPERATIONS, "unchanged_marker": SAME, **ordered}
    payload = {"consume_source": True, "payload_column": "body", "payload_format": "wal2json", **ordered}

    db.register("watched", source_path=f"{folder}/*.csv", **common)
    db.register("sent", delete_flag="op", file_format="csv", **ordered)
    db.register("typed", source="typed_events", **typed)
    db.register("payload", source="payload_events", payload_table="public.payload", **payload)
    db.call("register_psa", "typed_psa", "typed_psa_events", ["id"], **typed)
    db.call("register_psa", "payload_psa", "payload_events", ["id"], payload_table="public.payload_psa", **payload)


def qty_column(db: Database, table: str) -> str:
    """Its present name."""
    return db.value("SELECT attname FROM pg_attribute WHERE attrelid = %s::regclass AND attname IN ('qty', 'units')",
                    [table])


def differences_from_view(db: Database, table: str) -> list[tuple]:
    columns = db.value("SELECT string_agg(attname, ', ' ORDER BY attnum) FROM pg_attribute"
                       " WHERE attrelid = %s::regclass", [f"{table}_query"])
    stored, view = f"SELECT {columns} FROM {table}", f"TABLE {table}_query"
    return db.rows(f"SELECT 'surplus' AS side, * FROM ({stored} EXCEPT ALL {view}) s"
                   f" UNION ALL SELECT 'missing', * FROM ({view} EXCEPT ALL {stored}) m")
