#include "source/unchanged_marker.hpp"

#include "pg/names.hpp"
#include "pg/varlena.hpp"
#include "source/text_parser.hpp"
#include "source/watermark.hpp"

extern "C" {
#include "utils/array.h"
#include "utils/datum.h"
#include "utils/json.h"
}

namespace loadguard {
namespace {

std::string as_json_string(const std::string& text) {
    return pg::call([&] {
        StringInfo json = makeStringInfo();
        escape_json(json, text.c_str());
        return json->data;
    });
}

// The marker as text or bytes, as a JSON string, as an array of one such, or as the value that prints so.
std::optional<Datum> marker_as(const std::string& marker, Oid type) {
    if (type == BYTEAOID || (is_text_type(type) && type != NAMEOID)) return pg::text_datum(marker);
    if (type == JSONOID || type == JSONBOID) return from_stable_text(as_json_string(marker), type);
    if (const Oid element_type = pg::call(get_element_type, type)) {
        std::optional<Datum> element = marker_as(marker, pg::call(getBaseType, element_type));
        if (!element) return std::nullopt;
        return pg::call([&] {
            int16 length = 0;
            bool by_value = false;
            char alignment = '\0';
            get_typlenbyvalalign(element_type, &length, &by_value, &alignment);
            return PointerGetDatum(construct_array(&*element, 1, element_type, length, by_value, alignment));
        });
    }
    bool is_value = false;
    pg::attempt_on_data([&] { is_value = stable_text(from_stable_text(marker, type), type) == marker; },
                        &Error::could_be_bad_input);
    return is_value ? std::optional(from_stable_text(marker, type)) : std::nullopt;
}

}  // namespace

UnchangedMarker::UnchangedMarker(const Target& target, const TableDesc& source)
    : text_(target.unchanged_marker), forms_(source.width()) {
    for (int position = 0; position < source.width() && !text_.empty(); position++) {
        const Column& column = source.columns[position];
        const std::optional<Datum> value =
            column.in_payload ? std::nullopt : marker_as(text_, column.base_type);
        if (value)
            forms_[position] = {*value, pg::call(get_typlen, column.base_type),
                                pg::call(get_typbyval, column.base_type), column.base_type == BPCHAROID};
    }
}

bool UnchangedMarker::is_in(pg::Row source_row, int column) const {
    const std::optional<Form>& form = forms_[column];
    if (!form || source_row.nulls[column]) return false;
    const Datum value = source_row.values[column];
    if (form->is_padded) return trim(pg::call(pg::bytes_of, value)) == text_;
    // This compares the lengths first, and so reads no large value.
    return pg::call(datum_image_eq, value, form->value, form->by_value, form->length);
}

}  // namespace loadguard
