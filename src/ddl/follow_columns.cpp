#include "ddl/follow_columns.hpp"

#include <set>

#include "catalog/column_changes.hpp"
#include "ddl/left_behind.hpp"
#include "pg/names.hpp"
#include "source/matching.hpp"
#include "upgrade/upgrade.hpp"

extern "C" {
#include "commands/defrem.h"
}

namespace loadguard {
namespace {

Strings without(Strings names, const std::string& name) {
    names.erase(std::remove(names.begin(), names.end(), name), names.end());
    return names;
}

void rename_in_list(Target& target, const char* option, Strings names, const std::string& before,
                    const std::string& after) {
    if (!contains(names, before)) return;
    std::replace(names.begin(), names.end(), before, after);
    store(target, option, names);
}

void rename_in_source_options(Target& target, const std::string& before, const std::string& after) {
    if (target.delete_flag == before) store(target, "delete_flag", after);
    if (target.payload_column == before) store(target, "payload_column", after);
    rename_in_list(target, "previous_key", target.previous_key, before, after);
    if (target.watermark_column == before) store(target, "watermark_column", after);
}

void rename_mapped_column(Target& target, const std::string& before, const std::string& after) {
    ColumnMap map = target.column_map;
    for (MappedName& name : map) {
        const bool is_another =
            pg::call(get_attnum, target.relation, name.column.c_str()) != InvalidAttrNumber;
        if (!is_another && is_named_in({name.column}, before)) name.column = after;
    }
    if (map != target.column_map) store(target, "column_map", as_jsonb(map));
}

void rename_in_epoch_unit(Target& target, const std::string& before, const std::string& after) {
    if (!contains(target.text.epoch_unit, '{')) return;
    Strings names, units;
    pg::Query("SELECT key, value FROM jsonb_each_text($1::jsonb)", {target.text.epoch_unit})
        .for_each([&](pg::Row row) {
            names.push_back(row.as_text(0));
            units.push_back(row.as_text(1));
        });
    const int entry = match_names(names, {before})[0];
    if (entry == kNoColumn) return;
    names[entry] = after;
    std::string map;
    pg::Query("SELECT jsonb_object($1::text[], $2::text[])::text", {names, units}).for_each([&](pg::Row row) {
        map = row.as_text(0);
    });
    store(target, "epoch_unit", map);
}

// The entry that it had, if column_map has the source name.
std::optional<MappedName> rename_mapped_source(Target& target, const std::string& before,
                                               const std::string& after) {
    const MappedName* found = find_mapped_name(target, before);
    if (found == nullptr) return std::nullopt;
    const MappedName entry = *found;
    ColumnMap map;
    std::copy_if(target.column_map.begin(), target.column_map.end(), std::back_inserter(map),
                 [&](const MappedName& name) { return name.source != entry.source && name.source != after; });
    map.push_back({after, entry.column});
    store(target, "column_map", as_jsonb(map));
    return entry;
}

void remember_name(Target& target, const FormerName& renamed) {
    std::vector<FormerName>& names = target.former_names;
    names.erase(std::remove_if(names.begin(), names.end(),
                               [&](const FormerName& name) {
                                   return name.former == renamed.former || name.former == name.current;
                               }),
                names.end());
    if (renamed.former != renamed.current) names.push_back(renamed);
    store_former_names(target);
}

// A column that the target once had may still stand in the history under this name.
void make_room_for(Target& target, const std::string& column) {
    const std::string name = artefact_column_name(Artefact::History, column);
    if (!contains(target.retired_columns, name)) return;

    if (artefact_has(target, Artefact::History, name)) retire_history_column(target, name, name, "dropped");
    store(target, "retired_columns", without(target.retired_columns, name));
}

bool staging_feeds(const Target& target, const TableDesc& desc, int position) {
    bool feeds = false;
    pg::with_scratch([&] {
        const TableDesc staging(target.artefact(Artefact::Staging), AccessShareLock);
        feeds = staging.find(desc.columns[position].name) >= 0 ||
                match_columns(fitted_to_staging(target, desc, staging), desc, staging).of_target[position] !=
                    kNoColumn;
    });
    return feeds;
}

}  // namespace

void alter_artefact(const Target& target, Artefact artefact, const std::string& commands) {
    as_owner_of(target.artefact(artefact),
                [&] { own_ddl(format("ALTER TABLE {} {}", target.artefact_name(artefact), commands)); });
}

bool artefact_has(const Target& target, Artefact artefact, const std::string& column) {
    return target.artefact(artefact) != InvalidOid &&
           pg::call(get_attnum, target.artefact(artefact), column.c_str()) != InvalidAttrNumber;
}

void require_not_maintained(const Target& target, const std::string& name, const char* verb) {
    if (!is_row_column(name) && !(target.is_psa && is_control_column(name))) return;
    throw Error(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST,
                format("cannot {} column \"{}\" of {}, as loads maintain it", verb, name, target.name))
        .with_hint(format("Call loadguard.unregister({}) first.", pg::quote_text(target.name)));
}

void retire_history_column(Target& target, const std::string& name, const std::string& original,
                           const char* suffix) {
    std::string free_name;
    for (int attempt = 0; free_name.empty() || artefact_has(target, Artefact::History, free_name);
         attempt++) {
        const std::string label = attempt == 0 ? suffix : format("{}{}", suffix, attempt);
        free_name = pg::call(makeObjectName, original.c_str(), nullptr, label.c_str());
    }
    alter_artefact(target, Artefact::History,
                   format("RENAME {} TO {}", pg::quote_name(name), pg::quote_name(free_name)));
    Strings retired = without(target.retired_columns, name);
    retired.push_back(free_name);
    store(target, "retired_columns", retired);
    pg::notice(format("{} keeps the old values of \"{}\" in column \"{}\"",
                      target.artefact_name(Artefact::History), original, free_name));
}

Strings kept_before_retype(const Target& target, const std::string& column) {
    const std::string name = artefact_column_name(Artefact::History, column);
    const std::string prefix = pg::call(makeObjectName, name.c_str(), nullptr, kBeforeRetype);
    Strings kept;
    for (const std::string& retired : target.retired_columns) {
        if (retired.rfind(prefix, 0) == 0 && artefact_has(target, Artefact::History, retired))
            kept.push_back(retired);
    }
    return kept;
}

void follow_added_columns(Target& target, const Strings& names) {
    const TableDesc desc(target.relation, NoLock);
    for (const int position : desc.positions_of(names)) {
        const std::string& name = desc.columns[position].name;
        make_room_for(target, name);
        assign_column_ids(target, {name});
        if (!artefact_has(target, Artefact::Upsert, artefact_column_name(Artefact::Upsert, name)))
            note_added_column(target.id, name);
        for (const ArtefactInfo& table : kArtefacts) {
            const Artefact artefact = table.artefact;
            if (table.is_view || target.artefact(artefact) == InvalidOid ||
                !contains(artefact_columns(artefact, target, desc), position))
                continue;
            const bool has_it = artefact == Artefact::Staging
                                    ? staging_feeds(target, desc, position)
                                    : artefact_has(target, artefact, artefact_column_name(artefact, name));
            if (!has_it)
                alter_artefact(target, artefact,
                               "ADD COLUMN " + artefact_column_definition(artefact, target, desc, position));
        }
        warn_of_unfilled_rejects(target, name);
    }
}

void follow_dropped_column(Target& target, const std::string& name) {
    require_not_maintained(target, name, "drop");
    for (const auto& [option, columns] :
         {std::pair("key", &target.key), std::pair("scope_columns", &target.scope_columns),
          std::pair("order_by", &target.record_order)}) {
        if (!contains(*columns, name)) continue;
        throw Error(
            ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST,
            format("cannot drop column \"{}\" of {}, as option {} names it", name, target.name, option))
            .with_hint(format("Change the option first, with {}.",
                              target.register_call(format("{} => ...", option))));
    }
    if (contains(target.untracked_columns, name))
        store(target, "untracked_columns", without(target.untracked_columns, name));

    warn_of_lost_positions(target, name, "NULL::int");
    const bool source_needs_it = contains(joined(target.order_by, target.previous_key), name) ||
                                 target.delete_flag == name || target.watermark_column == name ||
                                 target.payload_column == name;
    for (const Artefact artefact :
         {Artefact::Staging, Artefact::Reject, Artefact::Upsert, Artefact::Delete, Artefact::Tombstone}) {
        const std::string column = artefact_column_name(artefact, name);
        if (!artefact_has(target, artefact, column) || (artefact == Artefact::Staging && source_needs_it))
            continue;
        alter_artefact(target, artefact, "DROP COLUMN " + pg::quote_name(column));
    }
    rename_in_list(target, "column_names", target.column_names, name, "");
    Strings retired = target.retired_columns;
    retired.push_back(target.is_psa ? name : artefact_column_name(Artefact::History, name));
    store(target, "retired_columns", retired);
}

void follow_renamed_column(Target& target, const std::string& before, const std::string& after) {
    if (match_names({before}, {after})[0] == kNoColumn || is_row_column(before))
        require_not_maintained(target, before, "rename");
    make_room_for(target, after);
    for (const ArtefactInfo& table : kArtefacts) {
        const std::string from = artefact_column_name(table.artefact, before);
        const std::string to = artefact_column_name(table.artefact, after);
        if (!artefact_has(target, table.artefact, from) || artefact_has(target, table.artefact, to)) continue;
        alter_artefact(target, table.artefact,
                       format("RENAME {} TO {}", pg::quote_name(from), pg::quote_name(to)));
    }
    for (const std::string& kept : kept_before_retype(target, before))
        retire_history_column(target, kept, artefact_column_name(Artefact::History, after), kBeforeRetype);
    note_renamed_column(target.id, before, after);
    rename_in_list(target, "column_names", target.column_names, before, after);
    warn_of_unfilled_rejects(target, after);
    rename_in_list(target, "key", target.key, before, after);
    rename_in_list(target, "untracked_columns", target.untracked_columns, before, after);
    rename_in_list(target, "scope_columns", target.scope_columns, before, after);
    rename_in_list(target, "order_by", target.order_by, before, after);
    rename_in_list(target, "record_order", target.record_order, before, after);
    rename_in_source_options(target, before, after);
    rename_mapped_column(target, before, after);
    rename_in_epoch_unit(target, before, after);

    // Only a PSA's landing, and rejects that await their upgrade, are matched by former names.
    if (!target.is_psa && !has_old_artefacts(target)) return;
    for (FormerName& name : target.former_names) {
        if (name.current == before) name.current = after;
    }
    remember_name(target, {before, after, false});
}

void follow_renamed_landing_column(Target& psa, const std::string& before, const std::string& after) {
    if (const std::optional<MappedName> mapped = rename_mapped_source(psa, before, after)) {
        // Options know any other mapped column by its name in the PSA.
        if (mapped->is_ignored() && names_mapped_to(psa, before).empty())
            rename_in_source_options(psa, before, after);
        return;
    }
    const Strings names = TableDesc(psa.relation, AccessShareLock).names();
    const std::vector<int> fed = match_names({before}, names, psa.former_names);
    const auto column = std::find(fed.begin(), fed.end(), 0);
    if (column != fed.end()) return remember_name(psa, {after, names[column - fed.begin()], true});
    rename_in_source_options(psa, before, after);
    rename_in_list(psa, "retired_columns", psa.retired_columns, before, after);
}

}  // namespace loadguard
