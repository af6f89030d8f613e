
CREATE FUNCTION loadguard.was_read(source oid, version tid, unchanged boolean) RETURNS boolean
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'loadguard_was_read';
COMMENT ON FUNCTION loadguard.was_read IS 'Internal: whether the load that is emptying its source read this version of a row.';
