# A row leaves a consumed source only if the load read it, whatever joins the source meanwhile.

setup
{
    CREATE TABLE parted (id int, v text) PARTITION BY LIST (id);
    CREATE TABLE part1 PARTITION OF parted FOR VALUES IN (1);
    CREATE TABLE ancestor (id int, v text);
    CREATE TABLE heir () INHERITS (ancestor);
    CREATE TABLE chained (id int PRIMARY KEY, v text, after int REFERENCES chained ON DELETE CASCADE);
    INSERT INTO parted VALUES (1, 'read');
    INSERT INTO heir VALUES (1, 'read');
    INSERT INTO chained VALUES (1, 'read');
    CREATE TABLE late (id, v) AS VALUES (2, 'late');

    CREATE TABLE t (id int PRIMARY KEY, v text, after int);
    CREATE FUNCTION consume(source regclass) RETURNS void LANGUAGE plpgsql SET client_min_messages = warning
        AS $$ BEGIN PERFORM loadguard.register('t', source => source, consume_source => true, mode => 'incremental'); END $$;
    CREATE FUNCTION wait_at_gate() RETURNS boolean LANGUAGE plpgsql
        AS 'BEGIN PERFORM pg_advisory_xact_lock(1); RETURN true; END';
    ALTER TABLE t ADD CHECK (wait_at_gate());
}

teardown
{
    SET client_min_messages = warning;
    DROP SCHEMA public CASCADE;
    CREATE SCHEMA public;
}

session loader
setup { SET client_min_messages = error; }
step use_parted { DO 'BEGIN PERFORM consume(''parted''); END'; }
step use_ancestor { DO 'BEGIN PERFORM consume(''ancestor''); END'; }
step use_chained { DO 'BEGIN PERFORM consume(''chained''); END'; }
step load { SELECT status, rows_staged FROM loadguard.load('t'); }
step dry_run { SELECT status, rows_staged FROM loadguard.load('t', dry_run => true); }
step approve { SELECT status, rows_inserted FROM loadguard.approve((SELECT max(load_id) FROM loadguard.load_log)); }
step show_parted { SELECT 'loaded' AS place, id, v FROM t UNION ALL SELECT 'source', * FROM parted ORDER BY 1, 2; }
step show_ancestor { SELECT 'loaded' AS place, id, v FROM t UNION ALL SELECT 'source', * FROM ancestor ORDER BY 1, 2; }
step show_chained { SELECT 'loaded' AS place, id, v FROM t UNION ALL SELECT 'source', id, v FROM chained ORDER BY 1, 2; }

session writer
step attach { ALTER TABLE parted ATTACH PARTITION late FOR VALUES IN (2); }
step inherit { ALTER TABLE late INHERIT ancestor; }
step correct_heir { UPDATE heir SET v = 'corrected'; }
step chain { INSERT INTO chained VALUES (2, 'late', 1); }

session gate
step close_gate { DO 'BEGIN PERFORM pg_advisory_lock(1); END'; }
step open_gate { DO 'BEGIN PERFORM pg_advisory_unlock(1); END'; }

permutation use_parted close_gate load attach open_gate show_parted
permutation use_ancestor close_gate load inherit open_gate show_ancestor
permutation use_ancestor close_gate load correct_heir open_gate show_ancestor
# Deleting row 1 would cascade to row 2, so the load starts again and reads both.
permutation use_chained close_gate load chain open_gate show_chained
# An approval consumes the rows that the held load read.
permutation use_parted close_gate dry_run attach open_gate approve show_parted
permutation use_parted dry_run close_gate approve attach open_gate show_parted
