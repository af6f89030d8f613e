
-- Like the log of loads it outlives its tables, but nothing purges it.
CREATE TABLE loadguard.option_changes (
    change_id bigserial PRIMARY KEY,
    target_id bigint NOT NULL,
    table_name text NOT NULL,
    table_owner name NOT NULL,
    changed_at timestamptz NOT NULL,
    changed_by name NOT NULL,
    option text NOT NULL,
    old_value text,
    new_value text,
    note text
);
CREATE INDEX ON loadguard.option_changes (target_id);
SELECT pg_catalog.pg_extension_config_dump('loadguard.option_changes', '');
SELECT pg_catalog.pg_extension_config_dump('loadguard.option_changes_change_id_seq', '');
COMMENT ON TABLE loadguard.option_changes IS 'Private. Read loadguard.option_log.';

CREATE FUNCTION loadguard.refuse_forgery() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE insufficient_privilege USING MESSAGE = 'only pg_loadguard may write its log of options';
END $$;
REVOKE ALL ON FUNCTION loadguard.refuse_forgery FROM PUBLIC;
COMMENT ON FUNCTION loadguard.refuse_forgery IS 'Internal: keeps pg_write_all_data, which has every privilege to write but TRUNCATE, from the log of options.';
CREATE TRIGGER refuse_forgery BEFORE INSERT OR UPDATE OR DELETE ON loadguard.option_changes FOR EACH STATEMENT
    WHEN (NOT has_table_privilege('loadguard.option_changes', 'TRUNCATE')) EXECUTE FUNCTION loadguard.refuse_forgery();

CREATE VIEW loadguard.option_log WITH (security_barrier) AS
SELECT c.changed_at, c.changed_by, coalesce(r.table_name, c.table_name) AS table_name, c.option, c.old_value,
       c.new_value, c.note, c.change_id, r.target
FROM loadguard.option_changes c LEFT JOIN loadguard.registry r USING (target_id)
WHERE CASE WHEN r.target IS NOT NULL THEN loadguard.can_read(r.target)
           ELSE pg_has_role('pg_read_all_data', 'USAGE') OR pg_has_role(to_regrole(quote_ident(c.table_owner)), 'USAGE') END;
GRANT SELECT ON loadguard.option_log TO PUBLIC;
COMMENT ON VIEW loadguard.option_log IS 'One row for each change to how a table that you may read is loaded.';
COMMENT ON COLUMN loadguard.option_log.changed_at IS 'When the change was made.';
COMMENT ON COLUMN loadguard.option_log.changed_by IS 'The role that made it.';
COMMENT ON COLUMN loadguard.option_log.table_name IS 'The target''s qualified name, or its last one if it is no longer registered.';
COMMENT ON COLUMN loadguard.option_log.option IS 'An option''s name, or ''check <name>'', ''dependency'', ''bookmark'', ''watermark'', ''registered_by'' or ''unregister''.';
COMMENT ON COLUMN loadguard.option_log.old_value IS 'As text. NULL if there was none.';
COMMENT ON COLUMN loadguard.option_log.new_value IS 'As text. NULL if there is none.';
COMMENT ON COLUMN loadguard.option_log.note IS 'The setting loadguard.note, as it was then.';
COMMENT ON COLUMN loadguard.option_log.change_id IS 'Numbers the changes in order.';
COMMENT ON COLUMN loadguard.option_log.target IS 'The target, while it is registered.';
