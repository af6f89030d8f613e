#include "store/reject_reader.hpp"

#include "catalog/artefacts.hpp"
#include "pg/names.hpp"
#include "source/feed.hpp"

namespace loadguard {
namespace {

// Nothing if the payload does not have the field.
std::optional<Conversion> value_in(const Unpacked& payload, int field) {
    if (payload.cells[field] == Cell::Given)
        return Conversion{payload.values.values[field], payload.values.nulls[field]};
    for (const Flaw& flaw : payload.flaws) {
        if (flaw.column == field) return Conversion{0, true, flaw.detail};
    }
    return std::nullopt;
}

}  // namespace

RejectReader::RejectReader(const Job& job)
    : job_(job),
      columns_(artefact_columns(Artefact::Reject, job.target, job.desc)),
      key_(job.desc.positions_of(job.target.key)),
      order_(named_in_order_by(job.target, job.desc)),
      indicator_(job.target.is_psa ? find_matching(job.desc, kChangeDataIndicator) : kNoColumn),
      from_stored_(job.desc.width()) {}

Event RejectReader::read(Origin origin, const RejectRow& row) {
    note_ = &notes_.read(row.note);
    if (!notes_.is_same_as_last()) key_of_column_.clear();
    source_row_ = row.source_row;
    is_opened_ = false;
    unpacked_.reset();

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
    const auto is_null = [&](const std::string& name) {
        return row.values.nulls[job_.desc.position_of(name)];
    };
    if (row.reason == Reason::Malformed && any_of(job_.target.key, is_null))
        reject.flaw = {Reason::Malformed, ""};
    restore(reject, row.reason == Reason::Conversion || note_->is_incomplete);
    if (reject.partial) reject.partial->is_in_doubt = !is_retry && row.reason == Reason::DuplicateKey;
    if (job_.target.can_change_keys() && reject.kind == EventKind::Upsert && reject.link() == 0)
        read_old_key(reject);
    return reject;
}

// The note lacks the old key if that, the new key or a PSA's position could not be read.
void RejectReader::read_old_key(Event& reject) {
    Strings old_key;
    bool has_changed = false;
    for (int part = 0; part < count_of(key_); part++) {
        const int column = key_[part];
        if (reject.row.nulls[column]) return;
        const Oid type = job_.desc.columns[column].base_type;
        const Conversion before = read_old_part(part);
        const Conversion arrived = before.is_null && !before.flaw ? before : read_again(column);
        // If both are bad, they are most likely the same, and no row can have that key.
        if (before.flaw && !arrived.flaw && !reject.flaw)
            reject.flaw = {Reason::Conversion, "its previous key does not convert: correct it in source_row"};
        old_key.push_back(stable_text(before.is_null ? reject.row.values[column] : before.value, type));
        has_changed =
            has_changed ||
            (!before.is_null && (arrived.is_null || stable_text(arrived.value, type) != old_key.back()));
    }
    if (!has_changed) return;
    reject.partial->old_key = old_key;
    // Below the links that are hashes. It need hold only for this load.
    reject.partial->link = reject.origin.number + 1;
}

Conversion RejectReader::read_old_part(int part) {
    if (const Unpacked* unpacked = payload()) {
        if (const auto value = value_in(*unpacked, job_.desc.width() + 1 + part)) return *value;
    }
    const Strings& names = job_.target.previous_key;
    const JsonbValue* value = names.empty() ? nullptr : arrived_as(names[part]);
    if (value == nullptr || value->type == jbvNull || plain_text_of(*value) == job_.target.unchanged_marker)
        return {0, true};
    return convert_arrived(key_[part], *value);
}

// By the operations of today. In a PSA the user may have filled in the indicator instead.
void RejectReader::read_flag(Event& reject) {
    const Target& target = job_.target;
    if (indicator_ != kNoColumn && !reject.row.nulls[indicator_])
        return void(reject.kind = EventKind::Upsert);

    const std::string name = target.delete_flag.empty() ? kChangeDataIndicator : target.delete_flag;
    std::optional<std::string> flag;
    const JsonbValue* value = arrived_flag(name);
    const Unpacked* unpacked = value == nullptr ? payload() : nullptr;
    if (value != nullptr && value->type != jbvNull) flag = plain_text_of(*value);
    if (unpacked != nullptr) flag = unpacked->values.optional_text(job_.desc.width());
    if (value == nullptr && unpacked == nullptr) {
        reject.flaw = {Reason::Conversion, format("source_row has no \"{}\": add it there", name)};
        return;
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
    if (job_.target.has_partial_events() && !reject.partial)
        reject.partial.emplace().is_whole = is_whole_record();
    if (reject.partial) reject.partial->cells = cells;
}

// For a reject without cells. One that names no column, as of a malformed line, is like the table's own
// source.
bool RejectReader::is_whole_record() const {
    const Target& target = job_.target;
    const bool names_columns = any_of(note_->columns, [](const std::string& key) { return !key.empty(); });
    return target.is_psa && (names_columns || !(target.has_partial_source() || target.has_envelopes()));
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
    const int key = match_names(mapped_names(job_.target, arrived_.keys), {name})[0];
    return key != kNoColumn ? &arrived_.values[key] : nullptr;
}

// If it is a column of the target too, that may have been renamed since.
const JsonbValue* RejectReader::arrived_flag(const std::string& name) {
    open_source_row();
    const int column = find_matching(job_.desc, name);
    const int key = column != kNoColumn ? key_of_column_[column] : kNoColumn;
    return key != kNoColumn ? &arrived_.values[key] : arrived_as(name);
}

void RejectReader::add_payload_fields() {
    using Role = PayloadField::Role;
    const Target& target = job_.target;
    for (int column = 0; column < job_.desc.width(); column++) {
        const Column& to = job_.desc.columns[column];
        payloads_->add_field(
            {to, contains(order_, column) ? Role::Position : Role::Value, must_be_exact(target, to)}, column);
    }
    payloads_->add_field({{target.delete_flag, TEXTOID}, Role::Position}, job_.desc.find(target.delete_flag));
    for (int part = 0; part < count_of(key_); part++) {
        const Column& to = job_.desc.columns[key_[part]];
        PayloadField old{to.without_domain(), Role::OldValue, must_be_exact(target, to)};
        if (target.previous_key.empty()) {
            payloads_->add_field(old, key_[part]);
            continue;
        }
        old.field.name = target.previous_key[part];
        old.role = Role::Value;
        payloads_->add_field(old);
    }
}

const Unpacked* RejectReader::payload() {
    if (unpacked_) return *unpacked_;
    open_source_row();
    const std::optional<std::string> text = payload_in(job_.target, *note_, source_row_, arrived_);
    if (text && !payloads_) {
        pg::in_context(context_, [&] { payloads_.emplace(job_.target, job_.desc); });
        add_payload_fields();
    }
    return unpacked_.emplace(text ? &payloads_->read(*text, note_->columns) : nullptr);
}

Conversion RejectReader::read_again(int column) {
    const Column& to = job_.desc.columns[column];
    if (const Unpacked* unpacked = payload()) {
        if (const auto value = value_in(*unpacked, column)) return *value;
    }
    if (key_of_column_[column] == kNoColumn)
        return {0, true, format("column \"{}\" has no value in source_row: fill it in", to.name)};
    return convert_arrived(column, arrived_.values[key_of_column_[column]]);
}

Conversion RejectReader::convert_arrived(int column, const JsonbValue& value) {
    const Column& to = job_.desc.columns[column];
    const int id = job_.target.column_id(to.name);
    const std::pair key(column, id >= 0 && id < count_of(note_->types) ? note_->types[id] : "");
    if (from_arrived_.count(key) == 0)
        pg::in_context(context_, [&] { from_arrived_.try_emplace(key, job_.target, to, key.second); });
    return from_arrived_.at(key).convert(value);
}

Conversion RejectReader::check_domain(int column, pg::Row row) {
    const Column& to = job_.desc.columns[column];
    std::optional<Converter>& converter = from_stored_[column];
    if (!converter)
        pg::in_context(context_, [&] { converter.emplace(to.without_domain(), to, job_.target.text); });
    return converter->convert_safely(row.values[column], row.nulls[column]);
}

}  // namespace loadguard
