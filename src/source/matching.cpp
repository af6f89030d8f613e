#include "source/matching.hpp"

#include <unordered_map>

#include "model/file_rows.hpp"
#include "pg/names.hpp"

extern "C" {
#include "catalog/pg_collation.h"
#include "storage/lmgr.h"
}

namespace loadguard {
namespace {

std::string column_names_of(const TableDesc& desc) {
    Strings names;
    for (const Column& column : desc.columns) {
        if (!column.name.empty() && !is_file_column(column.name)) names.push_back(column.name);
    }
    return join(names);
}

class Matcher {
public:
    Matcher(const Strings& offered, const Strings& wanted)
        : offered_(offered), wanted_(wanted), matches_(wanted.size(), kNoColumn), taken_(offered.size()) {}

    // Pairs the names still free whose forms are equal and not empty.
    template <typename OfferedForm, typename WantedForm>
    void pair_by(const OfferedForm& offered_form, const WantedForm& wanted_form) {
        std::unordered_map<std::string, std::pair<std::vector<int>, std::vector<int>>> groups;
        for (int i = 0; i < count_of(offered_); i++) {
            if (!taken_[i]) groups[offered_form(offered_[i])].first.push_back(i);
        }
        if (groups.empty()) return;
        for (int i = 0; i < count_of(wanted_); i++) {
            if (matches_[i] == kNoColumn) groups[wanted_form(wanted_[i])].second.push_back(i);
        }
        for (const auto& [form, group] : groups) {
            const auto& [offers, wants] = group;
            if (form.empty() || offers.empty() || wants.empty()) continue;
            if (offers.size() > 1 || wants.size() > 1) throw ambiguity(offers, wants);
            matches_[wants[0]] = offers[0];
            taken_[offers[0]] = true;
        }
    }

    const std::vector<int>& matches() const { return matches_; }

private:
    Error ambiguity(const std::vector<int>& offers, const std::vector<int>& wants) const {
        const auto list = [](const Strings& names, const std::vector<int>& chosen) {
            return join(strings_of(chosen, [&](int i) { return format("\"{}\"", names[i]); }), " or ");
        };
        return Error(ERRCODE_AMBIGUOUS_COLUMN, format("cannot tell whether column {} is {}",
                                                      list(offered_, offers), list(wanted_, wants)))
            .with_hint("Spell the name exactly as the target does.");
    }

    const Strings& offered_;
    const Strings& wanted_;
    std::vector<int> matches_;
    std::vector<bool> taken_;
};

// A landing column that fed a PSA's column under another name would now be taken for a new one.
void require_not_displaced(const Target& psa, const TableDesc& desc, const TableDesc& landing,
                           const std::string& name) {
    const auto renamed =
        std::find_if(psa.former_names.begin(), psa.former_names.end(), [&](const FormerName& known) {
            return known.is_in_landing && known.former == name && desc.find(known.current) >= 0;
        });
    if (renamed == psa.former_names.end()) return;
    throw Error(ERRCODE_AMBIGUOUS_COLUMN,
                format("column \"{}\" of {} was fed by \"{}\", but {} now has a column of its own name too",
                       renamed->current, desc.name, name, landing.name))
        .with_hint(format("Rename it to \"{}\", or add a column of that name to {}.", name, desc.name));
}

// For each name, its entry in column_map or null.
std::vector<const MappedName*> entries_for(const Target& target, const Strings& names) {
    const ColumnMap& map = target.column_map;
    std::vector<const MappedName*> entries(names.size());
    if (map.empty()) return entries;
    const Strings sources = strings_of(map, [](const MappedName& name) { return name.source; });
    const std::vector<int> matches = match_names(names, sources);
    for (int i = 0; i < count_of(map); i++) {
        if (matches[i] != kNoColumn) entries[matches[i]] = &map[i];
    }
    return entries;
}

// The columns that stand for a payload's keys have the target's names already, so theirs are left empty.
Strings names_to_map(const TableDesc& source) {
    return strings_of(source.columns,
                      [](const Column& column) { return column.in_payload ? "" : column.name; });
}

Error fed_twice(const TableDesc& source, int one, int other, const std::string& column) {
    return Error(ERRCODE_AMBIGUOUS_COLUMN,
                 format(R"(columns "{}" and "{}" of {} would both feed column "{}")",
                        source.columns[one].name, source.columns[other].name, source.name, column))
        .with_hint("Map one of them to another column, or to null, in column_map.");
}

// Lets the source column feed the column that it is mapped to, if the target has that.
void feed_mapped(const TableDesc& desc, const TableDesc& source, const Strings& names, int mapped,
                 std::vector<int>& of_target) {
    const int position = find_matching(desc, names[mapped]);
    if (position != kNoColumn) {
        const int other = std::exchange(of_target[position], mapped);
        if (other != kNoColumn) throw fed_twice(source, other, mapped, desc.columns[position].name);
        return;
    }
    for (int other = 0; other < count_of(names); other++) {
        if (other != mapped && is_named_in({names[other]}, names[mapped]))
            throw fed_twice(source, mapped, other, names[mapped]);
    }
}

}  // namespace

bool is_control_column(const std::string& name) {
    constexpr const char* kControls[] = {kInscriptionTimestamp, kInscriptionRecordId, kSourceTimestamp,
                                         kChangeDataIndicator,  kAuditTrailId,        kChecksum};
    const std::string form = loose_form(name);
    return any_of(kControls, [&](const char* control) { return form == loose_form(control); });
}

std::vector<int> match_names(const Strings& offered, const Strings& wanted,
                             const std::vector<FormerName>& former) {
    const auto exact = [](const std::string& name) { return name; };
    const auto renamed = [&](const std::string& name) {
        for (const FormerName& known : former) {
            if (loose_form(known.former) == loose_form(name)) return known.current;
        }
        return std::string();
    };
    Matcher matcher(offered, wanted);
    matcher.pair_by(exact, exact);
    matcher.pair_by(loose_form, loose_form);
    if (!former.empty()) matcher.pair_by(renamed, exact);
    return matcher.matches();
}

bool is_named_in(const Strings& names, const std::string& name) {
    return any_of(names, [&](const std::string& one) { return match_names({one}, {name})[0] != kNoColumn; });
}

int find_matching(const TableDesc& desc, const std::string& name) {
    return match_names(desc.names(), {name})[0];
}

int require_matching(const TableDesc& desc, const std::string& name, const char* option) {
    const int position = find_matching(desc, name);
    if (position != kNoColumn) return position;
    throw Error(ERRCODE_UNDEFINED_COLUMN,
                format("{} names column \"{}\", which {} does not have", option, name, desc.name))
        .with_hint(format("Add the column, or name one of: {}.", column_names_of(desc)));
}

const MappedName* find_mapped_name(const Target& target, const std::string& name) {
    return entries_for(target, {name})[0];
}

Strings names_mapped_to(const Target& target, const std::string& column) {
    Strings names;
    for (const MappedName& name : target.column_map) {
        if (is_named_in({name.column}, column)) names.push_back(name.source);
    }
    return names;
}

Strings mapped_names(const Target& target, const Strings& names) {
    Strings mapped = names;
    const std::vector<const MappedName*> entries = entries_for(target, names);
    for (int i = 0; i < count_of(names); i++) {
        if (entries[i] == nullptr) continue;
        const bool is_still_read = entries[i]->is_ignored() &&
                                   is_named_in(target.steering_columns(), names[i]) &&
                                   names_mapped_to(target, names[i]).empty();
        if (!is_still_read) mapped[i] = entries[i]->column;
    }
    return mapped;
}

TableDesc mapped_source(const Target& target, TableDesc source) {
    const Strings names = mapped_names(target, names_to_map(source));
    for (int i = 0; i < source.width(); i++) {
        if (!source.columns[i].in_payload) source.columns[i].name = names[i];
    }
    return source;
}

SourceColumns match_columns(const Target& target, const TableDesc& desc, const TableDesc& source) {
    const std::vector<const MappedName*> entries = entries_for(target, names_to_map(source));
    Strings names = source.names(), unmapped = names;
    for (int i = 0; i < source.width(); i++) {
        if (entries[i] == nullptr) continue;
        names[i] = entries[i]->column;
        unmapped[i].clear();
    }
    // A PSA keeps all that lands, so a column renamed at one end only must not look like a new one.
    SourceColumns columns;
    columns.of_target =
        match_names(unmapped, desc.names(), target.is_psa ? target.former_names : std::vector<FormerName>{});
    for (int i = 0; i < source.width(); i++) {
        if (entries[i] != nullptr && !entries[i]->is_ignored())
            feed_mapped(desc, source, names, i, columns.of_target);
    }
    for (int i = 0; i < source.width(); i++) {
        const std::string& name = names[i];
        if (name.empty() || is_file_column(name) || contains(columns.of_target, i) || is_row_column(name) ||
            is_control_column(name))
            continue;
        if (target.is_psa) require_not_displaced(target, desc, source, name);
        // What was dropped from a PSA on purpose must not come back with the next load.
        if (!target.is_psa || match_names(target.retired_columns, {name})[0] == kNoColumn)
            columns.unknown.push_back(i);
    }
    for (int position = 0; position < desc.width(); position++) {
        const Column& column = desc.columns[position];
        if (column.generated || is_row_column(column.name)) columns.of_target[position] = kNoColumn;
    }
    return columns;
}

SourceColumns match_source(const Target& target, const TableDesc& desc, const TableDesc& source) {
    SourceColumns columns = match_columns(target, desc, source);
    const TableDesc mapped = mapped_source(target, source);
    const auto read_for = [&](const std::string& name, const char* option) {
        const int in_target = find_matching(desc, name);
        const bool supplied = in_target != kNoColumn && columns.of_target[in_target] != kNoColumn;
        const int column = supplied ? columns.of_target[in_target] : require_matching(mapped, name, option);
        // A PSA stores the columns that order its records.
        if (!target.is_psa || contains(Strings{"delete_flag", "previous_key"}, option)) {
            columns.unknown.erase(std::remove(columns.unknown.begin(), columns.unknown.end(), column),
                                  columns.unknown.end());
        }
        return column;
    };
    for (const std::string& name : target.order_by) columns.order_by.push_back(read_for(name, "order_by"));
    if (!target.delete_flag.empty()) columns.delete_flag = read_for(target.delete_flag, "delete_flag");
    for (const std::string& name : target.previous_key)
        columns.previous_key.push_back(read_for(name, "previous_key"));
    if (!target.watermark_column.empty())
        columns.watermark = read_for(target.watermark_column, "watermark_column");
    // Beside envelopes, a landing's columns are about the delivery. Only a PSA keeps those.
    if (target.has_envelopes() && target.on_new_column == "fail") columns.unknown.clear();
    return columns;
}

Target fitted_to_staging(Target target, const TableDesc& desc, const TableDesc& staging) {
    const auto match = [&] {
        const SourceColumns columns = match_columns(target, desc, staging);
        require_supplied(desc, staging, columns, joined(target.key, target.scope_columns), "key");
    };
    if (!target.column_map.empty() && pg::attempt(match)) target.column_map.clear();
    return target;
}

bool must_be_exact(const Target& target, const Column& column) {
    const bool is_integer = contains(std::array<Oid, 3>{INT2OID, INT4OID, INT8OID}, column.base_type);
    return target.is_psa || (is_integer && contains(target.key, column.name));
}

void require_supplied(const TableDesc& desc, const TableDesc& source, const SourceColumns& columns,
                      const Strings& names, const char* role) {
    for (const std::string& name : names) {
        if (columns.of_target[desc.position_of(name)] != kNoColumn) continue;
        throw Error(ERRCODE_UNDEFINED_COLUMN,
                    format("{} lacks {} column \"{}\" of {}", source.name, role, name, desc.name))
            .with_hint(format("Add or rename a column. It has: {}.", column_names_of(source)));
    }
}

void require_readable_kind(Oid relation, const char* option) {
    constexpr char kReadable[] = {RELKIND_RELATION, RELKIND_PARTITIONED_TABLE, RELKIND_VIEW, RELKIND_MATVIEW,
                                  RELKIND_FOREIGN_TABLE};
    if (contains(kReadable, pg::relation_kind(relation))) return;
    throw Error(ERRCODE_WRONG_OBJECT_TYPE,
                format("{} {} has no rows to read", option, pg::qualified_name(relation)))
        .with_hint("Name a table, view, materialized view or foreign table.");
}

Oid lock_source(const Target& target, const std::string& name, const char* option) {
    // Whoever held the lock may have replaced the relation.
    for (Oid relation = pg::find_relation(name); relation != InvalidOid;) {
        pg::call(LockRelationOid, relation, AccessShareLock);
        const Oid locked = std::exchange(relation, pg::find_relation(name));
        if (locked == relation) return relation;
    }
    throw Error(ERRCODE_UNDEFINED_TABLE, format("{} {} of {} does not exist", option, name, target.name))
        .with_hint(format("Create it again, or name another with {}.",
                          target.register_call(format("{} => ...", option))));
}

}  // namespace loadguard
