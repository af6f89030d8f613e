
CREATE FUNCTION loadguard.is_in_snapshot(writer xid) RETURNS boolean
    LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'loadguard_is_in_snapshot';
COMMENT ON FUNCTION loadguard.is_in_snapshot IS 'Internal: whether the statement''s snapshot sees what a transaction wrote.';
