// SQL over a target's past, which its views and the readers share.
#pragma once

#include "store/psa_desc.hpp"

namespace loadguard {

// The row_deleted_at of a current row.
constexpr const char* kEndOfTimeSql = "'9999-12-31 00:00:00+00'::timestamptz";

Positions all_columns(const TableDesc& desc);

// For a FROM clause: the rows of the history, the reject table or a held table, with exactly the target's
// columns under the target's names, and then the extras, which are over the artefact's own.
std::string artefact_rows_sql(const Target& target, const TableDesc& desc, Artefact artefact,
                              const Strings& extras);
// That of the history, with _lg_ended_load and _lg_ended_by.
std::string history_rows_sql(const Target& target, const TableDesc& desc);
// Likewise for the target itself, with the artefacts' types.
std::string target_rows_sql(const TableDesc& desc, const Strings& extras);

// Whether the row t is in the block of that number, in a form that reads no other.
constexpr const char* kIsInBlockSql =
    "t.ctid > format('(%s,0)', block)::tid AND t.ctid < format('(%s,0)', block + 1)::tid";

// Whether the version n of a keyed row began with an 'insert' or an 'update'.
constexpr const char* kBeganBySql =
    "CASE WHEN n.row_inserted_at < n.row_updated_at THEN 'update' ELSE 'insert' END";
// The same, or 'delete', for the PSA record n that follows o. Both have _lg_live.
constexpr const char* kRecordOperationSql =
    "CASE WHEN NOT n._lg_live THEN 'delete' WHEN o._lg_live THEN 'update' ELSE 'insert' END";

// A PSA record's inscription timestamp as a timestamptz.
std::string inscribed_at_sql(const Target& target, const PsaDesc& psa, const std::string& alias);
// Whether records t and n have the same key.
std::string same_key_sql(const PsaDesc& psa);
// For a window over records aliased as t: each key's, oldest first.
std::string record_window_sql(const PsaDesc& psa);

std::string versions_query(const Target& target, const TableDesc& desc);
std::string changes_query(const Target& target, const TableDesc& desc);

}  // namespace loadguard
