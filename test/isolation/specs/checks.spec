# Nobody sees a load that a check stops: not while the check runs, nor before or after the commit, nor while
# failing_rows tries the change out. The check waits at a gate, so that the reader comes when all is written.

setup
{
    CREATE TABLE t (id int PRIMARY KEY, price int);
    INSERT INTO t VALUES (1, 10), (2, 20);
    CREATE FUNCTION pass_gate() RETURNS boolean LANGUAGE plpgsql
        AS $$ BEGIN PERFORM pg_advisory_xact_lock_shared(1); RETURN true; END $$;
    DO $$ BEGIN
        SET LOCAL client_min_messages = warning;
        PERFORM loadguard.register('t');
        CREATE VIEW dear AS SELECT id, price FROM t WHERE price > 100 AND pass_gate();
        PERFORM loadguard.add_check('t', 'dear', 'dear');
    END $$;
    INSERT INTO t_staging VALUES (1, 1000), (3, 30);
}

teardown
{
    SET client_min_messages = warning;
    DROP SCHEMA public CASCADE;
    CREATE SCHEMA public;
}

session loader
setup { SET client_min_messages = error; BEGIN; }
step load { SELECT status FROM loadguard.load('t'); }
step dry_run { SELECT status FROM loadguard.load('t', dry_run => true); }
step failing_rows { SELECT * FROM loadguard.failing_rows((SELECT max(load_id) FROM loadguard.load_log), 'dear'); }
step approve { SELECT status FROM loadguard.approve((SELECT max(load_id) FROM loadguard.load_log)); }
step own_read { SELECT id, price FROM t ORDER BY id; }
step commit { COMMIT; }

session reader
step close_gate { DO $$ BEGIN PERFORM pg_advisory_lock(1); END $$; }
step open_gate { DO $$ BEGIN PERFORM pg_advisory_unlock(1); END $$; }
step read
{
    SELECT 'current' AS state, id, price FROM t UNION ALL SELECT 'history', id, price FROM t_history
    UNION ALL SELECT 'staged', id, price FROM t_staging ORDER BY 1, 2;
}
step update { UPDATE t SET price = price + 1; }

permutation close_gate load read open_gate read own_read commit read
permutation close_gate dry_run read open_gate read commit read
permutation load commit close_gate failing_rows read open_gate read approve read

# The rows that a stopped load wrote are not even locked any more.
permutation load update commit read
