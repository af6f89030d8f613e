#include "worker/held_digest.hpp"

#include "log/held.hpp"
#include "log/withdrawn.hpp"
#include "pg/names.hpp"
#include "psa/psa_shape.hpp"
#include "registry/artefacts.hpp"

namespace loadguard {
namespace {

std::string digest_of_held_rows(const Target& target, const Shape& shape, Artefact table, int64 load_id) {
    Positions columns = artefact_columns(table, target, shape);
    // A derived one is the instant of the load.
    if (target.is_psa)
        columns.erase(std::find(columns.begin(), columns.end(), PsaShape(target, shape).timestamp));
    pg::Query digest(
        format("SELECT sum(uuid_hash_extended(loadguard.checksum(ROW({})), 0))::text FROM ONLY {}"
               " WHERE load_id = $1",
               artefact_column_list(table, shape, columns), target.artefact_name(table)),
        {load_id});
    std::string text;
    as_owner_of(shape.id, [&] { text = digest.text_value().value_or(""); });
    return text;
}

}  // namespace

std::optional<std::string> digest_of_held_change(const Target& target, int64 load_id) {
    if (const std::optional<WithdrawnLoad> withdrawn = read_withdrawn(load_id)) return withdrawn->digest;
    const std::optional<HeldChange> held = read_held(load_id);
    if (!held) return std::nullopt;
    Strings parts = {held->source_digest.value_or(""), std::to_string(held->reject_rows), join(held->key)};
    pg::with_scratch([&] {
        const Shape shape(target.relation, AccessShareLock);
        for (const Artefact table : {Artefact::Upsert, Artefact::Delete}) {
            if (target.artefact(table) != InvalidOid)
                parts.push_back(digest_of_held_rows(target, shape, table, load_id));
        }
    });
    return join(parts);
}

}  // namespace loadguard
