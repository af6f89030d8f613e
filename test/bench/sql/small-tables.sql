-- Many tables of 100 rows, each with 10 rows staged.
DO $$
DECLARE
    name text;
BEGIN
    FOR n IN 1 .. :tables LOOP
        name := 'small_' || n;
        EXECUTE format('CREATE TABLE %I (id int PRIMARY KEY, label text)', name);
        EXECUTE format('INSERT INTO %I SELECT i, ''old'' FROM generate_series(1, 100) i', name);
        PERFORM loadguard.register(name::regclass, mode => 'incremental');
        EXECUTE format('INSERT INTO %I SELECT i, ''new'' FROM generate_series(96, 105) i', name || '_staging');
        COMMIT;
    END LOOP;
END $$
