-- Baseline: tuned by hand, one index probe a record.
INSERT INTO entity_psa (model, code, inscription_timestamp, inscription_record_id, change_data_indicator, name, size, checksum)
SELECT model, code, inscription_timestamp, inscription_record_id, change_data_indicator, name, size, checksum
FROM (SELECT s.*, coalesce(lag(s.checksum) OVER w, l.checksum) AS last_checksum,
             coalesce(lag(s.change_data_indicator) OVER w, l.change_data_indicator) AS last_indicator
      FROM landing s
      LEFT JOIN LATERAL (SELECT * FROM entity_psa p WHERE (p.model, p.code) = (s.model, s.code)
                         ORDER BY inscription_timestamp DESC, inscription_record_id DESC LIMIT 1) l ON true
      WHERE l.code IS NULL OR (s.inscription_timestamp, s.inscription_record_id) > (l.inscription_timestamp, l.inscription_record_id)
      WINDOW w AS (PARTITION BY s.model, s.code ORDER BY s.inscription_timestamp, s.inscription_record_id)) c
WHERE (checksum, change_data_indicator) IS DISTINCT FROM (last_checksum, last_indicator);
