#include "store/kept_payloads.hpp"

#include "pg/names.hpp"
#include "source/matching.hpp"

namespace loadguard {

void KeptPayloads::add_field(const PayloadField& field, int column) { fields_.emplace_back(field, column); }

// Empty for a column that is newer than the payload.
std::string KeptPayloads::name_then(int column) const {
    const std::string& name = desc_.columns[column].name;
    if (names_.empty()) return name;
    const int id = target_.column_id(name);
    return id >= 0 && id < count_of(names_) ? names_[id] : "";
}

void KeptPayloads::start_reader() {
    reader_.reset();
    options_ = target_;
    for (MappedName& entry : options_.column_map) {
        const int column = entry.is_ignored() ? kNoColumn : find_matching(desc_, entry.column);
        if (column != kNoColumn && !name_then(column).empty()) entry.column = name_then(column);
    }
    std::vector<PayloadField> fields;
    for (const auto& [field, column] : fields_) {
        fields.push_back(field);
        if (column != kNoColumn) fields.back().former_name = name_then(column);
    }
    pg::in_context(context_, [&] { reader_.emplace(options_, TEXTOID, fields, 0, Strings{}); });
}

const Unpacked& KeptPayloads::read(const std::string& payload, const Strings& names) {
    if (!reader_ || names_ != names) {
        names_ = names;
        start_reader();
    }
    const pg::Row text = pg::Row::allocate(1);
    text.set_text(0, payload);
    reader_->read(text, 1);
    return reader_->at(0);
}

std::optional<std::string> payload_in(const Target& target, const EventNote& note, pg::Row source_row,
                                      const JsonMembers& members) {
    if (note.is_payload && !source_row.nulls[0]) return pg::value_text(source_row.values[0], JSONBOID);
    // The payload's column is no column of the row, and so is not mapped.
    const int key =
        target.payload_column.empty() ? kNoColumn : match_names(members.keys, {target.payload_column})[0];
    if (key == kNoColumn || members.values[key].type == jbvNull) return std::nullopt;
    return plain_text_of(members.values[key]);
}

}  // namespace loadguard
