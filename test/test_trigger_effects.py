"""What a BEFORE trigger does to a row after the load has judged it leaves no untrue history in silence."""

import pytest


def add_trigger(db, body, events="UPDATE"):
    db.run(f"""CREATE FUNCTION meddle() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN {body}; RETURN new; END $$;
               CREATE TRIGGER meddle BEFORE {events} ON t FOR EACH ROW EXECUTE FUNCTION meddle()""")


def load(db, *lines, target="t"):
    return db.call("load_file", target, content="\n".join(lines).encode(), force=True)[0]


@pytest.mark.parametrize("frozen", ["old", "NULL"])
def test_frozen_row_is_unchanged_and_has_no_history(db, frozen):
    db.run("CREATE TABLE t (id int PRIMARY KEY, amount int)")
    db.register("t")
    add_trigger(db, f"IF old.id = 1 THEN RETURN {frozen}; END IF")
    load(db, "id,amount", "1,100", "2,5")
    then = db.value("SELECT clock_timestamp()")
    result = load(db, "id,amount", "1,999", "2,6")
    assert (result.rows_updated, result.rows_unchanged) == (1, 1)
    assert db.rows("SELECT id, amount FROM loadguard.as_of(NULL::t, %s) ORDER BY id", [then]) == [(1, 100), (2, 5)]
    assert db.call("undo", result.load_id)[0].rows_updated == 1


def test_load_fails_if_a_changed_row_keeps_its_stamps(db):
    db.run("CREATE TABLE t (id int PRIMARY KEY, amount int, notes text)")
    db.register("t")
    add_trigger(db, "old.notes = new.notes; RETURN old")
    load(db, "id,amount,notes", "1,1,a")
    assert "but not its row_load_id" in load(db, "id,amount,notes", "1,2,b").message
    assert db.rows("SELECT amount, notes FROM t") == [(1, "a")]


@pytest.mark.parametrize("events, warned_loads", [("UPDATE", [False, True]), ("INSERT", [True, False])])
def test_rewritten_position_is_warned_of(db, events, warned_loads):
    db.run("CREATE TABLE t (id int PRIMARY KEY, at timestamptz)")
    db.register("t", mode="incremental", order_by=["at"])
    add_trigger(db, "new.at = now()", events)
    messages = [load(db, "id,at", f"1,{day}").message or "" for day in ("2025-01-01", "2025-01-02")]
    assert ["has rewritten order_by" in message for message in messages] == warned_loads


def test_cascade_that_a_trigger_sets_off_is_warned_of(db):
    db.run("""CREATE TABLE t (id int PRIMARY KEY, name text, slug text UNIQUE);
              CREATE TABLE child (id int PRIMARY KEY, slug text REFERENCES t (slug) ON UPDATE CASCADE)""")
    db.register("t")
    db.register("child")
    add_trigger(db, "new.slug = lower(new.name)", "INSERT OR UPDATE")
    load(db, "id,name", "1,Toys")
    load(db, "id,slug", "1,toys", target="child")
    assert load(db, "id,name", "1,TOYS").message is None
    assert "rows of public.child may have changed without history" in load(db, "id,name", "1,Games").message


@pytest.mark.parametrize("action", ["CASCADE", "SET NULL"])
@pytest.mark.parametrize("body", ["RETURN NULL", "RETURN old", "new.parent = old.parent"])
def test_row_that_is_kept_with_its_parent_lets_no_cascade_through(db, action, body):
    db.run(f"CREATE TABLE t (id int PRIMARY KEY, parent int REFERENCES t ON DELETE {action})")
    db.register("t")
    add_trigger(db, f"IF new.parent IS NOT NULL THEN {body}; END IF")
    load(db, "id,parent", "1,", "2,", "3,1", "4,")
    assert load(db, "id,parent", "2,", "3,2", "4,").status == "failed"
    assert load(db, "id,parent", "1,", "2,", "3,2").rows_deleted == 1
    assert db.rows("SELECT id, parent FROM t ORDER BY id") == [(1, None), (2, None), (3, 1)]
