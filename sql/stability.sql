\i sql/include/prelude.sql
CREATE TABLE t (id int PRIMARY KEY, v int NOT NULL);
:register('t');
CREATE FUNCTION stage(n int, changed int DEFAULT 0, bad int DEFAULT 0) RETURNS void LANGUAGE sql AS $$
    DELETE FROM t_staging;
    INSERT INTO t_staging SELECT i, CASE WHEN i <= changed THEN 1 WHEN i <= changed + bad THEN NULL ELSE 0 END FROM generate_series(1, n) i $$;
\set verdict 'SELECT split_part(message, ''. '', 1) AS verdict FROM loadguard.load(''t'', dry_run => true)'

-- The first load has no limit.
SELECT FROM stage(4000);
:load('t');

-- Each limit is passed only when exceeded.
SELECT FROM stage(4000, changed => 800);
:verdict;
SELECT FROM stage(4000, changed => 801);
:verdict;
SELECT FROM stage(3800);
:verdict;
SELECT FROM stage(3799);
:verdict;
SELECT FROM stage(4000, bad => 200);
:verdict;
SELECT FROM stage(4000, bad => 201);
:verdict;

-- An abort changes nothing, and holds its change beside the latest dry run's.
SELECT FROM stage(3000, changed => 5);
SET client_min_messages = error;
:load('t');
SELECT count(*) AS staged, (SELECT count(*) FROM t WHERE v = 0) AS untouched, (SELECT load_id FROM loadguard.refresh_bookmark) FROM t_staging;
:load('t', dry_run => true);
\set VERBOSITY sqlstate
CALL loadguard.run('t');
\set VERBOSITY default
SELECT load_id, count(*) FROM t_delete GROUP BY 1 ORDER BY 1;
SELECT status, sqlstate, message LIKE '%loadguard.load(''public.t'', force => true)%' AS says_what_next FROM loadguard.load_log WHERE load_id = 10;
:load('t', force => true);
SELECT (SELECT count(*) FROM t_upsert) + (SELECT count(*) FROM t_delete) AS held;

-- Below the floor, only most of the rows are many.
SELECT FROM stage(40);
:load('t', force => true);
SELECT FROM stage(20, changed => 20);
:verdict;
SELECT FROM stage(19);
:verdict;
SELECT FROM stage(40, bad => 21);
:verdict;
:register('t', max_reject_pct => 'Infinity');
:verdict;
SELECT FROM stage(40, bad => 40);
:verdict;
SELECT loadguard.reset_option('t', 'max_reject_pct');

-- An empty extract never empties a table.
CREATE VIEW nothing AS SELECT * FROM t_staging WHERE false;
:load('t', source => 'nothing');
:load('t', source => 'nothing', force => true);
SELECT count(*), (SELECT load_id FROM loadguard.refresh_bookmark) FROM t;

-- Monday's extract aborts, and Tuesday's is appended to it.
SELECT FROM stage(19);
:load('t');
INSERT INTO t_staging SELECT i, 0 FROM generate_series(1, 40) i;
SELECT status, split_part(message, '. ', 1) FROM loadguard.load('t');
