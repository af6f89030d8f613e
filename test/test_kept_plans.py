"""A connection keeps the plans of its loads, and none outlives what it was made for."""

import pytest

from models.trials import force_fast_paths
from support.steering import content, load_rows, make_table


def warm_up(db):
    for n in range(12):
        assert load_rows(db, (1, f"warm {n}")).status == "succeeded"


def test_warm_load_plans_next_to_nothing(start_server):
    db = start_server({"shared_preload_libraries": "pg_stat_statements", "pg_stat_statements.track": "all",
                       "pg_stat_statements.track_planning": "on"}).connect()
    db.run("CREATE EXTENSION pg_stat_statements; CREATE TABLE s (id int, v text)")
    make_table(db, source="s")

    def plans_for(fast_paths):
        force_fast_paths(db, fast_paths)
        for n in range(10):
            db.run("DELETE FROM s; INSERT INTO s VALUES (1, %s); SELECT pg_stat_statements_reset()", [n])
            db.load("t")
        return db.value("SELECT sum(plans) FROM pg_stat_statements WHERE NOT toplevel")

    assert plans_for("never") >= 5
    assert plans_for("auto") <= 2


@pytest.mark.parametrize("change, stored", [
    ("ALTER TABLE t ADD w int DEFAULT 7", "b"),
    ("ALTER TABLE t ALTER v TYPE varchar(9)", "b"),
    ("ALTER TABLE t ADD CHECK (v <> 'b')", "warm 11"),
    ("ALTER TABLE t RENAME TO old; CREATE TABLE t (id int PRIMARY KEY, v text); SELECT loadguard.register('t')", "b"),
    ("""CREATE FUNCTION shout() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.v = upper(NEW.v); RETURN NEW; END';
        CREATE TRIGGER shout BEFORE UPDATE ON t FOR EACH ROW EXECUTE FUNCTION shout()""", "B"),
    ("VACUUM FULL", "b"),
    ("""DROP TABLE t CASCADE; DROP TABLE IF EXISTS t_history, t_reject; DROP EXTENSION pg_loadguard CASCADE;
        CREATE EXTENSION pg_loadguard; CREATE TABLE t (v text, id int PRIMARY KEY); SELECT loadguard.register('t')""",
     "b"),
])
def test_load_follows_the_ddl_of_another_session(db, change, stored):
    make_table(db)
    warm_up(db)
    db.connect().run(change)
    db.run("INSERT INTO t_staging (id, v) VALUES (1, 'b')")
    db.load("t", force=True)
    assert content(db) == [(1, stored)]


@pytest.mark.parametrize("change, message", [
    ("REVOKE SELECT ON s FROM loader", "permission denied"),
    ("ALTER TABLE s ENABLE ROW LEVEL SECURITY", "row-level security"),
])
def test_kept_plan_gives_no_access(db, change, message):
    loader = db.as_role("loader")
    db.run("CREATE TABLE s (id int, v text); GRANT ALL ON s TO loader; GRANT CREATE ON SCHEMA public TO loader")
    make_table(loader, source="s")
    for n in range(12):
        load_rows(loader, (1, n), source="s")
    db.run(change)
    assert message in loader.load("t").message


def test_new_child_of_the_source_is_read(db):
    db.run("CREATE TABLE s (id int, v text)")
    make_table(db, source="s")
    for n in range(12):
        load_rows(db, (1, "a"), source="s")
    db.connect().run("CREATE TABLE child () INHERITS (s); INSERT INTO child VALUES (2, 'b')")
    assert db.load("t").rows_inserted == 1


def test_plan_for_a_short_log_is_not_used_on_a_long_one(db):
    make_table(db)
    db.run("VACUUM ANALYZE")
    warm_up(db)
    db.run("""CREATE TEMP TABLE more AS SELECT l.* FROM loadguard.loads l, generate_series(1, 1000);
              UPDATE more SET load_id = nextval('loadguard.loads_load_id_seq');
              INSERT INTO loadguard.loads OVERRIDING SYSTEM VALUE TABLE more; SELECT pg_stat_force_next_flush()""")
    with db.transaction():
        load_rows(db, (1, "b"))
        assert db.value("SELECT seq_tup_read FROM pg_stat_xact_all_tables WHERE relname = 'loads'") < 100


@pytest.mark.parametrize("default", ["", "DEFAULT 19"])
def test_warm_load_follows_a_domains_default(db, default):
    db.run(f"CREATE DOMAIN rate AS int {default} CHECK (VALUE >= 0); CREATE TABLE s (id int)")
    make_table(db, "id int PRIMARY KEY, v rate", source="s", mode="incremental")
    for n in range(12):
        load_rows(db, (n,), source="s")
    db.run("ALTER DOMAIN rate SET DEFAULT 21")
    load_rows(db, (12,), source="s")
    assert db.value("SELECT v FROM t WHERE id = 12") == 21
