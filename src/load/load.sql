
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
