#include "store/arrived_value.hpp"

#include "source/matching.hpp"

extern "C" {
#include "utils/builtins.h"
}

namespace loadguard {

ArrivedValue::ArrivedValue(const Target& target, const Column& to, const std::string& type)
    : direct_(to, options_for(to, must_be_exact(target, to), target.text)) {
    if (type.empty()) return;
    pg::Field own{to.name, InvalidOid};
    const auto find_cast = [&] {
        own.type = pg::call(
            [&] { return DatumGetObjectId(DirectFunctionCall1(regtypein, CStringGetDatum(type.c_str()))); });
        const Converter trial(own, to, target.text);
    };
    if (pg::rehearse(find_cast)) return;
    TextOptions as_written;
    as_written.time_zone = target.text.time_zone;
    if (own.type != JSONBOID) to_own_type_.emplace(own, as_written, Spelling::Server);
    cast_.emplace(own, to, target.text);
    if (must_be_exact(target, to)) cast_->refuse_loss(own, to);
}

// The user may have corrected it to something that is not of its own type.
Conversion ArrivedValue::convert(const JsonbValue& value) {
    if (!cast_ || value.type == jbvNull) return direct_.convert(value);
    if (!to_own_type_) {
        JsonbValue whole = value;
        return cast_->convert_safely(PointerGetDatum(pg::call(JsonbValueToJsonb, &whole)), false);
    }
    const Conversion own = to_own_type_->convert(value);
    return own.flaw ? direct_.convert(value) : cast_->convert_safely(own.value, own.is_null);
}

}  // namespace loadguard
