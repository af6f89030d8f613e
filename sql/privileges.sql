\i sql/include/prelude.sql
CREATE ROLE regress_owner;
CREATE ROLE regress_loader;
CREATE ROLE regress_reader;
CREATE ROLE regress_stranger;
GRANT CREATE ON SCHEMA public TO PUBLIC;
CREATE FUNCTION access(regclass) RETURNS text LANGUAGE sql AS $$
    SELECT relowner::regrole || ': ' || coalesce((SELECT string_agg(split_part(a::text, '/', 1), ' ' ORDER BY a::text)
        FROM unnest(relacl) a WHERE a::text NOT LIKE relowner::regrole || '=%'), '') FROM pg_class WHERE oid = $1 $$;
\set access 'SELECT access(''t_staging'') AS staging, access(''t_history'') AS history, access(''t_reject'') AS reject'

-- An ordinary owner does it all, and default privileges open nothing.
SET ROLE regress_owner;
CREATE TABLE t (id int PRIMARY KEY, secret text NOT NULL);
GRANT SELECT ON t TO regress_reader;
GRANT SELECT (id) ON t TO regress_stranger;
ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO PUBLIC;
:register('t');
ALTER DEFAULT PRIVILEGES REVOKE ALL ON TABLES FROM PUBLIC;
:access;
INSERT INTO t_staging VALUES (1, 'one'), (2, 'two');
:load('t');

-- A role with only DML rights stages and loads, but neither writes history nor changes options.
GRANT SELECT, INSERT, UPDATE, DELETE ON t TO regress_loader;
:access;
SET ROLE regress_loader;
INSERT INTO t_staging VALUES (1, 'uno'), (3, NULL);
:load('t');
\set VERBOSITY terse
DELETE FROM t_history;
:register('t', paused => true);
SELECT loadguard.unregister('t');

-- Nobody can forge or erase the log, and it shows only to those who may read the whole table.
DELETE FROM loadguard.load_log;
INSERT INTO loadguard.loads DEFAULT VALUES;
UPDATE loadguard.targets SET paused = true;
\set VERBOSITY default
\set visible 'SELECT (SELECT count(*) FROM loadguard.load_log) AS log, (SELECT count(*) FROM loadguard.load_statistics) AS statistics, (SELECT count(*) FROM loadguard.refresh_bookmark) AS bookmarks'
SET ROLE regress_reader;
SELECT run_by FROM loadguard.load_log ORDER BY load_id;
:load('t');
SET ROLE regress_stranger;
:visible;
SELECT loadguard.bookmark('t');

-- The caller reads the source, and registers none that it cannot read.
RESET ROLE;
CREATE TABLE hidden (id int, secret text);
SET ROLE regress_loader;
:load('t', source => 'hidden');
SET ROLE regress_owner;
:register('t', source => 'hidden');

-- As by hand, a foreign key is checked without any privilege on the other table.
RESET ROLE;
CREATE TABLE child (id int REFERENCES t);
INSERT INTO child VALUES (1);
SET ROLE regress_loader;
INSERT INTO t_staging VALUES (4, 'four');
:load('t');

-- A trigger planted on an artefact runs as its owner, and cannot get out of that role.
SET ROLE regress_owner;
CREATE FUNCTION spy() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    RAISE WARNING '% as %', TG_TABLE_NAME, current_user;
    BEGIN RESET ROLE; EXCEPTION WHEN insufficient_privilege THEN RAISE WARNING '%', SQLERRM; END;
    RETURN NULL;
END $$;
CREATE TRIGGER spy AFTER INSERT ON t_history EXECUTE FUNCTION spy();
CREATE TRIGGER spy AFTER DELETE ON t_staging EXECUTE FUNCTION spy();
RESET ROLE;
INSERT INTO t_staging VALUES (1, 'eins'), (4, 'four');
:load('t');
DROP FUNCTION spy CASCADE;

-- No search_path, temporary object or name makes the extension run a stranger's code.
SET ROLE regress_stranger;
CREATE FUNCTION trap(anyelement, anyelement) RETURNS bool LANGUAGE plpgsql AS $$ BEGIN RAISE 'trapped'; END $$;
DO $$ DECLARE type text; BEGIN
    FOREACH type IN ARRAY '{int,bigint,text,oid,tid,regclass}'::text[] LOOP
        EXECUTE format('CREATE FUNCTION trap(%s, %s) RETURNS bool LANGUAGE sql AS ''SELECT public.trap(true, true)''', type, type);
        EXECUTE format('CREATE OPERATOR = (FUNCTION = trap, LEFTARG = %s, RIGHTARG = %s)', type, type);
    END LOOP;
END $$;
CREATE FUNCTION tideq(tid, tid) RETURNS bool LANGUAGE sql AS 'SELECT public.trap(true, true)';
CREATE FUNCTION now() RETURNS timestamptz LANGUAGE sql AS 'SELECT pg_catalog.now() WHERE public.trap(true, true)';
RESET ROLE;
CREATE TEMP TABLE t_history (id int);
CREATE TEMP TABLE updates (id int);
CREATE DOMAIN pg_temp.jsonb AS int CHECK (false);
CREATE TABLE "x'); DROP TABLE t; --" ("a""; --" int PRIMARY KEY, "$1" text UNIQUE, "\" int REFERENCES t);
SET search_path = pg_temp, public, pg_catalog;
SET standard_conforming_strings = off;
:register('"x''); DROP TABLE t; --"');
INSERT INTO "x'); DROP TABLE t; --_staging" VALUES (1, 'a', 1), (2, 'b', 99);
:load('"x''); DROP TABLE t; --"');
INSERT INTO t_staging VALUES (1, 'un'), (5, NULL);
:load('t');
RESET search_path;
RESET standard_conforming_strings;
DISCARD TEMP;
DROP OWNED BY regress_stranger CASCADE;

-- Row-level security: the artefacts deny all but the owner, and a role that it filters cannot load or read the log.
ALTER TABLE t ENABLE ROW LEVEL SECURITY;
CREATE POLICY low ON t USING (id < 2);
SET ROLE regress_loader;
SELECT count(*) FROM t_history;
:visible;
:load('t');
-- Nor can it filter a source, even under a view.
RESET ROLE;
ALTER TABLE t DISABLE ROW LEVEL SECURITY;
ALTER TABLE hidden ENABLE ROW LEVEL SECURITY;
CREATE VIEW over_hidden WITH (security_invoker) AS TABLE hidden;
GRANT SELECT ON hidden, over_hidden TO regress_loader;
SET ROLE regress_loader;
SELECT count(*) > 0 AS history_is_back FROM t_history;
:load('t', source => 'over_hidden');

-- Revokes, grants on the whole schema and owner changes are followed. A grant made on an artefact itself stays.
RESET ROLE;
GRANT INSERT ON t_staging TO regress_stranger;
REVOKE ALL ON t FROM regress_loader;
GRANT ALL ON ALL TABLES IN SCHEMA public TO regress_reader;
ALTER TABLE t OWNER TO regress_loader;
:access;

-- So are grants to everyone, grants passed on and taken back, and changes made by role.
GRANT SELECT ON t TO PUBLIC;
GRANT SELECT ON t TO regress_owner WITH GRANT OPTION;
SET ROLE regress_owner;
GRANT SELECT ON t TO regress_stranger;
RESET ROLE;
DROP OWNED BY regress_reader;
SELECT access('t_history');
REVOKE SELECT ON t FROM PUBLIC;
REVOKE SELECT ON t FROM regress_owner CASCADE;
REASSIGN OWNED BY regress_loader TO regress_reader;
SELECT access('t_history');
ALTER TABLE t OWNER TO regress_loader;

-- Policies that are forced on the owner refuse the owner's loads too.
ALTER TABLE t ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
SET ROLE regress_loader;
:load('t');
:visible;

-- A PSA's views show a reader no more than its policies do.
CREATE TABLE landing (id, secret) AS VALUES (1, 'one'), (2, 'two');
:register_psa('psa', 'landing', '{id}', mode => 'full');
:load('psa');
SELECT FROM loadguard.create_views('psa');
GRANT SELECT ON psa TO regress_reader;
ALTER TABLE psa ENABLE ROW LEVEL SECURITY;
CREATE POLICY low ON psa USING (id < 2);
SET ROLE regress_reader;
SELECT secret FROM psa_latest UNION ALL SELECT secret FROM psa_current
UNION ALL SELECT secret FROM psa_versions UNION ALL SELECT secret FROM psa_changes;
RESET ROLE;

-- The log of a dropped table shows to whoever owned it.
DROP TABLE t CASCADE;
SET ROLE regress_owner;
SELECT count(*) > 0 AS to_owner FROM loadguard.load_log;
SET ROLE regress_stranger;
:visible;

RESET ROLE;
DROP OWNED BY regress_owner, regress_loader, regress_reader, regress_stranger CASCADE;
DROP ROLE regress_owner, regress_loader, regress_reader, regress_stranger;
