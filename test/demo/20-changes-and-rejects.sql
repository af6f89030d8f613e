\echo '\n== Tuesday: order 2 is fulfilled, 3 is gone, 11 is new, and 12 and 13 are bad ==\n'
\copy orders FROM 'examples/orders-tuesday.csv' (FORMAT loadguard)

\echo 'Only the genuine changes were written: the other rows still carry the first load.\n'
SELECT order_id, customer, reference, status, amount, row_load_id FROM orders ORDER BY order_id;

\echo 'What was replaced or deleted is in the history.\n'
SELECT order_id, customer, status, ended_by, ended_by_load_id FROM orders_history ORDER BY order_id;

\echo 'The bad rows were set aside, each with its reason.\n'
SELECT order_id, reject_reason, reject_detail FROM orders_reject ORDER BY order_id;
