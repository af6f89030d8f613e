\echo '\n== Wednesday: the extract breaks off after three rows ==\n'
\set ON_ERROR_STOP off
\copy orders FROM 'examples/orders-wednesday.csv' (FORMAT loadguard)
\set ON_ERROR_STOP on

\echo 'The load stopped before it deleted anything, and holds the change for review.\n'
SELECT (SELECT count(*) FROM orders) AS orders, (SELECT count(*) FROM orders_delete) AS held_deletes;

\echo 'The log has every load, however it ended.\n'
SELECT load_id, table_name, status, run_by FROM loadguard.load_log ORDER BY load_id;
