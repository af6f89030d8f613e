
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
