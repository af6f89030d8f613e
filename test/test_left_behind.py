"""DDL and changes of options say what open rejects and remembered deletes cannot follow."""

import pytest

from support.feeds import Feed

REPLACE = """ALTER TABLE t ADD wider bigint; UPDATE t SET wider = {0};
             ALTER TABLE t DROP {0}; ALTER TABLE t RENAME wider TO {0}"""


def warnings_of(db, statement):
    db.notices.clear()
    db.run(statement)
    return " ".join(notice for notice in db.notices if notice.startswith("WARNING"))


@pytest.fixture
def feed(db):
    db.run("CREATE TABLE parents (id int PRIMARY KEY); INSERT INTO parents VALUES (1)")
    return Feed(db, "keyed", a="int REFERENCES parents")


@pytest.mark.parametrize("event, statement, warning", [
    (("U", 2, "1.5", "y"), "ALTER TABLE t ALTER a TYPE bigint USING a * 1", "without the USING clause"),
    (("U", 2, 2, "y", 1), "ALTER TABLE t ALTER id TYPE text USING 'C' || id", "without the USING clause"),
    (("U", 2, 2, "y"), REPLACE.format("a"), 'have no value in "a"'),
    (("U", 2, 2, "y"), 'ALTER TABLE t ADD wider text; ALTER TABLE t RENAME b TO old; ALTER TABLE t RENAME wider TO "B"',
     'have no value in "B"'),
    (("D", 1), REPLACE.format("seq"), 'lose their position in "seq"'),
    (("D", 1), "ALTER TABLE t ALTER seq TYPE bigint USING seq + a", 'lose their position in "seq"'),
    (("U", 2, 2, "y"), "SELECT loadguard.register('t', unchanged_marker => 'y')", "before unchanged_marker changed"),
    (("U", 2, 2, "y"), """SELECT loadguard.register('t', operations => '{"U":"skip"}')""", "before operations changed"),
    (("D", 1), "SELECT loadguard.unregister('t')", "will not know its remembered deletes"),
])
def test_statement_warns_only_if_something_is_left_behind(db, feed, event, statement, warning):
    feed.land("U", 1, 1, "x").load()
    with db.connection.transaction(force_rollback=True):
        assert warnings_of(db, statement) == ""
    feed.land(*event).load()
    assert warning in warnings_of(db, statement)


def test_storing_order_by_later_warns_of_open_rejects(db):
    Feed(db, "unstored").land("U", 1, "bad", "x").load()
    assert warnings_of(db, "ALTER TABLE t ADD other int") == ""
    assert 'have no value in "seq"' in warnings_of(db, "ALTER TABLE t ADD seq int")


def test_old_key_of_a_reject_is_not_taken_for_a_value_of_a_new_key(db, feed):
    db.run("ALTER TABLE t ADD UNIQUE (b); ALTER TABLE s ADD old_b text")
    db.register("t", on_new_column="ignore")
    feed.land("U", 1, 1, "moved").land("U", 2, 1, "1").load()
    feed.land("U", 7, 2, "moved", old=1).load()
    db.register("t", key=["b"], previous_key=["old_b"])
    db.run("INSERT INTO parents VALUES (2)")
    feed.retry()
    assert feed.rows() == [(2, 1, "1"), (7, 2, "moved")]


def test_narrower_key_keeps_the_latest_of_its_deletes(db):
    db.run("CREATE TABLE t (id int, part text, seq int, PRIMARY KEY (id, part))")
    db.register("t", mode="incremental", order_by=["seq"], delete_flag="op", file_format="csv")
    db.call("load_file", "t", content=b"id,part,seq,op\n2,A,9,D\n2,B,2,D\n")
    db.run("ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (id)")
    db.register("t", key=["id"])
    assert db.call("load_file", "t", content=b"id,part,seq,op\n2,A,8,U\n")[0].rows_inserted == 0


def test_definition_of_a_psa_names_what_it_has_learnt_from_ddl(db):
    Feed(db, "psa")
    db.run("ALTER TABLE s RENAME a TO amount; ALTER TABLE t DROP b")
    definition = db.value("SELECT loadguard.definition('t')")
    assert "has amount, a new registration needs column_map to map it to a." in definition
    assert "has b, a new registration needs column_map to map it to null." in definition


def test_mapping_an_unknown_flag_leaves_nothing_behind(db, feed):
    feed.land("U", 2, 2, "y").land("?", 3, 1, "z").load()
    assert warnings_of(db, """SELECT loadguard.register('t', operations => operations || '{"?": "upsert"}')
                              FROM loadguard.targets""") == ""
