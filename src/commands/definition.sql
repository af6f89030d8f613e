
CREATE FUNCTION loadguard.definition(target regclass) RETURNS text
    LANGUAGE c AS 'MODULE_PATHNAME', 'loadguard_definition';
COMMENT ON FUNCTION loadguard.definition IS
    'The SQL calls that would register a table as it is now, with its views, checks and declared dependencies.';
