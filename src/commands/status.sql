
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

CREATE VIEW loadguard.status WITH (security_barrier) AS
SELECT r.table_name,
       CASE WHEN last.status = 'running' AND loadguard.was_interrupted(last.load_id) THEN 'failed'
            ELSE last.status END AS outcome,
       date_trunc('second', clock_timestamp() - success.ended_at) AS success_age,
       loadguard.open_rejects(r.target) AS open_rejects,
       recent.sparkline AS changes,
       CASE WHEN last.status = 'aborted' THEN true
            WHEN last.status = 'succeeded' AND usual.loads >= 3
            THEN last.changed NOT BETWEEN usual.few / 4 - 10 AND usual.many * 2 + 10
                 OR last.rows_rejected > usual.rejects * 2 + 10
            ELSE false END AS unusual
FROM loadguard.registry r
LEFT JOIN LATERAL (
    SELECT load_id, status, rows_inserted + rows_updated + rows_deleted AS changed, rows_rejected
    FROM loadguard.loads
    WHERE target_id = r.target_id AND status <> 'dry_run' AND action <> 'erase'
    ORDER BY load_id DESC LIMIT 1) last ON true
LEFT JOIN LATERAL (
    SELECT ended_at FROM loadguard.loads
    WHERE target_id = r.target_id AND status = 'succeeded' AND action <> 'erase'
    ORDER BY load_id DESC LIMIT 1) success ON true
CROSS JOIN LATERAL (
    SELECT loadguard.sparkline(array_agg(changed ORDER BY load_id)) AS sparkline
    FROM (SELECT load_id, rows_inserted + rows_updated + rows_deleted AS changed FROM loadguard.loads
          WHERE target_id = r.target_id AND status = 'succeeded' AND action <> 'erase'
          ORDER BY load_id DESC LIMIT 10) l) recent
-- A load into an empty table says nothing of what is usual.
CROSS JOIN LATERAL (
    SELECT count(*) AS loads,
           percentile_disc(0.1) WITHIN GROUP (ORDER BY changed) AS few,
           percentile_disc(0.9) WITHIN GROUP (ORDER BY changed) AS many,
           percentile_disc(0.9) WITHIN GROUP (ORDER BY rows_rejected) AS rejects
    FROM (SELECT rows_inserted + rows_updated + rows_deleted AS changed, rows_rejected FROM loadguard.loads
          WHERE target_id = r.target_id AND load_id < last.load_id AND status = 'succeeded' AND action = 'load'
            AND target_rows > rows_inserted
          ORDER BY load_id DESC LIMIT 30) l) usual
WHERE loadguard.can_read(r.target)
ORDER BY r.table_name;
GRANT SELECT ON loadguard.status TO PUBLIC;
COMMENT ON VIEW loadguard.status IS 'How each table that you may read is doing. loadguard.load_log has the details.';
COMMENT ON COLUMN loadguard.status.table_name IS 'The target''s qualified name.';
COMMENT ON COLUMN loadguard.status.outcome IS 'The status of its last load, not counting dry runs.';
COMMENT ON COLUMN loadguard.status.success_age IS 'How long ago its last successful load ended.';
COMMENT ON COLUMN loadguard.status.open_rejects IS 'Rejected rows that no later load has closed.';
COMMENT ON COLUMN loadguard.status.changes IS 'Rows changed by its last ten successful loads, oldest first.';
COMMENT ON COLUMN loadguard.status.unusual IS 'Whether the last load aborted, or changed or rejected rows far out of line with the 30 before it.';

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
               round(100.0 * rows_rejected / nullif(rows_staged, 0), 2) AS rejects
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
