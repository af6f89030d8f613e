#include "citus/notes.hpp"

#include "catalog/artefacts.hpp"
#include "citus/protocol.hpp"
#include "pg/names.hpp"
#include "pg/packing.hpp"
#include "table/table_reader.hpp"

extern "C" {
#include "utils/uuid.h"
}

namespace loadguard {
namespace {

// Without its note, a load's rows are found by scanning, and undo cannot see that one was updated by hand.
constexpr int64 kLoadsTraced = 100;

struct ShardSize {
    int64 rows = 0, blocks = 0;
};
void carry(pg::Wire& wire, ShardSize& size) { wire(size.rows, size.blocks); }

struct LoadNote {
    Trace trace;
    std::optional<std::string> storage;
};
void carry(pg::Wire& wire, LoadNote& note) {
    wire(note.trace.writer, note.trace.inserted, note.trace.blocks, note.storage);
}

}  // namespace

void Notes::run(pg::Query query, pg::RowCallback visit) const {
    pg::as_role(pg::relation_owner(target_.relation), [&] { query.for_each(visit); });
}

std::string Notes::insert_sql() const {
    return format("INSERT INTO {} ({}, _lg_kind, _lg_load_id, _lg_payload) SELECT {}", table(),
                  kShardKeyColumn, pg::quote_text(key_));
}

void Notes::write(const char* kind, std::optional<int64> load_id, const std::string& body) const {
    const std::string note = pg::encode(NamedText{shard_suffix(target_.relation), body});
    run(pg::Query(insert_sql() + ", $1, $2, $3", {kind, load_id, {BYTEAOID, bytea_datum(note), false}}));
}

void Notes::read_each(const char* kind, std::optional<int64> load_id,
                      Callback<void(const std::string&)> visit) const {
    run(pg::Query(format("SELECT _lg_payload::bytea FROM ONLY {} WHERE _lg_kind = $1 AND _lg_load_id IS NOT "
                         "DISTINCT FROM $2",
                         table()),
                  {kind, load_id}),
        [&](pg::Row row) {
            const auto note = pg::decode<NamedText>(row.nulls[0] ? "" : datum_bytes(row.values[0]));
            if (note.name == shard_suffix(target_.relation)) visit(note.text);
        });
}

std::optional<std::string> Notes::read(const char* kind, std::optional<int64> load_id) const {
    std::optional<std::string> body;
    read_each(kind, load_id, [&](const std::string& text) { body = text; });
    return body;
}

void Notes::read_size(TargetState& state) const {
    const std::optional<std::string> note = read("size", std::nullopt);
    const ShardSize size = note ? pg::decode<ShardSize>(*note) : ShardSize{};
    state.target_rows = size.rows;
    state.target_blocks = size.blocks;
}

void Notes::forget_size() const {
    run(pg::Query(format("DELETE FROM ONLY {} WHERE _lg_kind = 'size'", table())));
}

void Notes::note_applied(const Job& job, const Tally& tally) const {
    // A retry may have been idle, which only the coordinator can tell.
    if (job.purpose != Purpose::RetryRejects) forget_held({});
    forget_size();
    write("size", std::nullopt,
          pg::encode(ShardSize{tally.target_rows, TableReader(job.desc, Key{}, job.snapshot).blocks()}));

    const int64 inserted = tally.inserted + (target_.is_psa ? tally.updated + tally.deleted : 0);
    const WrittenRows& written_rows = tally.written_rows;
    write("load", job.load_id,
          pg::encode(LoadNote{{written_rows.writer(), inserted, written_rows.inserted_blocks()},
                              written_rows.storage()}));
    run(pg::Query(
        format(
            "DELETE FROM ONLY {} WHERE _lg_kind = 'load' AND _lg_load_id <= (SELECT _lg_load_id FROM ONLY {}"
            " WHERE _lg_kind = 'load' ORDER BY 1 DESC OFFSET $1 LIMIT 1)",
            table(), table()),
        {kLoadsTraced}));
}

Trace Notes::trace_of(int64 load_id) const {
    const std::optional<std::string> body = read("load", load_id);
    if (!body) return {};
    auto note = pg::decode<LoadNote>(*body);
    if (note.storage != storage_of(target_.relation)) note.trace.writer.reset();
    return note.trace;
}

void Notes::forget_held(const std::vector<int64>& except) const {
    run(pg::Query(format("DELETE FROM ONLY {} WHERE _lg_kind IN ('held', 'closure', 'source') AND "
                         "_lg_load_id <> ALL ($1::bigint[])",
                         table()),
                  {strings_of(except, to_piece<int64>)}));
}

void Notes::note_held(int64 load_id, const std::vector<int64>& others) const {
    forget_held(others);
    write("held", load_id, "");
}

bool Notes::has_held(int64 load_id) const { return read("held", load_id).has_value(); }

void Notes::add_closures(int64 load_id, const pg::RowStore& rejects) const {
    if (rejects.empty()) return;
    run(pg::Query(insert_sql() + ", 'closure', $1, uuid_send(reject) FROM rejects", {load_id})
            .with("rejects", rejects));
}

void Notes::read_closures(int64 load_id, pg::RowStore& rejects) const {
    run(pg::Query(format("SELECT encode(_lg_payload, 'hex')::uuid FROM ONLY {} WHERE _lg_kind = 'closure' "
                         "AND _lg_load_id = $1",
                         table()),
                  {load_id}),
        [&](pg::Row row) { rejects.add(row); });
}

// A note is a run of checksums, and the last may be empty. No row is shared, as a shard reads no payloads.
void Notes::write_source_rows(int64 load_id, pg::RowStore& rows) const {
    constexpr size_t kBytesPerNote = 32000;
    std::string checksums;
    rows.for_each([&](pg::Row row) {
        checksums.append(reinterpret_cast<const char*>(DatumGetPointer(row.values[0])), UUID_LEN);
        if (checksums.size() >= kBytesPerNote) write("source", load_id, std::exchange(checksums, {}));
    });
    write("source", load_id, checksums);
}

bool Notes::read_source_rows(int64 load_id, pg::RowStore& rows) const {
    bool is_kept = false;
    read_each("source", load_id, [&](const std::string& checksums) {
        is_kept = true;
        for (size_t at = 0; at + UUID_LEN <= checksums.size(); at += UUID_LEN)
            rows.add({PointerGetDatum(&checksums[at]), BoolGetDatum(false)});
    });
    return is_kept;
}

std::string shard_suffix(Oid shard) {
    const std::string name = pg::relation_name(shard);
    return name.substr(std::min(name.rfind('_'), name.size()));
}

}  // namespace loadguard
