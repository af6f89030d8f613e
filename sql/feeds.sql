\i sql/include/prelude.sql
CREATE TABLE t (id int PRIMARY KEY, colour text NOT NULL, seq int);
CREATE TABLE feed (id int, colour text, seq int, op text);
:register('t', source => 'feed', consume_source => true, mode => 'incremental', order_by => '{seq}', delete_flag => 'op');
\set state 'SELECT string_agg(concat_ws('' '', id, colour, seq), '', '' ORDER BY id) AS stored FROM t'

-- The greatest version wins. A tie is rejected in either order.
INSERT INTO feed VALUES (1, 'red', 5), (1, 'blue', 5), (2, 'blue', 5), (2, 'red', 5), (3, 'new', 2), (3, 'old', 1), (3, 'undated', NULL), (4, 'a', 1), (5, 'a', 1);
:load('t');
:state;

-- An older version is no change. A delete needs only its key.
INSERT INTO feed VALUES (3, 'old', 1, 'U'), (4, NULL, 7, 'Delete'), (5, NULL, NULL, 'd'), (6, 'a', 1, 'I'), (6, NULL, 2, 'D'), (3, NULL, 1, 'D');
:load('t');
:state;

-- Nor does a version older than a flagged delete bring its key back, though it is newer than the deleted row.
INSERT INTO feed VALUES (4, 'late', 6);
:load('t');
ALTER TABLE t RENAME seq TO "Seq No";
ALTER TABLE feed RENAME seq TO "Seq No";
INSERT INTO feed VALUES (4, 'late', 6);
:load('t');
INSERT INTO feed VALUES (4, 'back', 8);
:load('t');

-- A bad version does not hide an older good one; and a replay does not close its reject.
INSERT INTO feed VALUES (3, 'middle', 3), (3, NULL, 4);
:load('t');
INSERT INTO feed VALUES (3, 'new', 2);
:load('t');
SELECT colour, (SELECT count(*) FROM t_reject WHERE id = 3 AND resolved_by_load_id IS NULL) AS open FROM t WHERE id = 3;

-- The order and a boolean flag may be the source's own columns.
CREATE TABLE u (id int PRIMARY KEY, v text);
CREATE VIEW u_feed (id, v, lsn, gone) AS VALUES (1, 'b', '0/10'::pg_lsn, false), (1, 'a', '0/9', false), (2, 'a', '0/1', NULL), (2, NULL, '0/2', true);
:register('u', source => 'u_feed', order_by => '{lsn}', delete_flag => 'gone');
:load('u');
SELECT id, v FROM u;

-- A key in the delete source stays if the source still has it, even behind the watermark.
CREATE TABLE items (id int PRIMARY KEY, at int);
CREATE TABLE remote (id int, at int);
CREATE TABLE tombstones (id text);
INSERT INTO remote VALUES (1, 1), (2, 2), (3, 30);
:register('items', source => 'remote', delete_source => 'tombstones', mode => 'incremental', watermark_column => 'at');
:load('items');
DELETE FROM remote WHERE id = 2;
INSERT INTO tombstones VALUES ('1'), ('2'), ('3'), ('8'), ('x');
:load('items');
SELECT id FROM items ORDER BY 1;
SELECT operation, reject_reason, source_row FROM items_reject;

-- A rejected row does not move the watermark; lookback reads behind it; a reset rewinds it.
TRUNCATE tombstones;
INSERT INTO remote VALUES (NULL, 99), (4, 25), (5, 31);
:load('items');
:register('items', lookback => '10');
:load('items');
SELECT watermark FROM loadguard.refresh_bookmark WHERE table_name = 'public.items';
SELECT loadguard.reset_bookmark('items', watermark => '11');
:load('items');
SELECT loadguard.reset_bookmark('items', watermark => 'soon');
:register('items', lookback => '1 hour');
SELECT loadguard.reset_bookmark('items');
SELECT bookmark_at, watermark FROM loadguard.refresh_bookmark WHERE table_name = 'public.items';

-- A watermark in text is compared as the target's type.
CREATE TABLE counters (id int PRIMARY KEY, at int);
CREATE TABLE counter_file (id text, at text);
INSERT INTO counter_file VALUES ('1', '8'), ('2', '9');
:register('counters', source => 'counter_file', mode => 'incremental', watermark_column => 'at');
:load('counters');
INSERT INTO counter_file VALUES ('3', '10');
:load('counters');

-- A watermark of another type or another source is forgotten, rather than misread.
CREATE TABLE visits (id int PRIMARY KEY);
CREATE TABLE visit_log AS SELECT 1 AS id, timestamp '2025-01-01 10:00' AS at;
:register('visits', source => 'visit_log', mode => 'incremental', watermark_column => 'at');
:load('visits');
ALTER TABLE visit_log ALTER at TYPE timestamptz USING at AT TIME ZONE 'Asia/Tokyo';
INSERT INTO visit_log VALUES (2, '2025-01-01 12:00+09');
:load('visits');
CREATE TABLE other_log AS SELECT 3 AS id, timestamptz '2020-01-01' AS at;
:register('visits', source => 'other_log');
:load('visits');

-- One view serves both modes.
CREATE TABLE copy (id int PRIMARY KEY, at int);
CREATE VIEW changed AS SELECT * FROM counters WHERE row_updated_at > (SELECT loadguard.bookmark('copy'));
:register('copy', source => 'changed', mode => 'incremental');
SELECT loadguard.bookmark('copy');
:load('copy');
UPDATE counter_file SET at = '11' WHERE id = '1';
:load('counters');
-- Another source says nothing of how far this one has been read.
:load('copy', source => 'remote', dry_run => true);
CREATE VIEW aside AS SELECT 7 AS id, 7 AS at;
:load('copy', source => 'aside');
:load('copy');
:load('copy', mode => 'full');

-- A partial extract deletes only within the scope of its accepted rows.
CREATE TABLE sales (id int PRIMARY KEY, day date, amount int NOT NULL);
INSERT INTO sales VALUES (1, '2025-01-01', 1), (2, '2025-01-01', 1), (3, '2025-01-02', 1), (4, '2025-01-03', 1), (5, NULL, 1), (6, NULL, 1);
:register('sales', scope_columns => '{day}', text_staging => true);
INSERT INTO sales_staging VALUES ('1', '2025-01-01', '1'), ('7', '2025-01-02', NULL), ('5', NULL, '2');
:load('sales');
SELECT id FROM sales ORDER BY 1;

-- A key or scope value that does not convert could be any row, so nothing is deleted unless forced.
INSERT INTO sales_staging VALUES ('8', '2025-01-03', '1'), ('4x', '2025-01-03', '1');
:load('sales');
INSERT INTO sales_staging VALUES ('8', '2025-01-03', '1'), ('9', 'someday', '1');
:load('sales', force => true);
SELECT id, reject_reason FROM sales_reject WHERE resolved_by_load_id IS NULL ORDER BY 1;
