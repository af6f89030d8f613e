
-- It has no index, as its triggers write to the heap themselves. It is not dumped: the first derived load after a
-- restore is a full one.
CREATE TABLE loadguard.direct_writes (target_id bigint NOT NULL, writes bigint NOT NULL);
ALTER TABLE loadguard.direct_writes REPLICA IDENTITY FULL;
COMMENT ON TABLE loadguard.direct_writes IS 'Private: how often a derived table, or a table that one reads, has been written without history.';
COMMENT ON COLUMN loadguard.direct_writes.target_id IS 'The target, by a number that outlives it.';
COMMENT ON COLUMN loadguard.direct_writes.writes IS 'One for a transaction, or the sum of earlier rows.';

CREATE FUNCTION loadguard.note_write() RETURNS trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'loadguard_note_write';
COMMENT ON FUNCTION loadguard.note_write() IS 'Internal: the trigger on a derived table and on the registered tables that it reads.';
