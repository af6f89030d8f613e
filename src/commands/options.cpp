#include "commands/options.hpp"

#include <cmath>

#include "catalog/artefacts.hpp"
#include "commands/consumption.hpp"
#include "commands/mapped_options.hpp"
#include "load/watched_folder.hpp"
#include "pg/names.hpp"
#include "source/bookmark.hpp"
#include "source/feed.hpp"
#include "source/unpacked_source.hpp"
#include "table/identity.hpp"

extern "C" {
#include "parser/parse_oper.h"
}

namespace loadguard {
namespace {

constexpr const char* kKeyedOnly[] = {"reuse_deleted_values", "delete_source",       "text_staging",
                                      "history_retention",    "tombstone_retention", "on_full"};
constexpr const char* kPsaOnly[] = {"keep_repeats"};

Error invalid(const char* option, const std::string& value, const std::string& hint) {
    return Error(ERRCODE_INVALID_PARAMETER_VALUE, format("invalid value for {}: \"{}\"", option, value))
        .with_hint(hint);
}

Error conflict(const std::string& message, const std::string& hint) {
    return Error(ERRCODE_INVALID_PARAMETER_VALUE, message).with_hint(hint);
}

void require_applicable(const Target& target, const std::string& name) {
    if (target.is_psa ? !contains(kKeyedOnly, name) : !contains(kPsaOnly, name)) return;
    throw conflict(format("option {} does not apply to {}", name,
                          target.is_psa ? "a Persistent Staging Area" : "a keyed table"),
                   "Leave it out.");
}

// The registry stands for the staging table by NULL, and only that is consumed by default.
void store_source(Target& target, Oid source) {
    const bool was_staging = target.source.empty();
    const bool is_staging = source == InvalidOid || source == target.artefact(Artefact::Staging);
    is_staging ? store_default(target, "source") : store(target, "source", pg::qualified_name(source));
    if (is_staging != was_staging) store(target, "consume_source", is_staging);
}

void require_one_of(const char* option, const std::string& value, const Strings& allowed) {
    if (value.empty() || contains(allowed, value)) return;
    Strings choices = strings_of(allowed, pg::quote_text);
    const std::string last = choices.back();
    choices.pop_back();
    throw invalid(option, value, format("Use {}{}{}.", join(choices), choices.empty() ? "" : " or ", last));
}

void check_interval(const std::string& option, const pg::Param& span) {
    const bool may_be_zero = option != "load_every" && option != "expect_every";
    const char* sql = "SELECT WHERE $1 <= '1000 years' AND ($1 > '0' OR ($2 AND $1 = '0'))";
    if (pg::Query(sql, {span, may_be_zero}).has_rows()) return;
    throw invalid(option.c_str(), pg::value_text(span.value, INTERVALOID),
                  "Give a positive interval of at most 1000 years, or reset the option.");
}

// Scheduled loads run as the role that registered the table, which a lesser role must not set to work.
// A role that has been dropped or renamed, or no longer owns the table, is replaced in any case.
void take_over_registration(const Target& target, bool sets_schedule) {
    const std::string caller = pg::role_name(GetUserId());
    const int64 taken = pg::catalog(
        "UPDATE loadguard.registry SET registered_by = $2 WHERE target_id = $1"
        " AND ($3 AND NOT pg_has_role($2::name, to_regrole(quote_ident(registered_by)), 'USAGE')"
        "  OR pg_has_role(to_regrole(quote_ident(registered_by)), $4, 'USAGE') IS NOT TRUE)",
        {target.id,
         caller,
         sets_schedule,
         {OIDOID, ObjectIdGetDatum(pg::relation_owner(target.relation)), false}});
    if (taken == 0) return;
    pg::notice(format("{} now counts as registered by {}", target.name, pg::quote_name(caller)),
               "Its scheduled loads run as this role, and only this role's enqueue_all covers it.");
}

void check_values(const Target& target) {
    require_one_of(
        "mode", target.mode,
        target.is_psa ? Strings{"full", "incremental"} : Strings{"full", "incremental", "derived"});
    require_one_of("on_full", target.on_full, {"allow", "fail"});
    require_one_of("on_empty", target.on_empty, {"skip", "fail"});
    require_one_of("on_new_column", target.on_new_column, {"fail", "ignore", "add"});
    require_one_of("date_order", target.text.date_order, {"DMY", "MDY", "YMD"});
    require_one_of("decimal_mark", target.text.decimal_mark, {".", ","});
    const Thresholds& limits = target.thresholds;
    for (const auto& [option, percent] : {std::pair("max_upsert_pct", limits.max_upsert_pct),
                                          std::pair("max_delete_pct", limits.max_delete_pct),
                                          std::pair("max_reject_pct", limits.max_reject_pct)}) {
        if (std::isnan(percent) || percent < 0) {
            throw invalid(option, pg::value_text(Float8GetDatum(percent), FLOAT8OID),
                          "Give a percentage of 0 or more, or 'Infinity' for no limit.");
        }
    }
    if (limits.floor < 0)
        throw invalid("threshold_floor", std::to_string(limits.floor), "Give a number of rows, 0 or more.");
    if (pg::attempt_on_data([&] {
            pg::with_settings({{"TimeZone", target.text.time_zone.c_str()}}, [] {});
        })) {
        throw invalid("time_zone", target.text.time_zone,
                      "Use a name from pg_timezone_names, such as 'Europe/Paris'.");
    }
    artefact_schema(target);
    check_conversion_options(target.text);
    check_payload_options(target);
    check_file_options(target.file);
    pg::with_scratch([&] { Operations{target}; });
}

// A derived table is its view, and nothing else decides which rows it has.
void check_derived(const Target& target) {
    if (target.source.empty())
        throw conflict("a derived table needs a source", "Give the view that computes it.");
    for (const auto& [option, is_set] : {std::pair("consume_source", target.consume_source),
                                         std::pair("delete_source", !target.delete_source.empty()),
                                         std::pair("delete_flag", !target.delete_flag.empty()),
                                         std::pair("scope_columns", !target.scope_columns.empty()),
                                         std::pair("watermark_column", !target.watermark_column.empty()),
                                         std::pair("unchanged_marker", !target.unchanged_marker.empty()),
                                         std::pair("previous_key", !target.previous_key.empty()),
                                         std::pair("payload_column", !target.payload_column.empty()),
                                         std::pair("payload_format", target.has_envelopes()),
                                         std::pair("source_path", !target.source_path.empty())}) {
        if (is_set)
            throw conflict(format("option {} does not apply to a derived table", option),
                           "Leave it out, or reset it.");
    }
}

void check_combinations(const Target& target) {
    if (target.is_derived()) check_derived(target);
    if (!target.is_derived() && target.on_full == "fail")
        throw conflict("option on_full applies only to a derived table", "Leave it out, or reset it.");
    if (!target.lookback.empty() && target.watermark_column.empty()) {
        throw conflict("lookback needs a watermark_column", "Give both, or reset lookback first.");
    }
    if (target.consume_source && !target.watermark_column.empty()) {
        throw conflict("a consumed source takes no watermark_column",
                       "It holds only rows not yet loaded. Give a source with consume_source => false.");
    }
    if (target.text_staging && !target.source.empty() && target.artefact(Artefact::Staging) == InvalidOid) {
        throw conflict("text_staging applies only to the staging table that registering makes",
                       "Leave out source or text_staging. Any source's text columns are converted.");
    }
}

Positions respell(Target& target, const TableDesc& desc, const char* option, const Strings& names) {
    Positions positions;
    for (const std::string& name : names) {
        const int position = require_matching(desc, name, option);
        if (contains(positions, position)) throw invalid(option, name, "Name each column once.");
        if (is_row_column(desc.columns[position].name) || desc.columns[position].generated) {
            throw invalid(option, name, "No source supplies a generated or row_* column. Name another.");
        }
        positions.push_back(position);
    }
    if (desc.names(positions) != names) store(target, option, desc.names(positions));
    return positions;
}

void check_columns(Target& target, const TableDesc& desc) {
    const Positions key = respell(target, desc, "key", Strings(target.key));
    if (!target.previous_key.empty() && target.previous_key.size() != key.size()) {
        throw invalid(
            "previous_key", join(target.previous_key),
            format("Name one source column for each of the key's, in its order: {}.", join(target.key)));
    }
    const Positions order = named_in_order_by(target, desc);
    for (const int column : respell(target, desc, "untracked_columns", Strings(target.untracked_columns))) {
        const std::string& name = desc.columns[column].name;
        if (contains(key, column))
            throw invalid("untracked_columns", name, "A key column is always tracked.");
        if (!target.is_psa && (contains(order, column) || contains(target.order_by, name))) {
            throw invalid("untracked_columns", name,
                          "An order_by column must be stored with every version, to know an older one by.");
        }
    }
    for (const int column : respell(target, desc, "scope_columns", Strings(target.scope_columns))) {
        if (contains(target.untracked_columns, desc.columns[column].name)) {
            throw invalid(
                "untracked_columns", desc.columns[column].name,
                "A scope column must be tracked, or a row would be deleted from a scope that it has left.");
        }
        pg::call(get_sort_group_operators, desc.columns[column].base_type, false, true, false, nullptr,
                 nullptr, nullptr, nullptr);
    }
}

void check_source_columns(const Target& target, const TableDesc& desc, const TableDesc& source) {
    const SourceColumns columns = match_source(target, desc, source);
    require_supplied(desc, source, columns, target.key, "key");
    require_supplied(desc, source, columns, target.scope_columns, "scope");
    for (const int column : columns.order_by) pg::default_order(0, source.columns[column]);
    if (columns.watermark != kNoColumn) Watermark(target, desc, source, columns);
    if (columns.delete_flag == kNoColumn) {
        if (target.operations.empty() || (target.is_psa && find_matching(mapped_source(target, source),
                                                                         kChangeDataIndicator) != kNoColumn))
            return;
        throw conflict("operations needs a delete_flag", "Name the column whose values it maps.");
    }
    constexpr Oid kFlagTypes[] = {BOOLOID, CHAROID, INT2OID,      INT4OID,
                                  INT8OID, DATEOID, TIMESTAMPOID, TIMESTAMPTZOID};
    const Oid flag_type = source.columns[columns.delete_flag].base_type;
    if (!contains(kFlagTypes, flag_type) && !is_text_type(flag_type) && !pg::call(type_is_enum, flag_type))
        throw invalid("delete_flag", target.delete_flag,
                      "Name a boolean, text, integer, date or timestamp column.");
}

// Then the options may name columns that only its files have, and its staging table is not in use.
bool is_for_files(const Target& target) {
    const FileOptions& file = target.file;
    return target.source.empty() &&
           (!(target.source_path + file.file_format + file.delimiter).empty() || !file.file_columns.empty() ||
            (target.has_envelopes() && target.payload_column.empty()));
}

// InvalidOid if it does not exist at the moment.
Oid checked_relation(const Target& target, const std::string& name, bool is_new, const char* option) {
    if (pg::find_relation(name) == InvalidOid) return InvalidOid;
    const Oid relation = lock_source(target, name, option);
    require_readable_kind(relation, option);
    if (relation == target.relation) throw invalid(option, name, "A table cannot be loaded from itself.");
    // Otherwise a more privileged role's load would copy it to where this role can read it.
    if (is_new) require_privileges(relation, ACL_SELECT);
    return relation;
}

bool replays_key_changes(const Target& target) {
    return !target.is_psa && !target.lookback.empty() && target.can_change_keys() && !stores_order(target);
}

}  // namespace

void store_options(Target& target, const pg::Arguments& arguments) {
    take_over_registration(target, arguments.get("load_every").has_value());
    if (const Oid source = arguments.relation("source")) store_source(target, source);
    for (const std::string& name : arguments.names()) {
        const std::optional<Datum> value = arguments.get(name);
        if (!value || name == "target" || name == "source") continue;
        require_applicable(target, name);
        if (name == "consume_table" && !arguments.get("consume_source"))
            store(target, "consume_source", true);
        const Oid type = arguments.type(name);
        if (type == TEXTARRAYOID) pg::datum_text_array(*value, name);
        if (type == INTERVALOID) check_interval(name, {type, *value, false});
        if (type == TEXTOID && pg::datum_text(*value).empty()) {
            throw invalid(name.c_str(), "",
                          format("To unset it, call loadguard.reset_option({}, {}).",
                                 pg::quote_text(target.name), pg::quote_text(name)));
        }
        // Otherwise a more privileged role's load would copy the file to where this role can read it.
        if (name == "source_path") check_source_path(pg::datum_text(*value));
        store(target, name,
              type == REGCLASSOID ? pg::Param(pg::qualified_name(arguments.relation(name)))
                                  : pg::Param(type, *value, false));
    }
}

void reset_option(Target& target, const std::string& name) {
    Strings options;
    pg::Query(
        "SELECT DISTINCT unnest(proargnames[2:]) FROM pg_proc WHERE pronamespace = 'loadguard'::regnamespace"
        " AND proname IN ('register', 'register_psa') ORDER BY 1")
        .for_each([&](pg::Row row) { options.push_back(row.as_text(0)); });
    if (!contains(options, name)) {
        throw Error(ERRCODE_UNDEFINED_OBJECT, format("there is no option \"{}\"", name))
            .with_hint(format("The options are: {}.", join(options)));
    }
    require_applicable(target, name);
    if (target.is_psa && (name == "source" || name == "key")) {
        throw conflict(format("{} of a Persistent Staging Area has no default", name),
                       "Only its other options can be reset.");
    }
    if (name == "source") return store_source(target, InvalidOid);
    if (name == "consume_source")
        return store(target, name, target.source.empty() || !target.consume_table.empty());
    if (name == "consume_table" && !target.consume_table.empty()) store(target, "consume_source", false);
    if (target.is_psa && name == "mode") return store(target, name, "incremental");
    if (target.is_psa && name == "on_new_column") return store(target, name, "add");
    store_default(target, name);
}

void check_options(Target& target) {
    check_values(target);
    check_combinations(target);
    pg::with_scratch([&] {
        const TableDesc desc(target.relation, AccessShareLock);
        if (target.key.empty() && !target.is_psa) store(target, "key", primary_key_names(desc));
        store_mapped_options(target, desc);
        check_columns(target, desc);
    });
}

void check_sources(const Target& target, const Target& before) {
    pg::with_scratch([&] {
        const TableDesc desc(target.relation, AccessShareLock);
        check_column_map(target, before, desc);
        const std::string name = target.is_psa ? target.source : target.source_name();
        if (const Oid source = checked_relation(target, name, target.source != before.source, "source")) {
            check_consumption(target, before, source);
            const TableDesc relation(source, NoLock);
            const Target reader = target.source.empty() ? fitted_to_staging(target, desc, relation) : target;
            if (!is_for_files(target))
                check_source_columns(reader, desc, unpacked_source(reader, desc, relation));
        }
        if (const Oid keys =
                checked_relation(target, target.delete_source, target.delete_source != before.delete_source,
                                 "delete_source")) {
            const TableDesc relation(keys, NoLock);
            require_supplied(desc, relation, match_columns(target, desc, relation), target.key, "key");
        }
    });
    OtherBookmarks other_bookmarks(target.relation);
    if (target.source != before.source) other_bookmarks.search(pg::find_relation(target.source));
    if (target.delete_source != before.delete_source)
        other_bookmarks.search(pg::find_relation(target.delete_source));
    for (const Error& warning : other_bookmarks.warnings()) pg::warn(warning);
    if (replays_key_changes(target) && !replays_key_changes(before)) {
        pg::warn(Error(ERRCODE_WARNING, format("lookback reads events again, and {} does not store order_by, "
                                               "so a key change can be applied twice",
                                               target.name))
                     .with_hint("Add the order_by columns to the table. Otherwise the new key can take over "
                                "the values of a later row with the old key."));
    }
    if (!target.watermark_column.empty() && target.watermark_column != before.watermark_column &&
        target.lookback.empty()) {
        pg::notice("a source row that commits late, with a value below the watermark, will never be read",
                   "Set lookback to the longest that a source transaction can take.");
    }
}

}  // namespace loadguard
