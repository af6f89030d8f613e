"""A PSA's unique index says what the same key is, and a table that can have none is refused."""

import pytest

from support.steering import refused, snapshot

CONTROLS = "inscription_timestamp timestamptz, inscription_record_id bigint"
IDENTITY = "inscription_timestamp, inscription_record_id"
CASELESS = "CREATE COLLATION caseless (provider = icu, locale = 'und-u-ks-level2', deterministic = false)"
FOLDING = "\n".join(
    [f"""CREATE FUNCTION fold_{number}(a text, b text) RETURNS boolean IMMUTABLE RETURN lower(a) {sign} lower(b);
         CREATE OPERATOR #{sign} (FUNCTION = fold_{number}, LEFTARG = text, RIGHTARG = text);"""
     for number, sign in enumerate(["<", "<=", "=", ">=", ">"])] +
    ["""CREATE FUNCTION fold(a text, b text) RETURNS int IMMUTABLE RETURN bttextcmp(lower(a), lower(b));
        CREATE OPERATOR CLASS folding FOR TYPE text USING btree AS
            OPERATOR 1 #<, OPERATOR 2 #<=, OPERATOR 3 #=, OPERATOR 4 #>=, OPERATOR 5 #>, FUNCTION 1 fold"""])


def adopt(db, setup, column, index, **options):
    if setup == CASELESS and not db.value("SELECT count(*) FROM pg_collation WHERE collname = 'und-x-icu'"):
        pytest.skip("this server is built without ICU")
    db.run(f"""{setup}; CREATE TABLE l (id text, v int, seq serial);
               CREATE TABLE p (id text {column}, v int, seq int, {CONTROLS});
               CREATE UNIQUE INDEX ON p (id {index}, {IDENTITY})""")
    db.call("register_psa", "p", "l", ["id"], **options)
    db.call("create_views", "p")


def current(db):
    rows = sorted(db.rows("SELECT id, v FROM p_current"))
    assert sorted(db.rows("SELECT id, v FROM loadguard.as_of(NULL::p, now())")) == rows
    assert sorted(db.rows("SELECT id, v FROM p_versions WHERE valid_to > now()")) == rows
    return rows


@pytest.mark.parametrize("options", [{"mode": "full", "untracked_columns": ["seq"]}, {"order_by": ["seq"]}])
@pytest.mark.parametrize("setup, index", [(CASELESS, "COLLATE caseless"), (FOLDING, "folding")],
                         ids=["collation", "operator class"])
def test_keys_that_the_index_takes_for_one(db, setup, index, options):
    adopt(db, setup, "", index, **options)
    snapshot(db, ("a", 1), ("b", 1))
    for dry_run in (True, False):
        load = snapshot(db, ("A", 2), ("b", 1), dry_run=dry_run)
        assert (load.rows_inserted, load.rows_updated, load.rows_deleted) == (0, 1, 0)
        (change,) = db.call("diff", load.load_id)
        assert (change.operation, change.changes["v"]) == ("update", {"old": 1, "new": 2})
    assert current(db) == [("A", 2), ("b", 1)]
    assert sorted(db.column("SELECT operation FROM p_changes WHERE id <> 'b'")) == ["insert", "update", "update_old"]
    assert [event.operation for event in db.call("row_timeline", "p", '{"id": "a"}')] == ["insert", "update"]
    # As a dump would make them again.
    for view in ("p_current", "p_versions"):
        db.run(f"CREATE OR REPLACE VIEW {view} AS " + db.value("SELECT pg_get_viewdef(%s::regclass)", [view]))
    assert current(db) == [("A", 2), ("b", 1)]


def test_keys_that_only_the_index_tells_apart(db):
    adopt(db, CASELESS, "COLLATE caseless", 'COLLATE "C"', mode="full")
    assert len(db.call("diff", snapshot(db, ("a", 1), ("A", 2), ("b", 3)).load_id)) == 3
    assert current(db) == [("A", 2), ("a", 1), ("b", 3)]
    assert snapshot(db, ("A", 2), ("b", 3)).rows_deleted == 1
    assert current(db) == [("A", 2), ("b", 3)]


@pytest.mark.parametrize("function", ["register", "register_psa"])
@pytest.mark.parametrize("partitioning, culprit", [
    ("PARTITION BY LIST ((id % 2))", "it"),
    ("PARTITION BY LIST (id); CREATE TABLE part PARTITION OF p DEFAULT PARTITION BY RANGE (id, abs(v))",
     "its partition public.part")])
def test_partitioning_by_an_expression_is_refused(db, function, partitioning, culprit):
    db.run(f"CREATE TABLE l (id int, v int); CREATE TABLE p (LIKE l) {partitioning}")
    with refused(f"as {culprit} is partitioned by an expression"):
        db.call(function, "p", source="l", key=["id"], mode="full")
