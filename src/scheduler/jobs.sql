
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
