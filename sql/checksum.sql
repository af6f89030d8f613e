\i sql/include/prelude.sql
-- Users store these, so the values must never change: not between releases, nor between servers.
CREATE TYPE mood AS ENUM ('sad', 'glad');
CREATE TABLE vectors AS
SELECT value, format('SELECT loadguard.checksum(ROW(%s))', value) AS query FROM unnest(ARRAY[
    '', 'NULL, 1', '1', '-9223372036854775808', '8.5', '1e30', '-0.00001234', $$'NaN'::numeric$$, $$'-Infinity'::numeric$$, '0.1::float8', $$'NaN'::float8$$,
    $$''$$, $$'é'$$, $$'\x00ff'::bytea$$, $$'00000000-0000-0000-0000-000000000001'::uuid$$, 'true', $$date '2025-03-04'$$, $$time '10:30'$$,
    $$timetz '10:30+02'$$, $$timestamp '2025-03-04 10:30'$$, $$timestamptz '2025-03-04 10:30+00'$$, $$interval '1 mon 2 days 3 s'$$,
    $$jsonb '{"b": [1, null, true], "a": "x"}'$$, $$jsonb '1'$$, $$json '{"a": 1}'$$, $$'{{1,2},{3,NULL}}'::int[]$$, $$'{}'::int[]$$, $$ROW(1, 'a')$$,
    $$int4range(1, NULL)$$, $$'empty'::int4range$$, $$'{[1,2),[4,6)}'::int4multirange$$, $$point(0.1, 1 / 3.0)$$, $$inet '10.0.0.1'$$, $$B'101'$$,
    $$'a:1 b'::tsvector$$, $$'sad'::mood$$, $$'vectors'::regclass$$]) value;
CREATE FUNCTION result_of(query text) RETURNS uuid LANGUAGE plpgsql AS $$ DECLARE result uuid; BEGIN EXECUTE query INTO result; RETURN result; END $$;
CREATE TABLE pinned AS SELECT value, result_of(query) AS checksum FROM vectors;
TABLE pinned;

-- No setting matters.
SET TimeZone = 'Asia/Tokyo';
SET DateStyle = German;
SET IntervalStyle = iso_8601;
SET extra_float_digits = -10;
SET bytea_output = escape;
SET quote_all_identifiers = on;
SELECT value FROM vectors JOIN pinned USING (value) WHERE result_of(query) <> checksum;
RESET quote_all_identifiers;

-- Nor do widening, trailing NULLs or dropped columns.
CREATE TABLE narrow (gone int, a smallint, b varchar(5), c real, d char(4));
INSERT INTO narrow VALUES (0, 7, 'x', 0.5, 'y');
ALTER TABLE narrow DROP gone;
SELECT loadguard.checksum(narrow) AS before FROM narrow \gset
ALTER TABLE narrow ALTER a TYPE numeric(9,2), ALTER b TYPE text, ALTER c TYPE float8, ALTER d TYPE text, ADD e int;
SELECT loadguard.checksum(narrow) = :'before' AS same FROM narrow;

-- These all differ.
SELECT count(*), count(DISTINCT c) FROM (VALUES (loadguard.checksum(ROW('ab', 'c'))), (loadguard.checksum(ROW('a', 'bc'))), (loadguard.checksum(ROW('abc'))),
    (loadguard.checksum(ROW('abc', ''))), (loadguard.checksum(ROW(NULL, 'abc'))), (loadguard.checksum(ROW(ROW('a'), 'bc'))), (loadguard.checksum(ROW(ROW('a', 'bc')))),
    (loadguard.checksum(ROW('1'::jsonb))), (loadguard.checksum(ROW('[1]'::jsonb))), (loadguard.checksum(ROW('null'::jsonb))), (loadguard.checksum(ROW(NULL)))) v (c);
SELECT loadguard.checksum(NULL::narrow);
