#include "store/version_queries.hpp"

#include <numeric>

#include "catalog/artefacts.hpp"
#include "pg/names.hpp"

namespace loadguard {
namespace {

std::string column_of(const std::string& alias, const Column& column) {
    return format("{}.{}", alias, pg::quote_name(column.name));
}

// The view's own columns come before these, as replacing a view can only add columns at its end.
std::string view_columns(Artefact view, const TableDesc& desc, const std::string& alias) {
    return join(strings_of(desc.columns, [&](const Column& column) {
        return format("{} AS {}", column_of(alias, column),
                      pg::quote_name(artefact_column_name(view, column.name)));
    }));
}

std::string order_sql(const PsaDesc& psa, bool newest_first) {
    return join(strings_of(psa.sort_keys(psa.record_order), [&](const pg::SortKey& order) {
        return format("{} {} NULLS {}", column_of("t", psa.desc.columns[order.column]),
                      newest_first ? "DESC" : "ASC", order.nulls_first != newest_first ? "FIRST" : "LAST");
    }));
}

std::string window_sql(const PsaDesc& psa, bool newest_first) {
    return format("PARTITION BY {} ORDER BY {}, {}", key_values_sql(psa), key_order_sql(psa),
                  order_sql(psa, newest_first));
}

// Whether record t comes before record n of the same key.
std::string precedes_sql(const PsaDesc& psa) {
    std::string cases;
    for (const pg::SortKey& order : psa.sort_keys(psa.record_order)) {
        const Column& column = psa.desc.columns[order.column];
        const auto less = [&](const std::string& left, const std::string& right) {
            return format("{} OR num_nulls({}) > num_nulls({})",
                          pg::operator_sql(left, column.type, order.ordering, right, column.type), left,
                          right);
        };
        const std::string earlier = column_of("t", column);
        const std::string later = column_of("n", column);
        cases += format(" WHEN {} THEN true WHEN {} THEN false", less(earlier, later), less(later, earlier));
    }
    return format("CASE{} ELSE false END", cases);
}

// Conditions that an index can answer, which between them hold for all the records t before record n. Those
// of each come before those of the one above.
Strings ranges_before(const PsaDesc& psa) {
    Strings ranges;
    std::string tied = same_key_sql(psa);
    for (const pg::SortKey& order : psa.sort_keys(psa.record_order)) {
        const Column& column = psa.desc.columns[order.column];
        const std::string earlier = column_of("t", column), later = column_of("n", column);
        if (order.nulls_first || !column.not_null)
            ranges.push_back(format("{} AND {} IS NULL AND {}", tied, earlier, precedes_sql(psa)));
        ranges.push_back(format("{} AND {}", tied,
                                pg::operator_sql(earlier, column.type, order.ordering, later, column.type)));
        const Oid equality = pg::call(get_equality_op_for_ordering_op, order.ordering, nullptr);
        tied += " AND " + pg::operator_sql(earlier, column.type, equality, later, column.type);
    }
    return {ranges.rbegin(), ranges.rend()};
}

// When the first of the key's later records arrived. Under order_by that need not be the next one.
std::string succeeded_at_sql(const PsaDesc& psa, const std::string& inscribed_at) {
    if (psa.record_order.front() == psa.timestamp)
        return format("lead({}) OVER ({})", inscribed_at, record_window_sql(psa));
    return format("min({}) OVER ({} ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)", inscribed_at,
                  window_sql(psa, true));
}

std::string psa_versions_query(const Target& target, const PsaDesc& psa) {
    const std::string inscribed_at = inscribed_at_sql(target, psa, "t");
    return format(
        "SELECT {} AS valid_from, greatest({}, t._lg_next) AS valid_to, {} FROM (SELECT t.*,"
        " coalesce({}, {}) AS _lg_next FROM {} t) t WHERE {}",
        inscribed_at, inscribed_at, view_columns(Artefact::Versions, psa.desc, "t"),
        succeeded_at_sql(psa, inscribed_at), kEndOfTimeSql, only_sql(psa.desc.id), is_live_sql(psa));
}

// It probes for each record's predecessor, as a window would keep a condition on the time from the index.
std::string psa_changes_query(const PsaDesc& psa) {
    const std::string table = only_sql(psa.desc.id);
    const Strings probes = strings_of(ranges_before(psa), [&](const std::string& range) {
        return format("(SELECT t.* FROM {} t WHERE {} ORDER BY {} LIMIT 1)", table, range,
                      order_sql(psa, true));
    });
    const std::string records = format(
        "(SELECT t.*, {} AS _lg_live FROM {} t) n"
        " LEFT JOIN LATERAL (SELECT t.*, {} AS _lg_live FROM ({}) t LIMIT 1) o ON o._lg_live",
        is_live_sql(psa), table, is_live_sql(psa), join(probes, " UNION ALL "));
    return format(
        "SELECT {} AS operation, n.row_inserted_at AS changed_at, {} FROM {}"
        " UNION ALL SELECT 'update_old', n.row_inserted_at, {} FROM {} WHERE n._lg_live AND o._lg_live",
        kRecordOperationSql, view_columns(Artefact::Changes, psa.desc, "n"), records,
        view_columns(Artefact::Changes, psa.desc, "o"), records);
}

}  // namespace

Positions all_columns(const TableDesc& desc) {
    Positions positions(desc.width());
    std::iota(positions.begin(), positions.end(), 0);
    return positions;
}

std::string artefact_rows_sql(const Target& target, const TableDesc& desc, Artefact artefact,
                              const Strings& extras) {
    const Positions present = artefact_columns(artefact, target, desc);
    Strings columns = strings_of(all_columns(desc), [&](int position) {
        const Column& column = desc.columns[position];
        // Cast, because the owner is free to alter the table.
        return format("{}::{} AS {}",
                      contains(present, position)
                          ? pg::quote_name(artefact_column_name(artefact, column.name))
                          : "NULL",
                      pg::type_sql(column.base_type, column.base_typmod), pg::quote_name(column.name));
    });
    append(columns, extras);
    return format("(SELECT {} FROM ONLY {})", join(columns), target.artefact_name(artefact));
}

std::string history_rows_sql(const Target& target, const TableDesc& desc) {
    return artefact_rows_sql(target, desc, Artefact::History,
                             {"ended_by_load_id AS _lg_ended_load", "ended_by AS _lg_ended_by"});
}

std::string target_rows_sql(const TableDesc& desc, const Strings& extras) {
    Strings columns = strings_of(desc.columns, [](const Column& column) {
        return format("{}::{}", pg::quote_name(column.name),
                      pg::type_sql(column.base_type, column.base_typmod));
    });
    append(columns, extras);
    return format("(SELECT {} FROM {})", join(columns), only_sql(desc.id));
}

std::string inscribed_at_sql(const Target& target, const PsaDesc& psa, const std::string& alias) {
    const Column& column = psa.desc.columns[psa.timestamp];
    if (column.base_type == TIMESTAMPTZOID) return column_of(alias, column) + "::timestamptz";
    return format("({} AT TIME ZONE {})", column_of(alias, column), pg::quote_text(target.text.time_zone));
}

std::string same_key_sql(const PsaDesc& psa) {
    return Key{InvalidOid, key_parts(psa)}.match_sql(psa.desc, "t", "n");
}

std::string record_window_sql(const PsaDesc& psa) { return window_sql(psa, false); }

std::string versions_query(const Target& target, const TableDesc& desc) {
    if (target.is_psa) return psa_versions_query(target, PsaDesc(target, desc));
    const auto versions_in = [&](const std::string& rows) {
        return format("SELECT t.row_updated_at AS valid_from, t.row_deleted_at AS valid_to, {} FROM {} t",
                      view_columns(Artefact::Versions, desc, "t"), rows);
    };
    return format("{} UNION ALL {}", versions_in(target_rows_sql(desc, {})),
                  versions_in(history_rows_sql(target, desc)));
}

std::string changes_query(const Target& target, const TableDesc& desc) {
    if (target.is_psa) return psa_changes_query(PsaDesc(target, desc));
    const auto changes_in = [&](const std::string& rows, const char* operation, const char* instant) {
        return format("SELECT {} AS operation, n.{} AS changed_at, {} FROM {} n", operation, instant,
                      view_columns(Artefact::Changes, desc, "n"), rows);
    };
    const char* ended_by = "CASE n._lg_ended_by WHEN 'delete' THEN 'delete' ELSE 'update_old' END";
    const std::string history = history_rows_sql(target, desc);
    return join(
        {changes_in(target_rows_sql(desc, {}), kBeganBySql, kRowUpdatedAt),
         changes_in(history, kBeganBySql, kRowUpdatedAt), changes_in(history, ended_by, kRowDeletedAt)},
        " UNION ALL ");
}

}  // namespace loadguard
