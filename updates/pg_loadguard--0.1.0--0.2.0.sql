\echo Use "ALTER EXTENSION pg_loadguard UPDATE" to load this file. \quit

-- Helpers, which the end of this script drops

-- Gives an object that is made again the owner and the privileges of the one that it stands for.
CREATE PROCEDURE loadguard.copy_access(catalog regclass, model oid, made oid) LANGUAGE plpgsql AS $$
DECLARE
    kind text := CASE catalog WHEN 'pg_proc'::regclass THEN 'ROUTINE' ELSE 'TABLE' END;
    object text := kind || ' ' || (pg_identify_object(catalog, made, 0)).identity;
    statement text;
BEGIN
    FOR statement IN
        WITH objects (oid, owner, acl) AS (
            SELECT oid, proowner, coalesce(proacl, acldefault('f', proowner)) FROM pg_proc WHERE kind = 'ROUTINE'
            UNION ALL
            SELECT oid, relowner, coalesce(relacl, acldefault('r', relowner)) FROM pg_class WHERE kind = 'TABLE'
        ), grants AS (
            SELECT o.oid, a.*, CASE a.grantee WHEN 0 THEN 'PUBLIC' ELSE a.grantee::regrole::text END AS role
            FROM objects o, aclexplode(acl) a
            WHERE o.oid IN (model, made) AND (SELECT count(DISTINCT acl::text) FROM objects WHERE oid IN (model, made)) > 1
        )
        SELECT command FROM (
            SELECT 1, format('REVOKE ALL ON %s FROM %s', object, role) FROM grants WHERE oid = made
            UNION ALL
            SELECT 2, format('ALTER %s OWNER TO %s', object, owner::regrole) FROM objects WHERE oid = model
            UNION ALL
            SELECT 3, format('GRANT %s ON %s TO %s', privilege_type, object, role)
                      || CASE WHEN is_grantable THEN ' WITH GRANT OPTION' ELSE '' END
            FROM grants WHERE oid = model) steps (step, command)
        ORDER BY step
    LOOP
        EXECUTE statement;
    END LOOP;
    -- The server has noted these as the extension's own privileges, which pg_dump would leave out.
    DELETE FROM pg_init_privs WHERE (classoid, objoid) = (catalog, made);
    DELETE FROM pg_shdepend WHERE (classid, objid, deptype) = (catalog, made, 'i')
                              AND dbid = (SELECT oid FROM pg_database WHERE datname = current_database());
END $$;

-- What a user's object depends on stays, under its new name, and goes on working.
CREATE PROCEDURE loadguard.drop_unless_used(object text) LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE 'DROP ' || object;
EXCEPTION WHEN dependent_objects_still_exist THEN
    RAISE WARNING '% is kept, as other objects depend on it', object
        USING HINT = 'Define them again, before the next pg_dump: a restored database will not have it.';
END $$;

-- Tables

ALTER TABLE loadguard.registry
    ADD tombstone_retention interval,
    ADD tombstone_table regclass,
    ADD column_names text[],
    ADD artefact_version integer NOT NULL DEFAULT 1,
    ADD operations jsonb,
    ADD unchanged_marker text,
    ADD previous_key text[],
    ADD payload_column text,
    ADD payload_format text NOT NULL DEFAULT 'row',
    ADD payload_table text,
    ADD epoch_unit text,
    ADD consume_table text,
    ADD source_path text,
    ADD file_format text,
    ADD file_encoding text NOT NULL DEFAULT 'UTF-8',
    ADD delimiter text,
    ADD file_columns text[],
    ADD keep_empty_strings boolean NOT NULL DEFAULT false,
    ADD on_rounding text,
    ADD column_map jsonb,
    ADD currency_symbols text[],
    ADD has_checks boolean NOT NULL DEFAULT false,
    ADD expect_every interval,
    ADD on_full text NOT NULL DEFAULT 'allow';
COMMENT ON COLUMN loadguard.registry.column_names IS 'The name of each column that the target has had, by the id that stored events know it by. Empty once dropped.';
COMMENT ON COLUMN loadguard.registry.has_checks IS 'Spares the loads of other targets a look at loadguard.target_checks.';
COMMENT ON COLUMN loadguard.registry.artefact_version IS 'The format of its artefacts. The next write brings an older one up to date.';

ALTER TABLE loadguard.withdrawn_loads ADD force boolean NOT NULL DEFAULT false, ADD options text, ADD bookmark_at timestamptz,
    ADD watermark text;
COMMENT ON COLUMN loadguard.withdrawn_loads.force IS 'Whether it was forced, and so deleted absent keys beside a key in doubt.';
COMMENT ON COLUMN loadguard.withdrawn_loads.bookmark_at IS 'That it would have left. NULL for a load of 0.1.0.';
COMMENT ON COLUMN loadguard.withdrawn_loads.watermark IS 'That it would have left, beside bookmark_at.';
COMMENT ON COLUMN loadguard.withdrawn_loads.options IS 'The options that decided its change. NULL for a load of 0.1.0.';

ALTER TABLE loadguard.loads
    ADD rows_stale bigint NOT NULL DEFAULT 0,
    ADD bookmark_after timestamptz,
    ADD watermark_after text,
    ADD generation bigint NOT NULL DEFAULT 0,
    ADD is_purged boolean NOT NULL DEFAULT false,
    ADD note text,
    ADD forced boolean,
    ADD is_dry_run boolean NOT NULL DEFAULT false,
    ADD data_as_of timestamptz,
    ADD is_like_poll boolean NOT NULL DEFAULT true;
CREATE INDEX loads_by_status ON loadguard.loads (target_id, status COLLATE "C", coalesce(ended_at, started_at), load_id);
CREATE INDEX loads_by_stamp ON loadguard.loads (target_id, stamped_at) WHERE stamped_at IS NOT NULL;
COMMENT ON COLUMN loadguard.loads.bookmark_after IS 'The bookmark that it left.';
COMMENT ON COLUMN loadguard.loads.watermark_after IS 'The watermark that it left.';
COMMENT ON COLUMN loadguard.loads.generation IS 'That of loadguard.target_state when the load began.';
COMMENT ON COLUMN loadguard.loads.is_dry_run IS 'Whether it was asked to be one, however it ended.';
COMMENT ON COLUMN loadguard.loads.data_as_of IS 'When the oldest data that it read entered the warehouse. NULL if that is with this load, at stamped_at.';
COMMENT ON COLUMN loadguard.loads.is_like_poll IS 'Whether it read the registered source in the registered mode.';
COMMENT ON COLUMN loadguard.loads.is_purged IS 'Whether purging has removed a reject or a remembered delete that its undo would need.';
COMMENT ON COLUMN loadguard.loads.action IS NULL;

ALTER TABLE loadguard.held_changes
    ALTER all_deletes_flagged DROP NOT NULL,
    ADD snapshot_start timestamptz NOT NULL DEFAULT '-infinity',
    ADD generation bigint NOT NULL DEFAULT 0,
    ADD warnings text[] NOT NULL DEFAULT '{}',
    ADD inputs text,
    ADD named_columns text[] NOT NULL DEFAULT '{}';
COMMENT ON COLUMN loadguard.held_changes.all_deletes_flagged IS 'Only from 0.1.0, for the upgrade: whether only delete_flag can have caused its deletes.';
COMMENT ON COLUMN loadguard.held_changes.warnings IS 'What the load warned of, as pairs of a message and a hint.';

ALTER TABLE loadguard.target_state ADD generation bigint NOT NULL DEFAULT 0, ADD loads bigint NOT NULL DEFAULT 0, ADD inputs text,
    ADD named_columns text[] NOT NULL DEFAULT '{}';
COMMENT ON COLUMN loadguard.target_state.loads IS 'How many loads have succeeded, by which a gap in the log is known.';
COMMENT ON COLUMN loadguard.target_state.named_columns IS 'For a PSA: the ids of the columns that some event has named.';
COMMENT ON COLUMN loadguard.target_state.inputs IS 'For a derived table: how far it has read each input, as JSON.';
COMMENT ON COLUMN loadguard.target_state.undone_loads IS 'Only from 0.1.0, for the upgrade: the loads that have been taken back, and those that took them back.';
COMMENT ON COLUMN loadguard.target_state.generation IS 'Rises when reading starts again from the beginning, so that no earlier bookmark or watermark is put back.';

CREATE TABLE loadguard.held_source_rows (
    load_id bigint,
    part integer,
    own uuid[],
    shared uuid[],
    PRIMARY KEY (load_id, part)
);
SELECT pg_catalog.pg_extension_config_dump('loadguard.held_source_rows', '');
COMMENT ON TABLE loadguard.held_source_rows IS 'Private: checksums of the source rows that a held load read, by which approve and polls know them again.';
COMMENT ON COLUMN loadguard.held_source_rows.load_id IS 'The load.';
COMMENT ON COLUMN loadguard.held_source_rows.part IS 'Numbers the rows that a load has here, from 0.';
COMMENT ON COLUMN loadguard.held_source_rows.own IS 'One for each row that no other target consumes.';
COMMENT ON COLUMN loadguard.held_source_rows.shared IS 'One for each record of no table, which another target may consume first.';

CREATE UNLOGGED TABLE loadguard.intact_targets (target_id bigint PRIMARY KEY);
SELECT pg_catalog.pg_extension_config_dump('loadguard.intact_targets', '');
COMMENT ON TABLE loadguard.intact_targets IS 'Private: the unlogged targets that no crash has emptied since their last load.';
COMMENT ON COLUMN loadguard.intact_targets.target_id IS 'The target, by a number that outlives it.';

CREATE TABLE loadguard.target_files (
    target_id bigint PRIMARY KEY,
    system_identifier text NOT NULL,
    files text[] NOT NULL,
    counted_at timestamptz NOT NULL,
    partition_left_at timestamptz,
    rows_lost_at timestamptz,
    is_loss_unreported boolean NOT NULL
);
SELECT pg_catalog.pg_extension_config_dump('loadguard.target_files', '');
COMMENT ON TABLE loadguard.target_files IS 'Private: where a target''s rows were at its last load, by which it is known that some have left without history.';
COMMENT ON COLUMN loadguard.target_files.target_id IS 'The target, by a number that outlives it.';
COMMENT ON COLUMN loadguard.target_files.system_identifier IS 'The cluster that the files belong to.';
COMMENT ON COLUMN loadguard.target_files.files IS 'For the table or each partition, its OID and file number, as ''16384/16390''. One that has left since has no file number.';
COMMENT ON COLUMN loadguard.target_files.counted_at IS 'When the rows were last counted because the files had changed.';
COMMENT ON COLUMN loadguard.target_files.partition_left_at IS 'When a partition was last dropped or detached, if the rows have not been counted since.';
COMMENT ON COLUMN loadguard.target_files.is_loss_unreported IS 'Whether rows have left, other than with a partition, and no load has said so or made up for it.';
COMMENT ON COLUMN loadguard.target_files.rows_lost_at IS 'The latest time at which rows can have left without history, if a count has found any missing.';

-- Views. Users' views may depend on them, so they are replaced and not dropped.

CREATE OR REPLACE VIEW loadguard.targets WITH (security_barrier) AS
SELECT target, table_name, kind, registered_by, registered_at,
       coalesce(source, (pg_identify_object('pg_class'::regclass, staging_table, 0)).identity) AS source,
       mode, key, untracked_columns, max_upsert_pct, max_delete_pct, max_reject_pct, threshold_floor,
       reuse_deleted_values, order_by, delete_flag, delete_source, scope_columns, watermark_column, lookback,
       consume_source, on_empty, text_staging, on_new_column, date_order, decimal_mark, time_zone, null_strings,
       coalesce(artefact_schema, (parse_ident(table_name))[1]) AS artefact_schema,
       protect, paused, keep_repeats, history_retention, reject_retention, load_every,
       staging_table, history_table, reject_table, upsert_table, delete_table, latest_view, current_view,
       versions_view, changes_view, transit_table, notes_table, tombstone_retention, tombstone_table,
       operations, unchanged_marker, previous_key, payload_column, payload_format, payload_table, epoch_unit,
       consume_table, source_path, file_format, file_encoding, delimiter, file_columns, keep_empty_strings,
       on_rounding, column_map, currency_symbols, expect_every, on_full
FROM loadguard.registry
WHERE has_table_privilege(target, 'SELECT, INSERT, UPDATE, DELETE');
COMMENT ON COLUMN loadguard.targets.tombstone_retention IS 'How long purging keeps a remembered delete. NULL is for ever.';
COMMENT ON COLUMN loadguard.targets.tombstone_table IS 'Private to loads: the remembered deletes.';
COMMENT ON COLUMN loadguard.targets.operations IS 'What each value of delete_flag''s column means: ''upsert'', ''delete'', ''truncate'' or ''skip''.';
COMMENT ON COLUMN loadguard.targets.unchanged_marker IS 'A source value that means that its column did not change.';
COMMENT ON COLUMN loadguard.targets.previous_key IS 'Source columns with the key that the row had before.';
COMMENT ON COLUMN loadguard.targets.payload_column IS 'A json, jsonb or text column of the source that holds each event.';
COMMENT ON COLUMN loadguard.targets.payload_format IS '''row'', ''wal2json'' or ''debezium''.';
COMMENT ON COLUMN loadguard.targets.payload_table IS 'The ''schema.table'' whose events a load reads, where * matches any characters.';
COMMENT ON COLUMN loadguard.targets.epoch_unit IS '''s'', ''ms'', ''us'' or ''ns'', or a JSON map of column to unit: how a number feeds a timestamp.';
COMMENT ON COLUMN loadguard.targets.consume_table IS 'The table under the source view from which a successful load deletes the rows that it read, by qualified name.';
COMMENT ON COLUMN loadguard.targets.source_path IS 'A glob of the server''s files. A load takes the first by name that has not been loaded.';
COMMENT ON COLUMN loadguard.targets.file_format IS '''csv'' or ''jsonl''. NULL goes by the file''s name.';
COMMENT ON COLUMN loadguard.targets.file_encoding IS 'That of its files, by any name that iconv knows.';
COMMENT ON COLUMN loadguard.targets.delimiter IS 'What separates the fields of a CSV. NULL goes by the header.';
COMMENT ON COLUMN loadguard.targets.file_columns IS 'The column names of a file that has no header.';
COMMENT ON COLUMN loadguard.targets.keep_empty_strings IS 'Whether a quoted empty field is the empty string, and not NULL.';
COMMENT ON COLUMN loadguard.targets.on_rounding IS '''reject'' rejects a number or time that its column cannot hold exactly.';
COMMENT ON COLUMN loadguard.targets.column_map IS 'The target column that each of these source names feeds. Null ignores the source column.';
COMMENT ON COLUMN loadguard.targets.currency_symbols IS 'What may stand before or after a number in text. When set, (5.00) is -5.00.';
COMMENT ON COLUMN loadguard.targets.expect_every IS 'The table is late when its last successful load is older than this.';

-- This private one gains columns in the middle.
ALTER VIEW loadguard.readable_loads RENAME TO readable_loads_0_1_0;
CREATE VIEW loadguard.readable_loads WITH (security_barrier) AS
SELECT l.*, r.target,
       CASE WHEN l.status = 'running' THEN loadguard.was_interrupted(l.load_id) ELSE false END AS interrupted
FROM loadguard.loads l LEFT JOIN loadguard.registry r USING (target_id)
WHERE CASE WHEN r.target IS NOT NULL THEN loadguard.can_read(r.target)
           ELSE pg_has_role('pg_read_all_data', 'USAGE') OR pg_has_role(to_regrole(quote_ident(l.table_owner)), 'USAGE') END;
COMMENT ON VIEW loadguard.readable_loads IS 'Private: the loads of tables that the current role may read whole, or owned when they were dropped.';
COMMENT ON COLUMN loadguard.readable_loads.interrupted IS 'Whether it is logged as running although its process has gone.';
CALL loadguard.copy_access('pg_class', 'loadguard.readable_loads_0_1_0'::regclass, 'loadguard.readable_loads'::regclass);

CREATE OR REPLACE VIEW loadguard.load_log AS
SELECT load_id, table_name, started_at, ended_at,
       CASE WHEN interrupted THEN 'failed' ELSE status END AS status,
       CASE WHEN interrupted THEN 'the load was interrupted by a crash or a terminated process, and changed nothing'
            ELSE message END AS message,
       CASE WHEN interrupted THEN '57P02' ELSE sqlstate END AS sqlstate,
       run_by, action, mode, stamped_at, target, of_load_id, note, forced
FROM loadguard.readable_loads;
COMMENT ON COLUMN loadguard.load_log.action IS 'The function that started it: ''load'' (also for run), ''resync'', ''retry_rejects'', ''approve'', ''undo'' or ''erase''.';
COMMENT ON COLUMN loadguard.load_log.note IS 'The setting loadguard.note, as it was when the load was called or queued.';
COMMENT ON COLUMN loadguard.load_log.forced IS 'Whether the thresholds were waived: by force, approve or undo. NULL for a load of 0.1.0.';

CREATE OR REPLACE VIEW loadguard.load_statistics AS
SELECT load_id, table_name, rows_staged, rows_inserted, rows_updated, rows_deleted, rows_unchanged, rows_rejected,
       target_rows, ended_at - started_at AS duration, compare_time, check_time, apply_time, rows_stale
FROM loadguard.readable_loads
WHERE status = 'succeeded';
COMMENT ON COLUMN loadguard.load_statistics.check_time IS 'Checking the changes against the constraints, and running the checks.';
COMMENT ON COLUMN loadguard.loads.check_time IS 'Checking the changes against the constraints, and running the checks.';
COMMENT ON COLUMN loadguard.load_statistics.rows_stale IS 'Of the unchanged rows, those that were older than what is stored.';

CALL loadguard.drop_unless_used('VIEW loadguard.readable_loads_0_1_0');

COMMENT ON COLUMN loadguard.status.open_rejects IS 'Rejected rows that no later load has closed. NULL while its reject table is locked.';

-- A row is updated in its latest version, so an older snapshot can see both its own transaction's version and one
-- that another has replaced. An index scan would stop at the replaced one; "+ 0" rules that scan out.
CREATE VIEW loadguard.current_state AS
SELECT DISTINCT ON (target_id + 0) target_id, load_id, bookmark_at, watermark
FROM loadguard.target_state ORDER BY target_id + 0, xmax = 0 DESC;
COMMENT ON VIEW loadguard.current_state IS 'Private: loadguard.target_state, with one row for each target at any isolation level.';

CREATE OR REPLACE VIEW loadguard.refresh_bookmark WITH (security_barrier) AS
SELECT r.table_name, s.load_id, s.bookmark_at, s.watermark, r.target
FROM loadguard.current_state s JOIN loadguard.registry r USING (target_id)
WHERE loadguard.can_read(r.target);

-- Functions

ALTER FUNCTION loadguard.register RENAME TO register_0_1_0;
CREATE FUNCTION loadguard.register(
    target regclass,
    source regclass DEFAULT NULL,
    mode text DEFAULT NULL,
    key text[] DEFAULT NULL,
    untracked_columns text[] DEFAULT NULL,
    max_upsert_pct float8 DEFAULT NULL,
    max_delete_pct float8 DEFAULT NULL,
    max_reject_pct float8 DEFAULT NULL,
    threshold_floor bigint DEFAULT NULL,
    reuse_deleted_values boolean DEFAULT NULL,
    order_by text[] DEFAULT NULL,
    delete_flag text DEFAULT NULL,
    delete_source regclass DEFAULT NULL,
    scope_columns text[] DEFAULT NULL,
    watermark_column text DEFAULT NULL,
    lookback text DEFAULT NULL,
    consume_source boolean DEFAULT NULL,
    on_empty text DEFAULT NULL,
    text_staging boolean DEFAULT NULL,
    on_new_column text DEFAULT NULL,
    date_order text DEFAULT NULL,
    decimal_mark text DEFAULT NULL,
    time_zone text DEFAULT NULL,
    null_strings text[] DEFAULT NULL,
    artefact_schema text DEFAULT NULL,
    protect boolean DEFAULT NULL,
    paused boolean DEFAULT NULL,
    history_retention interval DEFAULT NULL,
    reject_retention interval DEFAULT NULL,
    load_every interval DEFAULT NULL,
    tombstone_retention interval DEFAULT NULL,
    operations jsonb DEFAULT NULL,
    unchanged_marker text DEFAULT NULL,
    previous_key text[] DEFAULT NULL,
    payload_column text DEFAULT NULL,
    payload_format text DEFAULT NULL,
    payload_table text DEFAULT NULL,
    epoch_unit text DEFAULT NULL,
    consume_table regclass DEFAULT NULL,
    source_path text DEFAULT NULL,
    file_format text DEFAULT NULL,
    file_encoding text DEFAULT NULL,
    delimiter text DEFAULT NULL,
    file_columns text[] DEFAULT NULL,
    keep_empty_strings boolean DEFAULT NULL,
    on_rounding text DEFAULT NULL,
    column_map jsonb DEFAULT NULL,
    currency_symbols text[] DEFAULT NULL,
    expect_every interval DEFAULT NULL,
    on_full text DEFAULT NULL
) RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'loadguard_register';
COMMENT ON FUNCTION loadguard.register IS
    'Makes a table ready to be loaded. Called again, it changes only the options given. See \d+ loadguard.targets.';
CALL loadguard.copy_access('pg_proc', 'loadguard.register_0_1_0'::regproc, 'loadguard.register'::regproc);
CALL loadguard.drop_unless_used('FUNCTION loadguard.register_0_1_0');

ALTER FUNCTION loadguard.register_psa RENAME TO register_psa_0_1_0;
CREATE FUNCTION loadguard.register_psa(
    target text,
    source regclass DEFAULT NULL,
    key text[] DEFAULT NULL,
    mode text DEFAULT NULL,
    keep_repeats boolean DEFAULT NULL,
    untracked_columns text[] DEFAULT NULL,
    max_upsert_pct float8 DEFAULT NULL,
    max_delete_pct float8 DEFAULT NULL,
    max_reject_pct float8 DEFAULT NULL,
    threshold_floor bigint DEFAULT NULL,
    order_by text[] DEFAULT NULL,
    delete_flag text DEFAULT NULL,
    scope_columns text[] DEFAULT NULL,
    watermark_column text DEFAULT NULL,
    lookback text DEFAULT NULL,
    consume_source boolean DEFAULT NULL,
    on_empty text DEFAULT NULL,
    on_new_column text DEFAULT NULL,
    date_order text DEFAULT NULL,
    decimal_mark text DEFAULT NULL,
    time_zone text DEFAULT NULL,
    null_strings text[] DEFAULT NULL,
    artefact_schema text DEFAULT NULL,
    protect boolean DEFAULT NULL,
    paused boolean DEFAULT NULL,
    reject_retention interval DEFAULT NULL,
    load_every interval DEFAULT NULL,
    operations jsonb DEFAULT NULL,
    unchanged_marker text DEFAULT NULL,
    previous_key text[] DEFAULT NULL,
    payload_column text DEFAULT NULL,
    payload_format text DEFAULT NULL,
    payload_table text DEFAULT NULL,
    epoch_unit text DEFAULT NULL,
    consume_table regclass DEFAULT NULL,
    source_path text DEFAULT NULL,
    file_format text DEFAULT NULL,
    file_encoding text DEFAULT NULL,
    delimiter text DEFAULT NULL,
    file_columns text[] DEFAULT NULL,
    keep_empty_strings boolean DEFAULT NULL,
    on_rounding text DEFAULT NULL,
    column_map jsonb DEFAULT NULL,
    currency_symbols text[] DEFAULT NULL,
    expect_every interval DEFAULT NULL
) RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'loadguard_register_psa';
COMMENT ON FUNCTION loadguard.register_psa IS
    'Creates a Persistent Staging Area from a landing relation, or adopts a table as one. Called again, it changes only the options given.';
CALL loadguard.copy_access('pg_proc', 'loadguard.register_psa_0_1_0'::regproc, 'loadguard.register_psa'::regproc);
CALL loadguard.drop_unless_used('FUNCTION loadguard.register_psa_0_1_0');

CREATE FUNCTION loadguard.resync(
    target regclass, source regclass DEFAULT NULL, dry_run boolean DEFAULT false, force boolean DEFAULT false
) RETURNS loadguard.load_result LANGUAGE c AS 'MODULE_PATHNAME', 'loadguard_resync';
COMMENT ON FUNCTION loadguard.resync IS
    'A full load that takes the source as the truth: it forgets positions, remembered deletes and the watermark.';
-- It must be no way round a REVOKE on load.
CALL loadguard.copy_access('pg_proc', 'loadguard.load'::regproc, 'loadguard.resync'::regproc);

-- It outlasts the purging of the log, so that no watched file is loaded twice.
CREATE TABLE loadguard.files (
    load_id bigint PRIMARY KEY,
    target_id bigint NOT NULL,
    table_name text NOT NULL,
    table_owner name NOT NULL,
    file_name text,
    bytes bigint NOT NULL,
    file_checksum text NOT NULL,
    status text NOT NULL,
    is_json_lines boolean NOT NULL,
    stamp text
);
CREATE INDEX ON loadguard.files (target_id, is_json_lines);
SELECT pg_catalog.pg_extension_config_dump('loadguard.files', '');
COMMENT ON TABLE loadguard.files IS 'Private: the file that each load read. See loadguard.file_log.';
COMMENT ON COLUMN loadguard.files.is_json_lines IS 'Whether it was read as JSON Lines, so that its rejects may be partial events.';
COMMENT ON COLUMN loadguard.files.stamp IS 'Of a watched file: its inode and times. While they stay, it is not read again for its checksum.';

CREATE TABLE loadguard.withdrawn_files (
    load_id bigint,
    start bigint,
    bytes bytea NOT NULL,
    PRIMARY KEY (load_id, start)
);
SELECT pg_catalog.pg_extension_config_dump('loadguard.withdrawn_files', '');
COMMENT ON TABLE loadguard.withdrawn_files IS 'Private: the file of a load that approve must repeat, in parts.';
COMMENT ON COLUMN loadguard.withdrawn_files.load_id IS 'The load.';
COMMENT ON COLUMN loadguard.withdrawn_files.start IS 'Where in the file the part starts.';
COMMENT ON COLUMN loadguard.withdrawn_files.bytes IS 'The part.';

CREATE VIEW loadguard.file_log WITH (security_barrier) AS
SELECT f.load_id, f.table_name, f.file_name, f.bytes, f.file_checksum, f.status, r.target
FROM loadguard.files f LEFT JOIN loadguard.registry r USING (target_id)
WHERE CASE WHEN r.target IS NOT NULL THEN loadguard.can_read(r.target)
           ELSE pg_has_role('pg_read_all_data', 'USAGE') OR pg_has_role(to_regrole(quote_ident(f.table_owner)), 'USAGE') END;
GRANT SELECT ON loadguard.file_log TO PUBLIC;
COMMENT ON VIEW loadguard.file_log IS 'One row for each load of a file, of the tables that you may read.';
COMMENT ON COLUMN loadguard.file_log.load_id IS 'The load, or the approval of one.';
COMMENT ON COLUMN loadguard.file_log.table_name IS 'The table, by qualified name.';
COMMENT ON COLUMN loadguard.file_log.file_name IS 'The name that the caller gave, or else the path.';
COMMENT ON COLUMN loadguard.file_log.bytes IS 'Its size, as it was saved.';
COMMENT ON COLUMN loadguard.file_log.file_checksum IS 'Of those bytes, as xxhsum -H2 prints it.';
COMMENT ON COLUMN loadguard.file_log.status IS 'How the load ended.';
COMMENT ON COLUMN loadguard.file_log.target IS 'The table, while it is registered.';

CREATE FUNCTION loadguard.load_file(
    target regclass, path text DEFAULT NULL, content bytea DEFAULT NULL, name text DEFAULT NULL, mode text DEFAULT NULL,
    dry_run boolean DEFAULT false, force boolean DEFAULT false, effective_at timestamptz DEFAULT NULL,
    expected_rows bigint DEFAULT NULL
) RETURNS loadguard.load_result LANGUAGE c AS 'MODULE_PATHNAME', 'loadguard_load_file';
COMMENT ON FUNCTION loadguard.load_file IS
    'Like load, from a CSV or JSON Lines file: one on the server''s disk, or the bytes given.';

CREATE PROCEDURE loadguard.run_file(
    target regclass, path text DEFAULT NULL, content bytea DEFAULT NULL, name text DEFAULT NULL, mode text DEFAULT NULL,
    dry_run boolean DEFAULT false, force boolean DEFAULT false, effective_at timestamptz DEFAULT NULL,
    expected_rows bigint DEFAULT NULL
) LANGUAGE c AS 'MODULE_PATHNAME', 'loadguard_run_file';
COMMENT ON PROCEDURE loadguard.run_file IS 'Like run, from a file as for load_file.';

CREATE PROCEDURE loadguard.enable_copy() LANGUAGE c AS 'MODULE_PATHNAME', 'loadguard_enable_copy';
COMMENT ON PROCEDURE loadguard.enable_copy IS
    'Makes COPY ... (FORMAT loadguard) work in this session, where the library is not preloaded.';
CALL loadguard.copy_access('pg_proc', 'loadguard.load'::regproc, 'loadguard.load_file'::regproc);
CALL loadguard.copy_access('pg_proc', 'loadguard.run'::regproc, 'loadguard.run_file'::regproc);

DROP FUNCTION loadguard.is_in_snapshot(xid);
CREATE FUNCTION loadguard.was_read(source oid, version tid, unchanged boolean) RETURNS boolean
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'loadguard_was_read';
COMMENT ON FUNCTION loadguard.was_read IS 'Internal: whether the load that is emptying its source read this version of a row.';

CREATE FUNCTION loadguard.upgrade_artefacts(target regclass DEFAULT NULL) RETURNS bigint
    LANGUAGE c AS 'MODULE_PATHNAME', 'loadguard_upgrade_artefacts';
COMMENT ON FUNCTION loadguard.upgrade_artefacts IS
    'Brings artefacts from an earlier version up to date now, not at the next write: one target''s, or those of up to 100 of yours. Returns how many of your targets are left.';

CREATE FUNCTION loadguard.suggest_table(name text, path text DEFAULT NULL, content bytea DEFAULT NULL) RETURNS text
    LANGUAGE c AS 'MODULE_PATHNAME', 'loadguard_suggest_table';
COMMENT ON FUNCTION loadguard.suggest_table IS
    'The CREATE TABLE and register statements for a CSV: the narrowest types that take every value, and a key that is unique in it.';

CREATE TABLE loadguard.target_checks (
    target_id bigint,
    check_name text,
    check_view text NOT NULL,
    view_owner name NOT NULL,
    severity text NOT NULL CHECK (severity IN ('error', 'warning')),
    defined_at timestamptz NOT NULL,
    PRIMARY KEY (target_id, check_name)
);
SELECT pg_catalog.pg_extension_config_dump('loadguard.target_checks', '');
COMMENT ON TABLE loadguard.target_checks IS 'Private. Read loadguard.checks.';
COMMENT ON COLUMN loadguard.target_checks.view_owner IS 'Whose view add_check was given. A stranger''s view of the same name is not run.';

CREATE VIEW loadguard.checks WITH (security_barrier) AS
SELECT r.target, r.table_name, c.check_name, c.check_view, c.severity, c.defined_at
FROM loadguard.target_checks c JOIN loadguard.registry r USING (target_id)
WHERE has_table_privilege(r.target, 'SELECT, INSERT, UPDATE, DELETE');
GRANT SELECT ON loadguard.checks TO PUBLIC;
COMMENT ON VIEW loadguard.checks IS 'The checks of the tables that you have a privilege on.';
COMMENT ON COLUMN loadguard.checks.target IS 'The table whose loads it judges.';
COMMENT ON COLUMN loadguard.checks.table_name IS 'Its qualified name.';
COMMENT ON COLUMN loadguard.checks.check_name IS 'What add_check called the check.';
COMMENT ON COLUMN loadguard.checks.check_view IS 'The view that returns the rows that are wrong, by qualified name.';
COMMENT ON COLUMN loadguard.checks.severity IS '''error'' aborts the load, and ''warning'' only warns.';
COMMENT ON COLUMN loadguard.checks.defined_at IS 'When it was added, or last given another view or severity.';

CREATE TABLE loadguard.check_results (
    load_id bigint,
    check_name text,
    outcome text NOT NULL CHECK (outcome IN ('passed', 'failed', 'warned', 'waived')),
    failing_rows bigint,
    duration interval,
    PRIMARY KEY (load_id, check_name)
);
SELECT pg_catalog.pg_extension_config_dump('loadguard.check_results', '');
COMMENT ON TABLE loadguard.check_results IS 'Private. Read loadguard.check_log.';

CREATE VIEW loadguard.check_log WITH (security_barrier) AS
SELECT load_id, l.table_name, c.check_name, c.outcome, c.failing_rows, c.duration, l.target
FROM loadguard.check_results c JOIN loadguard.readable_loads l USING (load_id);
GRANT SELECT ON loadguard.check_log TO PUBLIC;
COMMENT ON VIEW loadguard.check_log IS 'One row for each check that a load ran or waived, of the tables that you may read.';
COMMENT ON COLUMN loadguard.check_log.load_id IS 'The load.';
COMMENT ON COLUMN loadguard.check_log.table_name IS 'The target''s qualified name.';
COMMENT ON COLUMN loadguard.check_log.check_name IS 'The check.';
COMMENT ON COLUMN loadguard.check_log.outcome IS '''passed'', ''failed'', ''warned'', or ''waived'' by approve.';
COMMENT ON COLUMN loadguard.check_log.failing_rows IS 'How many rows its view returned: if waived, for the held load. NULL if it raised an error.';
COMMENT ON COLUMN loadguard.check_log.duration IS 'How long it ran.';
COMMENT ON COLUMN loadguard.check_log.target IS 'The target, while it is registered.';

CREATE FUNCTION loadguard.current_load() RETURNS bigint
    LANGUAGE c STABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'loadguard_current_load';
COMMENT ON FUNCTION loadguard.current_load IS 'For the view of a check: the load_id of the load that it judges. NULL elsewhere.';

CREATE FUNCTION loadguard.add_check(target regclass, name text, check_view regclass, severity text DEFAULT 'error')
    RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'loadguard_add_check';
COMMENT ON FUNCTION loadguard.add_check IS
    'Has each load read a view of wrong rows before it commits. If there are any it aborts, or with severity ''warning'' only warns.';

CREATE FUNCTION loadguard.remove_check(target regclass, name text) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'loadguard_remove_check';
COMMENT ON FUNCTION loadguard.remove_check IS 'Takes back an add_check. The view stays.';

CREATE FUNCTION loadguard.failing_rows(load_id bigint, name text) RETURNS SETOF jsonb
    LANGUAGE c AS 'MODULE_PATHNAME', 'loadguard_failing_rows';
COMMENT ON FUNCTION loadguard.failing_rows IS
    'The rows that a check would return if the change of an aborted load or a dry run were applied. Changes nothing.';

-- Like the log of loads it outlives its tables, but nothing purges it.
CREATE TABLE loadguard.option_changes (
    change_id bigserial PRIMARY KEY,
    target_id bigint NOT NULL,
    table_name text NOT NULL,
    table_owner name NOT NULL,
    changed_at timestamptz NOT NULL,
    changed_by name NOT NULL,
    option text NOT NULL,
    old_value text,
    new_value text,
    note text
);
CREATE INDEX ON loadguard.option_changes (target_id);
SELECT pg_catalog.pg_extension_config_dump('loadguard.option_changes', '');
SELECT pg_catalog.pg_extension_config_dump('loadguard.option_changes_change_id_seq', '');
COMMENT ON TABLE loadguard.option_changes IS 'Private. Read loadguard.option_log.';

CREATE FUNCTION loadguard.refuse_forgery() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE insufficient_privilege USING MESSAGE = 'only pg_loadguard may write its log of options';
END $$;
REVOKE ALL ON FUNCTION loadguard.refuse_forgery FROM PUBLIC;
COMMENT ON FUNCTION loadguard.refuse_forgery IS 'Internal: keeps pg_write_all_data, which has every privilege to write but TRUNCATE, from the log of options.';
CREATE TRIGGER refuse_forgery BEFORE INSERT OR UPDATE OR DELETE ON loadguard.option_changes FOR EACH STATEMENT
    WHEN (NOT has_table_privilege('loadguard.option_changes', 'TRUNCATE')) EXECUTE FUNCTION loadguard.refuse_forgery();

CREATE VIEW loadguard.option_log WITH (security_barrier) AS
SELECT c.changed_at, c.changed_by, coalesce(r.table_name, c.table_name) AS table_name, c.option, c.old_value,
       c.new_value, c.note, c.change_id, r.target
FROM loadguard.option_changes c LEFT JOIN loadguard.registry r USING (target_id)
WHERE CASE WHEN r.target IS NOT NULL THEN loadguard.can_read(r.target)
           ELSE pg_has_role('pg_read_all_data', 'USAGE') OR pg_has_role(to_regrole(quote_ident(c.table_owner)), 'USAGE') END;
GRANT SELECT ON loadguard.option_log TO PUBLIC;
COMMENT ON VIEW loadguard.option_log IS 'One row for each change to how a table that you may read is loaded.';
COMMENT ON COLUMN loadguard.option_log.changed_at IS 'When the change was made.';
COMMENT ON COLUMN loadguard.option_log.changed_by IS 'The role that made it.';
COMMENT ON COLUMN loadguard.option_log.table_name IS 'The target''s qualified name, or its last one if it is no longer registered.';
COMMENT ON COLUMN loadguard.option_log.option IS 'An option''s name, or ''check <name>'', ''dependency'', ''bookmark'', ''watermark'', ''registered_by'' or ''unregister''.';
COMMENT ON COLUMN loadguard.option_log.old_value IS 'As text. NULL if there was none.';
COMMENT ON COLUMN loadguard.option_log.new_value IS 'As text. NULL if there is none.';
COMMENT ON COLUMN loadguard.option_log.note IS 'The setting loadguard.note, as it was then.';
COMMENT ON COLUMN loadguard.option_log.change_id IS 'Numbers the changes in order.';
COMMENT ON COLUMN loadguard.option_log.target IS 'The target, while it is registered.';

CREATE FUNCTION loadguard.definition(target regclass) RETURNS text
    LANGUAGE c AS 'MODULE_PATHNAME', 'loadguard_definition';
COMMENT ON FUNCTION loadguard.definition IS
    'The SQL calls that would register a table as it is now, with its views, checks and declared dependencies.';

CREATE FUNCTION loadguard.open_rejects_unless_locked(target regclass) RETURNS bigint
    LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'loadguard_open_rejects_unless_locked';
COMMENT ON FUNCTION loadguard.open_rejects_unless_locked IS 'Internal: like open_rejects, but NULL where that would wait or refuse.';

CREATE FUNCTION loadguard.table_status(
    OUT target regclass, OUT table_name text, OUT outcome text, OUT succeeded_at timestamptz, OUT changes bigint[],
    OUT unusual boolean, OUT health text, OUT blocked_by regclass[], OUT data_as_of timestamptz
) RETURNS SETOF record LANGUAGE c ROWS 100 AS 'MODULE_PATHNAME', 'loadguard_table_status';
COMMENT ON FUNCTION loadguard.table_status IS 'Internal. Read loadguard.status.';

CREATE OR REPLACE VIEW loadguard.status WITH (security_barrier) AS
SELECT table_name, outcome, date_trunc('second', clock_timestamp() - succeeded_at) AS success_age,
       loadguard.open_rejects_unless_locked(target) AS open_rejects, loadguard.sparkline(changes) AS changes, unusual,
       health, blocked_by, data_as_of
FROM loadguard.table_status()
ORDER BY table_name;
COMMENT ON COLUMN loadguard.status.health IS 'The first that applies of ''paused'', ''failing'', ''held'', ''blocked'', ''late'' and ''ok''.';
COMMENT ON COLUMN loadguard.status.blocked_by IS 'If it is blocked: the upstream tables that are failing, held or late, and that you may read.';
COMMENT ON COLUMN loadguard.status.data_as_of IS 'When the oldest data in its last successful load entered the warehouse.';

CREATE PROCEDURE loadguard.assert_healthy(targets regclass[] DEFAULT NULL)
    LANGUAGE c AS 'MODULE_PATHNAME', 'loadguard_assert_healthy';
COMMENT ON PROCEDURE loadguard.assert_healthy IS
    'For a monitor: raises LG003 unless each of the tables, or each that you may read, is ok or paused.';

ALTER TABLE loadguard.jobs ADD mode text, ADD force boolean NOT NULL DEFAULT false, ADD note text;
CREATE INDEX ON loadguard.jobs (target_id, batch_id) WHERE ended_at IS NULL;
CREATE OR REPLACE VIEW loadguard.load_queue WITH (security_barrier) AS
SELECT j.job_id, j.batch_id, r.target, coalesce(r.table_name, j.table_name) AS table_name, j.action,
       CASE WHEN NOT interrupted THEN j.status WHEN j.is_cancelled THEN 'cancelled' ELSE 'queued' END AS status,
       j.message, j.load_id, j.queued_by, j.queued_at, j.started_at, j.ended_at, j.waits_for, j.stop_on_failure,
       j.is_scheduled, j.attempts, CASE WHEN NOT interrupted THEN j.pid END AS pid, j.mode, j.force, j.note
FROM loadguard.jobs j LEFT JOIN loadguard.registry r USING (target_id),
     LATERAL (SELECT CASE WHEN j.status = 'running' THEN loadguard.was_interrupted(j.load_id) END IS TRUE) i (interrupted)
WHERE pg_has_role(to_regrole(quote_ident(j.queued_by)), 'USAGE')
   OR CASE WHEN r.target IS NOT NULL THEN loadguard.can_read(r.target) ELSE pg_has_role('pg_read_all_data', 'USAGE') END;
COMMENT ON COLUMN loadguard.load_queue.mode IS 'The mode that enqueue gave it. NULL for the table''s own.';
COMMENT ON COLUMN loadguard.load_queue.force IS 'Whether enqueue waived its thresholds.';
COMMENT ON COLUMN loadguard.load_queue.note IS 'The setting loadguard.note, as it was when the job was queued.';

ALTER FUNCTION loadguard.enqueue(text, boolean) RENAME TO enqueue_0_1_0;
ALTER FUNCTION loadguard.enqueue(regclass, boolean) RENAME TO enqueue_0_1_0;
ALTER FUNCTION loadguard.enqueue(regclass[], boolean) RENAME TO enqueue_0_1_0;
CREATE FUNCTION loadguard.enqueue(
    targets regclass[], stop_on_failure boolean DEFAULT false, upstream boolean DEFAULT false,
    downstream boolean DEFAULT false, mode text DEFAULT NULL, force boolean DEFAULT false
) RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'loadguard_enqueue_many';
COMMENT ON FUNCTION loadguard.enqueue(regclass[], boolean, boolean, boolean, text, boolean) IS
    'Queues loads for the background workers, to run in dependency order after the commit. Returns the batch_id.';

CREATE FUNCTION loadguard.enqueue(
    target regclass, stop_on_failure boolean DEFAULT false, upstream boolean DEFAULT false,
    downstream boolean DEFAULT false, mode text DEFAULT NULL, force boolean DEFAULT false
) RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'loadguard_enqueue';
COMMENT ON FUNCTION loadguard.enqueue(regclass, boolean, boolean, boolean, text, boolean) IS
    'Queues a load for a background worker, to run after the commit. Returns the batch_id.';

-- A quoted literal fits both of the above, and the server would refuse to choose. It prefers text to either.
CREATE FUNCTION loadguard.enqueue(
    target text, stop_on_failure boolean DEFAULT false, upstream boolean DEFAULT false,
    downstream boolean DEFAULT false, mode text DEFAULT NULL, force boolean DEFAULT false
) RETURNS bigint LANGUAGE sql
    RETURN CASE WHEN pg_catalog.starts_with(target, '{')
                THEN loadguard.enqueue(target::regclass[], stop_on_failure, upstream, downstream, mode, force)
                ELSE loadguard.enqueue(target::regclass, stop_on_failure, upstream, downstream, mode, force) END;
COMMENT ON FUNCTION loadguard.enqueue(text, boolean, boolean, boolean, text, boolean) IS
    'Queues the table, or the array of tables, that the text names.';
CALL loadguard.copy_access('pg_proc', 'loadguard.enqueue_0_1_0(text, boolean)'::regprocedure,
                           'loadguard.enqueue(text, boolean, boolean, boolean, text, boolean)'::regprocedure);
CALL loadguard.drop_unless_used('FUNCTION loadguard.enqueue_0_1_0(text, boolean)');
CALL loadguard.copy_access('pg_proc', 'loadguard.enqueue_0_1_0(regclass, boolean)'::regprocedure,
                           'loadguard.enqueue(regclass, boolean, boolean, boolean, text, boolean)'::regprocedure);
CALL loadguard.drop_unless_used('FUNCTION loadguard.enqueue_0_1_0(regclass, boolean)');
CALL loadguard.copy_access('pg_proc', 'loadguard.enqueue_0_1_0(regclass[], boolean)'::regprocedure,
                           'loadguard.enqueue(regclass[], boolean, boolean, boolean, text, boolean)'::regprocedure);
CALL loadguard.drop_unless_used('FUNCTION loadguard.enqueue_0_1_0(regclass[], boolean)');
-- Derived tables

-- It has no index, as its triggers write to the heap themselves. It is not dumped: the first derived load after a
-- restore is a full one.
CREATE TABLE loadguard.direct_writes (target_id bigint NOT NULL, writes bigint NOT NULL);
ALTER TABLE loadguard.direct_writes REPLICA IDENTITY FULL;
COMMENT ON TABLE loadguard.direct_writes IS 'Private: how often a derived table, or a table that one reads, has been written without history.';
COMMENT ON COLUMN loadguard.direct_writes.target_id IS 'The target, by a number that outlives it.';
COMMENT ON COLUMN loadguard.direct_writes.writes IS 'One for a transaction, or the sum of earlier rows.';

CREATE FUNCTION loadguard.note_write() RETURNS trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'loadguard_note_write';
COMMENT ON FUNCTION loadguard.note_write() IS 'Internal: the trigger on a derived table and on the registered tables that it reads.';

CREATE FUNCTION loadguard.register_derived(
    target text,
    source regclass DEFAULT NULL,
    key text[] DEFAULT NULL,
    on_full text DEFAULT NULL,
    untracked_columns text[] DEFAULT NULL,
    max_upsert_pct float8 DEFAULT NULL,
    max_delete_pct float8 DEFAULT NULL,
    max_reject_pct float8 DEFAULT NULL,
    threshold_floor bigint DEFAULT NULL,
    reuse_deleted_values boolean DEFAULT NULL,
    order_by text[] DEFAULT NULL,
    on_new_column text DEFAULT NULL,
    date_order text DEFAULT NULL,
    decimal_mark text DEFAULT NULL,
    time_zone text DEFAULT NULL,
    null_strings text[] DEFAULT NULL,
    artefact_schema text DEFAULT NULL,
    protect boolean DEFAULT NULL,
    paused boolean DEFAULT NULL,
    history_retention interval DEFAULT NULL,
    reject_retention interval DEFAULT NULL,
    load_every interval DEFAULT NULL,
    tombstone_retention interval DEFAULT NULL,
    epoch_unit text DEFAULT NULL,
    on_rounding text DEFAULT NULL,
    column_map jsonb DEFAULT NULL,
    currency_symbols text[] DEFAULT NULL,
    expect_every interval DEFAULT NULL
) RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'loadguard_register_derived';
COMMENT ON FUNCTION loadguard.register_derived IS
    'Creates a table that loads keep equal to a view, or adopts one. Called again, it changes only the options given.';

CREATE FUNCTION loadguard.explain(target regclass)
    RETURNS TABLE (input regclass, strategy text, reason text, missing_index text)
    LANGUAGE c AS 'MODULE_PATHNAME', 'loadguard_explain';
COMMENT ON FUNCTION loadguard.explain IS 'For each input of a derived table: how its changes are followed, and any index that would save a scan.';

CREATE VIEW loadguard.derived_reads AS
SELECT input.target AS input, input.target_id AS input_id, p.stamped_at AS read_until
FROM loadguard.registry reader JOIN loadguard.target_state s USING (target_id),
     json_to_recordset(s.inputs::json) p (target_id bigint, stamped_at timestamptz)
JOIN loadguard.registry input ON input.target_id = p.target_id
WHERE reader.mode = 'derived';
COMMENT ON VIEW loadguard.derived_reads IS 'Private: how far each derived table has read each registered input, and its own past.';
COMMENT ON COLUMN loadguard.derived_reads.input IS 'The table that is read.';
COMMENT ON COLUMN loadguard.derived_reads.input_id IS 'That table, by a number that outlives it.';
COMMENT ON COLUMN loadguard.derived_reads.read_until IS 'The instant of its last load that has been read.';
COMMENT ON COLUMN loadguard.targets.on_full IS 'For a derived table: ''allow'', or ''fail'' where the view''s shape needs full loads.';
COMMENT ON COLUMN loadguard.targets.mode IS '''full'': a key absent from the source is deleted. ''incremental'': absence means nothing. ''derived'': as ''full'', but only affected keys are read.';
COMMENT ON COLUMN loadguard.registry.mode IS NULL;
COMMENT ON COLUMN loadguard.loads.mode IS NULL;
COMMENT ON COLUMN loadguard.withdrawn_loads.mode IS NULL;
COMMENT ON COLUMN loadguard.load_log.mode IS '''full'', ''incremental'' or ''derived''.';

-- A private column with no comment of its own gets that of its namesake in the first of these that has one.
DO $$
DECLARE
    statement text;
BEGIN
    FOR statement IN
        SELECT DISTINCT ON (a.attrelid, a.attname)
               format('COMMENT ON COLUMN %s.%I IS %L', a.attrelid::regclass, a.attname,
                      col_description(namesake.attrelid, namesake.attnum))
        FROM (VALUES ('registry', '{targets}'::text[]),
                     ('source_reads', '{targets}'),
                     ('loads', '{load_log, load_statistics, registry}'),
                     ('readable_loads', '{load_log, load_statistics, loads, registry}'),
                     ('target_state', '{refresh_bookmark, load_log, load_statistics, registry}'),
                     ('current_state', '{refresh_bookmark, registry}'),
                     ('held_changes', '{load_log, refresh_bookmark, target_state, targets, registry}'),
                     ('withdrawn_loads', '{load_log, targets, registry}'),
                     ('files', '{file_log, loads, registry}'),
                     ('target_checks', '{checks, registry}'),
                     ('check_results', '{check_log}'),
                     ('option_changes', '{option_log, loads, registry}'),
                     ('held_closures', '{load_log}'),
                     ('added_columns', '{registry}'),
                     ('jobs', '{load_queue, registry}'),
                     ('declared_dependencies', '{registry}'),
                     ('all_dependencies', '{dependencies}')) private (name, models)
        CROSS JOIN unnest(models) WITH ORDINALITY model (name, place)
        JOIN pg_attribute a ON a.attrelid = format('loadguard.%I', private.name)::regclass
        JOIN pg_attribute namesake
          ON namesake.attrelid = format('loadguard.%I', model.name)::regclass AND namesake.attname = a.attname
        WHERE col_description(a.attrelid, a.attnum) IS NULL
          AND col_description(namesake.attrelid, namesake.attnum) IS NOT NULL
        ORDER BY a.attrelid, a.attname, model.place
    LOOP
        EXECUTE statement;
    END LOOP;
END $$;

CREATE OR REPLACE FUNCTION loadguard.threshold_suggestion(of_target bigint)
    RETURNS TABLE (loads bigint, usual_upsert_pct float8, usual_delete_pct float8, usual_reject_pct float8,
                   max_upsert_pct float8, max_delete_pct float8, max_reject_pct float8, command text)
    LANGUAGE sql STABLE
BEGIN ATOMIC
    WITH rates AS (
        SELECT round(100.0 * (rows_inserted + rows_updated) / nullif(upsert_base, 0), 2) AS upserts,
               round(100.0 * rows_deleted / nullif(delete_base, 0), 2) AS deletes,
               -- A derived load's own counts are no share of the whole view.
               CASE WHEN mode <> 'derived' THEN round(100.0 * rows_rejected / nullif(rows_staged, 0), 2) END AS rejects
        FROM loadguard.loads
        WHERE target_id = of_target AND status = 'succeeded' AND action = 'load' AND target_rows > rows_inserted
          AND load_id NOT IN (SELECT of_load_id FROM loadguard.loads
                              WHERE target_id = of_target AND action = 'undo' AND status = 'succeeded')
        ORDER BY load_id DESC LIMIT 100
    ), spread AS (
        SELECT count(*) AS loads,
               percentile_disc(ARRAY[0.5, 0.95]) WITHIN GROUP (ORDER BY upserts) AS upserts,
               percentile_disc(ARRAY[0.5, 0.95]) WITHIN GROUP (ORDER BY deletes) AS deletes,
               percentile_disc(ARRAY[0.5, 0.95]) WITHIN GROUP (ORDER BY rejects) AS rejects
        FROM rates
    ), limits AS (
        -- With no rate to go by, a limit stays as it is.
        SELECT s.*, r.table_name, r.kind,
               coalesce(floor(2 * s.upserts[2]) + 1, r.max_upsert_pct) AS upsert_limit,
               coalesce(floor(2 * s.deletes[2]) + 1, r.max_delete_pct) AS delete_limit,
               coalesce(floor(2 * s.rejects[2]) + 1, r.max_reject_pct) AS reject_limit
        FROM spread s, loadguard.registry r WHERE r.target_id = of_target
    )
    SELECT loads, upserts[1]::float8, deletes[1]::float8, rejects[1]::float8, upsert_limit, delete_limit, reject_limit,
           CASE WHEN loads > 0 THEN
               format('SELECT loadguard.%s(%L, max_upsert_pct => %L, max_delete_pct => %L, max_reject_pct => %L);',
                      CASE kind WHEN 'psa' THEN 'register_psa' ELSE 'register' END, table_name,
                      upsert_limit, delete_limit, reject_limit) END
    FROM limits;
END;

-- It gains ALTER DOMAIN.
ALTER EXTENSION pg_loadguard DROP EVENT TRIGGER loadguard_after_ddl;
DROP EVENT TRIGGER loadguard_after_ddl;
CREATE EVENT TRIGGER loadguard_after_ddl ON ddl_command_end
    WHEN TAG IN ('ALTER TABLE', 'ALTER INDEX', 'ALTER VIEW', 'ALTER MATERIALIZED VIEW', 'ALTER FOREIGN TABLE',
                 'ALTER DOMAIN', 'ALTER SCHEMA', 'CREATE TABLE', 'CREATE SCHEMA', 'GRANT', 'REVOKE')
    EXECUTE FUNCTION loadguard.follow_ddl();
ALTER EVENT TRIGGER loadguard_after_ddl ENABLE ALWAYS;

DROP PROCEDURE loadguard.copy_access, loadguard.drop_unless_used;

-- Last, as it needs all of the above.
SELECT loadguard.upgrade_artefacts();
