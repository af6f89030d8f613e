#include "store/stored_events.hpp"

#include "catalog/artefact_keys.hpp"
#include "catalog/artefacts.hpp"
#include "model/yielding.hpp"
#include "pg/varlena.hpp"
#include "source/json_reader.hpp"
#include "source/matching.hpp"
#include "store/artefact_rows.hpp"
#include "store/version_queries.hpp"
#include "table/blocks.hpp"

extern "C" {
#include "utils/builtins.h"
#include "utils/fmgrprotos.h"
#include "utils/json.h"
}

namespace loadguard {
namespace {

constexpr const char* kKindNames[] = {"upsert",   "delete", "bare_delete",  "absence",    "truncated",
                                      "truncate", "skip",   "unknown_flag", "unreadable", "last_values"};

std::string json_string(const std::string& text) {
    return pg::call([&] {
        StringInfo json = makeStringInfo();
        escape_json(json, text.c_str());
        return json->data;
    });
}

std::string string_in(const JsonbValue& value) {
    return value.type == jbvString ? std::string(value.val.string.val, value.val.string.len) : "";
}

int64 integer_in(const JsonbValue& value) {
    if (value.type != jbvNumeric) return 0;
    return DatumGetInt64(
        pg::call([&] { return DirectFunctionCall1(numeric_int8, NumericGetDatum(value.val.numeric)); }));
}

void read_member(EventNote& note, const std::string& key, const JsonbValue& value) {
    const auto partial = [&]() -> Partial& { return note.partial ? *note.partial : note.partial.emplace(); };
    if (key == "kind") {
        const auto* name = std::find(std::begin(kKindNames), std::end(kKindNames), string_in(value));
        if (name != std::end(kKindNames)) note.kind = static_cast<EventKind>(name - kKindNames);
    } else if (key == "arrived_at" && value.type == jbvNumeric) {
        note.arrived_at = integer_in(value);
    } else if (key == "cells") {
        partial().cells = Cells(string_in(value));
    } else if (key == "step" || key == "link") {
        (key == "step" ? partial().step : partial().link) = integer_in(value);
    } else if (key == "old_key" && value.type == jbvBinary) {
        partial().old_key = strings_of(members_in(value.val.binary.data).values, string_in);
    } else if ((key == "columns" || key == "types") && value.type == jbvBinary) {
        (key == "columns" ? note.columns : note.types) =
            strings_of(members_in(value.val.binary.data).values, string_in);
    } else if (key == "line") {
        note.line = integer_in(value);
    } else if (key == "payload") {
        note.is_payload = true;
    } else if (key == "keyless") {
        note.lacked_key = true;
    } else if (key == "hides") {
        note.hides = string_in(value) == "old_key" ? Hides::OldKey : Hides::OlderEvent;
    } else if (key == "incomplete") {
        note.is_incomplete = true;
    }
}

Strings members_for(const Partial& partial) {
    Strings members = {format(R"("cells": "{}")", partial.cells.letters())};
    if (partial.step != 0) members.push_back(format(R"("step": {})", partial.step));
    if (partial.link != 0) members.push_back(format(R"("link": {})", partial.link));
    if (!partial.old_key.empty())
        members.push_back(format(R"("old_key": [{}])", join(strings_of(partial.old_key, json_string))));
    return members;
}

enum { kWrittenNumber = EventFields::kCount, kWrittenFlag, kWrittenNote };

}  // namespace

EventNote EventNote::read(pg::Row jsonb) {
    EventNote note;
    const JsonMembers members = members_of(jsonb);
    for (size_t i = 0; i < members.keys.size(); i++) read_member(note, members.keys[i], members.values[i]);
    return note;
}

Datum EventNote::to_jsonb() const {
    Strings members;
    if (kind != EventKind::Upsert)
        members.push_back(format(R"("kind": "{}")", kKindNames[static_cast<int>(kind)]));
    if (arrived_at) members.push_back(format(R"("arrived_at": {})", *arrived_at));
    if (is_incomplete) members.emplace_back(R"("incomplete": true)");
    if (line != 0) members.push_back(format(R"("line": {})", line));
    if (is_payload) members.emplace_back(R"("payload": true)");
    if (lacked_key) members.emplace_back(R"("keyless": true)");
    if (hides != Hides::Nothing)
        members.push_back(format(R"("hides": "{}")", hides == Hides::OldKey ? "old_key" : "older_event"));
    if (partial) append(members, members_for(*partial));
    const auto name_or_null = [](const std::string& name) {
        return name.empty() ? "null" : json_string(name);
    };
    if (!columns.empty())
        members.push_back(format(R"("columns": [{}])", join(strings_of(columns, name_or_null))));
    if (!types.empty()) members.push_back(format(R"("types": [{}])", join(strings_of(types, name_or_null))));
    const std::string object = "{" + join(members) + "}";
    return pg::call([&] { return DirectFunctionCall1(jsonb_in, CStringGetDatum(object.c_str())); });
}

std::optional<Partial> partial_to_store(const Job& job, std::optional<Partial> partial) {
    if (!partial || partial->is_whole) return std::nullopt;
    Cells by_id(count_of(job.target.column_names), Cell::Absent);
    for (int column = 0; column < job.desc.width(); column++) {
        if (const int id = job.target.column_id(job.desc.columns[column].name); id >= 0)
            by_id.set(id, partial->cells[column]);
    }
    partial->cells = by_id;
    return partial;
}

std::optional<Partial> partial_as_stored(const Job& job, std::optional<Partial> stored) {
    if (!stored) return stored;
    Cells by_position(job.desc.width(), Cell::Absent);
    for (int column = 0; column < job.desc.width(); column++) {
        const int id = job.target.column_id(job.desc.columns[column].name);
        if (id >= 0 && id < stored->cells.size()) by_position.set(column, stored->cells[id]);
    }
    stored->cells = by_position;
    return stored;
}

std::vector<int> source_keys_of(const Target& target, const TableDesc& desc, const EventNote& note,
                                const Strings& keys) {
    // No load wrote the row.
    if (note.columns.empty()) return match_names(keys, desc.names());
    std::map<std::string_view, int> index_of_key;
    for (int i = 0; i < count_of(keys); i++) index_of_key[keys[i]] = i;
    std::vector<int> fed_by(desc.width(), kNoColumn);
    for (int id = 0; id < std::min(count_of(note.columns), count_of(target.column_names)); id++) {
        const auto key = index_of_key.find(note.columns[id]);
        const int position = key != index_of_key.end() ? desc.find(target.column_names[id]) : kNoColumn;
        if (position != kNoColumn) fed_by[position] = key->second;
    }
    return fed_by;
}

const EventNote& NoteReader::read(pg::Row jsonb) {
    const std::string_view bytes = jsonb.nulls[0] ? "" : pg::call(pg::bytes_of, jsonb.values[0]);
    is_same_as_last_ = bytes_ == bytes;
    if (!is_same_as_last_) {
        bytes_ = bytes;
        note_ = EventNote::read(jsonb);
    }
    return note_;
}

EventWriter::EventWriter(const Job& job, Artefact artefact)
    : job_(job),
      artefact_(artefact),
      rows_(joined(joined(job.desc.fields(), EventFields::fields()),
                   {{"_lg_number", INT8OID}, {"_lg_flag", BOOLOID}, {"_lg_event", JSONBOID}})),
      row_(pg::Row::allocate(rows_.description()->natts)) {}

void EventWriter::add(const Event& event, bool flag) {
    row_.take_all(event.row, job_.desc.width());
    const pg::Row own = row_.from(job_.desc.width());
    EventFields::write(event, own);
    own.set_int64(kWrittenNumber, job_.catalog.first_event_number() + rows_.size());
    own.set(kWrittenFlag, BoolGetDatum(flag));
    rows_.add(row_);
}

void EventWriter::write(bool is_held) {
    if (rows_.empty()) return;
    const std::optional<TimestampTz> now = is_held ? std::nullopt : std::optional(job_.instant);
    Datum arriving_now[std::size(kKindNames)];
    for (size_t kind = 0; kind < std::size(kKindNames); kind++)
        arriving_now[kind] = EventNote{static_cast<EventKind>(kind), now, {}}.to_jsonb();

    pg::RowStore noted(rows_.description());
    rows_.for_each([&](pg::Row row) {
        const pg::Row own = row.from(job_.desc.width());
        const Event event = EventFields::read(row, own);
        const bool arrives_now = event.arrived_at == kArrivesNow;
        EventNote note{event.kind, arrives_now ? now : event.arrived_at, {}};
        note.partial = partial_to_store(job_, event.partial);
        note.hides = event.hides;
        const bool is_usual = arrives_now && !note.partial && note.hides == Hides::Nothing;
        own.set(kWrittenNote, is_usual ? arriving_now[static_cast<int>(event.kind)] : note.to_jsonb());
        noted.add(row);
    });
    rows_.clear();

    std::vector<ExtraColumn> extras = {
        {"load_id", "$1"}, {"_lg_number", "_lg_number"}, {"_lg_event", "_lg_event"}};
    if (artefact_ == Artefact::Upsert) extras.push_back({"is_new_row", "_lg_flag"});
    if (artefact_ == Artefact::Tombstone)
        extras.push_back({"resolved_by_load_id", is_held ? "$1" : "CASE WHEN _lg_flag THEN $1 END"});
    insert_into_artefact(job_, artefact_, noted, extras);
    noted.clear();
}

void read_events(const Job& job, Artefact artefact, const std::string& condition, int64 parameter,
                 Callback<void(const Event&, bool)> visit) {
    Strings extras = {
        "_lg_event::jsonb",
        artefact == Artefact::Upsert ? "is_new_row::boolean AS _lg_is_new" : "false AS _lg_is_new",
        "load_id AS _lg_load", "_lg_number"};
    if (artefact == Artefact::Tombstone) extras.emplace_back("resolved_by_load_id AS _lg_resolved_by");
    pg::Query query(format("SELECT * FROM {} h WHERE {} ORDER BY _lg_load, _lg_number",
                           artefact_rows_sql(job.target, job.desc, artefact, extras), condition),
                    {parameter});
    NoteReader notes;
    const auto read = [&](pg::Row row) {
        const pg::Row own = row.from(job.desc.width());
        const EventNote& note = notes.read(own);
        Event event{row, {Origin::Kind::Source}, note.kind, note.arrived_at.value_or(kArrivesNow)};
        event.partial = partial_as_stored(job, note.partial);
        event.hides = note.hides;
        visit(event, own.as_bool(1));
    };
    pg::as_role(job.desc.owner, [&] { query.under(job.snapshot).for_each(read); });
}

void read_held_events(const Job& job, Artefact artefact, int64 load_id,
                      Callback<void(const Event&, PreparedChange::Effect)> visit) {
    read_events(job, artefact, "_lg_load = $1", load_id, [&](const Event& event, bool is_new_row) {
        visit(event, artefact == Artefact::Tombstone ? PreparedChange::kRemember
                     : artefact == Artefact::Delete  ? PreparedChange::kDelete
                     : is_new_row                    ? PreparedChange::kInsert
                                                     : PreparedChange::kUpdate);
    });
}

// A row remembers each time that an undo opened it, so a load can be undone after later ones have come and
// been undone.
void reverse_closings(const Job& job, Artefact artefact, const Reversed& load, const Key& key,
                      const pg::RowStore* keys) {
    if (has_no_pages(job.target.artefact(artefact))) return;
    const std::string among_keys =
        keys == nullptr ? "true"
                        : format(
                              "(_lg_event ->> 'kind' = 'truncate' OR ctid IN (SELECT _lg_tid FROM {} r"
                              " JOIN keys k ON {} WHERE _lg_closed_by = ANY ($3::bigint[])))",
                              artefact_rows_sql(job.target, job.desc, artefact,
                                                {"ctid AS _lg_tid", "resolved_by_load_id AS _lg_closed_by"}),
                              key.match_sql(job.desc, "r", "k"));
    // The first condition is for the indexes. The CASE keeps the planner from going through all the open
    // rows.
    pg::Query reverse(
        format("UPDATE ONLY {} SET resolved_by_load_id = CASE WHEN resolved_by_load_id IS NULL THEN $1 END,"
               " _lg_event = CASE WHEN resolved_by_load_id IS NULL THEN _lg_event"
               " ELSE coalesce(_lg_event, jsonb_build_object()) || jsonb_build_object("
               "'closed_by', coalesce(_lg_event -> 'closed_by', '[]') || to_jsonb(resolved_by_load_id),"
               " 'opened_by', coalesce(_lg_event -> 'opened_by', '[]') || to_jsonb($1)) END"
               " WHERE (load_id = $2 OR resolved_by_load_id = ANY ($3::bigint[]) OR {})"
               " AND CASE WHEN resolved_by_load_id IS NULL"
               " THEN load_id = $2 OR _lg_event -> 'opened_by' @> to_jsonb($2)"
               " ELSE resolved_by_load_id = ANY ($3::bigint[]) AND load_id <> $2"
               " AND (resolved_by_load_id = $2 OR _lg_event -> 'closed_by' @> to_jsonb($2)) AND {} END",
               job.target.artefact_name(artefact), load.is_undo ? kWasReopenedSql : "false", among_keys),
        {job.load_id, load.id, strings_of(load.harmless, to_piece<int64>)});
    reverse.planned(pg::Planning::ByIndex);
    if (keys != nullptr) reverse.with("keys", *keys);
    pg::as_role(job.desc.owner,
                [&] { yielding(job, job.target.artefact(artefact), [&] { reverse.run(); }); });
}

}  // namespace loadguard
