
-- Anyone can name a table in a view. A read counts only if the server would allow it to the table's owner or to
-- the role that registered it, or a stranger could hold back purging.
CREATE VIEW loadguard.source_reads AS
WITH RECURSIVE reads (target, loader, relation) AS (
    SELECT r.target, loader, c.oid
    FROM loadguard.registry r JOIN pg_class t ON t.oid = r.target,
         unnest(ARRAY[t.relowner, to_regrole(quote_ident(r.registered_by))::oid]) loader,
         parse_ident(r.source) s, parse_ident(r.delete_source) d,
         pg_namespace n JOIN pg_class c ON c.relnamespace = n.oid
    WHERE (n.nspname, c.relname) IN ((s[1]::name, s[2]::name), (d[1]::name, d[2]::name))
      AND has_any_column_privilege(loader, c.oid, 'SELECT')
    UNION
    SELECT reads.target, reads.loader, d.refobjid
    FROM reads
    JOIN pg_class v ON v.oid = reads.relation
    JOIN pg_rewrite w ON w.ev_class = reads.relation
    JOIN pg_depend d ON d.classid = 'pg_rewrite'::regclass AND d.objid = w.oid AND d.refclassid = 'pg_class'::regclass
    WHERE has_any_column_privilege(
        CASE WHEN (SELECT option_value::boolean FROM pg_options_to_table(v.reloptions) WHERE option_name = 'security_invoker')
             THEN reads.loader ELSE v.relowner END, d.refobjid, 'SELECT')
)
SELECT DISTINCT reads.target, upstream.target AS reads_target
FROM reads
JOIN loadguard.registry upstream
  ON coalesce(pg_partition_root(reads.relation), reads.relation::regclass) IN (upstream.target, upstream.history_table)
WHERE upstream.target <> reads.target;
COMMENT ON VIEW loadguard.source_reads IS 'Private: the targets whose table or history each target''s sources read, through any views.';
COMMENT ON COLUMN loadguard.source_reads.reads_target IS 'A target whose table or history its sources read.';
