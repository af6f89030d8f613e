#include "keyed/unchanged_filter.hpp"

namespace loadguard {
namespace {

// Linear probing slows sharply in a fuller table.
constexpr double kFullest = 0.8;

void rewind_file(BufFile* file) {
    if (pg::call(BufFileSeek, file, 0, 0, SEEK_SET) != 0)
        throw Error(ERRCODE_IO_ERROR, "could not rewind temporary file");
}

}  // namespace

UnchangedFilter::UnchangedFilter(TableReader& table, RowImage& image, const Distrusted& distrusted,
                                 pg::PagedBits& present)
    : context_(CurrentMemoryContext),
      owner_(CurrentResourceOwner),
      most_entries_(static_cast<size_t>(
          kFullest * static_cast<double>(pg::memory_for(pg::MemoryUse::Filter)) / sizeof(Entry))) {
    const auto expected = static_cast<size_t>(table.estimated_rows());
    spilled_ = expected > most_entries_;
    if (!spilled_) make_table(expected + expected / 4 + 1024);
    scan(table, image, distrusted, present);
    if (!spilled_) return;
    end_part_ = 0;
    load_more();
}

void UnchangedFilter::scan(TableReader& table, RowImage& image, const Distrusted& distrusted,
                           pg::PagedBits& present) {
    Entry batch[kPrefetchBatch];
    int batch_size = 0;
    const Partition* current = nullptr;
    bool fits = false;
    table.scan([&](Partition& partition, Place place) {
        if (std::exchange(current, &partition) != &partition) {
            fits = image.fits(RelationGetDescr(partition.relation), partition.attribute_of);
        }
        target_rows_++;
        present.set(place);
        const HeapTupleData* tuple = reinterpret_cast<HeapTupleTableSlot*>(partition.slot)->tuple;
        std::optional<Hash128> hash = fits ? image.of_tuple(*tuple) : std::nullopt;
        if (!hash) hash = image.of_row(table.current_row(partition));
        if (distrusted.has(*hash)) return;
        if (!spilled_) prefetch(*hash);
        batch[batch_size++] = {hash->high, (hash->low & ~kPlaceMask) | place};
        if (batch_size == kPrefetchBatch) keep(batch, std::exchange(batch_size, 0));
    });
    keep(batch, batch_size);
}

void UnchangedFilter::make_table(size_t entries) {
    if (entries_ != nullptr) pg::call(pfree, std::exchange(entries_, nullptr));
    room_ = std::min(entries, most_entries_);
    if (room_ == 0) return;
    capacity_ = static_cast<size_t>(static_cast<double>(room_) / kFullest) + 1;
    entries_ = static_cast<Entry*>(pg::allocate_hash_table(context_, capacity_ * sizeof(Entry)));
}

// An entry for which there is no room is left out, and its row compared exactly.
void UnchangedFilter::insert(const Entry* batch, int count) {
    for (int i = 0; i < count && room_ > 0; i++, room_--) {
        size_t slot = home_of(batch[i].high);
        while (entries_[slot].rest != 0) slot = after(slot);
        entries_[slot] = batch[i];
    }
}

void UnchangedFilter::keep(const Entry* batch, int count) {
    if (!spilled_ && room_ >= static_cast<size_t>(count)) return insert(batch, count);
    if (!std::exchange(spilled_, true)) {
        for (size_t slot = 0; slot < capacity_; slot++) {
            if (entries_[slot].rest != 0) spill(entries_[slot]);
        }
        make_table(0);
    }
    for (int i = 0; i < count; i++) spill(batch[i]);
}

void UnchangedFilter::spill(const Entry& entry) {
    Part& part = parts_[part_of(entry.high)];
    write(part.entries, &entry, sizeof(entry));
    part.entry_count++;
}

void UnchangedFilter::write(BufFile*& file, const void* bytes, size_t size) {
    const Override<ResourceOwner> owner(CurrentResourceOwner, owner_);
    const Override<MemoryContext> context(CurrentMemoryContext, context_);
    pg::call([&] {
        if (file == nullptr) file = BufFileCreateTemp(false);
        BufFileWrite(file, const_cast<void*>(bytes), size);
    });
}

void UnchangedFilter::put_off(Hash128 hash, MinimalTuple row) {
    write(parts_[part_of(hash.high)].put_off, row, row->t_len);
}

bool UnchangedFilter::load_more() {
    first_part_ = end_part_;
    if (first_part_ == kParts) {
        make_table(0);
        return false;
    }
    size_t entries = parts_[end_part_++].entry_count;
    while (end_part_ < kParts && entries + parts_[end_part_].entry_count <= most_entries_) {
        entries += parts_[end_part_++].entry_count;
    }
    make_table(entries + 1);
    for (int part = first_part_; part < end_part_; part++) load_part(parts_[part]);
    return true;
}

void UnchangedFilter::load_part(Part& part) {
    if (part.entries == nullptr) return;
    rewind_file(part.entries);
    Entry batch[kPrefetchBatch];
    while (const size_t bytes = pg::call(BufFileRead, part.entries, &batch[0], sizeof(batch))) {
        pg::check_for_interrupts();
        const int count = static_cast<int>(bytes / sizeof(Entry));
        for (int i = 0; i < count; i++) prefetch({batch[i].high, 0});
        insert(batch, count);
    }
    pg::call(BufFileClose, std::exchange(part.entries, nullptr));
}

void UnchangedFilter::replay_put_off(Callback<void(MinimalTuple)> visit) {
    std::vector<char> buffer;
    for (int part = first_part_; part < end_part_; part++) {
        BufFile* file = parts_[part].put_off;
        if (file == nullptr) continue;
        rewind_file(file);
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
}

}  // namespace loadguard
