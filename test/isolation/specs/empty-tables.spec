# Under SERIALIZABLE, finding nothing in a table without pages is a read like any other.
# The loader looks for a row that the rival then writes, and the rival has missed the loader's write.
# One of them must fail.

setup
{
    CREATE TABLE t (id int PRIMARY KEY) PARTITION BY RANGE (id);
    CREATE TABLE filled PARTITION OF t FOR VALUES FROM (0) TO (100000);
    CREATE TABLE empty PARTITION OF t DEFAULT;
    INSERT INTO t SELECT generate_series(1, 50000);
    CREATE TABLE nothing (id int);
    CREATE TABLE gone (id) AS VALUES (-1);
    CREATE TABLE marks (id int);
    DO $$ BEGIN
        SET LOCAL client_min_messages = warning;
        PERFORM loadguard.register('t', source => 'nothing', mode => 'incremental'), loadguard.load('t');
    END $$;
}

teardown
{
    SET client_min_messages = warning;
    DROP SCHEMA public CASCADE;
    CREATE SCHEMA public;
}

session loader
setup { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step load { SELECT status, rows_deleted FROM loadguard.load('t', delete_source => 'gone'); }
step mark { INSERT INTO marks VALUES (1); COMMIT; }

session rival
setup { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step read_marks { SELECT count(*) FROM marks; }
step write_partition { INSERT INTO empty (id) VALUES (-1); }
step write_reject { INSERT INTO t_reject (id, load_id, operation, reject_reason) VALUES (-2, 0, 'insert', 'check'); }
step end { COMMIT; }

permutation read_marks load mark write_partition end
permutation read_marks load mark write_reject end
