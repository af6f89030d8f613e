#include "store/file_lines.hpp"

#include "source/json_reader.hpp"

extern "C" {
#include "utils/builtins.h"
#include "utils/fmgrprotos.h"
}

namespace loadguard {
namespace {

pg::Fields own_fields(const TableDesc& file) {
    pg::Fields fields;
    for (const Column& column : file.columns) {
        if (!is_file_column(column.name)) fields.push_back(column);
    }
    return fields;
}

}  // namespace

FileLines::FileLines(const TableDesc& file)
    : payload_(file.find(kFilePayload)),
      text_(file.find(kFileText)),
      fields_(pg::describe(own_fields(file))),
      line_and_text_(pg::describe({{"line", INT8OID}, {"text", TEXTOID}})) {}

FileLine FileLines::malformed(pg::Row row, int text, const JsonWriter& json) const {
    const pg::Row shown = pg::Row::allocate(2);
    shown.take(0, row, 0);
    shown.take(1, row, text);
    return {row.as_int64(0), FileLine::Form::Malformed, json.write(shown, line_and_text_)};
}

FileLine FileLines::read(pg::Row row, const JsonWriter& json) const {
    if (!row.nulls[text_]) return malformed(row, text_, json);
    if (payload_ < 0) return {row.as_int64(0), FileLine::Form::Fields, json.write(row.from(1), fields_)};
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
