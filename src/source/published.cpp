#include "source/published.hpp"

#include "pg/names.hpp"
#include "pg/query.hpp"
#include "table/adapter.hpp"

extern "C" {
#include "access/table.h"
#include "access/xlog.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_publication.h"
#include "storage/bufmgr.h"
#include "storage/lmgr.h"
#include "storage/proc.h"
#include "storage/procarray.h"
#include "utils/typcache.h"
}

namespace loadguard {
namespace {

// In a smaller table, a subscriber's scans cost less than a TRUNCATE does.
constexpr BlockNumber kBlocksWorthTruncating = 16;

// Whether its deletes are published, and whoever gets them gets a TRUNCATE too.
bool publishes_truncate_with_deletes(Relation table) {
    if (!pg::call(is_publishable_relation, table)) return false;
    PublicationDesc published;
    pg::call(RelationBuildPublicationDesc, table, &published);
    if (!published.pubactions.pubdelete) return false;
    // The server ignores a row filter for TRUNCATE, and a subscriber that has one may hold others' rows.
    return pg::catalog(
               "SELECT FROM pg_publication p JOIN pg_publication_tables t USING (pubname)"
               " WHERE (t.schemaname, t.tablename) = ($1::name, $2::name)"
               " AND (p.pubdelete <> p.pubtruncate OR t.rowfilter IS NOT NULL)",
               {pg::schema_name(RelationGetNamespace(table)), pg::relation_name(table->rd_id)}) == 0;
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

// Such a session, pg_dump for one, would find the table empty and its rows not yet in the target.
bool has_other_session_a_snapshot() {
    int sessions = 0;
    pg::call(GetCurrentVirtualXIDs, InvalidTransactionId, true, false, PROC_IS_AUTOVACUUM | PROC_IN_VACUUM,
             &sessions);
    return sessions > 0;
}

bool should_truncate(Relation table) {
    // TRUNCATE would skip delete triggers, and be refused or reach further for a foreign key or a child.
    if (table->trigdesc != nullptr || table->rd_rules != nullptr || pg::call(has_subclass, table->rd_id))
        return false;
    const bool is_in_use_here = table->rd_refcnt > 1;
    if (is_in_use_here || table->rd_rel->relreplident != REPLICA_IDENTITY_FULL) return false;
    const BlockNumber blocks = pg::call([&] { return RelationGetNumberOfBlocks(table); });
    const bool is_needed = (blocks > 0 && has_column_without_equality(table)) ||
                           (blocks >= kBlocksWorthTruncating && !has_other_session_a_snapshot());
    return is_needed && publishes_truncate_with_deletes(table);
}

}  // namespace

bool truncate_for_subscribers(Oid table, Callback<bool()> is_all_read) {
    if (!XLogLogicalInfoActive() || adapter().is_active()) return false;
    Relation relation = pg::call(table_open, table, AccessShareLock);
    const bool is_wanted = should_truncate(relation);
    pg::call(table_close, relation, NoLock);
    // Waiting could deadlock with a writer that is waiting for its turn to load.
    if (!is_wanted || !pg::call(ConditionalLockRelationOid, table, AccessExclusiveLock)) return false;
    if (!is_all_read()) {
        pg::call(UnlockRelationOid, table, AccessExclusiveLock);
        return false;
    }
    pg::utility("TRUNCATE ONLY " + pg::qualified_name(table));
    return true;
}

}  // namespace loadguard
