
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
