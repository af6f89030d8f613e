#include "source/payload_value.hpp"

#include "source/payload_columns.hpp"
#include "source/rounding.hpp"

namespace loadguard {

std::string_view type_name_for(PayloadFormat format, const PayloadValue& value) {
    const std::string_view described = format == PayloadFormat::Debezium
                                           ? debezium_type_name(value.description)
                                           : string_in(member_of(value.description, "type"));
    return described.empty() ? type_name_for(value.json) : described;
}

PayloadConverter::PayloadConverter(PayloadFormat format, const PayloadField& field,
                                   const TextOptions& options)
    : format_(format),
      base_type_(pg::call(getBaseType, field.field.type)),
      scalar_type_(scalar_type_of(base_type_)),
      options_(options_for(field.field, field.must_be_exact, options)),
      converter_(field.field, options_, format == PayloadFormat::Row ? Spelling::People : Spelling::Server) {
    if (format == PayloadFormat::Debezium) debezium_.emplace(field.field, options_);
}

bool PayloadConverter::is_binary(const PayloadValue& value) const {
    return scalar_type_ == BYTEAOID || (debezium_ && describes_bytes(value.description));
}

Parsed PayloadConverter::convert(const PayloadValue& value) {
    if (format_ == PayloadFormat::Row) return converter_.read(from_row(value.json));
    if (format_ == PayloadFormat::Wal2json) return converter_.read(from_wal2json(value));
    const bool is_time =
        value.unit != EpochUnit::Unset && value.json.type == jbvNumeric && is_date_or_timestamp(base_type_);
    const Decoded decoded =
        is_time ? debezium_->decode_datetime(PointerGetDatum(value.json.val.numeric), value.unit)
                : debezium_->decode(value.json, value.description);
    return decoded.problem != nullptr ? Parsed::refused(decoded.problem) : converter_.read(decoded.json);
}

// To a JSON column a string is a value, not the text of one.
JsonbValue PayloadConverter::from_row(const JsonbValue& json) const {
    const bool is_document = base_type_ == JSONOID || base_type_ == JSONBOID;
    return is_document && json.type == jbvString ? json_string(json_text(json)) : json;
}

// It takes the \x off a bytea, but not off a domain over that.
JsonbValue PayloadConverter::from_wal2json(const PayloadValue& value) const {
    if (base_type_ != BYTEAOID || value.json.type != jbvString) return value.json;
    const std::string_view text = string_in(value.json);
    const std::string_view type = string_in(member_of(value.description, "type"));
    if (text.substr(0, 2) == "\\x" || (!type.empty() && type != "bytea")) return value.json;
    return json_string(psprintf("\\x%.*s", static_cast<int>(text.size()), text.data()));
}

}  // namespace loadguard
