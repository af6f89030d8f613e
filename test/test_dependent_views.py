"""A user's view on an artefact view blocks only what a view on a table would."""

import pytest

from support.steering import load_rows, make_table, refused

CHANGES = ["DROP v", "ALTER v TYPE varchar(9)", "DROP v, ADD v int, ALTER x TYPE bigint", "DROP v CASCADE"]
COLUMNS = "id int, v text, w int, x int"


@pytest.fixture(params=["t_current", "t_latest", "t_versions", "t_changes", "keyed t_versions", "keyed t_changes"])
def view(request, db):
    if request.param.startswith("keyed"):
        make_table(db, COLUMNS + ", PRIMARY KEY (id)")
    else:
        db.run(f"CREATE TABLE t_staging ({COLUMNS})")
        db.call("register_psa", "t", "t_staging", ["id"], mode="full")
    db.call("create_views", "t")
    load_rows(db, (1, "a", 2, 3))
    return request.param.split()[-1]


def relations(db):
    return db.column("SELECT relname FROM pg_class WHERE relkind IN ('v', 'm') ORDER BY 1")


@pytest.mark.parametrize("change", CHANGES)
def test_views_that_do_not_use_the_column_stay(db, view, change):
    db.run(f"""
        CREATE VIEW plain AS SELECT id, w FROM {view};
        CREATE VIEW aliased AS SELECT a.id, b.w FROM {view} a JOIN {view} b USING (id);
        CREATE VIEW whole AS SELECT id, (to_jsonb(c) -> 'w')::int AS w FROM {view} c;
        CREATE MATERIALIZED VIEW above AS TABLE plain""")
    before = relations(db)
    db.run(f"ALTER TABLE t {change}; REFRESH MATERIALIZED VIEW above")
    assert relations(db) == before
    for name in ("plain", "aliased", "whole", "above"):
        assert db.rows(f"TABLE {name}") == [(1, 2)]


def test_view_that_uses_the_column_blocks_or_goes(db, view):
    db.run(f"CREATE VIEW needs AS SELECT id FROM {view} WHERE v = 'a'; CREATE VIEW other AS SELECT w FROM {view}")
    with refused("view needs depends on column v"):
        db.run("ALTER TABLE t DROP v")
    with refused("cannot alter type of a column used by a view"):
        db.run("ALTER TABLE t ALTER v TYPE varchar(9)")
    assert db.column("TABLE needs") == [1]
    db.run("ALTER TABLE t DROP v CASCADE")
    assert "needs" not in relations(db) and db.column("TABLE other") == [2]


@pytest.fixture
def psa(db):
    db.run(f"CREATE TABLE t_staging ({COLUMNS})")
    db.call("register_psa", "t", "t_staging", ["id"], mode="full")
    load_rows(db, (1, "a", 2, 3))


@pytest.mark.parametrize("change", CHANGES)
def test_columns_named_by_position_keep_their_meaning(db, psa, change):
    db.run("CREATE VIEW mine AS SELECT a, c FROM t_current AS t (a, b, c)")
    db.run(f"ALTER TABLE t {change}")
    assert db.rows("TABLE mine") == [(1, 2)]


@pytest.mark.parametrize("dependent", [
    "MATERIALIZED VIEW mine AS SELECT id FROM t_current", "VIEW mine AS SELECT c FROM t_current c",
    "FUNCTION mine() RETURNS int RETURN (SELECT max(id) FROM t_current)",
    "FUNCTION mine() RETURNS SETOF t_current LANGUAGE sql AS 'TABLE t_current'"])
def test_other_dependents_block_any_column(db, psa, dependent):
    db.run(f"CREATE {dependent}")
    for change in CHANGES[:2]:
        with refused("mine.* depends on view t_current"):
            db.run(f"ALTER TABLE t {change}")
    db.run("ALTER TABLE t DROP IF EXISTS absent, ADD extra int")
    db.run("ALTER TABLE t DROP v CASCADE")
    assert db.rows("SELECT id, w FROM t_current") == [(1, 2)]


def test_anothers_view_keeps_its_owner_options_and_grants(db, psa):
    owner, analyst = db.as_role("owner"), db.as_role("analyst")
    db.run(r"""
        ALTER TABLE t OWNER TO owner; GRANT CREATE ON SCHEMA public TO owner, analyst;
        GRANT SELECT (id, w) ON t, t_current TO analyst; GRANT SELECT ON t TO PUBLIC;
        REVOKE ALL ON t_current FROM PUBLIC""")
    analyst.run(r"""
        CREATE FUNCTION is_analyst() RETURNS boolean LANGUAGE sql AS $$ SELECT current_user = 'analyst' $$;
        CREATE DOMAIN checked AS int CHECK (is_analyst());
        CREATE VIEW mine WITH (security_barrier) AS
        SELECT w, '{1}'::checked[]::text AS c, 'a\b' AS s, '2020-02-01'::date AS d FROM t_current WHERE id > 0;
        COMMENT ON VIEW mine IS 'kept'; GRANT SELECT ON mine TO owner""")
    db.run("REVOKE CREATE ON SCHEMA public FROM analyst")
    facts = """SELECT oid, relowner, reloptions, relacl::text, obj_description(oid), pg_get_viewdef(oid)
               FROM pg_class WHERE relname = 'mine'"""
    before = db.row(facts), analyst.rows("TABLE mine")
    owner.run("SET DateStyle = 'SQL, DMY'; SET standard_conforming_strings = off")
    owner.run("ALTER TABLE t DROP v")
    assert (db.row(facts), analyst.rows("TABLE mine")) == before
    with refused("permission denied"):
        analyst.run("SELECT x FROM t_current")


def test_view_goes_with_a_generated_column(db, psa):
    db.run("ALTER TABLE t ADD twice int GENERATED ALWAYS AS (2 * x) STORED")
    db.run("CREATE VIEW needs AS SELECT twice FROM t_current; CREATE VIEW other AS SELECT w FROM t_current")
    db.run("ALTER TABLE t DROP x CASCADE")
    assert "needs" not in relations(db) and db.column("TABLE other") == [2]


def test_failed_statement_leaves_the_views_as_they_were(db, psa):
    db.run("CREATE VIEW mine AS SELECT w FROM t_current")
    with refused("invalid input"):
        db.run("ALTER TABLE t DROP x, ALTER v TYPE int USING v::int")
    assert db.rows("SELECT x, (TABLE mine) FROM t_current") == [(3, 2)]
