#include "resolve/repeat_filter.hpp"

#include "pg/prefetch.hpp"

extern "C" {
#include "port/pg_bitutils.h"
}

namespace loadguard {
namespace {

bool is_integer(Oid type) { return type == INT2OID || type == INT4OID || type == INT8OID; }

}  // namespace

bool RepeatFilter::suits(const Job& job, const Batch& batch, const Key& timeline) {
    const PsaDesc& psa = batch.psa;
    const bool has_positions = batch.supplied.has(psa.timestamp) && batch.supplied.has(psa.record_id);
    return job.source != nullptr && !job.target.keep_repeats && psa.is_in_arrival_order() &&
           (has_positions || !batch.has_own_positions) &&
           is_integer(psa.desc.columns[psa.record_id].base_type) &&
           timeline.prefix(count_of(psa.key)).equals_by_value();
}

// A snapshot's repeated keys must be counted.
RepeatFilter::RepeatFilter(const Job& job, const Batch& batch)
    : has_positions_(batch.has_own_positions && !job.full), prober_(job.desc, ProbeTask(batch)) {}

void RepeatFilter::prefetch(const Probe& probe) const {
    pg::prefetch(&slots_[slot_for(probe.key.high, slot_count_)]);
}

Probe RepeatFilter::probe(pg::Row row, bool is_delete) {
    const Probe probe = pg::call([&] { return prober_.probe(row, is_delete); });
    prefetch(probe);
    return probe;
}

uint32& RepeatFilter::slot_of(uint64 key) const {
    for (size_t index = slot_for(key, slot_count_);; index = index + 1 == slot_count_ ? 0 : index + 1) {
        uint32& slot = slots_[index];
        if (slot == 0 || ((slot ^ static_cast<uint32>(key)) <= number_mask_ && entry_in(slot).key == key))
            return slot;
    }
}

// Once the table is full, keys not yet in it stay out.
void RepeatFilter::keep_latest(const Probe& probe, RowAddress address) {
    uint32& slot = slot_of(probe.key.high);
    if (slot == 0) {
        if (size_ == room_) return;
        slot = (static_cast<uint32>(probe.key.high) & ~number_mask_) | ++size_;
    } else if (const Entry& latest = entry_in(slot);
               std::pair(probe.timestamp, probe.record_id) < std::pair(latest.timestamp, latest.record_id)) {
        return;
    }
    entry_in(slot) = {probe.key.high, probe.content, probe.timestamp, probe.record_id, address, 0, 0};
}

void RepeatFilter::allocate(int64 most_keys) {
    constexpr size_t kBytesPerKey = sizeof(Entry) + sizeof(uint32) * 4 / 3 + 1;
    room_ = std::min<size_t>(
        {static_cast<size_t>(most_keys), pg::memory_for(pg::MemoryUse::Filter) / kBytesPerKey, PG_INT32_MAX});
    number_mask_ = pg_nextpower2_32(room_ + 1) - 1;
    slot_count_ = size_t{room_} * 4 / 3 + 1;
    slots_ = static_cast<uint32*>(pg::allocate_hash_table(context_, slot_count_ * sizeof(uint32)));
    entries_ = static_cast<Entry*>(pg::call(MemoryContextAllocHuge, context_, room_ * sizeof(Entry)));
}

void RepeatFilter::scan(TableReader& table, int64 expected_records) {
    allocate(expected_records + 1024);
    constexpr size_t kPrefetchDistance = 16;
    prober_.probe_stored(table, [&](const StoredProbe* records, size_t count) {
        for (size_t i = 0; i < count; i++) {
            if (i + kPrefetchDistance < count) prefetch(records[i + kPrefetchDistance].probe);
            keep_latest(records[i].probe, records[i].address);
        }
    });
}

void RepeatFilter::close() {
    if (entries_ == nullptr) return;
    pg::call(pfree, std::exchange(entries_, nullptr));
    pg::call(pfree, std::exchange(slots_, nullptr));
}

void RepeatFilter::spare_from_now(pg::Row row) {
    const uint32 slot = slot_of(prober_.key_hash(row).high);
    if (slot == 0) return;
    dropped_too_soon_ = dropped_too_soon_ || entry_in(slot).has_dropped != 0;
    entry_in(slot).has_passed = 1;
}

RowAddress RepeatFilter::judge(const Probe& probe) {
    const uint32 slot = slot_of(probe.key.high);
    if (slot == 0) return 0;
    Entry& entry = entry_in(slot);
    const auto position = std::pair(probe.timestamp, probe.record_id);
    const auto latest = std::pair(entry.timestamp, entry.record_id);
    if (entry.has_dropped != 0 && (!has_positions_ || position <= latest)) dropped_too_soon_ = true;
    if (position < latest || probe.content != entry.content || probe.content == Probe::kNoContent ||
        entry.has_passed != 0 || spared_.has(probe.key)) {
        entry.has_passed = 1;
        return 0;
    }
    entry = {entry.key, entry.content, probe.timestamp, probe.record_id, entry.address, 1, 0};
    return entry.address;
}

}  // namespace loadguard
