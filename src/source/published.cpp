#include "source/published.hpp"

#include "pg/names.hpp"
#include "pg/query.hpp"

extern "C" {
#include "access/xlog.h"
#include "catalog/pg_publication.h"
#include "utils/typcache.h"
}

namespace loadguard {
namespace {

// The server ignores a row filter for TRUNCATE, and a subscriber that has one may hold others' rows.
bool publishes_truncate_unlike_deletes(Relation table) {
    return pg::catalog(
               "SELECT FROM pg_publication p JOIN pg_publication_tables t USING (pubname)"
               " WHERE (t.schemaname, t.tablename) = ($1::name, $2::name)"
               " AND (p.pubdelete <> p.pubtruncate OR t.rowfilter IS NOT NULL)",
               {pg::schema_name(RelationGetNamespace(table)), pg::relation_name(table->rd_id)}) > 0;
}

bool has_column_without_equality(Relation table) {
    for (int i = 0; i < RelationGetNumberOfAttributes(table); i++) {
        const FormData_pg_attribute* column = TupleDescAttr(RelationGetDescr(table), i);
        if (!column->attisdropped &&
            pg::call(lookup_type_cache, column->atttypid, TYPECACHE_EQ_OPR)->eq_opr == InvalidOid)
            return true;
    }
    return false;
}

}  // namespace

SubscribersNeed what_subscribers_need(Relation table) {
    if (!XLogLogicalInfoActive() || !pg::call(is_publishable_relation, table))
        return SubscribersNeed::Nothing;
    PublicationDesc published;
    pg::call(RelationBuildPublicationDesc, table, &published);
    if (!published.pubactions.pubdelete && !published.pubactions.pubtruncate) return SubscribersNeed::Nothing;
    if (publishes_truncate_unlike_deletes(table)) return SubscribersNeed::Deletes;
    // Its owner has given it a key.
    if (table->rd_rel->relreplident != REPLICA_IDENTITY_FULL) return SubscribersNeed::Nothing;
    return has_column_without_equality(table) ? SubscribersNeed::Truncate : SubscribersNeed::FewDeletes;
}

}  // namespace loadguard
