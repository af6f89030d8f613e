\i sql/include/prelude.sql
-- Any legal name, those that the artefacts use included.
CREATE TABLE "Odd ""Table""" ("Order ID" int PRIMARY KEY, "select" text UNIQUE, "Rate: %" numeric NOT NULL, qty int, "Qty" int, "{}" text, load_id int, operation text, ended_by text);
:register('"Odd ""Table"""');
INSERT INTO "Odd ""Table""_staging" VALUES (1, 'a', 1, 1, 2, 'x', 7, 'op', 'me'), (2, 'b', 1, 1, 2, 'x', 7, 'op', 'me');
:load('"Odd ""Table"""');
INSERT INTO "Odd ""Table""_staging" VALUES (1, 'a', 1, 1, 3, 'x', 7, 'op', 'me'), (3, 'c', 1, 1, 2, 'x', 7, 'op', 'me'), (4, 'd', NULL, 1, 2, 'x', 7, 'op', 'me');
:load('"Odd ""Table"""');
SELECT "Order ID", qty, "Qty", target_ended_by, ended_by FROM "Odd ""Table""_history" ORDER BY 1;
SELECT "Order ID", target_load_id, load_id, target_operation, operation FROM "Odd ""Table""_reject";

-- A surrogate key, a generated column, and a dropped one.
CREATE TABLE products (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, gone int, sku text UNIQUE, price int,
                       gross int GENERATED ALWAYS AS (price * 2) STORED UNIQUE CHECK (gross < 100), created_at timestamptz NOT NULL DEFAULT now());
ALTER TABLE products DROP gone;
:register('products', key => '{sku}');
INSERT INTO products_staging VALUES ('a', 1), ('b', 2);
:load('products', dry_run => true);
:load('products');
SELECT created_at AS created FROM products WHERE sku = 'a' \gset
INSERT INTO products_staging VALUES ('a', 5), ('b', 2), ('c', 50), ('d', 2);
:load('products');
SELECT id, sku, gross, created_at = :'created' AS created_stays FROM products ORDER BY 1;
SELECT sku, reject_reason, reject_detail FROM products_reject ORDER BY 1;
CREATE VIEW renumbered AS SELECT 9 AS id, 'a' AS sku, 5 AS price;
:load('products', source => 'renumbered', mode => 'incremental');

-- Partitions, with layouts and constraints of their own. A row that moves is a delete and an insert.
CREATE TABLE sales (id int, region text, amount int, PRIMARY KEY (id, region)) PARTITION BY LIST (region);
CREATE TABLE sales_north (amount int CHECK (amount < 100), region text NOT NULL, id int NOT NULL, UNIQUE (amount));
ALTER TABLE sales ATTACH PARTITION sales_north FOR VALUES IN ('north');
CREATE TABLE sales_south PARTITION OF sales FOR VALUES IN ('south') PARTITION BY RANGE (id);
CREATE TABLE sales_south_low PARTITION OF sales_south FOR VALUES FROM (0) TO (10);
CREATE TABLE sales_south_high PARTITION OF sales_south DEFAULT PARTITION BY HASH (id);
CREATE TABLE sales_south_even PARTITION OF sales_south_high FOR VALUES WITH (MODULUS 2, REMAINDER 0);
CREATE TABLE sales_south_odd PARTITION OF sales_south_high FOR VALUES WITH (MODULUS 2, REMAINDER 1);
:register('sales_north');
:register('sales', protect => true);
INSERT INTO sales_staging VALUES (1, 'north', 1), (2, 'north', 2), (3, 'south', 3), (11, 'south', 3), (12, 'south', 3), (13, 'south', 3);
:load('sales');
INSERT INTO sales_staging VALUES (1, 'south', 1), (2, 'north', 2), (3, 'south', 500), (11, 'south', 4), (12, 'south', 4), (13, 'south', 3),
                                 (4, 'west', 4), (5, 'north', 500), (6, 'north', 2);
:load('sales');
SELECT tableoid::regclass, id, amount FROM sales ORDER BY id;
SELECT id, region, amount, ended_by FROM sales_history ORDER BY id;
SELECT id, reject_reason, reject_detail FROM sales_reject ORDER BY id;

-- protect covers every partition, present and future.
CREATE TABLE sales_east PARTITION OF sales FOR VALUES IN ('east');
UPDATE sales SET amount = 0;
\set VERBOSITY terse
INSERT INTO sales_east VALUES (1, 'east', 1);
DELETE FROM sales_north;
TRUNCATE sales_east;
\set VERBOSITY default
ALTER TABLE sales DETACH PARTITION sales_east;
TRUNCATE sales_east;
:register('sales', protect => false);
TRUNCATE sales;

-- BEFORE triggers may skip, mend or spoil a row, and the counts are of what really happened.
CREATE TABLE guarded (id int PRIMARY KEY, v text NOT NULL CHECK (v <> 'spoilt'), code text UNIQUE);
INSERT INTO guarded VALUES (1, 'pinned', 'a'), (2, 'old', 'b');
CREATE FUNCTION meddle() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    IF TG_OP = 'DELETE' OR NEW.v = 'skip' THEN RETURN NULL; END IF;
    NEW.v := CASE WHEN NEW.v = 'spoil' THEN 'spoilt' WHEN NEW.id = 4 THEN 'mended' ELSE NEW.v END;
    NEW.code := lower(NEW.code);
    RETURN NEW;
END $$;
CREATE TRIGGER meddle BEFORE INSERT OR UPDATE OR DELETE ON guarded FOR EACH ROW EXECUTE FUNCTION meddle();
:register('guarded');
INSERT INTO guarded_staging VALUES (2, 'skip', 'b'), (3, 'spoil', 'c'), (4, NULL, 'd'), (5, NULL, 'e'), (6, 'fine', 'A'), (7, 'fine', 'g');
:load('guarded');
SELECT id, v, (SELECT count(*) FROM guarded_history) AS history FROM guarded ORDER BY 1;
SELECT id, reject_reason FROM guarded_reject ORDER BY 1;

-- Hundreds of columns, and values stored out of line.
SELECT format('CREATE TABLE wide (id int PRIMARY KEY, big text, %s)', string_agg(format('c%s smallint', i), ', ')) AS definition FROM generate_series(1, 1200) i \gset
:definition;
:register('wide');
CREATE VIEW wide_extract AS SELECT i AS id, (SELECT string_agg(md5((i * j)::text), '') FROM generate_series(1, 20000) j) AS big FROM generate_series(1, 3) i;
INSERT INTO wide_staging (id, big, c1200) SELECT id, big, 1 FROM wide_extract;
:load('wide');
INSERT INTO wide_staging (id, big, c1200) SELECT id, big, id FROM wide_extract WHERE id < 3;
:load('wide');
VACUUM wide, wide_staging;
SELECT id, c1200, h.big = e.big AS whole FROM wide_history h JOIN wide_extract e USING (id) ORDER BY 1;
