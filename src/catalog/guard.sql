
CREATE FUNCTION loadguard.is_loading(target regclass) RETURNS boolean
    LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'loadguard_is_loading';
COMMENT ON FUNCTION loadguard.is_loading(regclass) IS 'Whether this session is applying a load to the table, or, for ''-'', to any. For triggers.';

CREATE FUNCTION loadguard.refuse_write() RETURNS trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'loadguard_refuse_write';
COMMENT ON FUNCTION loadguard.refuse_write() IS 'Internal: the trigger on a PSA or a protected target.';
