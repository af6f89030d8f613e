
CREATE VIEW loadguard.source_reads AS
WITH RECURSIVE reads (target, relation) AS (
    SELECT r.target, c.oid
    FROM loadguard.registry r, parse_ident(r.source) s, parse_ident(r.delete_source) d,
         pg_namespace n JOIN pg_class c ON c.relnamespace = n.oid
    WHERE (n.nspname, c.relname) IN ((s[1]::name, s[2]::name), (d[1]::name, d[2]::name))
    UNION
    SELECT reads.target, d.refobjid
    FROM reads
    JOIN pg_rewrite w ON w.ev_class = reads.relation
    JOIN pg_depend d ON d.classid = 'pg_rewrite'::regclass AND d.objid = w.oid AND d.refclassid = 'pg_class'::regclass
)
SELECT DISTINCT reads.target, upstream.target AS reads_target
FROM reads
JOIN loadguard.registry upstream
  ON coalesce(pg_partition_root(reads.relation), reads.relation::regclass) IN (upstream.target, upstream.history_table)
WHERE upstream.target <> reads.target;
COMMENT ON VIEW loadguard.source_reads IS 'Private: the targets whose table or history each target''s sources read, through any views.';
COMMENT ON COLUMN loadguard.source_reads.reads_target IS 'A target whose table or history its sources read.';
