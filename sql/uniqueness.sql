\i sql/include/prelude.sql
\set rejects 'SELECT id, reject_reason, reject_detail FROM t_reject WHERE load_id = (SELECT max(load_id) FROM loadguard.load_log) ORDER BY 1, 3'
CREATE FUNCTION fresh(definition text, stored text DEFAULT NULL) RETURNS void LANGUAGE plpgsql AS $$ BEGIN
    DROP TABLE IF EXISTS t, t_history, t_reject CASCADE;
    EXECUTE format('CREATE TABLE t (id int PRIMARY KEY, %s)', definition);
    IF stored IS NOT NULL THEN EXECUTE 'INSERT INTO t VALUES ' || stored; END IF;
    PERFORM loadguard.register('t', mode => 'incremental');
END $$;

-- Differing versions of a key are all rejected, on the very first load too. Exact copies collapse.
SELECT FROM fresh('tree text');
INSERT INTO t_staging SELECT i, 'ash' FROM generate_series(11, 30) i UNION ALL VALUES (7, 'oak'), (7, 'elm'), (11, 'ash');
:load('t', mode => 'full');
:rejects;
-- One of them may be the stored row. It stays, and is not deleted for being absent.
INSERT INTO t_staging SELECT i, 'ash' FROM generate_series(11, 30) i UNION ALL VALUES (12, 'fir');
:load('t', mode => 'full');
SELECT source_row FROM t_reject WHERE id = 12 ORDER BY 1;

-- A NULL in the key is never a row.
CREATE TABLE tills (shop text, till int, UNIQUE (shop, till));
:register('tills', key => '{shop,till}');
INSERT INTO tills_staging VALUES ('N', NULL), ('N', 1);
:load('tills');
INSERT INTO tills_staging VALUES ('N', NULL), ('N', 1);
:load('tills');
SELECT load_id, reject_reason, reject_detail, resolved_by_load_id FROM tills_reject ORDER BY 1;

-- A rejected change keeps its old value, and so frees nothing. Rival newcomers all lose.
SELECT FROM fresh('code text UNIQUE', $$(1, 'K'), (2, 'L')$$);
INSERT INTO t_staging VALUES (2, 'K'), (3, 'M'), (4, 'L'), (5, 'N'), (6, 'N');
:load('t');
:rejects;

-- A deleted row's value is free from the next load on, or at once.
SELECT FROM fresh('code text UNIQUE', $$(1, 'K'), (2, 'L')$$);
INSERT INTO t_staging VALUES (2, 'L'), (3, 'K');
:load('t', mode => 'full', dry_run => true);
:register('t', reuse_deleted_values => true);
:load('t', mode => 'full');

-- Chains always apply, and swaps and cycles do where nothing can observe a detour.
SELECT FROM fresh('seat text UNIQUE, surrogate int GENERATED ALWAYS AS IDENTITY', $$(1, 'A1'), (2, 'B2'), (3, 'a'), (4, 'b'), (5, 'c')$$);
INSERT INTO t_staging VALUES (1, 'B2'), (2, 'A1'), (3, 'b'), (4, 'c'), (5, 'd'), (6, 'a');
:load('t');
SELECT id, seat, surrogate, row_inserted_at < row_updated_at AS kept_its_birth FROM t ORDER BY 1;
SELECT id, seat, ended_by FROM t_history ORDER BY 1;
CREATE FUNCTION observe() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RETURN NULL; END $$;
CREATE TRIGGER observe AFTER DELETE ON t FOR EACH ROW EXECUTE FUNCTION observe();
INSERT INTO t_staging VALUES (1, 'A1'), (2, 'B2'), (3, 'c'), (4, 'd'), (5, 'e');
:load('t');
:rejects;
ALTER TABLE t DROP CONSTRAINT t_seat_key, ADD UNIQUE (seat) DEFERRABLE;
:retry('t');

-- Composite, partial, expression and NULLS NOT DISTINCT indexes.
SELECT FROM fresh('a int, b int, email text, active bool, slot int, UNIQUE (a, b)', $$(1, 1, 1, 'ann@x', true, NULL), (2, 2, NULL, 'bo@x', false, 2)$$);
CREATE UNIQUE INDEX active_email ON t (lower(email)) WHERE active;
CREATE UNIQUE INDEX one_slot ON t (slot) NULLS NOT DISTINCT;
INSERT INTO t_staging VALUES (3, 1, 1, NULL, NULL, 3), (4, 2, NULL, 'BO@x', true, 4), (5, 5, 5, 'ANN@x', true, 5), (6, 6, 6, 'ANN@x', false, 6),
                             (7, 7, 7, NULL, NULL, NULL), (1, 1, 1, 'Ann@x', true, NULL);
:load('t');
:rejects;

-- Exclusion constraints: a holder that keeps its range wins, and a row may overlap its own old self.
SELECT FROM fresh($$during int4range, status text, EXCLUDE USING gist (during WITH &&) WHERE (status <> 'cancelled')$$,
                  $$(1, '[0,10)', 'booked'), (2, '[20,30)', 'booked'), (3, '[40,50)', 'booked')$$);
INSERT INTO t_staging VALUES (1, '[0,10)', 'paid'), (4, '[5,6)', 'booked'), (2, '[25,35)', 'booked'), (5, '[20,25)', 'booked'),
    (3, '[40,50)', 'cancelled'), (6, '[41,42)', 'booked'), (7, '[60,70)', 'booked'), (8, '[65,75)', 'booked');
:load('t');
:rejects;

-- Rules on a row by itself come first, so a row that breaks one is nobody's rival.
CREATE DOMAIN grade AS int NOT NULL CHECK (VALUE BETWEEN 1 AND 5);
SELECT FROM fresh('code text UNIQUE, n int CHECK (100 / n > 1), g grade, digits text');
ALTER TABLE t ADD CONSTRAINT small CHECK (n < 10) NOT VALID;
CREATE INDEX as_number ON t ((digits::int));
INSERT INTO t_staging VALUES (1, 'A', 1, 1), (2, 'A', 0, 1), (3, 'A', 20, 1), (4, 'A', 1, 9), (5, 'A', 1, NULL);
INSERT INTO t_staging VALUES (6, 'A', 1, 1, 'x');
:load('t');
:rejects;

-- A check may raise an error of its own.
CREATE FUNCTION positive(int) RETURNS bool IMMUTABLE LANGUAGE plpgsql AS $$ BEGIN IF $1 < 0 THEN RAISE 'negative'; END IF; RETURN true; END $$;
SELECT FROM fresh('n int CHECK (positive(n))');
INSERT INTO t_staging VALUES (1, 1), (2, -1);
:load('t');
:rejects;

-- A value too large for its index.
SELECT FROM fresh('code text UNIQUE');
INSERT INTO t_staging SELECT 1, 'small' UNION ALL SELECT 2, string_agg(md5(i::text), '') FROM generate_series(1, 200) i;
:load('t');
SELECT id, reject_reason FROM t_reject;
