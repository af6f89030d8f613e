#include "resolve/unchanged_filter.hpp"

#include "catalog/activity.hpp"

namespace loadguard {
namespace {

// Linear probing slows sharply in a fuller table.
constexpr double kFullest = 0.75;
// A table of so few hashes stays in the processor's cache, and is as quick as walking in step.
constexpr int64 kCachedEntries = 8192;

}  // namespace

UnchangedFilter::UnchangedFilter(TableReader& table, RowImage& image, const Distrusted& distrusted,
                                 pg::PagedBits& present, pg::PagedBits& reached)
    : image_(image), reached_(reached) {
    scan(table, distrusted, present);
    if (entries_.size() <= kCachedEntries) leave_step();
}

void UnchangedFilter::scan(TableReader& table, const Distrusted& distrusted, pg::PagedBits& present) {
    hash_rows({table}, image_, [&](const HashedRow* rows, size_t count) {
        target_rows_ += static_cast<int64>(count);
        for (size_t i = 0; i < count; i++) {
            present.set(rows[i].address());
            if (!distrusted.has(rows[i].hash())) entries_.push(rows[i]);
        }
    });
}

// Each stored row is matched once at most.
inline bool UnchangedFilter::match(Hash128 hash) {
    const RowAddress address = in_step_ ? find_in_step(hash) : find_in_table(hash);
    if (address == 0 || reached_.test(address)) return false;
    reached_.set(address);
    return true;
}

void UnchangedFilter::note_miss_in_step() {
    constexpr int64 kMissesOnCredit = 2048;
    if (++missed_in_step_ > kMissesOnCredit + matched_in_step_ / 3) leave_step();
}

UnchangedFilter::Verdict UnchangedFilter::judge(Hash128 hash, MinimalTuple row) {
    if (!is_in_hand(hash)) {
        put_off(put_off_[part_of(hash.high)], row);
        return Verdict::PutOff;
    }
    if (match(hash)) return Verdict::Unchanged;
    if (!in_step_) return Verdict::Unknown;
    put_off(put_off_[0], row);
    note_miss_in_step();
    return Verdict::PutOff;
}

int64 UnchangedFilter::judge_all(const HashedTable& source, pg::PagedBits& unknown) {
    constexpr size_t kPrefetchDistance = 16;
    int64 unchanged = 0;
    pg::PagedArray<HashedRow> later;
    const auto judge_now = [&](const HashedRow& row) {
        if (match(row.hash())) {
            unchanged++;
        } else if (in_step_) {
            later.push(row);
            note_miss_in_step();
        } else {
            unknown.set(row.address());
        }
    };
    hash_rows(source, image_, [&](const HashedRow* rows, size_t count) {
        for (size_t i = 0; i < count; i++) {
            if (i + kPrefetchDistance < count) prefetch(rows[i + kPrefetchDistance].hash());
            is_in_hand(rows[i].hash()) ? judge_now(rows[i]) : later.push(rows[i]);
        }
        count_rows_done(static_cast<int64>(count));
    });
    if (!later.empty()) judge_put_off(later, judge_now);
    later.free();
    part_ = put_off_.size();
    free_table();
    return unchanged;
}

void UnchangedFilter::judge_put_off(const pg::PagedArray<HashedRow>& rows,
                                    Callback<void(const HashedRow&)> judge) {
    if (in_step_) leave_step();
    for (; part_ < put_off_.size(); part_++) {
        if (part_ > 0) build_table();
        for (int64 index = 0; index < rows.size(); index++) {
            pg::check_for_interrupts();
            const HashedRow row = rows.get(index);
            if (is_in_hand(row.hash())) judge(row);
        }
    }
}

RowAddress UnchangedFilter::find_in_step(Hash128 hash) {
    constexpr int64 kLookAhead = 64;
    const int64 end = std::min(next_entry_ + kLookAhead, entries_.size());
    for (int64 index = next_entry_; index < end; index++) {
        const Entry entry = entries_.get(index);
        if (!entry.has(hash)) continue;
        next_entry_ = index + 1;
        matched_in_step_++;
        return entry.address();
    }
    return 0;
}

RowAddress UnchangedFilter::find_in_table(Hash128 hash) const {
    for (size_t slot = home_of(hash.high); table_[slot].rest != 0; slot = after(slot)) {
        if (table_[slot].has(hash)) return table_[slot].address();
    }
    return 0;
}

void UnchangedFilter::leave_step() {
    constexpr size_t kMostParts = 256;
    const size_t memory = pg::memory_for(pg::MemoryUse::Filter);
    const auto most = static_cast<size_t>(kFullest * static_cast<double>(memory) / sizeof(Entry));
    const size_t left = entries_.size() - matched_in_step_;
    size_t parts = 1;
    // Parts differ a little in size.
    const auto largest_part = [&] { return parts == 1 ? left : left / parts + left / parts / 16; };
    while (largest_part() > most && parts < kMostParts) parts *= 2;

    in_step_ = false;
    put_off_.resize(parts);
    room_ = std::min(largest_part(), most);
    capacity_ = static_cast<size_t>(static_cast<double>(room_) / kFullest) + 1;
    build_table();
}

// An entry for which there is no room is left out, and its row compared exactly.
void UnchangedFilter::build_table() {
    free_table();
    table_ = static_cast<Entry*>(pg::allocate_hash_table(context_, capacity_ * sizeof(Entry)));
    constexpr int kPrefetchBatch = 64;
    Entry batch[kPrefetchBatch];
    size_t room = room_;
    for (int64 index = 0; index < entries_.size();) {
        pg::check_for_interrupts();
        int count = 0;
        for (; index < entries_.size() && count < kPrefetchBatch; index++) {
            const Entry entry = entries_.get(index);
            if (part_of(entry.high) != part_ || reached_.test(entry.address())) continue;
            prefetch({entry.high, 0});
            batch[count++] = entry;
        }
        for (int i = 0; i < count && room > 0; i++, room--) {
            size_t slot = home_of(batch[i].high);
            while (table_[slot].rest != 0) slot = after(slot);
            table_[slot] = batch[i];
        }
    }
}

void UnchangedFilter::free_table() {
    if (table_ != nullptr) pg::call(pfree, std::exchange(table_, nullptr));
}

void UnchangedFilter::put_off(BufFile*& file, MinimalTuple row) {
    const Override<ResourceOwner> owner(CurrentResourceOwner, owner_);
    const Override<MemoryContext> context(CurrentMemoryContext, context_);
    pg::call([&] {
        if (file == nullptr) file = BufFileCreateTemp(false);
        BufFileWrite(file, row, row->t_len);
    });
}

bool UnchangedFilter::begin_round() {
    if (part_ == put_off_.size()) return false;
    if (!std::exchange(replaying_, true)) {
        if (in_step_ && put_off_[0] == nullptr) return false;
        if (in_step_) leave_step();
        return true;
    }
    for (part_++; part_ < put_off_.size(); part_++) {
        if (put_off_[part_] == nullptr) continue;
        build_table();
        return true;
    }
    free_table();
    return false;
}

void UnchangedFilter::replay(Callback<void(MinimalTuple)> visit) {
    BufFile* file = std::exchange(put_off_[part_], nullptr);
    if (file == nullptr) return;
    if (pg::call(BufFileSeek, file, 0, 0, SEEK_SET) != 0)
        throw Error(ERRCODE_IO_ERROR, "could not rewind temporary file");
    std::vector<char> buffer;
    // A tuple starts with its length.
    for (uint32 length = 0; pg::call(BufFileRead, file, &length, sizeof(length)) != 0;) {
        if (buffer.size() < length) buffer.resize(length);
        memcpy(buffer.data(), &length, sizeof(length));
        const size_t rest = length - sizeof(length);
        if (pg::call(BufFileRead, file, buffer.data() + sizeof(length), rest) != rest) {
            throw Error(ERRCODE_IO_ERROR, "could not read from temporary file");
        }
        visit(reinterpret_cast<MinimalTuple>(buffer.data()));
    }
    pg::call(BufFileClose, file);
}

}  // namespace loadguard
