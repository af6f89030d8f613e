#include "citus/replacement.hpp"

#include "catalog/target.hpp"
#include "pg/names.hpp"

extern "C" {
#include "common/hashfn.h"
}

namespace loadguard {
namespace {

std::optional<Target> target_behind(Oid table) {
    if (!has_citus()) return std::nullopt;
    const std::optional<Target> target = find_target(table);
    return target ? target : find_target_of_artefact(table);
}

[[noreturn]] void refuse(const Target& target) {
    throw Error(ERRCODE_FEATURE_NOT_SUPPORTED,
                format("cannot let Citus replace {} or an artefact of it with a new table", target.name))
        .with_detail("The new table would not be registered.")
        .with_hint(format(
            "Distribute it with create_distributed_table() before any foreign key leads from it to a Citus"
            " table, or call loadguard.unregister({}) first.",
            pg::quote_text(target.name)));
}

}  // namespace

// alter_distributed_table() and its relatives have made the new table by then, named with a hash of the old
// name.
void refuse_replacing_drop(Oid table) {
    const std::optional<Target> target = target_behind(table);
    if (!target) return;
    const std::string name = pg::relation_name(table);
    const uint32 hash = hash_bytes(reinterpret_cast<const unsigned char*>(name.data()), count_of(name));
    if (pg::catalog("SELECT FROM pg_class WHERE relname LIKE $1", {format("%\\_{}", hash)}) > 0)
        refuse(*target);
}

// To make a local table its own, Citus turns it into a shard, named with the id that it has just drawn.
void refuse_replacing_rename(Oid table) {
    const std::optional<Target> target = target_behind(table);
    if (target && pg::catalog("SELECT FROM pg_dist_shardid_seq, substring($1 FROM '_(\\d{6,18})$') id"
                              " WHERE is_called AND last_value - id::bigint BETWEEN 0 AND 1000",
                              {pg::relation_name(table)}) > 0)
        refuse(*target);
}

}  // namespace loadguard
