-- A target and its source, still empty. With fewer rows in each partition, a load would count the smaller table.
CREATE TABLE t (id int PRIMARY KEY, v int) PARTITION BY RANGE (id);
DO $$ BEGIN
    FOR n IN 0 .. :count - 1 LOOP
        EXECUTE format('CREATE TABLE t_%s PARTITION OF t FOR VALUES FROM (%s) TO (%s)', n, n * 300, n * 300 + 300);
    END LOOP;
END $$;
INSERT INTO t SELECT generate_series(0, :count * 300 - 1), 0;
CREATE TABLE s (id int, v int);
