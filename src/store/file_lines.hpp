// What a reject keeps of the line of a file that it came from.
#pragma once

#include "model/file_rows.hpp"
#include "store/json_writer.hpp"

namespace loadguard {

struct FileLine {
    enum class Form : uint8 {
        // The source row has the fields by their names in the header.
        Fields,
        // It is the line's JSON object.
        Payload,
        // It has the line's number and text.
        Malformed,
    };

    int64 number;
    Form form;
    JsonRow source_row;
};

class FileLines {
public:
    explicit FileLines(const TableDesc& file);

    FileLine read(pg::Row row, const JsonWriter& json) const;

private:
    FileLine malformed(pg::Row row, int text, const JsonWriter& json) const;

    int payload_, text_;
    Strings names_;
    TupleDesc line_and_text_;
};

// A reject's detail.
std::string with_line(int64 number, const std::string& detail);

}  // namespace loadguard
