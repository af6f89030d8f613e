
-- It writes, and is declared IMMUTABLE all the same: Citus sends no other function to the shards in an UPDATE,
-- and only an UPDATE reaches every copy of a reference table, and makes Citus commit in two phases. Its first
-- argument is always a column, so it is never computed ahead.
CREATE FUNCTION loadguard.serve_shard(brief bytea, message bytea) RETURNS bytea
    LANGUAGE c IMMUTABLE STRICT AS 'MODULE_PATHNAME', 'loadguard_serve_shard';
COMMENT ON FUNCTION loadguard.serve_shard IS 'Internal: does one step of a load on a Citus shard, for the shard''s owner.';

CREATE FUNCTION loadguard.read_shard(brief bytea, message bytea) RETURNS TABLE (packed bytea)
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'loadguard_read_shard';
COMMENT ON FUNCTION loadguard.read_shard IS 'Internal: a Citus shard''s part of a diff or a timeline, for a role that may read it.';

CREATE FUNCTION loadguard.next_default(column_position integer, model anyelement) RETURNS anyelement
    LANGUAGE c AS 'MODULE_PATHNAME', 'loadguard_next_default';
COMMENT ON FUNCTION loadguard.next_default IS 'Internal: the next of the default values that the coordinator drew for a shard.';
