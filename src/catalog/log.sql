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
