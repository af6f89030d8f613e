#include "source/matching.hpp"

#include <unordered_map>

#include "pg/names.hpp"

extern "C" {
#include "catalog/pg_collation.h"
#include "mb/pg_wchar.h"
#include "storage/lmgr.h"
#include "utils/formatting.h"
}

namespace loadguard {
namespace {

// The length of the byte-order mark, no-break space, dash or quotation mark that UTF-8 text starts with, or
// 0.
size_t wide_punctuation_length(std::string_view text) {
    if (GetDatabaseEncoding() != PG_UTF8 && GetDatabaseEncoding() != PG_SQL_ASCII) return 0;
    if (text.substr(0, 2) == "\u00A0") return 2;
    const bool general_punctuation = text.size() >= 3 && text.substr(0, 2) == "\xE2\x80";
    return general_punctuation || text.substr(0, 3) == "\uFEFF" ? 3 : 0;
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

}  // namespace

std::string loose_form(std::string_view name) {
    std::string form;
    bool is_ascii = true;
    for (size_t i = 0; i < name.size(); i++) {
        if (const size_t skipped = wide_punctuation_length(name.substr(i))) {
            i += skipped - 1;
        } else if (IS_HIGHBIT_SET(name[i])) {
            form += name[i];
            is_ascii = false;
        } else if (isalnum(name[i]) != 0) {
            form += static_cast<char>(pg_ascii_tolower(name[i]));
        }
    }
    return is_ascii ? form : pg::call(str_tolower, form.c_str(), form.size(), DEFAULT_COLLATION_OID);
}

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

int find_matching(const TableDesc& desc, const std::string& name) {
    return match_names(desc.names(), {name})[0];
}

int require_matching(const TableDesc& desc, const std::string& name, const char* option) {
    const int position = find_matching(desc, name);
    if (position != kNoColumn) return position;
    throw Error(ERRCODE_UNDEFINED_COLUMN,
                format("{} names column \"{}\", which {} does not have", option, name, desc.name))
        .with_hint(format("Add the column, or name one of: {}.", join(desc.names())));
}

SourceColumns match_columns(const Target& target, const TableDesc& desc, const TableDesc& source) {
    // A PSA keeps all that lands, so a column renamed at one end only must not look like a new one.
    SourceColumns columns;
    columns.of_target = match_names(source.names(), desc.names(),
                                    target.is_psa ? target.former_names : std::vector<FormerName>{});
    for (int i = 0; i < source.width(); i++) {
        const std::string& name = source.columns[i].name;
        if (name.empty() || contains(columns.of_target, i) || is_row_column(name) || is_control_column(name))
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
    const auto read_for = [&](const std::string& name, const char* option) {
        const int in_target = find_matching(desc, name);
        const bool supplied = in_target != kNoColumn && columns.of_target[in_target] != kNoColumn;
        const int column = supplied ? columns.of_target[in_target] : require_matching(source, name, option);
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
            .with_hint(format("Add or rename a column. It has: {}.", join(source.names())));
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
