-- Baseline: wal2json's records as typed events.
CREATE VIEW events AS
SELECT r.*, l.seq, l.payload ->> 'action' AS op
FROM landing l,
     LATERAL (SELECT jsonb_object_agg(c ->> 'name', c -> 'value') AS whole
              FROM jsonb_array_elements(coalesce(l.payload -> 'columns', l.payload -> 'identity')) c) o,
     jsonb_populate_record(NULL::orders_seed, o.whole) r;
