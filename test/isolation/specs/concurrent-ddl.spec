# A load that waited for DDL sees the table as the DDL left it, and DDL waits for a load.

setup
{
    CREATE TABLE t (id int PRIMARY KEY, colour text);
    INSERT INTO t VALUES (1, 'old');
    DO $$ BEGIN
        SET LOCAL client_min_messages = warning;
        PERFORM loadguard.register('t');
    END $$;
    INSERT INTO t_staging VALUES (1, 'new'), (2, 'new');
    CREATE FUNCTION load_unless_gone() RETURNS text LANGUAGE plpgsql AS $$
    BEGIN
        RETURN (loadguard.load('t')).status;
    EXCEPTION WHEN OTHERS THEN
        RETURN CASE SQLSTATE WHEN 'XX000' THEN SQLERRM ELSE 'refused' END;
    END $$;
}

teardown
{
    SET client_min_messages = warning;
    DROP SCHEMA public CASCADE;
    CREATE SCHEMA public;
}

session loader
setup { BEGIN; SET client_min_messages = error; }
step load { SELECT status, rows_inserted, rows_updated, rows_rejected FROM loadguard.load('t'); }
step try_load { SELECT load_unless_gone(); }
step load_commit { COMMIT; }

session owner
setup { BEGIN; SET client_min_messages = warning; }
step add_column { ALTER TABLE t ADD size int DEFAULT 7; }
step rename_column { ALTER TABLE t RENAME colour TO shade; }
step add_unique { CREATE UNIQUE INDEX ON t (colour); }
step pause { DO 'BEGIN PERFORM loadguard.register(''t'', paused => true); END'; }
step drop { DROP TABLE t; }
step commit { COMMIT; }
step history { SELECT to_jsonb(h) -> 'colour' AS colour, to_jsonb(h) -> 'shade' AS shade FROM t_history AS h; }

permutation add_column load commit load_commit history
permutation rename_column load commit load_commit history
permutation add_unique load commit load_commit
permutation pause commit load load_commit
permutation drop try_load commit load_commit
permutation load rename_column load_commit commit history
permutation load drop load_commit commit history
