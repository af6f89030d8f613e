
CREATE FUNCTION loadguard.upgrade_artefacts(target regclass DEFAULT NULL) RETURNS bigint
    LANGUAGE c AS 'MODULE_PATHNAME', 'loadguard_upgrade_artefacts';
COMMENT ON FUNCTION loadguard.upgrade_artefacts IS
    'Brings artefacts from an earlier version up to date now, not at the next write: one target''s, or those of up to 100 of yours. Returns how many of your targets are left.';
