
CREATE FUNCTION loadguard.value_or_null(value text, model anyelement) RETURNS anyelement
    LANGUAGE c AS 'MODULE_PATHNAME', 'loadguard_value_or_null';
COMMENT ON FUNCTION loadguard.value_or_null IS 'Internal: the text as a value of the model''s type, or NULL if it does not fit.';

CREATE FUNCTION loadguard.text_or_null(query text, VARIADIC parameters "any") RETURNS text
    LANGUAGE c AS 'MODULE_PATHNAME', 'loadguard_text_or_null';
COMMENT ON FUNCTION loadguard.text_or_null IS 'Internal: the text that the query gives, run as the caller, or NULL if a value does not suit it.';

CREATE FUNCTION loadguard.follow_ddl() RETURNS event_trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'loadguard_follow_ddl';
COMMENT ON FUNCTION loadguard.follow_ddl IS 'Internal: makes artefacts follow DDL on their target.';

CREATE EVENT TRIGGER loadguard_before_ddl ON ddl_command_start WHEN TAG IN ('ALTER TABLE', 'DROP TABLE', 'GRANT', 'REVOKE')
    EXECUTE FUNCTION loadguard.follow_ddl();
-- A table can be altered or renamed under the tag of another kind of relation.
CREATE EVENT TRIGGER loadguard_after_ddl ON ddl_command_end
    WHEN TAG IN ('ALTER TABLE', 'ALTER INDEX', 'ALTER VIEW', 'ALTER MATERIALIZED VIEW', 'ALTER FOREIGN TABLE',
                 'ALTER DOMAIN', 'ALTER SCHEMA', 'CREATE TABLE', 'CREATE SCHEMA', 'GRANT', 'REVOKE')
    EXECUTE FUNCTION loadguard.follow_ddl();
-- No tags: tables also go with DROP SCHEMA, DROP OWNED and DROP TYPE.
CREATE EVENT TRIGGER loadguard_on_drop ON sql_drop EXECUTE FUNCTION loadguard.follow_ddl();

-- Also under session_replication_role = replica, which migration scripts like to set.
ALTER EVENT TRIGGER loadguard_before_ddl ENABLE ALWAYS;
ALTER EVENT TRIGGER loadguard_after_ddl ENABLE ALWAYS;
ALTER EVENT TRIGGER loadguard_on_drop ENABLE ALWAYS;
