-- A PSA with a partition for each day and 100,000 records in all, and its landing, still empty.
CREATE TABLE s (id int, inscription_timestamp timestamptz, inscription_record_id bigint, v int);
CREATE TABLE t (LIKE s) PARTITION BY RANGE (inscription_timestamp);
DO $$ BEGIN
    FOR n IN 0 .. :days - 1 LOOP
        EXECUTE format('CREATE TABLE t_%s PARTITION OF t FOR VALUES FROM (%L) TO (%L)',
                       n, date '2024-01-01' - n, date '2024-01-02' - n);
    END LOOP;
END $$;
INSERT INTO t SELECT n % 10000, date '2024-01-01' - n % :days, n, n FROM generate_series(1, 100000) n;
SELECT loadguard.register_psa('t', 's', '{id}');
