# Readers of the target never wait for a load. A direct write comes wholly before or after it, so that history
# holds the version that the load really replaced.

setup
{
    CREATE TABLE t (id int PRIMARY KEY, colour text);
    INSERT INTO t VALUES (1, 'old'), (2, 'old');
    DO $$ BEGIN
        SET LOCAL client_min_messages = warning;
        PERFORM loadguard.register('t');
    END $$;
    INSERT INTO t_staging VALUES (1, 'loaded'), (3, 'loaded');
}

teardown
{
    SET client_min_messages = warning;
    DROP SCHEMA public CASCADE;
    CREATE SCHEMA public;
}

session loader
setup { BEGIN; }
step load { SELECT status, rows_inserted, rows_updated, rows_deleted FROM loadguard.load('t'); }
step load_commit { COMMIT; }

session other
setup { BEGIN; }
step read
{
    SELECT 'current' AS state, id, colour FROM t UNION ALL SELECT 'history', id, colour FROM t_history ORDER BY 1, 2;
}
step read_artefacts
{
    SELECT (SELECT count(*) FROM t_staging) AS staged, (SELECT count(*) FROM t_reject) AS rejects,
           (SELECT count(*) FROM t_upsert) + (SELECT count(*) FROM t_delete) AS held;
}
step update { UPDATE t SET colour = 'direct'; }
step insert { INSERT INTO t VALUES (3, 'direct'); }
step delete { DELETE FROM t; }
step commit { COMMIT; }

permutation load read read_artefacts load_commit read commit
permutation read read_artefacts load load_commit commit
permutation update load commit load_commit read
permutation insert load commit load_commit read
permutation delete load commit load_commit read
permutation load update load_commit commit read
