\i sql/include/prelude.sql
CREATE TABLE landing (k int, "InscriptionTimestamp" timestamptz, "InscriptionRecordID" int, "ChangeDataIndicator" char(1), v text);
SELECT FROM loadguard.register_psa('psa', 'landing', '{k}');
SELECT columns_of('psa');
SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE conrelid = 'psa'::regclass AND contype = 'p';
-- Lands records such as 'A@1' for one key: a value, or - for a delete, and a day.
CREATE FUNCTION land(key int, VARIADIC records text[]) RETURNS void LANGUAGE sql AS $$
    TRUNCATE landing;
    INSERT INTO landing SELECT key, date '2024-12-31' + split_part(r, '@', 2)::int, 1, CASE WHEN r LIKE '-%' THEN 'd' ELSE 'U' END, left(r, 1) FROM unnest(records) r $$;
CREATE FUNCTION stored(key int) RETURNS text LANGUAGE sql AS $$
    SELECT string_agg(format('%s%s@%s', change_data_indicator, v, extract(day FROM inscription_timestamp)), ' ' ORDER BY inscription_timestamp, inscription_record_id)
    FROM psa WHERE k = key $$;
SELECT FROM land(1, 'A@1');
:load('psa');

-- Repeats are dropped, and a rerun adds nothing.
SELECT FROM land(1, 'A@2', 'A@3', 'A@4');
:load('psa');
SELECT FROM land(1, 'B@6', 'A@5');
:load('psa');
:load('psa');
-- A deleted key returns with the same values; a delete after a delete is a repeat.
SELECT FROM land(1, '-@7', '-@8', 'B@9');
:load('psa');
SELECT stored(1);

-- A late record takes its place, and replaying the stream repairs the current value.
SELECT FROM land(2, 'A@10', 'A@12');
:load('psa');
SELECT FROM land(2, 'B@11');
:load('psa');
SELECT FROM land(2, 'A@10', 'B@11', 'A@12');
:load('psa');
SELECT stored(2), v FROM psa_current WHERE k = 2;

-- The latest record is not the one with the greatest id, whatever order they are stored in.
TRUNCATE landing;
INSERT INTO landing VALUES (3, '2025-01-21', 2, 'C', 'C'), (3, '2025-01-20', 9, 'C', 'A'), (3, '2025-01-21', 1, 'C', 'B');
:load('psa');
SELECT FROM land(3, 'C@22');
:load('psa');
SELECT stored(3), v FROM psa_latest WHERE k = 3;

-- The published rule compares only a key's first record, and a rerun still adds nothing.
SELECT FROM loadguard.register_psa('psa', keep_repeats => true);
SELECT FROM land(3, 'C@23', 'C@24', 'C@25');
:load('psa');
:load('psa');
SELECT loadguard.reset_option('psa', 'keep_repeats');

-- Bad records are rejected, and the rest loads. A reject closes only when that record is accepted.
TRUNCATE landing;
INSERT INTO landing VALUES (NULL, '2025-01-26', 1, 'C', 'a'), (4, NULL, 1, 'C', 'b'), (4, '2025-01-26', NULL, 'C', 'c'), (4, '2025-01-26', 2, 'X', 'd'),
    (1, '2025-01-01', 1, 'C', 'other'), (4, '2025-01-26', 3, 'C', 'e'), (4, '2025-01-26', 3, 'C', 'f'), (4, '2025-01-27', 1, 'r', 'g'), (4, '2025-01-27', 1, 'r', 'g');
:load('psa');
\set open 'SELECT v, reject_reason, reject_detail FROM psa_reject WHERE resolved_by_load_id IS NULL ORDER BY v'
:open;
SET client_min_messages = error;
TRUNCATE landing;
INSERT INTO landing VALUES (1, '2025-01-01', 1, 'C', 'A'), (4, '2025-01-26', 3, 'C', 'e'), (4, '2025-01-28', 1, 'C', 'h');
:load('psa');
UPDATE psa_reject SET k = 5 WHERE v = 'a';
:retry('psa');
UPDATE psa_reject SET change_data_indicator = 'D' WHERE v = 'd';
:retry('psa');
SELECT stored(4), (SELECT string_agg(v, ' ' ORDER BY v) FROM psa_reject WHERE resolved_by_load_id IS NULL) AS open;
SET client_min_messages = warning;

-- It is insert-only.
UPDATE psa SET v = 'x';
\set VERBOSITY sqlstate
DELETE FROM psa;
TRUNCATE psa;
\set VERBOSITY default

-- Snapshots: a vanished key gets exactly one delete record, with its last values.
CREATE TABLE snapshot (k int, v text, seen date);
INSERT INTO snapshot VALUES (5, 'five'), (6, 'six'), (7, 'seven');
SELECT FROM loadguard.register_psa('history', 'snapshot', '{k}');
SELECT FROM loadguard.register_psa('history', 'snapshot', '{k}', mode => 'full', untracked_columns => '{seen}');
:load('history');
DELETE FROM snapshot WHERE k < 7;
UPDATE snapshot SET seen = '2025-01-01';
:load('history');
:load('history');
INSERT INTO snapshot VALUES (5, 'five');
:load('history');
SELECT k, change_data_indicator, v, checksum = loadguard.checksum(ROW(v)) AS derived FROM history ORDER BY k, inscription_timestamp;
CREATE VIEW nothing AS SELECT * FROM snapshot WHERE false;
SELECT status, rows_deleted FROM loadguard.load('history', source => 'nothing', dry_run => true);

-- Drift causes no false change, and hides no real one.
ALTER TABLE snapshot ADD extra int;
:load('history');
UPDATE snapshot SET extra = 1 WHERE k = 5;
:load('history');
ALTER TABLE snapshot RENAME v TO label;
:load('history');
ALTER TABLE history RENAME v TO name;
UPDATE snapshot SET label = 'FIVE' WHERE k = 5;
:load('history');
ALTER TABLE history ALTER extra TYPE bigint;
ALTER TABLE snapshot DROP extra;
:load('history');
ALTER TABLE history DROP seen;
:load('history');
SELECT columns_of('history_current') = columns_of('history') AS view_follows;

-- A value is stored as it came or not at all, so widening the landing cannot hide a change.
CREATE TABLE gauges AS SELECT 1 AS id, 1.1::numeric(6,1) AS reading;
SELECT FROM loadguard.register_psa('gauge_psa', 'gauges', '{id}', consume_source => true);
:load('gauge_psa');
ALTER TABLE gauges ALTER reading TYPE numeric(8,3);
INSERT INTO gauges VALUES (1, 1.149), (2, 2.500);
:load('gauge_psa');
ALTER TABLE gauge_psa ALTER reading TYPE numeric(8,3);
:retry('gauge_psa');
SELECT id, reading FROM gauge_psa_current ORDER BY 1;

-- A keyed table loads from the current view.
CREATE TABLE present (k int PRIMARY KEY, name text, extra int);
:register('present', source => 'history_current');
:load('present');

-- A Debezium-shaped table: its own sequence tells a replay, and a late record, for what it is.
CREATE TABLE topic (id int, name text, op text, lsn pg_lsn);
INSERT INTO topic VALUES (1, 'a', 'r', '0/1'), (2, 'x', 'c', '0/2'), (1, 'a', 'u', '0/3'), (1, 'b', 'u', '0/6'), (2, NULL, 'd', '0/7'), (3, NULL, 't', '0/8');
SELECT FROM loadguard.register_psa('changes', 'topic', '{id}', order_by => '{lsn}', delete_flag => 'op');
:load('changes');
DELETE FROM topic WHERE op = 't';
:load('changes');
INSERT INTO topic VALUES (1, 'late', 'u', '0/5');
:load('changes');
SELECT id, name, lsn, change_data_indicator, inscription_record_id FROM changes ORDER BY lsn;
SELECT id, name FROM changes_current;

-- A supplied checksum is what is compared, and where it is NULL the attributes are. An existing table is adopted.
CREATE TABLE "Book" ("InscriptionTimestamp" timestamp NOT NULL, "InscriptionRecordID" int NOT NULL, "Code" text, "Name" text CHECK ("Name" <> ''),
                     "ChangeDataIndicator" char(1), "Checksum" bytea, PRIMARY KEY ("InscriptionTimestamp", "InscriptionRecordID", "Code"))
    PARTITION BY RANGE ("InscriptionTimestamp");
CREATE TABLE book_old PARTITION OF "Book" FOR VALUES FROM (MINVALUE) TO ('2025-01-03');
CREATE TABLE book_new PARTITION OF "Book" DEFAULT;
INSERT INTO "Book" VALUES ('2025-01-01', 1, 'a', 'one', 'C', '\x01');
CREATE TABLE book_landing (inscription_timestamp timestamp, inscription_record_id int, code text, name text, checksum bytea);
INSERT INTO book_landing VALUES ('2025-01-02', 1, 'a', 'ignored', '\x01'), ('2025-01-03', 1, 'a', 'one', '\x02'), ('2025-01-04', 1, 'a', 'one', NULL),
                                ('2025-01-05', 1, 'a', '', NULL), ('2025-01-06', 1, 'a', 'two', NULL);
SELECT FROM loadguard.register_psa('"Book"', 'book_landing', '{code}');
:load('"Book"');
:load('"Book"');
SELECT "Name", "Checksum" FROM "Book" ORDER BY "InscriptionTimestamp";

-- A trigger may skip a record, and the counts are of what really happened.
CREATE FUNCTION skip_two() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RETURN CASE WHEN NEW.id <> 2 THEN NEW END; END $$;
CREATE TRIGGER skip_two BEFORE INSERT ON changes FOR EACH ROW EXECUTE FUNCTION skip_two();
INSERT INTO topic VALUES (1, 'c', 'u', '0/10'), (2, 'y', 'c', '0/11');
:load('changes');

-- A key too large for the index.
CREATE TABLE runaway AS SELECT 'a' AS id UNION ALL SELECT repeat('b', 5000) UNION ALL SELECT string_agg(md5(i::text), '') FROM generate_series(1, 400) i;
SELECT FROM loadguard.register_psa('runaway_psa', 'runaway', '{id}', mode => 'full');
:load('runaway_psa');

-- What is refused.
CREATE TABLE unique_names (id int, name text UNIQUE, lsn pg_lsn);
SELECT FROM loadguard.register_psa('unique_names', 'topic', '{id}', order_by => '{lsn}');
SELECT FROM loadguard.register_psa('changes', key => '{name}');
SELECT FROM loadguard.register_psa('present', 'topic', '{k}');
:register('changes', reuse_deleted_values => true);

-- Dropping a PSA takes its views along.
DROP TABLE changes;
SELECT relname FROM pg_class WHERE relname LIKE 'changes%' AND relkind IN ('r', 'v');
