#include "source/truncation.hpp"

#include "catalog/target.hpp"
#include "pg/names.hpp"
#include "source/published.hpp"
#include "table/adapter.hpp"

extern "C" {
#include "access/table.h"
#include "catalog/pg_am.h"
#include "catalog/pg_inherits.h"
#include "storage/bufmgr.h"
#include "storage/lmgr.h"
#include "storage/proc.h"
#include "storage/procarray.h"
}

namespace loadguard {
namespace {

// For a smaller table, new files and dead catalog rows cost more than the deletes.
constexpr BlockNumber kBlocksWorthTruncating = 16;

// TRUNCATE would skip triggers, rules and policies, and be refused or reach further for a foreign key, which
// has triggers, or in an inheritance tree.
bool does_what_delete_would(Relation table) {
    return table->trigdesc == nullptr && table->rd_rules == nullptr && !table->rd_rel->relrowsecurity &&
           !pg::call(has_subclass, table->rd_id) && !pg::call(has_superclass, table->rd_id);
}

bool can_truncate(Relation table) {
    const bool is_in_use_here = table->rd_refcnt > 1;
    return !is_in_use_here && table->rd_rel->relam == HEAP_TABLE_AM_OID && does_what_delete_would(table) &&
           has_privileges(table->rd_id, ACL_TRUNCATE);
}

// Then no other session can see a row of it, or get at it before this transaction ends.
bool has_file_of_this_transaction(Relation table) {
#if PG_VERSION_NUM >= 160000
    const SubTransactionId truncated_in = table->rd_firstRelfilelocatorSubid;
#else
    const SubTransactionId truncated_in = table->rd_firstRelfilenodeSubid;
#endif
    return table->rd_createSubid != InvalidSubTransactionId || truncated_in != InvalidSubTransactionId;
}

// Such a session, pg_dump for one, would find the table empty and its rows not yet in the target.
bool has_other_session_a_snapshot() {
    int sessions = 0;
    pg::call(GetCurrentVirtualXIDs, InvalidTransactionId, true, false, PROC_IS_AUTOVACUUM | PROC_IN_VACUUM,
             &sessions);
    return sessions > 0;
}

// A transaction block may go on for long after the load, while others want to stage. One that has staged rows
// itself is taken to be the table's writer.
bool could_keep_writers_waiting(Relation table) {
    return pg::is_caller_in_transaction_block() &&
           !pg::call(CheckRelationLockedByMe, table, RowExclusiveLock, true);
}

enum class Truncating : uint8 { No, UnlessSeen, Yes };

Truncating choose_truncating(Relation table) {
    if (!can_truncate(table)) return Truncating::No;
    const BlockNumber blocks = pg::call([&] { return RelationGetNumberOfBlocks(table); });
    const SubscribersNeed need = what_subscribers_need(table);
    if (need == SubscribersNeed::Truncate && blocks > 0) return Truncating::Yes;
    if (need == SubscribersNeed::Deletes || blocks < kBlocksWorthTruncating) return Truncating::No;
    if (has_file_of_this_transaction(table)) return Truncating::Yes;
    if (need == SubscribersNeed::Nothing && could_keep_writers_waiting(table)) return Truncating::No;
    return has_other_session_a_snapshot() ? Truncating::No : Truncating::UnlessSeen;
}

// Runs the check under the table's lock, and keeps the lock only if it passes. Waiting could deadlock with a
// writer that is waiting for its turn to load.
bool lock_at_once_if(Oid table, Callback<bool()> check) {
    if (!pg::call(ConditionalLockRelationOid, table, AccessExclusiveLock)) return false;
    if (check()) return true;
    pg::call(UnlockRelationOid, table, AccessExclusiveLock);
    return false;
}

}  // namespace

bool truncate_if_harmless(Oid table, Callback<bool()> is_all_read) {
    if (adapter().is_active()) return false;
    Relation relation = pg::call(table_open, table, AccessShareLock);
    const Truncating truncating = choose_truncating(relation);
    const Oid toast_table = relation->rd_rel->reltoastrelid;
    pg::call(table_close, relation, NoLock);
    if (truncating == Truncating::No) return false;

    // A snapshot may be taken while the rows are checked, so that question comes last.
    const auto is_harmless = [&] {
        return is_all_read() && (truncating == Truncating::Yes || !has_other_session_a_snapshot());
    };
    // Autovacuum locks a TOAST table without its owner.
    const auto with_toast_table = [&] {
        return toast_table == InvalidOid ? is_harmless() : lock_at_once_if(toast_table, is_harmless);
    };
    if (!lock_at_once_if(table, with_toast_table)) return false;
    pg::utility("TRUNCATE ONLY " + pg::qualified_name(table));
    return true;
}

}  // namespace loadguard
