#include "pg/paged_map.hpp"

namespace loadguard::pg {

int64 PagedMap::slot_of(int64 hash) const {
    for (int64 slot = hash & (capacity_ - 1);; slot = (slot + 1) & (capacity_ - 1)) {
        const int64 found = entries_->get(slot).hash;
        if (found == hash || found == 0) return slot;
    }
}

std::optional<int64> PagedMap::find(int64 hash) const {
    if (empty() || hash == 0) return std::nullopt;
    const Entry entry = entries_->get(slot_of(hash));
    return entry.hash == hash ? std::optional(entry.value) : std::nullopt;
}

void PagedMap::set(int64 hash, int64 value) {
    if (size_ * 2 >= capacity_) grow();
    const int64 slot = slot_of(hash);
    if (entries_->get(slot).hash == 0) size_++;
    entries_->set(slot, {hash, value});
}

void PagedMap::grow() {
    const Override<MemoryContext> context(CurrentMemoryContext, context_);
    const Override<ResourceOwner> owner(CurrentResourceOwner, owner_);
    const auto old_entries = std::exchange(entries_, std::make_unique<PagedArray<Entry>>());
    const int64 old_capacity = std::exchange(capacity_, std::max<int64>(capacity_ * 2, 256));
    for (int64 slot = 0; slot < old_capacity; slot++) {
        const Entry entry = old_entries->get(slot);
        if (entry.hash != 0) entries_->set(slot_of(entry.hash), entry);
    }
    if (old_entries) old_entries->free();
}

}  // namespace loadguard::pg
