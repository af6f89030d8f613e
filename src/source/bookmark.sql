
CREATE FUNCTION loadguard.bookmark(target regclass) RETURNS timestamptz
    LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'loadguard_bookmark';
COMMENT ON FUNCTION loadguard.bookmark(regclass) IS
    'For a source view: the target has read every row stamped up to this instant. -infinity during its full load.';

CREATE FUNCTION loadguard.reset_bookmark(target regclass, bookmark_at timestamptz DEFAULT NULL, watermark text DEFAULT NULL)
    RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'loadguard_reset_bookmark';
COMMENT ON FUNCTION loadguard.reset_bookmark(regclass, timestamptz, text) IS
    'Rewinds a target''s bookmark or watermark; with neither given, both to the beginning.';
