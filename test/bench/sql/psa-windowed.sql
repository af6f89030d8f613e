-- Baseline: the published pattern's shape (anti-join, latest record by window).
WITH latest AS (
    SELECT * FROM (SELECT model, code, checksum, change_data_indicator,
                          row_number() OVER (PARTITION BY model, code ORDER BY inscription_timestamp DESC, inscription_record_id DESC) AS age
                   FROM entity_psa) p
    WHERE age = 1 AND change_data_indicator <> 'D'
), unseen AS (
    SELECT s.*, row_number() OVER (PARTITION BY model, code ORDER BY inscription_timestamp, inscription_record_id) AS arrival
    FROM landing s
    WHERE NOT EXISTS (SELECT FROM entity_psa p WHERE (p.model, p.code, p.inscription_timestamp, p.inscription_record_id)
                                                   = (s.model, s.code, s.inscription_timestamp, s.inscription_record_id))
)
INSERT INTO entity_psa (model, code, inscription_timestamp, inscription_record_id, change_data_indicator, name, size, checksum)
SELECT u.model, u.code, u.inscription_timestamp, u.inscription_record_id, u.change_data_indicator, u.name, u.size, u.checksum
FROM unseen u LEFT JOIN latest l USING (model, code)
WHERE u.arrival > 1 OR (u.checksum, u.change_data_indicator) IS DISTINCT FROM (l.checksum, l.change_data_indicator);
