// Which rows of which table a load consumes: all of its source, those that a view shows of consume_table, or
// those of payload_table.
#pragma once

#include "source/filtered_table.hpp"
#include "source/payload_table.hpp"

namespace loadguard {

// A row of the consumed table, as long as the callback lasts.
struct ConsumedRow {
    Oid table;
    ItemPointerData version;
    // A record of no table, which the load of another target may consume first.
    bool is_shared;
    // If they were asked for: a uuid, and how many transactions ago it was written.
    Datum checksum;
    int32 age;
};

// Valid until the enclosing with_scratch() ends.
class ConsumedSource {
public:
    // The source is locked. Throws, with the reason, if the rows read from it could not be found again.
    ConsumedSource(const Target& target, Oid source);

    Oid table() const { return rows_.table; }
    // Whether a load reads every row of the table.
    bool is_whole() const {
        return rows_.with_children && rows_.filter == nullptr && rows_.column == nullptr;
    }

    // The rows that a load reads under the snapshot of its pg::Moment.
    enum class Checksums : uint8 { Without, With };
    void for_each(Snapshot snapshot, Checksums checksums, Callback<void(const ConsumedRow&)> visit) const;

private:
    FilteredTable rows_;
    PayloadTable payload_table_;
};

// The table that the target's loads delete from. InvalidOid if there is none. Takes no lock.
Oid find_consumed_table(const Target& target);

// Where several targets may consume one table, their loads take turns at it, so that each reads only what the
// one before has left. Take this lock before that of the target. Without such a table, these do nothing.
void lock_shared_landing(const Target& target);
void unlock_shared_landing(const Target& target);

}  // namespace loadguard
