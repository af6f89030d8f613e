\echo '\n== From a held price error to a healthy warehouse ==\n'
\echo 'A price list feeds a report. A check guards against a price that jumps tenfold.\n'
CREATE TABLE prices (sku int PRIMARY KEY, brand text, price numeric);
CREATE TABLE brand_prices (brand text PRIMARY KEY, average numeric);
CREATE VIEW brand_prices_source AS SELECT brand, round(avg(price), 2) AS average FROM prices GROUP BY 1;
SELECT loadguard.register('prices', expect_every => '1 day'),
       loadguard.register('brand_prices', source => 'brand_prices_source') \g /dev/null
CREATE VIEW price_jumps AS
SELECT sku, old.price AS old_price, new.price AS new_price
FROM prices_history old JOIN prices new USING (sku)
WHERE old.ended_by_load_id = loadguard.current_load() AND new.price NOT BETWEEN old.price / 10 AND old.price * 10;
SELECT loadguard.add_check('prices', 'price_jump', 'price_jumps') \g /dev/null
INSERT INTO prices_staging SELECT i, CASE i % 2 WHEN 0 THEN 'Acme' ELSE 'Bolt' END, 10 + i % 7 FROM generate_series(1, 1000) i;
CALL loadguard.wait(loadguard.enqueue('prices', downstream => true));

\echo '\nIn the next extract 15% of the prices are in cents. No threshold minds, but the check does.\n'
INSERT INTO prices_staging SELECT sku, brand, CASE WHEN sku <= 150 THEN price * 100 ELSE price END FROM prices;
SELECT load_id AS held FROM loadguard.load('prices') \gset

\echo '\nThe monitor raises the alarm. Nobody has seen a wrong price.\n'
\set ON_ERROR_STOP off
CALL loadguard.assert_healthy();
\set ON_ERROR_STOP on
SELECT table_name, health, blocked_by FROM loadguard.status WHERE health <> 'ok';
SELECT max(price) FROM prices;
SELECT * FROM loadguard.failing_rows(:held, 'price_jump') LIMIT 3;

\echo 'The supplier sends it again. One price still jumps, and that one is right.\n'
TRUNCATE prices_staging;
INSERT INTO prices_staging SELECT sku, brand, CASE WHEN sku = 7 THEN 250 WHEN sku <= 150 THEN price + 1 ELSE price END FROM prices;
SELECT load_id AS held FROM loadguard.load('prices') \gset
SELECT * FROM loadguard.failing_rows(:held, 'price_jump');
SET loadguard.note = 'Item 7 is now sold by the crate';
SELECT status, rows_updated FROM loadguard.approve(:held);

\echo 'The report catches up, and the warehouse is healthy.\n'
CALL loadguard.wait(loadguard.enqueue('prices', downstream => true));
RESET loadguard.note;
CALL loadguard.assert_healthy();
SELECT table_name, health, data_as_of FROM loadguard.status WHERE table_name LIKE '%prices';

\echo 'The record says who let it through, and why.\n'
SELECT load_id, run_by, check_name, outcome, failing_rows, note
FROM loadguard.check_log JOIN loadguard.load_log USING (load_id) ORDER BY load_id;
