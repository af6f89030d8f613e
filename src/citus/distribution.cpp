#include "citus/distribution.hpp"

#include "pg/names.hpp"
#include "pg/query.hpp"

extern "C" {
#include "catalog/pg_namespace.h"
}

namespace loadguard {

bool has_citus() {
    return pg::call(get_relname_relid, "pg_dist_partition", PG_CATALOG_NAMESPACE) != InvalidOid;
}

Distribution distribution_of(Oid table) {
    using Kind = Distribution::Kind;
    Distribution found;
    if (!has_citus()) return found;
    pg::catalog(
        "SELECT partmethod = 'h', partmethod = 'n' AND repmodel = 't', colocationid::bigint,"
        " CASE WHEN partmethod = 'h' THEN column_to_column_name(logicalrelid, partkey) END"
        " FROM pg_dist_partition WHERE logicalrelid = $1",
        {pg::Param::relation(table)}, [&](pg::Row row) {
            found = {row.as_bool(0)   ? Kind::Hash
                     : row.as_bool(1) ? Kind::Reference
                                      : Kind::Other,
                     row.as_text(3), row.as_int64(2)};
        });
    return found;
}

}  // namespace loadguard
