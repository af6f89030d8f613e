
CREATE TABLE loadguard.target_files (
    target_id bigint PRIMARY KEY,
    system_identifier text NOT NULL,
    files text[] NOT NULL,
    counted_at timestamptz NOT NULL,
    partition_left_at timestamptz,
    rows_lost_at timestamptz,
    is_loss_unreported boolean NOT NULL
);
SELECT pg_catalog.pg_extension_config_dump('loadguard.target_files', '');
COMMENT ON TABLE loadguard.target_files IS 'Private: where a target''s rows were at its last load, by which it is known that some have left without history.';
COMMENT ON COLUMN loadguard.target_files.target_id IS 'The target, by a number that outlives it.';
COMMENT ON COLUMN loadguard.target_files.system_identifier IS 'The cluster that the files belong to.';
COMMENT ON COLUMN loadguard.target_files.files IS 'For the table or each partition, its OID and file number, as ''16384/16390''. One that has left since has no file number.';
COMMENT ON COLUMN loadguard.target_files.counted_at IS 'When the rows were last counted because the files had changed.';
COMMENT ON COLUMN loadguard.target_files.partition_left_at IS 'When a partition was last dropped or detached, if the rows have not been counted since.';
COMMENT ON COLUMN loadguard.target_files.is_loss_unreported IS 'Whether rows have left, other than with a partition, and no load has said so or made up for it.';
COMMENT ON COLUMN loadguard.target_files.rows_lost_at IS 'The latest time at which rows can have left without history, if a count has found any missing.';
