#include "resolve/record_prober.hpp"

#include "pg/varlena.hpp"
#include "table/shared_scan.hpp"

namespace loadguard {

void carry(pg::Wire& wire, ProbeTask& task) {
    wire(task.table, task.key, task.content, task.compares_checksums, task.timestamp, task.record_id,
         task.indicator, task.key_seed, task.content_seed);
}

namespace {

int64 integer_at(pg::Row row, int column, Oid type) {
    if (row.nulls[column]) return PG_INT64_MAX;
    const Datum value = row.values[column];
    return type == INT2OID   ? DatumGetInt16(value)
           : type == INT4OID ? DatumGetInt32(value)
                             : DatumGetInt64(value);
}

class StoredProber {
public:
    using Task = ProbeTask;
    using Result = StoredProbe;
    static constexpr const char* kEntryPoint = "loadguard_probe_records";

    explicit StoredProber(const ProbeTask& task)
        : indicator_(task.indicator), prober_(TableDesc(task.table, AccessShareLock), task) {}

    static void begin(const PieceReader&) {}

    StoredProbe digest(PieceReader& reader, HeapTuple tuple, RowAddress address) {
        const pg::Row row = reader.row_of(tuple);
        const bool is_delete =
            !row.nulls[indicator_] && is_delete_indicator(pg::bytes_of(row.values[indicator_]));
        return {prober_.probe(row, is_delete), address};
    }

private:
    int indicator_;
    RecordProber prober_;
};

}  // namespace

ProbeTask::ProbeTask(const Batch& batch)
    : table(batch.psa.desc.id),
      key(batch.psa.key),
      compares_checksums(batch.supplied.has(batch.psa.checksum)),
      timestamp(batch.psa.timestamp),
      record_id(batch.psa.record_id),
      indicator(batch.psa.indicator),
      key_seed(random_seed()),
      content_seed(random_seed()) {
    content = compares_checksums ? Positions{batch.psa.checksum} : batch.compared_columns(batch.supplied);
}

RecordProber::RecordProber(const TableDesc& desc, ProbeTask task)
    : task_(std::move(task)),
      record_id_type_(desc.columns[task_.record_id].base_type),
      encoder_(desc.fields()),
      content_(desc, task_.content, task_.content_seed) {}

Probe RecordProber::probe(pg::Row row, bool is_delete) {
    const Hash128 key = encoder_.hash_inside_gate(task_.key, row, task_.key_seed);
    uint64 content = Probe::kNoContent;
    if (!task_.compares_checksums || !row.nulls[task_.content.front()]) {
        // The rest of the key's hash goes in too, so that a match rests on all of its bits.
        const Hash128 image = content_.of_row(row);
        content = (is_delete ? image.high : image.low) ^ key.low;
    }
    return {key, content, integer_at(row, task_.timestamp, TIMESTAMPTZOID),
            integer_at(row, task_.record_id, record_id_type_)};
}

void RecordProber::probe_stored(TableReader& table, Callback<void(const StoredProbe*, size_t)> visit) const {
    scan_shared<StoredProber>(ScanPlan(table), table.snapshot(), task_, visit);
}

}  // namespace loadguard

extern "C" PGDLLEXPORT void loadguard_probe_records(dsm_segment* segment, shm_toc* contents) {
    loadguard::serve_scan<loadguard::StoredProber>(segment, contents);
}
