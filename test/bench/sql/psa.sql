-- A PSA with three versions a key, and its landing table, still empty.
CREATE TABLE entity_psa AS
SELECT 'M' || k % 19 AS model, 'E' || k AS code, timestamptz '2024-01-01 00:00+00' + v * interval '1 day' AS inscription_timestamp,
       k::bigint AS inscription_record_id, 'C'::char(1) AS change_data_indicator,
       'name ' || k || ' v' || v AS name, k % 1000 AS size, md5('name ' || k || ' v' || v) AS checksum
FROM generate_series(1, 3) v, generate_series(1, :keys) k;
ALTER TABLE entity_psa ADD PRIMARY KEY (model, code, inscription_timestamp, inscription_record_id);

CREATE TABLE landing (LIKE entity_psa);

-- Every key, 2.5% changed.
CREATE VIEW landing_full AS
SELECT 'M' || k % 19 AS model, 'E' || k AS code, timestamptz '2024-02-01 00:00+00' AS inscription_timestamp,
       k::bigint AS inscription_record_id, 'C'::char(1) AS change_data_indicator, name, k % 1000 AS size, md5(name) AS checksum
FROM generate_series(1, :keys) k, concat('name ', k, ' v', CASE WHEN k % 40 = 0 THEN 4 ELSE 3 END) name;
