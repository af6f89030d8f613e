#include "catalog/load_ids.hpp"

#include "catalog/row_lookup.hpp"
#include "catalog/target.hpp"
#include "table/adapter.hpp"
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

}  // namespace

int64 next_load_id() { return pg::call(nextval_internal, load_id_sequence(), false); }

int64 pass_stored_load_ids(Oid table) {
    const std::string sql =
        format("SELECT max(row_load_id) FROM {} WHERE row_load_id <= {}", only_sql(table), kGreatestIdToPass);
    const int64 greatest = read_number(table, sql).value_or(0);
    pass_load_id(greatest);
    return greatest;
}

void require_new_load_id(const TableDesc& desc, int64 load_id) {
    if (pass_stored_load_ids(desc.id) < load_id ||
        !read_number(desc.id, format("SELECT row_load_id FROM {} WHERE row_load_id = {} LIMIT 1",
                                     only_sql(desc.id), load_id)))
        return;
    throw Error(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
                format("{} has rows from another database whose row_load_id is {} too", desc.name, load_id))
        .with_hint("Load again. From now on, loads get greater ids than its rows have.");
}

bool was_filled_from_elsewhere(const TableDesc& desc, const TargetState& state) {
    if (state.load_id || is_remote(desc.id)) return false;
    const Key none;
    const int64 blocks = TableReader(desc, none, nullptr).blocks();
    if (blocks == 0 || (blocks == state.target_blocks && blocks > kBlocksOfSmallTable)) return false;
    const double percent = std::min(100.0, 100.0 * kBlocksOfSmallTable / static_cast<double>(blocks));
    return read_number(desc.id, format("SELECT row_load_id FROM {} TABLESAMPLE SYSTEM ({}) REPEATABLE (0)"
                                       " WHERE row_load_id IS NOT NULL LIMIT 1",
                                       only_sql(desc.id), std::to_string(percent)))
        .has_value();
}

}  // namespace loadguard
