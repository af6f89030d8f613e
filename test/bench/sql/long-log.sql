-- Many tables with a load each, of which every tenth reads the one before.
DO $$
DECLARE
    name text;
BEGIN
    FOR n IN 1 .. :tables LOOP
        name := 'logged_' || n;
        EXECUTE format('CREATE TABLE %I (id int PRIMARY KEY, label text)', name);
        EXECUTE format('INSERT INTO %I SELECT i, ''old'' FROM generate_series(1, 20) i', name);
        IF n % 10 = 0 THEN
            EXECUTE format('CREATE VIEW %I AS SELECT id, label FROM %I', name || '_source', 'logged_' || n - 1);
            PERFORM loadguard.register(name::regclass, source => (name || '_source')::regclass);
        ELSE
            PERFORM loadguard.register(name::regclass, mode => 'incremental');
            EXECUTE format('INSERT INTO %I VALUES (1, ''new'')', name || '_staging');
        END IF;
        PERFORM loadguard.load(name::regclass);
        COMMIT;
    END LOOP;
END $$
