"""What the extension stores survives pg_dump, pg_upgrade and replication."""

import psycopg
import pytest

from support.warehouse import STAGE_LINES, assert_loads_carry_on, build_warehouse, load_all, stored_state

PSQL = ("psql", "--no-psqlrc", "--set=ON_ERROR_STOP=1")


def restore_plain(server, *dump_options):
    server.program("pg_dump", "--file=dump", *dump_options)
    server.program(*PSQL, "--dbname=copy", "--file=dump")


def restore_in_parallel(server):
    server.program("pg_dump", "--file=dump", "--format=custom")
    server.program("pg_restore", "--dbname=copy", "--jobs=4", "--exit-on-error", "dump")


def restore_over_a_changed_copy(server):
    restore_in_parallel(server)
    with server.connect(dbname="copy") as copy:
        copy.run("UPDATE sales.customer_feed SET full_name = 'changed since' WHERE id = 1")
        assert copy.load("sales.customers").rows_updated == 1
    # --if-exists, as dropping a target also drops its staging and held tables, which may come later in the dump.
    report = server.program("pg_restore", "--dbname=copy", "--clean", "--if-exists", "dump", check=False).stderr
    # pg_restore trips over the key of any partition, and carries on.
    assert [line for line in report.splitlines() if "ERROR" in line and "drop inherited constraint" not in line] == []


def restore_a_readers_dump(server):
    # pg_dump itself asks for BYPASSRLS, as one of the tables has policies.
    server.connect().run("CREATE ROLE backup LOGIN BYPASSRLS IN ROLE pg_read_all_data")
    restore_plain(server, "--username=backup")


@pytest.mark.parametrize("restore", [restore_plain, restore_in_parallel, restore_over_a_changed_copy,
                                     restore_a_readers_dump])
def test_dump_and_restore_keep_everything(start_server, restore):
    server = start_server()
    original = server.connect()
    build_warehouse(original)
    original.run("CREATE DATABASE copy")
    restore(server)
    copy = server.connect(dbname="copy")
    assert stored_state(copy) == stored_state(original)
    assert_loads_carry_on(copy)


def test_an_owner_dumps_with_a_grant_or_without_the_extensions_data(start_server):
    server = start_server()
    db = server.connect()
    db.run("CREATE ROLE ann LOGIN; GRANT CREATE ON SCHEMA public TO ann; SET ROLE ann;"
           "CREATE TABLE t (id int PRIMARY KEY); SELECT loadguard.register('t'); INSERT INTO t_staging VALUES (1);"
           "SELECT loadguard.load('t'); RESET ROLE")
    db.run("CREATE DATABASE copy")
    with pytest.raises(RuntimeError, match="permission denied|lack SELECT privilege"):
        server.program("pg_dump", "--username=ann")

    restore_plain(server, "--username=ann", "--exclude-table-data=loadguard.*")
    with server.connect(dbname="copy") as copy:
        assert (copy.column("SELECT id FROM t"), copy.rows("TABLE loadguard.targets")) == ([1], [])

    db.run("GRANT SELECT ON ALL TABLES IN SCHEMA loadguard TO ann;"
           "GRANT SELECT ON ALL SEQUENCES IN SCHEMA loadguard TO ann")
    db.run("DROP DATABASE copy WITH (FORCE)")
    db.run("CREATE DATABASE copy")
    restore_plain(server, "--username=ann")
    assert server.connect(dbname="copy").rows("SELECT table_name, outcome FROM loadguard.status") == [
        ("public.t", "succeeded")]


def test_pg_upgrade_keeps_everything(start_server, new_server, upgrade_bindir):
    old = start_server()
    with old.connect() as db:
        build_warehouse(db)
        before = stored_state(db)
    old.stop()
    new = new_server(bindir=upgrade_bindir)
    # Both clusters must agree on page checksums, whose default changed in version 18.
    old.program("pg_checksums", "--enable", "--no-sync", old.data, check=False)
    new.initdb("--data-checksums")
    new.program("pg_upgrade", "--old-bindir", old.bindir, "--old-datadir", old.data, "--new-bindir", new.bindir,
                "--new-datadir", new.data, "--username=postgres", "--socketdir", new.folder, "--no-sync")
    new.start()
    assert stored_state(new.connect()) == before
    assert_loads_carry_on(new.connect())


def test_standby_serves_readers_refuses_loads_and_takes_over(start_server):
    primary = start_server()
    db = primary.connect()
    server = start_server(standby_of=primary)
    build_warehouse(db)
    standby = server.connect()
    standby.wait_for("SELECT pg_last_wal_replay_lsn() >= %s", [db.value("SELECT pg_current_wal_lsn()")])

    assert stored_state(standby) == stored_state(db)
    bookmark = "SELECT loadguard.bookmark('sales.readings')"
    assert standby.value(bookmark) == db.value(bookmark)
    for statement in ("SELECT loadguard.load('sales.customers')", "CALL loadguard.run('sales.contacts')",
                      "SELECT loadguard.load('sales.customers', dry_run => true)",
                      "SELECT loadguard.retry_rejects('sales.customers')",
                      "SELECT loadguard.reset_bookmark('sales.readings')",
                      "SELECT loadguard.register('sales.customers', paused => true)"):
        with pytest.raises(psycopg.errors.ReadOnlySqlTransaction):
            standby.run(statement)

    assert standby.value("SELECT pg_promote()")
    assert_loads_carry_on(standby)


def test_loads_work_under_a_publication_of_all_tables(start_server):
    """Such a publication refuses UPDATE and DELETE on any table that lacks a replica identity."""
    db = start_server({"wal_level": "logical"}).connect()
    db.run("CREATE PUBLICATION everything FOR ALL TABLES")
    db.run("CREATE TABLE t (id int PRIMARY KEY, v int CHECK (v > 0)); SELECT loadguard.register('t')")
    db.run("INSERT INTO t_staging VALUES (1, 1), (2, 2), (3, -3)")
    assert db.load("t", dry_run=True).status == "dry_run"
    assert db.load("t").rows_inserted == 2
    db.run("UPDATE t_reject SET v = 3")
    assert db.call("retry_rejects", "t")[0].rows_inserted == 1
    db.run("INSERT INTO t_staging VALUES (1, 10), (2, 2)")
    assert db.load("t", dry_run=True).rows_deleted == 1
    db.run("ALTER TABLE t ALTER v TYPE bigint")
    assert db.load("t").rows_deleted == 1
    db.run("SELECT loadguard.unregister('t', drop_tables => true)")


def test_subscriber_receives_what_loads_write(start_server):
    publisher = start_server({"wal_level": "logical"})
    db = publisher.connect()
    build_warehouse(db)
    db.run("ALTER TABLE sales.customer_feed REPLICA IDENTITY FULL")
    db.run("CREATE PUBLICATION everything FOR ALL TABLES")
    db.run("CREATE DATABASE copy")
    restore_plain(publisher, "--no-publications")
    db.run("SELECT pg_create_logical_replication_slot('copy', 'pgoutput')")
    copy = publisher.connect(dbname="copy")
    copy.run("CREATE SUBSCRIPTION copy CONNECTION %s PUBLICATION everything"
             " WITH (create_slot = false, copy_data = false)", [publisher.conninfo])

    db.run("""UPDATE sales.customer_feed SET full_name = 'renamed' WHERE id = 1;
              DELETE FROM sales.customer_feed WHERE id = 19;
              INSERT INTO sales.customer_feed VALUES (99, 'late parent'), (100, NULL);
              INSERT INTO sales.contacts_landing VALUES (21, 'new@example.org')""")
    db.run(STAGE_LINES)
    load_all(db)
    last_load = "SELECT max(load_id) FROM loadguard.load_log"
    copy.wait_for(f"SELECT ({last_load}) = %s", [db.value(last_load)])
    assert stored_state(copy) == stored_state(db)
