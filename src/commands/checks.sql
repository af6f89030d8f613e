
CREATE FUNCTION loadguard.add_check(target regclass, name text, check_view regclass, severity text DEFAULT 'error')
    RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'loadguard_add_check';
COMMENT ON FUNCTION loadguard.add_check IS
    'Has each load read a view of wrong rows before it commits. If there are any it aborts, or with severity ''warning'' only warns.';

CREATE FUNCTION loadguard.remove_check(target regclass, name text) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'loadguard_remove_check';
COMMENT ON FUNCTION loadguard.remove_check IS 'Takes back an add_check. The view stays.';

CREATE FUNCTION loadguard.failing_rows(load_id bigint, name text) RETURNS SETOF jsonb
    LANGUAGE c AS 'MODULE_PATHNAME', 'loadguard_failing_rows';
COMMENT ON FUNCTION loadguard.failing_rows IS
    'The rows that a check would return if the change of an aborted load or a dry run were applied. Changes nothing.';
