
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
