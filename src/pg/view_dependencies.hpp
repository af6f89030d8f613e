// What a relation reads, through plain and materialized views, by the catalogs alone and so without locks.
#pragma once

namespace loadguard::pg {

// The start of a query. It gives the catalog and the OID of each object that relation $1 is or reads.
constexpr const char* kWithReadsSql =
    "WITH RECURSIVE reads (class, object) AS (SELECT 'pg_class'::regclass::oid, $1::oid"
    "  UNION SELECT d.refclassid, d.refobjid FROM reads"
    "  JOIN pg_rewrite w ON class = 'pg_class'::regclass AND w.ev_class = object"
    "  JOIN pg_depend d ON d.classid = 'pg_rewrite'::regclass AND d.objid = w.oid)";

}  // namespace loadguard::pg
