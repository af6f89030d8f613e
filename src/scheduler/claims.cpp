#include "scheduler/claims.hpp"

extern "C" {
#include "catalog/pg_extension.h"
#include "storage/lock.h"
}

namespace loadguard {
namespace {

LOCKTAG tag_of(pg::LockKind kind, uint32 number) {
    LOCKTAG tag;
    SET_LOCKTAG_OBJECT(tag, MyDatabaseId, ExtensionRelationId, number, kind);
    return tag;
}

enum class Until : uint8 { TransactionEnds, Released };

void lock(const LOCKTAG& tag, LOCKMODE mode, Until until) {
    pg::call(LockAcquire, &tag, mode, until == Until::Released, false);
}

bool try_lock(const LOCKTAG& tag, LOCKMODE mode, Until until) {
    return pg::call(LockAcquire, &tag, mode, until == Until::Released, true) != LOCKACQUIRE_NOT_AVAIL;
}

}  // namespace

void Claim::take() const { lock(tag_of(kind_, number_), ExclusiveLock, Until::Released); }

bool Claim::try_take() const {
    // The lock may be in the way only because another process is asking is_taken().
    while (!try_lock(tag_of(kind_, number_), ExclusiveLock, Until::Released)) {
        if (is_taken()) return false;
        pg::check_for_interrupts();
    }
    return true;
}

void Claim::release() const {
    const LOCKTAG tag = tag_of(kind_, number_);
    pg::call(LockRelease, &tag, ExclusiveLock, true);
}

bool Claim::is_taken() const {
    const LOCKTAG tag = tag_of(kind_, number_);
    if (!try_lock(tag, ShareLock, Until::Released)) return true;
    pg::call(LockRelease, &tag, ShareLock, true);
    return false;
}

void announce_work() { lock(tag_of(pg::kWorkLock, 0), ShareLock, Until::TransactionEnds); }

bool hold_off_work() { return try_lock(tag_of(pg::kWorkLock, 0), ExclusiveLock, Until::TransactionEnds); }

}  // namespace loadguard
