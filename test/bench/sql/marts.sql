-- Four tables of a shop, a day's changes to each, and four views to keep as tables.
CREATE TABLE customers (customer_id int PRIMARY KEY, name text, region text);
CREATE TABLE products (product_id int PRIMARY KEY, category text);
CREATE TABLE sales (sale_id bigint PRIMARY KEY, customer_id int, sold_on date, status text);
CREATE TABLE lines (sale_id bigint, line_no int, product_id int, amount numeric(10,2), PRIMARY KEY (sale_id, line_no));

INSERT INTO customers SELECT i, 'Customer ' || i, 'Region ' || i % 40 FROM generate_series(1, :rows / 10) i;
INSERT INTO products SELECT i, 'Category ' || i % 60 FROM generate_series(1, :rows / 100) i;
INSERT INTO sales SELECT i, 1 + i::bigint * 7919 % (:rows / 11), date '2022-01-01' + i % 1000, 'Paid' FROM generate_series(1, :rows / 4) i;
INSERT INTO lines SELECT i, n, 1 + (i::bigint * 31 + n * 977) % (:rows / 99), (i + n) % 5000 / 10.0
FROM generate_series(1, :rows / 4) i, generate_series(1, 4) n;
CREATE INDEX ON sales (customer_id);
CREATE INDEX ON lines (product_id);

-- About 0.1% of the sales and lines, and a few customers and products. A larger shop has as many changes.
CREATE TABLE customers_delta AS SELECT customer_id, name, 'Moved' AS region FROM customers WHERE customer_id % (10000 * :scale) = 5;
CREATE TABLE products_delta AS SELECT product_id, 'Clearance' AS category FROM products WHERE product_id % (10000 * :scale) = 5;
CREATE TABLE sales_delta AS SELECT sale_id, customer_id + 1 AS customer_id, sold_on, status FROM sales WHERE sale_id % (2000 * :scale) = 3
UNION ALL SELECT sale_id, customer_id, sold_on, 'Cancelled' FROM sales WHERE sale_id % (2000 * :scale) = 4;
CREATE TABLE lines_delta AS SELECT sale_id, line_no, product_id, amount + 1 AS amount FROM lines WHERE sale_id % (1000 * :scale) = 7;

SELECT loadguard.register(name::regclass, source => (name || '_delta')::regclass, mode => 'incremental')
FROM unnest(ARRAY['customers', 'products', 'sales', 'lines']) name;

CREATE VIEW line_facts_query AS
SELECT l.sale_id, l.line_no, s.sold_on, c.region, p.category, l.amount
FROM lines l JOIN sales s USING (sale_id) JOIN customers c USING (customer_id) LEFT JOIN products p USING (product_id)
WHERE s.status <> 'Cancelled';

CREATE VIEW customer_totals_query AS
SELECT s.customer_id, sum(l.amount) AS total, count(DISTINCT l.product_id) AS products, max(s.sold_on) AS last_sold_on
FROM sales s JOIN lines l USING (sale_id) WHERE s.status <> 'Cancelled' GROUP BY s.customer_id;

CREATE VIEW latest_sales_query AS
SELECT customer_id, sale_id, status
FROM (SELECT *, row_number() OVER (PARTITION BY customer_id ORDER BY sold_on DESC, sale_id DESC) AS place FROM sales) s
WHERE place = 1;

CREATE VIEW idle_customers_query AS
SELECT customer_id, name FROM customers c
WHERE NOT EXISTS (SELECT FROM sales s WHERE s.customer_id = c.customer_id AND s.status <> 'Cancelled');
