-- Baseline: each key's latest event, merged. It reads a relation called events, and knows no partial event, key change or truncate.
MERGE INTO orders t USING (SELECT DISTINCT ON (order_id) * FROM events ORDER BY order_id, seq DESC) s ON s.order_id = t.order_id
WHEN MATCHED AND s.seq > t.seq AND s.op = 'D' THEN DELETE
WHEN MATCHED AND s.seq > t.seq
THEN UPDATE SET (customer_id, order_ref, status, amount, qty, order_date, shipped_at, city, note, is_gift, discount, seq)
    = (s.customer_id, s.order_ref, s.status, s.amount, s.qty, s.order_date, s.shipped_at, s.city, s.note, s.is_gift, s.discount, s.seq)
WHEN NOT MATCHED AND s.op <> 'D' THEN INSERT
    VALUES (s.order_id, s.customer_id, s.order_ref, s.status, s.amount, s.qty, s.order_date, s.shipped_at, s.city, s.note, s.is_gift, s.discount, s.seq);
