#include "psa/repeat_filter.hpp"

#include "pg/prefetch.hpp"

extern "C" {
#include "access/nbtree.h"
}

namespace loadguard {
namespace {

constexpr uint64 kNoContent = 0;

bool is_integer(Oid type) { return type == INT2OID || type == INT4OID || type == INT8OID; }

// Whether equal keys always have the same checksum.
bool equals_by_value(const KeyPart& part) {
    if (part.type == NUMERICOID) return true;
    return pg::call([&] {
        const Oid test = get_opfamily_proc(part.family, part.type, part.type, BTEQUALIMAGE_PROC);
        return test != InvalidOid &&
               DatumGetBool(OidFunctionCall1Coll(test, part.collation, ObjectIdGetDatum(part.type)));
    });
}

int64 integer_at(pg::Row row, int column, Oid type) {
    if (row.nulls[column]) return PG_INT64_MAX;
    const Datum value = row.values[column];
    return type == INT2OID   ? DatumGetInt16(value)
           : type == INT4OID ? DatumGetInt32(value)
                             : DatumGetInt64(value);
}

}  // namespace

bool RepeatFilter::suits(const Job& job, const Batch& batch, const Key& timeline) {
    const PsaShape& psa = batch.psa;
    const bool has_positions = batch.supplied.has(psa.timestamp) && batch.supplied.has(psa.record_id);
    return job.source != nullptr && !job.target.keep_repeats && psa.is_in_arrival_order() &&
           (has_positions || !batch.has_own_positions) &&
           is_integer(psa.shape.columns[psa.record_id].base_type) &&
           std::all_of(timeline.parts.begin(), timeline.parts.begin() + count_of(psa.key), equals_by_value);
}

RepeatFilter::RepeatFilter(const Job& job, const Batch& batch)
    : psa_(batch.psa),
      compares_checksums_(batch.supplied.has(psa_.checksum)),
      // A snapshot's repeated keys must be counted.
      has_positions_(batch.has_own_positions && !job.full),
      encoder_(job.shape.fields()),
      content_(job.shape,
               compares_checksums_ ? Positions{psa_.checksum} : batch.compared_columns(batch.supplied)),
      seed_(random_seed()) {}

RepeatFilter::Probe RepeatFilter::probe(pg::Row row, bool is_delete) {
    const Hash128 key = key_hash(row);
    pg::prefetch(&entries_[slot_for(key.high, capacity_)]);
    uint64 content = kNoContent;
    if (!compares_checksums_ || !row.nulls[psa_.checksum]) {
        // The rest of the key's hash goes in too, so that a match rests on all of its bits.
        const Hash128 image = pg::call([&] { return content_.of_row(row); });
        content = (is_delete ? image.high : image.low) ^ key.low;
    }
    return {key, content, integer_at(row, psa_.timestamp, TIMESTAMPTZOID),
            integer_at(row, psa_.record_id, psa_.shape.columns[psa_.record_id].base_type)};
}

RepeatFilter::Entry& RepeatFilter::entry_for(uint64 key) const {
    size_t slot = slot_for(key, capacity_);
    while (entries_[slot].place != 0 && entries_[slot].key != key)
        slot = slot + 1 == capacity_ ? 0 : slot + 1;
    return entries_[slot];
}

// Once the table is full, keys not yet in it stay out.
void RepeatFilter::keep_latest(const Probe& probe, Place place) {
    Entry& entry = entry_for(probe.key.high);
    if (entry.place == 0) {
        if (room_ == 0) return;
        room_--;
    } else if (std::pair(probe.timestamp, probe.record_id) < std::pair(entry.timestamp, entry.record_id)) {
        return;
    }
    entry = {probe.key.high, probe.content, probe.timestamp, probe.record_id, place, 0};
}

void RepeatFilter::scan(TableReader& table, int64 expected_records) {
    capacity_ = std::min<size_t>(expected_records + expected_records / 4 + 1024,
                                 pg::memory_for(pg::MemoryUse::Filter) / sizeof(Entry));
    room_ = capacity_ / 5 * 4;
    entries_ = static_cast<Entry*>(pg::allocate_hash_table(context_, capacity_ * sizeof(Entry)));

    constexpr int kPrefetchBatch = 32;
    std::pair<Probe, Place> batch[kPrefetchBatch];
    int batch_size = 0;
    MemoryContext batch_context = pg::new_context();
    const auto flush = [&] {
        for (int i = 0; i < batch_size; i++) keep_latest(batch[i].first, batch[i].second);
        batch_size = 0;
        MemoryContextReset(batch_context);
    };
    table.scan([&](Partition& partition, Place place) {
        const pg::Row row = table.current_row(partition);
        pg::in_context(batch_context, [&] {
            batch[batch_size++] = {probe(row, is_delete_record(psa_, row)), place};
        });
        if (batch_size == kPrefetchBatch) flush();
    });
    flush();
}

void RepeatFilter::close() {
    if (entries_ != nullptr) pg::call(pfree, std::exchange(entries_, nullptr));
}

Place RepeatFilter::judge(const Probe& probe) {
    Entry& entry = entry_for(probe.key.high);
    if (entry.place == 0) return 0;
    const auto position = std::pair(probe.timestamp, probe.record_id);
    const auto latest = std::pair(entry.timestamp, entry.record_id);
    if (entry.has_dropped != 0 && (!has_positions_ || position <= latest)) dropped_too_soon_ = true;
    if (position < latest || probe.content != entry.content || probe.content == kNoContent ||
        spared_.has(probe.key)) {
        spared_.add(probe.key);
        return 0;
    }
    entry = {entry.key, entry.content, probe.timestamp, probe.record_id, entry.place, 1};
    return entry.place;
}

}  // namespace loadguard
