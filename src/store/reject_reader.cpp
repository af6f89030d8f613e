#include "store/reject_reader.hpp"

#include "catalog/artefacts.hpp"
#include "source/feed.hpp"

namespace loadguard {
namespace {

// A string without its quotes, and anything else as JSON.
std::string plain_text(JsonbValue value) {
    if (value.type == jbvString) return {value.val.string.val, static_cast<size_t>(value.val.string.len)};
    return pg::call([&] { return JsonbToCString(nullptr, &JsonbValueToJsonb(&value)->root, 0); });
}

}  // namespace

RejectReader::RejectReader(const Job& job)
    : job_(job),
      columns_(artefact_columns(Artefact::Reject, job.target, job.desc)),
      order_(named_in_order_by(job.target, job.desc)),
      indicator_(job.target.is_psa ? find_matching(job.desc, kChangeDataIndicator) : kNoColumn),
      from_stored_(job.desc.width()),
      from_arrived_(job.desc.width()) {}

Event RejectReader::read(Origin origin, const RejectRow& row) {
    note_ = &notes_.read(row.note);
    if (!notes_.is_same_as_last()) key_of_column_.clear();
    source_row_ = row.source_row;
    is_opened_ = is_unpacked_ = false;

    const TimestampTz added_by_hand_at = job_.previous.stamped_at.value_or(DT_NOBEGIN);
    Event reject{row.values, origin, note_->kind, note_->arrived_at.value_or(added_by_hand_at)};
    reject.partial = partial_as_stored(job_, note_->partial);
    // Where positions are not stored, this keeps the rejects of one load in their order.
    if (reject.partial && !job_.target.is_psa) reject.arrived_at += reject.partial->step;
    const bool is_retry = origin.kind == Origin::Kind::Retry;
    // The user may have corrected the operation.
    if (reject.is_delete() != row.is_delete)
        reject.kind = row.is_delete ? EventKind::Delete : EventKind::Upsert;
    if (!is_retry && !job_.target.has_partial_events()) return reject;

    if (reject.kind == EventKind::UnknownFlag) read_flag(reject);
    if (reject.kind == EventKind::Unreadable) {
        reject.flaw = {Reason::Conversion,
                       "its payload is not valid: land a corrected one, and close this reject"};
    }
    restore(reject, row.reason == Reason::Conversion || note_->is_incomplete);
    if (reject.partial) reject.partial->is_in_doubt = !is_retry && row.reason == Reason::DuplicateKey;
    return reject;
}

// By the operations of today. In a PSA the user may have filled in the indicator instead.
void RejectReader::read_flag(Event& reject) {
    const Target& target = job_.target;
    if (indicator_ != kNoColumn && !reject.row.nulls[indicator_])
        return void(reject.kind = EventKind::Upsert);

    const std::string name = target.delete_flag.empty() ? kChangeDataIndicator : target.delete_flag;
    std::optional<std::string> flag;
    if (const JsonbValue* value = arrived_as(name)) {
        if (value->type != jbvNull) flag = plain_text(*value);
    } else if (const Unpacked* unpacked = payload()) {
        flag = unpacked->values.optional_text(job_.desc.width());
    }
    if (!operations_) pg::in_context(context_, [&] { operations_.emplace(target); });
    const bool says_nothing = !operations_->is_mapped() && trim(flag.value_or("")).empty();
    if (!says_nothing) reject.kind = operations_->meaning_of(flag.value_or(""));
    if (reject.kind == EventKind::UnknownFlag) {
        reject.flaw = operations_->problem_with(name, flag);
    } else if (indicator_ != kNoColumn) {
        reject.row.set_text(indicator_, reject.is_delete() ? "D" : "C");
    }
}

// A column holds what converted, or a correction. If it is NULL, the cell says whether that was the value,
// the value did not convert, or the event had none. Without cells, only the row as it arrived can tell.
Cell RejectReader::cell_of(const Event& reject, int column, bool reads_again) const {
    const bool is_null = reject.row.nulls[column];
    if (note_->partial) {
        const Cell stored = reject.partial->cells[column];
        return is_null || has_value(stored) ? stored : Cell::Given;
    }
    const int key = key_of_column_[column];
    if (!is_null) return Cell::Given;
    if (key == kNoColumn) return Cell::Absent;
    return reads_again && arrived_.values[key].type != jbvNull ? Cell::Flawed : Cell::Given;
}

void RejectReader::restore(Event& reject, bool reads_again) {
    open_source_row();
    ColumnSet& carried = reject.carried.emplace();
    Cells cells(job_.desc.width(), Cell::Absent);
    const bool has_content =
        job_.target.is_psa || !(reject.is_delete() || reject.kind == EventKind::Truncate);
    for (const int column : columns_) {
        const Column& to = job_.desc.columns[column];
        const bool is_needed = has_content || contains(job_.target.key, to.name) || contains(order_, column);
        if (to.generated || !is_needed || (column == indicator_ && reject.kind == EventKind::UnknownFlag))
            continue;
        Cell cell = cell_of(reject, column, reads_again);
        if (cell == Cell::Flawed || (has_value(cell) && to.type != to.base_type)) {
            const Conversion result =
                cell == Cell::Flawed ? read_again(column) : check_domain(column, reject.row);
            result.put_in(reject.row, column);
            if (result.flaw && !reject.flaw) reject.flaw = {Reason::Conversion, *result.flaw};
            cell = result.flaw ? Cell::Flawed : cell == Cell::Flawed ? Cell::Given : cell;
        }
        if (has_value(cell) || cell == Cell::Flawed) carried.add(column);
        cells.set(column, cell);
    }
    if (job_.target.has_partial_events() && !reject.partial) reject.partial.emplace();
    if (reject.partial) reject.partial->cells = cells;
}

void RejectReader::open_source_row() {
    if (std::exchange(is_opened_, true)) return;
    const Strings known_keys = std::exchange(arrived_, members_of(source_row_)).keys;
    if (key_of_column_.empty() || arrived_.keys != known_keys)
        key_of_column_ = source_keys_of(job_.target, job_.desc, *note_, arrived_.keys);
}

const JsonbValue* RejectReader::arrived_as(const std::string& name) {
    open_source_row();
    if (name.empty()) return nullptr;
    // The payload's column is no column of the row, and so is not mapped.
    const bool is_payload = name == job_.target.payload_column;
    const int key =
        match_names(is_payload ? arrived_.keys : mapped_names(job_.target, arrived_.keys), {name})[0];
    return key != kNoColumn ? &arrived_.values[key] : nullptr;
}

const Unpacked* RejectReader::payload() {
    const JsonbValue* value = arrived_as(job_.target.payload_column);
    if (value == nullptr || value->type == jbvNull) return nullptr;
    if (!payloads_) {
        std::vector<PayloadField> fields;
        for (int column = 0; column < job_.desc.width(); column++) {
            const Column& to = job_.desc.columns[column];
            fields.push_back(
                {to, contains(order_, column) ? PayloadField::Role::Position : PayloadField::Role::Value,
                 must_be_exact(job_.target, to)});
        }
        fields.push_back({{job_.target.delete_flag, TEXTOID}, PayloadField::Role::Position});
        pg::in_context(context_, [&] { payloads_.emplace(job_.target, TEXTOID, fields, 0, Strings{}); });
    }
    if (!std::exchange(is_unpacked_, true)) {
        const pg::Row text = pg::Row::allocate(1);
        text.set_text(0, plain_text(*value));
        payloads_->read(text, 1);
    }
    return &payloads_->at(0);
}

Conversion RejectReader::read_again(int column) {
    const Column& to = job_.desc.columns[column];
    if (const Unpacked* unpacked = payload()) {
        if (unpacked->cells[column] == Cell::Given)
            return {unpacked->values.values[column], unpacked->values.nulls[column]};
        for (const Flaw& flaw : unpacked->flaws) {
            if (flaw.column == column) return {0, true, flaw.detail};
        }
    }
    if (key_of_column_[column] == kNoColumn)
        return {0, true, format("column \"{}\" has no value in source_row: fill it in", to.name)};
    std::optional<JsonConverter>& converter = from_arrived_[column];
    if (!converter) pg::in_context(context_, [&] { converter.emplace(to, job_.target.text); });
    return converter->convert(arrived_.values[key_of_column_[column]]);
}

Conversion RejectReader::check_domain(int column, pg::Row row) {
    const Column& to = job_.desc.columns[column];
    std::optional<Converter>& converter = from_stored_[column];
    if (!converter)
        pg::in_context(context_, [&] { converter.emplace(to.without_domain(), to, job_.target.text); });
    return converter->convert_safely(row.values[column], row.nulls[column]);
}

}  // namespace loadguard
