
CREATE FUNCTION loadguard.pack(record) RETURNS bytea
    LANGUAGE c STABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'loadguard_pack';
COMMENT ON FUNCTION loadguard.pack IS 'Internal: a row as bytes, to route to a Citus shard.';

CREATE FUNCTION loadguard.unpack(packed bytea) RETURNS record
    LANGUAGE c STABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'loadguard_unpack';
COMMENT ON FUNCTION loadguard.unpack IS 'Internal: the row that loadguard.pack() made these bytes of.';

CREATE FUNCTION loadguard.settled_until() RETURNS bigint
    LANGUAGE c AS 'MODULE_PATHNAME', 'loadguard_settled_until';
REVOKE ALL ON FUNCTION loadguard.settled_until FROM PUBLIC;
COMMENT ON FUNCTION loadguard.settled_until IS 'Internal: how far this Citus node lets a bookmark advance.';
