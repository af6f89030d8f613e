\i sql/include/prelude.sql
CREATE TABLE t (id int PRIMARY KEY, qty int NOT NULL CHECK (qty > 0), day date, note text);
:register('t', text_staging => true, mode => 'incremental');
\set open 'SELECT id, qty, day, reject_reason FROM t_reject WHERE resolved_by_load_id IS NULL ORDER BY 1'
INSERT INTO t_staging VALUES ('1', '1'), ('2', '0'), ('3', 'many'), ('4', NULL), (NULL, '5'), ('6', '-1');
INSERT INTO t_staging VALUES ('7', '1', '03/04/2025');
:load('t', force => true);
:open;

-- A reject is open until a load brings its key.
INSERT INTO t_staging VALUES ('2', '2');
:load('t');
:open;

-- Uncorrected rejects stay open, with no new rows; and a value that did not convert never turns into NULL.
SELECT bookmark_at AS bookmark FROM loadguard.refresh_bookmark \gset
:retry('t');
SELECT count(*) FROM t_reject;

-- Corrections are typed into the reject table, or made by setting an option.
UPDATE t_reject SET qty = 3 WHERE id = 3;
UPDATE t_reject SET qty = -4 WHERE id = 4;
UPDATE t_reject SET id = 2 WHERE id IS NULL;
:register('t', date_order => 'DMY');
:retry('t');
:open;
-- The correction to key 2 was older than its stored version, and has not replaced it.
SELECT id, qty, day FROM t ORDER BY 1;
SELECT bookmark_at = :'bookmark' AS bookmark_left FROM loadguard.refresh_bookmark;

-- A retry leaves alone the columns that its source lacked.
UPDATE t SET note = 'kept' WHERE id = 1;
CREATE VIEW partial AS SELECT 1 AS id, 0 AS qty;
SET client_min_messages = error;
:load('t', source => 'partial');
UPDATE t_reject SET qty = 9 WHERE id = 1;
:retry('t');
SELECT qty, note FROM t WHERE id = 1;

-- A delete of its key closes a reject, and so does a full extract that omits it.
CREATE VIEW gone AS SELECT 4 AS id;
INSERT INTO t_staging VALUES ('8', '8');
:load('t', delete_source => 'gone');
:open;
INSERT INTO t_staging SELECT id, qty, day, note FROM t;
:load('t', mode => 'full');
:open;

-- The rejects of a dry run are for reading only.
INSERT INTO t_staging VALUES ('9', '0');
:load('t', dry_run => true);
UPDATE t_reject SET qty = 1 WHERE id = 9;
:retry('t');
