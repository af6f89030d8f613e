# A staging table that is large enough to be truncated loses no row, and keeps nobody waiting who was there first.
# The tester's own queries hold snapshots now and then, so test_truncated_staging.py has the load that is alone.

setup
{
    CREATE TABLE t (id int PRIMARY KEY, colour text);
    DO $$ BEGIN
        SET LOCAL client_min_messages = warning;
        PERFORM loadguard.register('t', mode => 'incremental');
    END $$;
    ALTER TABLE t_staging SET (autovacuum_enabled = false);
    INSERT INTO t_staging SELECT generate_series(1, 5000), 'staged';
    CREATE FUNCTION wait_at_gate() RETURNS trigger LANGUAGE plpgsql
        AS 'BEGIN PERFORM pg_advisory_xact_lock_shared(1); RETURN NULL; END';
    CREATE TRIGGER gate BEFORE INSERT ON t EXECUTE FUNCTION wait_at_gate();
    CREATE VIEW counts AS SELECT (SELECT count(*) FROM t) AS loaded, (SELECT count(*) FROM t_staging) AS staged;
    CREATE TABLE first_file AS SELECT pg_relation_filenode('t_staging') AS file;
}

teardown
{
    SET client_min_messages = warning;
    DROP SCHEMA public CASCADE;
    CREATE SCHEMA public;
}

session loader
step begin_load { BEGIN; }
step begin_old_load { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT FROM first_file; }
step stage_own { INSERT INTO t_staging VALUES (-1, 'own'); }
step restage { TRUNCATE t_staging; INSERT INTO t_staging SELECT generate_series(1, 6000), 'own'; }
step load { SELECT status, rows_staged FROM loadguard.load('t'); }
step commit_load { COMMIT; }
step undo_load { ROLLBACK; }
step show { SELECT counts.*, pg_relation_filenode('t_staging') <> file AS truncated FROM counts, first_file; }

session other
step begin { BEGIN; }
step take_snapshot { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT FROM first_file; }
step stage { INSERT INTO t_staging VALUES (0, 'late'); }
step correct { UPDATE t_staging SET colour = 'corrected' WHERE id = 1; }
step count { TABLE counts; }
step commit { COMMIT; }

session gate
step close_gate { DO 'BEGIN PERFORM pg_advisory_lock(1); END'; }
step open_gate { DO 'BEGIN PERFORM pg_advisory_unlock(1); END'; }

# A writer or reader that is under way.
permutation begin stage load commit show
permutation begin count load count commit show
# A row committed or changed since the load's moment.
permutation close_gate load stage open_gate show
permutation close_gate load correct open_gate show
permutation begin_old_load stage stage_own load commit_load show
# A snapshot from before the load, or from while it runs, still finds the rows.
permutation take_snapshot load count commit show
permutation close_gate load take_snapshot open_gate count commit show
# A transaction that only loads keeps nobody out afterwards.
permutation begin_load load stage count commit_load show
# One that truncates does, and the writer's row survives either ending.
permutation begin_load restage load stage commit_load show
permutation begin_load restage load stage undo_load show
