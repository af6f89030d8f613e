#include "commands/arrived_rows.hpp"

#include <deque>

#include "source/json_reader.hpp"
#include "source/matching.hpp"
#include "store/stored_events.hpp"
#include "store/version_queries.hpp"

namespace loadguard {
namespace {

pg::Field unlimited(const Column& column) { return {column.name, column.base_type, -1, column.collation}; }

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
    if (staged.empty()) return;
    const pg::Row converted = pg::Row::allocate(count_of(columns) + 1);
    const auto convert = [&](pg::Row row) {
        for (int i = 0; i < count_of(staged); i++) {
            Conversion result = as_loaded[i].convert_safely(row.values[i], row.nulls[i]);
            if (result.flaw) result = as_said[i].convert_safely(row.values[i], row.nulls[i]);
            result.put_in(converted, filled[i]);
        }
        converted.take(count_of(columns), row, count_of(staged));
        rows.add(converted);
    };
    pg::Query(format("SELECT {}, ctid FROM ONLY {}", staging.column_list(staged), staging.name))
        .for_each(convert);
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
    Strings known_keys;
    std::vector<int> key_of_column;
    NoteReader notes;
    const auto convert = [&](pg::Row row) {
        const JsonMembers arrived = members_of(row.from(width + 1));
        const EventNote& note = notes.read(row.from(width + 2));
        if (!notes.is_same_as_last() || arrived.keys != known_keys)
            key_of_column = source_keys_of(target, desc, note, arrived.keys);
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
    };
    pg::Query(
        format("SELECT {}, _lg_tid, _lg_row, _lg_event FROM {} r", desc.column_list(columns),
               artefact_rows_sql(target, desc, Artefact::Reject,
                                 {"ctid AS _lg_tid", "source_row::jsonb AS _lg_row", "_lg_event::jsonb"})))
        .for_each(convert);
}

}  // namespace loadguard
