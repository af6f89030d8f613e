#include "source/payload_reader.hpp"

#include <deque>

#include "source/payload_columns.hpp"
#include "source/payload_marker.hpp"
#include "source/payload_parts.hpp"
#include "source/payload_table.hpp"

namespace loadguard {
namespace {

// Each once, as fields may share one.
Strings names_of_fields(const std::vector<PayloadField>& fields, bool only_positions) {
    Strings names;
    for (const PayloadField& field : fields) {
        const bool counts = !only_positions || field.role == PayloadField::Role::Position;
        if (counts && !contains(names, field.key())) names.push_back(field.key());
    }
    return names;
}

void make_unreadable(Unpacked& result, std::string_view problem) {
    result.operation = Unpacked::Operation::Unreadable;
    result.problem = format("the payload {}", problem);
}

std::string problem_of(const Error& error) {
    const std::string cause = format("cannot be read: {}", shorten(error.message));
    return error.detail.empty() ? cause : format("{}. {}", cause, shorten(error.detail));
}

bool can_name_column(const PayloadParts::Member& member) {
    return !member.key.empty() && member.key.size() < NAMEDATALEN;
}

}  // namespace

class PayloadReader::State {
public:
    State(const Target& target, Oid type, std::vector<PayloadField> fields, int key_fields, Strings ignored);

    void read(pg::Row payloads, int count);
    const Unpacked& at(int index) const { return results_[index]; }
    pg::Fields new_columns() const { return new_columns_.fields(); }
    std::vector<Error> warnings() const;

private:
    using Operation = Unpacked::Operation;
    using Role = PayloadField::Role;
    static constexpr int kNotOpen = -1;

    void read_batch(pg::Row payloads, int count);
    // These run inside a gate.
    void read_rest(pg::Row payloads, int count);
    bool open(Datum payload, bool is_null, Unpacked& result);
    void note_new_columns(Envelope& envelope);
    void note_table(const Envelope& envelope);
    void convert_field(Unpacked& result);

    const PayloadValue* value_of_field(const Unpacked& result) const;
    template <typename Cause>
    void note_flaw(Unpacked& result, const Cause& cause);

    const Target& target_;
    PayloadFormat format_;
    Oid type_;
    bool has_key_;
    PayloadTable table_;
    PayloadMarker marker_;
    // These four go by field.
    std::vector<PayloadField> fields_;
    std::vector<int> names_;
    std::vector<bool> may_be_toasted_;
    std::deque<PayloadConverter> converters_;
    PayloadParts parts_;

    Cells all_absent_;
    std::vector<Unpacked> results_;
    // How far the batch has come, so that it can go on after an error.
    int index_ = 0, field_ = kNotOpen;
    bool has_identity_ = false;

    NewColumns new_columns_;
    Strings tables_;
    // A key column that an update has, and its identity lacks.
    std::string beyond_identity_;
    // A column that both the landing and wal2json have, and that wal2json may leave out.
    std::string shadowed_;
};

PayloadReader::State::State(const Target& target, Oid type, std::vector<PayloadField> fields, int key_fields,
                            Strings ignored)
    : target_(target),
      format_(payload_format_of(target)),
      type_(type),
      has_key_(key_fields > 0),
      table_(target),
      marker_(target, format_),
      fields_(std::move(fields)),
      parts_(target, names_of_fields(fields_, false), names_of_fields(fields_, true), std::move(ignored)),
      all_absent_(count_of(fields_), Cell::Absent),
      results_(SourceReader::kBatchRows) {
    const Strings names = names_of_fields(fields_, false);
    for (const PayloadField& field : fields_) {
        names_.push_back(
            static_cast<int>(std::find(names.begin(), names.end(), field.key()) - names.begin()));
        may_be_toasted_.push_back(field.role == Role::Value && pg::call(get_typlen, field.field.type) == -1);
        converters_.emplace_back(format_, field, target.text);
    }
    const pg::Row values = pg::Row::allocate(SourceReader::kBatchRows * count_of(fields_));
    for (int index = 0; index < count_of(results_); index++)
        results_[index].values = values.from(index * count_of(fields_));
}

void PayloadReader::State::read(pg::Row payloads, int count) {
    for (int index = 0; index < count; index++) {
        Unpacked& result = results_[index];
        result.problem.clear();
        result.values.clear(count_of(fields_));
        result.cells = all_absent_;
        result.flaws.clear();
    }
    if (fields_.empty()) return read_batch(payloads, count);
    pg::with_fixed_formats(target_.text.time_zone.c_str(), [&] { read_batch(payloads, count); });
}

// In one subtransaction. Only a payload or a value that raises an error costs another.
void PayloadReader::State::read_batch(pg::Row payloads, int count) {
    index_ = 0;
    field_ = kNotOpen;
    const auto rest = [&] { pg::call([&] { read_rest(payloads, count); }); };
    while (const std::optional<Error> error = pg::attempt_on_data(rest, &Error::could_be_bad_input)) {
        if (field_ == kNotOpen) {
            make_unreadable(results_[index_++], problem_of(*error));
        } else {
            note_flaw(results_[index_], *error);
            field_++;
        }
    }
}

void PayloadReader::State::read_rest(pg::Row payloads, int count) {
    for (; index_ < count; index_++, field_ = kNotOpen) {
        Unpacked& result = results_[index_];
        if (field_ == kNotOpen) {
            if (!open(payloads.values[index_], payloads.nulls[index_], result)) continue;
            field_ = 0;
        }
        for (; field_ < count_of(fields_); field_++) convert_field(result);
    }
}

// False if it has no values to read.
bool PayloadReader::State::open(Datum payload, bool is_null, Unpacked& result) {
    // Where the landing has the key, a row needs no payload, as for a delete.
    const bool is_bare_key = is_null && format_ == PayloadFormat::Row && !has_key_;
    Envelope envelope;
    if (!is_bare_key) envelope = open_envelope(format_, is_null ? json_null() : json_root(payload, type_));
    result.operation = table_.is_foreign(envelope) ? Operation::Foreign : envelope.operation;
    if (result.operation == Operation::Foreign || result.operation == Operation::Skip) return false;

    parts_.take_apart(envelope);
    has_identity_ = envelope.old_row.type != jbvNull;
    if (envelope.problem == nullptr && !target_.payload_table.empty() && !envelope.names_table())
        envelope.refuse("does not name its schema and table, which payload_table needs");
    if (envelope.problem == nullptr && envelope.operation != Operation::Delete) note_new_columns(envelope);
    envelope.problem == nullptr ? note_table(envelope) : make_unreadable(result, envelope.problem);
    return true;
}

void PayloadReader::State::note_new_columns(Envelope& envelope) {
    // A reader with no fields is there to find the columns.
    if (target_.on_new_column == "ignore" && !fields_.empty()) return;
    // Adding such a column would fail, or give it a name that the key does not match.
    if (target_.on_new_column == "add" && !all_of(parts_.unknown(), can_name_column))
        return envelope.refuse("has a key that is empty, or too long for the name of a column");
    for (const auto& [key, value] : parts_.unknown()) {
        const bool tells_type = value.description.type != jbvNull || !marker_.is(value.json, false);
        const std::string_view type_name = tells_type ? type_name_for(format_, value) : "";
        new_columns_.note(parts_.column_name_for(key), type_name);
    }
}

void PayloadReader::State::note_table(const Envelope& envelope) {
    if (!target_.payload_table.empty() || tables_.size() > 1 || envelope.table.empty()) return;
    const std::string name =
        std::string(envelope.schema).append(envelope.schema.empty() ? "" : ".").append(envelope.table);
    if (!contains(tables_, name)) tables_.push_back(name);
}

const PayloadValue* PayloadReader::State::value_of_field(const Unpacked& result) const {
    const int name = names_[field_];
    const Role role = fields_[field_].role;
    const bool is_update = result.operation == Operation::Update;
    if (role == Role::OldValue) return is_update ? parts_.in_old_row(name) : nullptr;
    const PayloadValue* value = parts_.in_row(name);
    // wal2json leaves out a TOASTed value that did not change, but the identity has it if it has that column.
    if (value == nullptr && is_update && format_ == PayloadFormat::Wal2json) value = parts_.in_old_row(name);
    return value == nullptr && role == Role::Position ? parts_.in_envelope(name) : value;
}

void PayloadReader::State::convert_field(Unpacked& result) {
    const PayloadValue* value = value_of_field(result);
    if (value == nullptr) {
        if (format_ != PayloadFormat::Wal2json || result.operation != Operation::Update) return;
        if (may_be_toasted_[field_]) result.cells.set(field_, Cell::Marked);
        if (fields_[field_].role == Role::OldValue && has_identity_ &&
            parts_.in_row(names_[field_]) != nullptr)
            beyond_identity_ = fields_[field_].field.name;
        return;
    }
    if (format_ == PayloadFormat::Wal2json && may_be_toasted_[field_] && fields_[field_].is_in_landing &&
        shadowed_.empty())
        shadowed_ = fields_[field_].field.name;
    PayloadConverter& converter = converters_[field_];
    if (marker_.is(value->json, converter.is_binary(*value))) return result.cells.set(field_, Cell::Marked);
    const Parsed parsed = converter.convert(*value);
    if (parsed.problem() != nullptr) return note_flaw(result, parsed.problem());
    if (!parsed.is_null()) result.values.set(field_, parsed.value());
    result.cells.set(field_, Cell::Given);
}

template <typename Cause>
void PayloadReader::State::note_flaw(Unpacked& result, const Cause& cause) {
    const std::string text = plain_text_of(value_of_field(result)->json);
    result.cells.set(field_, Cell::Flawed);
    result.flaws.push_back({field_, conversion_detail(fields_[field_].field.name, text, cause)});
}

std::vector<Error> PayloadReader::State::warnings() const {
    std::vector<Error> warnings;
    const auto warn = [&](const std::string& message, const std::string& hint) {
        warnings.push_back(Error(ERRCODE_WARNING, message).with_hint(hint));
    };
    if (tables_.size() > 1) {
        warn(format("{} takes the events of more than one table, as it has no payload_table", target_.name),
             format("Two are {} and {}. Name its own with {}, where * matches any characters.",
                    shorten(tables_[0]), shorten(tables_[1]), target_.register_call("payload_table => ...")));
    }
    if (!beyond_identity_.empty()) {
        warn(format("the replica identity of the source of {} lacks the key column \"{}\"", target_.name,
                    beyond_identity_),
             "A row whose key changes stays under its old key too. Give the source's table REPLICA IDENTITY "
             "FULL.");
    }
    if (!shadowed_.empty()) {
        warn(format("both the landing of {} and its payloads have \"{}\"", target_.name, shadowed_),
             "Where wal2json leaves out a large value that did not change, the landing's takes its place. "
             "Rename the landing's column.");
    }
    if (target_.is_psa && !parts_.control_key().empty()) {
        warn(format("the payload key \"{}\" is not stored, as {} has a control column of that name",
                    shorten(parts_.control_key()), target_.name),
             "Map it to another column in column_map, or to null.");
    }
    if (target_.on_new_column == "ignore" && !parts_.twins().empty()) {
        const auto& [key, column] = *parts_.twins().begin();
        warn(format("the ignored key \"{}\" would feed column \"{}\" of {} in a payload that lacks that",
                    shorten(key), column, target_.name),
             "Map the key to null in column_map.");
    }
    return warnings;
}

PayloadReader::PayloadReader(const Target& target, Oid type, std::vector<PayloadField> fields, int key_fields,
                             Strings ignored)
    : state_(std::make_unique<State>(target, type, std::move(fields), key_fields, std::move(ignored))) {}

PayloadReader::~PayloadReader() = default;

void PayloadReader::read(pg::Row payloads, int count) { state_->read(payloads, count); }

const Unpacked& PayloadReader::at(int index) const { return state_->at(index); }

pg::Fields PayloadReader::new_columns() const { return state_->new_columns(); }

std::vector<Error> PayloadReader::warnings() const { return state_->warnings(); }

Error payload_format_needs_column() {
    return Error(ERRCODE_INVALID_PARAMETER_VALUE,
                 "payload_format needs a payload_column, or a JSON Lines file")
        .with_hint("Name the source's column that holds the JSON, or reset payload_format.");
}

void check_payload_options(const Target& target) {
    const PayloadFormat chosen = payload_format_of(target);
    // With no source of its own, or with a PSA's landing, it may be meant for JSON Lines.
    const bool is_for_files = target.source.empty() || target.is_psa || !target.source_path.empty() ||
                              target.file.file_format == "jsonl";
    if (chosen != PayloadFormat::Row && target.payload_column.empty() && !is_for_files)
        throw payload_format_needs_column();
    if (pg::attempt_on_data([&] { const PayloadMarker marker(target, chosen); })) {
        throw Error(ERRCODE_INVALID_PARAMETER_VALUE,
                    format("invalid value for unchanged_marker: \"{}\"", target.unchanged_marker))
            .with_hint(
                "As in Debezium's unavailable.value.placeholder, pairs of hex digits must follow \"hex:\".");
    }
    check_payload_table(target);
}

}  // namespace loadguard
