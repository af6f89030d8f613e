// Where a load left its rows. It lets readers find them without an index, which every load would pay for.
#pragma once

#include <set>

#include "pg/query.hpp"

namespace loadguard {

class WrittenRows {
public:
    static constexpr size_t kMostBlocks = 4096;

    // Call in the subtransaction that wrote the table.
    void note_writer(Oid table);
    void note_insert(const ItemPointerData& tid);

    // The xmin of the rows, for as long as storage_of() the table is storage().
    std::optional<int64> writer() const { return writer_; }
    const std::optional<std::string>& storage() const { return storage_; }
    // Only a hint, as rows move. Empty if there are too many to be worth keeping.
    Strings inserted_blocks() const;

private:
    std::optional<int64> writer_;
    std::optional<std::string> storage_;
    std::set<BlockNumber> blocks_;
};

// Changes when a table is rewritten, or restored from a dump.
std::string storage_of(Oid table);

}  // namespace loadguard
