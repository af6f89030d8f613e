#include "source/event_reader.hpp"

#include "pg/varlena.hpp"
#include "source/unpacked_source.hpp"

namespace loadguard {
namespace {

std::vector<WantedColumn> wanted_of_landing(const TableDesc& source, std::vector<WantedColumn> wanted) {
    for (WantedColumn& column : wanted) {
        if (column.source_column != kNoColumn && source.columns[column.source_column].in_payload)
            column.source_column = kNoColumn;
    }
    return wanted;
}

// Keys of a payload that are no new columns, although no field takes them.
Strings ignored_keys(const Target& target, const TableDesc& desc) {
    Strings names = joined(desc.names(), {kRowInsertedAt, kRowUpdatedAt, kRowDeletedAt, kRowLoadId,
                                          kInscriptionTimestamp, kInscriptionRecordId, kSourceTimestamp,
                                          kChangeDataIndicator, kAuditTrailId, kChecksum});
    return target.is_psa ? joined(names, target.retired_columns) : names;
}

void forget_flaws(Flaws& flaws, int field) {
    flaws.erase(
        std::remove_if(flaws.begin(), flaws.end(), [&](const Flaw& flaw) { return flaw.column == field; }),
        flaws.end());
}

}  // namespace

EventReader::EventReader(const Job& job, const TableDesc& source, const FeedLayout& layout)
    : job_(job),
      source_(source),
      layout_(layout),
      is_partial_(job.target.has_partial_events()),
      rows_(*job.source, wanted_of_landing(source, layout.wanted), job.target.text),
      problem_column_(is_file(*job.source) ? job.source->find(kFileProblem) : kNoColumn),
      operations_(job.target),
      marker_(job.target, source),
      readings_(is_partial_ ? SourceReader::kBatchRows : 1),
      flaws_(is_partial_ ? SourceReader::kBatchRows : 0) {
    if (layout.flag != kNoColumn) {
        constexpr Oid kTypes[] = {BOOLOID, DATEOID, TIMESTAMPOID, TIMESTAMPTZOID};
        const Column& flag = source.columns[layout.wanted[layout.flag].source_column];
        flag_name_ = flag.name;
        flag_may_be_null_ = flag.in_payload || contains(kTypes, flag.base_type);
    }
    if (is_partial_) values_ = pg::Row::allocate(SourceReader::kBatchRows * count_of(layout.fields));
    if (!job.target.payload_column.empty()) plan_payloads();
}

// A payload's key outranks a column of the landing that has its name.
void EventReader::plan_payloads() {
    const Target& target = job_.target;
    std::vector<PayloadField> fields;
    const auto add = [&](int field) {
        const WantedColumn& wanted = layout_.wanted[field];
        const bool is_old_key = contains(layout_.old_key, field) && wanted.source_column == kNoColumn;
        const bool is_column = field < job_.desc.width();
        if (wanted.source_column == kNoColumn && !is_column && !is_old_key) {
            fields.push_back({wanted.field, PayloadField::Role::Position});
            return unpacked_fields_.push_back(field);
        }
        const bool is_only_here =
            wanted.source_column != kNoColumn && source_.columns[wanted.source_column].in_payload;
        const bool is_value = is_column && can_come_from_payload(target, job_.desc.columns[field]);
        if (!is_value && !is_only_here && !is_old_key) return;
        if (is_column && !is_value && target.is_psa) control_fields_.push_back(field);
        const bool is_position = is_only_here && (contains(layout_.order, field) || !is_value);
        fields.push_back({wanted.field,
                          is_old_key    ? PayloadField::Role::OldValue
                          : is_position ? PayloadField::Role::Position
                                        : PayloadField::Role::Value,
                          wanted.must_be_exact});
        fields.back().is_in_landing =
            !is_only_here && wanted.source_column != kNoColumn && !says_which_event(field);
        if (is_only_here) fields.back().field.name = source_.columns[wanted.source_column].name;
        unpacked_fields_.push_back(field);
    };
    int key_fields = 0;
    for (const int field : layout_.key) {
        if (!source_.columns[layout_.wanted[field].source_column].in_payload) continue;
        add(field);
        key_fields++;
    }
    for (int field = 0; field < count_of(layout_.fields); field++) {
        if (!contains(unpacked_fields_, field)) add(field);
    }
    payload_column_ = payload_column_of(target, *job_.source);
    payload_values_ = pg::Row::allocate(SourceReader::kBatchRows);
    payloads_.emplace(target, job_.source->columns[payload_column_].base_type, fields, key_fields,
                      joined(ignored_keys(target, job_.desc), source_.names()));
}

bool EventReader::says_which_event(int field) const {
    return field >= job_.desc.width() || contains(layout_.key, field) || contains(layout_.order, field);
}

void EventReader::begin_batch() {
    if (!is_partial_) return;
    if (payloads_) {
        for (int index = 0; index < rows_.batch_size(); index++)
            payload_values_.take(index, rows_.source_row(index), payload_column_);
        payloads_->read(payload_values_, rows_.batch_size());
    }
    for (int index = 0; index < rows_.batch_size(); index++) {
        if (!is_foreign(index)) read_partial(index);
    }
}

bool EventReader::is_foreign(int index) const {
    return payloads_ && payloads_->at(index).operation == Unpacked::Operation::Foreign;
}

const Reading& EventReader::read(int index) {
    if (is_partial_) return readings_[index];
    Reading& reading = readings_[0];
    reading.row = rows_.values(index);
    reading.flaws = &rows_.flaws(index);
    reading.kind = EventKind::Upsert;
    reading.problem.reset();
    if (!read_malformed(index, reading) && layout_.flag != kNoColumn) read_flag(reading);
    return reading;
}

// Such a row has no values.
bool EventReader::read_malformed(int index, Reading& reading) {
    if (problem_column_ == kNoColumn || rows_.source_row(index).nulls[problem_column_]) return false;
    reading.kind = EventKind::Unreadable;
    reading.problem = {Reason::Malformed, rows_.source_row(index).as_text(problem_column_)};
    if (layout_.flag != kNoColumn)
        reading.problem->detail += "; if it is a delete, set operation before a retry";
    return true;
}

void EventReader::read_partial(int index) {
    const int width = count_of(layout_.fields);
    Reading& reading = readings_[index];
    reading = {values_.from(index * width), &flaws_[index]};
    reading.cells = Cells(width, Cell::Absent);
    take_landing(index, reading, flaws_[index]);
    if (read_malformed(index, reading)) return;
    if (payloads_) {
        take_payload(payloads_->at(index), reading, flaws_[index]);
        take_operation(payloads_->at(index), reading);
        for (const int field : control_fields_) {
            if (reading.cells[field] == Cell::Absent) reading.cells.set(field, Cell::Given);
        }
    }
    if (layout_.flag != kNoColumn && reading.kind == EventKind::Upsert) read_flag(reading);
    complete_keys(reading);
}

// A part that only one of the two keys has did not change.
void EventReader::complete_keys(Reading& reading) const {
    const pg::Row row = reading.row;
    if (all_of(layout_.old_key, [&](int field) { return row.nulls[field]; })) return;
    for (int part = 0; part < count_of(layout_.key); part++) {
        const int now = layout_.key[part], before = layout_.old_key[part];
        if (row.nulls[before]) {
            if (reading.cells[before] != Cell::Flawed) row.take(before, row, now);
        } else if (row.nulls[now] &&
                   (is_left_out(reading.cells[now]) ||
                    (reading.kind == EventKind::Delete && reading.cells[now] == Cell::Given))) {
            row.take(now, row, before);
            reading.cells.set(now, Cell::Given);
        }
    }
}

void EventReader::take_landing(int index, Reading& reading, Flaws& flaws) {
    reading.row.take_all(rows_.values(index), count_of(layout_.fields));
    flaws = rows_.flaws(index);
    for (const Flaw& flaw : flaws) reading.cells.set(flaw.column, Cell::Flawed);
    for (int field = 0; field < count_of(layout_.fields); field++) {
        const int column = layout_.wanted[field].source_column;
        if (column == kNoColumn || source_.columns[column].in_payload) continue;
        if (marker_.is_in(rows_.source_row(index), column)) {
            reading.row.set_null(field);
            reading.cells.set(field, Cell::Marked);
            forget_flaws(flaws, field);
        } else if (reading.cells[field] == Cell::Absent) {
            reading.cells.set(field, Cell::Given);
        }
    }
}

void EventReader::take_payload(const Unpacked& payload, Reading& reading, Flaws& flaws) {
    for (int from = 0; from < count_of(unpacked_fields_); from++) {
        const int field = unpacked_fields_[from];
        const Cell cell = payload.cells[from];
        const bool is_in_landing = reading.cells[field] != Cell::Absent;
        // wal2json marks a value by leaving it out, as it does a column that only the landing has.
        if (cell == Cell::Absent || (cell == Cell::Marked && is_in_landing &&
                                     (job_.target.payload_format == "wal2json" || says_which_event(field))))
            continue;
        if (is_in_landing) forget_flaws(flaws, field);
        reading.row.take(field, payload.values, from);
        reading.cells.set(field, cell);
    }
    for (const Flaw& flaw : payload.flaws) flaws.push_back({unpacked_fields_[flaw.column], flaw.detail});
}

void EventReader::take_operation(const Unpacked& payload, Reading& reading) const {
    using Operation = Unpacked::Operation;
    const Operation operation = payload.operation;
    reading.may_be_half = job_.target.payload_format == "debezium" &&
                          (operation == Operation::Insert || operation == Operation::Delete);
    if (operation == Operation::Skip) reading.kind = EventKind::Skip;
    if (operation == Operation::Delete) reading.kind = EventKind::Delete;
    if (operation == Operation::Truncate) reading.kind = EventKind::Truncate;
    if (operation == Operation::Unreadable) {
        reading.kind = EventKind::Unreadable;
        reading.problem = {Reason::Conversion, payload.problem};
    }
    for (const int field : unpacked_fields_) {
        // Nothing says that what an unreadable payload lacks did not change.
        if (operation == Operation::Unreadable && reading.cells[field] == Cell::Absent)
            reading.cells.set(field, Cell::Flawed);
        // Beside its key, a delete may have stand-ins for values. Those of the version before are the true
        // ones.
        const bool is_content =
            field < job_.desc.width() && !contains(layout_.key, field) && !contains(layout_.order, field);
        const int column = layout_.wanted[field].source_column;
        if (operation == Operation::Delete && is_content && source_.columns[column].in_payload)
            reading.cells.set(field, Cell::Absent);
    }
}

void EventReader::read_flag(Reading& reading) {
    const bool is_null = reading.row.nulls[layout_.flag];
    const std::string_view flag = is_null ? "" : pg::call(pg::bytes_of, reading.row.values[layout_.flag]);
    const bool is_strict = operations_.is_mapped() || job_.target.is_psa;
    // A PSA's record must say what it is.
    const bool says_nothing =
        job_.target.is_psa && !operations_.is_mapped() && !flag_may_be_null_ && trim(flag).empty();
    reading.kind = says_nothing ? EventKind::UnknownFlag : operations_.meaning_of(flag);
    if (reading.kind != EventKind::UnknownFlag) return;
    if (!operations_.is_mapped() && !is_null && !unknown_flag_) unknown_flag_ = shorten(flag);
    if (!is_strict) return void(reading.kind = EventKind::Upsert);
    reading.problem = operations_.problem_with(flag_name_, reading.row.optional_text(layout_.flag));
}

void EventReader::report(Tally& tally) const {
    if (unknown_flag_) {
        tally.warnings.push_back(
            Error(ERRCODE_WARNING,
                  format("column \"{}\" has values that are no known operation, and without the option "
                         "operations such rows are {}",
                         flag_name_, job_.target.is_psa ? "rejected" : "upserts"))
                .with_hint(format("One is \"{}\". Say what each value means with {}.", *unknown_flag_,
                                  job_.target.register_call("operations => ..."))));
    }
    if (!payloads_) return;
    if (job_.target.on_new_column != "ignore") tally.new_columns = payloads_->new_columns();
    append(tally.warnings, payloads_->warnings());
}

}  // namespace loadguard
