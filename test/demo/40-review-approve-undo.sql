\echo '\n== Thursday: review a held change, approve it, and take it back ==\n'
\echo 'This small table gets a lower floor for its thresholds.\n'
SELECT loadguard.register('orders', threshold_floor => 3) \g /dev/null

\echo 'The next extract comes through the staging table. It is whole, but the load aborts again.\n'
INSERT INTO orders_staging SELECT order_id, customer, reference, status, amount * 100 FROM orders;
UPDATE orders_staging SET status = 'Fulfilled' WHERE order_id = 1;
SELECT load_id AS held FROM loadguard.load('orders') \gset
TABLE loadguard.status;

\echo 'One column changed everywhere.\n'
SELECT * FROM loadguard.diff_summary(:held);
SELECT * FROM loadguard.diff(:held) LIMIT 2;

\echo 'Somebody approves it all the same. Exactly what was held is applied.\n'
SELECT load_id AS approved FROM loadguard.approve(:held) \gset
SELECT order_id, status, amount FROM orders ORDER BY order_id LIMIT 2;

\echo 'The amounts were in cents. Undo reverses the load, as a new load.\n'
SELECT status, rows_updated FROM loadguard.undo(:approved);
SELECT order_id, status, amount FROM orders ORDER BY order_id LIMIT 2;

\echo 'Every step of a row can be explained, and the table can be read as it stood.\n'
SELECT operation, load_id, run_by, changes -> 'amount' AS amount
FROM loadguard.row_timeline('orders', '{"order_id": 1}');
SELECT l.load_id, l.action, sum(o.amount) AS total
FROM loadguard.load_log l, loadguard.as_of(NULL::orders, l.stamped_at) o
WHERE l.status = 'succeeded' GROUP BY 1, 2 ORDER BY 1;
