-- Baseline: what follows the MERGE for a full extract.
DELETE FROM orders t WHERE NOT EXISTS (SELECT FROM orders_source s WHERE s.order_id = t.order_id);
