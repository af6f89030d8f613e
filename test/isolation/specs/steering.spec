# Approve and undo wait for other loads and writers, and then judge what those left.

setup
{
    SET client_min_messages = warning;
    CREATE TABLE t (id int PRIMARY KEY, v text);
    SELECT loadguard.register('t', on_new_column => 'add');
    CREATE TABLE nothing (id int, v text);
    CREATE TABLE wider AS SELECT 1 AS id, 'wider' AS v, 2 AS extra;
    INSERT INTO t_staging VALUES (1, 'first');
    CREATE TABLE ids AS SELECT load_id AS applied, NULL::bigint AS held FROM loadguard.load('t');
    INSERT INTO t_staging VALUES (1, 'held');
    UPDATE ids SET held = (SELECT load_id FROM loadguard.load('t', dry_run => true));
    -- Load ids depend on the tests that ran before.
    CREATE FUNCTION outcome(call text) RETURNS text LANGUAGE plpgsql AS $$
    DECLARE status text;
    BEGIN
        EXECUTE format('SELECT status FROM ids, loadguard.%s', call) INTO status;
        RETURN status;
    EXCEPTION WHEN object_not_in_prerequisite_state THEN
        RETURN regexp_replace(SQLERRM, 'load [0-9]+', 'load N', 'g');
    END $$;
}

teardown
{
    SET client_min_messages = warning;
    DROP TABLE t, t_history, t_reject, nothing, wider, ids;
    DROP FUNCTION outcome;
}

session first
setup { BEGIN; }
step first_approves { SELECT outcome('approve(held)'); }
step first_edits { UPDATE t SET v = 'by hand'; }
step first_loads_nothing { SELECT status FROM loadguard.load('t', source => 'nothing', mode => 'incremental'); }
step first_adds_a_column { SELECT status FROM loadguard.load('t', source => 'wider'); }
step first_commits { COMMIT; }

session second
step second_approves { SELECT outcome('approve(held)'); }
step second_undoes { SELECT outcome('undo(applied)'); }
step second_reads { SELECT id, v FROM t; }

permutation first_approves second_approves first_commits second_reads
permutation first_approves second_undoes first_commits second_reads
permutation first_edits second_undoes first_commits second_reads

# While they wait they hold no lock on the table, which a new column would deadlock with.
permutation first_loads_nothing second_approves first_adds_a_column first_commits second_reads
permutation first_loads_nothing second_undoes first_adds_a_column first_commits second_reads
