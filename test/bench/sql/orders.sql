-- The keyed target, still empty, and the rows that go into it.
CREATE VIEW orders_seed AS
SELECT i::bigint AS order_id, (i::bigint * 7919 % 100000)::int AS customer_id, 'REF-' || i AS order_ref,
       (ARRAY['Submitted', 'Fulfilled', 'Cancelled'])[1 + i % 3] AS status,
       (i % 100000 / 100.0)::numeric(12,2) AS amount, i % 9 AS qty, date '2020-01-01' + i % 1500 AS order_date,
       CASE WHEN i % 5 > 0 THEN timestamptz '2020-01-01 00:00+00' + i * interval '37 s' END AS shipped_at,
       'City ' || i % 977 AS city, md5(i::text) AS note, i % 11 = 0 AS is_gift, (i % 30 / 100.0)::float8 AS discount
FROM generate_series(1, :rows) i;

CREATE TABLE orders (LIKE orders_seed, PRIMARY KEY (order_id), UNIQUE (order_ref));
ALTER TABLE orders ALTER customer_id SET NOT NULL;

-- A full extract with 1% updated, 0.5% new and 0.2% gone.
CREATE VIEW orders_extract AS
SELECT order_id, customer_id, order_ref, CASE WHEN order_id % 100 = 7 THEN 'Returned' ELSE status END AS status,
       amount, qty, order_date, shipped_at, city, note, is_gift, discount
FROM orders_seed WHERE order_id % 500 <> 3
UNION ALL
SELECT order_id + :rows, customer_id, 'REF-' || order_id + :rows, status,
       amount, qty, order_date, shipped_at, city, note, is_gift, discount
FROM orders_seed WHERE order_id <= :rows / 200;
