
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
    on_rounding text DEFAULT NULL,
    column_map jsonb DEFAULT NULL,
    currency_symbols text[] DEFAULT NULL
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
    on_rounding text DEFAULT NULL,
    column_map jsonb DEFAULT NULL,
    currency_symbols text[] DEFAULT NULL
) RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'loadguard_register_psa';
COMMENT ON FUNCTION loadguard.register_psa IS
    'Creates a Persistent Staging Area from a landing relation, or adopts a table as one. Called again, it changes only the options given.';

CREATE FUNCTION loadguard.reset_option(target regclass, name text) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'loadguard_reset_option';
COMMENT ON FUNCTION loadguard.reset_option IS 'Restores the default of one option.';

CREATE FUNCTION loadguard.unregister(target regclass, drop_tables boolean DEFAULT false) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'loadguard_unregister';
COMMENT ON FUNCTION loadguard.unregister IS 'Stops managing a table. Its artefacts stay unless drop_tables is true; the table and its log always do.';
