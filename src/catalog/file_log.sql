
-- It outlasts the purging of the log, so that no watched file is loaded twice.
CREATE TABLE loadguard.files (
    load_id bigint PRIMARY KEY,
    target_id bigint NOT NULL,
    table_name text NOT NULL,
    table_owner name NOT NULL,
    file_name text,
    bytes bigint NOT NULL,
    file_checksum text NOT NULL,
    status text NOT NULL,
    is_json_lines boolean NOT NULL,
    stamp text
);
CREATE INDEX ON loadguard.files (target_id, is_json_lines);
SELECT pg_catalog.pg_extension_config_dump('loadguard.files', '');
COMMENT ON TABLE loadguard.files IS 'Private: the file that each load read. See loadguard.file_log.';
COMMENT ON COLUMN loadguard.files.is_json_lines IS 'Whether it was read as JSON Lines, so that its rejects may be partial events.';
COMMENT ON COLUMN loadguard.files.stamp IS 'Of a watched file: its inode and times. While they stay, it is not read again for its checksum.';

CREATE TABLE loadguard.withdrawn_files (
    load_id bigint,
    start bigint,
    bytes bytea NOT NULL,
    PRIMARY KEY (load_id, start)
);
SELECT pg_catalog.pg_extension_config_dump('loadguard.withdrawn_files', '');
COMMENT ON TABLE loadguard.withdrawn_files IS 'Private: the file of a load that approve must repeat, in parts.';
COMMENT ON COLUMN loadguard.withdrawn_files.load_id IS 'The load.';
COMMENT ON COLUMN loadguard.withdrawn_files.start IS 'Where in the file the part starts.';
COMMENT ON COLUMN loadguard.withdrawn_files.bytes IS 'The part.';

CREATE VIEW loadguard.file_log WITH (security_barrier) AS
SELECT f.load_id, f.table_name, f.file_name, f.bytes, f.file_checksum, f.status, r.target
FROM loadguard.files f LEFT JOIN loadguard.registry r USING (target_id)
WHERE CASE WHEN r.target IS NOT NULL THEN loadguard.can_read(r.target)
           ELSE pg_has_role('pg_read_all_data', 'USAGE') OR pg_has_role(to_regrole(quote_ident(f.table_owner)), 'USAGE') END;
GRANT SELECT ON loadguard.file_log TO PUBLIC;
COMMENT ON VIEW loadguard.file_log IS 'One row for each load of a file, of the tables that you may read.';
COMMENT ON COLUMN loadguard.file_log.load_id IS 'The load, or the approval of one.';
COMMENT ON COLUMN loadguard.file_log.table_name IS 'The table, by qualified name.';
COMMENT ON COLUMN loadguard.file_log.file_name IS 'The name that the caller gave, or else the path.';
COMMENT ON COLUMN loadguard.file_log.bytes IS 'Its size, as it was saved.';
COMMENT ON COLUMN loadguard.file_log.file_checksum IS 'Of those bytes, as xxhsum -H2 prints it.';
COMMENT ON COLUMN loadguard.file_log.status IS 'How the load ended.';
COMMENT ON COLUMN loadguard.file_log.target IS 'The table, while it is registered.';
