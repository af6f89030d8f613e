\i sql/include/prelude.sql
-- What is no change.
CREATE EXTENSION citext;
CREATE TYPE mood AS ENUM ('sad', 'glad');
CREATE TYPE pair AS (n numeric, s text);
CREATE DOMAIN amount AS numeric CHECK (VALUE >= 0);
CREATE TABLE t (id int PRIMARY KEY, rounded numeric(6,2), n numeric, j jsonb, f float8, big text, at timestamptz, padded char(5), a numeric[],
                p pair, r numrange, d amount, m mood, s text, ci citext, span interval, js json, x xml, pt point, raw bytea);
:register('t');
CREATE TABLE extract (LIKE t_staging);
ALTER TABLE extract ALTER rounded TYPE numeric, ALTER padded TYPE text, ALTER big SET STORAGE EXTERNAL;
INSERT INTO extract VALUES (1, 3.141, 8.5, '{"a": 8.5}', 'NaN', repeat('ab', 50000), '2025-01-01 12:00+00', 'ab', '{8.5}', '(8.5,x)', '[1.0,2)', 8.5,
                            'sad', 'text', 'Case', '1 day', '{"a": 1}', '<a/>', '(1,2)', '\x00ff');
:load('t', source => 'extract');
UPDATE extract SET rounded = 3.139, n = 8.500, j = '{"a": 8.500}', f = -'NaN'::float8, at = '2025-01-01 13:00+01', padded = 'ab  ', a = '{8.500}',
                   p = '(8.500,x)', r = '[1.000,2.0)', d = 8.500;
SET TimeZone = 'Asia/Tokyo';
SET DateStyle = German;
SET IntervalStyle = iso_8601;
SET extra_float_digits = -3;
SET bytea_output = escape;
:load('t', source => 'extract');
SET TimeZone = UTC;
SET DateStyle = ISO;
SET IntervalStyle = postgres;

-- What is a change: each of these gives one update.
CREATE FUNCTION updates_after(assignment text) RETURNS bigint LANGUAGE plpgsql AS $$ BEGIN
    EXECUTE 'UPDATE extract SET ' || assignment;
    RETURN (loadguard.load('t', source => 'extract')).rows_updated;
END $$;
SELECT change, updates_after(change) FROM unnest(ARRAY[$$s = 'Text'$$, $$s = 'Text '$$, $$ci = 'CASE'$$, $$span = '24 hours'$$, $$js = '{"a": 2}'$$,
    $$x = '<b/>'$$, $$pt = '(1,3)'$$, $$m = 'glad'$$, $$a = '{8.5,NULL}'$$, $$a = '[0:1]={8.5,NULL}'$$, $$p = '(8.5,)'$$, $$r = '[1,2]'$$,
    $$big = big || 'c'$$, $$rounded = 3.146$$]) change;

-- NULL and the empty string are told apart, and values cannot run into each other.
CREATE TABLE notes (id int PRIMARY KEY, note text, more text, last_seen date);
:register('notes', untracked_columns => '{last_seen}');
INSERT INTO notes_staging VALUES (1, NULL, NULL, '2025-01-01'), (2, 'm|', 'n', '2025-01-01');
:load('notes');
INSERT INTO notes_staging VALUES (1, '', NULL, '2025-01-02'), (2, 'm', '|n', '2025-01-02');
:load('notes');
INSERT INTO notes_staging VALUES (1, NULL, NULL, '2025-01-03'), (2, 'm', '|n', '2025-01-03');
:load('notes');
-- An untracked column is written with a changed row, and is never a change by itself.
SELECT id, note, last_seen, true AS is_current FROM notes UNION ALL SELECT id, note, last_seen, false FROM notes_history ORDER BY 1, 3;

-- Keys match as their index does, part by part.
CREATE TABLE tills (shop int, till int, PRIMARY KEY (shop, till));
INSERT INTO tills VALUES (4, 56);
:register('tills', mode => 'incremental');
INSERT INTO tills_staging VALUES (45, 6);
:load('tills');
CREATE TABLE people (email citext, score numeric, name text, PRIMARY KEY (email, score));
INSERT INTO people VALUES ('Ann@example.org', 1.0, 'Ann'), ('bo@example.org', 2.0, 'Bo');
:register('people');
INSERT INTO people_staging VALUES ('ann@example.org', 1, 'Ann'), ('bo@example.org', 2.000, 'Bo');
:load('people');
SELECT email, score FROM people ORDER BY 1;

-- A key that vanishes and returns is current again, and a direct write is repaired.
INSERT INTO tills_staging VALUES (45, 6);
:load('tills', mode => 'full');
INSERT INTO tills VALUES (9, 9);
INSERT INTO tills_staging VALUES (45, 6), (4, 56);
:load('tills', mode => 'full');
SELECT shop, till FROM tills ORDER BY 1;
