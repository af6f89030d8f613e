// The parts that a Persistent Staging Area's columns play, and the order of its records.
#pragma once

#include "source/matching.hpp"
#include "table/constraints.hpp"

namespace loadguard {

struct PsaDesc {
    // Throws if a control column is missing.
    PsaDesc(const Target& target, const TableDesc& desc);

    bool is_in_arrival_order() const { return record_order.size() == 2; }
    // Ascending. A NULL order_by value is the oldest, and a record id yet to be derived the newest.
    pg::SortKeys sort_keys(const Positions& columns) const;

    const TableDesc& desc;
    Positions key;
    int timestamp, record_id, source_timestamp, indicator, audit_trail, checksum;
    int inserted_at, load_id;
    // The columns whose values make a change, if no checksum is supplied.
    Positions tracked;
    // Puts the records of one key in order. It always has the timestamp and the record id.
    Positions record_order;
};

// The record order that suits a landing. A landing's own sequence outranks what a load would derive, so
// that a replay is known and a late record takes its place.
Strings record_order_for(const Target& target, const TableDesc& desc, const SourceColumns& landing);

// The unique index on the key and then the record order, if there is one.
std::optional<Key> find_timeline(const PsaDesc& psa);
std::string timeline_columns_sql(const PsaDesc& psa);

// The columns of the key, in the order of its unique index and with that index's collations and operators,
// which say what the same key is. While there is no such index, they are the columns' own.
std::vector<KeyPart> key_parts(const PsaDesc& psa);
// For DISTINCT ON or PARTITION BY over records aliased as t. Those take their operators from an ORDER BY,
// which must therefore have key_order_sql().
std::string key_values_sql(const PsaDesc& psa);
std::string key_order_sql(const PsaDesc& psa, bool descending = false);

// Each key's latest record among those that meet the condition.
std::string latest_records_sql(const PsaDesc& psa, const std::string& select_list,
                               const std::string& condition = "true");
std::string is_live_sql(const PsaDesc& psa);

// Throws if something on the table could refuse a record because of other rows.
void require_appendable(const PsaDesc& psa, const Triggers& triggers);

bool is_delete_indicator(std::string_view stored);
bool is_delete_record(const PsaDesc& psa, pg::Row stored);

}  // namespace loadguard
