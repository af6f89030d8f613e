\i sql/include/prelude.sql
-- What one text becomes in a column of a type, or why it is rejected.
CREATE FUNCTION read_as(type text, options text, VARIADIC texts text[]) RETURNS TABLE (text text, result text) LANGUAGE plpgsql AS $$ BEGIN
    DROP TABLE IF EXISTS t, t_history, t_reject;
    EXECUTE format('CREATE TABLE t (id int PRIMARY KEY, v %s)', type);
    EXECUTE format('SELECT loadguard.register(''t'', text_staging => true %s)', options);
    INSERT INTO t_staging SELECT n, v FROM unnest(texts) WITH ORDINALITY u (v, n);
    PERFORM loadguard.load('t', force => true);
    RETURN QUERY EXECUTE 'SELECT $1[id], v::text FROM (SELECT id, v::text FROM t UNION ALL
        SELECT id, ''REJECT: '' || split_part(reject_detail, ''" '', 2) FROM t_reject WHERE source_row ->> ''v'' = $1[id]) r ORDER BY id' USING texts;
END $$;

SELECT * FROM read_as('int', '', ' 12 ', '+5', '-0', '007', '3.0', '1 234 567', '', '3.7', '1,234', '12 34', '1.2E+3', '2147483648', '0x1F', '1_000', '12%', '-', 'NaN');
SELECT * FROM read_as('bigint', $$, decimal_mark => '.', null_strings => '{N/A,-}'$$, '1,234', '-9223372036854775808', '9,223,372,036,854,775,807', 'N/A', ' - ',
                      '9223372036854775808', '1,23', '1234,567', '0,123', '1,234 567');
SELECT * FROM read_as('numeric(6,2)', $$, decimal_mark => ','$$, '3,141', '1.234,5', '1 234,5', U&'1\00A0234', U&'\22120,5', ',5', '5,', '1,2e2', '1.234E+02', 'nan', '1.5', '1,234.5', '12345,6');
SELECT * FROM read_as('numeric', '', '8.500', '0.00001', '-0.0', '10000', '12345678901234567890.123', '1e-3', '-Infinity', '1,5', '1.234.567', '(5)', '$5');
SELECT * FROM read_as('float8', '', '0.1', '123456789.123456789', '1e308', 'inf', '1e999');
SELECT * FROM read_as('bool', '', 'Yes', 'n', 'TRUE', ' off ', '1', 'maybe', 'tr');

SELECT * FROM read_as('date', '', '2025-03-04', '2025/3/4', '20250304', '4 March 2025', 'March 4th, 2025', '04-MAR-2025', 'Tue, 4 Mar 2025', '4. Sept. 2025', '2025-Mar-04',
                      '2025-03-04 00:00:00', '0044-03-15 BC', 'infinity', '03/04/2025', '13/04/2025', '4-Mar-25', '2009', '2001?', 'March 2025', '2025-02-30',
                      '2025-03-04 10:30', 'today', '45720');
SELECT * FROM read_as('date', $$, date_order => 'DMY'$$, '03/04/2025', '3.4.25', '4-Mar-25', '2025-03-04', 'March 4 2025', '04/13/2025');
SELECT * FROM read_as('date', $$, date_order => 'MDY'$$, '03/04/2025', '3-4-99', '13/04/2025');
SELECT * FROM read_as('date', $$, date_order => 'YMD'$$, '25/03/04', '03/04/2025');
SELECT * FROM read_as('timestamptz', $$, time_zone => 'Europe/Paris'$$, '2025-03-04', '2025-07-04 10:30', '2025-03-04T10:30:15.1234567Z', '2025-03-04 10:30:00+05:30',
                      '20250304T103000-0100', '4 March 2025 at 10:30 PM', 'March 4, 2025 12:05 am UTC', '2025-03-04 10:30 America/New_York', 'Tue Mar 4 10:30:00 2025',
                      '2025-03-04 24:00', '2025-03-04 10:30 CST', '2025-03-04 25:00', '2025-03-04 10', 'now');
SELECT * FROM read_as('timestamp(0)', $$, time_zone => 'Europe/Paris'$$, '2025-03-04 10:30:00.6', '2025-03-04 10:30Z');
SELECT * FROM read_as('time', '', '10:30 PM', '9:05:01.5', 'now', '10:30.5', '10:30:', '10:30+05');
SELECT * FROM read_as('timetz', $$, time_zone => 'Europe/Paris'$$, '10:30+05', '10:30', '10:30 CST');
SELECT * FROM read_as('interval', $$, decimal_mark => ','$$, '1,5 hours', '1 day, 2 hours', '1.500 days');
SELECT * FROM read_as('tsvector', '', 'a:1', 'a:-2');
SELECT * FROM read_as('date[]', '', '{2025-03-04}', '{03/04/2025}', '{Today}');
SELECT * FROM read_as('varchar(3)', $$, null_strings => '{N/A}'$$, ' a ', '', 'N/A', 'long');
CREATE TYPE mood AS ENUM ('sad', 'glad');
SELECT * FROM read_as('mood', '', ' glad', 'Glad');
SELECT * FROM read_as('jsonb', '', '{"a": 1}', '{"a"');

-- The caller's settings play no part, for typed sources either. The zone is the one in force at registration.
SET TimeZone = 'Asia/Tokyo';
CREATE TABLE events (id int PRIMARY KEY, at timestamptz, day text, span interval);
:register('events');
SET TimeZone = 'America/Lima';
SET DateStyle = 'SQL, DMY';
SET IntervalStyle = sql_standard;
CREATE VIEW local_events AS SELECT 1 AS id, timestamp '2025-03-04 09:00' AS at, date '2025-03-04' AS day, text '-1 2:00' AS span;
:load('events', source => 'local_events');
SET TimeZone = UTC;
SET DateStyle = ISO;
SET IntervalStyle = postgres;
SELECT at, day, span FROM events;

-- A sheet as a spreadsheet saves it.
CREATE TABLE stock (item_no int PRIMARY KEY, unit_price numeric(8,2) DEFAULT 0.5, "Größe" text);
CREATE TABLE sheet (U&"\FEFFItem No." text, " UNIT PRICE " text, "größe" text);
COPY sheet FROM STDIN (FORMAT csv, DELIMITER ';');
 1 ;"1.234,50";L
;;
 ; ;
2;n/a;M
\.
ALTER TABLE sheet RENAME "größe" TO "Größe ";
:register('stock', source => 'sheet', decimal_mark => ',');
:load('stock');
SELECT item_no, unit_price FROM stock;
SELECT item_no, unit_price, "Größe", source_row ->> ' UNIT PRICE ' AS as_it_arrived FROM stock_reject;

-- A row of only null_strings is blank, but not where they are a text column's value.
CREATE TABLE blanks (id int PRIMARY KEY, note text);
:register('blanks', text_staging => true, null_strings => '{NA}');
INSERT INTO blanks_staging VALUES ('1', 'NA'), ('NA', ''), ('NA', 'NA');
:load('blanks');

-- The staging table can turn to text, with defaults that its options read.
SELECT loadguard.reset_option('stock', 'source');
INSERT INTO stock_staging VALUES (1);
:register('stock', text_staging => true);
TRUNCATE stock_staging;
:register('stock', text_staging => true);
INSERT INTO stock_staging VALUES ('3') RETURNING *;
