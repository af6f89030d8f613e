"""loadguard.checksum agrees with an independent encoder on random nested values, and survives extreme ones."""

from random import Random

import psycopg
import pytest

from models.checksum import checksum, random_fields, row_sql
from models.trials import seeds

SETTINGS = ["RESET ALL", "SET TimeZone = 'Asia/Kathmandu'; SET DateStyle = 'German'; SET extra_float_digits = -9;"
                         " SET IntervalStyle = 'sql_standard'; SET bytea_output = 'escape'"]


@pytest.mark.parametrize("seed", seeds(2))
def test_random_rows_have_the_checksum_of_their_encoding(db, seed):
    random = Random(seed)
    db.run(SETTINGS[seed % 2])
    for _ in range(1000):
        fields = random_fields(random)
        assert db.value(f"SELECT loadguard.checksum({row_sql(fields)})") == checksum(fields), row_sql(fields)


def test_checksums_are_equal_just_where_values_are(db):
    """Few distinct parts, cut and nested in every way, so that any two that could run together do meet."""
    db.run("""CREATE TYPE pair AS (a text, b text);
              CREATE TABLE parts AS SELECT unnest(ARRAY[NULL, '', 'a', 'aa', chr(5), chr(22)]) AS part""")
    values, checksums = db.row("""
        SELECT count(DISTINCT r::text) AS values, count(DISTINCT loadguard.checksum(r)) AS checksums
        FROM (SELECT a.part, inner_pair, list
              FROM parts a, parts b, parts c, parts d, generate_series(1, 2) AS copy,
                   unnest(ARRAY[(b.part, c.part)::pair::text, NULL]) AS pair_text,
                   LATERAL (SELECT pair_text::pair AS inner_pair) p,
                   LATERAL (VALUES (NULL), ('{}'), (ARRAY[d.part]), (ARRAY[c.part, d.part]),
                                   (ARRAY[[c.part], [d.part]]), (array_fill(d.part, '{1}', '{0}'))) l (list)) r""")
    assert values == checksums > 5000


def test_deep_nesting_is_an_error(db):
    db.run("""CREATE FUNCTION nested(depth int) RETURNS record LANGUAGE plpgsql AS $$
              DECLARE r record := ROW(1);
              BEGIN FOR i IN 1..depth LOOP r := ROW(r); END LOOP; RETURN r; END $$;
              SET max_stack_depth = '100kB'""")
    assert db.value("SELECT loadguard.checksum(nested(20)) <> loadguard.checksum(nested(21))")
    with pytest.raises(psycopg.errors.StatementTooComplex):
        db.run("SELECT loadguard.checksum(nested(5000))")


def test_deep_json_needs_no_stack(db):
    db.run("CREATE TABLE deep AS SELECT (repeat('[', n) || repeat(']', n))::jsonb FROM generate_series(2000, 2001) n")
    db.run("SET max_stack_depth = '100kB'")
    assert db.value("SELECT count(DISTINCT loadguard.checksum(deep)) FROM deep") == 2


def test_last_byte_of_a_huge_value_counts(db):
    db.run("CREATE TABLE huge AS SELECT repeat('x', 20000000) || n AS value FROM unnest('{1, 1, 2}'::int[]) n")
    assert db.value("SELECT count(DISTINCT loadguard.checksum(huge)) FROM huge") == 2


ROWS = """
CREATE TABLE t (gone int, id int, name text, amount numeric, tags text[], last int);
INSERT INTO t VALUES (0, 1, repeat('long', 9000), 8.50, '{a}', 1), (0, 2, NULL, 1, NULL, NULL),
                     (0, NULL, NULL, NULL, NULL, NULL);
ALTER TABLE t DROP gone, ADD added int;
CREATE TABLE child (extra int DEFAULT 7) INHERITS (t);
INSERT INTO child (id) VALUES (3);
CREATE VIEW v AS SELECT name, id FROM t;
CREATE TABLE keys AS SELECT generate_series(1, 5) AS id;
CREATE FUNCTION formed(r record) RETURNS uuid LANGUAGE plpgsql AS 'BEGIN RETURN loadguard.checksum(r); END';
"""


@pytest.mark.parametrize("query, skips_forming", [
    ("SELECT {}(t) FROM t", True),
    ("SELECT {}(v) FROM v", True),
    ("SELECT {}(ROW(name, 'literal', NULL, t, last)) FROM t", True),
    ("SELECT {}(ROW(id, name, amount, tags, last, added)::t) FROM t", True),
    ("SELECT {}(ROW(t.id)) FROM keys LEFT JOIN t USING (id)", True),
    ("SELECT c FROM keys LEFT JOIN (SELECT id, {}(t) AS c FROM t) s USING (id)", False),
    ("SELECT {}(t) FROM keys LEFT JOIN t USING (id)", False),
    ("SELECT {}(v) FROM keys FULL JOIN v USING (id)", False),
    ("SELECT (SELECT {}(t)) FROM keys LEFT JOIN t USING (id)", False),
    ("SELECT {}(t) FROM t GROUP BY ROLLUP (t)", False),
    ("SELECT {}(v) FROM v GROUP BY ROLLUP (v)", False),
])
def test_checksum_is_the_same_whether_or_not_the_row_is_formed(db, query, skips_forming):
    db.run(ROWS)
    direct = query.format("loadguard.checksum")
    assert db.column(f"{direct} ORDER BY 1") == db.column(f"{query.format('formed')} ORDER BY 1")
    assert ("checksum_of_values" in str(db.column(f"EXPLAIN VERBOSE {direct}"))) == skips_forming


def test_checksum_takes_more_columns_than_a_function_takes_arguments(db):
    numbers = range(150)
    db.run(f"CREATE TABLE wide AS SELECT {', '.join(f'{n} AS c{n}' for n in numbers)}")
    assert db.value(f"SELECT loadguard.checksum(wide) = loadguard.checksum(ROW{tuple(numbers)}) FROM wide")
