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
