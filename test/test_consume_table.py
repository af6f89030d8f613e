"""consume_table: a load deletes from the table under its source view exactly the rows that the view showed."""

import psycopg
import pytest

LANDED = [(1, "a", "x"), (2, "b", "y"), (3, "a", "z"), (4, None, "w")]
SHOWS_A = "SELECT id, v FROM landing WHERE kind = 'a'"
OPTIONS = {"source": "shown", "consume_table": "landing", "mode": "incremental"}


@pytest.fixture(autouse=True)
def landed(db):
    db.run("""
        CREATE TABLE t (id int PRIMARY KEY, v text);
        CREATE TABLE landing (dropped int, id int, kind text, v text);
        ALTER TABLE landing DROP dropped;
        CREATE FUNCTION is_a(kind text) RETURNS boolean IMMUTABLE LANGUAGE plpgsql AS $$BEGIN RETURN kind = 'a'; END$$;
        CREATE FUNCTION wanted() RETURNS text STABLE LANGUAGE plpgsql AS $$BEGIN RETURN 'a'; END$$""")
    for row in LANDED:
        db.run("INSERT INTO landing VALUES (%s, %s, %s)", row)


def register(db, query=SHOWS_A, **options):
    db.run(f"CREATE VIEW shown AS {query}")
    db.register("t", **{**OPTIONS, **options})


def ids(db, table):
    return db.column(f"SELECT id FROM {table} ORDER BY id")


def load(db, table="t", **options):
    result = db.load(table, **options)
    assert result.status == "succeeded", result.message
    return result


@pytest.mark.parametrize("approved", [False, True])
@pytest.mark.parametrize("query, shown", [
    (SHOWS_A, [1, 3]),
    ("SELECT id, v FROM landing", [1, 2, 3, 4]),
    ("SELECT id, v FROM landing WHERE is_a(kind) ORDER BY kind, v DESC", [1, 3]),
    ("SELECT id, v FROM landing l WHERE to_jsonb(l) ->> 'kind' <> 'a'", [2]),
    ("SELECT id, v FROM landing WHERE now() - id * interval '1 h' > now() - interval '150 min'", [1, 2]),
    ("SELECT id, random() || (SELECT max(v) FROM landing) AS v FROM landing WHERE kind = 'b'", [2]),
    ("SELECT n AS id, v FROM nested WHERE twice > 2", [2, 3]),
    ("SELECT n AS id, v FROM nested x WHERE to_jsonb(x) @> '{\"twice\": 6}'", [3]),
    ("SELECT id, v FROM (SELECT v, n AS id FROM nested WHERE v > 'x') s WHERE row_to_json(s) ->> 'id' <> '3'", [2]),
    ("SELECT id, v FROM barrier WHERE 6 / (id - 2) > 0", [3]),
])
def test_rows_shown_are_consumed(db, approved, query, shown):
    db.run("""
        CREATE VIEW nested AS SELECT v, id * 2 AS twice, id AS n FROM landing WHERE kind IS NOT NULL;
        CREATE VIEW barrier WITH (security_barrier) AS SELECT * FROM landing WHERE is_a(kind)""")
    register(db, query)
    result = db.call("approve", db.load("t", dry_run=True).load_id)[0] if approved else db.load("t")
    assert (result.status, result.message) == ("succeeded", None)
    assert (ids(db, "t"), ids(db, "landing")) == (shown, [id for id in (1, 2, 3, 4) if id not in shown])
    assert db.load("t").status == "skipped"


REFUSED = [
    ("SELECT id, l.v FROM landing l JOIN t USING (id)", "has a join"),
    ("SELECT id, v FROM landing, generate_series(1, 2)", "has a join"),
    ("SELECT id, max(v) AS v FROM landing GROUP BY id", "has an aggregate"),
    ("SELECT id, max(v) OVER () AS v FROM landing", "has a window function"),
    ("SELECT DISTINCT ON (kind) id, v FROM landing", "has DISTINCT"),
    ("SELECT id, v FROM landing LIMIT 1", "has LIMIT"),
    ("SELECT * FROM (SELECT id, v FROM landing OFFSET 1) s", "has LIMIT or OFFSET"),
    ("SELECT id, unnest(ARRAY[v]) AS v FROM landing", "has a set-returning function"),
    ("SELECT id, v FROM landing UNION ALL SELECT id, v FROM landing", "has UNION"),
    ("WITH l AS (TABLE landing) SELECT id, v FROM l", "has WITH"),
    ("SELECT id, v FROM landing TABLESAMPLE bernoulli (50)", "has TABLESAMPLE"),
    ("SELECT id, v FROM landing FOR UPDATE SKIP LOCKED", "has FOR UPDATE"),
    ("SELECT 1 AS id, 'x' AS v", "reads no table"),
    ("SELECT id, 'x' AS v FROM generate_series(1, 2) id", "reads no table"),
    ("SELECT id, v FROM landing WHERE random() < 0.5", r"by random\(\), which is not immutable"),
    ("SELECT id, v FROM (SELECT *, random() AS r FROM landing) s WHERE r < 0.5", r"by random\(\)"),
    ("SELECT id, v FROM landing WHERE kind = wanted()", r"wanted\(\), which is not immutable"),
    ("SELECT id, v FROM landing WHERE now() > loadguard.bookmark('t')", r"by loadguard.bookmark"),
    ("SELECT id, v FROM landing WHERE id NOT IN (SELECT id FROM t)", "by a subquery"),
    ("SELECT id, v FROM landing WHERE xmax = 0", "by a system column"),
    ("SELECT id, v FROM t", "cannot consume public.landing through public.shown, which reads public.t"),
]


def test_other_views_are_refused_at_registration_and_at_each_load(db):
    register(db)
    for query, reason in REFUSED:
        db.run(f"CREATE OR REPLACE VIEW shown AS {query}")
        with pytest.raises(psycopg.errors.WrongObjectType, match=reason):
            db.register("t", **OPTIONS)
        result = db.load("t")
        assert result.status == "failed" and "cannot consume" in result.message, query
    assert (ids(db, "t"), ids(db, "landing")) == ([], [1, 2, 3, 4])


def test_views_that_read_each_other(db):
    register(db)
    db.run("CREATE VIEW back AS TABLE shown; CREATE OR REPLACE VIEW shown AS TABLE back")
    assert "reads itself" in db.load("t").message


@pytest.mark.parametrize("options, reason", [
    ({"source": "landing"}, "needs a view as the source"),
    ({"consume_source": False}, "consume_table needs consume_source"),
    ({"watermark_column": "id"}, "takes no watermark_column"),
    ({"consume_table": None, "consume_source": True}, "Name the table under the view as consume_table"),
    ({"source": "of_copy", "consume_table": "copy"}, "cannot consume public.copy, as it is not a table"),
    ({"source": "of_other", "consume_table": "other"}, "which pg_loadguard maintains"),
])
def test_options_that_do_not_go_with_it(db, options, reason):
    db.run("""
        CREATE MATERIALIZED VIEW copy AS SELECT id, v FROM landing; CREATE VIEW of_copy AS TABLE copy;
        CREATE TABLE other (LIKE t INCLUDING ALL); CREATE VIEW of_other AS TABLE other;
        SELECT loadguard.register('other')""")
    with pytest.raises(psycopg.Error, match=reason):
        register(db, **options)


def test_resetting_it_stops_consuming(db):
    register(db)
    db.call("reset_option", "t", "consume_source")
    assert db.value("SELECT consume_source FROM loadguard.targets")
    db.call("reset_option", "t", "consume_table")
    load(db)
    assert (ids(db, "t"), ids(db, "landing")) == ([1, 3], [1, 2, 3, 4])


def test_partitions_with_the_same_tuple_ids(db):
    db.run("""
        CREATE TABLE parted (LIKE landing) PARTITION BY RANGE (id);
        CREATE TABLE low PARTITION OF parted FOR VALUES FROM (1) TO (3);
        CREATE TABLE high (v text, kind text, id int);
        ALTER TABLE parted ATTACH PARTITION high DEFAULT;
        INSERT INTO parted TABLE landing""")
    register(db, "SELECT id, v FROM parted WHERE v IN ('x', 'w')", consume_table="parted")
    load(db)
    assert (ids(db, "t"), ids(db, "parted")) == ([1, 4], [2, 3])


def test_view_of_only_the_parent_leaves_the_children(db):
    db.run("CREATE TABLE heir () INHERITS (landing); INSERT INTO heir VALUES (5, 'a', 'kept')")
    register(db, "SELECT id, v FROM ONLY landing")
    load(db)
    assert (ids(db, "t"), ids(db, "landing")) == ([1, 2, 3, 4], [5])


def test_setting_that_a_trigger_changes_does_not_change_what_is_consumed(db):
    db.run("""
        SET test.kind = 'a';
        CREATE FUNCTION switch() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN SET test.kind = 'b'; RETURN NULL; END$$;
        CREATE TRIGGER switch AFTER INSERT ON t EXECUTE FUNCTION switch()""")
    register(db, "SELECT id, v FROM landing WHERE kind = current_setting('test.kind')")
    load(db)
    assert (ids(db, "t"), ids(db, "landing")) == ([1, 3], [2, 4])


def test_cascade_to_a_hidden_row_fails_the_load(db):
    db.run("""
        ALTER TABLE landing ADD PRIMARY KEY (id), ADD after int REFERENCES landing ON DELETE CASCADE;
        UPDATE landing SET after = 1 WHERE id = 2""")
    register(db)
    assert "would also delete rows that the load has not read" in db.load("t").message
    assert (ids(db, "t"), ids(db, "landing")) == ([], [1, 2, 3, 4])


def test_privileges_on_the_view_do_not_reach_the_table(db):
    register(db)
    loader = db.as_role("loader")
    db.run("GRANT ALL ON t, shown TO loader")
    for privilege in ("SELECT", "DELETE"):
        assert "permission denied for table" in loader.load("t").message
        assert (ids(db, "t"), ids(db, "landing")) == ([], [1, 2, 3, 4])
        db.run(f"GRANT {privilege} ON landing TO loader")
    load(loader)
    assert ids(db, "landing") == [2, 4]


def test_only_a_role_that_may_delete_can_name_it(db):
    owner = db.as_role("owner")
    db.run(f"CREATE VIEW shown AS {SHOWS_A}; ALTER TABLE t OWNER TO owner; GRANT SELECT ON shown, landing TO owner;"
           "GRANT CREATE ON SCHEMA public TO owner")
    with pytest.raises(psycopg.errors.InsufficientPrivilege, match="GRANT DELETE"):
        owner.register("t", **OPTIONS)


@pytest.mark.parametrize("restricted", ["the view's owner", "the caller"])
def test_row_security_fails_the_load(db, restricted):
    register(db)
    limited = db.as_role("limited")
    db.run("GRANT ALL ON t, shown, landing TO limited; ALTER TABLE landing ENABLE ROW LEVEL SECURITY;"
           "CREATE POLICY low ON landing USING (id < 3)")
    if restricted == "the view's owner":
        db.run("ALTER VIEW shown OWNER TO limited")
    assert "row-level security" in (limited if restricted == "the caller" else db).load("t").message
    assert (ids(db, "t"), ids(db, "landing")) == ([], [1, 2, 3, 4])


def test_it_follows_the_table(db):
    register(db)
    for statement, name in [("ALTER TABLE landing RENAME TO \"In Box\"", 'public."In Box"'),
                            ("CREATE SCHEMA raw; ALTER TABLE \"In Box\" SET SCHEMA raw", 'raw."In Box"'),
                            ("ALTER SCHEMA raw RENAME TO \"Raw\"", '"Raw"."In Box"')]:
        db.run(statement)
        assert db.value("SELECT consume_table FROM loadguard.targets") == name
    load(db)
    assert ids(db, name) == [2, 4]


def test_table_may_be_dropped_and_made_again(db):
    register(db)
    db.run("DROP TABLE landing CASCADE")
    assert "public.shown of public.t does not exist" in db.load("t").message
    db.run(f"CREATE TABLE landing (id, kind, v) AS VALUES (7, 'a', 'x'), (8, 'b', 'y'); CREATE VIEW shown AS {SHOWS_A}")
    load(db)
    assert (ids(db, "t"), ids(db, "landing")) == ([7], [8])


def test_view_over_the_staging_table(db):
    db.register("t")
    register(db, "SELECT id, upper(v) AS v FROM t_staging WHERE id > 1", consume_table="t_staging")
    db.run("INSERT INTO t_staging VALUES (1, 'a'), (2, 'b'); ALTER TABLE t RENAME TO u")
    load(db, "u")
    assert (db.rows("SELECT id, v FROM u"), ids(db, "u_staging")) == ([(2, "B")], [1])


def test_psa(db):
    db.run(f"CREATE VIEW shown AS {SHOWS_A}")
    db.call("register_psa", "psa", "shown", ["id"], consume_table="landing")
    load(db, "psa")
    assert (ids(db, "psa"), ids(db, "landing")) == ([1, 3], [2, 4])


def test_full_extract_is_consumed_whole_or_not_at_all(db):
    register(db, mode="full")
    held = db.load("t", dry_run=True)
    db.run("INSERT INTO landing VALUES (5, 'a', 'next extract')")
    assert "was not emptied" in db.call("approve", held.load_id)[0].message
    held = db.load("t", dry_run=True)
    db.run("INSERT INTO landing VALUES (6, 'b', 'hidden')")
    assert db.call("approve", held.load_id)[0].message is None
    assert (ids(db, "t"), ids(db, "landing")) == ([1, 3, 5], [2, 4, 6])


def test_targets_share_a_table_only_through_filters_of_their_own(db):
    register(db)
    db.run("""
        CREATE TABLE u (id int PRIMARY KEY, kind text, v text);
        CREATE VIEW everything AS TABLE landing;
        CREATE VIEW the_rest AS SELECT * FROM landing WHERE kind <> 'a'""")
    for options in [{"source": "landing"}, {"source": "landing", "consume_source": True}, {"source": "shown"},
                    OPTIONS, {**OPTIONS, "source": "everything"}]:
        with pytest.raises(psycopg.errors.InvalidParameterValue, match="serves one target"):
            db.register("u", **options)
    db.register("u", **{**OPTIONS, "source": "the_rest"})
    assert "public.t also consumes public.landing" in db.notices[-1]
    load(db, "u")
    load(db, "t")
    assert (ids(db, "t"), ids(db, "u"), ids(db, "landing")) == ([1, 3], [2], [4])


def test_a_row_that_the_view_shows_as_blank_is_a_reject(db):
    db.run("CREATE VIEW shown AS SELECT nullif(id, 3) AS id, nullif(v, 'z') AS v FROM landing WHERE kind = 'a'")
    db.register("t", **OPTIONS)
    load = db.load("t")
    assert (load.rows_inserted, load.rows_rejected) == (1, 1)
    assert db.column("SELECT reject_reason FROM t_reject") == ["existence"]
