// Drops the source rows that are byte for byte in the target already, which is most of a full extract.
//
// It knows nothing of keys: it holds one hash of each whole target row. Whatever it does not recognise is
// compared exactly afterwards, so a miss costs only time.
//
// An extract usually comes in the order in which the target was filled. So the filter first walks its hashes
// in step with the source, and builds a hash table only of those that are left when that ends or stops
// paying.
#pragma once

#include "pg/prefetch.hpp"
#include "resolve/distrusted.hpp"
#include "resolve/table_hashes.hpp"

namespace loadguard {

class UnchangedFilter {
public:
    // Scans the target, and sets each row's bit in `present`. It will set those of the rows it matches in
    // `reached`.
    UnchangedFilter(TableReader& table, RowImage& image, const Distrusted& distrusted, pg::PagedBits& present,
                    pg::PagedBits& reached);

    int64 target_rows() const { return target_rows_; }

    void prefetch(Hash128 hash) const {
        if (table_ == nullptr) return;
        // A search often runs on into the next cache line.
        pg::prefetch(&table_[home_of(hash.high)]);
        pg::prefetch(&table_[home_of(hash.high)] + 3);
    }

    enum class Verdict : uint8 { Unchanged, Unknown, PutOff };
    Verdict judge(Hash128 hash, MinimalTuple row);

    // After the source has been read: passes on the rows that were put off, to be judged again, in rounds.
    // All of a round's rows must have been judged before the next begins.
    bool begin_round();
    void replay(Callback<void(MinimalTuple)> visit);

    // Instead of all that, for a source that can be read twice: judges all its rows by their hashes alone,
    // and sets the bits of those that are not unchanged. Returns how many are.
    int64 judge_all(const HashedTable& source, pg::PagedBits& unknown);

private:
    using Entry = HashedRow;

    size_t home_of(uint64 high) const { return slot_for(high, capacity_); }
    size_t after(size_t slot) const { return slot + 1 == capacity_ ? 0 : slot + 1; }
    // Past the memory limit, the table holds one part of the hashes at a time.
    size_t part_of(uint64 high) const { return high & (put_off_.size() - 1); }

    void scan(TableReader& table, const Distrusted& distrusted, pg::PagedBits& present);
    bool is_in_hand(Hash128 hash) const { return in_step_ || part_of(hash.high) == part_; }
    bool match(Hash128 hash);
    void note_miss_in_step();
    void judge_put_off(const pg::PagedArray<HashedRow>& rows, Callback<void(const HashedRow&)> judge);
    RowAddress find_in_step(Hash128 hash);
    RowAddress find_in_table(Hash128 hash) const;
    void leave_step();
    void build_table();
    void free_table();
    void put_off(BufFile*& file, MinimalTuple row);

    MemoryContext context_ = CurrentMemoryContext;
    ResourceOwner owner_ = CurrentResourceOwner;
    const RowImage& image_;
    pg::PagedBits& reached_;
    pg::PagedArray<Entry> entries_{pg::memory_for(pg::MemoryUse::Filter) / 4};  // in the order of the scan
    int64 target_rows_ = 0;

    bool in_step_ = true;
    int64 next_entry_ = 0, matched_in_step_ = 0, missed_in_step_ = 0;

    Entry* table_ = nullptr;
    size_t capacity_ = 0, room_ = 0;
    size_t part_ = 0;
    bool replaying_ = false;
    // By part. What is put off while in step goes to the first, to be sorted out then.
    std::vector<BufFile*> put_off_ = {nullptr};
};

}  // namespace loadguard
