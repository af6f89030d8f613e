-- A tenth as many events as the table has rows: four for each of their keys, in rounds. Of the keys, 2% are new and 2% end deleted.
CREATE VIEW order_changes AS
SELECT CASE WHEN order_id % 2000 = 40 THEN order_id + :rows ELSE order_id END AS order_id, customer_id,
       CASE WHEN order_id % 2000 = 40 THEN 'NEW-' || order_id ELSE order_ref END AS order_ref,
       'Step ' || round AS status, amount, qty + round AS qty, order_date, shipped_at, city, note, is_gift, discount,
       round * :rows::bigint + order_id * 7919 % :rows AS seq,
       CASE WHEN order_id % 2000 = 80 AND round = 4 THEN 'D' ELSE 'U' END AS op
FROM orders_seed, generate_series(1, 4) round WHERE order_id % 40 = 0;

-- The same as wal2json writes them.
CREATE VIEW order_payloads AS
SELECT seq, jsonb_strip_nulls(jsonb_build_object('action', op, 'schema', 'public', 'table', 'orders',
           'identity', jsonb_build_array(jsonb_build_object('name', 'order_id', 'type', 'bigint', 'value', order_id))))
       || CASE op WHEN 'D' THEN '{}' ELSE jsonb_build_object('columns',
           (SELECT jsonb_agg(jsonb_build_object('name', attname, 'type', format_type(atttypid, atttypmod), 'value', whole -> attname) ORDER BY attnum)
            FROM pg_attribute WHERE attrelid = 'orders_seed'::regclass AND attnum > 0)) END AS payload
FROM order_changes c, to_jsonb(c) whole;
