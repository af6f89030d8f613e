// The indexes by which loads, and subscribers to a publication, find an artefact's rows.
//
// An artefact without a key has REPLICA IDENTITY FULL, which makes a subscriber scan for each row. So each
// gets one where it can.
#pragma once

#include "catalog/target.hpp"
#include "table/table_desc.hpp"

namespace loadguard {

// Of a reject or a tombstone: an undo has opened it again. Undoing that undo finds it through an index.
constexpr const char* kWasReopenedSql = "_lg_event ? 'opened_by'";

// Gives each of the target's artefacts the indexes that it lacks. The key is the target's.
void index_artefacts(const Target& target, const TableDesc& desc, const Key& key);

// Takes an artefact's key away, and returns whether it had one. The rows may then have NULLs and duplicates
// there.
bool remove_key(const Target& target, Artefact artefact);

// The index of an artefact, if any, that starts with the target's key and compares it in the same way.
std::optional<Key> find_key_index(const TableDesc& artefact, const Strings& names, const Key& key);
// What an artefact calls the columns of a key.
Strings key_names_in(Artefact artefact, const TableDesc& desc, const Key& key);

}  // namespace loadguard
