\i sql/include/prelude.sql
CREATE TABLE customers (id int PRIMARY KEY, code text UNIQUE);
CREATE TABLE orders (id int PRIMARY KEY, customer int REFERENCES customers);
INSERT INTO customers VALUES (1, 'a'), (2, 'b'), (3, 'c');
:register('customers');
:register('orders', mode => 'incremental');

-- A missing parent. Each incremental load tries the row again, and adds no reject row for it.
INSERT INTO orders_staging VALUES (1, 1), (2, 9), (3, NULL);
:load('orders');
INSERT INTO orders_staging VALUES (4, 2);
:load('orders');
:load('orders');
INSERT INTO customers VALUES (9, 'z');
:load('orders');
SELECT id, load_id, resolved_by_load_id, reject_reason, reject_detail FROM orders_reject;

-- A delete that a referencing row blocks.
INSERT INTO customers_staging VALUES (1, 'a'), (9, 'z');
:load('customers');
SELECT id, code, operation, reject_reason, reject_detail, source_row FROM customers_reject;
DELETE FROM orders WHERE customer = 2;
:retry('customers');

-- An action may alter an unregistered table, but not a registered one, however far away.
CREATE TABLE notes (id int PRIMARY KEY, customer text REFERENCES customers (code) ON DELETE CASCADE ON UPDATE CASCADE);
CREATE TABLE marks (id int PRIMARY KEY, note int REFERENCES notes ON DELETE SET NULL);
CREATE TABLE pins (note int REFERENCES notes);
:register('marks');
INSERT INTO customers VALUES (4, 'd'), (5, 'e'), (6, 'f');
INSERT INTO notes VALUES (1, 'a'), (4, 'd'), (5, 'e'), (6, 'f');
INSERT INTO marks VALUES (1, 5);
INSERT INTO pins VALUES (6);
INSERT INTO customers_staging VALUES (1, 'A'), (9, 'z');
:load('customers');
SELECT id, reject_reason, reject_detail FROM customers_reject WHERE resolved_by_load_id IS NULL ORDER BY 1;
TABLE notes ORDER BY 1;

-- A manager is replaced: the new one comes, the staff follow, the old one goes.
CREATE TABLE staff (id int PRIMARY KEY, manager int REFERENCES staff ON DELETE RESTRICT);
INSERT INTO staff VALUES (1, NULL), (2, 1), (3, 1);
:register('staff');
INSERT INTO staff_staging VALUES (2, 9), (3, 9), (9, NULL), (4, 5), (5, 4);
:load('staff');
-- The children of a rejected row fall with it.
INSERT INTO staff_staging VALUES (10, 99), (11, 10), (12, 11), (13, 9);
:load('staff', mode => 'incremental');

-- A cascade within the table would take a row without history.
CREATE TABLE parts (id int PRIMARY KEY, parent int REFERENCES parts ON DELETE CASCADE);
INSERT INTO parts VALUES (1, NULL), (2, 1), (3, 2), (4, NULL), (5, 4);
:register('parts');
INSERT INTO parts_staging VALUES (3, 2);
:load('parts');
SELECT id, operation, reject_detail FROM parts_reject ORDER BY 1;
SELECT id FROM parts_history ORDER BY 1;

-- Deferred and MATCH FULL keys. The caller's constraint modes, and its own pending checks, are left alone.
CREATE TABLE bins (a int, b int, PRIMARY KEY (a, b));
CREATE TABLE stock (id int PRIMARY KEY, a int, b int, FOREIGN KEY (a, b) REFERENCES bins MATCH FULL DEFERRABLE INITIALLY DEFERRED);
CREATE TABLE other (a int, b int, FOREIGN KEY (a, b) REFERENCES bins DEFERRABLE INITIALLY DEFERRED);
INSERT INTO bins VALUES (1, 1);
:register('stock');
INSERT INTO stock_staging VALUES (1, 1, 1), (2, 2, 2), (3, 1, NULL), (4, NULL, NULL);
BEGIN;
INSERT INTO other VALUES (7, 7);
:load('stock');
INSERT INTO stock VALUES (7, 7, 7);
INSERT INTO bins VALUES (7, 7);
COMMIT;
SELECT id, reject_detail FROM stock_reject ORDER BY 1;

-- A deferred trigger fails the load, rather than the commit that would take the log row with it.
CREATE FUNCTION object() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'not today'; END $$;
CREATE CONSTRAINT TRIGGER object AFTER INSERT ON stock INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION object();
INSERT INTO stock_staging VALUES (8, 1, 1);
:load('stock', mode => 'incremental');
SELECT status FROM loadguard.load_log ORDER BY load_id DESC LIMIT 1;
