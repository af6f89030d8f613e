# A row committed to the staging table during a load is loaded or still there afterwards.

setup
{
    CREATE TABLE t (id int PRIMARY KEY, colour text);
    DO $$ BEGIN
        SET LOCAL client_min_messages = warning;
        PERFORM loadguard.register('t', mode => 'incremental');
    END $$;
    INSERT INTO t_staging VALUES (1, 'staged');
    CREATE FUNCTION wait_at_gate() RETURNS trigger LANGUAGE plpgsql
        AS 'BEGIN PERFORM pg_advisory_xact_lock(1); RETURN NEW; END';
    CREATE TRIGGER gate BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION wait_at_gate();
}

teardown
{
    SET client_min_messages = warning;
    DROP SCHEMA public CASCADE;
    CREATE SCHEMA public;
}

session loader
step load { SELECT status, rows_staged FROM loadguard.load('t'); }
step show { SELECT 'loaded' AS place, id, colour FROM t UNION ALL SELECT 'staged', * FROM t_staging ORDER BY 1, 2; }

session writer
step begin { BEGIN; }
step stage { INSERT INTO t_staging VALUES (2, 'late'); }
step stage_copy { INSERT INTO t_staging VALUES (1, 'staged'); }
step correct { UPDATE t_staging SET colour = 'corrected' WHERE id = 1 RETURNING id; }
step restage { TRUNCATE t_staging; INSERT INTO t_staging VALUES (2, 'late'); }
step commit { COMMIT; }

session gate
step close_gate { DO 'BEGIN PERFORM pg_advisory_lock(1); END'; }
step open_gate { DO 'BEGIN PERFORM pg_advisory_unlock(1); END'; }

permutation begin stage load commit show
permutation close_gate load stage open_gate show
permutation close_gate load stage_copy open_gate show
permutation close_gate load restage(load) open_gate show
# A correction that reports a row is not lost.
permutation begin correct load commit show
permutation close_gate load correct open_gate show
