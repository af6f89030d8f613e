
CREATE FUNCTION loadguard.follow_schedule() RETURNS trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'loadguard_follow_schedule';
REVOKE ALL ON FUNCTION loadguard.follow_schedule FROM PUBLIC;
COMMENT ON FUNCTION loadguard.follow_schedule IS 'Internal: tells the workers that a table''s schedule has changed.';

CREATE TRIGGER follow_schedule AFTER UPDATE OF load_every, paused ON loadguard.registry
    FOR EACH ROW WHEN (NEW.load_every IS NOT NULL AND NOT NEW.paused) EXECUTE FUNCTION loadguard.follow_schedule();
