// What a RepeatFilter knows of a PSA's record: hashes of its key and its content, and its position.
#pragma once

#include "checksum/encoder.hpp"
#include "resolve/row_image.hpp"
#include "store/batch.hpp"
#include "table/table_reader.hpp"

namespace loadguard {

struct Probe {
    // Of a record that cannot be compared, as it lacks the checksum.
    static constexpr uint64 kNoContent = 0;

    Hash128 key;
    uint64 content;
    int64 timestamp, record_id;
};

struct StoredProbe {
    Probe probe;
    RowAddress address;
};

// All that a parallel worker needs to make the same probes.
struct ProbeTask {
    ProbeTask() = default;
    explicit ProbeTask(const Batch& batch);

    Oid table = InvalidOid;
    Positions key, content;
    bool compares_checksums = false;
    int timestamp = 0, record_id = 0, indicator = 0;
    uint64 key_seed = 0, content_seed = 0;
};

class RecordProber {
public:
    RecordProber(const TableDesc& desc, ProbeTask task);

    Hash128 key_hash(pg::Row row) { return encoder_.hash(task_.key, row, task_.key_seed); }
    // Needs a gate.
    Probe probe(pg::Row row, bool is_delete);
    // Calls back with runs of the PSA's records. The callback may not start a subtransaction.
    void probe_stored(TableReader& table, Callback<void(const StoredProbe*, size_t)> visit) const;

private:
    ProbeTask task_;
    Oid record_id_type_;
    RowEncoder encoder_;
    RowImage content_;
};

}  // namespace loadguard
