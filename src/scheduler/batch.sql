
CREATE FUNCTION loadguard.enqueue(
    targets regclass[], stop_on_failure boolean DEFAULT false, upstream boolean DEFAULT false,
    downstream boolean DEFAULT false, mode text DEFAULT NULL, force boolean DEFAULT false
) RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'loadguard_enqueue_many';
COMMENT ON FUNCTION loadguard.enqueue(regclass[], boolean, boolean, boolean, text, boolean) IS
    'Queues loads for the background workers, to run in dependency order after the commit. Returns the batch_id.';

CREATE FUNCTION loadguard.enqueue(
    target regclass, stop_on_failure boolean DEFAULT false, upstream boolean DEFAULT false,
    downstream boolean DEFAULT false, mode text DEFAULT NULL, force boolean DEFAULT false
) RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'loadguard_enqueue';
COMMENT ON FUNCTION loadguard.enqueue(regclass, boolean, boolean, boolean, text, boolean) IS
    'Queues a load for a background worker, to run after the commit. Returns the batch_id.';

-- A quoted literal fits both of the above, and the server would refuse to choose. It prefers text to either.
CREATE FUNCTION loadguard.enqueue(
    target text, stop_on_failure boolean DEFAULT false, upstream boolean DEFAULT false,
    downstream boolean DEFAULT false, mode text DEFAULT NULL, force boolean DEFAULT false
) RETURNS bigint LANGUAGE sql
    RETURN CASE WHEN pg_catalog.starts_with(target, '{')
                THEN loadguard.enqueue(target::regclass[], stop_on_failure, upstream, downstream, mode, force)
                ELSE loadguard.enqueue(target::regclass, stop_on_failure, upstream, downstream, mode, force) END;
COMMENT ON FUNCTION loadguard.enqueue(text, boolean, boolean, boolean, text, boolean) IS
    'Queues the table, or the array of tables, that the text names.';

CREATE FUNCTION loadguard.enqueue_all(stop_on_failure boolean DEFAULT false) RETURNS bigint
    LANGUAGE c AS 'MODULE_PATHNAME', 'loadguard_enqueue_all';
COMMENT ON FUNCTION loadguard.enqueue_all IS 'Queues a load of every table that the current role registered. Returns the batch_id.';

-- No SECURITY DEFINER and no SET clause: either would keep it from committing.
CREATE PROCEDURE loadguard.wait(batch_id bigint)
    LANGUAGE c AS 'MODULE_PATHNAME', 'loadguard_wait';
COMMENT ON PROCEDURE loadguard.wait IS
    'Blocks until a batch ends. Raises LG002 if a load failed or was cancelled, or else LG001 if one aborted.';

CREATE FUNCTION loadguard.cancel(batch_id bigint) RETURNS bigint
    LANGUAGE c AS 'MODULE_PATHNAME', 'loadguard_cancel';
COMMENT ON FUNCTION loadguard.cancel IS 'Stops the queued and running loads of a batch, and returns how many. Finished loads stay.';
