// Entering a table in the registry, changing its options, and taking it out.
#include "catalog/artefact_keys.hpp"
#include "catalog/column_changes.hpp"
#include "catalog/guard.hpp"
#include "catalog/held.hpp"
#include "catalog/load_ids.hpp"
#include "catalog/lost_rows.hpp"
#include "catalog/option_log.hpp"
#include "catalog/supported.hpp"
#include "catalog/watch.hpp"
#include "commands/mapped_options.hpp"
#include "commands/options.hpp"
#include "ddl/check_index.hpp"
#include "ddl/keyed_setup.hpp"
#include "ddl/left_behind.hpp"
#include "ddl/leftovers.hpp"
#include "ddl/psa_setup.hpp"
#include "derive/derivation.hpp"
#include "pg/names.hpp"
#include "source/matching.hpp"
#include "store/open_rejects.hpp"
#include "store/tombstones.hpp"
#include "table/identity.hpp"
#include "table/table_reader.hpp"
#include "upgrade/old_catalog.hpp"
#include "upgrade/upgrade.hpp"

extern "C" {
#include "catalog/namespace.h"
#include "utils/varlena.h"
}

namespace loadguard {
namespace {

Target enter_in_registry(Oid relation, bool is_psa) {
    TargetState state;
    pg::with_scratch([&] {
        const TableDesc desc(relation, AccessShareLock);
        require_supported(desc);
        // Counted once, before the table is locked to be altered, so that no incremental load has to.
        const Key none;
        TableReader table(desc, none, pg::take_snapshot());
        state.target_rows = is_remote(relation)
                                ? pg::Query("SELECT count(*) FROM " + desc.name).int64_value().value_or(0)
                                : table.count();
        state.target_blocks = table.blocks();
        const int load_id = desc.find(kRowLoadId);
        if (load_id >= 0 && desc.columns[load_id].type == INT8OID) pass_stored_load_ids(relation);
    });
    Target target =
        find_targets(
            "INSERT INTO loadguard.registry (target, table_name, registered_by, kind, mode, on_new_column,"
            " consume_source, artefact_version) VALUES ($1, $2, $3, $4, $5, $6, true, $7) RETURNING *",
            {pg::Param::relation(relation), pg::qualified_name(relation), pg::role_name(GetUserId()),
             is_psa ? "psa" : "keyed", is_psa ? "incremental" : "full", is_psa ? "add" : "fail",
             int64{kArtefactVersion}})
            .at(0);
    write_state(target.id, state);
    remember_files(target);
    return target;
}

// How far one source or column has been read says nothing of another.
void forget_progress(const Target& target, const Target& before) {
    const bool has_new_source =
        target.source != before.source || target.payload_table != before.payload_table;
    const bool has_new_watermark =
        has_new_source || target.watermark_column != before.watermark_column ||
        names_mapped_to(target, target.watermark_column) != names_mapped_to(before, before.watermark_column);
    const bool has_new_order = target.record_order != before.record_order;
    if (!has_new_watermark && !has_new_order) return;
    TargetState state = read_state(target.id);
    Progress& progress = state.progress;
    if (has_new_source) progress.bookmark_at = DT_NOBEGIN;
    if (has_new_watermark) progress.watermark.reset();
    if (has_new_order) progress.newest_record.reset();
    progress.generation++;
    write_state(target.id, state);
}

// Purging runs often, and mostly finds nothing.
void index_for_purging(const Target& target) {
    if (pg::catalog("SELECT FROM loadguard.registry WHERE target_id = $1 AND history_retention IS NOT NULL",
                    {target.id}) > 0)
        index_artefact(target, Artefact::History, {"row_deleted_at"});
}

// Checks the options as they now stand, and makes the table and its artefacts agree with them.
void take_effect(Target& target, const Target& before) {
    check_options(target);
    pg::with_scratch(
        [&] { adapter().require_supported(target, TableDesc(target.relation, AccessShareLock)); });
    if (target.artefact_schema != before.artefact_schema) place_artefacts(target, false);
    const bool has_new_key =
        !std::is_permutation(target.key.begin(), target.key.end(), before.key.begin(), before.key.end());
    if (has_new_key) {
        note_changed_key(target.id);
        remove_key(target, Artefact::History);
    }
    taking_over_leftovers(target, [&] {
        target.is_psa ? set_up_psa(target, before) : set_up_keyed(target, before);
        adapter().place_artefacts(target);
    });
    adapter().require_placed(target);
    if (has_new_key && !before.key.empty()) pg::with_scratch([&] { rekey_tombstones(target, before.key); });
    if (target.key != before.key && !before.key.empty()) forget_old_keys(target);
    check_sources(target, before);
    warn_of_unplaced_deletes(target, before.order_by);
    warn_of_misread_rejects(target, before);
    place_guards(target);
    index_for_purging(target);
    forget_progress(target, before);
    if (target.is_derived()) set_up_derived(target);
    if (before.is_derived()) remove_idle_watches();
}

bool skips_artefact(Oid relation) {
    const std::optional<Target> owner = find_target_of_artefact(relation);
    if (owner)
        pg::notice(format("{} is an artefact of {}, skipping", pg::qualified_name(relation), owner->name));
    return owner.has_value();
}

enum class Kind : uint8 { Keyed, Psa, Derived };

void register_table(Oid relation, const pg::Arguments& arguments, Kind kind) {
    const bool as_psa = kind == Kind::Psa;
    lock_as_owner(relation, "register a table");
    require_current_catalog();
    upgrade_artefacts_of(relation);
    if (skips_artefact(relation)) return;
    const std::optional<Target> registered = find_target(relation);
    if (registered && as_psa && !registered->is_psa) {
        throw Error(ERRCODE_WRONG_OBJECT_TYPE, format("{} is registered as a keyed table", registered->name))
            .with_hint("Unregister it first.");
    }
    if (registered && registered->is_psa && kind == Kind::Derived) {
        throw Error(ERRCODE_WRONG_OBJECT_TYPE,
                    format("{} is registered as a Persistent Staging Area", registered->name))
            .with_hint("Name another table.");
    }
    const Target before = registered ? *registered : enter_in_registry(relation, as_psa);
    Target target = before;
    const OptionChanges changes(target);
    store_options(target, arguments);
    if (kind == Kind::Derived) store(target, "mode", "derived");
    // What a first registration works out for itself, such as the key, is nobody's decision.
    if (!registered) changes.log();
    if (target.is_psa && target.key.empty()) {
        throw Error(ERRCODE_NULL_VALUE_NOT_ALLOWED, "a Persistent Staging Area needs a key")
            .with_hint("Call loadguard.register_psa(target, source, ARRAY['key column', ...]).");
    }
    take_effect(target, before);
    if (registered) changes.log();
}

// Those that say which columns a new table gets.
Target shaping_options(const std::string& name, const pg::Arguments& arguments) {
    const auto given = [&](const char* option) {
        return contains(arguments.names(), option) ? arguments.get(option) : std::nullopt;
    };
    const auto text = [&](const char* option) { return given(option) ? pg::datum_text(*given(option)) : ""; };
    const auto list = [&](const char* option) {
        const std::optional<Datum> value = given(option);
        return value ? pg::datum_text_array(*value, option) : Strings{};
    };
    Target options;
    options.name = name;
    options.is_psa = true;
    options.key = list("key");
    options.order_by = list("order_by");
    options.previous_key = list("previous_key");
    options.delete_flag = text("delete_flag");
    options.watermark_column = text("watermark_column");
    options.unchanged_marker = text("unchanged_marker");
    options.payload_column = text("payload_column");
    options.payload_format = given("payload_format") ? text("payload_format") : "row";
    options.payload_table = text("payload_table");
    if (const std::optional<Datum> map = arguments.get("column_map"))
        options.column_map = column_map_of(*map);
    options.text.time_zone = "UTC";
    return with_mapped_options(options, {});
}

// Resolves the name as CREATE TABLE would. Unless a relation has it already, calls back with the qualified
// name and the source to create the table.
Oid find_or_create(const pg::Arguments& arguments, const char* hint,
                   Callback<void(const std::string&, Oid)> create) {
    const Datum name = arguments.required("target");
    RangeVar* parsed =
        pg::call([&] { return makeRangeVarFromNameList(textToQualifiedNameList(DatumGetTextPP(name))); });
    const Oid existing = pg::call([&] { return RangeVarGetRelid(parsed, NoLock, true); });
    if (existing != InvalidOid) return existing;

    require_primary("register a table");
    require_current_catalog();
    const Oid source = arguments.relation("source");
    if (source == InvalidOid) {
        throw Error(ERRCODE_NULL_VALUE_NOT_ALLOWED,
                    format("source must not be NULL, as there is no table {} yet", pg::datum_text(name)))
            .with_hint(hint);
    }
    require_readable_kind(source, "source");
    const std::string qualified =
        pg::quote_name(pg::schema_name(pg::call(RangeVarGetCreationNamespace, parsed))) + "." +
        pg::quote_name(parsed->relname);
    create(qualified, source);
    return pg::find_relation(qualified);
}

Oid find_or_create_psa(const pg::Arguments& arguments) {
    const auto create = [&](const std::string& name, Oid landing) {
        const Target options = shaping_options(name, arguments);
        create_psa_table(name, landing, options);
        if (!options.key.empty()) adapter().place_new_psa(pg::find_relation(name), landing, options.key);
    };
    return find_or_create(
        arguments, "Give a landing to take its columns from. For files, create the table first.", create);
}

Oid find_or_create_derived(const pg::Arguments& arguments) {
    const auto create = [&](const std::string& name, Oid view) {
        create_derived_table(name, view, shaping_options(name, arguments));
    };
    return find_or_create(arguments, "Give the view that computes it.", create);
}

}  // namespace

SQL_FUNCTION(loadguard_register) {
    const pg::Arguments arguments(fcinfo);
    register_table(arguments.required_relation("target"), arguments, Kind::Keyed);
    PG_RETURN_VOID();
}

SQL_FUNCTION(loadguard_register_psa) {
    const pg::Arguments arguments(fcinfo);
    register_table(find_or_create_psa(arguments), arguments, Kind::Psa);
    PG_RETURN_VOID();
}

SQL_FUNCTION(loadguard_register_derived) {
    const pg::Arguments arguments(fcinfo);
    register_table(find_or_create_derived(arguments), arguments, Kind::Derived);
    PG_RETURN_VOID();
}

SQL_FUNCTION(loadguard_reset_option) {
    const pg::Arguments arguments(fcinfo);
    const Oid relation = arguments.required_relation("target");
    lock_as_owner(relation, "reset an option");
    upgrade_artefacts_of(relation);
    const Target before = require_target(relation);
    Target target = before;
    const OptionChanges changes(target);
    reset_option(target, pg::datum_text(arguments.required("name")));
    take_effect(target, before);
    changes.log();
    PG_RETURN_VOID();
}

SQL_FUNCTION(loadguard_unregister) {
    const pg::Arguments arguments(fcinfo);
    const Oid relation = arguments.required_relation("target");
    lock_as_owner(relation, "unregister a table");
    Target target = require_target(relation);
    remove_guards(relation);
    remove_watch(relation);
    if (target.has_checks) index_for_checks(relation, {});
    if (arguments.flag("drop_tables")) {
        // Backwards, as the views read the tables.
        for (size_t i = std::size(kArtefacts); i-- > 0;) drop_artefact(target, kArtefacts[i].artefact);
    } else {
        warn_of_forgotten_state(target);
    }
    forget_target(target);
    if (target.is_derived()) remove_idle_watches();
    PG_RETURN_VOID();
}

}  // namespace loadguard
