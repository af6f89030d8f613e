#include "catalog/load_ids.hpp"

#include "catalog/row_lookup.hpp"
#include "table/adapter.hpp"
#include "table/blocks.hpp"
#include "table/identity.hpp"
#include "table/table_reader.hpp"

extern "C" {
#include "commands/sequence.h"
#include "utils/fmgrprotos.h"
}

namespace loadguard {
namespace {

// So that no table's owner can use up the ids.
constexpr int64 kGreatestIdToPass = 1'000'000'000;

Oid load_id_sequence() { return extension_relation("loads_load_id_seq"); }

int64 last_load_id() {
    int64 last = 0;
    pg::catalog("SELECT pg_sequence_last_value($1)", {pg::Param::relation(load_id_sequence())},
                [&](pg::Row row) { last = row.optional_int64(0).value_or(0); });
    return last;
}

// setval() could move the sequence back behind a concurrent load, so it only jumps far ahead, and the last
// stretch is counted. The lock keeps two from jumping at once.
void pass_load_id(int64 id) {
    constexpr int64 kLongestCount = 100'000;
    const Oid sequence = load_id_sequence();
    lock_target(sequence);
    int64 last = last_load_id();
    if (id - last > 2 * kLongestCount)
        pg::catalog("SELECT setval($1, $2)", {pg::Param::relation(sequence), id - kLongestCount});
    unlock_target(sequence, ExclusiveLock);
    while (last < id) last = next_load_id();
}

std::optional<int64> read_number(Oid table, const std::string& sql) {
    std::optional<int64> number;
    as_reader_of(table, [&] { number = pg::Query(sql).int64_value(); });
    return number;
}

int64 greatest_id_in(Oid table, const char* column) {
    return read_number(table, format("SELECT max({}) FROM {} WHERE {} <= {}", column, only_sql(table), column,
                                     kGreatestIdToPass))
        .value_or(0);
}

// Passes the ids of a column. Returns whether a row has the load's.
bool pass_ids_and_find(Oid table, const char* column, int64 load_id) {
    const int64 greatest = greatest_id_in(table, column);
    pass_load_id(greatest);
    return greatest >= load_id && read_number(table, format("SELECT {} FROM {} WHERE {} = {} LIMIT 1", column,
                                                            only_sql(table), column, load_id));
}

// By a sample, so that a table that was filled by hand is not scanned. Registering has read one that is still
// of its size.
bool was_filled_from_elsewhere(const TableDesc& desc, const TargetState& state) {
    const Key none;
    const int64 blocks = TableReader(desc, none, nullptr).blocks();
    if (blocks == 0 || blocks == state.target_blocks) return false;
    const double percent = std::min(100.0, 100.0 * kBlocksOfSmallTable / static_cast<double>(blocks));
    return read_number(desc.id, format("SELECT row_load_id FROM {} TABLESAMPLE SYSTEM ({}) REPEATABLE (0)"
                                       " WHERE row_load_id IS NOT NULL LIMIT 1",
                                       only_sql(desc.id), std::to_string(percent)))
        .has_value();
}

Error id_is_taken(const Target& target, int64 load_id) {
    return Error(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
                 format("{} has rows from another database whose load id is {} too", target.name, load_id))
        .with_hint("Load again. From now on, loads get greater ids than its rows have.");
}

}  // namespace

int64 next_load_id() { return pg::call(nextval_internal, load_id_sequence(), false); }

void pass_stored_load_ids(Oid table) { pass_load_id(greatest_id_in(table, kRowLoadId)); }

void require_new_load_id(const Target& target, int64 load_id) {
    if (pass_ids_and_find(target.relation, kRowLoadId, load_id)) throw id_is_taken(target, load_id);
}

void require_new_first_load_id(const Target& target, const TableDesc& desc, const TargetState& state,
                               int64 load_id) {
    if (is_remote(desc.id)) return;
    bool is_taken = was_filled_from_elsewhere(desc, state) && pass_ids_and_find(desc.id, kRowLoadId, load_id);
    for (const auto& [artefact, column] :
         {std::pair(Artefact::History, "ended_by_load_id"), std::pair(Artefact::Reject, "load_id"),
          std::pair(Artefact::Reject, "resolved_by_load_id"), std::pair(Artefact::Tombstone, "load_id"),
          std::pair(Artefact::Tombstone, "resolved_by_load_id")}) {
        const Oid table = target.artefact(artefact);
        if (table != InvalidOid && !has_no_pages(table) && pass_ids_and_find(table, column, load_id))
            is_taken = true;
    }
    if (is_taken) throw id_is_taken(target, load_id);
}

}  // namespace loadguard
