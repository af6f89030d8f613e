#include "store/rejects.hpp"

#include "catalog/artefacts.hpp"
#include "pg/names.hpp"
#include "source/unpacked_source.hpp"
#include "store/artefact_rows.hpp"

extern "C" {
#include "access/htup_details.h"
}

namespace loadguard {
namespace {

enum {
    kRejectOperation = EventFields::kCount,
    kRejectReason,
    kRejectDetail,
    kRejectSuperseded,
    kRejectSourceRow,
    kRejectNumber,
    kRejectNote,
    kRejectFields
};

pg::Fields reject_fields(const TableDesc& desc) {
    return joined(joined(desc.fields(), EventFields::fields()), {{"_lg_operation", TEXTOID},
                                                                 {"_lg_reason", TEXTOID},
                                                                 {"_lg_detail", TEXTOID},
                                                                 {"_lg_superseded", BOOLOID},
                                                                 {"_lg_source_row", JSONBOID},
                                                                 {"_lg_number", INT8OID},
                                                                 {"_lg_event", JSONBOID}});
}

// The most that a value takes up in a heap tuple, with its padding. A longer one is moved out of line.
size_t inline_bytes(const TableDesc& desc, int column, Datum value) {
    constexpr size_t kLongestInline = 24;
    const int length =
        TupleDescAttr(RelationGetDescr(desc.relation), desc.columns[column].number - 1)->attlen;
    return length > 0 ? length + (length < 8 ? length / 2 : 0)
                      : std::min<size_t>(VARSIZE_ANY(DatumGetPointer(value)), kLongestInline);
}

bool says_which_event(const Target& target, const std::string& column) {
    return contains(target.key, column) || contains(target.scope_columns, column) ||
           match_names(target.order_by, {column})[0] != kNoColumn ||
           (target.is_psa && is_control_column(column));
}

// A row that fits its target may not fit beside a reject's own columns. This empties columns from the last,
// but not those that say which event it is, until there is room for those and for some corrections. Returns
// whether it had to.
bool shrink_to_fit(const Job& job, Event& event) {
    const pg::Row row = event.row;
    constexpr size_t kRoom = MaxHeapTupleSize - 1024;
    constexpr int kAlwaysFits = 100;
    const TableDesc& desc = job.desc;
    if (desc.width() <= kAlwaysFits) return false;
    size_t bytes = 0;
    for (int column = 0; column < desc.width(); column++) {
        if (!row.nulls[column]) bytes += inline_bytes(desc, column, row.values[column]);
    }
    const bool is_too_wide = bytes > kRoom;
    for (int column = desc.width() - 1; column >= 0 && bytes > kRoom; column--) {
        if (row.nulls[column] || says_which_event(job.target, desc.columns[column].name)) continue;
        bytes -= inline_bytes(desc, column, row.values[column]);
        row.set_null(column);
        if (!event.partial) continue;
        Cells& cells = event.partial->cells;
        cells.set(column, cells[column] == Cell::Inherited ? Cell::Doubtful : Cell::Flawed);
    }
    return is_too_wide;
}

// A key change's delete has the source row of its event.
Origin::Kind relation_of(Origin::Kind origin) {
    return origin == Origin::Kind::OldKey ? Origin::Kind::Source : origin;
}

// Whether a retry must cast the value from its own type, as the load did. JSON spells it in another way.
bool is_read_as_typed(const Column& from, const Column& to) {
    const bool is_text = from.base_type == TEXTOID || from.base_type == VARCHAROID;
    return !from.in_payload && !is_text && (from.base_type != to.base_type || from.base_type == BPCHAROID);
}

bool has_source_row(Origin::Kind origin) {
    return origin != Origin::Kind::Absence && origin != Origin::Kind::Implied;
}

// What a load would do instead was neither held nor reviewed.
void require_nothing_hidden(const Job& job, const Event& held, const Violation& violation) {
    if (held.hides == Hides::Nothing || (held.hides == Hides::OlderEvent && relates_rows(violation.reason)))
        return;
    throw Error(
        ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
        format("a held row of {} now breaks a constraint, and {}", job.desc.name,
               held.hides == Hides::OldKey ? "may belong to a key change" : "its key had an older event"))
        .with_detail(job.catalog.in_users_terms(violation.detail))
        .with_hint("Load again, and review that.");
}

}  // namespace

std::string is_unseen_sql(const Target& target, const char* source_row, const char* note) {
    // The values by the id of the column that they fed, or else by their own name.
    const auto by_id = [](const char* row, const char* event) {
        return format(
            "(SELECT jsonb_object_agg(coalesce(c.id::text, '.' || v.key), v.value) FROM "
            "jsonb_each(jsonb_strip_nulls({})) v"
            " LEFT JOIN jsonb_array_elements_text({} -> 'columns') WITH ORDINALITY c (name, id) ON c.name = "
            "v.key)",
            row, event);
    };
    return format(
        "NOT EXISTS (SELECT FROM ONLY {} seen WHERE seen.resolved_by_load_id IS NULL AND "
        "jsonb_typeof(seen.source_row) = 'object' AND {} = {})",
        target.artefact_name(Artefact::Reject), by_id("seen.source_row", "seen._lg_event"),
        by_id(source_row, note));
}

Rejects::Rejects(const Job& job, ColumnSet supplied)
    : job_(job),
      supplied_(std::move(supplied)),
      earlier_(job),
      rows_(reject_fields(job.desc)),
      row_(pg::Row::allocate(job.desc.width() + kRejectFields)) {
    if (job.source != nullptr)
        arrivals_[static_cast<int>(Origin::Kind::Source)].emplace(job.source->fields());
    if (job.source != nullptr && is_file(*job.source)) file_lines_.emplace(*job.source);
    if (job.delete_source != nullptr)
        arrivals_[static_cast<int>(Origin::Kind::DeleteSource)].emplace(job.delete_source->fields());
    if (job.prepared == nullptr) return;
    pg::Fields fields;
    for (const int column : job.prepared->columns) fields.push_back(job.desc.columns[column]);
    held_description_ = pg::describe(fields);
}

Origin Rejects::keep(Origin::Kind kind, MinimalTuple raw) {
    pg::RowStore& arrivals = *arrivals_[static_cast<int>(kind)];
    arrivals.add(raw);
    return {kind, arrivals.size() - 1};
}

void Rejects::add(const Event& event, const Violation& violation, bool is_superseded) {
    Assert(event.origin.kind != Origin::Kind::OpenReject && event.origin.kind != Origin::Kind::StillInSource);
    if (job_.purpose == Purpose::Undo && !obstacle_to_undo_) obstacle_to_undo_ = violation;
    if (job_.purpose == Purpose::Approve) require_nothing_hidden(job_, event, violation);
    if (event.origin.kind == Origin::Kind::Retry) {
        if (is_superseded) return;
        if (job_.purpose == Purpose::RetryRejects) count_++;
        return earlier_.keep_open(event.origin, violation);
    }
    const int width = job_.desc.width();
    row_.take_all(event.row, width);
    const bool shows_stored_row = event.is_delete() && !job_.target.is_psa;
    for (int column = 0; column < width; column++) {
        const bool is_own = event.partial ? has_value(event.partial->cells[column]) : supplied_.has(column);
        if (!shows_stored_row && !is_own) row_.set_null(column);
    }
    const pg::Row own = row_.from(width);
    EventFields::write(event, own);
    own.set_text(kRejectOperation, event.is_delete()                   ? "delete"
                                   : event.kind == EventKind::Truncate ? "truncate"
                                                                       : "upsert");
    own.set_text(kRejectReason, reason_name(violation.reason));
    own.set_text(kRejectDetail, job_.catalog.in_users_terms(violation.detail));
    own.set(kRejectSuperseded, BoolGetDatum(is_superseded));
    rows_.add(row_);
    count_++;
    if (event.origin.kind == Origin::Kind::Source) count_from_source_++;
}

void Rejects::for_each_key_change(Callback<void(int64)> visit) {
    earlier_.for_each_key_change(visit);
    rows_.for_each([&](pg::Row row) {
        const pg::Row own = row.from(job_.desc.width());
        const Event reject = EventFields::read(row, own);
        if (reject.changes_key() && !own.as_bool(kRejectSuperseded)) visit(reject.link());
    });
}

void Rejects::write_for_reading() {
    earlier_.put_off_closing();
    earlier_.write();
    insert(true);
}

void Rejects::write() {
    if (obstacle_to_undo_) {
        throw Error(
            ERRCODE_INTEGRITY_CONSTRAINT_VIOLATION,
            format("the constraints of {} refuse the undo of {}", job_.desc.name, counted(count_, "row")))
            .with_detail(obstacle_to_undo_->detail)
            .with_hint("An undo is all or nothing. First undo or mend what stands in its way.");
    }
    earlier_.write();
    insert(false);
}

JsonRow Rejects::source_row_of(const Event& event, const JsonWriter& json) {
    if (job_.prepared == nullptr) {
        pg::RowStore& arrivals = *arrivals_[static_cast<int>(relation_of(event.origin.kind))];
        return json.write(arrivals.at(event.origin.number), arrivals.description());
    }
    // A rule has changed since the row was held, and the held row is all that is left of it.
    const Positions& columns = job_.prepared->columns;
    const pg::Row values = pg::Row::allocate(count_of(columns));
    for (int i = 0; i < count_of(columns); i++) values.take(i, event.row, columns[i]);
    return json.write(values, held_description_);
}

// The part of a note that says what fed each column.
const EventNote& Rejects::note_of_columns(Origin::Kind origin) {
    const auto [known, is_new] = notes_of_columns_.try_emplace(origin);
    EventNote& note = known->second;
    if (!is_new || !has_source_row(origin)) return note;
    note.columns.resize(job_.target.column_names.size());
    const auto add = [&](int column, const Column& from) {
        const int id = job_.target.column_id(job_.desc.columns[column].name);
        if (id < 0) return;
        note.columns[id] = from.name;
        if (!is_read_as_typed(from, job_.desc.columns[column])) return;
        note.types.resize(note.columns.size());
        note.types[id] = pg::type_sql(from.base_type, -1);
    };
    if (job_.prepared != nullptr) {
        for (const int column : job_.prepared->columns) add(column, job_.desc.columns[column]);
        return note;
    }
    const TableDesc source = origin == Origin::Kind::DeleteSource
                                 ? *job_.delete_source
                                 : unpacked_source(job_.target, job_.desc, *job_.source);
    const std::vector<int> fed_by = match_columns(job_.target, job_.desc, source).of_target;
    for (int column = 0; column < job_.desc.width(); column++) {
        if (fed_by[column] != kNoColumn) add(column, source.columns[fed_by[column]]);
    }
    return note;
}

// Most of a load's notes are alike.
Datum Rejects::note_of(const Event& event, bool is_incomplete, bool lacks_key, bool is_held,
                       const FileLine* line) {
    const auto written = [&] {
        const std::optional<TimestampTz> now = is_held ? std::nullopt : std::optional(job_.instant);
        EventNote note = note_of_columns(event.origin.kind);
        note.kind = event.kind;
        note.arrived_at = event.arrived_at == kArrivesNow ? now : event.arrived_at;
        note.is_incomplete = is_incomplete;
        note.partial = partial_to_store(job_, event.partial);
        // Only the user can fill in what a malformed line meant.
        if (line != nullptr && line->form == FileLine::Form::Malformed)
            note = {EventKind::Upsert, now, Strings(note.columns.size())};
        note.line = line != nullptr ? line->number : 0;
        note.is_payload = line != nullptr && line->form == FileLine::Form::Payload;
        note.lacked_key = lacks_key;
        return note.to_jsonb();
    };
    if (event.arrived_at != kArrivesNow || event.partial || line != nullptr) return written();
    const auto [known, is_new] =
        notes_.try_emplace({event.origin.kind, event.kind, is_incomplete, lacks_key});
    Datum& shared = known->second;
    if (is_new) pg::in_context(context_, [&] { shared = written(); });
    return shared;
}

std::optional<FileLine> Rejects::line_of(const Event& event, const JsonWriter& json) {
    if (!file_lines_ || relation_of(event.origin.kind) != Origin::Kind::Source) return std::nullopt;
    return file_lines_->read(arrivals_[static_cast<int>(Origin::Kind::Source)]->at(event.origin.number),
                             json);
}

void Rejects::complete_cells(Event& event) const {
    if (!event.partial || event.origin.kind != Origin::Kind::Source || event.kind != EventKind::Upsert)
        return;
    for (const int column : of_extract_) {
        if (event.partial->cells[column] == Cell::Absent) event.partial->cells.set(column, Cell::Given);
    }
}

// Adds source_row, the number and the note, in the order in which the rows arrived.
void Rejects::complete(bool is_held, pg::RowCallback visit) {
    const int width = job_.desc.width();
    const JsonWriter json;
    const Positions key = job_.desc.positions_of(job_.target.key);
    int64 number = job_.catalog.first_event_number();
    rows_.drain_by(width + EventFields::kPacked, [&](pg::Row row) {
        const pg::Row own = row.from(width);
        const bool lacks_key = any_of(key, [&](int column) { return row.nulls[column]; });
        if (supersedes_keyless_ && lacks_key) own.set(kRejectSuperseded, BoolGetDatum(true));
        Event event = EventFields::read(row, own);
        complete_cells(event);
        const std::optional<FileLine> line = line_of(event, json);
        if (line) own.set_text(kRejectDetail, with_line(line->number, own.as_text(kRejectDetail)));
        if (line && line->form == FileLine::Form::Malformed)
            own.set_text(kRejectReason, reason_name(Reason::Malformed));
        if (has_source_row(event.origin.kind)) {
            const JsonRow arrived = line ? line->source_row : source_row_of(event, json);
            own.set(kRejectSourceRow, arrived.object);
            if (!arrived.cut.empty())
                own.set_text(kRejectDetail,
                             format("{}; too large for source_row, which has only the start of: {}",
                                    own.as_text(kRejectDetail), join(arrived.cut)));
        }
        own.set_int64(kRejectNumber, number++);
        const bool is_incomplete = shrink_to_fit(job_, event);
        own.set(kRejectNote, note_of(event, is_incomplete, lacks_key, is_held, line ? &*line : nullptr));
        visit(row);
    });
}

void Rejects::insert(bool is_held) {
    if (rows_.empty()) return;
    // Few enough to stay out of a temporary file.
    const auto chunk_rows =
        std::max<int64>(static_cast<int64>(pg::memory_for(pg::MemoryUse::Store) / 2048), 256);
    // One statement then compares them all with the open rejects, and none with each other.
    const bool may_be_rerun = !is_held && job_.may_be_rerun;
    pg::RowStore chunk(rows_.description());
    pg::with_fixed_formats(job_.target.text.time_zone.c_str(), [&] {
        complete(is_held, [&](pg::Row row) {
            chunk.add(row);
            if (may_be_rerun || chunk.size() < chunk_rows) return;
            insert_rows(chunk, is_held, may_be_rerun);
            chunk.clear();
        });
        if (!chunk.empty()) insert_rows(chunk, is_held, may_be_rerun);
    });
    chunk.clear();
}

void Rejects::insert_rows(const pg::RowStore& rows, bool is_held, bool may_be_rerun) {
    std::vector<ExtraColumn> extras = {
        {"load_id", "$1"},
        {"operation", "_lg_operation"},
        {"reject_reason", "_lg_reason"},
        {"reject_detail", "_lg_detail"},
        {"source_row", "_lg_source_row"},
        {"_lg_number", "_lg_number"},
        {"_lg_event", "_lg_event"},
        {"resolved_by_load_id", is_held ? "$1" : "CASE WHEN _lg_superseded THEN $1 END"}};
    if (const std::optional<std::string> key = job_.catalog.shard_key_sql())
        extras.push_back({kShardKeyColumn, *key});
    insert_into_artefact(
        job_, Artefact::Reject, rows, extras,
        may_be_rerun ? is_unseen_sql(job_.target, "new_rows._lg_source_row", "new_rows._lg_event") : "true");
    if (!is_held) return;

    // Approve leaves these closed.
    pg::RowStore superseded({{"reject", UUIDOID}});
    pg::Query("SELECT loadguard.checksum(ROW($1, _lg_number)) FROM rejects WHERE _lg_superseded",
              {job_.load_id})
        .with("rejects", rows)
        .into(superseded);
    job_.catalog.add_closures(job_.load_id, superseded);
}

}  // namespace loadguard
