\echo '\n== Monday: register an ordinary table, and load the first extract ==\n'
CREATE EXTENSION pg_loadguard;
CREATE TABLE orders (
    order_id  int PRIMARY KEY,
    customer  text NOT NULL,
    reference text UNIQUE,
    status    text,
    amount    numeric(8,2));
SELECT loadguard.register('orders') \g /dev/null
\copy orders FROM 'examples/orders-monday.csv' (FORMAT loadguard)
