\set ECHO none
-- Each test starts with no tables and with load 1, whichever tests ran before.
SET client_min_messages = error;
DROP EXTENSION pg_loadguard CASCADE;
DROP SCHEMA public CASCADE;
CREATE SCHEMA public;
GRANT USAGE ON SCHEMA public TO PUBLIC;
CREATE EXTENSION pg_loadguard;
SET client_min_messages = warning;
SET DateStyle = ISO;
SET IntervalStyle = postgres;
SET TimeZone = UTC;
\set SHOW_CONTEXT never
\pset null ~
\pset footer off
\set counts 'SELECT status, rows_staged AS staged, rows_inserted AS ins, rows_updated AS upd, rows_deleted AS del, rows_unchanged AS same, rows_rejected AS rej, target_rows AS total FROM'
\set load :counts ' loadguard.load'
\set retry :counts ' loadguard.retry_rejects'
\set register 'SELECT FROM loadguard.register'
\set register_psa 'SELECT FROM loadguard.register_psa'
CREATE FUNCTION columns_of(regclass) RETURNS text LANGUAGE sql AS $$
    SELECT string_agg(attname || ' ' || format_type(atttypid, atttypmod), ', ' ORDER BY attnum) FROM pg_attribute
    WHERE attrelid = $1 AND attnum > 0 AND NOT attisdropped AND attname NOT LIKE 'row\_%' $$;
\set ECHO all
