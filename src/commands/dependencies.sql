
CREATE VIEW loadguard.all_dependencies AS
SELECT target, reads_target AS depends_on, 'source' AS kind
FROM loadguard.source_reads
UNION
SELECT child.target, parent.target, 'foreign_key'
FROM pg_constraint c
JOIN loadguard.registry child ON child.target = coalesce(pg_partition_root(c.conrelid), c.conrelid::regclass)
JOIN loadguard.registry parent ON parent.target = coalesce(pg_partition_root(c.confrelid), c.confrelid::regclass)
WHERE c.contype = 'f' AND child.target <> parent.target
UNION
SELECT later.target, earlier.target, 'declared'
FROM loadguard.declared_dependencies d
JOIN loadguard.registry later ON later.target_id = d.target_id
JOIN loadguard.registry earlier ON earlier.target_id = d.depends_on_id
JOIN pg_class t ON t.oid = later.target
WHERE has_table_privilege(t.relowner, earlier.target, 'SELECT')
   OR has_table_privilege(to_regrole(quote_ident(later.registered_by)), earlier.target, 'SELECT');
COMMENT ON VIEW loadguard.all_dependencies IS 'Private. Read loadguard.dependencies.';

CREATE VIEW loadguard.dependencies WITH (security_barrier) AS
SELECT target, depends_on, kind
FROM loadguard.all_dependencies
WHERE has_table_privilege(target, 'SELECT, INSERT, UPDATE, DELETE')
   OR has_table_privilege(depends_on, 'SELECT, INSERT, UPDATE, DELETE');
GRANT SELECT ON loadguard.dependencies TO PUBLIC;
COMMENT ON VIEW loadguard.dependencies IS 'Which registered tables the workers load after which, where you have a privilege on either.';
COMMENT ON COLUMN loadguard.dependencies.target IS 'The table that is loaded later.';
COMMENT ON COLUMN loadguard.dependencies.depends_on IS 'The table that is loaded first.';
COMMENT ON COLUMN loadguard.dependencies.kind IS '''source'' if a source of the target reads it, ''foreign_key'', or ''declared'' by add_dependency.';

CREATE FUNCTION loadguard.add_dependency(target regclass, depends_on regclass) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'loadguard_add_dependency';
COMMENT ON FUNCTION loadguard.add_dependency IS 'Makes the workers load target after depends_on, where no view or foreign key says so.';

CREATE FUNCTION loadguard.remove_dependency(target regclass, depends_on regclass) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'loadguard_remove_dependency';
COMMENT ON FUNCTION loadguard.remove_dependency IS 'Takes back an add_dependency.';
