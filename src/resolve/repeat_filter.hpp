// Drops the landing records that plainly repeat their key's latest stored record, after one scan of the PSA.
// Whatever it does not recognise is judged exactly afterwards, so a miss costs only time.
#pragma once

#include "resolve/distrusted.hpp"
#include "resolve/record_prober.hpp"

namespace loadguard {

class RepeatFilter {
public:
    // Whether keys and positions are simple enough to be told apart by hashes and integers.
    static bool suits(const Job& job, const Batch& batch, const Key& timeline);

    RepeatFilter(const Job& job, const Batch& batch);

    // Keeps every record of this key from being dropped.
    void spare(pg::Row row) { spared_.add(prober_.key_hash(row)); }
    // The same once the scan is done, when some may have been dropped already.
    void spare_from_now(pg::Row row);
    void scan(TableReader& table, int64 expected_records);
    void close();

    // Also starts fetching the memory that judge() will need.
    Probe probe(pg::Row row, bool is_delete);

    // The address of the stored record that it repeats, or 0.
    RowAddress judge(const Probe& probe);
    // Whether a record was dropped that a later one turned out to come before. The load must start again.
    bool dropped_too_soon() const { return dropped_too_soon_; }

private:
    struct Entry {
        uint64 key;
        uint64 content;
        // Of the latest record, stored or dropped.
        int64 timestamp, record_id;
        uint64 address : 62;
        uint64 has_dropped : 1;
        uint64 has_passed : 1;  // a record, so that no later one can be dropped
    };

    void prefetch(const Probe& probe) const;
    void allocate(int64 most_keys);
    uint32& slot_of(uint64 key) const;
    Entry& entry_in(uint32 slot) const { return entries_[(slot & number_mask_) - 1]; }
    void keep_latest(const Probe& probe, RowAddress address);

    // Whether the landing's records have integer positions, so that a key may come more than once.
    bool has_positions_;
    RecordProber prober_;
    Distrusted spared_;
    MemoryContext context_ = CurrentMemoryContext;
    // In the order met. There is room for a key a record, but memory is touched only as keys come.
    Entry* entries_ = nullptr;
    uint32 size_ = 0, room_ = 0;
    // A slot is 0, or holds an entry's number, from 1, and in its other bits a part of the key.
    uint32* slots_ = nullptr;
    size_t slot_count_ = 0;
    uint32 number_mask_ = 0;
    bool dropped_too_soon_ = false;
};

}  // namespace loadguard
