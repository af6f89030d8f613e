-- Baseline: what a DBA writes by hand. No history, checks, rejects or log.
MERGE INTO orders t USING orders_source s ON s.order_id = t.order_id
WHEN MATCHED AND (t.customer_id, t.order_ref, t.status, t.amount, t.qty, t.order_date, t.shipped_at, t.city, t.note, t.is_gift, t.discount)
    IS DISTINCT FROM (s.customer_id, s.order_ref, s.status, s.amount, s.qty, s.order_date, s.shipped_at, s.city, s.note, s.is_gift, s.discount)
THEN UPDATE SET (customer_id, order_ref, status, amount, qty, order_date, shipped_at, city, note, is_gift, discount)
    = (s.customer_id, s.order_ref, s.status, s.amount, s.qty, s.order_date, s.shipped_at, s.city, s.note, s.is_gift, s.discount)
WHEN NOT MATCHED THEN INSERT
    VALUES (s.order_id, s.customer_id, s.order_ref, s.status, s.amount, s.qty, s.order_date, s.shipped_at, s.city, s.note, s.is_gift, s.discount);
