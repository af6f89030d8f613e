#include "table/blocks.hpp"

#include "table/adapter.hpp"

extern "C" {
#include "access/table.h"
#include "access/xact.h"
#include "storage/bufmgr.h"
}

namespace loadguard {

int64 count_blocks(Oid table) {
    return pg::call([&] {
        Relation relation = table_open(table, AccessShareLock);
        const BlockNumber blocks = RelationGetNumberOfBlocks(relation);
        table_close(relation, NoLock);
        return blocks;
    });
}

bool has_no_pages(Oid table) {
    // Under SERIALIZABLE the caller must read the table, to take a predicate lock.
    return !is_remote(table) && !IsolationIsSerializable() && count_blocks(table) == 0;
}

}  // namespace loadguard
