
CREATE FUNCTION loadguard.load_file(
    target regclass, path text DEFAULT NULL, content bytea DEFAULT NULL, name text DEFAULT NULL, mode text DEFAULT NULL,
    dry_run boolean DEFAULT false, force boolean DEFAULT false, effective_at timestamptz DEFAULT NULL,
    expected_rows bigint DEFAULT NULL
) RETURNS loadguard.load_result LANGUAGE c AS 'MODULE_PATHNAME', 'loadguard_load_file';
COMMENT ON FUNCTION loadguard.load_file IS
    'Like load, from a CSV or JSON Lines file: one on the server''s disk, or the bytes given.';

CREATE PROCEDURE loadguard.run_file(
    target regclass, path text DEFAULT NULL, content bytea DEFAULT NULL, name text DEFAULT NULL, mode text DEFAULT NULL,
    dry_run boolean DEFAULT false, force boolean DEFAULT false, effective_at timestamptz DEFAULT NULL,
    expected_rows bigint DEFAULT NULL
) LANGUAGE c AS 'MODULE_PATHNAME', 'loadguard_run_file';
COMMENT ON PROCEDURE loadguard.run_file IS 'Like run, from a file as for load_file.';

CREATE PROCEDURE loadguard.enable_copy() LANGUAGE c AS 'MODULE_PATHNAME', 'loadguard_enable_copy';
COMMENT ON PROCEDURE loadguard.enable_copy IS
    'Makes COPY ... (FORMAT loadguard) work in this session, where the library is not preloaded.';
