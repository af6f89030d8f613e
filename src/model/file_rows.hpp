// A file as a load's source. Its description has the line number, the file's own columns as text, and the two
// that are filled only for a malformed line. So its rows can go wherever a relation's do.
#pragma once

#include "table/table_desc.hpp"

namespace loadguard {

constexpr const char* kFileLine = "_lg_line";
// The only column of JSON Lines.
constexpr const char* kFilePayload = "_lg_payload";
constexpr const char* kFileProblem = "_lg_problem";
constexpr const char* kFileText = "_lg_text";

inline bool is_file_column(std::string_view name) {
    return name == kFileLine || name == kFileProblem || name == kFileText;
}

inline bool is_file(const TableDesc& source) {
    return source.id == InvalidOid && source.width() > 0 && source.columns[0].name == kFileLine;
}

class FileRows {
public:
    virtual ~FileRows() = default;

    // From the start each time. A tuple lasts only for its call.
    virtual void for_each(Callback<void(MinimalTuple)> visit) = 0;
    virtual const std::string& checksum() const = 0;
    virtual const std::optional<Error>& doubt() const = 0;
};

}  // namespace loadguard
