#include "resolve/repeat_filter.hpp"

#include "pg/prefetch.hpp"

extern "C" {
#include "port/pg_bitutils.h"
}

namespace loadguard {
namespace {

constexpr uint64 kNoContent = 0;

bool is_integer(Oid type) { return type == INT2OID || type == INT4OID || type == INT8OID; }

int64 integer_at(pg::Row row, int column, Oid type) {
    if (row.nulls[column]) return PG_INT64_MAX;
    const Datum value = row.values[column];
    return type == INT2OID   ? DatumGetInt16(value)
           : type == INT4OID ? DatumGetInt32(value)
                             : DatumGetInt64(value);
}

}  // namespace

bool RepeatFilter::suits(const Job& job, const Batch& batch, const Key& timeline) {
    const PsaDesc& psa = batch.psa;
    const bool has_positions = batch.supplied.has(psa.timestamp) && batch.supplied.has(psa.record_id);
    return job.source != nullptr && !job.target.keep_repeats && psa.is_in_arrival_order() &&
           (has_positions || !batch.has_own_positions) &&
           is_integer(psa.desc.columns[psa.record_id].base_type) &&
           timeline.prefix(count_of(psa.key)).equals_by_value();
}

RepeatFilter::RepeatFilter(const Job& job, const Batch& batch)
    : psa_(batch.psa),
      compares_checksums_(batch.supplied.has(psa_.checksum)),
      // A snapshot's repeated keys must be counted.
      has_positions_(batch.has_own_positions && !job.full),
      encoder_(job.desc.fields()),
      content_(job.desc,
               compares_checksums_ ? Positions{psa_.checksum} : batch.compared_columns(batch.supplied)),
      seed_(random_seed()) {}

RepeatFilter::Probe RepeatFilter::probe(pg::Row row, bool is_delete) {
    const Hash128 key = key_hash(row);
    pg::prefetch(&slots_[slot_for(key.high, slot_count_)]);
    uint64 content = kNoContent;
    if (!compares_checksums_ || !row.nulls[psa_.checksum]) {
        // The rest of the key's hash goes in too, so that a match rests on all of its bits.
        const Hash128 image = pg::call([&] { return content_.of_row(row); });
        content = (is_delete ? image.high : image.low) ^ key.low;
    }
    return {key, content, integer_at(row, psa_.timestamp, TIMESTAMPTZOID),
            integer_at(row, psa_.record_id, psa_.desc.columns[psa_.record_id].base_type)};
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
    constexpr int kPrefetchBatch = 32;
    std::pair<Probe, RowAddress> batch[kPrefetchBatch];
    int batch_size = 0;
    MemoryContext batch_context = pg::new_context();
    const auto flush = [&] {
        for (int i = 0; i < batch_size; i++) keep_latest(batch[i].first, batch[i].second);
        batch_size = 0;
        MemoryContextReset(batch_context);
    };
    table.scan([&](Partition& partition, RowAddress address) {
        const pg::Row row = table.current_row(partition);
        pg::in_context(batch_context, [&] {
            batch[batch_size++] = {probe(row, is_delete_record(psa_, row)), address};
        });
        if (batch_size == kPrefetchBatch) flush();
    });
    flush();
}

void RepeatFilter::close() {
    if (entries_ == nullptr) return;
    pg::call(pfree, std::exchange(entries_, nullptr));
    pg::call(pfree, std::exchange(slots_, nullptr));
}

void RepeatFilter::spare_from_now(pg::Row row) {
    const uint32 slot = slot_of(key_hash(row).high);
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
    if (position < latest || probe.content != entry.content || probe.content == kNoContent ||
        entry.has_passed != 0 || spared_.has(probe.key)) {
        entry.has_passed = 1;
        return 0;
    }
    entry = {entry.key, entry.content, probe.timestamp, probe.record_id, entry.address, 1, 0};
    return entry.address;
}

}  // namespace loadguard
