// A CSV or JSON Lines file, plain or gzipped, as records of text in the database's encoding.
#pragma once

#include <functional>

#include "files/file_bytes.hpp"

namespace loadguard {

// An option that is not set is empty.
struct FileOptions {
    std::string file_format, file_encoding, delimiter;
    Strings file_columns;
    bool keep_empty_strings = false;
};

// Throws for a value that is not valid.
void check_file_options(const FileOptions& options);

struct FileRecord {
    // Where it starts, counted from 1.
    int64 line;
    // One for each column; a null data() is NULL. A JSON line is one field. Not for a malformed record.
    const std::string_view* fields;
    // Why it is malformed, or nullptr. Then `text` is the whole record, made fit to store as text.
    const char* problem;
    std::string_view text;
};

// How to know the header among the lines at the top.
struct HeaderTest {
    // Whether these names, in no order, include every key column. Unset takes the first line of full width.
    std::function<bool(const Strings&)> accepts;
    // For the error if no line does.
    Strings key_columns;
};

class FileReader {
public:
    // Reads as far as the header. The name is for messages, and gives the format where the options do not.
    FileReader(FileBytes& bytes, std::string name, const FileOptions& options, const HeaderTest& header);
    ~FileReader();

    bool is_json_lines() const;
    // Of a CSV. They are distinct, and none is empty.
    const Strings& columns() const;

    // Every data record, from the start each time it is called. A record lasts only for its call. The
    // callback is called outside any gate, and may throw. Returns how many there were.
    int64 for_each(Callback<void(const FileRecord&)> visit);
    // After that: a warning about the first place where what was read may not be what the writer meant.
    const std::optional<Error>& doubt() const;

private:
    class State;
    std::unique_ptr<State> state_;
};

}  // namespace loadguard
