#include "scheduler/held_digest.hpp"

#include "catalog/artefacts.hpp"
#include "catalog/file_log.hpp"
#include "catalog/held.hpp"
#include "catalog/withdrawn.hpp"
#include "pg/names.hpp"
#include "store/psa_desc.hpp"

namespace loadguard {
namespace {

std::string digest_of_held_rows(const Target& target, const TableDesc& desc, Artefact table, int64 load_id) {
    Positions columns = artefact_columns(table, target, desc);
    // A derived one is the instant of the load.
    if (target.is_psa)
        columns.erase(std::find(columns.begin(), columns.end(), PsaDesc(target, desc).timestamp));
    pg::Query digest(
        format("SELECT sum(uuid_hash_extended(loadguard.checksum(ROW({})), 0))::text FROM ONLY {}"
               " WHERE load_id = $1",
               artefact_column_list(table, desc, columns), target.artefact_name(table)),
        {load_id});
    std::string text;
    as_owner_of(desc.id, [&] { text = digest.text_value().value_or(""); });
    return text;
}

}  // namespace

std::optional<std::string> digest_of_held_change(const Target& target, int64 load_id) {
    if (const std::optional<WithdrawnLoad> withdrawn = read_withdrawn(load_id))
        return has_same_options(target.id, load_id) ? std::optional(withdrawn->digest) : std::nullopt;
    const std::optional<HeldChange> held = read_held(load_id);
    if (!held) return std::nullopt;
    Strings parts = {held->source_digest.value_or(""), std::to_string(held->reject_rows), join(held->key)};
    if (const std::optional<LoggedFile> file = file_of_load(load_id)) parts.push_back(file->checksum);
    pg::with_scratch([&] {
        const TableDesc desc(target.relation, AccessShareLock);
        for (const Artefact table : {Artefact::Upsert, Artefact::Delete}) {
            if (target.artefact(table) != InvalidOid)
                parts.push_back(digest_of_held_rows(target, desc, table, load_id));
        }
    });
    return join(parts);
}

}  // namespace loadguard
