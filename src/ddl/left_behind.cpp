#include "ddl/left_behind.hpp"

#include "catalog/file_log.hpp"
#include "ddl/follow_columns.hpp"
#include "pg/names.hpp"
#include "source/matching.hpp"
#include "table/blocks.hpp"

namespace loadguard {
namespace {

constexpr const char* kIsRememberedDelete = "_lg_event ->> 'kind' IN ('delete', 'bare_delete', 'truncate')";

bool has_open_row(const Target& target, Artefact artefact, const std::string& condition) {
    const Oid table = target.artefact(artefact);
    if (table == InvalidOid || !artefact_has(target, artefact, "_lg_event") ||
        (!is_remote(table) && has_no_pages(table)))
        return false;
    return !holds_for_all_rows(target, artefact,
                               format("(resolved_by_load_id IS NULL AND ({})) IS NOT TRUE", condition));
}

bool is_position(const Target& target, const std::string& column) {
    return !target.is_psa && is_named_in(target.order_by, column);
}

std::string in_reject(const std::string& column) {
    return pg::quote_name(artefact_column_name(Artefact::Reject, column));
}

void warn_against_replay(const std::string& cause) {
    pg::warn(Error(ERRCODE_WARNING, cause)
                 .with_hint("An older event of such a row would bring it back, so do not replay the feed."));
}

// Mapping more values changes only what was unknown, and a retry reads that again.
bool changes_operations(const Target& target, const Target& before) {
    if (target.operations == before.operations) return false;
    if (target.operations.empty() || before.operations.empty()) return true;
    return pg::catalog("SELECT WHERE $1::jsonb @> $2::jsonb", {target.operations, before.operations}) == 0;
}

}  // namespace

bool holds_for_all_rows(const Target& target, Artefact artefact, const std::string& condition) {
    const std::string check = format("ADD CONSTRAINT _lg_test CHECK ({})", condition);
    return !pg::rehearse([&] { alter_artefact(target, artefact, check); });
}

void warn_of_lost_positions(const Target& target, const std::string& column, const std::string& new_value) {
    const std::string name = artefact_column_name(Artefact::Tombstone, column);
    if (!is_position(target, column) || !artefact_has(target, Artefact::Tombstone, name) ||
        !has_open_row(target, Artefact::Tombstone,
                      format("{} AND num_nulls({}) < num_nulls({})", kIsRememberedDelete,
                             pg::quote_name(name), new_value)))
        return;
    warn_against_replay(
        format("remembered deletes of {} lose their position in \"{}\"", target.name, column));
}

void warn_of_unplaced_deletes(const Target& target, const Strings& old_order) {
    if (target.is_psa || target.order_by.empty() || contains(old_order, target.order_by.front()) ||
        has_no_pages(target.artefact(Artefact::Tombstone)))
        return;
    pg::Query count(format("SELECT count(*) FROM ONLY {} WHERE resolved_by_load_id IS NULL AND {}",
                           target.artefact_name(Artefact::Tombstone), kIsRememberedDelete));
    int64 unplaced = 0;
    as_owner_of(target.relation, [&] { unplaced = count.int64_value().value_or(0); });
    if (unplaced == 0) return;
    warn_against_replay(format("the new order_by cannot place {} of {}",
                               counted(unplaced, "remembered delete"), target.name));
}

void warn_of_misread_rejects(const Target& target, const Target& before) {
    const auto warn_if_open = [&](const char* option, const char* condition, const char* what) {
        if (!has_open_row(target, Artefact::Reject, condition)) return;
        pg::warn(Error(ERRCODE_WARNING, format("open rejects of {} stay as they were read before {} changed",
                                               target.name, option))
                     .with_hint(format("Correct their {} in {}, or resolve them and land their events again.",
                                       what, target.artefact_name(Artefact::Reject))));
    };
    if (target.unchanged_marker != before.unchanged_marker)
        warn_if_open("unchanged_marker", "true", "values");
    if (changes_operations(target, before))
        warn_if_open("operations", "_lg_event ->> 'kind' IS DISTINCT FROM 'unknown_flag'", "operation");
}

// It matters if the column is a position, or takes the place of one that they had a value for.
void warn_of_unfilled_rejects(const Target& target, const std::string& column) {
    const auto loosely = [](const std::string& text) {
        return format("regexp_replace(lower({}), '[^[:alnum:],]', '', 'g')", text);
    };
    const auto fed_another = [&](const std::string& name) {
        return format("strpos(',' || {} || ',', ',' || {} || ',') > 0", loosely("_lg_event ->> 'columns'"),
                      loosely(pg::quote_text(name)));
    };
    const std::string matters =
        is_position(target, column)
            ? "true"
            : join(strings_of(joined({column}, names_mapped_to(target, column)), fed_another), " OR ");
    const std::string is_unfilled =
        format("num_nulls({}) = 1 AND _lg_event -> 'columns' ->> {} IS NULL AND ({})", in_reject(column),
               target.column_id(column), matters);
    if (!artefact_has(target, Artefact::Reject, artefact_column_name(Artefact::Reject, column)) ||
        !has_open_row(target, Artefact::Reject, is_unfilled))
        return;
    pg::warn(
        Error(ERRCODE_WARNING, format("open rejects of {} have no value in \"{}\"", target.name, column))
            .with_hint(format("Fill it in {} from source_row before the next load, which may retry them.",
                              target.artefact_name(Artefact::Reject))));
}

// What did not convert, and the old key of a key change, are kept only as they arrived.
void warn_of_unconverted_rejects(const Target& target, const std::string& column) {
    const int id = target.column_id(column);
    const std::string is_read_again = format(
        "reject_reason = 'conversion' AND num_nulls({}) = 1 AND coalesce(substr(_lg_event ->> 'cells', {}, "
        "1) = 'x',"
        " source_row -> (_lg_event -> 'columns' ->> {}) <> 'null')",
        in_reject(column), id + 1, id);
    const char* has_old_key = contains(target.key, column) ? "_lg_event ? 'old_key'" : "false";
    if (!has_open_row(target, Artefact::Reject, format("({}) OR {}", is_read_again, has_old_key))) return;
    pg::warn(
        Error(ERRCODE_WARNING,
              format(
                  "open rejects of {} have values of \"{}\" that a retry would take without the USING clause",
                  target.name, column))
            .with_hint(format("Correct or resolve them in {} before the next load.",
                              target.artefact_name(Artefact::Reject))));
}

void warn_of_forgotten_state(const Target& target) {
    Strings forgotten;
    if (!target.is_psa && has_open_row(target, Artefact::Tombstone, kIsRememberedDelete))
        forgotten.emplace_back("its remembered deletes");
    bool has_loaded_files = false;
    if (!target.source_path.empty())
        for_each_loaded_file(target.id, [&](int64, const LoggedFile&) { has_loaded_files = true; });
    if (has_loaded_files) forgotten.emplace_back("which files it has loaded");
    if (forgotten.empty()) return;
    pg::warn(Error(ERRCODE_WARNING, format("if {} is registered again, it will not know {}", target.name,
                                           join(forgotten, " or ")))
                 .with_hint("Then do not let it read old events or files again. To change an option, "
                            "register needs no unregister."));
}

}  // namespace loadguard
