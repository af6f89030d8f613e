# A load that waits for a table which is being truncated or rewritten reads it as that transaction leaves it.
# Every load of t here must find nothing to change.

setup
{
    CREATE TABLE ids (id) AS VALUES (1), (2);
    CREATE TABLE raw (id, v) AS VALUES (1, 'a'), (2, 'b');
    CREATE VIEW joined AS SELECT id, v FROM ids LEFT JOIN raw USING (id);
    CREATE VIEW inner_view AS WITH r AS (TABLE raw) TABLE r;
    CREATE VIEW nested AS SELECT id, (SELECT v FROM inner_view i WHERE i.id = ids.id) FROM ids;
    CREATE FUNCTION look_up(int) RETURNS text STABLE LANGUAGE plpgsql
        AS 'DECLARE found text; BEGIN SELECT v INTO STRICT found FROM raw WHERE id = $1; RETURN found; END';
    CREATE VIEW by_function AS SELECT id, look_up(id) AS v FROM ids;
    CREATE FUNCTION look_up_or_null(int) RETURNS text STABLE LANGUAGE plpgsql
        AS 'BEGIN RETURN look_up($1); EXCEPTION WHEN OTHERS THEN RETURN NULL; END';
    CREATE VIEW by_catching_function AS SELECT id, look_up_or_null(id) AS v FROM ids;
    CREATE VIEW gone AS SELECT id FROM ids WHERE NOT EXISTS (SELECT FROM raw WHERE raw.id = ids.id);
    CREATE TABLE nothing (LIKE raw);

    CREATE TABLE parted (LIKE raw) PARTITION BY RANGE (id);
    CREATE TABLE middle PARTITION OF parted DEFAULT PARTITION BY RANGE (id);
    CREATE TABLE leaf PARTITION OF middle DEFAULT;
    INSERT INTO leaf TABLE raw;
    CREATE TABLE ancestor (LIKE raw);
    CREATE TABLE heir () INHERITS (ancestor);
    INSERT INTO heir TABLE raw;

    CREATE TABLE t (id int PRIMARY KEY, v text);
    INSERT INTO t TABLE raw;
    CREATE TABLE parent (id int PRIMARY KEY, size int);
    INSERT INTO parent VALUES (1, 1);
    CREATE TABLE child (id int PRIMARY KEY, parent_id int REFERENCES parent);
    CREATE TABLE grandchild (child_id int REFERENCES child, size int);
    INSERT INTO child VALUES (7, 1);
    INSERT INTO grandchild VALUES (7, 1);
    DO $$ BEGIN
        SET LOCAL client_min_messages = warning;
        PERFORM loadguard.register('t', source => 'joined'), loadguard.register('child');
    END $$;
    INSERT INTO child_staging VALUES (8, 1);
    CREATE FUNCTION outcome(r anyelement, OUT status text, OUT staged bigint, OUT changed bigint, OUT rejected bigint)
        LANGUAGE plpgsql AS 'BEGIN SELECT r.status, r.rows_staged, r.rows_inserted + r.rows_updated + r.rows_deleted,
                                          r.rows_rejected INTO status, staged, changed, rejected; END';
}

teardown
{
    SET client_min_messages = warning;
    DROP SCHEMA public CASCADE;
    CREATE SCHEMA public;
}

session loader
step add_trigger { CREATE TRIGGER b BEFORE UPDATE ON t FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger(); }
step joined { SELECT * FROM outcome(loadguard.load('t')); }
step nested { SELECT * FROM outcome(loadguard.load('t', source => 'nested')); }
step parted { SELECT * FROM outcome(loadguard.load('t', source => 'parted')); }
step inherited { SELECT * FROM outcome(loadguard.load('t', source => 'ancestor')); }
step by_function { SELECT * FROM outcome(loadguard.load('t', source => 'by_function')); }
step by_catching_function { SELECT * FROM outcome(loadguard.load('t', source => 'by_catching_function')); }
step delete_source {
    SELECT * FROM outcome(loadguard.load('t', source => 'nothing', delete_source => 'gone', mode => 'incremental'));
}
# Row 8 loads, and the delete of row 7 is the one reject.
step load_child { SELECT * FROM outcome(loadguard.load('child')); }

session writer
setup { BEGIN; }
step refill_raw { TRUNCATE raw; INSERT INTO raw VALUES (1, 'a'), (2, 'b'); }
step rewrite_raw { ALTER TABLE raw ADD noise float8 DEFAULT random(); }
step refill_leaf { TRUNCATE leaf; INSERT INTO leaf TABLE raw; }
step refill_heir { TRUNCATE heir; INSERT INTO heir TABLE raw; }
step rewrite_parent { ALTER TABLE parent ALTER size TYPE bigint; }
step rewrite_grandchild { ALTER TABLE grandchild ALTER size TYPE bigint; }
step commit { COMMIT; }

# It is first in line for raw when the first try lets go of it.
session second_writer
step refill_again { BEGIN; TRUNCATE raw; INSERT INTO raw VALUES (1, 'a'), (2, 'b'); }
step commit_again { COMMIT; }

permutation refill_raw joined commit
permutation rewrite_raw nested commit
permutation refill_leaf parted commit
permutation refill_heir inherited commit
permutation refill_raw delete_source commit
permutation rewrite_parent load_child commit
permutation rewrite_grandchild load_child commit
permutation refill_raw by_function commit
permutation refill_raw by_catching_function commit
permutation refill_raw by_function refill_again commit commit_again
# With this trigger the first try already keeps writers out. It still gets a second.
permutation add_trigger refill_raw by_function commit
