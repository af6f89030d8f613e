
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
