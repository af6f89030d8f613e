
CREATE FUNCTION loadguard.purge(OUT history_rows bigint, OUT reject_rows bigint, OUT log_rows bigint)
    LANGUAGE c AS 'MODULE_PATHNAME', 'loadguard_purge';
COMMENT ON FUNCTION loadguard.purge IS
    'Applies history_retention, reject_retention and loadguard.log_retention to the tables that you own. Returns how many rows went.';
