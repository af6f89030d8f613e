-- A target with 100 rows in each partition, and its source, still empty.
CREATE TABLE t (id int PRIMARY KEY, v int) PARTITION BY RANGE (id);
DO $$ BEGIN
    FOR n IN 0 .. :count - 1 LOOP
        EXECUTE format('CREATE TABLE t_%s PARTITION OF t FOR VALUES FROM (%s) TO (%s)', n, n * 100, n * 100 + 100);
    END LOOP;
END $$;
INSERT INTO t SELECT generate_series(0, :count * 100 - 1), 0;
CREATE TABLE s (id int, v int);
