#include "commands/arrived_rows.hpp"

#include <deque>

#include "pg/names.hpp"
#include "source/feed.hpp"
#include "source/matching.hpp"
#include "store/kept_payloads.hpp"
#include "store/version_queries.hpp"

namespace loadguard {
namespace {

pg::Field unlimited(const Column& column) { return {column.name, column.base_type, -1, column.collation}; }

// Reads the values of some columns from payloads.
class ArrivedPayloads {
public:
    ArrivedPayloads(const Target& target, const TableDesc& desc, const Positions& columns)
        : width_(count_of(columns)), as_loaded_(target, desc), as_said_(target, desc) {
        using Role = PayloadField::Role;
        const Positions order = named_in_order_by(target, desc);
        for (const bool is_old : {false, true}) {
            for (const int column : columns) {
                const Role role = is_old                    ? Role::OldValue
                                  : contains(order, column) ? Role::Position
                                                            : Role::Value;
                as_loaded_.add_field({desc.columns[column].without_domain(), role}, column);
                as_said_.add_field({unlimited(desc.columns[column]), role}, column);
            }
        }
    }

    // Adds the row with the payload's values in place of its own, and again with those from before an update.
    void add(const std::string& payload, const Strings& names, pg::Row row, pg::RowStore& rows) {
        const Unpacked& loaded = as_loaded_.read(payload, names);
        const Unpacked& said = loaded.flaws.empty() ? loaded : as_said_.read(payload, names);
        for (const int first_field : {0, width_}) {
            bool has_values = false;
            for (int i = 0; i < width_; i++) {
                const int field = first_field + i;
                const pg::Row values = loaded.values.nulls[field] ? said.values : loaded.values;
                if (values.nulls[field]) continue;
                row.take(i, values, field);
                has_values = true;
            }
            if (has_values) rows.add(row);
        }
    }

private:
    int width_;
    KeptPayloads as_loaded_, as_said_;
};

// A row may have arrived with a value for a column that was added later. That goes by today's name.
Strings with_newer_columns(const Target& target, Strings names) {
    if (names.empty()) return names;
    names.resize(std::max(names.size(), target.column_names.size()));
    for (size_t id = 0; id < target.column_names.size(); id++) {
        if (names[id].empty() && !contains(names, target.column_names[id]))
            names[id] = target.column_names[id];
    }
    return names;
}

// The key of source_row for each column.
std::vector<int> keys_of_columns(const Target& target, const TableDesc& desc, const EventNote& note,
                                 const Strings& keys) {
    std::vector<int> fed_by = source_keys_of(target, desc, note, keys);
    const std::vector<int> today = match_names(mapped_names(target, keys), desc.names());
    for (int column = 0; column < desc.width(); column++) {
        if (fed_by[column] == kNoColumn && !contains(fed_by, today[column])) fed_by[column] = today[column];
    }
    return fed_by;
}

}  // namespace

void read_staged_rows(const Target& target, const TableDesc& desc, const Positions& columns,
                      pg::RowStore& rows) {
    const TableDesc staging(target.artefact(Artefact::Staging), RowExclusiveLock);
    const std::vector<int> fed_by =
        match_columns(fitted_to_staging(target, desc, staging), desc, staging).of_target;
    std::vector<Converter> as_loaded, as_said;
    Positions staged, filled;
    for (int i = 0; i < count_of(columns); i++) {
        if (fed_by[columns[i]] == kNoColumn) continue;
        const Column& to = desc.columns[columns[i]];
        filled.push_back(i);
        staged.push_back(fed_by[columns[i]]);
        as_loaded.emplace_back(staging.columns[staged.back()], to.without_domain(), target.text);
        as_said.emplace_back(staging.columns[staged.back()], unlimited(to), target.text);
    }
    const int payload =
        target.payload_column.empty() ? kNoColumn : find_matching(staging, target.payload_column);
    ArrivedPayloads payloads(target, desc, columns);
    const pg::Row converted = pg::Row::allocate(count_of(columns) + 1);
    enum { kTid, kPayload, kValues };
    const auto convert = [&](pg::Row row) {
        converted.clear(count_of(columns));
        for (int i = 0; i < count_of(staged); i++) {
            const pg::Row value = row.from(kValues + i);
            Conversion result = as_loaded[i].convert_safely(value.values[0], value.nulls[0]);
            if (result.flaw) result = as_said[i].convert_safely(value.values[0], value.nulls[0]);
            result.put_in(converted, filled[i]);
        }
        converted.take(count_of(columns), row, kTid);
        rows.add(converted);
        if (!row.nulls[kPayload]) payloads.add(row.as_text(kPayload), {}, converted, rows);
    };
    const Strings values =
        joined({"ctid", (payload != kNoColumn ? staging.column_list({payload}) : "NULL") + "::text"},
               strings_of(staging.names(staged), pg::quote_name));
    pg::Query(format("SELECT {} FROM ONLY {}", join(values), staging.name)).for_each(convert);
}

void read_rejected_rows(const Target& target, const TableDesc& desc, const Positions& columns,
                        pg::RowStore& rows) {
    std::deque<JsonConverter> as_loaded, as_said;
    for (const int column : columns) {
        as_loaded.emplace_back(desc.columns[column].without_domain(), target.text);
        as_said.emplace_back(unlimited(desc.columns[column]), target.text);
    }
    const int width = count_of(columns);
    const pg::Row converted = pg::Row::allocate(width + 1);
    Strings known_keys, known_names, names;
    std::vector<int> key_of_column;
    NoteReader notes;
    ArrivedPayloads payloads(target, desc, columns);
    const auto convert = [&](pg::Row row) {
        const JsonMembers arrived = members_of(row.from(width + 1));
        const EventNote& note = notes.read(row.from(width + 2));
        const bool has_other_names = key_of_column.empty() || note.columns != known_names;
        if (has_other_names) names = with_newer_columns(target, known_names = note.columns);
        if (has_other_names || arrived.keys != known_keys)
            key_of_column = keys_of_columns(target, desc, note, arrived.keys);
        known_keys = arrived.keys;
        converted.take_all(row, width + 1);
        for (int i = 0; i < width; i++) {
            const int key = key_of_column[columns[i]];
            if (key == kNoColumn) continue;
            Conversion result = as_loaded[i].convert(arrived.values[key]);
            if (result.flaw) result = as_said[i].convert(arrived.values[key]);
            if (!result.is_null) result.put_in(converted, i);
        }
        rows.add(converted);
        if (const std::optional<std::string> payload = payload_in(target, note, row.from(width + 1), arrived))
            payloads.add(*payload, names, converted, rows);
    };
    pg::Query(
        format("SELECT {}, _lg_tid, _lg_row, _lg_event FROM {} r", desc.column_list(columns),
               artefact_rows_sql(target, desc, Artefact::Reject,
                                 {"ctid AS _lg_tid", "source_row::jsonb AS _lg_row", "_lg_event::jsonb"})))
        .for_each(convert);
}

}  // namespace loadguard
