# The loads of targets that share a landing take turns, so a record of no table is rejected once.

setup
{
    CREATE TABLE landing (seq bigserial, body text);
    INSERT INTO landing (body)
    SELECT json_build_object('action', 'I', 'schema', 'shop', 'table', name,
                             'columns', json_build_array(json_build_object('name', 'id', 'value', id)))
    FROM (VALUES ('a', 1), ('b', 2)) event (name, id);
    INSERT INTO landing (body) VALUES ('not JSON');
    CREATE TABLE a (id int PRIMARY KEY, seq bigint);
    CREATE TABLE b (LIKE a INCLUDING ALL);
    DO $$ BEGIN
        SET LOCAL client_min_messages = warning;
        PERFORM loadguard.register(name::regclass, source => 'landing', consume_source => true, mode => 'incremental',
                                   order_by => ARRAY['seq'], payload_column => 'body', payload_format => 'wal2json',
                                   payload_table => 'shop.' || name)
        FROM unnest(ARRAY['a', 'b']) name;
    END $$;
}

teardown
{
    SET client_min_messages = warning;
    DROP SCHEMA public CASCADE;
    CREATE SCHEMA public;
}

session one
setup { SET client_min_messages = error; }
step begin_1 { BEGIN; }
step load_a_1 { SELECT status, rows_inserted, rows_rejected FROM loadguard.load('a'); }
step load_b_1 { SELECT status, rows_inserted, rows_rejected FROM loadguard.load('b'); }
step commit_1 { COMMIT; }
step rollback_1 { ROLLBACK; }
step show
{
    SELECT (SELECT count(*) FROM landing) AS landed, (SELECT id FROM a) AS a, (SELECT id FROM b) AS b,
           (SELECT count(*) FROM a_reject) + (SELECT count(*) FROM b_reject) AS rejects;
}

session two
setup { SET client_min_messages = error; }
step snapshot_2 { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM landing; }
step load_b_2 { SELECT status, rows_inserted, rows_rejected FROM loadguard.load('b'); }
step commit_2 { COMMIT; }

permutation begin_1 load_a_1 load_b_2 commit_1 show
permutation begin_1 load_a_1 load_b_2 rollback_1 show
# The load that waits holds nothing that the other transaction goes on to need.
permutation begin_1 load_a_1 load_b_2 load_b_1 commit_1 show
# An old snapshot still has the record that the other load has rejected.
permutation snapshot_2 load_a_1 load_b_2 commit_2 show
