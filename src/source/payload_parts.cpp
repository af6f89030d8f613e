#include "source/payload_parts.hpp"

namespace loadguard {
namespace {

EpochUnit unit_of_source_field(std::string_view key) {
    if (key == "ts_ms") return EpochUnit::Milliseconds;
    return key == "ts_us"   ? EpochUnit::Microseconds
           : key == "ts_ns" ? EpochUnit::Nanoseconds
                            : EpochUnit::Unset;
}

// Its own, and those that column_map gives it. Each once, or a field would match two.
Strings names_in_envelope(const Target& target, const std::string& position) {
    Strings names = {position};
    for (const std::string& name : names_mapped_to(target, position)) {
        if (!is_named_in(names, name)) names.push_back(name);
    }
    return names;
}

}  // namespace

PayloadParts::PayloadParts(const Target& target, const Strings& names, const Strings& position_names,
                           Strings ignored)
    : format_(payload_format_of(target)),
      names_(names),
      row_{{target, names, std::move(ignored)}, std::vector<Part::Entry>(names.size())},
      old_row_(row_) {
    for (int name = 0; name < count_of(names); name++) {
        if (contains(position_names, names[name]))
            positions_.push_back({name, PayloadKeys(names_in_envelope(target, names[name])), {}});
    }
}

void PayloadParts::take_apart(Envelope& envelope) {
    unknown_.clear();
    for (Part* part : {&row_, &old_row_}) {
        for (Part::Entry& entry : part->entries) entry.is_set = false;
    }
    const bool has_only_old_row =
        envelope.operation == Unpacked::Operation::Delete || envelope.row.type == jbvNull;
    if (envelope.operation != Unpacked::Operation::Truncate) {
        gather(has_only_old_row ? envelope.old_row : envelope.row, row_, envelope);
        if (!has_only_old_row) gather(envelope.old_row, old_row_, envelope);
    }
    if (envelope.description.type != jbvNull) {
        const JsonbValue columns = debezium_columns(envelope.description);
        describe(columns, row_);
        if (envelope.old_row.type != jbvNull) describe(columns, old_row_);
    }
    for (Position& position : positions_) {
        position.value.reset();
        if (format_ == PayloadFormat::Wal2json) find_in_wal2json(envelope.origin, position);
        if (format_ == PayloadFormat::Debezium) find_in_debezium(envelope.origin, position);
    }
}

const PayloadValue* PayloadParts::in_envelope(int name) const {
    for (const Position& position : positions_) {
        if (position.name == name && position.value) return &*position.value;
    }
    return nullptr;
}

std::string_view PayloadParts::column_name_for(std::string_view key) {
    const MappedName* mapped = row_.keys.find(key).mapped;
    return mapped == nullptr || mapped->is_ignored() ? key : std::string_view(mapped->column);
}

void PayloadParts::gather(const JsonbValue& row, Part& part, Envelope& envelope) {
    size_t number = 0;
    if (format_ != PayloadFormat::Wal2json) {
        if (!is_json_object(row)) return;
        return for_each_member(row, [&](std::string_view key, const JsonbValue& json) {
            place({key, {json, json_null()}}, number++, part);
        });
    }
    for_each_member(row, [&](std::string_view, const JsonbValue& column) {
        const std::string_view name = string_in(member_of(column, "name"));
        const std::optional<JsonbValue> json = find_member(column, "value");
        if (name.empty() || !json) return envelope.refuse(R"(has a column without "name" or "value")");
        place({name, {*json, column}}, number++, part);
    });
}

// Of two keys for one name, the one that spells it exactly counts, and the other is a column of its own,
// in later payloads too. A mapped key has no such rival.
void PayloadParts::place(const Member& member, size_t number, Part& part) {
    const PayloadKeys::Match match = part.keys.find(member.key, number);
    const bool is_row = &part == &row_;
    if (match.name == kNoColumn || (!match.is_exact && match.mapped == nullptr && is_twin(member.key))) {
        if (is_row && !match.is_ignored) unknown_.push_back(member);
        if (match.is_control && control_key_.empty()) control_key_ = member.key;
        return;
    }
    Part::Entry& entry = part.entries[match.name];
    const bool is_mapped = match.mapped != nullptr;
    if (entry.is_set && (entry.is_exact == match.is_exact || entry.is_mapped || is_mapped)) {
        throw Error(ERRCODE_AMBIGUOUS_COLUMN, format(R"(cannot tell whether "{}" or "{}" is column "{}")",
                                                     entry.member.key, member.key, names_[match.name]));
    }
    if (entry.is_set && is_row) {
        unknown_.push_back(entry.is_exact ? member : entry.member);
        twins_.emplace(unknown_.back().key, names_[match.name]);
    }
    if (!entry.is_set || match.is_exact) entry = {member, true, match.is_exact, is_mapped};
}

void PayloadParts::describe(const JsonbValue& columns, Part& part) {
    for_each_member(columns, [&](std::string_view, const JsonbValue& description) {
        const std::string_view key = string_in(member_of(description, "field"));
        const int name = part.keys.find(key).name;
        if (name != kNoColumn && part.entries[name].is_set && part.entries[name].member.key == key) {
            part.entries[name].member.value.description = description;
        } else if (&part == &row_) {
            for (Member& member : unknown_) {
                if (member.key == key) member.value.description = description;
            }
        }
    });
}

void PayloadParts::find_in_wal2json(const JsonbValue& origin, Position& position) {
    size_t number = 0;
    for (const std::string_view key : {"lsn", "timestamp", "xid"}) {
        if (position.keys.find(key, number++).name == kNoColumn) continue;
        if (const std::optional<JsonbValue> json = find_member(origin, key))
            position.value = {*json, json_null()};
    }
}

// A field goes by "source.lsn" as well as "lsn". Those that a row's column is often called go by the first
// only.
void PayloadParts::find_in_debezium(const JsonbValue& source, Position& position) {
    constexpr std::string_view kCommonNames[] = {"version", "name"};
    size_t number = 0;
    const auto is_named = [&](std::string_view key) {
        return position.keys.find(key, number++).name != kNoColumn;
    };
    for_each_member(source, [&](std::string_view key, const JsonbValue& json) {
        if (is_named(std::string("source.").append(key)) || (!contains(kCommonNames, key) && is_named(key)))
            position.value = {json, json_null(), unit_of_source_field(key)};
    });
}

}  // namespace loadguard
