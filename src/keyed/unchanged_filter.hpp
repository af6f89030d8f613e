// Drops the source rows that are byte for byte in the target already, which is most of a full extract.
//
// It knows nothing of keys: it holds one hash of each whole target row. Whatever it does not recognise is
// compared exactly afterwards, so a miss costs only time.
#pragma once

#include "change/distrusted.hpp"
#include "change/row_image.hpp"
#include "pg/prefetch.hpp"
#include "shape/table_reader.hpp"

namespace loadguard {

class UnchangedFilter {
public:
    // Scans the target, and sets the bit of each row's place in `present`.
    UnchangedFilter(TableReader& table, RowImage& image, const Distrusted& distrusted,
                    pg::PagedBits& present);

    int64 target_rows() const { return target_rows_; }

    // Past the memory limit, only some of the hashes are loaded at a time. A row with another is put off.
    bool is_loaded(Hash128 hash) const {
        return part_of(hash.high) >= first_part_ && part_of(hash.high) < end_part_;
    }
    void put_off(Hash128 hash, MinimalTuple row);
    // Loads the next hashes. False if there are no more.
    bool load_more();
    void replay_put_off(Callback<void(MinimalTuple)> visit);

    // A search often runs on into the next cache line.
    void prefetch(Hash128 hash) const {
        const Entry* home = &entries_[home_of(hash.high)];
        pg::prefetch(home);
        pg::prefetch(home + 3);
    }
    // The place of the target row with that hash, or 0.
    Place find(Hash128 hash) const {
        for (size_t slot = home_of(hash.high); entries_[slot].rest != 0; slot = after(slot)) {
            const Entry& entry = entries_[slot];
            if (entry.high == hash.high && (entry.rest ^ hash.low) <= kPlaceMask)
                return entry.rest & kPlaceMask;
        }
        return 0;
    }

private:
    // 80 bits of the hash, and the place.
    struct Entry {
        uint64 high;
        uint64 rest;
    };
    struct Part {
        BufFile* entries = nullptr;
        BufFile* put_off = nullptr;
        size_t entry_count = 0;
    };

    static constexpr uint64 kPlaceMask = (uint64{1} << 48) - 1;
    static constexpr int kParts = 64;
    static constexpr int kPrefetchBatch = 32;

    static int part_of(uint64 high) { return static_cast<int>(high % kParts); }
    size_t home_of(uint64 high) const { return slot_for(high, capacity_); }
    size_t after(size_t slot) const { return slot + 1 == capacity_ ? 0 : slot + 1; }

    void scan(TableReader& table, RowImage& image, const Distrusted& distrusted, pg::PagedBits& present);
    void make_table(size_t entries);
    void insert(const Entry* batch, int count);
    void keep(const Entry* batch, int count);
    void spill(const Entry& entry);
    void write(BufFile*& file, const void* bytes, size_t size);
    void load_part(Part& part);

    MemoryContext context_;
    ResourceOwner owner_;
    size_t most_entries_;
    Entry* entries_ = nullptr;
    size_t capacity_ = 0, room_ = 0;
    Part parts_[kParts];
    bool spilled_ = false;
    int first_part_ = 0, end_part_ = kParts;
    int64 target_rows_ = 0;
};

}  // namespace loadguard
