\i sql/include/prelude.sql
-- Registering makes the artefacts, without rewriting the table.
CREATE TABLE orders (id int PRIMARY KEY, serial_no serial, status text DEFAULT 'new', price numeric(6,2) CHECK (price > 0),
                     doubled numeric GENERATED ALWAYS AS (price * 2) STORED, seen timestamptz DEFAULT now());
INSERT INTO orders (id, price) VALUES (1, 5);
SELECT relfilenode AS file_before FROM pg_class WHERE relname = 'orders' \gset
SET client_min_messages = notice;
:register('orders');
:register('orders_history');
SET client_min_messages = warning;
SELECT relfilenode = :file_before AS not_rewritten FROM pg_class WHERE relname = 'orders';
SELECT row_inserted_at = row_updated_at AS stamped, row_deleted_at, row_load_id FROM orders;
\d orders_staging
SELECT columns_of(name) FROM unnest('{orders_history,orders_reject,orders_upsert,orders_delete}'::regclass[]) name;

-- Calling it again changes only the options given.
\set options 'SELECT source, mode, key, max_upsert_pct, max_delete_pct, threshold_floor, consume_source, time_zone FROM loadguard.targets'
:options;
:register('orders', mode => 'incremental', max_delete_pct => 'Infinity');
:register('orders', threshold_floor => 7);
:options;
SELECT loadguard.reset_option('orders', 'mode');
CREATE VIEW extract AS SELECT 1 AS id;
:register('orders', source => 'extract');
:options;
SELECT loadguard.reset_option('orders', 'source');
:options;

-- Wrong options.
:register('orders', mode => 'fast');
:register('orders', max_upsert_pct => -1);
:register('orders', max_reject_pct => 'NaN');
:register('orders', threshold_floor => -1);
:register('orders', key => '{status}');
:register('orders', key => '{nope}');
:register('orders', key => '{id,NULL}');
:register('orders', untracked_columns => '{id}');
:register('orders', order_by => '{price}', untracked_columns => '{price}');
:register('orders', scope_columns => '{price}', untracked_columns => '{price}');
:register('orders', order_by => '{nope}');
:register('orders', delete_flag => 'price');
:register('orders', on_empty => '');
:register('orders', date_order => 'DYM');
:register('orders', time_zone => 'Mars/Olympus');
:register('orders', artefact_schema => 'nowhere');
:register('orders', source => 'orders');
:register('orders', source => 'orders_pkey');
:register('orders', source => 'extract', consume_source => true);
:register('orders', watermark_column => 'price');
:register('orders', lookback => '1 hour');
SELECT loadguard.reset_option('orders', 'colour');
:register(NULL);
:register(0::oid);
:options;

-- A consumed source serves one target.
CREATE TABLE twin (id int PRIMARY KEY);
:register('twin', source => 'orders_staging');
:register('twin', source => 'orders', consume_source => true);

-- Tables that cannot be loaded.
CREATE TABLE keyless (a int);
:register('keyless');
:register('extract');
CREATE TEMP TABLE passing (id int PRIMARY KEY);
\set VERBOSITY sqlstate
:register('passing');
\set VERBOSITY default
CREATE TABLE ruled (id int PRIMARY KEY);
CREATE RULE quiet AS ON DELETE TO ruled DO INSTEAD NOTHING;
:register('ruled');
CREATE TABLE parent (id int PRIMARY KEY);
CREATE TABLE child () INHERITS (parent);
:register('parent');
:register('child');
CREATE TABLE clash (id int PRIMARY KEY, row_updated_at text);
:register('clash');
SELECT target FROM loadguard.targets;

-- A name that is taken or too long is never reused or confused.
CREATE TABLE "Odd Name" (id int PRIMARY KEY);
CREATE TABLE "Odd Name_history" (mine text);
CREATE TABLE a_name_that_takes_up_all_of_the_sixty_three_bytes_there_are_one (id int PRIMARY KEY);
CREATE TABLE a_name_that_takes_up_all_of_the_sixty_three_bytes_there_are_two (id int PRIMARY KEY);
:register('"Odd Name"');
:register('a_name_that_takes_up_all_of_the_sixty_three_bytes_there_are_one');
:register('a_name_that_takes_up_all_of_the_sixty_three_bytes_there_are_two');
SELECT history_table FROM loadguard.targets ORDER BY table_name;

-- Artefacts can live, and move, elsewhere.
CREATE SCHEMA aside;
:register('twin', artefact_schema => 'aside');
SELECT source, history_table FROM loadguard.targets WHERE target = 'twin'::regclass;
SELECT loadguard.reset_option('twin', 'artefact_schema');
SELECT source, history_table FROM loadguard.targets WHERE target = 'twin'::regclass;
DROP SCHEMA aside;

-- Unregistering keeps the data unless told otherwise.
SELECT loadguard.unregister('orders');
SELECT loadguard.unregister('twin', drop_tables => true);
SELECT relname FROM pg_class WHERE relkind = 'r' AND relname ~ '^(orders|twin)' ORDER BY 1;
:load('orders');
