# Loads of one target run one after another; loads of different targets do not wait.

setup
{
    CREATE TABLE t (id int PRIMARY KEY, colour text);
    CREATE TABLE other (id int PRIMARY KEY, colour text);
    CREATE TABLE extract (id, colour) AS VALUES (1, 'new');
    INSERT INTO t VALUES (1, 'old');
    DO $$ BEGIN
        SET LOCAL client_min_messages = warning;
        PERFORM loadguard.register('t'), loadguard.register('other');
    END $$;
    INSERT INTO t_staging TABLE extract;
}

teardown
{
    SET client_min_messages = warning;
    DROP SCHEMA public CASCADE;
    CREATE SCHEMA public;
}

session first
setup { BEGIN; }
step first_load { SELECT status, rows_updated, rows_unchanged FROM loadguard.load('t'); }
step first_commit { COMMIT; }
step first_rollback { ROLLBACK; }

session second
step second_load { SELECT status, rows_updated, rows_unchanged FROM loadguard.load('t'); }
step second_load_extract { SELECT status, rows_updated, rows_unchanged FROM loadguard.load('t', source => 'extract'); }
step second_load_other { SELECT status, rows_inserted FROM loadguard.load('other', source => 'extract'); }
step versions { SELECT 'current' AS state, colour FROM t UNION ALL SELECT 'history', colour FROM t_history; }

# One update and one history row in all.
permutation first_load second_load_extract first_commit versions
# The staged rows are consumed once.
permutation first_load second_load first_commit versions
permutation first_load second_load first_rollback versions
permutation first_load second_load_other first_commit
