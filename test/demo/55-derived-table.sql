\echo '\n== A derived table: one SELECT, and only the affected keys are recomputed ==\n'
CREATE TABLE shops (shop_id int PRIMARY KEY, town text);
CREATE TABLE takings (sale_id int PRIMARY KEY, shop_id int, amount numeric);
CREATE INDEX ON shops (town);
INSERT INTO shops SELECT i, 'Town ' || i % 500 FROM generate_series(1, 2000) i;
INSERT INTO takings SELECT i, 1 + i % 2000, i % 90 FROM generate_series(1, 100000) i;
SELECT loadguard.register('shops', mode => 'incremental'), loadguard.register('takings', mode => 'incremental') \g /dev/null

CREATE VIEW town_totals_query AS SELECT town, sum(amount) AS total FROM takings JOIN shops USING (shop_id) GROUP BY town;
SELECT loadguard.register_derived('town_totals', 'town_totals_query', key => '{town}') \g /dev/null

\echo 'explain says how each input is followed, and which index would save a scan.\n'
SELECT input, strategy, missing_index FROM loadguard.explain('town_totals');
CREATE INDEX ON takings (shop_id);
SELECT rows_staged, rows_inserted, message FROM loadguard.load('town_totals');

\echo 'A sale is corrected and a shop moves. Three towns are recomputed, the one that the shop left among them.\n'
INSERT INTO takings_staging VALUES (7, 8, 1000);
INSERT INTO shops_staging VALUES (1, 'Town 2');
SELECT (loadguard.load('takings')).status AS takings, (loadguard.load('shops')).status AS shops;
SELECT rows_staged, rows_updated, message FROM loadguard.load('town_totals');

\echo 'A write by hand leaves no history to follow. It is noticed, and the next load is a full one.\n'
DELETE FROM takings WHERE sale_id = 9;
SELECT rows_staged, rows_updated, message FROM loadguard.load('town_totals');
