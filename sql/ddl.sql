\i sql/include/prelude.sql
CREATE TABLE t (id int PRIMARY KEY, name text, price numeric(6,2), note text);
:register('t', untracked_columns => '{note}', mode => 'incremental');
INSERT INTO t_staging VALUES (1, 'a long name', 1.25, 'x'), (2, 'b', 2, 'y'), (3, 'c', 3, 'z');
:load('t');
INSERT INTO t_staging VALUES (1, 'a', 1, 'x'), (2, 'bb', 2, 'y');
:load('t');
SET client_min_messages = notice;

-- A column is added, and filled for one row of three.
ALTER TABLE t ADD colour text, ADD size int NOT NULL DEFAULT 7, ADD made timestamptz DEFAULT now();
INSERT INTO t_staging VALUES (1, 'a', 1, 'x', NULL), (2, 'bb', 2, 'y', NULL), (3, 'c', 3, 'z', 'red');
:load('t');
SELECT columns_of(name) FROM unnest('{t_staging,t_history,t_reject}'::regclass[]) name;
ALTER TABLE t DROP made, ALTER size SET DEFAULT 8;
INSERT INTO t_staging (id, name) VALUES (4, 'd') RETURNING size;

-- Renamed, with the options that name it.
ALTER TABLE t RENAME note TO remark;
ALTER TABLE t RENAME id TO "Key";
SELECT key, untracked_columns FROM loadguard.targets;
:load('t');

-- Dropped: the history keeps its values, even when the name is used again.
ALTER TABLE t DROP remark;
SELECT "Key", remark FROM t_history ORDER BY 1;
ALTER TABLE t ADD remark int;
SELECT "Key", remark, remark_dropped FROM t_history ORDER BY 1;

-- Retyped. Old values that the new type cannot hold are kept beside it.
INSERT INTO t_staging ("Key", name, price) VALUES (5, 'e', 5.5);
ALTER TABLE t ALTER "Key" TYPE bigint;
ALTER TABLE t ALTER name TYPE varchar(3);
ALTER TABLE t ALTER price TYPE int USING price * 100;
ALTER TABLE t ALTER price TYPE numeric(3,-1);
SELECT to_jsonb(h) - '{row_inserted_at,row_updated_at,row_deleted_at,row_load_id,ended_by,ended_by_load_id,remark,remark_dropped,made,size,colour}'::text[] FROM t_history h ORDER BY "Key";
SELECT columns_of('t_staging'), price FROM t_staging;
:load('t');

-- A staged value that no longer fits becomes a reject.
INSERT INTO t_staging ("Key", colour) VALUES (6, 'a long colour');
ALTER TABLE t ALTER colour TYPE varchar(5);
:load('t');

-- On a partitioned table, the conversion is made once and not for each partition.
CREATE TABLE parted (id int PRIMARY KEY, n int) PARTITION BY HASH (id);
CREATE TABLE parted_all PARTITION OF parted FOR VALUES WITH (MODULUS 1, REMAINDER 0);
:register('parted');
INSERT INTO parted_staging VALUES (1, 1);
ALTER TABLE parted ALTER n TYPE bigint USING n * 10;
TABLE parted_staging;
DROP TABLE parted;

-- What loads depend on cannot go.
ALTER TABLE t DROP "Key";
ALTER TABLE t RENAME row_updated_at TO touched;

-- The table is renamed and moved, and then its schema is.
CREATE TABLE reader ("Key" int PRIMARY KEY);
:register('reader', source => 't', on_new_column => 'ignore');
CREATE SCHEMA shop;
ALTER TABLE t RENAME TO goods;
ALTER TABLE goods SET SCHEMA shop;
ALTER SCHEMA shop RENAME TO store;
SELECT table_name, source, history_table FROM loadguard.targets ORDER BY 1;
SELECT DISTINCT table_name FROM loadguard.load_log;
:load('reader');

-- An artefact that is dropped can be made again.
DROP TABLE store.goods_staging, store.goods_history;
:load('store.goods');
:register('store.goods');
INSERT INTO store.goods_staging ("Key") VALUES (1);
:load('store.goods');

-- Dropping the table keeps its history, rejects and log.
DROP TABLE store.goods;
SELECT relname FROM pg_class WHERE relnamespace = 'store'::regnamespace AND relkind = 'r' ORDER BY 1;
SELECT count(*) FROM loadguard.load_log WHERE table_name = 'store.goods';
SET client_min_messages = warning;
CREATE TABLE store.other (id int PRIMARY KEY);
:register('store.other');
DROP SCHEMA store CASCADE;
SELECT table_name FROM loadguard.targets;

-- A source column that the target lacks.
CREATE TABLE grows (id int PRIMARY KEY);
CREATE VIEW wider AS SELECT 1 AS id, 'x'::varchar(4) AS "New Column";
:register('grows', source => 'wider', on_new_column => 'ignore');
:load('grows');
:register('grows', on_new_column => 'add');
SELECT rows_updated, message FROM loadguard.load('grows', dry_run => true);
SELECT columns_of('grows');
SELECT rows_updated, message FROM loadguard.load('grows');
SELECT columns_of('grows'), columns_of('grows_history');
-- Also one that was added to the staging table.
SELECT loadguard.reset_option('grows', 'source');
ALTER TABLE grows_staging ADD n int;
INSERT INTO grows_staging VALUES (1, 'x', 5);
:load('grows');
SELECT columns_of('grows'), columns_of('grows_staging');
