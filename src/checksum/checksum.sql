
CREATE FUNCTION loadguard.checksum_of_values(VARIADIC "any") RETURNS uuid
    LANGUAGE c STABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'loadguard_checksum_of_values';
COMMENT ON FUNCTION loadguard.checksum_of_values("any") IS
    'Internal: the checksum of a row of these values, which the planner calls to avoid forming the row.';

CREATE FUNCTION loadguard.checksum_support(internal) RETURNS internal
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'loadguard_checksum_support';
COMMENT ON FUNCTION loadguard.checksum_support(internal) IS 'Internal: planner support for loadguard.checksum.';

CREATE FUNCTION loadguard.checksum(record) RETURNS uuid
    LANGUAGE c STABLE STRICT PARALLEL SAFE SUPPORT loadguard.checksum_support
    AS 'MODULE_PATHNAME', 'loadguard_checksum';
COMMENT ON FUNCTION loadguard.checksum(record) IS
    'XXH3-128 of a row''s values, the same under any setting and on any server. Not cryptographic.';
