-- Baseline: the same by hand.
MERGE INTO documents t USING documents_source s ON s.id = t.id
WHEN MATCHED AND t.body IS DISTINCT FROM s.body THEN UPDATE SET body = s.body
WHEN NOT MATCHED THEN INSERT VALUES (s.id, s.body);
DELETE FROM documents t WHERE NOT EXISTS (SELECT FROM documents_source s WHERE s.id = t.id);
