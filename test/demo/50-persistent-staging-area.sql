\echo '\n== A Persistent Staging Area: every change of a feed, kept once, in order ==\n'
CREATE TABLE customer_landing (
    customer_id           int,
    inscription_timestamp timestamptz,
    inscription_record_id bigint,
    change_data_indicator text,
    name                  text,
    city                  text);
SELECT loadguard.register_psa('customer_psa', 'customer_landing', key => ARRAY['customer_id']) \g /dev/null
\copy customer_landing FROM 'examples/customer-changes.csv' CSV HEADER
SELECT status, rows_staged, rows_unchanged FROM loadguard.load('customer_psa');

\echo 'Record 3 only repeated record 1, and was dropped. Customer 2 left and came back: both are kept.\n'
SELECT customer_id, inscription_timestamp, inscription_record_id, change_data_indicator, name, city
FROM customer_psa ORDER BY 1, 2;

\echo 'Loading the same records again adds nothing.\n'
SELECT status, rows_staged, rows_unchanged FROM loadguard.load('customer_psa');

\echo 'A view gives the present state.\n'
SELECT customer_id, name, city FROM customer_psa_current ORDER BY customer_id;
