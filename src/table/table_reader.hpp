// Reading a plain or partitioned table directly: whole, by address, or through its key.
// The caller has checked privileges and row-level security.
#pragma once

#include <deque>
#include <unordered_map>

#include "pg/partition_tree.hpp"
#include "table/key_locator.hpp"

extern "C" {
#include "access/genam.h"
#include "access/sdir.h"
#include "partitioning/partdefs.h"
#include "utils/resowner.h"
}

namespace loadguard {

// Where a row version lies, as a small number: dense enough to index a bitmap, across all partitions.
using RowAddress = uint64;

constexpr RowAddress kAddressesPerBlock = MaxHeapTuplesPerPage + 1;
constexpr int64 kBlocksOfSmallTable = 128;

// Given that of the start of its partition.
inline RowAddress address_after(RowAddress first, const ItemPointerData& tid) {
    return first + ItemPointerGetBlockNumber(&tid) * kAddressesPerBlock + ItemPointerGetOffsetNumber(&tid);
}

struct Partition {
    Relation relation;
    int number;  // in the order of the bounds
    RowAddress first_address;
    BlockNumber blocks;
    // These three are set when the partition is first read or routed to.
    TupleTableSlot* slot = nullptr;
    std::vector<int> attribute_of{};  // for each column position, an index into the slot
    bool same_layout = true;          // attribute_of[i] == i throughout
    IndexScanDesc key_scan = nullptr;
    int key_scan_parts = 0;
    BlockNumber next_leaf = InvalidBlockNumber;  // to the right of where the key scan last landed
    // What find() last found here, and whether that came straight after what it found before.
    RowAddress last_found = 0;
    bool finds_in_order = false;
};

struct StoredRow {
    pg::Row row;  // valid until the reader's next call
    RowAddress address;
    Oid table;
    ItemPointerData tid;
};

// A partition is opened, measured and given its addresses when it is first needed.
class TableReader {
public:
    TableReader(const TableDesc& desc, const Key& key, Snapshot snapshot);

    const Key& key() const { return key_; }
    Snapshot snapshot() const { return snapshot_; }
    void open_all();
    bool is_measured() const { return partitions_.size() == leaves_.size(); }
    // Opens them all.
    int64 blocks();
    // May miss what other backends have added to a table of many partitions. But it is exact for a small
    // table, and whenever it is less than expected.
    int64 known_blocks(int64 expected = 0);
    int64 estimated_rows();
    // One past the last address given so far.
    RowAddress end() const { return end_; }
    RowAddress address_of(Oid table, const ItemPointerData& tid);

    // Visits every row, leaving it in the partition's slot. The callback runs inside a gate.
    void scan(Callback<void(Partition&, RowAddress)> visit);
    int64 count();
    // The row in the partition's slot, by column position.
    pg::Row current_row(Partition& partition);

    StoredRow fetch(RowAddress address);
    // The row whose key equals that of the given row. A NULL equals nothing, here and in walk().
    std::optional<StoredRow> find(pg::Row key_values);
    // Visits the rows of one partition that match in the first parts of the key, until told to stop. Returns
    // whether it was.
    bool walk(Partition& partition, pg::Row key_values, int parts, ScanDirection direction,
              Callback<bool(const StoredRow&)> visit);
    // Likewise backwards, in each partition that can have such rows. A stop also skips the partitions whose
    // rows all come earlier in the key's next part. The first parts must be the same in each call.
    void walk_back(pg::Row key_values, int parts, Callback<bool(const StoredRow&)> visit);

    // The partition that would take the row, or nullptr. Only the key's columns need be filled.
    Partition* route(pg::Row row);
    // In the order of their addresses.
    void for_each_partition(Callback<void(const Partition&)> visit) {
        open_all();
        for (Partition& partition : partitions_) visit(prepared(partition));
    }
    // For a table that is not partitioned.
    Partition& only_partition() { return prepared(partitions_.front()); }

    // Ends the index scans, which hold pins and keep a table from being altered.
    void close();

private:
    // A partition, or else a table that is divided further.
    struct Child {
        int partition = -1;
        int branch = -1;
    };
    struct Leaf {
        Oid table;
        Partition* opened = nullptr;
    };
    struct Branch {
        Relation relation;
        PartitionBoundInfo bounds;
        Positions columns;
        std::vector<Child> children;
    };
    struct Search {
        pg::Row key_values;
        int parts;
        Callback<bool(const StoredRow&)> visit;
    };

    Child add_leaf(Oid table);
    Child add_branch(Relation relation);
    Partition& opened(int number);
    Partition& prepared(Partition& partition);
    int child_for(const Branch& branch, pg::Row row) const;
    bool is_ranged_by(const Branch& branch, const KeyPart& part) const;
    bool walk_back_in(Child child, const Search& search);
    void locate_keys(int parts);
    bool read_address(Partition& partition, RowAddress address);
    bool next_address_has_key(Partition& partition, pg::Row key_values);
    void start_key_scan(Partition& partition, pg::Row key_values, int parts);
    StoredRow stored_row(Partition& partition);

    const TableDesc& desc_;
    const Key& key_;
    Snapshot snapshot_;
    MemoryContext context_;
    ResourceOwner owner_;
    std::shared_ptr<pg::PartitionTree> tree_;  // only for a partitioned table
    std::vector<Leaf> leaves_;
    std::deque<Partition> partitions_;  // those opened, in the order of their addresses
    std::vector<Branch> branches_;
    std::unordered_map<Oid, const Partition*> partition_of_table_;
    RowAddress end_ = 0;
    Child root_;
    pg::Row row_;
    ScanKey scan_keys_;
    // Once walk_back() has searched in vain for as long as a scan would take, it learns where the keys are.
    int64 vain_searches_ = 0;
    std::optional<int64> most_vain_searches_;
    std::optional<KeyLocator> locator_;
};

}  // namespace loadguard
