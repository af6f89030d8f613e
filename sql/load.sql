\i sql/include/prelude.sql
-- The worked example.
CREATE TABLE orders (order_id text PRIMARY KEY, customer_id text NOT NULL, order_reference text UNIQUE, status text, amount numeric(8,2));
INSERT INTO orders VALUES ('O1001', 'C001', 'REF-1001', 'Submitted', 120), ('O1002', 'C002', 'REF-1002', 'Submitted', 95),
                          ('O1003', 'C003', 'REF-1003', 'Cancelled', 80);
:register('orders');
INSERT INTO orders_staging VALUES ('O1001', 'C001', 'REF-1001', 'Submitted', 120), ('O1002', 'C002', 'REF-1002', 'Fulfilled', 95),
    ('O1004', 'C004', 'REF-1004', 'Submitted', 140), ('O1005', NULL, 'REF-1005', 'Submitted', 75), ('O1006', 'C006', 'REF-1003', 'Submitted', 160);
SELECT ctid AS untouched FROM orders WHERE order_id = 'O1001' \gset
\set state 'SELECT (SELECT count(*) FROM orders_staging) AS staged, (SELECT count(*) FROM orders_history) AS history, (SELECT count(*) FROM orders_upsert) AS held, load_id AS bookmarked_by, (SELECT count(*) FROM loadguard.load_statistics) AS statistics FROM loadguard.refresh_bookmark'

:load('orders', dry_run => true);
:state;
SELECT order_id, is_new_row, load_id FROM orders_upsert UNION ALL SELECT order_id, NULL, load_id FROM orders_delete;
:load('orders');
:state;
SELECT order_id, status, row_load_id, ctid = :'untouched' AS untouched, row_inserted_at = row_updated_at AS first_version FROM orders ORDER BY 1;
SELECT order_id, status, ended_by, ended_by_load_id, row_deleted_at = (SELECT max(row_updated_at) FROM orders) AS ended_with_load FROM orders_history ORDER BY 1;
SELECT load_id, order_id, operation, reject_reason, resolved_by_load_id, reject_detail FROM orders_reject ORDER BY 1, 2;
SELECT source_row FROM orders_reject WHERE load_id = 2 AND order_id = 'O1005';
SELECT load_id, rows_staged, rows_inserted, rows_updated, rows_deleted, rows_rejected, target_rows FROM loadguard.load_statistics;

-- Skipped.
:load('orders');
:register('orders', on_empty => 'fail');
:load('orders');
INSERT INTO orders_staging VALUES ('O1007', 'C007');
:register('orders', paused => true, mode => 'incremental');
:load('orders');
:register('orders', paused => false);

-- A failure leaves everything as it was, and its log row shares the fate of the caller's transaction.
CREATE FUNCTION fail() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN PERFORM 1 / 0; END $$;
CREATE TRIGGER fail AFTER INSERT ON orders FOR EACH ROW EXECUTE FUNCTION fail();
:load('orders');
BEGIN;
:load('orders');
ROLLBACK;
CALL loadguard.run('orders');
\echo :SQLSTATE
:state;
DROP TRIGGER fail ON orders;
BEGIN;
CALL loadguard.run('orders');
ROLLBACK;
CALL loadguard.run('orders');
DO $$ BEGIN CALL loadguard.run('orders', dry_run => true); END $$;
SELECT load_id, table_name, status, sqlstate, run_by = current_user AS by_me, ended_at >= started_at AS ended FROM loadguard.load_log ORDER BY 1;

-- Source columns match by name, and a source that is given is never consumed.
CREATE TABLE extract ("Order ID" text, "CUSTOMER-ID" text, row_load_id int, checksum text);
INSERT INTO extract VALUES ('O1001', 'C009', 5, 'x'), ('O1008', 'C008', 5, 'x');
:load('orders', source => 'extract');
SELECT order_id, customer_id, status, (SELECT count(*) FROM extract) AS still_there FROM orders WHERE order_id IN ('O1001', 'O1008') ORDER BY 1;
ALTER TABLE extract ADD colour text;
:load('orders', source => 'extract');
ALTER TABLE extract RENAME colour TO "order id";
:load('orders', source => 'extract');
CREATE VIEW keyless AS SELECT 'C001' AS customer_id;
:load('orders', source => 'keyless');
CREATE VIEW mistyped AS SELECT 'O1' AS order_id, now() AS amount;
:load('orders', source => 'mistyped');

-- A registered source may be dropped and made again.
CREATE VIEW feed AS SELECT 'O1009' AS order_id, 'C009' AS customer_id;
:register('orders', source => 'feed');
DROP VIEW feed;
:load('orders');
CREATE VIEW feed AS SELECT 'O1010' AS order_id, 'C010' AS customer_id;
:load('orders');

-- Misuse raises.
:load('extract');
:load('orders_staging');
:load('orders', mode => 'quick');
:load(NULL);
BEGIN READ ONLY;
:load('orders');
ROLLBACK;

-- Old extracts are replayed in order.
CREATE TABLE prices (id int PRIMARY KEY, price int);
:register('prices');
INSERT INTO prices_staging VALUES (1, 10);
:load('prices', effective_at => '2020-01-01');
INSERT INTO prices_staging VALUES (1, 11);
:load('prices', effective_at => '2019-01-01');
:load('prices', effective_at => '3000-01-01');
:load('prices', effective_at => '2021-01-01');
SELECT price, row_inserted_at, row_updated_at, row_deleted_at FROM prices_history UNION ALL SELECT price, row_inserted_at, row_updated_at, row_deleted_at FROM prices;
CREATE TABLE downstream (id int PRIMARY KEY);
CREATE VIEW price_ids AS SELECT id FROM prices;
:register('downstream', source => 'price_ids');
:load('prices', effective_at => '2022-01-01');

-- Triggers run under the caller's settings, and those are as before afterwards.
CREATE FUNCTION report() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    RAISE WARNING '%: path %, seqscan %, zone %', TG_OP, current_setting('search_path'), current_setting('enable_seqscan'), current_setting('TimeZone');
    RETURN NULL;
END $$;
INSERT INTO prices VALUES (2, 20);
CREATE TRIGGER report AFTER INSERT OR UPDATE OR DELETE ON prices FOR EACH ROW EXECUTE FUNCTION report();
INSERT INTO prices_staging VALUES (0, 1), (1, 12);
BEGIN;
SET LOCAL TimeZone = 'Asia/Tokyo';
:load('prices');
SELECT current_setting('search_path') AS path, current_setting('TimeZone') AS zone;
COMMIT;
