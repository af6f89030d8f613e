#include "catalog/withdrawn.hpp"

namespace loadguard {

void write_withdrawn(int64 target_id, int64 load_id, const WithdrawnLoad& load) {
    pg::catalog("INSERT INTO loadguard.withdrawn_loads VALUES ($1, $2, $3, $4, $5, $6, $7)",
                {load_id, target_id, load.source, load.delete_source, load.mode,
                 pg::Param::instant(load.effective_at), load.digest});
}

std::optional<WithdrawnLoad> read_withdrawn(int64 load_id) {
    std::optional<WithdrawnLoad> found;
    pg::catalog(
        "SELECT source, delete_source, mode, effective_at, digest FROM loadguard.withdrawn_loads WHERE "
        "load_id = $1",
        {load_id}, [&](pg::Row row) {
            found = {row.optional_text(0), row.optional_text(1), row.optional_text(2), row.optional_int64(3),
                     row.as_text(4)};
        });
    return found;
}

void forget_withdrawn(int64 target_id, std::optional<int64> except) {
    pg::catalog("DELETE FROM loadguard.withdrawn_loads WHERE target_id = $1 AND load_id IS DISTINCT FROM $2",
                {target_id, except});
}

}  // namespace loadguard
