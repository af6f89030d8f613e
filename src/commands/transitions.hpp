// SQL that pairs each change's old row with its new one, and says how they differ.
#pragma once

#include "store/version_queries.hpp"

namespace loadguard {

struct Transitions {
    // An expression for 'insert', 'update' or 'delete'.
    std::string operation;
    // A FROM clause with its WHERE, in which o is the old row and n the new. A missing one is all NULL.
    std::string from;
    // The alias that has the key.
    const char* keyed;
    // Those to compare.
    Positions columns;
    // An expression that puts the transitions of one key in order.
    std::string order = "0";
};

// A value of the column, as an argument of jsonb_build_object(). One that jsonb refuses, such as json with
// \u0000 or a number out of range, becomes a string of its text.
std::string for_jsonb_sql(const Column& column, const std::string& value);

// A join that adds a missing row under the alias.
std::string missing_row_sql(const TableDesc& desc, const char* alias);

// The transitions to those of a PSA's records that have _lg_wanted set. The records must include their
// predecessors. The new row of a delete is its record.
Transitions psa_transitions(const PsaDesc& psa, const std::string& records, const Positions& columns);

// Those of the columns that hold data: not row_*, and not a PSA's control columns.
Positions data_columns(const Target& target, const TableDesc& desc, const Positions& columns);

// Whether a column differs, by the rules of what a change is.
std::string differs_sql(const std::string& column, const Transitions& transitions);
// The same transitions, with few enough columns each for a join to carry the old and the new values.
std::vector<Transitions> in_slices(const Transitions& transitions);

// A query for the given expressions, which must tell the transitions apart, and then a jsonb object of the
// old and new value of each column that differs.
std::string select_changes_sql(const TableDesc& desc, const Transitions& transitions,
                               const Strings& expressions);

// Runs such a query as the table's owner. Values show whole whatever the session prefers, but in its time
// zone.
void read_changes(const TableDesc& desc, pg::Query& query, pg::RowStore& rows);

}  // namespace loadguard
