
CREATE TABLE loadguard.declared_dependencies (
    target_id bigint,
    depends_on_id bigint,
    PRIMARY KEY (target_id, depends_on_id)
);
SELECT pg_catalog.pg_extension_config_dump('loadguard.declared_dependencies', '');
COMMENT ON TABLE loadguard.declared_dependencies IS 'Private. Read loadguard.dependencies.';
COMMENT ON COLUMN loadguard.declared_dependencies.depends_on_id IS 'The target that is loaded first.';
