SELECT loadguard.register_psa('entity_psa', 'landing', ARRAY['model', 'code']);

-- Replay one stored record, so that the timed load is not the PSA's first.
INSERT INTO landing
SELECT model, code, inscription_timestamp, inscription_record_id, change_data_indicator, name, size, checksum
FROM entity_psa LIMIT 1;
SELECT FROM loadguard.load('entity_psa');
TRUNCATE landing;
