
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
