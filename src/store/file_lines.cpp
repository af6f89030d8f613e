#include "store/file_lines.hpp"

#include "source/json_reader.hpp"

extern "C" {
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/fmgrprotos.h"
}

namespace loadguard {
namespace {

Strings own_names(const TableDesc& file) {
    Strings names;
    for (const Column& column : file.columns) {
        if (!is_file_column(column.name)) names.push_back(column.name);
    }
    return names;
}

// Not by way of a row type, which would cut long names short.
Datum object_of(const Strings& names, pg::Row texts) {
    int length = 2 * count_of(names);
    const pg::Row pairs = pg::Row::allocate(length);
    for (int i = 0; i < count_of(names); i++) {
        pairs.set_text(2 * i, names[i]);
        pairs.take(2 * i + 1, texts, i);
    }
    return pg::call([&] {
        int lower_bound = 1;
        ArrayType* array = construct_md_array(pairs.values, pairs.nulls, 1, &length, &lower_bound, TEXTOID,
                                              -1, false, TYPALIGN_INT);
        return DirectFunctionCall1(jsonb_object, PointerGetDatum(array));
    });
}

}  // namespace

FileLines::FileLines(const TableDesc& file)
    : payload_(file.find(kFilePayload)),
      text_(file.find(kFileText)),
      names_(own_names(file)),
      line_and_text_(pg::describe({{"line", INT8OID}, {"text", TEXTOID}})) {}

FileLine FileLines::malformed(pg::Row row, int text, const JsonWriter& json) const {
    const pg::Row shown = pg::Row::allocate(2);
    shown.take(0, row, 0);
    shown.take(1, row, text);
    return {row.as_int64(0), FileLine::Form::Malformed, json.write(shown, line_and_text_)};
}

FileLine FileLines::read(pg::Row row, const JsonWriter& json) const {
    if (!row.nulls[text_]) return malformed(row, text_, json);
    if (payload_ < 0) return {row.as_int64(0), FileLine::Form::Fields, {object_of(names_, row.from(1)), {}}};
    Datum object = 0;
    const auto parse = [&] {
        object = DirectFunctionCall1(jsonb_in, CStringGetDatum(TextDatumGetCString(row.values[payload_])));
    };
    if (pg::attempt_on_data([&] { pg::call(parse); }, &Error::could_be_bad_input) ||
        !JB_ROOT_IS_OBJECT(reinterpret_cast<Jsonb*>(DatumGetPointer(object))))
        return malformed(row, payload_, json);
    return {row.as_int64(0), FileLine::Form::Payload, {object, {}}};
}

std::string with_line(int64 number, const std::string& detail) {
    const std::string start = format("line {}: ", number);
    return number == 0 || detail.compare(0, start.size(), start) == 0 ? detail : start + detail;
}

}  // namespace loadguard
