# A purge and a load of one table run one after another, and no purge takes history from under a reader.

setup
{
    SET client_min_messages = warning;
    CREATE TABLE t (id int PRIMARY KEY, v text);
    SELECT loadguard.register('t', history_retention => '0');
    INSERT INTO t_staging VALUES (1, 'first');
    SELECT loadguard.load('t');
    INSERT INTO t_staging VALUES (1, 'second');
    CREATE TABLE latest AS SELECT load_id FROM loadguard.load('t');
    INSERT INTO t_staging VALUES (1, 'third');
    CREATE TABLE mart (v text PRIMARY KEY);
    CREATE VIEW ended AS SELECT v FROM t_history WHERE row_deleted_at > (SELECT loadguard.bookmark('mart'));
    -- Load ids depend on the tests that ran before.
    CREATE FUNCTION undo_latest() RETURNS text LANGUAGE plpgsql AS $$
    BEGIN
        RETURN (SELECT status FROM latest, loadguard.undo(latest.load_id));
    EXCEPTION WHEN object_not_in_prerequisite_state THEN
        RETURN regexp_replace(SQLERRM, 'load [0-9]+', 'load N');
    END $$;
}

teardown
{
    SET client_min_messages = warning;
    DROP SCHEMA public CASCADE;
    CREATE SCHEMA public;
}

session loader
setup { SET client_min_messages = warning; }
step begin_load { BEGIN; }
step begin_repeatable_load { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT v FROM t_history; }
step load { SELECT status, rows_updated FROM loadguard.load('t'); }
step undo { SELECT undo_latest(); }
step add_mart { DO 'BEGIN PERFORM loadguard.register(''mart'', source => ''ended'', mode => ''incremental''); END'; }
step load_mart { SELECT status, rows_inserted FROM loadguard.load('mart'); }
step commit_load { COMMIT; }
step versions { SELECT 'current' AS state, v FROM t UNION ALL SELECT 'history', v FROM t_history ORDER BY 1, 2; }

session purger
step begin_purge { BEGIN; }
step purge { SELECT history_rows FROM loadguard.purge(); }
step commit_purge { COMMIT; }

permutation begin_load load purge commit_load versions
permutation begin_purge purge load commit_purge versions
permutation begin_load undo purge commit_load versions
permutation begin_purge purge undo commit_purge versions
permutation begin_repeatable_load purge load commit_load versions
# A dependent has read the history only once its load has committed.
permutation add_mart begin_load load_mart purge commit_load purge
