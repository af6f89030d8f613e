\echo Use "CREATE EXTENSION pg_loadguard" to load this file. \quit

GRANT USAGE ON SCHEMA loadguard TO PUBLIC;

-- The extension's tables are private, and read through views that filter by privilege. Row-level
-- security would do the same, but would stop pg_dump for every role that cannot bypass it.
CREATE TABLE loadguard.registry (
    target_id bigserial PRIMARY KEY,
    target regclass NOT NULL UNIQUE,
    table_name text NOT NULL,
    kind text NOT NULL CHECK (kind IN ('keyed', 'psa')),
    registered_by name NOT NULL,
    registered_at timestamptz NOT NULL DEFAULT now(),

    source text,
    mode text NOT NULL DEFAULT 'full',
    key text[] NOT NULL DEFAULT '{}',
    untracked_columns text[],
    max_upsert_pct float8 NOT NULL DEFAULT 20,
    max_delete_pct float8 NOT NULL DEFAULT 5,
    max_reject_pct float8 NOT NULL DEFAULT 5,
    threshold_floor bigint NOT NULL DEFAULT 100,
    reuse_deleted_values boolean NOT NULL DEFAULT false,
    order_by text[],
    delete_flag text,
    delete_source text,
    scope_columns text[],
    watermark_column text,
    lookback text,
    consume_source boolean NOT NULL DEFAULT false,
    on_empty text NOT NULL DEFAULT 'skip',
    text_staging boolean NOT NULL DEFAULT false,
    on_new_column text NOT NULL DEFAULT 'fail',
    date_order text,
    decimal_mark text,
    time_zone text NOT NULL DEFAULT current_setting('TimeZone'),
    null_strings text[],
    artefact_schema text,
    protect boolean NOT NULL DEFAULT false,
    paused boolean NOT NULL DEFAULT false,
    keep_repeats boolean NOT NULL DEFAULT false,
    history_retention interval,
    reject_retention interval,
    load_every interval,

    staging_table regclass,
    history_table regclass,
    reject_table regclass,
    upsert_table regclass,
    delete_table regclass,
    transit_table regclass,
    notes_table regclass,
    latest_view regclass,
    current_view regclass,
    versions_view regclass,
    changes_view regclass,

    record_order text[],
    retired_columns text[],
    former_names text[],

    tombstone_retention interval,
    tombstone_table regclass,
    column_names text[],
    -- A dump of 0.1.0 has no such column, and so gets the version of its artefacts.
    artefact_version integer NOT NULL DEFAULT 1,

    operations jsonb,
    unchanged_marker text,
    previous_key text[],
    payload_column text,
    payload_format text NOT NULL DEFAULT 'row',
    payload_table text,
    epoch_unit text,
    consume_table text,
    source_path text,
    file_format text,
    file_encoding text NOT NULL DEFAULT 'UTF-8',
    delimiter text,
    file_columns text[],
    keep_empty_strings boolean NOT NULL DEFAULT false,
    on_rounding text,
    column_map jsonb,
    currency_symbols text[],
    has_checks boolean NOT NULL DEFAULT false,
    expect_every interval,
    on_full text NOT NULL DEFAULT 'allow'
);
SELECT pg_catalog.pg_extension_config_dump('loadguard.registry', '');
SELECT pg_catalog.pg_extension_config_dump('loadguard.registry_target_id_seq', '');
COMMENT ON TABLE loadguard.registry IS 'Private. Read loadguard.targets, which describes the columns.';
COMMENT ON COLUMN loadguard.registry.target_id IS 'The target, by a number that outlives it.';
COMMENT ON COLUMN loadguard.registry.source IS 'NULL for the staging table, whatever it is called by now.';
COMMENT ON COLUMN loadguard.registry.artefact_schema IS 'NULL for the target''s schema, wherever it moves.';
COMMENT ON COLUMN loadguard.registry.record_order IS 'The columns that put a PSA key''s records in order.';
COMMENT ON COLUMN loadguard.registry.retired_columns IS 'Columns of the history that the target no longer has.';
COMMENT ON COLUMN loadguard.registry.former_names IS 'Triples of a name that a column was known by, its name now, and whether the ''target'' or its ''landing'' was renamed.';
COMMENT ON COLUMN loadguard.registry.column_names IS 'The name of each column that the target has had, by the id that stored events know it by. Empty once dropped.';
COMMENT ON COLUMN loadguard.registry.has_checks IS 'Spares the loads of other targets a look at loadguard.target_checks.';
COMMENT ON COLUMN loadguard.registry.artefact_version IS 'The format of its artefacts. The next write brings an older one up to date.';

CREATE FUNCTION loadguard.can_read(target regclass) RETURNS boolean
    LANGUAGE sql STABLE STRICT PARALLEL SAFE
    RETURN has_table_privilege(target, 'SELECT') AND NOT row_security_active(target);
COMMENT ON FUNCTION loadguard.can_read(regclass) IS 'Whether the current role may read every row and column of a table.';

CREATE VIEW loadguard.targets WITH (security_barrier) AS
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
GRANT SELECT ON loadguard.targets TO PUBLIC;

COMMENT ON VIEW loadguard.targets IS 'The registered tables that you have a privilege on, with their options and artefacts.';
COMMENT ON COLUMN loadguard.targets.target IS 'The table that loads write.';
COMMENT ON COLUMN loadguard.targets.table_name IS 'Its qualified name, as the log has it.';
COMMENT ON COLUMN loadguard.targets.kind IS '''keyed'', or ''psa'' for a Persistent Staging Area.';
COMMENT ON COLUMN loadguard.targets.registered_by IS 'The role that first registered it or took it over, whose enqueue_all covers it, and that load_every runs as.';
COMMENT ON COLUMN loadguard.targets.registered_at IS 'When it was first registered.';
COMMENT ON COLUMN loadguard.targets.source IS 'The relation that loads read, by qualified name.';
COMMENT ON COLUMN loadguard.targets.mode IS '''full'': a key absent from the source is deleted. ''incremental'': absence means nothing. ''derived'': as ''full'', but only affected keys are read.';
COMMENT ON COLUMN loadguard.targets.key IS 'The columns that identify a row.';
COMMENT ON COLUMN loadguard.targets.untracked_columns IS 'Written with a changed row, but never a change by themselves.';
COMMENT ON COLUMN loadguard.targets.max_upsert_pct IS 'A load aborts if it inserts and updates more than this share of the rows.';
COMMENT ON COLUMN loadguard.targets.max_delete_pct IS 'A load aborts if it deletes more than this share of the rows.';
COMMENT ON COLUMN loadguard.targets.max_reject_pct IS 'A load aborts if it rejects more than this share of the staged rows.';
COMMENT ON COLUMN loadguard.targets.threshold_floor IS 'Up to this many rows pass a threshold, unless they are most of the deletable or staged rows.';
COMMENT ON COLUMN loadguard.targets.reuse_deleted_values IS 'Whether a load may give a unique value of a row that it deletes to another row.';
COMMENT ON COLUMN loadguard.targets.order_by IS 'Source columns that order the versions of a key.';
COMMENT ON COLUMN loadguard.targets.delete_flag IS 'The source column that marks a row as a delete.';
COMMENT ON COLUMN loadguard.targets.delete_source IS 'A relation of keys to delete, by qualified name.';
COMMENT ON COLUMN loadguard.targets.scope_columns IS 'A full load deletes only among rows whose values in these columns the source has.';
COMMENT ON COLUMN loadguard.targets.watermark_column IS 'An incremental load reads only rows at or past the greatest value accepted in this source column.';
COMMENT ON COLUMN loadguard.targets.lookback IS 'How far before the watermark to start reading: an interval or a number.';
COMMENT ON COLUMN loadguard.targets.consume_source IS 'Whether a successful load deletes the rows that it read from the source.';
COMMENT ON COLUMN loadguard.targets.on_empty IS '''skip'' or ''fail'', when a consumed source holds nothing.';
COMMENT ON COLUMN loadguard.targets.text_staging IS 'Whether the staging table has text columns, so that COPY takes any value.';
COMMENT ON COLUMN loadguard.targets.on_new_column IS '''fail'', ''ignore'' or ''add'', for a source column that the target lacks.';
COMMENT ON COLUMN loadguard.targets.date_order IS '''DMY'', ''MDY'' or ''YMD'': how to read text such as 03/04/2025.';
COMMENT ON COLUMN loadguard.targets.decimal_mark IS '''.'' or '','': how to read text such as 1,234.';
COMMENT ON COLUMN loadguard.targets.time_zone IS 'The zone of source times that name none.';
COMMENT ON COLUMN loadguard.targets.null_strings IS 'Text that means NULL in a column that is not text.';
COMMENT ON COLUMN loadguard.targets.artefact_schema IS 'The schema of the staging, history, reject and held tables.';
COMMENT ON COLUMN loadguard.targets.protect IS 'Whether writes that are not loads are refused.';
COMMENT ON COLUMN loadguard.targets.paused IS 'Whether loads end as skipped.';
COMMENT ON COLUMN loadguard.targets.keep_repeats IS 'For a PSA: whether only a key''s first record in a batch is compared.';
COMMENT ON COLUMN loadguard.targets.history_retention IS 'How long purging keeps a version after it stopped being current. NULL is for ever.';
COMMENT ON COLUMN loadguard.targets.reject_retention IS 'How long after its load purging keeps a closed reject. NULL is for ever.';
COMMENT ON COLUMN loadguard.targets.load_every IS 'How often a worker loads it, as registered_by. Needs shared_preload_libraries.';
COMMENT ON COLUMN loadguard.targets.staging_table IS 'The source that registering made, if it made one.';
COMMENT ON COLUMN loadguard.targets.history_table IS 'Holds each replaced or deleted version.';
COMMENT ON COLUMN loadguard.targets.reject_table IS 'Holds the rows that loads set aside.';
COMMENT ON COLUMN loadguard.targets.upsert_table IS 'Holds the inserts and updates of the latest aborted load and dry run.';
COMMENT ON COLUMN loadguard.targets.delete_table IS 'Holds the deletes of the latest aborted load and dry run.';
COMMENT ON COLUMN loadguard.targets.latest_view IS 'For a PSA: each key''s latest record.';
COMMENT ON COLUMN loadguard.targets.current_view IS 'For a PSA: the latest record of each key that is not deleted.';
COMMENT ON COLUMN loadguard.targets.versions_view IS 'Made by create_views: every version of each row, with when it was valid.';
COMMENT ON COLUMN loadguard.targets.changes_view IS 'Made by create_views: every insert, update and delete, with when it happened.';
COMMENT ON COLUMN loadguard.targets.transit_table IS 'On Citus: carries rows to the shards during a load.';
COMMENT ON COLUMN loadguard.targets.notes_table IS 'On Citus: what each shard remembers of past loads.';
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
COMMENT ON COLUMN loadguard.targets.on_full IS 'For a derived table: ''allow'', or ''fail'' where the view''s shape needs full loads.';
-- Tables are named by text and target_id: the log outlives them, and one regclass that failed to restore
-- would lose the whole log.
CREATE TABLE loadguard.loads (
    load_id bigserial PRIMARY KEY,
    target_id bigint NOT NULL,
    table_name text NOT NULL,
    table_owner name NOT NULL,
    action text NOT NULL,
    mode text NOT NULL,
    run_by name NOT NULL,
    started_at timestamptz NOT NULL,
    ended_at timestamptz,
    stamped_at timestamptz,
    status text NOT NULL CHECK (status IN ('running', 'succeeded', 'aborted', 'failed', 'dry_run', 'skipped')),
    message text,
    sqlstate text,
    rows_staged bigint,
    rows_inserted bigint,
    rows_updated bigint,
    rows_deleted bigint,
    rows_unchanged bigint,
    rows_rejected bigint,
    target_rows bigint,
    compare_time interval,
    check_time interval,
    apply_time interval,
    of_load_id bigint,
    upsert_base bigint,
    delete_base bigint,
    bookmark_before timestamptz,
    watermark_before text,
    writer bigint,
    storage text,
    inserted_blocks bigint[],
    rows_stale bigint NOT NULL DEFAULT 0,
    bookmark_after timestamptz,
    watermark_after text,
    generation bigint NOT NULL DEFAULT 0,
    is_purged boolean NOT NULL DEFAULT false,
    note text,
    forced boolean,
    is_dry_run boolean NOT NULL DEFAULT false,
    data_as_of timestamptz,
    is_like_poll boolean NOT NULL DEFAULT true
);
CREATE INDEX ON loadguard.loads (target_id, load_id);
CREATE INDEX ON loadguard.loads (target_id) WHERE status = 'running';
-- A load can get its id before it waits for its turn, so ids do not say which was last.
CREATE INDEX loads_by_status ON loadguard.loads (target_id, status COLLATE "C", coalesce(ended_at, started_at), load_id);
CREATE INDEX loads_by_stamp ON loadguard.loads (target_id, stamped_at) WHERE stamped_at IS NOT NULL;
SELECT pg_catalog.pg_extension_config_dump('loadguard.loads', '');
SELECT pg_catalog.pg_extension_config_dump('loadguard.loads_load_id_seq', '');
COMMENT ON TABLE loadguard.loads IS 'Private. Read loadguard.load_log and loadguard.load_statistics.';
COMMENT ON COLUMN loadguard.loads.table_owner IS 'Who may read the entry once the table is gone.';
COMMENT ON COLUMN loadguard.loads.upsert_base IS 'The rows that max_upsert_pct took a share of.';
COMMENT ON COLUMN loadguard.loads.delete_base IS 'The rows that max_delete_pct took a share of.';
COMMENT ON COLUMN loadguard.loads.bookmark_before IS 'The bookmark when the load began.';
COMMENT ON COLUMN loadguard.loads.watermark_before IS 'The watermark when the load began.';
COMMENT ON COLUMN loadguard.loads.writer IS 'The xmin of the rows that it wrote, by which undo knows of a later write by hand.';
COMMENT ON COLUMN loadguard.loads.storage IS 'A hash of the table''s files then. With other files, writer says nothing.';
COMMENT ON COLUMN loadguard.loads.inserted_blocks IS 'The blocks that its inserts went to, if they were few.';
COMMENT ON COLUMN loadguard.loads.bookmark_after IS 'The bookmark that it left.';
COMMENT ON COLUMN loadguard.loads.watermark_after IS 'The watermark that it left.';
COMMENT ON COLUMN loadguard.loads.generation IS 'That of loadguard.target_state when the load began.';
COMMENT ON COLUMN loadguard.loads.is_dry_run IS 'Whether it was asked to be one, however it ended.';
COMMENT ON COLUMN loadguard.loads.data_as_of IS 'When the oldest data that it read entered the warehouse. NULL if that is with this load, at stamped_at.';
COMMENT ON COLUMN loadguard.loads.is_like_poll IS 'Whether it read the registered source in the registered mode.';
COMMENT ON COLUMN loadguard.loads.is_purged IS 'Whether purging has removed a reject or a remembered delete that its undo would need.';

CREATE TABLE loadguard.held_changes (
    load_id bigint PRIMARY KEY,
    target_id bigint NOT NULL,
    instant timestamptz NOT NULL,
    replays_past boolean NOT NULL,
    key text[] NOT NULL,
    written_columns text[] NOT NULL,
    all_deletes_flagged boolean,
    reject_rows bigint NOT NULL,
    source_digest text,
    bookmark_at timestamptz NOT NULL,
    watermark text,
    newest_record text,
    supplied_columns text[] NOT NULL,
    snapshot_start timestamptz NOT NULL DEFAULT '-infinity',
    generation bigint NOT NULL DEFAULT 0,
    warnings text[] NOT NULL DEFAULT '{}',
    inputs text,
    named_columns text[] NOT NULL DEFAULT '{}'
);
SELECT pg_catalog.pg_extension_config_dump('loadguard.held_changes', '');
COMMENT ON TABLE loadguard.held_changes IS 'Private: what approve needs of an aborted load or a dry run, beside its held rows.';
COMMENT ON COLUMN loadguard.held_changes.instant IS 'What the load would have stamped.';
COMMENT ON COLUMN loadguard.held_changes.replays_past IS 'Whether effective_at gave that instant.';
COMMENT ON COLUMN loadguard.held_changes.written_columns IS 'The columns that the load would have written.';
COMMENT ON COLUMN loadguard.held_changes.all_deletes_flagged IS 'Only from 0.1.0, for the upgrade: whether only delete_flag can have caused its deletes.';
COMMENT ON COLUMN loadguard.held_changes.reject_rows IS 'How many rows it wrote to the reject table.';
COMMENT ON COLUMN loadguard.held_changes.warnings IS 'What the load warned of, as pairs of a message and a hint.';
COMMENT ON COLUMN loadguard.held_changes.source_digest IS 'A count and checksum of the source, if the load would have consumed it.';

CREATE TABLE loadguard.withdrawn_loads (
    load_id bigint PRIMARY KEY,
    target_id bigint NOT NULL,
    source text,
    delete_source text,
    mode text,
    effective_at timestamptz,
    digest text NOT NULL,
    force boolean NOT NULL DEFAULT false,
    options text,
    bookmark_at timestamptz,
    watermark text
);
SELECT pg_catalog.pg_extension_config_dump('loadguard.withdrawn_loads', '');
COMMENT ON TABLE loadguard.withdrawn_loads IS 'Private: the arguments of an aborted load or a dry run that needed new columns, which approve repeats.';
COMMENT ON COLUMN loadguard.withdrawn_loads.effective_at IS 'As the load was given it.';
COMMENT ON COLUMN loadguard.withdrawn_loads.digest IS 'A count and checksum of what the load read.';
COMMENT ON COLUMN loadguard.withdrawn_loads.force IS 'Whether it was forced, and so deleted absent keys beside a key in doubt.';
COMMENT ON COLUMN loadguard.withdrawn_loads.bookmark_at IS 'That it would have left. NULL for a load of 0.1.0.';
COMMENT ON COLUMN loadguard.withdrawn_loads.watermark IS 'That it would have left, beside bookmark_at.';
COMMENT ON COLUMN loadguard.withdrawn_loads.options IS 'The options that decided its change. NULL for a load of 0.1.0.';

CREATE TABLE loadguard.held_closures (
    load_id bigint NOT NULL,
    reject uuid NOT NULL
);
-- With no replica identity, a publication for all tables would make deletes fail.
ALTER TABLE loadguard.held_closures REPLICA IDENTITY FULL;
CREATE INDEX ON loadguard.held_closures (load_id);
SELECT pg_catalog.pg_extension_config_dump('loadguard.held_closures', '');
COMMENT ON TABLE loadguard.held_closures IS 'Private: checksums of the rejects that a held load would have closed.';
COMMENT ON COLUMN loadguard.held_closures.reject IS 'A checksum of the parts of a reject that no correction changes.';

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

CREATE TABLE loadguard.added_columns (
    target_id bigint,
    name text,
    added_at timestamptz NOT NULL,
    PRIMARY KEY (target_id, name)
);
SELECT pg_catalog.pg_extension_config_dump('loadguard.added_columns', '');
COMMENT ON TABLE loadguard.added_columns IS 'Private: when a target gained a column, of which earlier loads know nothing.';
COMMENT ON COLUMN loadguard.added_columns.name IS 'The column, by its present name.';
COMMENT ON COLUMN loadguard.added_columns.added_at IS 'When it was added.';

CREATE TABLE loadguard.target_state (
    target_id bigint PRIMARY KEY,
    load_id bigint,
    stamped_at timestamptz,
    bookmark_at timestamptz NOT NULL DEFAULT '-infinity',
    watermark text,
    newest_record text,
    target_rows bigint NOT NULL,
    target_blocks bigint NOT NULL,
    supplied_columns text[],
    undone_loads bigint[],
    snapshot_start timestamptz NOT NULL,
    history_purged_until timestamptz,
    key_changed_at timestamptz,
    generation bigint NOT NULL DEFAULT 0,
    loads bigint NOT NULL DEFAULT 0,
    inputs text,
    named_columns text[] NOT NULL DEFAULT '{}'
);
SELECT pg_catalog.pg_extension_config_dump('loadguard.target_state', '');
COMMENT ON TABLE loadguard.target_state IS 'Private: what a target''s last successful load left for the next. Read loadguard.refresh_bookmark.';
COMMENT ON COLUMN loadguard.target_state.newest_record IS 'For a PSA: how far in time its loads have read.';
COMMENT ON COLUMN loadguard.target_state.target_blocks IS 'The size of the table when target_rows held.';
COMMENT ON COLUMN loadguard.target_state.supplied_columns IS 'The columns that the source had.';
COMMENT ON COLUMN loadguard.target_state.undone_loads IS 'Only from 0.1.0, for the upgrade: the loads that have been taken back, and those that took them back.';
COMMENT ON COLUMN loadguard.target_state.loads IS 'How many loads have succeeded, by which a gap in the log is known.';
COMMENT ON COLUMN loadguard.target_state.named_columns IS 'For a PSA: the ids of the columns that some event has named.';
COMMENT ON COLUMN loadguard.target_state.inputs IS 'For a derived table: how far it has read each input, as JSON.';
COMMENT ON COLUMN loadguard.target_state.generation IS 'Rises when reading starts again from the beginning, so that no earlier bookmark or watermark is put back.';
COMMENT ON COLUMN loadguard.target_state.snapshot_start IS 'For a PSA: the earliest timestamp in its newest snapshot.';
COMMENT ON COLUMN loadguard.target_state.history_purged_until IS 'The greatest row_deleted_at that purge has removed from the history, or when that was replaced by an empty one.';
COMMENT ON COLUMN loadguard.target_state.key_changed_at IS 'When the key option last changed. Earlier loads paired versions by another.';

-- A crash empties this table exactly when it empties the unlogged targets.
CREATE UNLOGGED TABLE loadguard.intact_targets (target_id bigint PRIMARY KEY);
SELECT pg_catalog.pg_extension_config_dump('loadguard.intact_targets', '');
COMMENT ON TABLE loadguard.intact_targets IS 'Private: the unlogged targets that no crash has emptied since their last load.';
COMMENT ON COLUMN loadguard.intact_targets.target_id IS 'The target, by a number that outlives it.';

CREATE FUNCTION loadguard.was_interrupted(load_id bigint) RETURNS boolean
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'loadguard_was_interrupted';
COMMENT ON FUNCTION loadguard.was_interrupted(bigint) IS 'Internal: whether a load is logged as running although its process has gone.';

CREATE VIEW loadguard.readable_loads WITH (security_barrier) AS
SELECT l.*, r.target,
       CASE WHEN l.status = 'running' THEN loadguard.was_interrupted(l.load_id) ELSE false END AS interrupted
FROM loadguard.loads l LEFT JOIN loadguard.registry r USING (target_id)
WHERE CASE WHEN r.target IS NOT NULL THEN loadguard.can_read(r.target)
           ELSE pg_has_role('pg_read_all_data', 'USAGE') OR pg_has_role(to_regrole(quote_ident(l.table_owner)), 'USAGE') END;
COMMENT ON VIEW loadguard.readable_loads IS 'Private: the loads of tables that the current role may read whole, or owned when they were dropped.';
COMMENT ON COLUMN loadguard.readable_loads.interrupted IS 'Whether it is logged as running although its process has gone.';

CREATE VIEW loadguard.load_log AS
SELECT load_id, table_name, started_at, ended_at,
       CASE WHEN interrupted THEN 'failed' ELSE status END AS status,
       CASE WHEN interrupted THEN 'the load was interrupted by a crash or a terminated process, and changed nothing'
            ELSE message END AS message,
       CASE WHEN interrupted THEN '57P02' ELSE sqlstate END AS sqlstate,
       run_by, action, mode, stamped_at, target, of_load_id, note, forced
FROM loadguard.readable_loads;
GRANT SELECT ON loadguard.load_log TO PUBLIC;
COMMENT ON VIEW loadguard.load_log IS 'One row for each load, whatever its end.';
COMMENT ON COLUMN loadguard.load_log.load_id IS 'The load.';
COMMENT ON COLUMN loadguard.load_log.table_name IS 'The target''s qualified name, or its last one if it is no longer registered.';
COMMENT ON COLUMN loadguard.load_log.started_at IS 'When the load was called.';
COMMENT ON COLUMN loadguard.load_log.ended_at IS 'When it ended; NULL while it runs, and if it was interrupted.';
COMMENT ON COLUMN loadguard.load_log.status IS '''running'', ''succeeded'', ''aborted'', ''failed'', ''dry_run'' or ''skipped''.';
COMMENT ON COLUMN loadguard.load_log.message IS 'Why it ended as it did, and what to do next.';
COMMENT ON COLUMN loadguard.load_log.sqlstate IS 'The error code of an aborted or failed load.';
COMMENT ON COLUMN loadguard.load_log.run_by IS 'The role that ran it.';
COMMENT ON COLUMN loadguard.load_log.action IS 'The function that started it: ''load'' (also for run), ''resync'', ''retry_rejects'', ''approve'', ''undo'' or ''erase''.';
COMMENT ON COLUMN loadguard.load_log.mode IS '''full'', ''incremental'' or ''derived''.';
COMMENT ON COLUMN loadguard.load_log.stamped_at IS 'The instant that a successful load stamped on its rows.';
COMMENT ON COLUMN loadguard.load_log.target IS 'The target, while it is registered.';
COMMENT ON COLUMN loadguard.load_log.of_load_id IS 'The load that this one approved or undid.';
COMMENT ON COLUMN loadguard.load_log.note IS 'The setting loadguard.note, as it was when the load was called or queued.';
COMMENT ON COLUMN loadguard.load_log.forced IS 'Whether the thresholds were waived: by force, approve or undo. NULL for a load of 0.1.0.';

CREATE VIEW loadguard.load_statistics AS
SELECT load_id, table_name, rows_staged, rows_inserted, rows_updated, rows_deleted, rows_unchanged, rows_rejected,
       target_rows, ended_at - started_at AS duration, compare_time, check_time, apply_time, rows_stale
FROM loadguard.readable_loads
WHERE status = 'succeeded';
GRANT SELECT ON loadguard.load_statistics TO PUBLIC;
COMMENT ON VIEW loadguard.load_statistics IS 'One row for each successful load.';
COMMENT ON COLUMN loadguard.load_statistics.load_id IS 'The load.';
COMMENT ON COLUMN loadguard.load_statistics.table_name IS 'The target''s qualified name.';
COMMENT ON COLUMN loadguard.load_statistics.rows_staged IS 'Rows read from the source.';
COMMENT ON COLUMN loadguard.load_statistics.rows_inserted IS 'Keys that were new.';
COMMENT ON COLUMN loadguard.load_statistics.rows_updated IS 'Keys that changed.';
COMMENT ON COLUMN loadguard.load_statistics.rows_deleted IS 'Keys that were deleted.';
COMMENT ON COLUMN loadguard.load_statistics.rows_unchanged IS 'Source rows that changed nothing.';
COMMENT ON COLUMN loadguard.load_statistics.rows_rejected IS 'Rows set aside, refused deletes included.';
COMMENT ON COLUMN loadguard.load_statistics.target_rows IS 'Rows in the target afterwards.';
COMMENT ON COLUMN loadguard.load_statistics.duration IS 'The whole load, with any wait for a lock.';
COMMENT ON COLUMN loadguard.load_statistics.compare_time IS 'Reading the source and finding the changes.';
COMMENT ON COLUMN loadguard.load_statistics.check_time IS 'Checking the changes against the constraints, and running the checks.';
COMMENT ON COLUMN loadguard.load_statistics.apply_time IS 'Writing the target, history and rejects, and consuming the source.';
COMMENT ON COLUMN loadguard.load_statistics.rows_stale IS 'Of the unchanged rows, those that were older than what is stored.';

-- A row is updated in its latest version, so an older snapshot can see both its own transaction's version and one
-- that another has replaced. An index scan would stop at the replaced one; "+ 0" rules that scan out.
CREATE VIEW loadguard.current_state AS
SELECT DISTINCT ON (target_id + 0) target_id, load_id, bookmark_at, watermark
FROM loadguard.target_state ORDER BY target_id + 0, xmax = 0 DESC;
COMMENT ON VIEW loadguard.current_state IS 'Private: loadguard.target_state, with one row for each target at any isolation level.';

CREATE VIEW loadguard.refresh_bookmark WITH (security_barrier) AS
SELECT r.table_name, s.load_id, s.bookmark_at, s.watermark, r.target
FROM loadguard.current_state s JOIN loadguard.registry r USING (target_id)
WHERE loadguard.can_read(r.target);
GRANT SELECT ON loadguard.refresh_bookmark TO PUBLIC;
COMMENT ON VIEW loadguard.refresh_bookmark IS 'For each target, how far its source has been read.';
COMMENT ON COLUMN loadguard.refresh_bookmark.table_name IS 'The target''s qualified name.';
COMMENT ON COLUMN loadguard.refresh_bookmark.load_id IS 'The load that last set the bookmark.';
COMMENT ON COLUMN loadguard.refresh_bookmark.bookmark_at IS 'Every source row stamped up to this instant has been read.';
COMMENT ON COLUMN loadguard.refresh_bookmark.watermark IS 'The greatest value accepted in watermark_column.';
COMMENT ON COLUMN loadguard.refresh_bookmark.target IS 'The target.';

CREATE TABLE loadguard.jobs (
    job_id bigserial PRIMARY KEY,
    batch_id bigint NOT NULL,
    target_id bigint NOT NULL,
    table_name text NOT NULL,
    action text NOT NULL DEFAULT 'load' CHECK (action IN ('load', 'retry_rejects')),
    waits_for bigint[] NOT NULL DEFAULT '{}',
    follows_job bigint,
    stop_on_failure boolean NOT NULL,
    is_scheduled boolean NOT NULL,
    is_named boolean NOT NULL,
    queued_by name NOT NULL,
    queued_at timestamptz NOT NULL,
    status text NOT NULL DEFAULT 'queued'
        CHECK (status IN ('queued', 'running', 'succeeded', 'aborted', 'failed', 'skipped', 'cancelled')),
    is_cancelled boolean NOT NULL DEFAULT false,
    attempts integer NOT NULL DEFAULT 0,
    pid integer,
    load_id bigint,
    started_at timestamptz,
    ended_at timestamptz,
    message text,
    mode text,
    force boolean NOT NULL DEFAULT false,
    note text,
    CHECK ((ended_at IS NULL) = (status IN ('queued', 'running')))
);
CREATE INDEX ON loadguard.jobs (batch_id, ended_at);
CREATE INDEX ON loadguard.jobs (status, job_id) WHERE ended_at IS NULL;
CREATE INDEX ON loadguard.jobs (target_id, batch_id) WHERE ended_at IS NULL;
CREATE INDEX ON loadguard.jobs (target_id, queued_at) WHERE is_scheduled AND action = 'load';
-- These two let a purge that finds nothing read nothing.
CREATE INDEX ON loadguard.jobs (ended_at) WHERE ended_at IS NOT NULL;
CREATE INDEX ON loadguard.loads (started_at);
CREATE SEQUENCE loadguard.batch_id_seq;
-- A restored copy must not run the original's unfinished work.
SELECT pg_catalog.pg_extension_config_dump('loadguard.jobs',
    'WHERE batch_id NOT IN (SELECT batch_id FROM loadguard.jobs WHERE ended_at IS NULL)');
SELECT pg_catalog.pg_extension_config_dump('loadguard.jobs_job_id_seq', '');
SELECT pg_catalog.pg_extension_config_dump('loadguard.batch_id_seq', '');
COMMENT ON TABLE loadguard.jobs IS 'Private. Read loadguard.load_queue.';
COMMENT ON COLUMN loadguard.jobs.follows_job IS 'For a retry: the load of the same table. Retries run in the reverse order of these.';
COMMENT ON COLUMN loadguard.jobs.is_named IS 'Whether enqueue named the table. If not, a superuser loads it as its owner.';
COMMENT ON COLUMN loadguard.jobs.is_cancelled IS 'Set at once, while a running job''s status changes only when its worker has stopped.';

CREATE VIEW loadguard.load_queue WITH (security_barrier) AS
SELECT j.job_id, j.batch_id, r.target, coalesce(r.table_name, j.table_name) AS table_name, j.action,
       CASE WHEN NOT interrupted THEN j.status WHEN j.is_cancelled THEN 'cancelled' ELSE 'queued' END AS status,
       j.message, j.load_id, j.queued_by, j.queued_at, j.started_at, j.ended_at, j.waits_for, j.stop_on_failure,
       j.is_scheduled, j.attempts, CASE WHEN NOT interrupted THEN j.pid END AS pid, j.mode, j.force, j.note
FROM loadguard.jobs j LEFT JOIN loadguard.registry r USING (target_id),
     LATERAL (SELECT CASE WHEN j.status = 'running' THEN loadguard.was_interrupted(j.load_id) END IS TRUE) i (interrupted)
WHERE pg_has_role(to_regrole(quote_ident(j.queued_by)), 'USAGE')
   OR CASE WHEN r.target IS NOT NULL THEN loadguard.can_read(r.target) ELSE pg_has_role('pg_read_all_data', 'USAGE') END;
GRANT SELECT ON loadguard.load_queue TO PUBLIC;
COMMENT ON VIEW loadguard.load_queue IS 'One row for each load given to the workers, by you or of a table that you may read.';
COMMENT ON COLUMN loadguard.load_queue.job_id IS 'The job. Of those that are ready, the lowest starts first.';
COMMENT ON COLUMN loadguard.load_queue.batch_id IS 'What enqueue or enqueue_all returned.';
COMMENT ON COLUMN loadguard.load_queue.target IS 'The target, while it is registered.';
COMMENT ON COLUMN loadguard.load_queue.table_name IS 'The target''s qualified name.';
COMMENT ON COLUMN loadguard.load_queue.action IS '''load'', or ''retry_rejects'' for the blocked deletes at the end of a batch.';
COMMENT ON COLUMN loadguard.load_queue.status IS '''queued'', ''running'', ''succeeded'', ''aborted'', ''failed'', ''skipped'' or ''cancelled''.';
COMMENT ON COLUMN loadguard.load_queue.message IS 'Why it ended as it did, or what holds it up.';
COMMENT ON COLUMN loadguard.load_queue.load_id IS 'Its latest attempt in loadguard.load_log.';
COMMENT ON COLUMN loadguard.load_queue.queued_by IS 'The role that queued it, and that its worker connects as.';
COMMENT ON COLUMN loadguard.load_queue.queued_at IS 'When it was queued.';
COMMENT ON COLUMN loadguard.load_queue.started_at IS 'When a worker last took it.';
COMMENT ON COLUMN loadguard.load_queue.ended_at IS 'When it ended; NULL while it is queued or running.';
COMMENT ON COLUMN loadguard.load_queue.waits_for IS 'The jobs that must end before it starts.';
COMMENT ON COLUMN loadguard.load_queue.stop_on_failure IS 'Whether an aborted or failed load cancels the rest of the batch.';
COMMENT ON COLUMN loadguard.load_queue.is_scheduled IS 'Whether load_every queued it.';
COMMENT ON COLUMN loadguard.load_queue.attempts IS 'How many times a worker has taken it.';
COMMENT ON COLUMN loadguard.load_queue.pid IS 'The worker''s process, while it runs.';
COMMENT ON COLUMN loadguard.load_queue.mode IS 'The mode that enqueue gave it. NULL for the table''s own.';
COMMENT ON COLUMN loadguard.load_queue.force IS 'Whether enqueue waived its thresholds.';
COMMENT ON COLUMN loadguard.load_queue.note IS 'The setting loadguard.note, as it was when the job was queued.';

CREATE FUNCTION loadguard.checksum_of_values(VARIADIC "any") RETURNS uuid
    LANGUAGE c STABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'loadguard_checksum_of_values';
COMMENT ON FUNCTION loadguard.checksum_of_values("any") IS
    'Internal: the checksum of a row of these values, which the planner calls to avoid forming the row.';

CREATE FUNCTION loadguard.checksum_support(internal) RETURNS internal
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'loadguard_checksum_support';
COMMENT ON FUNCTION loadguard.checksum_support(internal) IS 'Internal: planner support for loadguard.checksum.';

CREATE FUNCTION loadguard.checksum(record) RETURNS uuid
    LANGUAGE c STABLE STRICT PARALLEL SAFE SUPPORT loadguard.checksum_support
    AS 'MODULE_PATHNAME', 'loadguard_checksum';
COMMENT ON FUNCTION loadguard.checksum(record) IS
    'XXH3-128 of a row''s values, the same under any setting and on any server. Not cryptographic.';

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

CREATE TABLE loadguard.declared_dependencies (
    target_id bigint,
    depends_on_id bigint,
    PRIMARY KEY (target_id, depends_on_id)
);
SELECT pg_catalog.pg_extension_config_dump('loadguard.declared_dependencies', '');
COMMENT ON TABLE loadguard.declared_dependencies IS 'Private. Read loadguard.dependencies.';
COMMENT ON COLUMN loadguard.declared_dependencies.depends_on_id IS 'The target that is loaded first.';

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

CREATE FUNCTION loadguard.is_loading(target regclass) RETURNS boolean
    LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'loadguard_is_loading';
COMMENT ON FUNCTION loadguard.is_loading(regclass) IS 'Whether this session is applying a load to the table, or, for ''-'', to any. For triggers.';

CREATE FUNCTION loadguard.refuse_write() RETURNS trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'loadguard_refuse_write';
COMMENT ON FUNCTION loadguard.refuse_write() IS 'Internal: the trigger on a PSA or a protected target.';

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

-- Anyone can name a table in a view. A read counts only if the server would allow it to the table's owner or to
-- the role that registered it, or a stranger could hold back purging.
CREATE VIEW loadguard.source_reads AS
WITH RECURSIVE reads (target, loader, relation) AS (
    SELECT r.target, loader, c.oid
    FROM loadguard.registry r JOIN pg_class t ON t.oid = r.target,
         unnest(ARRAY[t.relowner, to_regrole(quote_ident(r.registered_by))::oid]) loader,
         parse_ident(r.source) s, parse_ident(r.delete_source) d,
         pg_namespace n JOIN pg_class c ON c.relnamespace = n.oid
    WHERE (n.nspname, c.relname) IN ((s[1]::name, s[2]::name), (d[1]::name, d[2]::name))
      AND has_any_column_privilege(loader, c.oid, 'SELECT')
    UNION
    SELECT reads.target, reads.loader, d.refobjid
    FROM reads
    JOIN pg_class v ON v.oid = reads.relation
    JOIN pg_rewrite w ON w.ev_class = reads.relation
    JOIN pg_depend d ON d.classid = 'pg_rewrite'::regclass AND d.objid = w.oid AND d.refclassid = 'pg_class'::regclass
    WHERE has_any_column_privilege(
        CASE WHEN (SELECT option_value::boolean FROM pg_options_to_table(v.reloptions) WHERE option_name = 'security_invoker')
             THEN reads.loader ELSE v.relowner END, d.refobjid, 'SELECT')
)
SELECT DISTINCT reads.target, upstream.target AS reads_target
FROM reads
JOIN loadguard.registry upstream
  ON coalesce(pg_partition_root(reads.relation), reads.relation::regclass) IN (upstream.target, upstream.history_table)
WHERE upstream.target <> reads.target;
COMMENT ON VIEW loadguard.source_reads IS 'Private: the targets whose table or history each target''s sources read, through any views.';
COMMENT ON COLUMN loadguard.source_reads.reads_target IS 'A target whose table or history its sources read.';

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

CREATE FUNCTION loadguard.bookmark(target regclass) RETURNS timestamptz
    LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'loadguard_bookmark';
COMMENT ON FUNCTION loadguard.bookmark(regclass) IS
    'For a source view: the target has read every row stamped up to this instant. -infinity during its full load.';

CREATE FUNCTION loadguard.reset_bookmark(target regclass, bookmark_at timestamptz DEFAULT NULL, watermark text DEFAULT NULL)
    RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'loadguard_reset_bookmark';
COMMENT ON FUNCTION loadguard.reset_bookmark(regclass, timestamptz, text) IS
    'Rewinds a target''s bookmark or watermark; with neither given, both to the beginning.';

CREATE FUNCTION loadguard.was_read(source oid, version tid, unchanged boolean) RETURNS boolean
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'loadguard_was_read';
COMMENT ON FUNCTION loadguard.was_read IS 'Internal: whether the load that is emptying its source read this version of a row.';

CREATE TYPE loadguard.load_result AS (
    load_id bigint,
    target regclass,
    status text,
    rows_staged bigint,
    rows_inserted bigint,
    rows_updated bigint,
    rows_deleted bigint,
    rows_unchanged bigint,
    rows_rejected bigint,
    target_rows bigint,
    duration interval,
    message text
);
COMMENT ON TYPE loadguard.load_result IS 'How a load ended. The counts of an aborted load or a dry run are the proposed ones.';
COMMENT ON COLUMN loadguard.load_result.load_id IS 'The load, as loadguard.load_log has it.';
COMMENT ON COLUMN loadguard.load_result.target IS 'The table loaded.';
COMMENT ON COLUMN loadguard.load_result.status IS '''succeeded'', ''aborted'', ''failed'', ''dry_run'' or ''skipped''.';
COMMENT ON COLUMN loadguard.load_result.rows_staged IS 'Rows read from the source.';
COMMENT ON COLUMN loadguard.load_result.rows_inserted IS 'Keys that were new.';
COMMENT ON COLUMN loadguard.load_result.rows_updated IS 'Keys that changed.';
COMMENT ON COLUMN loadguard.load_result.rows_deleted IS 'Keys that were deleted.';
COMMENT ON COLUMN loadguard.load_result.rows_unchanged IS 'Source rows that changed nothing.';
COMMENT ON COLUMN loadguard.load_result.rows_rejected IS 'Rows set aside, refused deletes included.';
COMMENT ON COLUMN loadguard.load_result.target_rows IS 'Rows in the target now.';
COMMENT ON COLUMN loadguard.load_result.duration IS 'How long the load took.';
COMMENT ON COLUMN loadguard.load_result.message IS 'Why it ended as it did, and what to do next.';

CREATE FUNCTION loadguard.load(
    target regclass, source regclass DEFAULT NULL, mode text DEFAULT NULL, delete_source regclass DEFAULT NULL,
    dry_run boolean DEFAULT false, force boolean DEFAULT false, effective_at timestamptz DEFAULT NULL
) RETURNS loadguard.load_result LANGUAGE c AS 'MODULE_PATHNAME', 'loadguard_load';
COMMENT ON FUNCTION loadguard.load IS
    'Loads a registered table in the current transaction. An aborted or failed load is returned, with a warning.';

-- No SECURITY DEFINER and no SET clause: either would keep it from committing.
CREATE PROCEDURE loadguard.run(
    target regclass, source regclass DEFAULT NULL, mode text DEFAULT NULL, delete_source regclass DEFAULT NULL,
    dry_run boolean DEFAULT false, force boolean DEFAULT false, effective_at timestamptz DEFAULT NULL
) LANGUAGE c AS 'MODULE_PATHNAME', 'loadguard_run';
COMMENT ON PROCEDURE loadguard.run IS
    'For schedulers: loads and commits, then raises LG001 if the load aborted or LG002 if it failed.';

CREATE FUNCTION loadguard.retry_rejects(target regclass, dry_run boolean DEFAULT false, force boolean DEFAULT false)
    RETURNS loadguard.load_result LANGUAGE c AS 'MODULE_PATHNAME', 'loadguard_retry_rejects';
COMMENT ON FUNCTION loadguard.retry_rejects IS 'Loads the open rejects, with any corrections made in the reject table.';

CREATE FUNCTION loadguard.resync(
    target regclass, source regclass DEFAULT NULL, dry_run boolean DEFAULT false, force boolean DEFAULT false
) RETURNS loadguard.load_result LANGUAGE c AS 'MODULE_PATHNAME', 'loadguard_resync';
COMMENT ON FUNCTION loadguard.resync IS
    'A full load that takes the source as the truth: it forgets positions, remembered deletes and the watermark.';

CREATE FUNCTION loadguard.current_load() RETURNS bigint
    LANGUAGE c STABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'loadguard_current_load';
COMMENT ON FUNCTION loadguard.current_load IS 'For the view of a check: the load_id of the load that it judges. NULL elsewhere.';

CREATE FUNCTION loadguard.value_or_null(value text, model anyelement) RETURNS anyelement
    LANGUAGE c AS 'MODULE_PATHNAME', 'loadguard_value_or_null';
COMMENT ON FUNCTION loadguard.value_or_null IS 'Internal: the text as a value of the model''s type, or NULL if it does not fit.';

CREATE FUNCTION loadguard.text_or_null(query text, VARIADIC parameters "any") RETURNS text
    LANGUAGE c AS 'MODULE_PATHNAME', 'loadguard_text_or_null';
COMMENT ON FUNCTION loadguard.text_or_null IS 'Internal: the text that the query gives, run as the caller, or NULL if a value does not suit it.';

CREATE FUNCTION loadguard.follow_ddl() RETURNS event_trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'loadguard_follow_ddl';
COMMENT ON FUNCTION loadguard.follow_ddl IS 'Internal: makes artefacts follow DDL on their target.';

CREATE EVENT TRIGGER loadguard_before_ddl ON ddl_command_start WHEN TAG IN ('ALTER TABLE', 'DROP TABLE', 'GRANT', 'REVOKE')
    EXECUTE FUNCTION loadguard.follow_ddl();
-- A table can be altered or renamed under the tag of another kind of relation.
CREATE EVENT TRIGGER loadguard_after_ddl ON ddl_command_end
    WHEN TAG IN ('ALTER TABLE', 'ALTER INDEX', 'ALTER VIEW', 'ALTER MATERIALIZED VIEW', 'ALTER FOREIGN TABLE',
                 'ALTER DOMAIN', 'ALTER SCHEMA', 'CREATE TABLE', 'CREATE SCHEMA', 'GRANT', 'REVOKE')
    EXECUTE FUNCTION loadguard.follow_ddl();
-- No tags: tables also go with DROP SCHEMA, DROP OWNED and DROP TYPE.
CREATE EVENT TRIGGER loadguard_on_drop ON sql_drop EXECUTE FUNCTION loadguard.follow_ddl();

-- Also under session_replication_role = replica, which migration scripts like to set.
ALTER EVENT TRIGGER loadguard_before_ddl ENABLE ALWAYS;
ALTER EVENT TRIGGER loadguard_after_ddl ENABLE ALWAYS;
ALTER EVENT TRIGGER loadguard_on_drop ENABLE ALWAYS;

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

CREATE FUNCTION loadguard.definition(target regclass) RETURNS text
    LANGUAGE c AS 'MODULE_PATHNAME', 'loadguard_definition';
COMMENT ON FUNCTION loadguard.definition IS
    'The SQL calls that would register a table as it is now, with its views, checks and declared dependencies.';

CREATE VIEW loadguard.all_dependencies AS
SELECT target, reads_target AS depends_on, 'source' AS kind
FROM loadguard.source_reads
UNION
SELECT child.target, parent.target, 'foreign_key'
FROM pg_constraint c
JOIN loadguard.registry child ON child.target = coalesce(pg_partition_root(c.conrelid), c.conrelid::regclass)
JOIN loadguard.registry parent ON parent.target = coalesce(pg_partition_root(c.confrelid), c.confrelid::regclass)
WHERE c.contype = 'f' AND child.target <> parent.target
UNION
SELECT later.target, earlier.target, 'declared'
FROM loadguard.declared_dependencies d
JOIN loadguard.registry later ON later.target_id = d.target_id
JOIN loadguard.registry earlier ON earlier.target_id = d.depends_on_id
JOIN pg_class t ON t.oid = later.target
WHERE has_table_privilege(t.relowner, earlier.target, 'SELECT')
   OR has_table_privilege(to_regrole(quote_ident(later.registered_by)), earlier.target, 'SELECT');
COMMENT ON VIEW loadguard.all_dependencies IS 'Private. Read loadguard.dependencies.';

CREATE VIEW loadguard.dependencies WITH (security_barrier) AS
SELECT target, depends_on, kind
FROM loadguard.all_dependencies
WHERE has_table_privilege(target, 'SELECT, INSERT, UPDATE, DELETE')
   OR has_table_privilege(depends_on, 'SELECT, INSERT, UPDATE, DELETE');
GRANT SELECT ON loadguard.dependencies TO PUBLIC;
COMMENT ON VIEW loadguard.dependencies IS 'Which registered tables the workers load after which, where you have a privilege on either.';
COMMENT ON COLUMN loadguard.dependencies.target IS 'The table that is loaded later.';
COMMENT ON COLUMN loadguard.dependencies.depends_on IS 'The table that is loaded first.';
COMMENT ON COLUMN loadguard.dependencies.kind IS '''source'' if a source of the target reads it, ''foreign_key'', or ''declared'' by add_dependency.';

CREATE FUNCTION loadguard.add_dependency(target regclass, depends_on regclass) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'loadguard_add_dependency';
COMMENT ON FUNCTION loadguard.add_dependency IS 'Makes the workers load target after depends_on, where no view or foreign key says so.';

CREATE FUNCTION loadguard.remove_dependency(target regclass, depends_on regclass) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'loadguard_remove_dependency';
COMMENT ON FUNCTION loadguard.remove_dependency IS 'Takes back an add_dependency.';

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

-- In both, NULL leaves an option as it is. Each option is stored in the registry column of its name.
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

CREATE FUNCTION loadguard.reset_option(target regclass, name text) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'loadguard_reset_option';
COMMENT ON FUNCTION loadguard.reset_option IS 'Restores the default of one option.';

CREATE FUNCTION loadguard.unregister(target regclass, drop_tables boolean DEFAULT false) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'loadguard_unregister';
COMMENT ON FUNCTION loadguard.unregister IS 'Stops managing a table. Its artefacts stay unless drop_tables is true; the table and its log always do.';

CREATE FUNCTION loadguard.diff(load_id bigint) RETURNS TABLE (operation text, key jsonb, changes jsonb)
    LANGUAGE c AS 'MODULE_PATHNAME', 'loadguard_diff';
COMMENT ON FUNCTION loadguard.diff IS
    'Each row that a load changed, or that an aborted load or dry run would, with the old and new value of each changed column.';

CREATE FUNCTION loadguard.diff_summary(load_id bigint) RETURNS TABLE (column_name text, rows_changed bigint)
    LANGUAGE c ROWS 10 AS 'MODULE_PATHNAME', 'loadguard_diff_summary';
COMMENT ON FUNCTION loadguard.diff_summary IS 'For each column, how many of a load''s updates change it, most first.';

CREATE FUNCTION loadguard.approve(load_id bigint) RETURNS loadguard.load_result
    LANGUAGE c AS 'MODULE_PATHNAME', 'loadguard_approve';
COMMENT ON FUNCTION loadguard.approve IS
    'Applies the held change of an aborted load or a dry run, as a new load. Refused if another load has applied since.';

CREATE FUNCTION loadguard.undo(load_id bigint) RETURNS loadguard.load_result
    LANGUAGE c AS 'MODULE_PATHNAME', 'loadguard_undo';
COMMENT ON FUNCTION loadguard.undo IS
    'Reverses a load, as a new load, and rewinds the bookmark. Refused if its rows have changed since.';

CREATE FUNCTION loadguard.as_of(target anyelement, at timestamptz) RETURNS SETOF anyelement
    LANGUAGE c AS 'MODULE_PATHNAME', 'loadguard_as_of';
COMMENT ON FUNCTION loadguard.as_of IS
    'A table as it stood at a time: as_of(NULL::orders, ''2025-01-31''). For a PSA, the records that were live.';

CREATE FUNCTION loadguard.row_timeline(target regclass, key jsonb)
    RETURNS TABLE (changed_at timestamptz, operation text, load_id bigint, run_by name, changes jsonb,
                   reject_reason text, reject_detail text)
    LANGUAGE c ROWS 10 AS 'MODULE_PATHNAME', 'loadguard_row_timeline';
COMMENT ON FUNCTION loadguard.row_timeline IS
    'One key''s inserts, updates, deletes and rejects, oldest first: row_timeline(''orders'', ''{"order_id": 7}'').';

CREATE FUNCTION loadguard.create_views(target regclass) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'loadguard_create_views';
COMMENT ON FUNCTION loadguard.create_views IS
    'Makes the views <table>_versions and <table>_changes, and the indexes for reading them by time.';

CREATE FUNCTION loadguard.erase(target regclass, match jsonb) RETURNS TABLE (relation regclass, rows_erased bigint)
    LANGUAGE c ROWS 6 AS 'MODULE_PATHNAME', 'loadguard_erase';
COMMENT ON FUNCTION loadguard.erase IS
    'For the owner: removes the rows with these column values from a table and all its artefacts, for good.';

CREATE FUNCTION loadguard.open_rejects(target regclass) RETURNS bigint
    LANGUAGE c AS 'MODULE_PATHNAME', 'loadguard_open_rejects';
COMMENT ON FUNCTION loadguard.open_rejects IS 'How many rejects of a table are open.';

CREATE FUNCTION loadguard.sparkline(counts bigint[]) RETURNS text
    LANGUAGE sql STABLE STRICT PARALLEL SAFE
    RETURN (
        SELECT string_agg(CASE WHEN getdatabaseencoding() = 'UTF8' THEN chr(9601 + level)
                               ELSE substr('_.-=+*%#', 1 + level, 1) END, '' ORDER BY place)
        FROM (SELECT place, ceil(7.0 * count / greatest(max(count) OVER (), 1))::int
              FROM unnest(counts) WITH ORDINALITY u (count, place)) bars (place, level));
COMMENT ON FUNCTION loadguard.sparkline IS 'Internal: a bar for each count, the lowest for 0 and the highest for the greatest.';

CREATE FUNCTION loadguard.open_rejects_unless_locked(target regclass) RETURNS bigint
    LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'loadguard_open_rejects_unless_locked';
COMMENT ON FUNCTION loadguard.open_rejects_unless_locked IS 'Internal: like open_rejects, but NULL where that would wait or refuse.';

CREATE FUNCTION loadguard.table_status(
    OUT target regclass, OUT table_name text, OUT outcome text, OUT succeeded_at timestamptz, OUT changes bigint[],
    OUT unusual boolean, OUT health text, OUT blocked_by regclass[], OUT data_as_of timestamptz
) RETURNS SETOF record LANGUAGE c ROWS 100 AS 'MODULE_PATHNAME', 'loadguard_table_status';
COMMENT ON FUNCTION loadguard.table_status IS 'Internal. Read loadguard.status.';

CREATE VIEW loadguard.status WITH (security_barrier) AS
SELECT table_name, outcome, date_trunc('second', clock_timestamp() - succeeded_at) AS success_age,
       loadguard.open_rejects_unless_locked(target) AS open_rejects, loadguard.sparkline(changes) AS changes, unusual,
       health, blocked_by, data_as_of
FROM loadguard.table_status()
ORDER BY table_name;
GRANT SELECT ON loadguard.status TO PUBLIC;
COMMENT ON VIEW loadguard.status IS 'How each table that you may read is doing. loadguard.load_log has the details.';
COMMENT ON COLUMN loadguard.status.table_name IS 'The target''s qualified name.';
COMMENT ON COLUMN loadguard.status.outcome IS 'The status of its last load, not counting dry runs.';
COMMENT ON COLUMN loadguard.status.success_age IS 'How long ago its last successful load ended.';
COMMENT ON COLUMN loadguard.status.open_rejects IS 'Rejected rows that no later load has closed. NULL while its reject table is locked.';
COMMENT ON COLUMN loadguard.status.changes IS 'Rows changed by its last ten successful loads, oldest first.';
COMMENT ON COLUMN loadguard.status.unusual IS 'Whether the last load aborted, or changed or rejected rows far out of line with the 30 before it.';
COMMENT ON COLUMN loadguard.status.health IS 'The first that applies of ''paused'', ''failing'', ''held'', ''blocked'', ''late'' and ''ok''.';
COMMENT ON COLUMN loadguard.status.blocked_by IS 'If it is blocked: the upstream tables that are failing, held or late, and that you may read.';
COMMENT ON COLUMN loadguard.status.data_as_of IS 'When the oldest data in its last successful load entered the warehouse.';

CREATE PROCEDURE loadguard.assert_healthy(targets regclass[] DEFAULT NULL)
    LANGUAGE c AS 'MODULE_PATHNAME', 'loadguard_assert_healthy';
COMMENT ON PROCEDURE loadguard.assert_healthy IS
    'For a monitor: raises LG003 unless each of the tables, or each that you may read, is ok or paused.';

CREATE FUNCTION loadguard.suggest_thresholds(target regclass)
    RETURNS TABLE (loads bigint, usual_upsert_pct float8, usual_delete_pct float8, usual_reject_pct float8,
                   max_upsert_pct float8, max_delete_pct float8, max_reject_pct float8, command text)
    LANGUAGE c ROWS 1 AS 'MODULE_PATHNAME', 'loadguard_suggest_thresholds';
COMMENT ON FUNCTION loadguard.suggest_thresholds IS
    'The median change rates of a table''s last 100 ordinary loads, and limits just over twice their 95th percentile.';

CREATE FUNCTION loadguard.threshold_suggestion(of_target bigint)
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
REVOKE ALL ON FUNCTION loadguard.threshold_suggestion FROM PUBLIC;
COMMENT ON FUNCTION loadguard.threshold_suggestion IS 'Private. Call loadguard.suggest_thresholds.';

CREATE FUNCTION loadguard.suggest_table(name text, path text DEFAULT NULL, content bytea DEFAULT NULL) RETURNS text
    LANGUAGE c AS 'MODULE_PATHNAME', 'loadguard_suggest_table';
COMMENT ON FUNCTION loadguard.suggest_table IS
    'The CREATE TABLE and register statements for a CSV: the narrowest types that take every value, and a key that is unique in it.';

CREATE FUNCTION loadguard.upgrade_artefacts(target regclass DEFAULT NULL) RETURNS bigint
    LANGUAGE c AS 'MODULE_PATHNAME', 'loadguard_upgrade_artefacts';
COMMENT ON FUNCTION loadguard.upgrade_artefacts IS
    'Brings artefacts from an earlier version up to date now, not at the next write: one target''s, or those of up to 100 of yours. Returns how many of your targets are left.';

CREATE FUNCTION loadguard.pack(record) RETURNS bytea
    LANGUAGE c STABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'loadguard_pack';
COMMENT ON FUNCTION loadguard.pack IS 'Internal: a row as bytes, to route to a Citus shard.';

CREATE FUNCTION loadguard.unpack(packed bytea) RETURNS record
    LANGUAGE c STABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'loadguard_unpack';
COMMENT ON FUNCTION loadguard.unpack IS 'Internal: the row that loadguard.pack() made these bytes of.';

CREATE FUNCTION loadguard.settled_until() RETURNS bigint
    LANGUAGE c AS 'MODULE_PATHNAME', 'loadguard_settled_until';
REVOKE ALL ON FUNCTION loadguard.settled_until FROM PUBLIC;
COMMENT ON FUNCTION loadguard.settled_until IS 'Internal: how far this Citus node lets a bookmark advance.';

-- It writes, and is declared IMMUTABLE all the same: Citus sends no other function to the shards in an UPDATE,
-- and only an UPDATE reaches every copy of a reference table, and makes Citus commit in two phases. Its first
-- argument is always a column, so it is never computed ahead.
CREATE FUNCTION loadguard.serve_shard(brief bytea, message bytea) RETURNS bytea
    LANGUAGE c IMMUTABLE STRICT AS 'MODULE_PATHNAME', 'loadguard_serve_shard';
COMMENT ON FUNCTION loadguard.serve_shard IS 'Internal: does one step of a load on a Citus shard, for the shard''s owner.';

CREATE FUNCTION loadguard.read_shard(brief bytea, message bytea) RETURNS TABLE (packed bytea)
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'loadguard_read_shard';
COMMENT ON FUNCTION loadguard.read_shard IS 'Internal: a Citus shard''s part of a diff or a timeline, for a role that may read it.';

CREATE FUNCTION loadguard.next_default(column_position integer, model anyelement) RETURNS anyelement
    LANGUAGE c AS 'MODULE_PATHNAME', 'loadguard_next_default';
COMMENT ON FUNCTION loadguard.next_default IS 'Internal: the next of the default values that the coordinator drew for a shard.';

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

CREATE FUNCTION loadguard.enqueue_all(stop_on_failure boolean DEFAULT false) RETURNS bigint
    LANGUAGE c AS 'MODULE_PATHNAME', 'loadguard_enqueue_all';
COMMENT ON FUNCTION loadguard.enqueue_all IS 'Queues a load of every table that the current role registered. Returns the batch_id.';

-- No SECURITY DEFINER and no SET clause: either would keep it from committing.
CREATE PROCEDURE loadguard.wait(batch_id bigint)
    LANGUAGE c AS 'MODULE_PATHNAME', 'loadguard_wait';
COMMENT ON PROCEDURE loadguard.wait IS
    'Blocks until a batch ends. Raises LG002 if a load failed or was cancelled, or else LG001 if one aborted.';

CREATE FUNCTION loadguard.cancel(batch_id bigint) RETURNS bigint
    LANGUAGE c AS 'MODULE_PATHNAME', 'loadguard_cancel';
COMMENT ON FUNCTION loadguard.cancel IS 'Stops the queued and running loads of a batch, and returns how many. Finished loads stay.';

CREATE FUNCTION loadguard.loads_in_progress(
    OUT pid integer, OUT load_id bigint, OUT target regclass, OUT table_name text, OUT phase text, OUT rows_done bigint,
    OUT phase_started_at timestamptz
) RETURNS SETOF record LANGUAGE c ROWS 10 AS 'MODULE_PATHNAME', 'loadguard_loads_in_progress';
COMMENT ON FUNCTION loadguard.loads_in_progress IS 'Internal. Read loadguard.progress.';

CREATE VIEW loadguard.progress AS SELECT * FROM loadguard.loads_in_progress();
GRANT SELECT ON loadguard.progress TO PUBLIC;
COMMENT ON VIEW loadguard.progress IS
    'The loads under way, in workers and sessions, of tables that you may read. Empty unless pg_loadguard is in shared_preload_libraries.';
COMMENT ON COLUMN loadguard.progress.pid IS 'The process, as pg_stat_activity has it.';
COMMENT ON COLUMN loadguard.progress.load_id IS 'The load.';
COMMENT ON COLUMN loadguard.progress.target IS 'The table being loaded.';
COMMENT ON COLUMN loadguard.progress.table_name IS 'Its qualified name.';
COMMENT ON COLUMN loadguard.progress.phase IS '''comparing'', ''checking'' or ''applying''.';
COMMENT ON COLUMN loadguard.progress.rows_done IS 'In this phase: source rows read while comparing, rows written while applying.';
COMMENT ON COLUMN loadguard.progress.phase_started_at IS 'When the phase began.';

CREATE FUNCTION loadguard.purge(OUT history_rows bigint, OUT reject_rows bigint, OUT log_rows bigint)
    LANGUAGE c AS 'MODULE_PATHNAME', 'loadguard_purge';
COMMENT ON FUNCTION loadguard.purge IS
    'Applies history_retention, reject_retention and loadguard.log_retention to the tables that you own. Returns how many rows went.';

CREATE FUNCTION loadguard.follow_schedule() RETURNS trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'loadguard_follow_schedule';
REVOKE ALL ON FUNCTION loadguard.follow_schedule FROM PUBLIC;
COMMENT ON FUNCTION loadguard.follow_schedule IS 'Internal: tells the workers that a table''s schedule has changed.';

CREATE TRIGGER follow_schedule AFTER UPDATE OF load_every, paused ON loadguard.registry
    FOR EACH ROW WHEN (NEW.load_every IS NOT NULL AND NOT NEW.paused) EXECUTE FUNCTION loadguard.follow_schedule();

-- A private column with no comment of its own gets that of its namesake in the first of these that has one.
-- The scheduler's relations are skipped in a build without it.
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
        JOIN pg_attribute a ON a.attrelid = to_regclass(format('loadguard.%I', private.name))
        JOIN pg_attribute namesake
          ON namesake.attrelid = to_regclass(format('loadguard.%I', model.name)) AND namesake.attname = a.attname
        WHERE col_description(a.attrelid, a.attnum) IS NULL
          AND col_description(namesake.attrelid, namesake.attnum) IS NOT NULL
        ORDER BY a.attrelid, a.attname, model.place
    LOOP
        EXECUTE statement;
    END LOOP;
END $$;
