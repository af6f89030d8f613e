#include "catalog/written_rows.hpp"

#include "checksum/bytes.hpp"
#include "pg/names.hpp"
#include "pg/partition_tree.hpp"

extern "C" {
#include "access/xact.h"
#include "access/xlog.h"
#include "utils/fmgrprotos.h"
}

namespace loadguard {

void WrittenRows::note_writer(Oid table) {
    writer_ = pg::call(GetCurrentTransactionId);
    storage_ = storage_of(table);
}

void WrittenRows::note_insert(const ItemPointerData& tid) {
    if (blocks_.size() <= kMostBlocks) blocks_.insert(ItemPointerGetBlockNumberNoCheck(&tid));
}

Strings WrittenRows::inserted_blocks() const {
    if (blocks_.size() > kMostBlocks) return {};
    return strings_of(blocks_, [](BlockNumber block) { return std::to_string(block); });
}

std::string storage_of(Oid table) {
    const std::shared_ptr<pg::PartitionTree> tree = pg::PartitionTree::of(table);
    return tree->learnt([&] {
        std::string files = format("{} {}", GetSystemIdentifier(), MyDatabaseId);
        for (const Oid part : tree->tables()) {
            if (pg::relation_kind(part) != RELKIND_RELATION) continue;
            const Datum file =
                pg::call([&] { return DirectFunctionCall1(pg_relation_filenode, ObjectIdGetDatum(part)); });
            files += format(" {}", DatumGetObjectId(file));
        }
        return std::to_string(hash_bytes128(files, 0).low);
    });
}

}  // namespace loadguard
