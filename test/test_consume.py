"""What the load's own transaction does to a consumed source meanwhile is kept for the next load."""

import psycopg
import pytest


@pytest.fixture(autouse=True)
def landed(db):
    db.run("""
        CREATE TABLE t (id int PRIMARY KEY, v text);
        CREATE TABLE landing (id, v) AS VALUES (1, 'a'), (2, 'b')""")
    db.register("t", source="landing", consume_source=True, mode="incremental")


def add_trigger(db, event, body):
    db.run(f"""
        CREATE FUNCTION react() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN {body}; RETURN OLD; END $$;
        CREATE TRIGGER react {event} EXECUTE FUNCTION react()""")


def left(db):
    return db.rows("TABLE landing ORDER BY 1, 2")


@pytest.mark.parametrize("approved", [False, True])
@pytest.mark.parametrize("body, kept", [
    ("UPDATE landing SET v = 'new' WHERE id = 1", [(1, "new")]),
    ("INSERT INTO landing VALUES (3, 'new')", [(3, "new")]),
    ("DELETE FROM landing WHERE id = 1", []),
    ("PERFORM FROM landing FOR UPDATE", []),
    ("BEGIN UPDATE landing SET v = 'new'; RAISE 'no'; EXCEPTION WHEN OTHERS THEN END", []),
])
def test_trigger_on_the_target(db, approved, body, kept):
    add_trigger(db, "AFTER INSERT ON t", body)
    result = db.call("approve", db.load("t", dry_run=True).load_id)[0] if approved else db.load("t")
    assert (result.status, result.rows_inserted) == ("succeeded", 2), result.message
    assert left(db) == kept


@pytest.mark.parametrize("event, body, kept", [
    ("BEFORE", "IF OLD.id = 1 THEN RETURN NULL; END IF", [(1, "a")]),
    ("BEFORE", "UPDATE landing SET v = 'new' WHERE id > OLD.id", [(2, "new")]),
    ("BEFORE", "DELETE FROM landing WHERE id > OLD.id", []),
    ("AFTER", "INSERT INTO landing VALUES (OLD.id, 'new')", [(1, "new"), (2, "new")]),
])
def test_delete_trigger_on_the_source(db, event, body, kept):
    add_trigger(db, f"{event} DELETE ON landing FOR EACH ROW", body)
    result = db.load("t")
    assert result.status == "succeeded", result.message
    assert left(db) == kept


@pytest.mark.parametrize("action", ["INSTEAD DELETE FROM other", "INSTEAD NOTHING", "ALSO DELETE FROM other"])
def test_delete_rule_is_refused(db, action):
    db.run(f"CREATE TABLE other AS TABLE landing; CREATE RULE r AS ON DELETE TO landing DO {action}")
    result = db.load("t")
    assert result.status == "failed" and "has rules" in result.message
    assert len(left(db)) == db.value("SELECT count(*) FROM other") == 2


def test_foreign_child_is_refused(db):
    db.run("""
        CREATE EXTENSION file_fdw;
        CREATE SERVER files FOREIGN DATA WRAPPER file_fdw;
        CREATE FOREIGN TABLE far () INHERITS (landing) SERVER files OPTIONS (filename '/dev/null')""")
    assert "includes the foreign table public.far" in db.load("t").message


def test_helper_function_is_for_loads_only(db):
    with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState):
        db.run("SELECT loadguard.was_read(tableoid, ctid, true) FROM landing")
