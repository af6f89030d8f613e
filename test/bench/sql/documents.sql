-- A target of jsonb values that are compressed and stored out of line, still empty, and its rows.
CREATE VIEW documents_seed AS
SELECT i AS id, (SELECT jsonb_agg(jsonb_build_object('line', n, 'sku', md5(i || '-' || n), 'price', n * 1.25))
                 FROM generate_series(1, 100) n) AS body
FROM generate_series(1, :rows) i;

CREATE TABLE documents (id int PRIMARY KEY, body jsonb);
