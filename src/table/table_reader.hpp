// Reading a plain or partitioned table directly: whole, by address, or through its key.
// The caller has checked privileges and row-level security.
#pragma once

#include "table/table_desc.hpp"

extern "C" {
#include "access/genam.h"
#include "access/sdir.h"
#include "partitioning/partdefs.h"
#include "utils/resowner.h"
}

namespace loadguard {

// Where a row version lies, as a small number: dense enough to index a bitmap, across all partitions.
using RowAddress = uint64;

struct Partition {
    Relation relation;
    std::vector<int> attribute_of;  // for each column position, an index into the slot
    bool same_layout;               // attribute_of[i] == i throughout
    TupleTableSlot* slot;
    RowAddress first_address;
    BlockNumber blocks;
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

class TableReader {
public:
    TableReader(const TableDesc& desc, const Key& key, Snapshot snapshot);

    const Key& key() const { return key_; }
    int64 blocks() const;
    int64 estimated_rows() const;
    // One past the last address.
    RowAddress end() const { return end_; }
    RowAddress address_of(Oid table, const ItemPointerData& tid) const;

    // Visits every row, leaving it in the partition's slot. The callback runs inside a gate.
    void scan(Callback<void(Partition&, RowAddress)> visit);
    int64 count();
    // The row in the partition's slot, by column position.
    pg::Row current_row(Partition& partition);

    StoredRow fetch(RowAddress address);
    // The row whose key equals that of the given row. A NULL equals nothing, here and in walk().
    std::optional<StoredRow> find(pg::Row key_values);
    // Visits the rows of one partition that match in the first parts of the key, until told to stop.
    void walk(Partition& partition, pg::Row key_values, int parts, ScanDirection direction,
              Callback<bool(const StoredRow&)> visit);

    // The partition that would take the row, or nullptr. Only the key's columns need be filled.
    Partition* route(pg::Row row);
    std::vector<Partition>& partitions() { return partitions_; }

    // Ends the index scans, which hold pins and keep a table from being altered.
    void close();

private:
    // A partition, or else a table that is divided further.
    struct Child {
        int partition = -1;
        int branch = -1;
    };
    struct Branch {
        Relation relation;
        PartitionBoundInfo bounds;
        Positions columns;
        std::vector<Child> children;
    };

    Child open(Relation relation);
    Partition open_partition(Relation relation);
    bool read_address(Partition& partition, RowAddress address);
    bool next_address_has_key(Partition& partition, pg::Row key_values);
    void start_key_scan(Partition& partition, pg::Row key_values, int parts);
    StoredRow stored_row(Partition& partition);

    const TableDesc& desc_;
    const Key& key_;
    Snapshot snapshot_;
    MemoryContext context_;
    ResourceOwner owner_;
    std::vector<Partition> partitions_;
    std::vector<Branch> branches_;
    RowAddress end_ = 0;
    Child root_;
    pg::Row row_;
    ScanKey scan_keys_;
};

}  // namespace loadguard
