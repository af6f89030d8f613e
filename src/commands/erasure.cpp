#include "commands/erasure.hpp"

#include "catalog/artefacts.hpp"
#include "catalog/guard.hpp"
#include "checksum/bytes.hpp"
#include "commands/arrived_rows.hpp"
#include "commands/match.hpp"
#include "pg/names.hpp"
#include "pg/packing.hpp"
#include "pg/paged_map.hpp"
#include "source/watermark.hpp"
#include "store/stored_events.hpp"
#include "store/version_queries.hpp"

namespace loadguard {
namespace {

// The value of one of the target's columns in a row of some table, aliased as t. Nothing if it has none.
using ValueOf = Callback<std::optional<std::string>(int)>;

pg::Fields fields_at(const TableDesc& desc, const Positions& positions) {
    pg::Fields fields;
    for (const int position : positions) fields.push_back(desc.columns[position].without_domain());
    return fields;
}

// Keys as messages show them, by their values alone: the columns may have been renamed since.
class Mentions {
public:
    void add(std::string_view described) {
        const std::string_view values = described.substr(described.find("=("));
        longest_ = std::max(longest_, values.size());
        hashes_.set(hash_of(values), 0);
    }

    // A value may have parentheses of its own.
    bool are_in(std::string_view text) const {
        for (size_t start = text.find("=("); start != text.npos; start = text.find("=(", start + 1)) {
            const std::string_view rest = text.substr(start, longest_);
            for (size_t end = rest.find(')'); end != rest.npos; end = rest.find(')', end + 1)) {
                if (hashes_.find(hash_of(rest.substr(0, end + 1)))) return true;
            }
        }
        return false;
    }

private:
    static int64 hash_of(std::string_view text) {
        return static_cast<int64>(hash_bytes128(text, 0).low | uint64{1} << 62);
    }

    pg::PagedMap hashes_;
    size_t longest_ = 0;
};

class Erasure {
public:
    Erasure(const Target& target, const std::string& match)
        : target_(target),
          desc_(target.relation, NoLock),
          match_(target, desc_, match, "match"),
          key_(desc_.positions_of(target.key)),
          whole_keys_(fields_at(desc_, key_)),
          spellings_(fields_at(desc_, key_)) {}

    Erased erase_all(bool lists_keys);
    int64 erase_staged(const Strings& whole_keys);

private:
    void as_owner(Action action) const;
    void find_whole_keys();
    Strings conditions(ValueOf value_of) const;
    int64 remove(const std::string& table, const Strings& conditions, const std::string& key_sql,
                 const pg::RowStore* arrived = nullptr);
    int64 erase_from_target();
    int64 erase_from_artefact(Artefact artefact);
    int64 erase_as_arrived(Artefact artefact);
    int64 erase_key_changes(Artefact artefact);
    int64 remove_arrived(Artefact artefact, const Strings& tests, const pg::RowStore& arrived);
    void withhold_details();
    void reopen_tombstones();

    const Target& target_;
    TableDesc desc_;
    Match match_;
    Positions key_;
    // The keys of which every version goes.
    pg::RowStore whole_keys_;
    // Those of the rows that have gone. An equal key can be spelt in another way, as in citext.
    pg::RowStore spellings_;
};

// A row's earlier versions may lack the value that it is found by, but are traces of it all the same. A PSA's
// records, and a match on row_*, mean just the rows that match: a bad batch, not its keys.
void Erasure::find_whole_keys() {
    if (match_.is_key()) {
        const pg::Row key = pg::Row::allocate(count_of(key_));
        for (int i = 0; i < count_of(key_); i++) key.set(i, match_.params()[i].value);
        return whole_keys_.add(key);
    }
    if (target_.is_psa || any_of(desc_.names(match_.columns()), is_row_column)) return;
    const std::string history = history_rows_sql(target_, desc_);
    const Strings same_key = strings_of(key_, [&](int position) {
        const std::string name = pg::quote_name(desc_.columns[position].name);
        return equals_sql(desc_.columns[position], "later." + name, "t." + name);
    });
    const std::string key = desc_.column_list(key_, "t.");
    const std::string rows = target_rows_sql(desc_, {});
    pg::Query(
        format("SELECT {} FROM {} t WHERE {} UNION ALL SELECT {} FROM {} t WHERE {}"
               " AND NOT EXISTS (SELECT FROM {} later WHERE {})"
               " AND NOT EXISTS (SELECT FROM {} later WHERE {} AND later.row_deleted_at > t.row_deleted_at)",
               key, rows, match_.condition("t"), key, history, match_.condition("t"), rows,
               join(same_key, " AND "), history, join(same_key, " AND ")),
        match_.params())
        .into(whole_keys_);
    if (target_.artefact(Artefact::Tombstone) == InvalidOid) return;
    // A Debezium key's last values reach no history if its delete comes in the same load.
    const std::string last_values =
        artefact_rows_sql(target_, desc_, Artefact::Tombstone, {"load_id AS _lg_load", "_lg_event"});
    pg::Query(format("SELECT {} FROM {} t WHERE _lg_event ->> 'kind' = 'last_values' AND _lg_event ? "
                     "'arrived_at' AND {}"
                     " AND NOT EXISTS (SELECT FROM {} later WHERE {})"
                     " AND NOT EXISTS (SELECT FROM {} later WHERE {} AND later._lg_ended_load > t._lg_load)",
                     key, last_values, match_.condition("t"), rows, join(same_key, " AND "), history,
                     join(same_key, " AND ")),
              match_.params())
        .into(whole_keys_);
}

// One for the match and one for the whole keys, so that each can use an index.
Strings Erasure::conditions(ValueOf value_of) const {
    Strings found;
    const auto add = [&](const Positions& columns, const char* pattern, Callback<std::string(int)> wanted) {
        Strings tests;
        for (int i = 0; i < count_of(columns); i++) {
            const std::optional<std::string> value = value_of(columns[i]);
            if (!value) return;
            tests.push_back(equals_sql(desc_.columns[columns[i]], *value, wanted(i)));
        }
        found.push_back(format(pattern, join(tests, " AND ")));
    };
    add(match_.columns(), "{}", [](int i) { return format("${}", i + 1); });
    if (!whole_keys_.empty() && !match_.is_key()) {
        add(key_, "EXISTS (SELECT FROM whole_keys k WHERE {})",
            [&](int i) { return "k." + pg::quote_name(target_.key[i]); });
    }
    return found;
}

// Given the SQL for a row's key, it notes how the rows spell the whole keys.
int64 Erasure::remove(const std::string& table, const Strings& conditions, const std::string& key_sql,
                      const pg::RowStore* arrived) {
    int64 removed = 0;
    for (const std::string& condition : conditions) {
        const auto run = [&](const char* verb, const std::string& returning) {
            pg::Query query(format("{} FROM {} t WHERE {}{}", verb, table, condition, returning),
                            match_.params());
            if (arrived != nullptr) query.with("arrived", *arrived);
            query.with("whole_keys", whole_keys_);
            return returning.empty() ? query.run()
                                     : query.for_each([&](pg::Row key) { spellings_.add(key); });
        };
        const bool takes_whole_keys = !whole_keys_.empty() && &condition == &conditions.back();
        removed += run("DELETE", takes_whole_keys && !key_sql.empty() ? " RETURNING " + key_sql : "");
        if (run("SELECT", "") == 0) continue;
        throw Error(ERRCODE_TRIGGERED_DATA_CHANGE_VIOLATION, "a trigger kept rows from being erased")
            .with_detail(format("They are still there after DELETE FROM {}.", table))
            .with_hint("Disable the trigger for the erasure.");
    }
    return removed;
}

int64 Erasure::erase_from_target() {
    const Strings tests =
        conditions([&](int position) { return "t." + pg::quote_name(desc_.columns[position].name); });
    int64 removed = 0;
    writing_to(desc_.id, [&] { removed = remove(only_sql(desc_.id), tests, desc_.column_list(key_, "t.")); });
    return removed;
}

int64 Erasure::erase_from_artefact(Artefact artefact) {
    const Positions present = artefact_columns(artefact, target_, desc_);
    const auto value_of = [&](int position) -> std::optional<std::string> {
        const std::string& name = desc_.columns[position].name;
        if (contains(present, position)) return "t." + pg::quote_name(artefact_column_name(artefact, name));
        if (name == kRowLoadId) return "t.load_id";
        return std::nullopt;
    };
    // Cast, because the owner is free to alter the table.
    const Strings key = strings_of(key_, [&](int position) {
        return format("{}::{}", value_of(position).value_or("NULL"),
                      pg::type_sql(desc_.columns[position].base_type, -1));
    });
    return remove("ONLY " + target_.artefact_name(artefact), conditions(value_of), join(key));
}

// From the staging table or the rejects.
int64 Erasure::erase_as_arrived(Artefact artefact) {
    Positions columns = key_;
    for (const int column : match_.columns()) {
        if (!contains(columns, column)) columns.push_back(column);
    }
    pg::RowStore arrived(joined(fields_at(desc_, columns), {{"_lg_tid", TIDOID}}));
    (artefact == Artefact::Staging ? read_staged_rows : read_rejected_rows)(target_, desc_, columns, arrived);

    const Strings tests =
        conditions([&](int position) { return "t." + pg::quote_name(desc_.columns[position].name); });
    return remove_arrived(artefact, tests, arrived);
}

// A key change that is rejected or held is stored under its new key, with the values of the old one.
int64 Erasure::erase_key_changes(Artefact artefact) {
    const pg::Fields key = fields_at(desc_, key_);
    pg::RowStore old_keys(joined(key, {{"_lg_tid", TIDOID}}));
    const pg::Row old_key = pg::Row::allocate(count_of(key) + 1);
    const auto add = [&](pg::Row row) {
        const std::optional<Partial> partial = EventNote::read(row).partial;
        if (!partial || partial->old_key.size() != key.size()) return;
        for (int i = 0; i < count_of(key); i++)
            old_key.set(i, from_stable_text(partial->old_key[i], key[i].type));
        old_key.take(count_of(key), row, 1);
        old_keys.add(old_key);
    };
    // If the key has another type by now, and the text is not of that type, then no row has it.
    pg::Query(format("SELECT _lg_event::jsonb, ctid FROM ONLY {} WHERE _lg_event ? 'old_key'",
                     target_.artefact_name(artefact)))
        .for_each([&](pg::Row row) { pg::attempt_on_data([&] { add(row); }); });
    if (old_keys.empty()) return 0;
    const auto value_of = [&](int position) -> std::optional<std::string> {
        if (!contains(key_, position)) return std::nullopt;
        return "t." + pg::quote_name(desc_.columns[position].name);
    };
    return remove_arrived(artefact, conditions(value_of), old_keys);
}

// The rows that a store of other values for them leads to, by its last field.
int64 Erasure::remove_arrived(Artefact artefact, const Strings& tests, const pg::RowStore& arrived) {
    const auto by_tid = [](const std::string& test) {
        return format("t.ctid IN (SELECT _lg_tid FROM arrived t WHERE {})", test);
    };
    return remove("ONLY " + target_.artefact_name(artefact), strings_of(tests, by_tid), "", &arrived);
}

// The detail of a clash names the other key.
void Erasure::withhold_details() {
    if (whole_keys_.empty()) return;
    const pg::Fields fields = fields_at(desc_, key_);
    Mentions mentions;
    for (pg::RowStore* keys : {&whole_keys_, &spellings_})
        keys->for_each([&](pg::Row key) { mentions.add(describe_fields({}, fields, key)); });

    const std::string table = target_.artefact_name(Artefact::Reject);
    pg::RowStore details({{"detail", TEXTOID}});
    pg::Query(format("SELECT reject_detail::text FROM ONLY {} WHERE reject_reason = 'uniqueness'", table))
        .for_each([&](pg::Row row) {
            if (mentions.are_in(row.as_text(0))) details.add(row);
        });
    if (details.empty()) return;
    pg::Query(format("UPDATE ONLY {} SET reject_detail = 'withheld, as it may name an erased row'"
                     " WHERE reject_reason = 'uniqueness' AND reject_detail::text IN (TABLE details)",
                     table))
        .with("details", details)
        .run();
}

// The deletes and the truncate that a batch overtook count again, unless a later load has overtaken them too.
void Erasure::reopen_tombstones() {
    if (desc_.names(match_.columns()) != Strings{kRowLoadId}) return;
    const std::string table = target_.artefact_name(Artefact::Tombstone);
    const auto same_key = [&](Callback<std::string(int)> other) {
        const Strings tests = strings_of(key_, [&](int position) {
            return equals_sql(desc_.columns[position], other(position),
                              artefact_column_list(Artefact::Tombstone, desc_, {position}, "t."));
        });
        return join(tests, " AND ");
    };
    const std::string later = format("SELECT FROM ONLY {} o WHERE o.resolved_by_load_id IS NULL", table);
    pg::Query(
        format("UPDATE ONLY {} t SET resolved_by_load_id = NULL WHERE resolved_by_load_id = $1"
               " AND (_lg_event ->> 'kind' IN ('delete', 'bare_delete') OR _lg_event ->> 'kind' = 'truncate'"
               " AND NOT EXISTS ({} AND o._lg_event ->> 'kind' = 'truncate'))"
               " AND NOT EXISTS ({} AND {}) AND NOT EXISTS (SELECT FROM {} o WHERE {})",
               table, later, later, same_key([&](int part) {
                   return artefact_column_list(Artefact::Tombstone, desc_, {part}, "o.");
               }),
               only_sql(desc_.id), same_key([&](int part) { return desc_.column_list({part}, "o."); })),
        match_.params())
        .run();
}

void Erasure::as_owner(Action action) const {
    pg::as_role(desc_.owner, [&] { pg::with_fixed_formats(target_.text.time_zone.c_str(), action); });
}

// The target first, as the caller, whose triggers may write anywhere.
Erased Erasure::erase_all(bool lists_keys) {
    Erased erased;
    as_owner([&] { find_whole_keys(); });
    erased.from_target = erase_from_target();
    for (const ArtefactInfo& table : kArtefacts) {
        if (!table.holds_rows() || target_.artefact(table.artefact) == InvalidOid) continue;
        as_owner([&] {
            int64& removed = erased.from_artefacts[static_cast<int>(table.artefact)];
            if (table.artefact != Artefact::Staging) removed += erase_from_artefact(table.artefact);
            if (table.artefact == Artefact::Staging || table.artefact == Artefact::Reject)
                removed += erase_as_arrived(table.artefact);
            if (table.artefact == Artefact::Reject || table.artefact == Artefact::Upsert)
                removed += erase_key_changes(table.artefact);
        });
    }
    if (target_.artefact(Artefact::Reject) != InvalidOid) as_owner([&] { withhold_details(); });
    if (target_.artefact(Artefact::Tombstone) != InvalidOid) as_owner([&] { reopen_tombstones(); });
    if (lists_keys) {
        const Packer packer(pg::fields_of(whole_keys_.description()));
        whole_keys_.for_each([&](pg::Row key) { erased.whole_keys.push_back(packer.pack(key)); });
    }
    return erased;
}

int64 Erasure::erase_staged(const Strings& whole_keys) {
    const Packer packer(pg::fields_of(whole_keys_.description()));
    for (const std::string& key : whole_keys) whole_keys_.add(packer.unpack(key));
    int64 removed = 0;
    as_owner([&] { removed = erase_as_arrived(Artefact::Staging); });
    return removed;
}

}  // namespace

void Erased::add(const Erased& other) {
    from_target += other.from_target;
    for (size_t i = 0; i < from_artefacts.size(); i++) from_artefacts[i] += other.from_artefacts[i];
    append(whole_keys, other.whole_keys);
}

Erased erase_rows(const Target& target, const std::string& match, bool lists_keys) {
    return Erasure(target, match).erase_all(lists_keys);
}

void erase_staged_rows(const Target& target, const std::string& match, Erased& erased) {
    erased.from_artefacts[static_cast<int>(Artefact::Staging)] =
        Erasure(target, match).erase_staged(erased.whole_keys);
}

}  // namespace loadguard
