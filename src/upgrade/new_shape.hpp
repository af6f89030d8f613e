// The DDL that takes artefacts from 0.1.0's shape to this version's. An artefact that was dropped stays so.
//
// What can run users' code is done as the owner. But a new table or index needs CREATE on the schema, which
// an owner need not have kept, so the extension's owner makes those where no such code can run.
#pragma once

#include "catalog/target.hpp"
#include "table/table_desc.hpp"

namespace loadguard {

// The column ids, the event columns, and an empty tombstone table.
void add_new_tables_and_columns(Target& target, const TableDesc& desc);
// Also drops the indexes that they replace.
void add_new_keys(const Target& target, const TableDesc& desc);

}  // namespace loadguard
