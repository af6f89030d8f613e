
CREATE TABLE loadguard.target_checks (
    target_id bigint,
    check_name text,
    check_view text NOT NULL,
    view_owner name NOT NULL,
    severity text NOT NULL CHECK (severity IN ('error', 'warning')),
    defined_at timestamptz NOT NULL,
    PRIMARY KEY (target_id, check_name)
);
SELECT pg_catalog.pg_extension_config_dump('loadguard.target_checks', '');
COMMENT ON TABLE loadguard.target_checks IS 'Private. Read loadguard.checks.';
COMMENT ON COLUMN loadguard.target_checks.view_owner IS 'Whose view add_check was given. A stranger''s view of the same name is not run.';

CREATE VIEW loadguard.checks WITH (security_barrier) AS
SELECT r.target, r.table_name, c.check_name, c.check_view, c.severity, c.defined_at
FROM loadguard.target_checks c JOIN loadguard.registry r USING (target_id)
WHERE has_table_privilege(r.target, 'SELECT, INSERT, UPDATE, DELETE');
GRANT SELECT ON loadguard.checks TO PUBLIC;
COMMENT ON VIEW loadguard.checks IS 'The checks of the tables that you have a privilege on.';
COMMENT ON COLUMN loadguard.checks.target IS 'The table whose loads it judges.';
COMMENT ON COLUMN loadguard.checks.table_name IS 'Its qualified name.';
COMMENT ON COLUMN loadguard.checks.check_name IS 'What add_check called the check.';
COMMENT ON COLUMN loadguard.checks.check_view IS 'The view that returns the rows that are wrong, by qualified name.';
COMMENT ON COLUMN loadguard.checks.severity IS '''error'' aborts the load, and ''warning'' only warns.';
COMMENT ON COLUMN loadguard.checks.defined_at IS 'When it was added, or last given another view or severity.';

CREATE TABLE loadguard.check_results (
    load_id bigint,
    check_name text,
    outcome text NOT NULL CHECK (outcome IN ('passed', 'failed', 'warned', 'waived')),
    failing_rows bigint,
    duration interval,
    PRIMARY KEY (load_id, check_name)
);
SELECT pg_catalog.pg_extension_config_dump('loadguard.check_results', '');
COMMENT ON TABLE loadguard.check_results IS 'Private. Read loadguard.check_log.';

CREATE VIEW loadguard.check_log WITH (security_barrier) AS
SELECT load_id, l.table_name, c.check_name, c.outcome, c.failing_rows, c.duration, l.target
FROM loadguard.check_results c JOIN loadguard.readable_loads l USING (load_id);
GRANT SELECT ON loadguard.check_log TO PUBLIC;
COMMENT ON VIEW loadguard.check_log IS 'One row for each check that a load ran or waived, of the tables that you may read.';
COMMENT ON COLUMN loadguard.check_log.load_id IS 'The load.';
COMMENT ON COLUMN loadguard.check_log.table_name IS 'The target''s qualified name.';
COMMENT ON COLUMN loadguard.check_log.check_name IS 'The check.';
COMMENT ON COLUMN loadguard.check_log.outcome IS '''passed'', ''failed'', ''warned'', or ''waived'' by approve.';
COMMENT ON COLUMN loadguard.check_log.failing_rows IS 'How many rows its view returned: if waived, for the held load. NULL if it raised an error.';
COMMENT ON COLUMN loadguard.check_log.duration IS 'How long it ran.';
COMMENT ON COLUMN loadguard.check_log.target IS 'The target, while it is registered.';
