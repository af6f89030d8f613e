
CREATE FUNCTION loadguard.checksum(record) RETURNS uuid
    LANGUAGE c STABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'loadguard_checksum';
COMMENT ON FUNCTION loadguard.checksum(record) IS
    'XXH3-128 of a row''s values, the same under any setting and on any server. Not cryptographic.';
