"""A subscriber finds the rows of a published artefact by a key, whatever their types."""

from support.steering import approve, load_rows, make_table, undo

ARTEFACTS = ["t_history", "t_reject", "t_upsert", "t_delete", "t_tombstone"]
KEYLESS = """SELECT relname::text FROM pg_class c WHERE relname = ANY (%s) AND NOT EXISTS (
                 SELECT FROM pg_index WHERE indrelid = c.oid AND (indisreplident OR indisprimary))"""


def test_subscriber_follows_artefacts_with_a_json_column(start_server):
    server = start_server({"wal_level": "logical"})
    db = server.connect()
    db.run("CREATE TABLE s (id int, v json, seq int, op text)")
    make_table(db, "id int PRIMARY KEY, v json NOT NULL, seq int", source="s", mode="incremental", order_by=["seq"],
               delete_flag="op", history_retention="0", reject_retention="0")
    db.run(f"CREATE PUBLICATION artefacts FOR TABLE {', '.join(ARTEFACTS)}")
    db.run("CREATE DATABASE copy")
    db.run("SELECT pg_create_logical_replication_slot('copy', 'pgoutput')")
    copy = db.connect(dbname="copy")
    server.program("pg_dump", "--schema-only", "--file=schema", *(f"--table={name}" for name in ARTEFACTS))
    server.program("psql", "--dbname=copy", "--file=schema", "--set=ON_ERROR_STOP=1")
    copy.run("CREATE SUBSCRIPTION copy CONNECTION %s PUBLICATION artefacts"
             " WITH (create_slot = false, copy_data = false)", [server.conninfo])

    load_rows(db, (1, "{}", 1, "u"), (2, "[]", 1, "u"), (3, None, 1, "u"), source="s")
    held = load_rows(db, (1, "[1]", 2, "u"), (2, None, 2, "d"), (3, "3", 2, "u"), source="s", dry_run=True)
    undo(db, approve(db, held))
    db.call("purge")
    load_rows(db, (1, None, 5, "d"), source="s")

    copy.wait_for("SELECT count(*) FROM t_tombstone WHERE seq = 5")
    for name in ARTEFACTS:
        rows = f"SELECT r::text FROM {name} r ORDER BY 1"
        assert copy.column(rows) == db.column(rows)


def test_history_keeps_a_key_where_it_can(db):
    make_table(db, "id numeric PRIMARY KEY, v text NOT NULL UNIQUE")
    load_rows(db, (1.1, "a"), (1.2, "b"), (5, "c"))
    load_rows(db, (5, "c"))
    db.run("ALTER TABLE t ALTER id TYPE numeric(9, 2)")
    assert db.column(KEYLESS, [ARTEFACTS]) == []
    db.register("t", key=["v"])
    assert db.column(KEYLESS, [ARTEFACTS]) == []
    db.register("t", key=["id"])
    db.run("ALTER TABLE t ALTER id TYPE int")
    assert db.column(KEYLESS, [ARTEFACTS]) == ["t_history"]
    assert load_rows(db, (5, "d")).rows_updated == 1
