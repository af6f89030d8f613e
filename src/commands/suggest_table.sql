
CREATE FUNCTION loadguard.suggest_table(name text, path text DEFAULT NULL, content bytea DEFAULT NULL) RETURNS text
    LANGUAGE c AS 'MODULE_PATHNAME', 'loadguard_suggest_table';
COMMENT ON FUNCTION loadguard.suggest_table IS
    'The CREATE TABLE and register statements for a CSV: the narrowest types that take every value, and a key that is unique in it.';
