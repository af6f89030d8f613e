#include "commands/transitions.hpp"

#include "pg/names.hpp"

extern "C" {
#include "parser/parse_coerce.h"
}

namespace loadguard {
namespace {

// Whether to_jsonb() can meet JSON text in a value of the type.
bool may_hold_json(Oid type) {
    const Oid base = pg::call(getBaseType, type);
    if (const Oid element = pg::call(get_element_type, base)) return may_hold_json(element);
    if (base == JSONOID || pg::call(type_is_rowtype, base)) return true;
    Oid cast = InvalidOid;
    return base >= FirstNormalObjectId &&
           pg::call(find_coercion_pathway, JSONOID, base, COERCION_EXPLICIT, &cast) == COERCION_PATH_FUNC;
}

std::string new_value_sql(const std::string& column, const Transitions& transitions) {
    return format("CASE WHEN {} <> 'delete' THEN n.{} END", transitions.operation, pg::quote_name(column));
}

std::string changes_sql(const TableDesc& desc, const Transitions& transitions) {
    const Strings rows = strings_of(transitions.columns, [&](int position) {
        const Column& column = desc.columns[position];
        return format("({}, CASE WHEN {} THEN jsonb_build_object('old', {}, 'new', {}) END)",
                      pg::quote_text(column.name), differs_sql(column.name, transitions),
                      for_jsonb_sql(column, "o." + pg::quote_name(column.name)),
                      for_jsonb_sql(column, new_value_sql(column.name, transitions)));
    });
    return format(
        "(SELECT coalesce(jsonb_object_agg(name, change), jsonb_build_object())"
        " FROM (VALUES {}) d (name, change) WHERE change IS NOT NULL)",
        join(rows));
}

}  // namespace

std::string for_jsonb_sql(const Column& column, const std::string& value) {
    if (!may_hold_json(column.type)) return value;
    return format("coalesce(loadguard.value_or_null(to_json({})::text, NULL::jsonb), to_jsonb(({})::text))",
                  value, value);
}

std::string missing_row_sql(const TableDesc& desc, const char* alias) {
    return format("LEFT JOIN {} {} ON false", target_rows_sql(desc, {}), alias);
}

Transitions psa_transitions(const PsaDesc& psa, const std::string& records, const Positions& columns) {
    const std::string window = record_window_sql(psa);
    // Keys are numbered too, so that a record finds its predecessor by plain integers.
    const std::string numbered = format(
        "SELECT t.*, {} AS _lg_live, row_number() OVER ({}) AS _lg_number,"
        " dense_rank() OVER (ORDER BY {}) AS _lg_key FROM ({}) t",
        is_live_sql(psa), window, key_order_sql(psa), records);
    return {
        kRecordOperationSql,
        format(
            "({}) n LEFT JOIN ({}) o"
            " ON o._lg_key = n._lg_key AND o._lg_number = n._lg_number - 1 AND o._lg_live WHERE n._lg_wanted",
            numbered, numbered),
        "n", columns, "n._lg_number"};
}

Positions data_columns(const Target& target, const TableDesc& desc, const Positions& columns) {
    Positions data;
    for (const int column : columns) {
        const std::string& name = desc.columns[column].name;
        if (!is_row_column(name) && !(target.is_psa && is_control_column(name))) data.push_back(column);
    }
    return data;
}

std::string differs_sql(const std::string& column, const Transitions& transitions) {
    return format("loadguard.checksum(ROW(o.{})) <> loadguard.checksum(ROW({}))", pg::quote_name(column),
                  new_value_sql(column, transitions));
}

std::vector<Transitions> in_slices(const Transitions& transitions) {
    constexpr size_t kSliceColumns = 700;
    std::vector<Transitions> slices;
    for (size_t i = 0; i < transitions.columns.size(); i++) {
        if (i % kSliceColumns == 0) slices.emplace_back(transitions).columns.clear();
        slices.back().columns.push_back(transitions.columns[i]);
    }
    return slices;
}

std::string select_changes_sql(const TableDesc& desc, const Transitions& transitions,
                               const Strings& expressions) {
    const Strings selects = strings_of(in_slices(transitions), [&](const Transitions& slice) {
        return format("SELECT {}, {} FROM {}", join(expressions), changes_sql(desc, slice), slice.from);
    });
    if (selects.size() == 1) return selects.front();
    Strings names(expressions.size());
    for (size_t i = 0; i < names.size(); i++) names[i] = format("c{}", i);
    return format(
        "SELECT {},"
        " coalesce(jsonb_object_agg(key, value) FILTER (WHERE key IS NOT NULL), jsonb_build_object())"
        " FROM ({}) slices ({}, changes) LEFT JOIN jsonb_each(changes) ON true GROUP BY {}",
        join(names), join(selects, " UNION ALL "), join(names), join(names));
}

void read_changes(const TableDesc& desc, pg::Query& query, pg::RowStore& rows) {
    const std::string time_zone = pg_get_timezone_name(session_timezone);
    query.planned(pg::Planning::ByIndex);
    pg::as_role(desc.owner, [&] { pg::with_fixed_formats(time_zone.c_str(), [&] { query.into(rows); }); });
}

}  // namespace loadguard
