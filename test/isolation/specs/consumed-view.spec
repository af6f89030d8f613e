# Through a view too, a row leaves the table only if the load read it, whatever writers do meanwhile.

setup
{
    CREATE TABLE landing (id int, kind text, v text) PARTITION BY RANGE (id);
    CREATE TABLE early PARTITION OF landing FOR VALUES FROM (1) TO (10);
    INSERT INTO landing VALUES (1, 'shown', 'read'), (2, 'shown', 'read'), (3, 'hidden', 'unread');
    CREATE TABLE late (id, kind, v) AS VALUES (10, 'shown', 'late');
    CREATE VIEW shown AS SELECT id, v FROM landing WHERE kind = 'shown';

    CREATE TABLE t (id int PRIMARY KEY, v text);
    CREATE FUNCTION wait_at_gate() RETURNS boolean LANGUAGE plpgsql
        AS 'BEGIN PERFORM pg_advisory_xact_lock(1); RETURN true; END';
    ALTER TABLE t ADD CHECK (wait_at_gate());
    DO $$ BEGIN
        SET LOCAL client_min_messages = warning;
        PERFORM loadguard.register('t', source => 'shown', consume_table => 'landing', mode => 'incremental');
    END $$;
}

teardown
{
    SET client_min_messages = warning;
    DROP SCHEMA public CASCADE;
    CREATE SCHEMA public;
}

session loader
# With this timeout a load waits for a locked row, and does not start again.
setup { SET client_min_messages = error; SET deadlock_timeout = '10min'; }
step load { SELECT status, rows_staged FROM loadguard.load('t'); }
step dry_run { SELECT status, rows_staged FROM loadguard.load('t', dry_run => true); }
step approve { SELECT status, rows_inserted FROM loadguard.approve((SELECT max(load_id) FROM loadguard.load_log)); }
step show { SELECT 'loaded' AS place, id, v FROM t UNION ALL SELECT kind, id, v FROM landing ORDER BY 1, 2; }

session writer
step begin { BEGIN; }
step insert { INSERT INTO landing VALUES (1, 'shown', 'read'), (4, 'shown', 'late'); }
step reveal { UPDATE landing SET kind = 'shown' WHERE id = 3; }
step correct { UPDATE landing SET v = 'corrected' WHERE id = 2; }
step attach { ALTER TABLE landing ATTACH PARTITION late DEFAULT; }
step widen { CREATE OR REPLACE VIEW shown AS SELECT id, v FROM landing; }
step commit { COMMIT; }

session gate
step close_gate { DO 'BEGIN PERFORM pg_advisory_lock(1); END'; }
step open_gate { DO 'BEGIN PERFORM pg_advisory_unlock(1); END'; }

permutation close_gate load insert reveal correct attach open_gate show
# The delete waits for the writer, and then leaves the new version.
permutation begin correct load commit show
# The view cannot change under the load.
permutation close_gate load widen(load) open_gate show
permutation close_gate dry_run insert reveal attach open_gate approve show
permutation dry_run close_gate approve insert correct open_gate show
